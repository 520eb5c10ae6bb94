//! Calls from the edges of a thread's and a process's life.

use crate::block::Block;
use crate::child::alone;
use crate::{KIB, SIZES, tag};
use nmt::Tag;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

/// Allocates, reallocates and frees a block of each kind: [`CALLS`] allocations.
fn exercise(tag: &Tag) {
    let _entered = tag.enter();
    for size in SIZES {
        assert!(Block::new(size).resize(2 * size));
    }
}

const CALLS: u64 = 2 * SIZES.len() as u64;

fn counts(tag: &Tag) -> (u64, u64) {
    (tag.usage().live_bytes, tag.usage().allocations)
}

fn on_a_c_thread(start: extern "C" fn(*mut c_void) -> *mut c_void) {
    let mut thread = std::mem::MaybeUninit::uninit();
    // SAFETY: `start` ignores its argument, and the thread is joined once.
    unsafe {
        assert_eq!(
            libc::pthread_create(thread.as_mut_ptr(), std::ptr::null(), start, null_mut()),
            0
        );
        assert_eq!(libc::pthread_join(thread.assume_init(), null_mut()), 0);
    }
}

#[test]
fn threads_that_c_code_made_allocate_and_give_their_heaps_back() {
    static FOREIGN: Tag = Tag::new("foreign");
    extern "C" fn start(_: *mut c_void) -> *mut c_void {
        exercise(&FOREIGN);
        null_mut()
    }
    (0..10).for_each(|_| on_a_c_thread(start));
    assert_eq!(counts(&FOREIGN), (0, 10 * CALLS));
    assert_eq!(FOREIGN.usage().committed_bytes, 0);
}

#[test]
fn key_destructors_allocate_before_and_after_the_allocators_own() {
    static LATE: Tag = Tag::new("late");
    static KEY: AtomicU32 = AtomicU32::new(0);
    static RUNS: AtomicUsize = AtomicUsize::new(0);

    fn arm(rounds: usize) {
        // SAFETY: the key exists, and its value is only a number.
        unsafe { libc::pthread_setspecific(KEY.load(Relaxed), rounds as *const c_void) };
    }
    extern "C" fn destructor(rounds: *mut c_void) {
        exercise(&LATE.transient("request").unwrap());
        drop(Block::new(100));
        RUNS.fetch_add(1, Relaxed);
        arm(rounds.addr() - 1);
    }
    extern "C" fn busy(_: *mut c_void) -> *mut c_void {
        drop(Block::new(100));
        arm(4);
        null_mut()
    }
    /// Its first call comes from a destructor.
    extern "C" fn idle(_: *mut c_void) -> *mut c_void {
        arm(4);
        null_mut()
    }

    alone(|| {
        drop(Block::new(1));
        let mut key = 0;
        // SAFETY: `key` is valid for a write.
        assert_eq!(unsafe { libc::pthread_key_create(&mut key, Some(destructor)) }, 0);
        KEY.store(key, Relaxed);
        for _ in 0..5 {
            on_a_c_thread(busy);
            on_a_c_thread(idle);
        }
        assert_eq!(RUNS.load(Relaxed), 40);
        assert_eq!(counts(&LATE), (0, 40 * CALLS));
        nmt::trim();
        let report = nmt::report();
        assert_eq!(report.tag("late/request"), None);
        assert_eq!(report.tag("untagged").unwrap().committed_bytes, 0, "a heap was not given back");
    });
}

/// Runs `body` in a forked child, and waits for it to succeed.
fn forked(body: impl FnOnce()) {
    assert_eq!(crate::common::process::forked(body), 0);
}

#[test]
fn the_child_of_a_fork_purges_although_another_thread_was_purging() {
    static STOP: AtomicBool = AtomicBool::new(false);
    alone(|| {
        let purger = std::thread::spawn(|| {
            while !STOP.load(Relaxed) {
                let filled = |mut block: Block| block.fill(0..block.size(), 1);
                crate::reuse::blocks(1 << 20, 12 << 20).into_iter().for_each(filled);
                nmt::trim();
            }
        });
        for _ in 0..100 {
            forked(|| {
                drop(crate::reuse::blocks(1 << 20, 48 << 20));
                nmt::trim();
                // The other thread may have had one block in hand.
                assert!(crate::reuse::committed("nmt/heap") < 2 << 20, "{}", nmt::report());
            });
        }
        STOP.store(true, Relaxed);
        purger.join().unwrap();
    });
}

#[test]
fn the_child_of_a_fork_allocates_whatever_other_threads_were_doing() {
    static STOP: AtomicBool = AtomicBool::new(false);
    let churn = |seed, gifts: std::sync::mpsc::Sender<Vec<Block>>| {
        let gift = tag("gift").scope(|| (1..500).map(|size| Block::new(size * 20)).collect());
        gifts.send(gift).unwrap();
        let mut random = fastrand::Rng::with_seed(seed);
        while !STOP.load(Relaxed) {
            let _entered = tag("churn").transient("request").unwrap().enter();
            let take = |_| Block::untouched(random.usize(1..300 * KIB), 8, false);
            let _blocks: Vec<_> = (0..20).map(take).collect();
            match random.u8(..8) {
                0 => nmt::trim(),
                1 => drop(nmt::report()),
                2 => drop(Block::untouched(SIZES[6], 8, false)),
                _ => {}
            }
        }
    };
    alone(|| {
        let (send, receive) = std::sync::mpsc::channel();
        let threads = [0, 1, 2].map(|seed| {
            let send = send.clone();
            std::thread::spawn(move || churn(seed, send))
        });
        let mut gifts: Vec<_> = receive.iter().take(3).collect();
        for _ in 0..25 {
            forked(|| {
                gifts.clear();
                assert_eq!(tag("gift").usage().live_bytes, 0);
                exercise(&tag("child").transient("request").unwrap());
                nmt::trim();
                assert_eq!(counts(&tag("child")), (0, CALLS));
                forked(|| exercise(&tag("grandchild")));
            });
        }
        STOP.store(true, Relaxed);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(counts(&tag("churn")).0, 0);
        assert_eq!(nmt::report().tag("child"), None);
    });
}
