//! The C library's own functions, reached so that no other library stands in between.
//!
//! Libraries such as libfaketime replace `clock_gettime` and `syscall`, and allocate while they set
//! themselves up. An allocation that called them back would wait for itself. So the constructor
//! looks both up in the C library itself, and until it has, neither is called.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_long, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

type Clock = unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> c_int;
type Syscall = unsafe extern "C" fn(c_long, ...) -> c_long;

// Each points at code that never changes, so there is nothing for an ordering to publish.
static CLOCK: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
static SYSCALL: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

/// It takes the loader's lock, so only a constructor calls it.
pub(super) fn look_up() {
    CLOCK.store(in_c_library(c"clock_gettime", libc::clock_gettime as *mut c_void), Relaxed);
    SYSCALL.store(in_c_library(c"syscall", libc::syscall as *mut c_void), Relaxed);
}

/// `linked` is what the name means to this program, which in a static one is all there is.
fn in_c_library(name: &CStr, linked: *mut c_void) -> *mut c_void {
    if cfg!(target_feature = "crt-static") {
        return linked;
    }
    // SAFETY: `RTLD_NOLOAD` opens nothing new, and both names end in a NUL. musl answers to that name too.
    let found = unsafe {
        let library = libc::dlopen(c"libc.so.6".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if library.is_null() { library } else { libc::dlsym(library, name.as_ptr()) }
    };
    if found.is_null() { linked } else { found }
}

/// Replaces the clock by which the heap decays. It is for nmt's own tests.
///
/// # Safety
/// `clock` does what `clock_gettime` does, and does not allocate.
#[doc(hidden)]
pub unsafe fn replace_clock(clock: Clock) {
    CLOCK.store(clock as *mut c_void, Relaxed);
}

/// The time on `clock`, or zero before the constructor has run.
pub(super) fn time(clock: libc::clockid_t) -> Duration {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is null or a `Clock`, and `now` is valid for a write.
    unsafe {
        if let Some(read) = std::mem::transmute::<*mut c_void, Option<Clock>>(CLOCK.load(Relaxed)) {
            read(clock, &mut now);
        }
    }
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

/// Makes a system call for which rustix has no sound function.
///
/// # Safety
/// The call is sound with these arguments.
pub(super) unsafe fn syscall(
    number: c_long,
    [a, b, c, d, e, f]: [usize; 6],
) -> Result<usize, c_int> {
    // SAFETY: the pointer is null or a `Syscall`.
    let call =
        unsafe { std::mem::transmute::<*mut c_void, Option<Syscall>>(SYSCALL.load(Relaxed)) };
    let call = call.ok_or(libc::ENOSYS)?;
    // SAFETY: that is this function's condition.
    keeping_errno(|| match unsafe { call(number, a, b, c, d, e, f) } {
        -1 => Err(errno().get()),
        result => Ok(result as usize),
    })
}

fn errno() -> &'static Cell<c_int> {
    // SAFETY: it is this thread's for all of its life, and a `Cell` keeps the reference on it.
    unsafe { &*libc::__errno_location().cast() }
}

/// Undoes what `call` does to `errno`, which the program may be about to read. Every system call of
/// the heap runs in here, since any crate can switch rustix to a back end that sets it.
#[inline]
pub(super) fn keeping_errno<R>(call: impl FnOnce() -> R) -> R {
    let errno = errno();
    let before = errno.get();
    let result = call();
    errno.set(before);
    result
}
