//! Sampling beside the things that deadlock or overwhelm other profilers.

use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use nmt::profile;

use crate::common::process::forked;
use crate::support::{BLOCK, Plugin, Profile, allocate, alone, assert_stack, callback, tag};

/// Repeats each of `others` on a thread of its own for as long as `main` runs.
fn beside(others: &[&(dyn Fn() + Sync)], main: impl FnOnce()) {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        for other in others {
            scope.spawn(|| {
                other();
                while !done.load(Ordering::Relaxed) {
                    other();
                }
            });
        }
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(main));
        done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}

#[test]
#[cfg_attr(target_feature = "crt-static", ignore = "a static program opens no libraries")]
fn a_sample_is_taken_while_another_thread_holds_the_loaders_lock() {
    static BARRIER: Barrier = Barrier::new(2);
    extern "C" fn hold(_: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        BARRIER.wait();
        BARRIER.wait();
        1
    }
    alone(|| {
        profile::start(1).unwrap();
        let plugin = Plugin::build(&[]);
        let opened = plugin.open();
        // SAFETY: `hold` ignores its arguments.
        let holder = thread::spawn(|| unsafe { libc::dl_iterate_phdr(Some(hold), 0 as _) });
        BARRIER.wait();
        opened.call("plugin_plain", callback);
        let profile = Profile::take();
        BARRIER.wait();
        holder.join().unwrap();
        assert_stack(profile.stack("callback"), &["allocate", "plugin_plain", "support::alone"]);
    });
}

#[test]
#[cfg_attr(target_feature = "crt-static", ignore = "a static program opens no libraries")]
fn sampling_goes_on_beside_panics_backtraces_dlopen_and_other_profiles() {
    alone(|| {
        const BLOCKS: u64 = 3_000;
        let plugin = Plugin::build(&[]);
        // Loading the symbols for a backtrace makes very many blocks, which would only be slow.
        black_box(std::backtrace::Backtrace::force_capture().to_string());
        let usual_hook = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if !panic.payload().is::<Vec<u8>>() {
                usual_hook(panic);
            }
        }));
        profile::start(1).unwrap();
        let others: [&(dyn Fn() + Sync); 5] = [
            &|| drop(std::panic::catch_unwind(|| std::panic::panic_any(allocate(BLOCK)))),
            &|| drop(black_box(std::backtrace::Backtrace::force_capture().to_string())),
            &|| plugin.open().call("plugin_plain", callback),
            &|| drop(profile::pprof().unwrap()),
            &|| profile::start(1).unwrap(),
        ];
        beside(&others, || tag("work").scope(|| (0..BLOCKS).for_each(|_| drop(allocate(BLOCK)))));
        let profile = Profile::take();
        assert_eq!(profile.totals("work"), [BLOCKS, BLOCKS * BLOCK as u64, 0, 0]);
        assert_stack(profile.stack("work"), &["allocate", "hazards::beside", "support::alone"]);
    });
}

#[cfg(target_env = "gnu")]
#[test]
#[cfg_attr(target_feature = "crt-static", ignore = "a static program opens no libraries")]
fn unwinding_calls_neither_this_allocator_nor_malloc() {
    alone(|| {
        let plugin = Plugin::build(&[]);
        let opened = plugin.open();
        extern "C" fn measure() {
            let work = tag("work");
            // SAFETY: no preconditions.
            let malloc_bytes = || unsafe { libc::mallinfo2().uordblks };
            let cost_at = |mean| {
                let before = (nmt::report().total().allocations, malloc_bytes());
                profile::start(mean).unwrap();
                work.scope(|| drop(allocate(BLOCK)));
                profile::stop();
                (nmt::report().total().allocations - before.0, malloc_bytes() - before.1)
            };
            let unsampled = cost_at(usize::MAX);
            assert_eq!(cost_at(1), unsampled);
        }
        profile::start(usize::MAX).unwrap();
        opened.call("plugin_plain", measure);
        assert_stack(Profile::take().stack("work"), &["allocate", "plugin_plain", "alone"]);
    });
}

#[test]
fn a_forked_child_samples_and_writes_profiles() {
    alone(|| {
        profile::start(1).unwrap();
        let mut inherited = Some(tag("inherited").scope(|| allocate(BLOCK)));
        let busy = || drop(allocate(BLOCK));
        beside(&[&busy, &busy], || {
            for round in 0..100 {
                let status = forked(|| {
                    inherited.take();
                    let _block = tag("child").scope(|| allocate(BLOCK));
                    let right = round % 50 != 0
                        || profile::folded().is_ok_and(|folded| {
                            folded.contains("[child];") && !folded.contains("[inherited]")
                        });
                    assert!(right);
                });
                assert_eq!(status, 0);
            }
        });
        assert_eq!(Profile::take().totals("inherited")[2], 1);
    });
}

#[test]
fn samples_are_taken_in_thread_local_destructors_and_on_small_stacks() {
    struct AllocatesLast;
    impl Drop for AllocatesLast {
        fn drop(&mut self) {
            callback();
        }
    }
    thread_local!(static LAST: AllocatesLast = const { AllocatesLast });
    alone(|| {
        profile::start(1).unwrap();
        let small = thread::Builder::new().stack_size(96 << 10);
        small.spawn(|| LAST.with(|_| ())).unwrap().join().unwrap();
        assert_stack(Profile::take().stack("callback"), &["allocate", "callback", "drop"]);
    });
}

#[test]
fn endless_distinct_stacks_fill_a_bounded_table_and_the_totals_stay_right() {
    /// Each bit of `path` picks one of two call sites.
    #[inline(never)]
    fn wander(path: u64, depth: u32) -> Vec<u8> {
        if depth == 0 {
            allocate(BLOCK)
        } else if path & 1 == 0 {
            black_box((wander(path >> 1, depth - 1), 0_u8)).0
        } else {
            black_box((wander(black_box(path) >> 1, depth - 1), [1_u64; 4])).0
        }
    }
    alone(|| {
        let committed = || nmt::report().tag("nmt").unwrap().committed_bytes;
        let (before, work, mut kept) = (committed(), tag("work"), Vec::new());
        profile::start(1).unwrap();
        for path in 0..=36_000 {
            let block = work.scope(|| wander(path << 40, 120));
            if path % 1_000 == 0 {
                kept.push(block);
            }
        }
        profile::stop();
        assert!(committed() - before < 48 << 20);
        let folded = profile::folded().unwrap();
        assert!(folded.contains("[work];[too many stacks] "), "{folded}");
        let lines = folded.lines().filter(|line| line.starts_with("[work];"));
        let bytes = lines.map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap());
        assert_eq!(bytes.sum::<u64>(), work.usage().live_bytes);
    });
}
