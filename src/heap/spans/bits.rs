//! One bit for each block of a span, which is set while the span has the block. This is arithmetic alone.
//!
//! Programs often allocate and free many neighbours in a row, so everything here works on ranges.

use crate::os::Solo;
use std::ops::Range;

const WORD: usize = u64::BITS as usize;

/// One thread at a time writes it.
#[derive(Clone, Copy)]
pub(super) struct Bits<'a>(pub &'a [Solo<u64>]);

/// The words that a range touches, each with the range's bits in it.
#[inline(always)]
fn masks(Range { mut start, end }: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    std::iter::from_fn(move || {
        let len = Some((WORD - start % WORD).min(end - start)).filter(|len| *len > 0)?;
        let item = (start / WORD, u64::MAX >> (WORD - len) << (start % WORD));
        start += len;
        Some(item)
    })
}

impl Bits<'_> {
    /// Sets the bits of `range` that are not in `gap`, and clears all others.
    pub(super) fn reset(self, range: Range<usize>, gap: Range<usize>) {
        self.0.iter().for_each(|word| word.set(0));
        self.set(range);
        masks(gap).for_each(|(index, mask)| self.0[index].sub(mask));
    }

    /// Returns false if any of them was set already, or lies beyond the end.
    #[inline(always)]
    pub(super) fn set(self, range: Range<usize>) -> bool {
        masks(range).all(|(index, mask)| {
            let Some(word) = self.0.get(index) else { return false };
            let before = word.get();
            word.set(before | mask);
            before & mask == 0
        })
    }

    pub(super) fn all(self, range: Range<usize>) -> bool {
        masks(range)
            .all(|(index, mask)| self.0.get(index).is_some_and(|it| it.get() & mask == mask))
    }

    /// Clears up to `count` of the lowest set bits, and tells `taken` of them in rising order.
    #[inline(always)]
    pub(super) fn take(self, mut count: usize, mut taken: impl FnMut(Range<usize>)) {
        for (index, cell) in self.0.iter().enumerate() {
            let mut word = cell.get();
            if word == 0 {
                continue;
            }
            while word != 0 && count > 0 {
                let first = word.trailing_zeros() as usize;
                let len = ((word >> first).trailing_ones() as usize).min(count);
                taken(index * WORD + first..index * WORD + first + len);
                word &= !1 << (first + len - 1);
                count -= len;
            }
            cell.set(word);
            if count == 0 {
                return;
            }
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn they_behave_as_a_set() {
        let words = [const { Solo::<u64>::new(0) }; 5];
        let (bits, mut model, mut random) =
            (Bits(&words), BTreeSet::new(), fastrand::Rng::with_seed(1));
        for _ in 0..5000 {
            let start = random.usize(..5 * WORD);
            let range = start..(start + (random.usize(1..150) >> random.u8(..6))).min(5 * WORD);
            assert_eq!(bits.all(range.clone()), range.clone().all(|it| model.contains(&it)));
            if range.clone().all(|it| !model.contains(&it)) {
                assert!(bits.set(range.clone()));
                model.extend(range);
            } else {
                let mut taken = Vec::new();
                bits.take(range.len(), |some| taken.extend(some));
                assert_eq!(taken, Vec::from_iter(range.map_while(|_| model.pop_first())));
            }
        }
        bits.reset(3..70, 60..66);
        assert!(bits.set(60..66) && !bits.set(69..71) && !bits.set(5 * WORD..5 * WORD + 1));
    }
}
