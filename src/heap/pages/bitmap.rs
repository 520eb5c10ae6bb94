//! One bit for each slice of an arena.

use std::ops::Range;

const WORDS: usize = 16;
pub(super) const BITS: usize = WORDS * 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Bitmap([u64; WORDS]);

impl Bitmap {
    pub(super) const EMPTY: Bitmap = Bitmap([0; WORDS]);

    pub(super) fn and(&self, other: &Bitmap) -> Bitmap {
        Bitmap(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }

    /// The words that a range touches, each with the range's bits in it.
    fn masks(range: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
        let words = if range.is_empty() { 0..0 } else { range.start / 64..range.end.div_ceil(64) };
        words.map(move |word| {
            let below = range.start.saturating_sub(word * 64);
            let above = (word * 64 + 64).saturating_sub(range.end);
            (word, (u64::MAX << below) & (u64::MAX >> above))
        })
    }

    pub(super) fn set(&mut self, range: Range<usize>, value: bool) {
        for (word, mask) in Bitmap::masks(range) {
            self.0[word] = if value { self.0[word] | mask } else { self.0[word] & !mask };
        }
    }

    pub(super) fn count(&self, range: Range<usize>) -> usize {
        Bitmap::masks(range).map(|(word, mask)| (self.0[word] & mask).count_ones() as usize).sum()
    }

    /// The first bit from `from` on that has `value`, or `BITS`.
    pub(super) fn next(&self, from: usize, value: bool) -> usize {
        let flip = if value { 0 } else { u64::MAX };
        let mut mask = u64::MAX << (from % 64);
        for word in from / 64..WORDS {
            let found = (self.0[word] ^ flip) & mask;
            if found != 0 {
                return word * 64 + found.trailing_zeros() as usize;
            }
            mask = u64::MAX;
        }
        BITS
    }

    /// The maximal runs of set bits within `range`.
    pub(super) fn runs(&self, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let mut from = range.start;
        std::iter::from_fn(move || {
            let start = self.next(from, true);
            from = self.next(start, false);
            (start < range.end).then(|| start..from.min(range.end))
        })
    }

    /// The start of the first run of `len` set bits, or else the length of the longest run.
    pub(super) fn first_fit(&self, len: usize) -> Result<usize, usize> {
        if len == 1 {
            return Some(self.next(0, true)).filter(|start| *start < BITS).ok_or(0);
        }
        let mut longest = 0;
        for run in self.runs(0..BITS) {
            if run.len() >= len {
                return Ok(run.start);
            }
            longest = longest.max(run.len());
        }
        Err(longest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_list_of_booleans() {
        let mut random = fastrand::Rng::with_seed(2);
        let (mut bitmap, mut model) = (Bitmap::EMPTY, [false; BITS]);
        for _ in 0..2000 {
            let start = random.usize(..=BITS);
            let (range, value) = (start..BITS.min(start + random.usize(..150)), random.bool());
            assert_eq!(
                bitmap.count(range.clone()),
                model[range.clone()].iter().filter(|it| **it).count()
            );
            bitmap.set(range.clone(), value);
            model[range].fill(value);
            let len = random.usize(1..200);
            let fit = model.windows(len).position(|bits| !bits.contains(&false));
            let longest = model.split(|bit| !bit).map(<[bool]>::len).max().unwrap();
            assert_eq!(bitmap.first_fit(len), fit.ok_or(longest));
        }
    }
}
