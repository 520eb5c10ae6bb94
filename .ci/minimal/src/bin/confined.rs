//! Uses the allocator, tags, budgets and reports in a process that dies of reading a variable, of
//! opening a file and of starting a thread. An argument names one of those to do, to show that it does.

// The standard library's own start-up opens a file.
#![no_main]

use libc::{c_char, c_int, c_void, sock_filter};
use nmt::{Budget, Tag};
use std::ffi::CStr;
use std::hint::black_box;
use std::ptr::null_mut;
use std::sync::Barrier;
use std::time::Duration;

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

static TURN: Barrier = Barrier::new(2);

/// It comes before nmt's constructors, whose numbers start at 101.
#[used]
#[unsafe(link_section = ".init_array.00050")]
static CONFINE: unsafe extern "C" fn() = confine;

unsafe extern "C" fn confine() {
    unsafe extern "C" {
        static mut environ: *mut c_void;
    }
    let step = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    let verdict = |action| step(libc::BPF_RET, 0, action);
    let forbidden = [
        #[cfg(target_arch = "x86_64")]
        libc::SYS_open,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_creat,
        libc::SYS_openat,
        libc::SYS_openat2,
        libc::SYS_clone,
        libc::SYS_clone3,
    ];
    // It loads the call's number, and compares it with each forbidden one. Nothing may allocate yet.
    let mut filter = [verdict(libc::SECCOMP_RET_ALLOW); 16];
    filter[0] = step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0);
    for (steps, call) in filter[1..].chunks_mut(2).zip(forbidden) {
        steps[0] = step(libc::BPF_JMP | libc::BPF_JEQ, 1, call as u32);
        steps[1] = verdict(libc::SECCOMP_RET_KILL_PROCESS);
    }
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    let (mode, all_threads) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_TSYNC);
    // SAFETY: the calls get what they ask for, and no other thread reads the environment.
    unsafe {
        environ = libc::mmap(null_mut(), 1, 0, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0);
        assert_eq!(libc::pthread_create(&mut 0, null_mut(), second_thread, null_mut()), 0);
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize), 0);
        assert_eq!(libc::syscall(libc::SYS_seccomp, mode, all_threads, &program), 0);
    }
}

/// It parks with free blocks, which the main thread's decay then takes from it, and ends.
extern "C" fn second_thread(_: *mut c_void) -> *mut c_void {
    TURN.wait();
    churn();
    TURN.wait();
    null_mut()
}

/// Allocates blocks of every kind, from tiny to huge, under a transient tag.
fn churn() {
    let request = Tag::named("requests").and_then(|all| all.transient("one")).unwrap();
    request.scope(|| (3..27).for_each(|power| drop(black_box(vec![1u8; 1 << power]))));
}

#[unsafe(no_mangle)]
extern "C" fn main(count: c_int, arguments: *const *const c_char) -> c_int {
    // SAFETY: there are that many arguments, and each is a C string.
    match (count > 1).then(|| unsafe { CStr::from_ptr(*arguments.add(1)) }.to_bytes()) {
        Some(b"variable") => drop(std::env::var_os("HOME")),
        Some(b"file") => drop(std::fs::File::open("Cargo.toml")),
        // With a stack size, the standard library reads no variable.
        Some(b"thread") => drop(std::thread::Builder::new().stack_size(1 << 20).spawn(|| ())),
        _ => {}
    }
    TURN.wait();
    // This lasts for a few epochs of decay.
    for _ in 0..12 {
        churn();
        std::thread::sleep(Duration::from_millis(250));
    }
    TURN.wait();

    let query = Tag::named("query").unwrap();
    query.set_budget(Budget::unlimited().soft(1 << 20).hard(4 << 20));
    let mut rows = query.scope(|| vec![1u8; 2 << 20]);
    assert!(query.over_budget());
    assert!(query.scope(|| nmt::fallible(|| rows.try_reserve(8 << 20))).is_err());
    nmt::trim();
    assert!(nmt::report().to_string().contains("query"));
    0
}
