//! The system calls that shapes make themselves.

use std::hint::black_box;
use std::io::Error;
use std::ptr;
use std::time::Duration;

use cpu_time::ThreadTime;

/// Locks the process's memory, present and future.
pub fn lock_all() {
    // SAFETY: The call takes no pointer, and changes the contents of no memory.
    let status = unsafe { libc::mlockall(libc::MCL_CURRENT | libc::MCL_FUTURE) };
    assert!(status == 0, "mlockall needs `ulimit -l unlimited`: {}", Error::last_os_error());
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
