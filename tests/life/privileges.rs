//! nmt's threads keep nothing that the program gives up, and are not in its way when it does.

use std::fs;
use std::path::Path;

use rustix::thread::{self, CapabilitySet, CapabilitySets};

use crate::support::*;

fn privileges(thread: &Path) -> Vec<String> {
    let status = fs::read_to_string(thread.join("status")).unwrap();
    let matters =
        |line: &&str| ["Cap", "NoNewPrivs", "Uid", "Gid"].iter().any(|it| line.starts_with(it));
    status.lines().filter(matters).map(String::from).collect()
}

fn all_five_threads_follow() {
    let own = privileges("/proc/thread-self".as_ref());
    eventually(|| nmt_threads().iter().filter(|thread| privileges(thread) == own).count() == 5);
}

fn keep_only(set: CapabilitySet) {
    let sets =
        CapabilitySets { effective: set, permitted: set, inheritable: CapabilitySet::empty() };
    thread::set_capabilities(None, sets).unwrap();
}

#[test]
fn they_follow_no_new_privs() {
    let program = program!({
        let sampler = start_every_thread();
        thread::set_no_new_privs(true).unwrap();
        all_five_threads_follow();
        sampler.sample_now();
    });
    assert_eq!(succeeds_in_folder(&mut program()).1, "");
}

#[test]
#[ignore = "needs root, to have capabilities"]
fn they_give_up_capabilities() {
    let program = program!({
        start_every_thread();
        thread::remove_capability_from_bounding_set(CapabilitySet::CHOWN).unwrap();
        keep_only(CapabilitySet::KILL);
        all_five_threads_follow();
    });
    assert_eq!(succeeds_in_folder(&mut program()).1, "");
}

#[test]
#[ignore = "needs root, to change the root folder"]
fn they_give_up_capabilities_without_proc() {
    let program = program!({
        start_every_thread();
        let id = |thread: &std::path::PathBuf| thread.file_name()?.to_str()?.parse().ok();
        let threads =
            Vec::from_iter(nmt_threads().iter().map(|it| thread::Pid::from_raw(id(it).unwrap())));
        std::os::unix::fs::chroot(".").unwrap();
        keep_only(CapabilitySet::empty());
        eventually(|| {
            threads.iter().all(|id| thread::capabilities(*id).unwrap().permitted.is_empty())
        });
    });
    succeeds_in_folder(&mut program());
}

#[test]
fn they_stop_rather_than_stay_outside_a_filter() {
    let program = program!({
        let sampler = start_every_thread();
        allow_only(None);
        eventually(|| nmt_threads().is_empty());
        sampler.sample_now();
    });
    let (_folder, stderr) = succeeds_in_folder(&mut program());
    assert!(stderr.contains("cannot follow") && stderr.lines().count() == 1, "{stderr}");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn none_starts_under_a_filter_that_the_program_has_added() {
    let program = program!({
        use libc::*;
        allow_only(Some(&[
            SYS_mmap,
            SYS_munmap,
            SYS_mprotect,
            SYS_madvise,
            SYS_brk,
            SYS_futex,
            SYS_open,
            SYS_openat,
            SYS_fcntl,
            SYS_read,
            SYS_write,
            SYS_close,
            SYS_fstat,
            SYS_newfstatat,
            SYS_getpid,
            SYS_gettid,
            SYS_rt_sigprocmask,
            SYS_clock_nanosleep,
            SYS_nanosleep,
            SYS_membarrier,
            SYS_exit_group,
        ]));
        std::thread::sleep(std::time::Duration::from_millis(600));
        std::mem::forget(std::hint::black_box(vec![0u8; 200_000]));
    });
    let (_folder, stderr) = succeeds_in_folder(program().env("NMT_RECORD", "./"));
    assert!(stderr.contains("cannot follow"), "{stderr}");
}

/// What `setpriv --reuid --regid` does.
fn change_user_and_then_group() {
    thread::set_keep_capabilities(true).unwrap();
    // SAFETY: these calls touch no memory.
    unsafe {
        assert_eq!(libc::setresuid(65534, 65534, 65534), 0);
        keep_only(CapabilitySet::SETGID);
        assert_eq!(libc::setresgid(65534, 65534, 65534), 0);
    }
}

fn enter_a_user_namespace() {
    // SAFETY: the call touches no memory.
    let result = unsafe { libc::unshare(libc::CLONE_NEWUSER) };
    assert_eq!(result, 0, "{}", std::io::Error::last_os_error());
}

#[test]
#[ignore = "needs root, and user namespaces"]
fn a_program_that_starts_can_change_its_user_and_its_namespace() {
    for mut program in
        [program!({ change_user_and_then_group() })(), program!({ enter_a_user_namespace() })()]
    {
        assert_eq!(succeeds_in_folder(program.env("NMT_RECORD", "./")).1, "");
    }
}

#[cfg(all(feature = "malloc", target_env = "gnu", not(target_feature = "crt-static")))]
#[test]
#[ignore = "needs root, and user namespaces"]
fn with_malloc_it_can_do_so_at_any_time() {
    fn beside_every_thread(change: fn()) {
        let sampler = start_every_thread();
        change();
        all_five_threads_follow();
        let before = sampler.samples().len();
        sampler.sample_now();
        assert!(sampler.samples().len() > before);
    }
    let user = program!({ beside_every_thread(change_user_and_then_group) });
    let namespace = program!({ beside_every_thread(enter_a_user_namespace) });
    for mut program in [user(), namespace()] {
        assert_eq!(succeeds_in_folder(&mut program).1, "");
    }
}
