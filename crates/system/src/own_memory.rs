//! Reads addresses that may not be mapped, or that other threads may be writing.

#![allow(unsafe_code)]

use std::ptr;

/// Has the kernel copy this process's memory at `address`. Returns whether all of it was there.
pub fn read(address: usize, bytes: &mut [u8]) -> bool {
    let iov_len = bytes.len();
    let to = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len };
    let from = libc::iovec { iov_base: ptr::without_provenance_mut(address), iov_len };
    // The process's id would name the main thread, which may have ended.
    let thread = rustix::thread::gettid().as_raw_nonzero().get();
    // SAFETY: the kernel writes only to `bytes`, and checks the address that it reads.
    let copied = unsafe { libc::process_vm_readv(thread, &to, 1, &from, 1, 0) };
    usize::try_from(copied) == Ok(iov_len)
}
