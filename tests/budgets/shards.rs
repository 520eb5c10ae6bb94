//! The exact figure of a tag that many threads share, while they come and go.

use crate::{KIB, block, tag};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Barrier, mpsc};

/// Their shards are read in several batches, and one that leaves in between counts exactly once.
#[test]
fn the_figure_is_exact_while_a_hundred_threads_enter_and_leave() {
    const THREADS: usize = 100;
    let request = tag("crowd").transient("request").unwrap();
    let (done, (ready, readiness)) = (AtomicBool::new(false), mpsc::channel());
    let round = Barrier::new(THREADS);
    std::thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                let mut kept = Vec::with_capacity(30);
                for _ in 0..kept.capacity() {
                    let _entered = request.enter();
                    kept.push(block(&request, KIB));
                    round.wait();
                }
                ready.send(kept).unwrap();
            });
        }
        scope.spawn(|| {
            let mut last = 0;
            while !done.load(SeqCst) {
                let now = request.usage().allocations;
                assert!(now >= last, "{now} after {last}");
                last = now;
            }
        });
        let kept: Vec<_> = readiness.iter().take(THREADS).collect();
        done.store(true, SeqCst);
        assert_eq!(request.usage().charged_bytes, kept.len() as u64 * 30 * KIB);
    });
}
