//! Which pages of a span its survivors do not need. This is arithmetic alone.

use super::bits::Bits;
use super::class::Class;
use super::label::LabelCell;
use std::ops::Range;

/// The unit of [`unneeded`].
pub(super) const PAGE: usize = 4 << 10;

/// One bit for each page that holds no part of a block outside `free`, and no such block's label.
///
/// The span has `count` blocks. If their labels are in it, they run downwards from the offset `row_end`.
pub(super) fn unneeded(class: Class, count: usize, row_end: Option<usize>, free: Bits) -> u128 {
    let (size, len) = (class.size(), class.span_len());
    let are_free = |blocks: Range<usize>| free.all(blocks.start.min(count)..blocks.end.min(count));
    let is_unneeded = |page: &usize| {
        let (start, end) = (page * PAGE, (page + 1) * PAGE);
        let label = |offset| row_end.unwrap_or(0).saturating_sub(offset) / LabelCell::SIZE;
        are_free(start / size..end.div_ceil(size)) && are_free(label(end)..label(start))
    };
    (0..len / PAGE).filter(is_unneeded).fold(0, |pages, page| pages | 1 << page)
}

/// The stretches of set bits.
pub(super) fn stretches(mut bits: u128) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let start = Some(bits.trailing_zeros()).filter(|_| bits != 0)?;
        let end = start + (bits >> start).trailing_ones();
        bits &= u128::MAX.checked_shl(end).unwrap_or(0);
        Some(start as usize..end as usize)
    })
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::os::Solo;

    #[test]
    fn a_page_is_needed_exactly_if_a_survivor_or_its_label_is_in_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for (class, is_shared) in
            Class::all().flat_map(|it| [(it, false), (it, true)]).cycle().take(960)
        {
            let (size, len, blocks) = (class.size(), class.span_len(), class.blocks(is_shared));
            assert!(len <= 128 * PAGE);
            let mut kept =
                Vec::from_iter((0..random.usize(..5)).map(|_| random.usize(blocks.clone())));
            // The blocks that hold the bits or make room for the labels are never free.
            let (base, count) = (random.usize(1..1000) << 16, blocks.end);
            let row_end =
                (is_shared && class.is_small()).then(|| class.stride().row_end(base) - base);
            kept.extend((0..blocks.start).chain(class.gap(base).filter(|_| is_shared)));
            let words = [const { Solo::<u64>::new(0) }; 128];
            assert!(blocks.filter(|it| !kept.contains(it)).all(|it| Bits(&words).set(it..it + 1)));

            let labels =
                kept.iter().filter_map(|index| Some(row_end? - (index + 1) * LabelCell::SIZE));
            let bytes = kept.iter().flat_map(|index| (index * size..(index + 1) * size).step_by(8));
            let used = bytes.chain(labels);
            let all = u128::MAX >> (128 - len / PAGE);
            let expected = used.fold(all, |pages, byte| pages & !(1 << (byte / PAGE)));
            assert_eq!(unneeded(class, count, row_end, Bits(&words)), expected, "{size}: {kept:?}");
        }
    }
}
