//! The system calls that shapes make themselves.

use std::hint::black_box;
use std::io::{self, Error, Read};
use std::ptr;
use std::time::Duration;

use cpu_time::ThreadTime;

/// Locks the process's memory, present and future.
pub fn lock_all() {
    // SAFETY: The call takes no pointer, and changes the contents of no memory.
    let status = unsafe { libc::mlockall(libc::MCL_CURRENT | libc::MCL_FUTURE) };
    assert!(status == 0, "mlockall needs `ulimit -l unlimited`: {}", Error::last_os_error());
}

/// Forks a process that has one thread. Neither side goes on until both have done their work.
pub fn fork(in_parent: impl FnOnce(), in_child: impl FnOnce()) {
    let (mut reader, writer) = io::pipe().unwrap();
    // SAFETY: No other thread can hold a lock, so the child may do all that the parent may.
    let child = unsafe { libc::fork() };
    assert!(child >= 0, "cannot fork: {}", Error::last_os_error());
    if child == 0 {
        drop(writer);
        in_child();
        let is_parent_done = matches!(reader.read(&mut [0]), Ok(0));
        // SAFETY: The call takes no pointer, and does not return.
        unsafe { libc::_exit((!is_parent_done).into()) };
    }
    in_parent();
    drop(writer);
    let mut status = -1;
    // SAFETY: The status is valid for a write.
    unsafe { libc::waitpid(child, &mut status, 0) };
    assert!(status == 0, "the child failed with the wait status {status}");
}

/// The CPU time of the children that have ended.
pub fn children_time() -> Duration {
    // SAFETY: Zeroes are a valid `rusage`, which is valid for a write.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let time = |it: libc::timeval| Duration::new(it.tv_sec as u64, 1_000 * it.tv_usec as u32);
    time(usage.ru_utime) + time(usage.ru_stime)
}

#[derive(Clone, Copy)]
pub enum Pages {
    Small,
    Huge,
}

/// The CPU time to fill `len` bytes that come straight from the kernel.
pub fn time_to_fill(len: usize, pages: Pages) -> Duration {
    let advice = match pages {
        Pages::Small => libc::MADV_NOHUGEPAGE,
        Pages::Huge => libc::MADV_HUGEPAGE,
    };
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: The kernel picks the address, so the mapping overlaps nothing. It is checked before
    // use, only its `len` bytes are written, and the pointer does not outlive it.
    unsafe {
        let memory = libc::mmap(ptr::null_mut(), len, access, flags, -1, 0);
        assert!(memory != libc::MAP_FAILED, "cannot map memory: {}", Error::last_os_error());
        // A kernel that refuses this advice has no huge pages to give.
        libc::madvise(memory, len, advice);
        let start = ThreadTime::now();
        black_box(memory).write_bytes(1, len);
        let time = start.elapsed();
        libc::munmap(memory, len);
        time
    }
}
