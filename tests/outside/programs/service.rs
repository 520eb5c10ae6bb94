//! What all the programs share: a clock, and the churn of a service that answers requests.

use std::collections::{HashMap, VecDeque};
use std::ffi::{CStr, CString, c_void};
use std::hint::black_box;
use std::time::{Duration, Instant};

/// A name, the function that leaks if one does, and the program.
pub type Program = (&'static str, Option<&'static str>, fn());

/// Ticks in a second.
pub const SECOND: u64 = 50;

/// Calls `work` with the number of each tick. It catches up after a delay, as a queue would.
pub fn each_tick(mut work: impl FnMut(u64)) {
    let start = Instant::now();
    for tick in 0.. {
        let due = Duration::from_millis(tick * 1000 / SECOND);
        std::thread::sleep(due.saturating_sub(start.elapsed()));
        work(tick);
    }
}

/// It is inlined, so that the bytes are the caller's.
#[inline(always)]
pub fn bytes(size: usize) -> Vec<u8> {
    black_box(Vec::with_capacity(size))
}

/// A function of `library.c`, which `TEST_LIBRARY` has been built from.
pub fn c_function(name: &CStr) -> extern "C" fn(usize) {
    let path = CString::new(std::env::var("TEST_LIBRARY").unwrap()).unwrap();
    // SAFETY: both texts end in a zero, every function of the library has this type, and it stays loaded.
    unsafe {
        let function = libc::dlsym(libc::dlopen(path.as_ptr(), libc::RTLD_NOW), name.as_ptr());
        assert!(!function.is_null());
        std::mem::transmute::<*mut c_void, extern "C" fn(usize)>(function)
    }
}

#[inline(never)]
fn answer(request: u64) -> Vec<u8> {
    let headers = HashMap::<_, _>::from_iter((0..4).map(|it| (format!("x-{it}"), request)));
    black_box(headers);
    bytes(fastrand::usize(1_000..80_000))
}

#[inline(never)]
fn connect() -> Vec<u8> {
    bytes(32 << 10)
}

pub fn run(program: fn()) {
    // SAFETY: the call takes only numbers. It lets the command, a sibling, past Yama.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::c_ulong::from(libc::getppid() as u32)) };
    std::thread::spawn(|| {
        let (mut in_flight, mut connections) = (VecDeque::new(), Vec::new());
        each_tick(|tick| {
            in_flight.extend((0..3).map(|_| answer(tick)));
            in_flight.drain(..in_flight.len().saturating_sub(fastrand::usize(10..40)));
            connections.push(connect());
            if connections.len() > 60 {
                connections.swap_remove(fastrand::usize(..60));
            }
        });
    });
    std::thread::spawn(program);
    _ = std::io::stdin().read_line(&mut String::new());
}
