//! A call that succeeds leaves `errno` as it was.

use std::hint::black_box;
use std::io::Error;

use crate::common::child::alone;

fn resize_on_eight_threads() {
    let work = || {
        std::fs::metadata("").unwrap_err();
        let check = || assert_eq!(Error::last_os_error().raw_os_error(), Some(libc::ENOENT));
        for round in 0..60 {
            let mut block = Vec::<u8>::new();
            for size in [100, 70_000, 3 << 20, 33 << 20, (40 + round) << 20, 150 << 20] {
                black_box(&mut block).reserve_exact(size);
                check();
            }
            black_box(&mut block).shrink_to(35 << 20);
            check();
            drop(block);
            check();
        }
    };
    std::thread::scope(|threads| (0..8).for_each(|_| _ = threads.spawn(work)));
}

#[test]
fn large_reallocations_keep_it() {
    alone(resize_on_eight_threads);
}

#[cfg(feature = "profile")]
#[test]
fn samples_keep_it() {
    alone(|| {
        nmt::profile::start(1).unwrap();
        resize_on_eight_threads();
    });
}
