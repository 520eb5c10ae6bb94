//! The readers and the recorder work in full under the seccomp filters of systemd and Docker.

use std::collections::HashSet;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::*;

/// What the loader, the C library's threads, the heap and this test's own code call.
const BASIC: &[(&str, libc::c_long)] = calls!(
    SYS_execve SYS_brk SYS_arch_prctl SYS_access SYS_set_tid_address SYS_set_robust_list SYS_rseq SYS_getrandom
    SYS_mmap SYS_munmap SYS_mprotect SYS_mremap SYS_madvise SYS_membarrier SYS_futex SYS_sched_yield SYS_alarm SYS_restart_syscall
    SYS_clone SYS_clone3 SYS_exit SYS_exit_group SYS_rt_sigaction SYS_rt_sigprocmask SYS_rt_sigreturn
);

/// What docs/sampler.md lists.
const READERS: &[(&str, libc::c_long)] = calls!(
    SYS_open SYS_openat SYS_close SYS_read SYS_pread64 SYS_lseek SYS_write SYS_fcntl SYS_ioctl SYS_stat SYS_fstat SYS_newfstatat SYS_statx
    SYS_getdents64 SYS_readlink SYS_getcwd SYS_mkdirat SYS_renameat SYS_unlinkat SYS_flock SYS_ftruncate SYS_fdatasync
    SYS_getpid SYS_gettid SYS_geteuid SYS_prlimit64 SYS_prctl SYS_capget SYS_capset SYS_get_robust_list SYS_process_vm_readv
    SYS_clock_gettime SYS_clock_nanosleep SYS_nanosleep SYS_rt_sigtimedwait
);

#[test]
fn every_reader_works_with_only_the_listed_calls() {
    let program = program!({
        use nmt::code::{self, JitDump, Kind, PerfMap};
        use nmt::sampler::{Config, Recorder, Sampler};

        work_until_recorded();
        let held =
            nmt::Tag::named("held").unwrap().scope(|| std::hint::black_box(vec![1u8; 8 << 20]));
        let resident = nmt::resident().unwrap();
        assert_eq!(resident.tag("held"), Some(held.len() as u64));
        assert!(!resident.to_string().contains("note:"), "{resident}");
        let (map, dump) = (PerfMap::start_at("perf.map").unwrap(), JitDump::start_in(".").unwrap());
        code::add(0x7000_0000, 64, "function", Kind::Function).unwrap();
        map.flush().and(dump.flush()).unwrap();
        #[cfg(feature = "profile")]
        assert!(nmt::profile::folded().unwrap().contains("[held]"));
        let sampler =
            Sampler::start(Config::new().record(Recorder::new("own.nmt").max_bytes(64 << 10)))
                .unwrap();
        let mut len = 0;
        eventually(|| {
            sampler.sample_now();
            let now = std::fs::metadata("own.nmt").unwrap().len();
            now < std::mem::replace(&mut len, now)
        });
    });
    let mut command = program();
    command.env("NMT_RECORD", "recordings/").env("NMT_REPORT", "exit");
    command.env("NMT_PROFILE", if cfg!(feature = "sampling") { "on" } else { "off" });
    let (_folder, stderr) = succeeds_in_folder(filtered(&mut command));
    assert!(stderr.contains("held") && !stderr.contains("nmt: "), "{stderr}");
}

#[test]
#[ignore = "needs root, to change the user"]
fn a_process_that_may_not_read_its_pagemap_is_not_killed_for_asking() {
    let program = program!({
        let _held = std::hint::black_box(vec![1u8; 8 << 20]);
        // SAFETY: the call touches no memory.
        assert_eq!(unsafe { libc::setuid(65534) }, 0);
        let allowed =
            Vec::from_iter([BASIC, READERS].concat().into_iter().map(|(_, number)| number));
        allow_only(Some(&allowed));
        assert!(nmt::resident().unwrap().to_string().contains("cannot read /proc/self/pagemap"));
    });
    succeeds(&mut program());
}

fn filtered(command: &mut Command) -> &mut Command {
    let allowed = Vec::from_iter([BASIC, READERS].concat().into_iter().map(|(_, number)| number));
    // SAFETY: the closure only makes system calls.
    unsafe {
        command.pre_exec(move || {
            allow_only(Some(&allowed));
            Ok(())
        })
    }
}

#[test]
fn the_manual_lists_those_calls() {
    let manual = include_str!("../../docs/sampler.md");
    READERS
        .iter()
        .for_each(|(name, _)| assert!(manual.contains(&format!("`{}`", &name[4..])), "{name}"));
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_lets_them_all_through() {
    fn expand(group: &str, names: &mut HashSet<String>) {
        let output =
            Command::new("systemd-analyze").args(["syscall-filter", group]).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        for name in text.lines().skip(1).map(str::trim) {
            if names.insert(name.into()) && name.starts_with('@') {
                expand(name, names);
            }
        }
    }
    let mut names = HashSet::new();
    expand("@system-service", &mut names);
    assert!(!names.contains("mincore"));
    let all = [
        READERS,
        crate::calls::HEAP,
        crate::calls::WITH_THREADS,
        crate::calls::TO_TELL,
        crate::calls::TO_SAMPLE,
    ]
    .concat();
    all.iter().for_each(|(name, _)| assert!(names.contains(&name[4..]), "{name}"));
}
