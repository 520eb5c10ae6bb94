//! What a handler of a program with one thread may do on glibc, wherever it interrupts nmt.

use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use nmt::Tag;
use nmt::vm::Region;

use crate::support::*;

/// Has `handler` called after each few milliseconds of work that is mostly done under nmt's locks.
fn interrupt_work(handler: extern "C" fn(libc::c_int), is_done: fn() -> bool) {
    let (tag, mut rng) =
        (Tag::named("busy").unwrap(), fastrand::Rng::with_seed(std::process::id().into()));
    let mut blocks = vec![Vec::<u8>::new(); 256];
    let mut work = || match rng.u8(..40) {
        0 => _ = black_box(tag.usage()),
        1 => Region::reserve(1 << 20, &tag).unwrap().commit(0..1 << 16).unwrap(),
        _ => {
            blocks[rng.usize(..256)] =
                tag.scope(|| Vec::with_capacity(rng.usize(..300_000) >> rng.u8(..4)))
        }
    };
    (0..500).for_each(|_| work());
    let time = libc::timeval { tv_sec: 0, tv_usec: 3000 };
    // SAFETY: the handler has the right signature, and the timer is only read.
    unsafe {
        libc::signal(libc::SIGPROF, handler as usize);
        let timer = libc::itimerval { it_interval: time, it_value: time };
        libc::syscall(libc::SYS_setitimer, libc::ITIMER_PROF, &timer, 0usize);
    }
    while !is_done() {
        work();
    }
    // SAFETY: it has no preconditions.
    unsafe { libc::signal(libc::SIGPROF, libc::SIG_IGN) };
}

extern "C" fn exit(_: libc::c_int) {
    // SAFETY: this is what is tested.
    unsafe { libc::exit(0) }
}

#[test]
fn exit_prints_the_report_and_ends_the_recording() {
    let program = program!({ interrupt_work(exit, || false) });
    for run in 0..24 {
        let mut command = program();
        command.env("NMT_REPORT", "exit").env("NMT_RECORD", "./");
        command.env(
            "NMT_PROFILE",
            if run % 2 == 0 && cfg!(feature = "sampling") { "on" } else { "off" },
        );
        let (_folder, report) = succeeds_in_folder(&mut command);
        assert!(report.contains("busy"), "{report}");
        #[cfg(feature = "cli")]
        assert!(summary(&_folder)["tags"].to_string().contains("busy"));
    }
}

#[test]
fn exit_handlers_may_allocate_and_free() {
    let program = program!({
        static KEPT: std::sync::Mutex<Vec<Vec<u8>>> = std::sync::Mutex::new(Vec::new());
        extern "C" fn clean_up() {
            let mut kept = KEPT.lock().unwrap();
            for (index, mut block) in kept.drain(..).enumerate() {
                let len = block.len();
                block.resize(2 * len, index as u8);
                assert!(block == vec![index as u8; 2 * len]);
                // SAFETY: each block is given up once.
                unsafe { libc::free(libc::realloc(black_box(libc::calloc(len, 1)), 3 * len)) };
            }
        }
        KEPT.lock().unwrap().extend((0..60).map(|index| vec![index; 1 << (index % 20)]));
        // SAFETY: the handler is a plain function.
        unsafe { libc::atexit(clean_up) };
        interrupt_work(exit, || false);
    });
    (0..24).for_each(|_| assert_eq!(succeeds(&mut program()), ""));
}

#[test]
fn a_handler_may_fork_and_both_processes_go_on() {
    static FORKS: AtomicU32 = AtomicU32::new(0);
    const IN_CHILD: u32 = u32::MAX;
    extern "C" fn fork(_: libc::c_int) {
        let mut status = 0;
        // SAFETY: this is what is tested. The child has no timer.
        unsafe {
            match libc::fork() {
                0 => return FORKS.store(IN_CHILD, Relaxed),
                child => libc::waitpid(child, &mut status, 0),
            };
        }
        assert_eq!(status, 0);
        FORKS.fetch_add(1, Relaxed);
    }
    let program = program!({
        interrupt_work(fork, || FORKS.load(Relaxed) >= 40);
        crate::common::process::end_after_seconds(20);
        crate::common::sums::check(&nmt::report());
        assert_eq!(nmt::report().tag("busy").unwrap().live_bytes, 0);
    });
    succeeds(&mut program());
}

#[test]
fn a_handler_may_fork_beside_the_sampler() {
    static FORKS: AtomicU32 = AtomicU32::new(0);
    extern "C" fn fork(_: libc::c_int) {
        // SAFETY: this is what is tested.
        unsafe {
            match libc::fork() {
                0 => libc::_exit(0),
                child => libc::waitpid(child, std::ptr::null_mut(), 0),
            };
        }
        FORKS.fetch_add(1, Relaxed);
    }
    let program = program!({ interrupt_work(fork, || FORKS.load(Relaxed) >= 20) });
    succeeds(program().env("NMT_INTERVAL", "1ms"));
}

#[test]
fn no_handler_of_nmts_is_left_installed() {
    let program = program!({
        let caught = || {
            std::fs::read_to_string("/proc/self/status")
                .unwrap()
                .lines()
                .find(|it| it.starts_with("SigCgt"))
                .unwrap()
                .to_owned()
        };
        work_until_recorded();
        let (before, tag) = (caught(), Tag::named("capped").unwrap());
        // The C library has one of its own for threads, above the 32 standard signals.
        assert!(before.ends_with("00000000"), "{before}");
        tag.set_budget(nmt::Budget::unlimited().hard(1));
        assert!(
            tag.scope(|| nmt::fallible(|| black_box(&mut Vec::<u8>::new()).try_reserve(1 << 20)))
                .is_err()
        );
        assert_eq!(caught(), before);
    });
    succeeds_in_folder(program().env("NMT_RECORD", "./"));
}
