//! glibc's calls that concern the whole heap. Rust's blocks are a part of it.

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

// A static link that lacked one of the next four would pull in all of glibc's allocator, and fail.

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

/// Prints glibc's lines, for one arena, to the program's stream `stderr`.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn malloc_stats() {
    unsafe extern "C" {
        static mut stderr: *mut libc::FILE;
    }
    let Info { arena, uordblks, .. } = info(|bytes| bytes as usize);
    let format = c"Arena 0:
system bytes     = %1$10zu
in use bytes     = %2$10zu
Total (incl. mmap):
system bytes     = %1$10zu
in use bytes     = %2$10zu
max mmap regions =          0
max mmap bytes   =          0
";
    // SAFETY: the format takes two sizes, and a caller of this function has that stream open.
    unsafe { libc::fprintf(stderr, format.as_ptr(), arena, uordblks) };
}

/// Writes glibc's XML, for one heap. Its readers take `system` less `total` for the bytes in use.
///
/// # Safety
/// `stream` is open.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn malloc_info(options: c_int, stream: *mut libc::FILE) -> c_int {
    // glibc returns the code, although its manual page says -1.
    if options != 0 {
        return libc::EINVAL;
    }
    let Info { arena, fordblks, .. } = info(|bytes| bytes as usize);
    let most = arena.max(usage().peak_committed_bytes as usize);
    let format = cr#"<malloc version="1">
<heap nr="0">
<sizes>
</sizes>
<total type="fast" count="0" size="0"/>
<total type="rest" count="0" size="%1$zu"/>
<system type="current" size="%2$zu"/>
<system type="max" size="%3$zu"/>
<aspace type="total" size="%2$zu"/>
<aspace type="mprotect" size="%2$zu"/>
</heap>
<total type="fast" count="0" size="0"/>
<total type="rest" count="0" size="%1$zu"/>
<total type="mmap" count="0" size="0"/>
<system type="current" size="%2$zu"/>
<system type="max" size="%3$zu"/>
<aspace type="total" size="%2$zu"/>
<aspace type="mprotect" size="%2$zu"/>
</malloc>
"#;
    // SAFETY: the format takes three sizes, and the stream is open.
    unsafe { libc::fprintf(stream, format.as_ptr(), fordblks, arena, most) };
    0
}

/// Returns 1 if memory went back to the system. There is no top of the heap to leave padding at.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn malloc_trim(_padding: usize) -> c_int {
    let before = usage().committed_bytes;
    heap::trim();
    c_int::from(usage().committed_bytes < before)
}
