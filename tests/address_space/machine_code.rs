//! Real functions for the tests of perf and gdb.

use nmt::vm::{Protection, Region, page_size};

/// A function that counts its argument down to zero.
pub const COUNTDOWN: &[u8] = if cfg!(target_arch = "x86_64") {
    // again: dec rdi; jnz again; ret
    &[0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3]
} else {
    // again: subs x0, x0, 1; b.ne again; ret
    &[0x00, 0x04, 0x00, 0xf1, 0xe1, 0xff, 0xff, 0x54, 0xc0, 0x03, 0x5f, 0xd6]
};

/// The same, after an instruction that does nothing.
pub fn countdown_after_nop() -> Vec<u8> {
    [NOP, COUNTDOWN].concat()
}

pub const NOP: &[u8] =
    if cfg!(target_arch = "x86_64") { &[0x90] } else { &[0x1f, 0x20, 0x03, 0xd5] };

/// A function with a frame, which calls its argument.
#[cfg(feature = "gdb")]
pub const CALLER: &[u8] = if cfg!(target_arch = "x86_64") {
    // push rbp; mov rbp, rsp; call rdi; pop rbp; ret
    &[0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3]
} else {
    // stp x29, x30, [sp, -16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], 16; ret
    &[
        0xfd, 0x7b, 0xbf, 0xa9, 0xfd, 0x03, 0x00, 0x91, 0x00, 0x00, 0x3f, 0xd6, 0xfd, 0x7b, 0xc1,
        0xa8, 0xc0, 0x03, 0x5f, 0xd6,
    ]
};

pub fn region() -> Region {
    Region::reserve(4 * page_size(), &crate::support::tag("jit")).unwrap()
}

/// Puts `code` at the start of a page, and returns its address.
pub fn install(region: &Region, page: usize, code: &[u8]) -> usize {
    let range = crate::support::pages(page..page + 1);
    region.commit(range.clone()).unwrap();
    region.protect(range.clone(), Protection::ReadWrite).unwrap();
    let start = region.as_ptr().wrapping_add(range.start);
    assert!(code.len() <= range.len());
    // SAFETY: the page is writable, and no reference to it exists.
    unsafe { start.copy_from_nonoverlapping(code.as_ptr(), code.len()) };
    region.protect(range, Protection::ReadExecute).unwrap();
    start.expose_provenance()
}

/// # Safety
/// One of the functions above is installed at `start`, and `argument` suits it.
pub unsafe fn call(start: usize, argument: usize) {
    let entry = std::ptr::with_exposed_provenance::<u8>(start);
    // SAFETY: each of those functions takes one word and returns nothing.
    unsafe { std::mem::transmute::<*const u8, extern "C" fn(usize)>(entry)(argument) }
}
