//! Which tags get spans of their own, and how long empty ones are kept. With `hardened` none do.

use crate::block::Block;
use crate::child::alone;
use crate::reuse::{blocks, committed, on_a_thread};
use crate::{KIB, MIB, clock, tag};

#[test]
fn churning_classes_get_spans_up_to_a_limit() {
    alone(|| {
        clock::stop();
        let churn = |index| {
            let _entered = tag(&format!("churn/{index}")).enter();
            [80, 96, 112, 128].map(|size| {
                (0..5000).for_each(|_| drop(Block::new(size)));
                Block::new(size)
            })
        };
        let _held: Vec<_> = (0..200).map(churn).collect();
        assert_eq!(committed("churn/0"), 4 * 64 * KIB, "a span for each class");
        let shared = (200 - 16) * (80 + 96 + 112 + 128);
        assert_eq!(committed("churn"), 64 * 64 * KIB + shared, "{}", nmt::report());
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
fn spans_that_stand_empty_stay_in_proportion_to_the_requests_that_earned_them() {
    alone(|| {
        clock::stop();
        // Without a heap of its own, this thread would take over that of the other.
        let _first = Block::new(8);
        // Each tag is large already, but through none of this thread's doing.
        let tags: Vec<_> = (0..60).map(|index| tag(&format!("tenant/{index}"))).collect();
        let hold = |tag: &nmt::Tag| tag.scope(|| Block::untouched(100 * MIB, 1, false));
        let theirs = tags.clone();
        let _held: Vec<_> = on_a_thread(move || theirs.iter().map(hold).collect());
        let before = committed("tenant");
        for (request, most) in [(2 * MIB, 4 * MIB), (20 * MIB, 10 * MIB), (90 * MIB, 32 * MIB)] {
            for tag in &tags {
                let _entered = tag.enter();
                let _request = Block::untouched(request, 1, false);
                for size in (256..=2048).step_by(128) {
                    (0..2000).for_each(|_| drop(Block::untouched(size, 1, false)));
                }
            }
            assert_eq!(committed("tenant") - before, most, "{}", nmt::report());
        }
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

/// Allocates and frees `bytes` until the heap keeps empty spans for them. Once a second it may not.
fn cycle_until_spans_are_kept(bytes: usize) {
    let kept = (0..100).any(|_| {
        drop(blocks(1000, bytes));
        committed("untagged") >= MIB
    });
    assert!(kept, "{}", nmt::report());
}

#[test]
fn a_thread_keeps_empty_spans_only_once_it_cycles_and_only_a_few() {
    alone(|| {
        clock::stop();
        drop(blocks(1000, 8 * MIB));
        assert_eq!(committed("untagged"), 64 * KIB);
        cycle_until_spans_are_kept(8 * MIB);
        assert!(committed("untagged") <= 2 * MIB + 64 * KIB, "{}", nmt::report());
        let _another_class = blocks(2000, 4 * MIB);
        assert!(committed("untagged") <= 4 * MIB + 256 * KIB, "{}", nmt::report());
    });
}

#[test]
fn a_trim_or_later_activity_takes_a_parked_threads_empty_spans() {
    alone(|| {
        clock::stop();
        let later_activity = || {
            clock::advance(std::time::Duration::from_secs(1));
            tag("other").scope(|| (0..100).for_each(|_| drop(Block::new(MIB))));
        };
        // A trim takes the current span too, which later activity leaves for a few seconds.
        for (reclaim, left) in [(nmt::trim as fn(), 0), (later_activity, 64 * KIB)] {
            cycle_until_spans_are_kept(2 * MIB);
            on_a_thread(reclaim);
            assert_eq!(committed("untagged"), left);
        }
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
            // A few more than a bin keeps, which is no sign yet that the class drains.
            (0..36).for_each(|_| drop(held.swap_remove(rng.usize(..held.len()))));
            (0..36).for_each(|_| held.push(Block::new(200)));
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
                clock::advance(std::time::Duration::from_secs(1));
                tag("other").scope(|| (0..100).for_each(|_| drop(Block::new(MIB))));
            }
        };
        for reclaim in [nmt::trim as fn(), decay] {
            // A few kept blocks keep the first span from ending.
            drop(blocks(500, 100 * KIB));
            assert_eq!(committed("untagged"), 2 * 64 * KIB, "{}", nmt::report());
            on_a_thread(reclaim);
            assert_eq!(committed("untagged"), 0, "{}", nmt::report());
        }
    });
}

#[test]
fn kept_blocks_pin_no_span_of_a_class_that_has_drained() {
    alone(|| {
        clock::stop();
        let mut all = blocks(1000, 8 * MIB);
        fastrand::Rng::with_seed(1).shuffle(&mut all);
        drop(all);
        assert_eq!(committed("untagged"), 64 * KIB);
    });
}
