//! The C functions, called so that the compiler cannot reason about them.

use std::ffi::{c_int, c_void};
use std::hint::black_box;

unsafe extern "C" {
    pub safe fn malloc(size: usize) -> *mut c_void;
    pub safe fn calloc(count: usize, size: usize) -> *mut c_void;
    pub safe fn aligned_alloc(align: usize, size: usize) -> *mut c_void;
    pub safe fn memalign(align: usize, size: usize) -> *mut c_void;
    pub safe fn posix_memalign(out: &mut *mut c_void, align: usize, size: usize) -> c_int;
    pub safe fn valloc(size: usize) -> *mut c_void;
    pub safe fn pvalloc(size: usize) -> *mut c_void;
    pub safe fn malloc_trim(padding: usize) -> c_int;
    pub safe fn mallinfo2() -> Info;
    pub safe fn malloc_stats();
    pub fn malloc_info(options: c_int, stream: *mut libc::FILE) -> c_int;
    pub fn reallocarray(pointer: *mut c_void, count: usize, size: usize) -> *mut c_void;
    pub fn free_sized(pointer: *mut c_void, size: usize);
    pub fn free_aligned_sized(pointer: *mut c_void, align: usize, size: usize);
}

#[repr(C)]
pub struct Info {
    pub arena: usize,
    unused: [usize; 6],
    pub uordblks: usize,
    pub fordblks: usize,
    keepcost: usize,
}

/// A block from any of the functions.
pub struct Owned(*mut c_void);

// SAFETY: any thread may free it.
unsafe impl Send for Owned {}

impl Owned {
    #[track_caller]
    pub fn of(pointer: *mut c_void) -> Owned {
        assert!(!black_box(pointer).is_null());
        Owned(black_box(pointer))
    }

    #[track_caller]
    pub fn new(size: usize) -> Owned {
        Owned::of(malloc(size))
    }

    pub fn address(&self) -> usize {
        self.0.addr()
    }

    pub fn usable(&self) -> usize {
        // SAFETY: it is a block.
        unsafe { libc::malloc_usable_size(self.0) }
    }

    pub fn fill(&mut self, byte: u8) {
        self.fill_up_to(usize::MAX, byte);
    }

    pub fn fill_up_to(&mut self, len: usize, byte: u8) {
        // SAFETY: all of the usable size may be written.
        unsafe { self.0.write_bytes(byte, len.min(self.usable())) }
    }

    /// Whether the first `len` bytes, which were written or zeroed, are all `byte`.
    pub fn holds(&self, len: usize, byte: u8) -> bool {
        assert!(len <= self.usable());
        // SAFETY: they are in the block, and initialised.
        let bytes = unsafe { std::slice::from_raw_parts(self.0.cast::<u8>(), len) };
        len == 0 || (bytes[0] == byte && bytes[1..] == bytes[..len - 1])
    }

    /// Says whether it worked.
    pub fn resize(&mut self, size: usize) -> bool {
        assert_ne!(size, 0);
        // SAFETY: it is a block, and is replaced if it was given up.
        let pointer = black_box(unsafe { libc::realloc(self.0, size) });
        self.0 = if pointer.is_null() { self.0 } else { pointer };
        !pointer.is_null()
    }

    pub fn into_raw(self) -> *mut c_void {
        std::mem::ManuallyDrop::new(self).0
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: it is a block, and is not used again.
        unsafe { libc::free(self.0) }
    }
}

/// What `call` returns, and what it makes of an `errno` that was `EDOM`.
pub fn with_errno<R>(call: impl FnOnce() -> R) -> (R, c_int) {
    // SAFETY: it is this thread's.
    unsafe { libc::__errno_location().write_volatile(libc::EDOM) };
    let result = black_box(call());
    // SAFETY: as above.
    (result, unsafe { libc::__errno_location().read_volatile() })
}
