//! The kernel's limits: address space, the number of mappings, and locked memory.

use crate::block::Block;
use crate::common::process::set_limit;
use crate::{KIB, MIB, SIZES, process, scenario, sums};
use nmt::Tag;
use nmt::vm::{self, Region};
use std::hint::black_box;

static TAG: Tag = Tag::new("limited");

const ADDRESS_SPACE: usize = 256 * MIB;
/// A hundredth of the default `vm.max_map_count`.
const FEW_MAPPINGS: usize = 655;

/// The limit less what is mapped already, to within the program's own files.
fn limit_address_space() -> usize {
    cap_address_space(ADDRESS_SPACE);
    ADDRESS_SPACE - process::anonymous_bytes() as usize
}

/// Allocates until the system refuses, and returns how many bytes that were.
fn exhaust(size: usize, blocks: &mut Vec<Block>) -> usize {
    while let Some(block) = TAG.scope(|| Block::new(size, 8, blocks.len().is_multiple_of(2), 9)) {
        assert!(blocks.len() < blocks.capacity());
        blocks.push(block);
    }
    blocks.len() * size
}

scenario! {
    fn each_size_fills_256_mib_of_address_space_and_gives_it_back() {
        let room = limit_address_space();
        let mut blocks = Vec::with_capacity(ADDRESS_SPACE / KIB);
        for size in [KIB, 70 * MIB, 40 * KIB, 5 * MIB, 320 * KIB, 33 * MIB, KIB] {
            let bytes = exhaust(size, &mut blocks);
            assert_eq!(TAG.usage().live_bytes, bytes as u64);
            blocks.clear();
            assert!(bytes + size > room * 3 / 4, "{bytes} of {room} bytes, in blocks of {size}");
            sums::check_at_rest(&nmt::report());
        }
    } then |output| {
        let text = scenario::succeeds(output);
        assert_eq!(text.matches("`limited` asked for").count(), 1, "{text}");
    }
}

scenario! {
    fn a_refused_realloc_leaves_the_address_space_as_it_was() {
        let room = limit_address_space();
        let unreported = process::unreported_bytes();
        for step in [MIB, 7 * MIB, 30 * MIB, 50 * MIB, MIB] {
            let mut block = TAG.scope(|| Block::new(step, 8, false, 3)).unwrap();
            while block.resize(block.size() + step) {}
            assert_eq!(TAG.usage().live_bytes, block.size() as u64);
            let size = block.size();
            drop(block);
            assert_eq!(process::unreported_bytes(), unreported);
            // The old and the new size have to fit side by side.
            assert!(2 * size + step > room * 3 / 4, "{size} of {room} bytes");
        }
    }
}

scenario! {
    fn threads_run_out_of_address_space_together_and_recover() {
        // SAFETY: it has no preconditions. Otherwise glibc reserves 64 MiB for each thread.
        #[cfg(target_env = "gnu")]
        unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
        let room = limit_address_space();
        let gate = std::sync::Barrier::new(4);
        let work = |size| {
            let mut blocks = Vec::with_capacity(ADDRESS_SPACE / size);
            for _ in 0..5 {
                gate.wait();
                exhaust(size, &mut blocks);
                blocks.clear();
            }
            gate.wait();
        };
        std::thread::scope(|scope| {
            for size in &SIZES[1..5] {
                scope.spawn(|| work(*size));
            }
        });
        assert_eq!(TAG.usage().live_bytes, 0);
        sums::check_at_rest(&nmt::report());
        assert!(Block::new(room / 2, 8, true, 1).is_some());
    }
}

scenario! {
    fn a_fragmented_heap_of_4_gib_needs_few_mappings() {
        let (mut rng, mut blocks, mut bytes) = (fastrand::Rng::with_seed(1), Vec::new(), 0);
        let before = process::mappings();
        while bytes < 4096 * MIB {
            // Only these are untouched, which keeps the test's RSS small.
            let size = rng.usize(130 * KIB..MIB);
            blocks.push(black_box(Vec::<u8>::with_capacity(size)));
            bytes += size;
        }
        let mut index = 0..;
        blocks.retain(|_| index.next().unwrap() % 2 == 0);
        nmt::trim();
        let holes = vm::ranges().iter().filter(|range| !range.committed).count();
        assert!(holes > 3000, "{holes}");
        assert!(process::mappings() - before < FEW_MAPPINGS, "{}", process::mappings());
    }
}

scenario! {
    fn a_hundred_thousand_untouched_blocks_of_1_mib_need_few_mappings() {
        // Should they be touched after all, the test ends before the machine's memory does.
        let untouched = |count: usize| {
            assert!(!count.is_multiple_of(1000) || process::resident_bytes() < 1024 * MIB);
            black_box(if count.is_multiple_of(2) { vec![0u8; MIB] } else { Vec::with_capacity(MIB) })
        };
        let (mut blocks, before) = (Vec::with_capacity(100_000), process::mappings());
        TAG.scope(|| blocks.extend((0..100_000).map(untouched)));
        assert_eq!(TAG.usage().live_bytes, 100_000 * MIB as u64);
        println!("{} more mappings", process::mappings() - before);
        assert!(process::mappings() - before < FEW_MAPPINGS);
        drop(blocks);
        nmt::trim();
        assert_eq!(TAG.usage().reserved_bytes, 0);
    }
}

scenario! {
    #[ignore = "needs CAP_IPC_LOCK"]
    fn zeroed_memory_is_zero_under_mlockall() {
        // Locked mappings are resident in full.
        cap_address_space(1024 * MIB);
        let mut early = SIZES.map(|size| Block::new(size, 8, false, 0xff));
        // SAFETY: it has no preconditions.
        assert_eq!(unsafe { libc::mlockall(libc::MCL_CURRENT | libc::MCL_FUTURE) }, 0);
        early.fill_with(|| None);
        for size in SIZES.into_iter().chain(SIZES) {
            let count = (40 * MIB / size).clamp(1, 3000);
            let dirty: Vec<_> = (0..count).map(|_| black_box(vec![0xffu8; size])).collect();
            // A survivor keeps the arena mapped, so its pages would have to be discarded.
            let _survivor = black_box(vec![1u8; 200 * KIB]);
            drop(dirty);
            nmt::trim();
            let (zeroed, zeroes) = (|_| black_box(vec![0u8; size]), [0; 4096]);
            for block in (0..count).map(zeroed).collect::<Vec<_>>() {
                assert!(block.chunks(zeroes.len()).all(|part| *part == zeroes[..part.len()]));
            }
            sums::check_at_rest(&nmt::report());
        }

        let mut region = Region::reserve(MIB, &TAG).unwrap();
        for _ in 0..2 {
            region.commit(0..MIB).unwrap();
            // SAFETY: the page is committed, and after a refused `discard` it still is.
            unsafe {
                assert_eq!(region.as_ptr().replace(1), 0);
                assert_eq!(region.discard(0..MIB).unwrap_err().kind(), nmt::ErrorKind::Os);
            }
            assert_eq!(TAG.usage().mapped_committed_bytes, MIB as u64);
            region.uncommit(0..MIB).unwrap();
        }
    }
}

scenario! {
    fn room_in_any_arena_is_used_before_the_last_address_space() {
        // The arenas with small pages are full, and the next would be as large as they all are.
        let _sparse = [8 * MIB; 2].map(|size| Block::new(size, 8, false, 1));
        nmt::set_huge_pages(nmt::HugePages::Always);
        let mut dense = TAG.scope(|| Block::new(30 * MIB, 8, false, 1)).unwrap();
        assert!(dense.resize(5 * MIB));
        nmt::set_huge_pages(nmt::HugePages::Auto);
        nmt::trim();
        // Each class's first span would rather be in an arena with small pages.
        let first_spans = |index: usize| {
            let _entered = Tag::named(&format!("first/{index}")).unwrap().enter();
            [80, 96, 112, 128].map(|size| {
                (0..2000).for_each(|_| drop(Block::new(size, 8, false, 1)));
                Block::new(size, 8, false, 1).unwrap()
            })
        };
        let mut held = Vec::with_capacity(100);
        let reserved = || nmt::report().total().reserved_bytes;
        let before = reserved();
        cap_address_space(process::mapped_bytes() + 12 * MIB);
        held.extend((0..100).map(first_spans));
        assert!(reserved() <= before + 2 * MIB as u64, "{before}\n{}", nmt::report());
    }
}

scenario! {
    fn an_empty_arena_makes_way_for_a_new_tags_metadata() {
        let late = Tag::named("late").unwrap();
        drop(TAG.scope(|| Block::new(5 * MIB, 8, false, 1)));
        cap_address_space(process::mapped_bytes());
        // Separate records, far from any mapping, use up the metadata.
        let record = |index: usize| vm::record_reserve((1 << 60) + 2 * index, 1, &TAG);
        assert!((0..MIB).any(|index| record(index).is_err()));
        let block = late.scope(|| Block::new(8, 8, false, 1));
        assert_eq!((block.is_some(), late.usage().live_blocks), (true, 1));
    }
}

fn cap_address_space(bytes: usize) {
    set_limit(rustix::process::Resource::As, Some(bytes as u64));
}
