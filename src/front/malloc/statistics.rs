//! glibc's calls that concern the whole heap. Rust's blocks are a part of it.

use super::errno;
use crate::heap;
use crate::tracker::tags::builtin;
use crate::tracker::{Usage, census, space};
use std::ffi::c_int;

/// `struct mallinfo2` with `usize`, and `struct mallinfo` with `int`. The fields that describe
/// glibc's own structures are zero.
#[derive(Default)]
#[repr(C)]
struct Info<T> {
    /// The bytes that the allocator has from the system.
    arena: T,
    ordblks: T,
    smblks: T,
    hblks: T,
    hblkhd: T,
    usmblks: T,
    fsmblks: T,
    /// The bytes in blocks.
    uordblks: T,
    /// The rest of `arena`.
    fordblks: T,
    keepcost: T,
}

fn usage() -> Usage {
    space::catch_up();
    census::usage(&builtin::PROCESS)
}

fn info<T: Default>(narrow: fn(u64) -> T) -> Info<T> {
    let Usage { committed_bytes, live_bytes, .. } = usage();
    Info {
        arena: narrow(committed_bytes.max(live_bytes)),
        uordblks: narrow(live_bytes),
        fordblks: narrow(committed_bytes.saturating_sub(live_bytes)),
        ..Info::default()
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn mallinfo2() -> Info<usize> {
    info(|bytes| bytes as usize)
}

// A static link that lacked one of the next two would pull in all of glibc's allocator, and fail.

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn mallinfo() -> Info<c_int> {
    info(|bytes| bytes.try_into().unwrap_or(c_int::MAX))
}

/// Accepts every setting, and ignores it.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn mallopt(_setting: c_int, _value: c_int) -> c_int {
    1
}

/// Returns 1 if memory went back to the system. There is no top of the heap to leave padding at.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn malloc_trim(_padding: usize) -> c_int {
    let before = usage().committed_bytes;
    errno::keep(heap::trim);
    c_int::from(usage().committed_bytes < before)
}
