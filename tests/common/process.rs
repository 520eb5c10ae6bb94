//! Limits, locks and forks. All are for a test that has its process to itself.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::ops::Range;

/// Sets a soft limit of this process, and returns the one before.
pub fn set_limit(resource: Resource, current: Option<u64>) -> Option<u64> {
    let before = getrlimit(resource);
    setrlimit(resource, Rlimit { current, ..before }).unwrap();
    before.current
}

/// Runs `body` while the process may map only `room` bytes more than it has.
pub fn with_address_space<R>(room: usize, body: impl FnOnce() -> R) -> R {
    let statm = std::fs::read_to_string("/proc/self/statm").unwrap();
    let pages: usize = statm.split(' ').next().unwrap().parse().unwrap();
    let before = set_limit(Resource::As, Some((pages * nmt::vm::page_size() + room) as u64));
    let result = body();
    set_limit(Resource::As, before);
    result
}

/// Turns a deadlock into a death by a signal.
pub fn end_after_seconds(seconds: u32) {
    // SAFETY: `alarm` has no preconditions.
    unsafe { libc::alarm(seconds) };
}

/// Runs `body` in a forked process, without allocating, and returns the wait status: zero for
/// success. The process ends through `exit`, so its destructors and `atexit` handlers run.
pub fn forked(body: impl FnOnce()) -> i32 {
    let mut status = 0;
    // SAFETY: the child runs `body` and never returns. The status is valid for a write.
    unsafe {
        let pid = libc::fork();
        assert!(pid >= 0, "cannot fork");
        if pid == 0 {
            end_after_seconds(120);
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body));
            libc::exit(outcome.is_err().into());
        }
        assert_eq!(libc::waitpid(pid, &mut status, 0), pid);
    }
    status
}

/// The addresses in a line of `/proc/self/maps`. It allocates nothing.
pub fn mapped_range(line: &str) -> Range<usize> {
    let mut ends = line.split(['-', ' ']).map(|end| usize::from_str_radix(end, 16).unwrap());
    ends.next().unwrap()..ends.next().unwrap()
}

/// Locks each page of the files that are mapped now, from its first use on.
///
/// Some kernels evict clean pages even while memory is plentiful, which would change the figures
/// under a test. Without root the limit on locked memory may refuse, and the test then takes its chance.
pub fn keep_files_resident() {
    let maps = std::fs::read("/proc/self/maps").unwrap();
    for line in String::from_utf8_lossy(&maps).lines().filter(|line| line.contains(" /")) {
        let Range { start, end } = mapped_range(line);
        // SAFETY: locking pages changes none of their contents.
        unsafe {
            libc::mlock2(std::ptr::without_provenance(start), end - start, libc::MLOCK_ONFAULT)
        };
    }
}
