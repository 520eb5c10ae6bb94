//! Which tags get spans of their own, and which free blocks a thread keeps. With `hardened` all tags share.

use crate::block::Block;
use crate::child::alone;
use crate::reuse::{blocks, committed, heap_committed, on_a_thread};
use crate::{KIB, MIB, clock, tag};
use std::time::Duration;

#[test]
fn a_tag_gets_spans_of_its_own_once_it_is_large() {
    alone(|| {
        clock::stop();
        let _entered = tag("cache").enter();
        let mut held = blocks(1000, 15 * MIB);
        assert_eq!(committed("cache"), held.len() * 1000, "only its blocks count for it");
        let later = blocks(1000, 40 * MIB);
        held.extend(later.into_iter().step_by(2));
        assert!(
            committed("cache") >= 53 * MIB,
            "its half-empty spans count whole: {}",
            nmt::report()
        );
        drop(held);
        nmt::trim();
        assert_eq!(heap_committed(), 0);
    });
}

#[test]
fn a_tag_gets_spans_of_its_own_while_a_thread_works_under_it_alone() {
    alone(|| {
        clock::stop();
        let (worker, other) = (tag("worker"), tag("other"));
        let churn = |bytes| (0..bytes / 100).for_each(|_| drop(Block::untouched(100, 1, false)));
        worker.scope(|| churn(24 * MIB));
        assert!(committed("worker") >= 64 * KIB, "{}", nmt::report());
        for _ in 0..200 {
            [&worker, &other].iter().for_each(|tag| tag.scope(|| churn(50 * KIB)));
        }
        nmt::trim();
        let _held = [&worker, &other].map(|tag| tag.scope(|| Block::new(1000)));
        assert_eq!((committed("worker"), committed("other")), (1000, 1000));
    });
}

#[test]
fn a_thread_has_bins_for_only_so_many_large_tags() {
    alone(|| {
        clock::stop();
        let tags: Vec<_> = (0..100).map(|index| tag(&format!("tenant/{index}"))).collect();
        let hold = |tag: &nmt::Tag| tag.scope(|| Block::untouched(40 * MIB, 1, false));
        let _held: Vec<_> = tags.iter().map(hold).collect();
        let before = committed("tenant");
        let small: Vec<_> = tags.iter().map(|tag| tag.scope(|| Block::new(1000))).collect();
        assert_eq!(committed("tenant") - before, 31 * 64 * KIB + 69 * 1000, "{}", nmt::report());
        // Another thread has no bins for them, and frees them all the same.
        on_a_thread(move || drop(small));
        nmt::trim();
        assert_eq!(committed("tenant"), before);
    });
}

#[test]
fn tags_that_were_large_for_a_moment_pin_no_spans() {
    alone(|| {
        clock::stop();
        for index in 0..50 {
            drop(tag(&format!("tenant/{index}")).scope(|| blocks(4000, 20 * MIB)));
        }
        assert!(committed("tenant") <= 4 * 64 * KIB, "{}", nmt::report());
    });
}

#[test]
fn tags_that_each_serve_a_long_request_share_the_spans_of_larger_blocks() {
    alone(|| {
        clock::stop();
        for index in 0..50 {
            let _entered = tag(&format!("tenant/{index}")).enter();
            for size in [200, 1000, 8000, 60_000] {
                (0..5000).for_each(|_| drop(Block::untouched(size, 1, false)));
            }
        }
        assert_eq!(committed("tenant"), 0, "{}", nmt::report());
    });
}

#[test]
fn tags_that_take_turns_share_spans_in_whatever_order_their_blocks_come_back() {
    alone(|| {
        clock::stop();
        let mut random = fastrand::Rng::with_seed(1);
        for (name, size, scattered) in [("in order", 48, false), ("scattered", 96, true)] {
            let tags: Vec<_> = (0..16).map(|index| tag(&format!("{name}/{index}"))).collect();
            let mut held: Vec<_> = (0..8000).map(|_| None).collect();
            for turn in 0..200_000 {
                let place = if scattered { random.usize(..8000) } else { turn % 8000 };
                held[place] = Some(tags[turn % 16].scope(|| Block::new(size)));
            }
            assert!(committed(name) <= 8000 * size, "{}", nmt::report());
        }
    });
}

#[test]
fn threads_that_take_turns_with_buffers_keep_no_more_than_one_would() {
    alone(|| {
        clock::stop();
        let (turn, step) = (std::sync::Mutex::new(()), std::sync::Barrier::new(41));
        let work = || {
            for size in [300 * KIB, MIB, 8 * MIB].repeat(5) {
                let _turn = turn.lock().unwrap();
                drop(Block::new(size));
            }
            (step.wait(), step.wait())
        };
        let kept = std::thread::scope(|scope| {
            (0..40).for_each(|_| drop(scope.spawn(work)));
            (step.wait(), heap_committed(), step.wait()).1
        });
        assert!(kept <= 40 * MIB, "{kept}");
    });
}

#[test]
fn a_kept_block_of_a_full_or_a_fresh_span_is_used_again_at_once_and_can_be_zeroed() {
    alone(|| {
        clock::stop();
        for size in [8, 200, 5000, 20_000] {
            let mut held = blocks(size, 200 * KIB);
            for index in [held.len() - 1, 1] {
                let address = held.swap_remove(index).address();
                let block = Block::untouched(size, 1, true).unwrap();
                assert_eq!(block.address(), address);
                assert!(block.holds(0..size, 0));
                held.push(block);
            }
        }
    });
}

#[test]
fn a_class_that_churns_uses_every_freed_block_again_at_once_also_after_bursts() {
    alone(|| {
        clock::stop();
        let mut rng = fastrand::Rng::with_seed(1);
        let mut held = blocks(200, 200 * KIB);
        for _ in 0..100 {
            // More than a bin keeps.
            (0..200).for_each(|_| drop(held.swap_remove(rng.usize(..held.len()))));
            (0..200).for_each(|_| held.push(Block::new(200)));
            for _ in 0..100 {
                let address = held.swap_remove(rng.usize(..held.len())).address();
                held.push(Block::new(200));
                assert_eq!(held.last().unwrap().address(), address);
            }
        }
    });
}

#[test]
fn a_trim_or_decay_takes_the_blocks_that_a_parked_thread_has_kept() {
    alone(|| {
        clock::stop();
        let decay = || {
            for _ in 0..8 {
                clock::advance(Duration::from_secs(1));
                tag("other").scope(|| (0..100).for_each(|_| drop(Block::new(MIB))));
            }
        };
        for reclaim in [nmt::trim as fn(), decay] {
            drop(blocks(500, 100 * KIB));
            assert!(committed("untagged") > 0, "the kept blocks keep a span from ending");
            on_a_thread(reclaim);
            assert_eq!(committed("untagged"), 0, "{}", nmt::report());
        }
    });
}

#[test]
fn a_thread_that_keeps_working_gives_back_the_blocks_of_classes_that_it_has_left() {
    alone(|| {
        clock::stop();
        drop(blocks(500, 100 * KIB));
        for _ in 0..50 {
            clock::advance(Duration::from_millis(100));
            tag("other").scope(|| drop(blocks(100, 200 * KIB)));
        }
        assert_eq!(committed("untagged"), 0, "{}", nmt::report());
    });
}

#[test]
fn kept_blocks_pin_no_span_of_a_class_that_has_drained() {
    alone(|| {
        clock::stop();
        for (size, seed) in [(100, 1), (1000, 2), (1000, 3), (5000, 4)] {
            let mut all = blocks(size, 16 * MIB);
            fastrand::Rng::with_seed(seed).shuffle(&mut all);
            drop(all);
            assert!(committed("untagged") <= 2 * 64 * KIB, "{size}: {}", nmt::report());
            nmt::trim();
        }
    });
}

/// Two threads would otherwise write to one cache line for as long as they ran.
#[test]
fn a_busy_block_from_another_threads_span_does_not_stay() {
    alone(|| {
        clock::stop();
        let (_neighbour, gift) = (Block::new(8), Block::new(8));
        let span = gift.address() / (64 * KIB);
        on_a_thread(move || {
            drop((Block::new(8), gift));
            (0..40_000).for_each(|_| drop(Block::new(8)));
            assert_ne!(Block::new(8).address() / (64 * KIB), span);
        });
    });
}

/// A write would copy the page in a forked process, or bring it back after a purge.
#[test]
fn nothing_is_written_to_a_free_block() {
    alone(|| {
        clock::stop();
        let held: Vec<_> =
            (0..5000).map(|_| Block::untouched(200, 8, false).unwrap().marked(7)).collect();
        let freed: Vec<_> = held.iter().step_by(4).map(Block::address).collect();
        let _kept: Vec<_> = held
            .into_iter()
            .enumerate()
            .filter_map(|(at, it)| (at % 4 != 0).then(|| std::mem::ManuallyDrop::new(it)))
            .collect();
        nmt::trim();
        // SAFETY: the neighbours keep these pages mapped, and no other thread runs.
        let word =
            |address| unsafe { std::ptr::with_exposed_provenance::<u64>(address).read_volatile() };
        assert!(
            freed[..freed.len() - 4]
                .iter()
                .all(|address| word(*address) == u64::from_ne_bytes([7; 8]))
        );
    });
}
