//! The C library's own functions, reached so that no other library stands in between.
//!
//! Libraries such as libfaketime replace `clock_gettime` and `syscall`, and allocate while they set
//! themselves up. An allocation that called them back would wait for itself. So the constructor
//! looks each function up in the C library itself. Until it has, those two are not called at all.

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

/// Declares functions that call the C library's own, or before the constructor the linked one.
macro_rules! own_functions {
    ($($(#[$only:meta])? fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        #[allow(non_upper_case_globals, reason = "each is named after its function")]
        mod found {
            use super::*;
            $($(#[$only])? pub static $name: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());)*
        }

        fn look_up_own_functions() {
            $($(#[$only])? {
                let name = CStr::from_bytes_until_nul(concat!(stringify!($name), "\0").as_bytes());
                found::$name.store(in_c_library(name.unwrap_or_default(), libc::$name as _), Relaxed);
            })*
        }

        $(
            /// # Safety
            /// As for the C library's.
            $(#[$only])?
            pub(super) unsafe fn $name($($argument: $type),*) -> $result {
                type Function = unsafe extern "C" fn($($type),*) -> $result;
                // SAFETY: the pointer is null or that function, whose conditions are this one's.
                keeping_errno(|| unsafe {
                    std::mem::transmute::<*mut c_void, Option<Function>>(found::$name.load(Relaxed))
                        .unwrap_or(libc::$name)($($argument),*)
                })
            }
        )*
    };
}

own_functions! {
    fn fstat(fd: c_int, stat: *mut libc::stat) -> c_int;
    fn sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int;
    fn pthread_setspecific(key: libc::pthread_key_t, value: *const c_void) -> c_int;
    #[cfg(any(feature = "sampling", not(target_arch = "x86_64")))]
    fn getauxval(entry: libc::c_ulong) -> libc::c_ulong;
    #[cfg(feature = "sampling")]
    fn pthread_self() -> libc::pthread_t;
}

/// It takes the loader's lock, so only a constructor calls it.
pub(super) fn look_up() {
    CLOCK.store(in_c_library(c"clock_gettime", libc::clock_gettime as *mut c_void), Relaxed);
    SYSCALL.store(in_c_library(c"syscall", libc::syscall as *mut c_void), Relaxed);
    look_up_own_functions();
}

/// `linked` is what the name means to this program, which in a static one is all there is.
fn in_c_library(name: &CStr, linked: *mut c_void) -> *mut c_void {
    super::exports::of_c_library(name).unwrap_or(linked)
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

/// A set of signals, as the kernel has it.
pub(super) type Signals = u64;

pub(super) const fn signal(number: c_int) -> Signals {
    1 << (number - 1)
}

/// Changes the calling thread's blocked signals, and gives the earlier ones if that worked.
pub(super) fn mask_signals(how: c_int, signals: Signals) -> Option<Signals> {
    let mut before: Signals = 0;
    let (new, old) =
        ((&raw const signals).expose_provenance(), (&raw mut before).expose_provenance());
    // SAFETY: the kernel reads one set and writes the other, and each is a word.
    unsafe { syscall(libc::SYS_rt_sigprocmask, [how as usize, new, old, 8, 0, 0]) }.ok()?;
    Some(before)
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
