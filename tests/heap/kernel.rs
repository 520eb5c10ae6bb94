//! The figures against what the kernel says.

use crate::block::Block;
use crate::child::alone;
use crate::{KIB, MIB, SIZES, tag};
use std::ops::Range;

pub fn resident_bytes(range: Range<usize>) -> usize {
    let page = nmt::vm::page_size();
    let start = range.start / page * page;
    // An emulator may answer in its host's smaller pages.
    let mut pages = vec![2u8; (range.end - start).div_ceil(4 * KIB) + 16];
    // SAFETY: there is a byte for each page, and the call touches no other memory.
    let result = unsafe { libc::mincore(start as *mut _, range.end - start, pages.as_mut_ptr()) };
    assert_eq!(result, 0, "{range:x?}: {}", std::io::Error::last_os_error());
    let answered = pages.iter().filter(|it| **it != 2).count();
    (range.end - start) * pages.iter().filter(|it| **it & 1 == 1).count() / answered
}

/// The kernel's mappings, with neighbours joined.
fn mappings() -> Vec<Range<usize>> {
    let mut joined: Vec<Range<usize>> = Vec::new();
    for line in std::fs::read_to_string("/proc/self/maps").unwrap().lines() {
        let Range { start, end } = crate::common::process::mapped_range(line);
        match joined.last_mut() {
            Some(last) if last.end == start => last.end = end,
            _ => joined.push(start..end),
        }
    }
    joined
}

/// Calls `check` at several points of a life with every kind of block, on threads and without.
fn workload(mut check: impl FnMut()) {
    let (mut random, mut blocks) = (fastrand::Rng::with_seed(5), Vec::new());
    for round in 0..6 {
        let _entered = tag(["one", "two"][round % 2]).enter();
        for size in SIZES {
            for _ in 0..(6 * MIB / size).clamp(2, 300) {
                let align = 1 << if random.u8(..50) == 0 { random.u8(..25) } else { 3 };
                let mut block = Block::untouched(size, align, random.bool()).unwrap().marked(1);
                block.fill(0..size.min(6 * MIB), 1);
                blocks.push(block);
            }
        }
        check();
        random.shuffle(&mut blocks);
        blocks.truncate(blocks.len() / 5);
        blocks.iter_mut().for_each(|it| assert!(it.resize(random.usize(1..=2 * it.size()))));
        check();
        if round % 2 == 1 {
            nmt::trim();
            check();
        }
    }
    drop(blocks);
    nmt::trim();
    check();
}

#[test]
fn the_reserved_ranges_are_the_kernels_new_mappings() {
    alone(|| {
        let bytes = |mappings: &[Range<usize>]| mappings.iter().map(Range::len).sum::<usize>();
        // The test's own memory is `malloc`'s, which must map nothing more from here on.
        #[cfg(target_env = "gnu")]
        // SAFETY: it sets a number.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, 16 << 20)
        };
        let others = bytes(&mappings());
        workload(|| {
            let (ranges, mappings) = (nmt::vm::ranges(), mappings());
            for it in &ranges {
                let covers =
                    |map: &Range<usize>| map.start <= it.start && it.start + it.len <= map.end;
                assert!(mappings.iter().any(covers), "{it:x?} is not mapped");
            }
            let reserved = nmt::report().total().reserved_bytes as usize;
            // musl's `malloc` cannot be kept from mapping and unmapping.
            if cfg!(target_env = "gnu") {
                assert_eq!(bytes(&mappings) - others, reserved);
            }
        });
    });
}

#[test]
fn what_is_not_committed_is_not_resident() {
    alone(|| {
        let mut checked = 0;
        workload(|| {
            for it in nmt::vm::ranges().iter().filter(|range| !range.committed) {
                assert_eq!(resident_bytes(it.start..it.start + it.len), 0, "{it:x?}");
                checked += it.len;
            }
        });
        assert!(checked > 100 * MIB);
    });
}

/// Only a huge page that is split gives its free part back to the cgroup.
#[test]
fn trim_splits_the_huge_pages_that_it_frees_in_part() {
    // An emulator has huge pages of its own, and need not pass advice on.
    if std::env::var_os("NMT_TEST_RUNNER").is_some() {
        return;
    }
    alone(|| {
        let figure = |path, key| {
            let text = std::fs::read_to_string(path).unwrap_or_default();
            let value = text.lines().find_map(|line| line.strip_prefix(key));
            value.map_or(0, |it| it.trim_end_matches("kB").trim().parse::<usize>().unwrap())
        };
        nmt::set_huge_pages(nmt::HugePages::Always);
        let mut blocks: Vec<_> = (0..256).map(|_| Block::new(256 * KIB)).collect();
        blocks.iter_mut().for_each(|it| it.fill(0..it.size(), 1));
        let huge_pages = figure("/proc/self/smaps_rollup", "AnonHugePages:") * KIB / (2 * MIB);
        // This counts for the whole system, so other processes can only raise it.
        let splits = || figure("/proc/vmstat", "thp_split_page ");
        let before = splits();
        blocks.retain(|it| it.address() % (2 * MIB) / (256 * KIB) == 3);
        nmt::trim();
        let split = splits() - before;
        assert!(split >= huge_pages / 2, "{split} of {huge_pages}");
    });
}

#[test]
fn alloc_zeroed_leaves_fresh_pages_untouched() {
    alone(|| {
        // SAFETY: it sets a flag of this process. Huge pages would bring in a block's neighbours.
        unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, 1, 0, 0, 0) };
        let blocks = [128 * KIB, 300 * KIB, 5 * MIB, 70 * MIB, 1 << 30]
            .map(|size| Block::untouched(size, 8, true).unwrap());
        for block in &blocks {
            let resident = resident_bytes(block.address()..block.address() + block.size());
            assert!(resident <= nmt::vm::page_size(), "{resident} of {}", block.size());
        }
    });
}

#[test]
fn spans_with_one_block_each_stay_mostly_out_of_memory() {
    alone(|| {
        // Sizes this far apart are in different classes.
        let one_of_each = || (6..14).map(|log| Block::new(1 << log)).collect::<Vec<_>>();
        let (threads, step) = (30, std::sync::Barrier::new(31));
        std::thread::scope(|scope| {
            for _ in 0..threads {
                scope.spawn(|| (one_of_each(), step.wait(), step.wait()).0.clear());
            }
            step.wait();
            let arenas = nmt::vm::ranges().into_iter().filter(|it| it.tag.name() == "nmt/heap");
            let resident: usize =
                arenas.map(|it| resident_bytes(it.start..it.start + it.len)).sum();
            step.wait();
            let per_span = nmt::vm::page_size().max(16 * KIB);
            assert!(resident <= threads * 8 * per_span, "{resident}");
        });
    });
}

#[test]
fn a_huge_block_grows_without_being_copied() {
    alone(|| {
        let mut block = Block::new(100 * MIB);
        let _in_the_way = Block::new(100 * MIB);
        assert!(block.resize(900 * MIB));
        // Only its marks were written, each of which may have brought in huge pages.
        assert!(resident_bytes(block.address()..block.address() + block.size()) <= 16 * MIB);
    });
}

#[test]
fn the_allocator_starts_no_thread() {
    alone(|| {
        let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
        let before = threads();
        workload(|| {
            drop(nmt::report());
            assert_eq!(threads(), before);
        });
    });
}
