//! Finds the memory of glibc's `malloc`, which lives in three kinds of places.
//!
//! The kernel names the first, `[heap]`. The other two are anonymous memory, and are recognised by
//! their headers: the aligned *heaps* that serve further threads, and large *blocks* with a mapping
//! each. A header that fails any check is ignored, and its memory stays unexplained.

use std::ops::Range;

use nmt_model::resident::Owner;
use nmt_model::resident::claims::{Claimant, Claims};
use nmt_model::resident::smaps::Mapping;

use super::libc_calls;
use super::page_reader::PageReader;
use crate::procfs::Process;

/// The size and alignment of the address space that glibc reserves for a heap.
const HEAP: usize = if usize::BITS == 64 { 64 << 20 } else { 1 << 20 };
/// The flag in a block's size that says it has its own mapping.
const IS_MAPPED: usize = 2;
/// Without a sign that a block is missing, no longer range is searched page by page.
const MOST_SEARCHED_BLINDLY: usize = 256 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Search {
    /// Follows blocks from the start of each unclaimed range, which usually finds them all.
    Chains,
    /// Looks at every page, for blocks that the kernel has merged with unrecorded memory below.
    EveryPage,
}

pub(super) fn claim(
    process: Process,
    claims: &mut Claims,
    mappings: &[Mapping],
    pages: &mut PageReader,
) {
    let anonymous = anonymous_runs(mappings);
    for gap in unclaimed(claims, &anonymous) {
        for start in (gap.start.next_multiple_of(HEAP)..gap.end).step_by(HEAP) {
            if is_heap(start, pages) {
                claims.claim(start..gap.end.min(start + HEAP), Claimant::Other(Owner::CHeap));
            }
        }
    }

    // Only the process itself can ask how many blocks there are to find.
    let count = (process == Process::Own).then(libc_calls::mapped_malloc_blocks);
    let mut missing = count.unwrap_or(usize::MAX);
    for search in [Search::Chains, Search::EveryPage] {
        for gap in unclaimed(claims, &anonymous) {
            if search == Search::EveryPage && count.is_none() && gap.len() > MOST_SEARCHED_BLINDLY {
                continue;
            }
            let mut at = gap.start.next_multiple_of(pages.size());
            while missing > 0 && at < gap.end {
                match block_len(at, pages).filter(|&len| len <= gap.end - at) {
                    Some(len) => {
                        claims.claim(at..at + len, Claimant::Other(Owner::CHeap));
                        missing -= 1;
                        at += len;
                    }
                    None if search == Search::Chains => break,
                    None => at += pages.size(),
                }
            }
        }
    }
}

/// The anonymous mappings that hold memory, with neighbours joined: `madvise` or `mlock` on a part
/// of a block splits its mapping.
fn anonymous_runs(mappings: &[Mapping]) -> Vec<Range<usize>> {
    let usable = |mapping: &Mapping| mapping.name.is_empty() && mapping.accessible;
    mappings
        .chunk_by(|low, high| usable(low) && usable(high) && low.range.end == high.range.start)
        .filter(|run| usable(&run[0]) && run.iter().any(|mapping| mapping.resident > 0))
        .map(|run| run[0].range.start..run[run.len() - 1].range.end)
        .collect()
}

fn unclaimed(claims: &Claims, runs: &[Range<usize>]) -> Vec<Range<usize>> {
    runs.iter().flat_map(|run| claims.gaps(run.clone())).collect()
}

/// A heap begins with its arena, the arena's previous heap, its size, and its accessible size.
/// An arena lies just after the header of its first heap.
fn is_heap(start: usize, pages: &mut PageReader) -> bool {
    pages.peek(start).is_some_and(|[arena, previous, size, accessible]| {
        (1..256).contains(&(arena % HEAP))
            && previous % HEAP == 0
            && (previous == 0) == (arena - arena % HEAP == start)
            && (1..=accessible).contains(&size)
            && accessible <= HEAP
            && accessible % pages.size() == 0
    })
}

/// A block's mapping begins with a zero, and then its length in whole pages with one flag.
/// Newer versions of glibc leave the size of those two words out of the length.
fn block_len(start: usize, pages: &mut PageReader) -> Option<usize> {
    len_in_header(pages.peek(start)?, pages.size())
}

fn len_in_header(header @ [offset, size]: [usize; 2], page: usize) -> Option<usize> {
    let stated = size.checked_sub(IS_MAPPED)?;
    let len = stated.checked_next_multiple_of(page)?;
    (offset == 0 && len > 0 && [0, size_of_val(&header)].contains(&(len - stated))).then_some(len)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_of_glibcs_block_headers_are_recognised() {
        for size in [0x2_1002, 0x2_0ff2] {
            assert_eq!(len_in_header([0, size], 4096), Some(0x2_1000));
            assert_eq!(len_in_header([16, size], 4096), None);
        }
        for size in [0, 2, 0x2_1000, 0x2_1003, 0x2_0ff0, 0x2_0fe2, 0x2_1012, usize::MAX - 13] {
            assert_eq!(len_in_header([0, size], 4096), None, "{size:#x}");
        }
    }
}
