//! Threads and time.

#![allow(unsafe_code)]

#[cfg(feature = "sampling")]
use super::direct;
use super::direct::{keeping_errno, time};
use rustix::thread::{MembarrierCommand, futex, membarrier};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, compiler_fence};
use std::time::{Duration, Instant};

/// Sleeps while `word` holds `expected`. It may return early.
pub(crate) fn wait(word: &AtomicU32, expected: u32) {
    // Every error means "look again", which the caller does.
    let _ = keeping_errno(|| futex::wait(word, futex::Flags::PRIVATE, expected, None));
}

/// As [`wait`], for `time` at most.
pub(crate) fn wait_for(word: &AtomicU32, expected: u32, time: Duration) {
    let time = futex::Timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos() as _ };
    // Every error means "look again", which the caller does.
    let _ = keeping_errno(|| futex::wait(word, futex::Flags::PRIVATE, expected, Some(&time)));
}

pub(crate) fn wake_one(word: &AtomicU32) {
    // It fails only for a bad address.
    let _ = futex::wake(word, futex::Flags::PRIVATE, 1);
}

/// Sleeps for long enough that a thread which was just woken gets to run.
pub(crate) fn pause() {
    sleep(Duration::from_micros(20));
}

/// It may return early. Unlike the C library's, it is no point at which a thread can be cancelled.
pub(crate) fn sleep(time: Duration) {
    wait_for(&AtomicU32::new(0), 0, time);
}

/// The frequent side of an asymmetric fence. It pairs with [`heavy_barrier`], and costs nothing.
#[inline(always)]
pub(crate) fn light_barrier() {
    compiler_fence(SeqCst);
}

/// Has every running thread of the process execute a fence, and says whether that worked.
pub(crate) fn heavy_barrier() -> bool {
    keeping_errno(|| membarrier(MembarrierCommand::PrivateExpedited).is_ok())
}

/// Registers the process for [`heavy_barrier`]. The first call sleeps for some milliseconds. It is
/// not made at start-up, since a sandbox may kill a program for it that would never have needed it.
pub(crate) fn prepare_heavy_barrier() {
    // Later calls return at once. If it fails, so does each barrier.
    let _ = keeping_errno(|| membarrier(MembarrierCommand::RegisterPrivateExpedited));
}

/// Monotonic time, good to a few milliseconds.
pub(crate) fn coarse_time() -> Duration {
    time(libc::CLOCK_MONOTONIC_COARSE)
}

pub(crate) fn precise_time() -> Duration {
    time(libc::CLOCK_MONOTONIC)
}

/// What `Instant::now` gives, which would call whichever `clock_gettime` comes first.
pub(crate) fn now() -> Instant {
    // SAFETY: on Linux an `Instant` is seconds and nanoseconds on this clock, and zeroes are its origin.
    let origin: Instant = unsafe { std::mem::zeroed() };
    origin + precise_time()
}

/// Only the one thread of a new child changes it, so its accesses are relaxed.
pub(super) static INCARNATION: AtomicU32 = AtomicU32::new(1);

/// A number that is not zero, and differs from that of each process which this one was forked from.
pub(crate) fn incarnation() -> u32 {
    INCARNATION.load(Relaxed)
}

/// The calling thread's name: at most 15 bytes, followed by zeroes.
#[cfg(feature = "sampling")]
pub(crate) fn thread_name() -> [u8; 16] {
    let mut name = [0; 16];
    let arguments = [libc::PR_GET_NAME as usize, name.as_mut_ptr().expose_provenance(), 0, 0, 0, 0];
    // SAFETY: the kernel writes at most 16 bytes.
    _ = unsafe { direct::syscall(libc::SYS_prctl, arguments) };
    name
}

/// The main thread's `pthread_t`, or zero if the constructor ran on another thread. Only the
/// constructor writes it, and a reader that finds zero asks the kernel, so accesses are relaxed.
#[cfg(feature = "sampling")]
static MAIN_THREAD: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);

/// Only the main thread's stack lies above its `pthread_t`. The C library puts that of any other
/// thread at the top of its stack.
#[cfg(feature = "sampling")]
pub(super) fn note_main_thread() {
    // SAFETY: it has no preconditions.
    let descriptor = unsafe { direct::pthread_self() } as usize;
    if std::hint::black_box(&raw const descriptor).addr() > descriptor {
        MAIN_THREAD.store(descriptor, Relaxed);
    }
}

/// An address just above the calling thread's own stack: its descriptor, or the kernel's auxiliary data.
#[cfg(feature = "sampling")]
pub(crate) fn top_of_own_stack() -> usize {
    // SAFETY: neither has preconditions.
    let (own, auxiliary) =
        unsafe { (direct::pthread_self() as usize, direct::getauxval(libc::AT_RANDOM)) };
    let is_main = match MAIN_THREAD.load(Relaxed) {
        0 => rustix::thread::gettid() == rustix::process::getpid(),
        main => main == own,
    };
    if is_main { auxiliary as usize } else { own }
}

/// The kernel's id of the calling thread.
pub(crate) fn thread_id() -> u64 {
    rustix::thread::gettid().as_raw_nonzero().get() as u64
}
