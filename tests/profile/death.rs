//! The stacks that go to stderr as a process dies.

use std::hint::black_box;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::sync::Barrier;

use nmt::Budget;

use crate::common::child::{output_of, text_of};
use crate::support::*;

const MIB: usize = 1 << 20;

#[inline(never)]
fn load_table() -> Vec<u8> {
    black_box(vec![0; 8 * MIB])
}

#[inline(never)]
fn run_away(bytes: usize) {
    (0..bytes / BLOCK).for_each(|_| std::mem::forget(black_box(Vec::<u8>::with_capacity(BLOCK))));
}

/// Has many threads ask for `size` bytes at about the same time.
fn stampede(size: usize) {
    const THREADS: usize = 32;
    let start = Barrier::new(THREADS);
    std::thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| (start.wait(), allocate(size)));
        }
    });
}

/// The first line of each stack, without the prefix.
fn largest(program: impl FnOnce()) -> Vec<String> {
    let output = output_of(program);
    let text = text_of(&output);
    assert_eq!(output.status.signal(), Some(libc::SIGABRT), "{text}");
    assert_eq!(text.matches("largest holders:").count(), 1, "{text}");
    let (_, stacks) = text.split_once("largest stacks, estimated from samples:\n").expect(&text);
    let lines = stacks.lines().filter_map(|line| line.strip_prefix("nmt:")).map(str::trim);
    lines.filter(|line| line.starts_with(char::is_numeric)).map(String::from).collect()
}

#[test]
fn a_fatal_limit_names_the_functions_that_hold_the_memory_whatever_their_threads() {
    let stacks = largest(|| {
        nmt::profile::start(1).unwrap();
        let _table = load_table();
        for worker in 0..4 {
            let thread = std::thread::Builder::new().name(format!("worker-{worker}"));
            thread.spawn(|| run_away(5 * MIB)).unwrap().join().unwrap();
        }
        nmt::set_budget(Budget::unlimited().fatal(32 * MIB as u64));
        allocate(8 * MIB);
    });
    assert!(stacks[0].starts_with("20.0 MiB  profile::death::run_away"), "{stacks:?}");
    assert_eq!(stacks[1], "8.0 MiB  profile::death::load_table");
}

#[test]
fn a_tags_limit_names_only_what_is_under_that_tag() {
    let stacks = largest(|| {
        nmt::profile::start(1).unwrap();
        let _table = load_table();
        let query = tag("db").transient("query").unwrap();
        query.set_budget(Budget::unlimited().fatal(2 * MIB as u64));
        query.scope(|| run_away(4 * MIB));
    });
    assert!(stacks[0].contains("MiB  profile::death::run_away"), "{stacks:?}");
    assert!(stacks.iter().all(|stack| !stack.contains("load_table")), "{stacks:?}");
}

#[test]
fn a_refusal_from_the_system_names_them_too() {
    let stacks = largest(|| {
        nmt::profile::start(1).unwrap();
        let _table = load_table();
        crate::common::process::with_address_space(64 * MIB, || allocate(1 << 30));
    });
    assert_eq!(stacks[0], "8.0 MiB  profile::death::load_table");
}

#[test]
fn threads_that_pass_a_fatal_limit_together_leave_one_whole_summary() {
    let stacks = largest(|| {
        nmt::profile::start(1).unwrap();
        let _table = load_table();
        nmt::set_budget(Budget::unlimited().fatal(32 * MIB as u64));
        stampede(64 * MIB);
    });
    assert_eq!(stacks[0], "8.0 MiB  profile::death::load_table");
}

#[test]
fn threads_that_the_system_refuses_together_leave_one_whole_summary() {
    let stacks = largest(|| {
        nmt::profile::start(1).unwrap();
        let _table = load_table();
        stampede(1 << 60);
    });
    assert_eq!(stacks[0], "8.0 MiB  profile::death::load_table");
}

#[test]
fn a_stderr_that_nobody_reads_does_not_keep_the_other_threads_from_aborting() {
    let program = crate::common::child::program(|| {
        nmt::set_budget(Budget::unlimited().fatal(32 * MIB as u64));
        stampede(64 * MIB);
    });
    let (_reader, mut stderr) = std::io::pipe().unwrap();
    // SAFETY: the descriptor is an open pipe, and the call takes no pointer.
    let capacity = unsafe { libc::fcntl(stderr.as_raw_fd(), libc::F_GETPIPE_SZ) };
    stderr.write_all(&vec![0; capacity as usize]).unwrap();
    let output = program().stderr(stderr).output().unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGABRT));
}

#[test]
fn the_last_words_and_their_record_allocate_nothing() {
    static DYING: nmt::Tag = nmt::Tag::new("dying");
    extern "C" fn on_abort(_: libc::c_int) {
        // SAFETY: no preconditions.
        unsafe { libc::_exit(40 + DYING.usage().allocations as i32) };
    }
    let folder = tempfile::tempdir().unwrap();
    let program = crate::common::child::program(|| {
        let _table = load_table();
        // SAFETY: the handler ends the process, on a thread that holds none of nmt's locks.
        unsafe { libc::signal(libc::SIGABRT, on_abort as *const () as libc::sighandler_t) };
        nmt::set_budget(Budget::unlimited().fatal(32 * MIB as u64));
        DYING.scope(|| allocate(64 * MIB));
    });
    let output =
        program().env("NMT_PROFILE", "on").env("NMT_RECORD", folder.path()).output().unwrap();
    let text = text_of(&output);
    assert!(text.contains("load_table"), "{text}");
    assert_eq!(output.status.code(), Some(40), "{text}");
}
