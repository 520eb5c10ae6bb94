//! Free memory is used again, or goes back to the system.

use crate::block::Block;
use crate::child::alone;
use crate::{KIB, MIB, SIZES, tag};
use std::sync::mpsc::channel;

pub fn committed(name: &str) -> usize {
    nmt::report().tag(name).unwrap().committed_bytes as usize
}

/// What the heap has committed, whoever it counts for.
pub fn heap_committed() -> usize {
    nmt::report().total().committed_bytes as usize - committed("nmt/metadata")
}

pub fn blocks(size: usize, bytes: usize) -> Vec<Block> {
    (0..bytes.div_ceil(size)).map(|_| Block::new(size)).collect()
}

pub fn on_a_thread<R: Send + 'static>(work: impl FnOnce() -> R + Send + 'static) -> R {
    std::thread::spawn(work).join().unwrap()
}

#[test]
fn trim_gives_every_free_page_back() {
    alone(|| {
        let spike = || SIZES.map(|size| blocks(size.max(200), 4 * MIB));
        let held = (tag("spike").scope(spike), spike(), on_a_thread(spike));
        assert!(heap_committed() > 200 * MIB);
        drop(held);
        nmt::trim();
        assert_eq!(heap_committed(), 0);
    });
}

#[test]
fn most_of_a_spike_goes_back_without_a_trim() {
    alone(|| {
        drop(blocks(4000, 200 * MIB));
        assert!(heap_committed() <= 32 * MIB, "{}", nmt::report());
    });
}

#[test]
fn a_block_that_grows_huge_leaves_no_idle_pages_behind() {
    alone(|| {
        let mut block = Block::new(MIB);
        for size in (1..=7).map(|doublings| MIB << doublings) {
            assert!(block.resize(size));
        }
        assert!(heap_committed() <= block.size() + 2 * MIB, "{}", nmt::report());
    });
}

#[test]
fn a_parked_thread_pins_only_its_current_span() {
    alone(|| {
        let ((send, receive), (wake, sleep)) = (channel(), channel::<()>());
        let sleeper = std::thread::spawn(move || {
            let mut all = tag("sleeper").scope(|| blocks(1000, 20 * MIB));
            // It frees half of each span itself.
            all.retain(|block| (block.address() / KIB).is_multiple_of(2));
            send.send(all).unwrap();
            sleep.recv().unwrap_err();
        });
        drop(receive.recv().unwrap());
        nmt::trim();
        assert!(committed("sleeper") <= 64 * KIB, "{}", nmt::report());
        assert!(heap_committed() <= 128 * KIB, "{}", nmt::report());
        drop(wake);
        sleeper.join().unwrap();
    });
}

#[test]
fn the_holes_that_an_exited_thread_leaves_are_filled_by_a_running_one() {
    alone(|| {
        for name in ["untagged", "legacy"] {
            let _entered = tag(name).enter();
            drop(Block::new(1));
            let mut left = on_a_thread(move || tag(name).scope(|| blocks(1000, 20 * MIB)));
            left.retain(|block| (block.address() / KIB).is_multiple_of(4));
            nmt::trim();
            let before = heap_committed();
            let _filling = blocks(1000, 14 * MIB);
            assert!(heap_committed() <= before + 2 * MIB, "{before}\n{}", nmt::report());
        }
    });
}

#[test]
fn short_lived_threads_leave_metadata_and_the_heap_flat() {
    alone(|| {
        let generation =
            || on_a_thread(|| tag("brief").scope(|| (blocks(64, 20 * KIB), Block::new(48)).1));
        // A thread's first report takes a heap, which must not be the one that the others pass on.
        drop(nmt::report());
        let mut survivors: Vec<_> = (0..20).map(|_| generation()).collect();
        let (metadata, heap) = (committed("nmt/metadata"), heap_committed());
        survivors.extend((0..1000).map(|_| generation()));
        assert_eq!(committed("nmt/metadata"), metadata);
        assert!(heap_committed() <= heap + 256 * KIB, "{heap}\n{}", nmt::report());
    });
}

#[test]
fn a_producer_reuses_what_its_consumer_frees() {
    alone(|| {
        let (send, receive) = std::sync::mpsc::sync_channel(2);
        let consumer = std::thread::spawn(move || receive.into_iter().for_each(drop));
        (0..100).for_each(|_| send.send(tag("queue").scope(|| blocks(2000, MIB))).unwrap());
        drop(send);
        consumer.join().unwrap();
        let usage = tag("queue").usage();
        assert!(usage.live_bytes == 0 && usage.peak_committed_bytes <= 6 << 20, "{usage:?}");
    });
}

/// Each trim seizes the heaps of threads that are between two calls, or are refused inside one.
#[test]
fn threads_that_are_trimmed_all_the_time_lose_no_block() {
    alone(|| {
        let churn = |seed| {
            let (mut random, mut held) = (fastrand::Rng::with_seed(seed), [const { None }; 2000]);
            let tags = [tag("untagged"), tag("busy"), tag("busy").transient("request").unwrap()];
            for _ in 0..60_000 {
                let size = 8 << random.usize(..12);
                held[random.usize(..2000)] =
                    Some(tags[random.usize(..3)].scope(|| Block::new(size)));
            }
        };
        std::thread::scope(|scope| {
            let workers = [1, 2, 3].map(|seed| scope.spawn(move || churn(seed)));
            while !workers.iter().all(|worker| worker.is_finished()) {
                nmt::trim();
            }
            workers.into_iter().for_each(|worker| worker.join().unwrap());
        });
        nmt::trim();
        assert_eq!((heap_committed(), nmt::report().total().allocations >= 180_000), (0, true));
    });
}

#[test]
fn many_tags_with_few_blocks_share_pages() {
    alone(|| {
        let few = |index| tag(&format!("few/{index}")).scope(|| [16, 100, 400].map(Block::new));
        let _blocks: Vec<_> = (0..1000).map(few).collect();
        assert_eq!(committed("few"), 1000 * 516, "each block moves its own size to its tag");
        assert!(heap_committed() <= MIB, "{}", nmt::report());
    });
}

#[test]
fn more_busy_tags_and_sizes_than_can_have_spans_stay_exact_and_bounded() {
    alone(|| {
        let fill = |index| {
            let _entered = tag(&format!("busy/{index}")).enter();
            [16, 32, 48, 64, 80, 96, 112, 128].map(|size| blocks(size, 270 * size))
        };
        let mut held: Vec<_> = (0..100).map(fill).collect();
        let first_half: Vec<_> = held.drain(..50).collect();
        on_a_thread(|| drop(first_half));
        held.extend((0..50).map(fill));
        assert!((0..100).all(|it| tag(&format!("busy/{it}")).usage().live_bytes == 270 * 576));
        assert!(heap_committed() <= 56 * MIB, "{}", nmt::report());
        drop(held);
        nmt::trim();
        assert_eq!(heap_committed(), 0);
    });
}

#[test]
fn frees_find_their_tag_among_a_thousand() {
    alone(|| {
        let tags: Vec<_> = (0..1000).map(|index| tag(&format!("many/{index}"))).collect();
        let three = |(index, tag): (usize, &nmt::Tag)| tag.scope(|| [index + 1; 3].map(Block::new));
        let mut held: Vec<_> = tags.iter().enumerate().flat_map(three).enumerate().collect();
        fastrand::Rng::with_seed(1).shuffle(&mut held);
        held.retain(|(number, _)| number % 3 == 0);
        for (index, tag) in tags.iter().enumerate() {
            assert_eq!((tag.usage().live_bytes, tag.usage().live_blocks), (index as u64 + 1, 1));
        }
    });
}
