//! One bit for each 4 KiB of an arena, with summaries that let a search skip what is all alike.

use std::ops::Range;

/// The bits of one byte of a summary.
pub(super) const GROUP: usize = 8 * 64;
pub(super) const BITS: usize = 32 * GROUP;
const WORDS: usize = BITS / 64;

pub(super) struct Bitmap {
    words: [u64; WORDS],
    /// For clear bits and for set ones: which words have such a bit.
    summaries: [[u64; WORDS / 64]; 2],
}

/// The first set bit from `from` on, in the words that `word` gives.
fn first_set(from: usize, words: usize, word: impl Fn(usize) -> u64) -> Option<usize> {
    (from / 64..words).find_map(|index| {
        let bits = word(index) & if index == from / 64 { u64::MAX << (from % 64) } else { !0 };
        (bits != 0).then(|| index * 64 + bits.trailing_zeros() as usize)
    })
}

/// The last set bit before `end`, in the words from `lowest` on.
fn last_set(end: usize, lowest: usize, word: impl Fn(usize) -> u64) -> Option<usize> {
    (lowest..end.div_ceil(64)).rev().find_map(|index| {
        let bits = word(index) & u64::MAX >> (index * 64 + 64).saturating_sub(end);
        (bits != 0).then(|| index * 64 + bits.ilog2() as usize)
    })
}

impl Bitmap {
    pub(super) const EMPTY: Bitmap =
        Bitmap { words: [0; WORDS], summaries: [[u64::MAX; WORDS / 64], [0; WORDS / 64]] };

    /// The words that a range touches, each with the range's bits in it.
    fn masks(range: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
        let words = if range.is_empty() { 0..0 } else { range.start / 64..range.end.div_ceil(64) };
        words.map(move |word| {
            let below = range.start.saturating_sub(word * 64);
            let above = (word * 64 + 64).saturating_sub(range.end);
            (word, (u64::MAX << below) & (u64::MAX >> above))
        })
    }

    fn store(&mut self, index: usize, word: u64) {
        self.words[index] = word;
        for (summary, bits) in self.summaries.iter_mut().zip([!word, word]) {
            let others = summary[index / 64] & !(1 << (index % 64));
            summary[index / 64] = others | u64::from(bits != 0) << (index % 64);
        }
    }

    pub(super) fn set(&mut self, range: Range<usize>, value: bool) {
        for (index, mask) in Bitmap::masks(range) {
            self.store(index, self.words[index] & !mask | if value { mask } else { 0 });
        }
    }

    /// Makes the bits of `range` the result of `word`, which is given the index of each word.
    pub(super) fn assign(&mut self, range: Range<usize>, word: impl Fn(usize) -> u64) {
        for (index, mask) in Bitmap::masks(range) {
            self.store(index, self.words[index] & !mask | word(index) & mask);
        }
    }

    pub(super) fn word(&self, index: usize) -> u64 {
        self.words[index]
    }

    pub(super) fn count(&self, range: Range<usize>) -> usize {
        let ones = |(index, mask): (usize, u64)| (self.words[index] & mask).count_ones() as usize;
        Bitmap::masks(range).map(ones).sum()
    }

    /// One bit for each [`GROUP`] that has a bit with `value`.
    pub(super) fn groups_with(&self, value: bool) -> u32 {
        const LOW: u64 = u64::from_ne_bytes([0x7f; 8]);
        // The top bit of each byte comes to say whether it is not zero, and the product gathers those.
        let bits = |word: u64| {
            (((((word & LOW) + LOW) | word) & !LOW).wrapping_mul(0x0002_0408_1020_4081) >> 56)
                as u32
        };
        self.summaries[usize::from(value)]
            .iter()
            .rev()
            .fold(0, |groups, word| groups << 8 | bits(*word))
    }

    fn matching(&self, index: usize, value: bool) -> u64 {
        if value { self.words[index] } else { !self.words[index] }
    }

    /// The first bit from `from` on that has `value`, or `BITS`.
    pub(super) fn next(&self, from: usize, value: bool) -> usize {
        let (word, summary) = (|at| self.matching(at, value), &self.summaries[usize::from(value)]);
        let further = || {
            let index = first_set(from / 64 + 1, summary.len(), |at| summary[at])?;
            first_set(index * 64, index + 1, word)
        };
        first_set(from, WORDS.min(from / 64 + 1), word).or_else(further).unwrap_or(BITS)
    }

    /// The place after the last bit before `end` that has `value`, or zero.
    pub(super) fn after_last(&self, end: usize, value: bool) -> usize {
        let (word, summary) = (|at| self.matching(at, value), &self.summaries[usize::from(value)]);
        let further = || {
            let index = last_set(end / 64, 0, |at| summary[at])?;
            last_set(index * 64 + 64, index, word)
        };
        last_set(end, end / 64, word).or_else(further).map_or(0, |bit| bit + 1)
    }

    /// The stretches of set bits that reach into `range` or end at its start, each at its full length.
    pub(super) fn stretches(&self, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let mut from = self.after_last(range.start, false);
        std::iter::from_fn(move || {
            let start = Some(self.next(from, true)).filter(|start| *start < range.end)?;
            from = self.next(start, false);
            Some(start..from)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_list_of_booleans() {
        let mut random = fastrand::Rng::with_seed(2);
        let (mut bitmap, mut model) = (Bitmap::EMPTY, [false; BITS]);
        for _ in 0..500 {
            let (start, len) = (random.usize(..=BITS), 1 << random.usize(..15));
            let (range, value) = (start..BITS.min(start + random.usize(..len)), random.bool());
            let ones = model[range.clone()].iter().filter(|it| **it).count();
            assert_eq!(bitmap.count(range.clone()), ones);
            bitmap.set(range.clone(), value);
            model[range].fill(value);

            let (at, value) = (random.usize(..=BITS), random.bool());
            let next = model[at..].iter().position(|it| *it == value).map_or(BITS, |it| at + it);
            let last = model[..at].iter().rposition(|it| *it == value).map_or(0, |it| it + 1);
            assert_eq!((bitmap.next(at, value), bitmap.after_last(at, value)), (next, last));
            let lengths = model.split(|bit| !bit).map(<[bool]>::len).filter(|len| *len > 0);
            assert!(bitmap.stretches(0..BITS).map(|it| it.len()).eq(lengths));
            for (index, group) in model.chunks(GROUP).enumerate() {
                assert_eq!(bitmap.groups_with(value) >> index & 1 == 1, group.contains(&value));
            }
        }
    }
}
