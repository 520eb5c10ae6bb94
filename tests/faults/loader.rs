//! Forking while nmt asks the dynamic loader, whose lock glibc leaves held in the child.

use crate::common::process::forked;
use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

type Visit = unsafe extern "C" fn(*mut libc::dl_phdr_info, usize, *mut c_void) -> c_int;

static SLOW: AtomicBool = AtomicBool::new(false);
static LOCKED: AtomicBool = AtomicBool::new(false);

/// Takes the place of the C library's in this program. After `SLOW` is set, one call lingers under
/// the loader's lock.
#[unsafe(no_mangle)]
unsafe extern "C" fn dl_iterate_phdr(visit: Visit, data: *mut c_void) -> c_int {
    extern "C" fn linger(_: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        LOCKED.store(true, Relaxed);
        std::thread::sleep(Duration::from_millis(300));
        1
    }
    // SAFETY: the C library's function has this type. `linger` ignores its arguments, and the
    // caller vouches for `visit`.
    unsafe {
        let real: unsafe extern "C" fn(Visit, *mut c_void) -> c_int =
            std::mem::transmute(libc::dlsym(libc::RTLD_NEXT, c"dl_iterate_phdr".as_ptr()));
        if SLOW.swap(false, Relaxed) {
            real(linger, std::ptr::null_mut());
        }
        real(visit, data)
    }
}

/// Forks while another thread's `job` holds the loader's lock, and has the child do the same job.
fn fork_during(job: fn()) {
    SLOW.store(true, Relaxed);
    let thread = std::thread::spawn(job);
    while !LOCKED.load(Relaxed) && !thread.is_finished() {
        std::thread::yield_now();
    }
    let status = forked(|| {
        // SAFETY: it has no preconditions.
        unsafe { libc::alarm(20) };
        job();
    });
    assert_eq!(status, 0);
    thread.join().unwrap();
}

scenario! {
    fn a_child_forked_during_a_resident_table_takes_its_own() {
        fork_during(|| assert!(nmt::resident().unwrap().rss_bytes() > 0));
    }
}

#[cfg(feature = "profile")]
scenario! {
    fn a_child_forked_while_the_profiler_lists_the_libraries_starts_its_own() {
        fork_during(|| nmt::profile::start(1).unwrap());
    }
}
