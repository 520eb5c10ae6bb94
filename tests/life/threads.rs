//! nmt's threads start only in a process that lasts, and end with the program's.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::time::Duration;

use crate::common::process::{end_after_seconds, forked};
use crate::support::*;

/// Runs `body` as the main thread of a child, which then ends as if by `pthread_exit`.
fn main_thread_leaves_after(body: fn()) {
    extern "C" fn at_exit() {
        eprintln!("exit handlers ran");
    }
    extern "C" fn enter(body: *mut c_void) -> *mut c_void {
        let mut status = 0;
        // SAFETY: `body` is the function below. The child has this thread alone.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                end_after_seconds(50);
                libc::atexit(at_exit);
                std::mem::transmute::<*mut c_void, fn()>(body)();
                return null_mut();
            }
            let has_ended = || libc::waitpid(child, &mut status, libc::WNOHANG) == child;
            let outcome =
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| eventually(has_ended)));
            outcome.inspect_err(|_| _ = libc::kill(child, libc::SIGKILL)).unwrap();
        }
        assert_eq!(status, 0);
        null_mut()
    }
    // SAFETY: `enter` takes its argument as what it is.
    unsafe {
        let mut thread = std::mem::zeroed();
        assert_eq!(libc::pthread_create(&mut thread, null(), enter, body as *mut c_void), 0);
        libc::pthread_join(thread, null_mut());
    }
}

#[test]
fn a_process_ends_with_the_programs_last_thread_and_not_before() {
    let program = program!({
        main_thread_leaves_after(|| {
            let sampler = start_every_thread();
            std::thread::spawn(|| {
                std::thread::sleep(Duration::from_millis(800));
                sampler.sample_now();
                eprintln!("{} threads", nmt_threads().len());
            });
        });
    });
    assert_eq!(succeeds_in_folder(&mut program()).1, "5 threads\nexit handlers ran\n");
}

#[test]
fn the_environments_threads_end_with_the_programs_too() {
    let program = program!({ main_thread_leaves_after(work_until_recorded) });
    let (_folder, stderr) = succeeds_in_folder(program().env("NMT_RECORD", "./"));
    assert_eq!(stderr, "exit handlers ran\n");
}

#[test]
fn no_thread_is_there_when_a_program_sets_itself_up() {
    let program = program!({ assert_eq!(files_in("/proc/self/task").len(), 1) });
    // A process that was held up for half a second may have them by right.
    let is_alone = |_| {
        let folder = tempfile::tempdir().unwrap();
        let output = program().env("NMT_RECORD", folder.path()).output().unwrap();
        output.status.success() && files_in(&folder).len() == 1
    };
    assert!((0..3).any(is_alone));
}

#[cfg(feature = "cli")]
#[test]
fn a_short_program_leaves_a_whole_recording() {
    let program = program!({
        let tag = nmt::Tag::named("kept").unwrap();
        std::mem::forget(tag.scope(|| std::hint::black_box(vec![1u8; 100_000])));
    });
    let (folder, _) = succeeds_in_folder(program().env("NMT_RECORD", "./"));
    let summary = summary(&folder);
    assert_eq!(summary["state"], "stopped");
    assert!(summary["tags"].to_string().contains("\"live_bytes\":100000"), "{summary}");
}

#[test]
fn a_child_that_lives_on_is_recorded_and_gives_idle_memory_back() {
    let program = program!({
        let status = forked(|| {
            std::env::set_current_dir("/").unwrap();
            let committed = || nmt::report().total().committed_bytes;
            for _ in 0..2 {
                drop(Vec::from_iter((0..600).map(|_| std::hint::black_box(vec![0u8; 100_000]))));
            }
            // A report's allocations do no upkeep.
            eventually(|| committed() < 16 << 20 && nmt_threads().len() == 3);
        });
        assert_eq!(status, 0);
    });
    let (folder, stderr) = succeeds_in_folder(program().env("NMT_RECORD", "here/"));
    assert_eq!((files_in(folder.path().join("here")).len(), &*stderr), (2, ""));
}

#[test]
fn a_child_that_ends_at_once_has_no_thread_and_leaves_nothing() {
    let program = program!({
        work_until_recorded();
        let status = forked(|| {
            allocate();
            assert_eq!(files_in("/proc/self/task").len(), 1);
        });
        assert_eq!(status, 0);
    });
    // A child that was held up for half a second has lived on.
    let leaves_nothing = |_| {
        let folder = tempfile::tempdir().unwrap();
        let output =
            program().env("NMT_RECORD", folder.path()).env("NMT_REPORT", "exit").output().unwrap();
        let reports = String::from_utf8_lossy(&output.stderr).matches(" total\n").count();
        output.status.success() && files_in(&folder).len() == 1 && reports == 1
    };
    assert!((0..3).any(leaves_nothing));
}
