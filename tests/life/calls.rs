//! The heap makes only the system calls that docs/platforms.md lists. A filter kills for any other.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;
use std::sync::Barrier;

use crate::common::process::forked;
use crate::support::*;
use crate::work::{self, PLAINLY};

type Calls = &'static [(&'static str, libc::c_long)];

pub const HEAP: Calls =
    calls!(SYS_mmap SYS_munmap SYS_mremap SYS_madvise SYS_futex SYS_clock_gettime);
pub const WITH_THREADS: Calls = calls!(SYS_membarrier);
pub const TO_TELL: Calls = calls!(SYS_fstat SYS_newfstatat SYS_write SYS_rt_sigprocmask SYS_rt_sigtimedwait SYS_rt_sigaction);
pub const TO_SAMPLE: Calls = calls!(SYS_prctl SYS_gettid SYS_getpid);
const ADVICE: [(&str, libc::c_int); 5] = [
    ("MADV_DONTNEED", libc::MADV_DONTNEED),
    ("MADV_FREE", libc::MADV_FREE),
    ("MADV_COLD", libc::MADV_COLD),
    ("MADV_HUGEPAGE", libc::MADV_HUGEPAGE),
    ("MADV_NOHUGEPAGE", libc::MADV_NOHUGEPAGE),
];

// What glibc and these programs call themselves.
const EXIT: Calls = calls!(SYS_exit_group);
const START: Calls = calls!(
    SYS_execve SYS_brk SYS_arch_prctl SYS_access SYS_openat SYS_read SYS_pread64 SYS_close SYS_fstat SYS_newfstatat
    SYS_mprotect SYS_set_tid_address SYS_set_robust_list SYS_rseq SYS_prlimit64 SYS_getrandom SYS_alarm
);
const FORK: Calls = calls!(SYS_clone SYS_set_robust_list SYS_wait4 SYS_alarm SYS_rt_sigprocmask);
const THREADS: Calls = calls!(
    SYS_clone SYS_clone3 SYS_mprotect SYS_rseq SYS_set_robust_list SYS_rt_sigaction SYS_rt_sigprocmask SYS_exit
    SYS_brk SYS_getrandom SYS_sched_getaffinity SYS_gettid
);

fn numbers(lists: &[Calls]) -> Vec<libc::c_long> {
    lists.concat().into_iter().map(|(_, number)| number).collect()
}

/// Kills for any other advice too, such as `MADV_COLLAPSE`, which overrides the system's settings.
fn confine(lists: &[Calls]) {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter};

    let step = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| step(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
    let count = ADVICE.len() as u8;
    let mut steps =
        vec![load(0), step(BPF_JMP | BPF_JEQ, libc::SYS_madvise as u32, 0, count + 2), load(32)];
    steps.extend(
        (0..count).map(|at| step(BPF_JMP | BPF_JEQ, ADVICE[at as usize].1 as u32, count - at, 0)),
    );
    steps.extend(
        [libc::SECCOMP_RET_KILL_PROCESS, libc::SECCOMP_RET_ALLOW].map(|it| step(BPF_RET, it, 0, 0)),
    );
    add_filter(&mut steps);
    allow_only(Some(&numbers(lists)));
}

fn work_and_trim() {
    work::take_over_the_clock();
    for _ in 0..2 {
        work::blocks(PLAINLY);
        nmt::trim();
    }
}

#[track_caller]
fn is_killed(mut command: Command) {
    assert_eq!(command.output().unwrap().status.signal(), Some(libc::SIGSYS));
}

#[test]
fn one_thread_needs_only_glibcs_calls_from_the_start() {
    let mut command = program!({ work_and_trim() })();
    let allowed = numbers(&[START, HEAP, EXIT]);
    // SAFETY: the closure only makes system calls.
    unsafe {
        command.pre_exec(move || {
            allow_only(Some(&allowed));
            Ok(())
        })
    };
    succeeds(&mut command);
}

#[test]
fn the_heap_needs_only_its_list_and_never_collapses_pages() {
    succeeds(&mut program!({
        confine(&[HEAP, EXIT]);
        work_and_trim();
    })());
    is_killed(program!({
        const MADV_COLLAPSE: libc::c_int = 25;
        confine(&[HEAP, EXIT]);
        // SAFETY: the range is empty.
        unsafe { libc::madvise(std::ptr::null_mut(), 0, MADV_COLLAPSE) };
    })());
}

#[test]
fn a_refusal_adds_only_what_telling_of_it_takes() {
    let stderr = succeeds(&mut program!({
        confine(&[HEAP, TO_TELL, EXIT]);
        work::refusals(PLAINLY);
    })());
    assert!(stderr.contains("the operating system refused"), "{stderr}");
}

#[test]
fn a_fork_adds_nothing() {
    succeeds(&mut program!({
        confine(&[HEAP, FORK, EXIT]);
        work::blocks(PLAINLY);
        assert_eq!(forked(work_and_trim), 0);
    })());
}

#[cfg(feature = "profile")]
#[test]
fn sampling_adds_three_calls() {
    succeeds(&mut program!({
        nmt::profile::start(4096).unwrap();
        confine(&[HEAP, TO_SAMPLE, EXIT]);
        work_and_trim();
    })());
}

/// One thread ends, and another is parked while its free memory is taken.
fn work_on_threads() {
    let barrier = Barrier::new(2);
    std::thread::scope(|threads| {
        threads.spawn(|| work::blocks(PLAINLY)).join().unwrap();
        threads.spawn(|| (work::blocks(PLAINLY), barrier.wait(), barrier.wait()));
        work::blocks(PLAINLY);
        barrier.wait();
        work_and_trim();
        barrier.wait();
    });
}

#[test]
fn threads_add_only_membarrier() {
    succeeds(&mut program!({
        confine(&[HEAP, WITH_THREADS, THREADS, EXIT]);
        work_on_threads();
    })());
    is_killed(program!({
        confine(&[HEAP, THREADS, EXIT]);
        work_on_threads();
    })());
}

#[test]
fn the_manual_has_these_very_lists() {
    let manual = include_str!("../../docs/platforms.md");
    for list in [HEAP, WITH_THREADS, TO_TELL, TO_SAMPLE] {
        let names = Vec::from_iter(list.iter().map(|(name, _)| format!("`{}`", &name[4..])));
        assert!(manual.contains(&format!(" | {} |\n", names.join(", "))), "{names:?}");
    }
    ADVICE.iter().for_each(|(name, _)| assert!(manual.contains(name), "{name}"));
}
