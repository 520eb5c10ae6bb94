//! Huge pages go to memory that gets filled, and what is not touched is not resident.

use crate::block::Block;
use crate::child::alone;
use crate::kernel::resident_bytes;
use crate::reuse::{blocks, heap_committed};
use crate::{KIB, MIB, clock};
use nmt::HugePages;

fn resident(blocks: &[Block]) -> usize {
    blocks.iter().map(|it| resident_bytes(it.address()..it.address() + it.size())).sum()
}

/// Allocates `count` blocks, and writes to the first `used` bytes of each.
fn buffers(count: usize, size: usize, used: usize) -> Vec<Block> {
    let buffer = |_| {
        let mut block = Block::untouched(size, 8, false).unwrap();
        block.fill(0..used, 1);
        block
    };
    (0..count).map(buffer).collect()
}

/// The share of the blocks, in per cent, whose middle the kernel has been asked to give a huge page.
fn advised(blocks: &[Block]) -> usize {
    let (mut ranges, mut range) = (Vec::new(), 0..0);
    for line in std::fs::read_to_string("/proc/self/smaps").unwrap().lines() {
        let mut ends = line.split(['-', ' ']).map(|it| usize::from_str_radix(it, 16));
        if let (Some(Ok(start)), Some(Ok(end))) = (ends.next(), ends.next()) {
            range = start..end;
        } else if line.starts_with("VmFlags:") && line.contains(" hg") {
            ranges.push(range.clone());
        }
    }
    let is_advised =
        |it: &&Block| ranges.iter().any(|at| at.contains(&(it.address() + it.size() / 2)));
    100 * blocks.iter().filter(is_advised).count() / blocks.len()
}

#[test]
fn buffers_that_are_barely_used_cost_little_even_after_filled_ones() {
    alone(|| {
        let page = nmt::vm::page_size();
        for size in [100 * KIB, 300 * KIB, MIB, 9 * MIB] {
            // Pages that the last size left resident would be used again, which costs nothing new.
            nmt::trim();
            let _filled = buffers(40 * MIB / size, size, size);
            let count = (400 * MIB / size).min(1500);
            let barely_used = buffers(count, size, 100);
            assert!(resident(&barely_used) <= 28 * MIB + 2 * count * page, "{size}");
        }
    });
}

#[test]
fn sparse_tables_cost_little_in_fresh_pages_and_in_used_ones() {
    alone(|| {
        let page = nmt::vm::page_size();
        (0..3).for_each(|_| drop(blocks(4000, 60 * MIB)));
        for (count, size) in [(30, 2 * MIB), (1, 1024 * MIB)] {
            let table = |_| {
                let mut table = Block::untouched(size, 8, true).unwrap();
                (0..size).step_by(MIB + 4096).for_each(|at| table.fill(at..at + 1, 0));
                table
            };
            let tables: Vec<_> = (0..count).map(table).collect();
            let written = count * (size / MIB + 1) * page;
            assert!(resident(&tables) <= 20 * MIB + written, "{size}: {}", resident(&tables));
        }
    });
}

#[test]
fn tables_that_are_read_all_over_earn_no_huge_pages() {
    alone(|| {
        let table = |_| {
            let mut table = Block::untouched(16 * MIB, 8, true).unwrap();
            (0..16).for_each(|at| table.fill(at * MIB + 500_000..at * MIB + 500_001, 1));
            let mut pages = (16..4080).map(|page| page * 4 * KIB + 8);
            assert!(pages.all(|at| table.holds(at..at + 1, 0)));
            table
        };
        assert_eq!(advised(&(0..20).map(table).collect::<Vec<_>>()), 0);
    });
}

#[test]
fn a_large_block_takes_whole_pages_and_no_more() {
    alone(|| {
        let size = 128 * KIB + 16;
        let _held = blocks(size, 100 * size);
        assert!(heap_committed() <= 100 * size.next_multiple_of(nmt::vm::page_size()) + 2 * MIB);
    });
}

#[test]
#[ignore = "needs a kernel with transparent huge pages, and 4 KiB pages"]
fn filled_memory_earns_huge_pages_also_after_a_trim() {
    alone(|| {
        clock::stop();
        for size in [64 * KIB, MIB, 40 * MIB] {
            assert!(advised(&buffers(20.max(100 * MIB / size), size, size)) >= 75, "{size}");
            nmt::trim();
        }
        let mut grown = buffers(1, 4 * MIB, 4 * MIB);
        assert!(grown[0].resize(8 * MIB) && advised(&grown) == 100);
        drop(grown);

        let mut survivors = blocks(2000, 100 * MIB);
        assert!(advised(&survivors) >= 90);
        survivors.retain(|it| it.address() % MIB < 2048);
        nmt::trim();
        assert_eq!(advised(&survivors), 0);
        assert!(heap_committed() <= survivors.len() * 8 * KIB, "{}", nmt::report());
        // Only 2 MiB without a survivor can have a huge page again, since nmt collapses no pages.
        drop(survivors);
        nmt::trim();
        let faults = || {
            let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
            stat.rsplit(')').next().unwrap().split(' ').nth(8).unwrap().parse::<usize>().unwrap()
        };
        let (mut refill, before) = (Vec::with_capacity(60_000), faults());
        refill.extend((0..50_000).map(|_| Block::new(2000)));
        assert!(faults() - before < 100 * MIB / 4096 / 5, "{}", faults() - before);
    });
}

#[test]
#[ignore = "needs a kernel with transparent huge pages, and 4 KiB pages"]
fn the_setting_overrides_what_was_earned() {
    alone(|| {
        for (setting, used, share) in [(HugePages::Never, 1, 0), (HugePages::Always, 0, 100)] {
            nmt::set_huge_pages(setting);
            for size in [1000, MIB, 40 * MIB] {
                let held = buffers((20 * MIB / size).max(3), size, size * used);
                assert_eq!(advised(&held), share, "{setting:?}, {size}");
            }
            nmt::trim();
        }
    });
}
