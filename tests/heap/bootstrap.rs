//! Records that come before the tracker has metadata.

use crate::block::Block;
use crate::child::alone;
use crate::tag;
use nmt::Tag;
use nmt::vm::{record_commit, record_release, record_reserve, record_retag, record_uncommit};
use std::sync::Barrier;

static EARLY: Tag = Tag::new("early");
static MOVED: Tag = Tag::new("moved");

/// No mapping of the process can be here.
const BASE: usize = 1 << 60;

/// How many records of the ledger were used, and its capacity, as the report's text has them.
fn ledger_use() -> (usize, usize) {
    let text = nmt::report().to_string();
    let (_, rest) = text.split_once("bootstrap ledger: ").expect("the report shows the ledger");
    let words: Vec<_> = rest.split(' ').collect();
    (words[0].parse().unwrap(), words[2].parse().unwrap())
}

fn mapped(tag: &Tag) -> (u64, u64) {
    (tag.usage().mapped_reserved_bytes, tag.usage().mapped_committed_bytes)
}

#[test]
fn the_metadata_arena_is_itself_recorded_through_the_ledger() {
    alone(|| {
        assert_eq!(ledger_use().0, 2, "its reserve and its commit");
        assert!(nmt::report().tag("nmt/metadata").unwrap().committed_bytes > 0);
    });
}

#[test]
fn early_records_are_replayed_once_and_in_order() {
    alone(|| {
        record_reserve(BASE, 1000, &EARLY).unwrap();
        record_commit(BASE, 600).unwrap();
        record_uncommit(BASE + 100, 100).unwrap();
        record_retag(BASE + 500, 200, &MOVED).unwrap();
        record_release(BASE + 900, 100).unwrap();
        for _ in 0..2 {
            assert_eq!((mapped(&EARLY), mapped(&MOVED)), ((700, 400), (200, 100)));
            assert_eq!(EARLY.usage().peak_committed_bytes, 600);
            assert_eq!(ledger_use().0, 5 + 2);
            drop(Block::new(100));
        }
    });
}

#[test]
fn early_records_and_charges_reach_the_peak_in_their_order() {
    alone(|| {
        record_reserve(BASE, 600 << 20, &EARLY).unwrap();
        record_commit(BASE, 600 << 20).unwrap();
        record_release(BASE, 600 << 20).unwrap();
        let _charge = EARLY.charge(500 << 20);
        assert_eq!(EARLY.usage().peak_charged_bytes, 600 << 20);
    });
}

#[test]
fn a_full_ledger_brings_the_arena_up_and_loses_nothing() {
    alone(|| {
        (0..1000).for_each(|index| record_reserve(BASE + 20 * index, 10, &EARLY).unwrap());
        let (used, capacity) = ledger_use();
        assert!(used == capacity && capacity < 1000, "{used} of {capacity}");
        assert_eq!(mapped(&EARLY), (10_000, 0));
        assert!(!nmt::report().to_string().contains("lost"));
    });
}

#[test]
fn threads_that_race_to_start_replay_each_record_once() {
    for _ in 0..20 {
        alone(|| {
            let start = Barrier::new(8);
            let race = |thread: usize| {
                start.wait();
                for index in 0..12 {
                    let address = BASE + (thread * 12 + index) * 100;
                    record_reserve(address, 70, &EARLY).unwrap();
                    record_commit(address, 50).unwrap();
                    record_uncommit(address, 20).unwrap();
                    match (thread % 4, index) {
                        (0, 3) => drop(EARLY.scope(|| Block::new(100))),
                        (1, 3) => drop(nmt::report()),
                        _ => {}
                    }
                }
            };
            std::thread::scope(|scope| (0..8).for_each(|it| _ = scope.spawn(move || race(it))));
            assert_eq!(mapped(&EARLY), (96 * 70, 96 * 30));
            assert_eq!(EARLY.usage().allocations, 2);
            assert!(ledger_use().0 > 2);
        });
    }
}

/// qemu-user ignores the limit: there, pass `--skip address_space_limit`.
#[test]
#[cfg(all(target_os = "linux", not(nmt_portable)))]
fn records_that_find_no_room_under_an_address_space_limit_are_counted() {
    alone(|| {
        let lost = crate::common::process::with_address_space(0, || {
            (0..100).filter(|index| record_reserve(BASE + 20 * index, 10, &EARLY).is_err()).count()
        });
        assert!((1..100).contains(&lost), "{lost}");
        assert_eq!(mapped(&EARLY).0, 10 * (100 - lost as u64));
        let text = nmt::report().to_string();
        assert!(text.contains(&format!("{lost} early records were lost")), "{text}");
    });
}

#[test]
fn tags_and_records_work_without_being_the_global_allocator() {
    let guest = tag("guest");
    let _bytes = guest.scope(|| {
        assert_eq!(Tag::current(), guest);
        std::hint::black_box(vec![1u8; 1000])
    });
    record_reserve(BASE, 4000, &guest).unwrap();
    let _charge = guest.charge(50);
    let report = nmt::report();
    let usage = report.tag("guest").unwrap();
    assert_eq!((usage.live_bytes, usage.reserved_bytes, usage.external_bytes), (0, 4000, 50));
    assert!(!report.counts_heap());
    assert!(report.to_string().contains("heap is not being counted"));
}

#[test]
#[should_panic = "needs nmt::Nmt as the #[global_allocator]"]
fn measure_gives_no_zeroes_without_being_the_global_allocator() {
    nmt::measure(|| vec![1u8; 10]);
}
