//! A forked child waits for no thread that it does not have.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Waker};
use std::time::Duration;

use nmt::{FutureExt, Tag};

use crate::common::process::{end_after_seconds, forked};
use crate::support::*;

/// Uses each part of nmt that has a lock of its own.
fn use_everything() {
    let tag = Tag::named("job").unwrap();
    let job = std::pin::pin!(async {}.limited(&tag));
    assert!(job.poll(&mut Context::from_waker(Waker::noop())).is_ready());
    drop(tag.on_pressure(|_| ()).unwrap());
    nmt::vm::Region::reserve(1 << 20, &tag).unwrap().commit(0..1 << 16).unwrap();
    nmt::resident().unwrap();
    #[cfg(feature = "sampling")]
    nmt::profile::start(4096).unwrap();
}

#[test]
fn what_is_first_used_in_the_midst_of_a_fork_works_in_the_child() {
    let program = program!({
        static IS_FORKING: AtomicBool = AtomicBool::new(false);
        static GO_ON: AtomicBool = AtomicBool::new(false);
        extern "C" fn prepare() {
            IS_FORKING.store(true, SeqCst);
            while !GO_ON.load(SeqCst) {
                std::thread::yield_now();
            }
        }
        // SAFETY: the handler is a plain function.
        unsafe { libc::pthread_atfork(Some(prepare), None, None) };
        std::thread::spawn(|| {
            while !IS_FORKING.load(SeqCst) {
                std::thread::sleep(Duration::from_micros(100));
            }
            GO_ON.store(true, SeqCst);
            loop {
                use_everything();
            }
        });
        let status = forked(|| {
            end_after_seconds(20);
            use_everything();
        });
        assert_eq!(status, 0);
    });
    (0..30).for_each(|_| drop(succeeds(&mut program())));
}
