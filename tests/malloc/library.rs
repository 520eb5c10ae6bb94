//! The C library as a caller of `malloc`, at awkward times too.

use crate::c::Owned;
use crate::common::{child, process, tag};
use crate::{MIB, SIZES};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

fn metadata_bytes() -> u64 {
    nmt::report().tag("nmt/metadata").unwrap().committed_bytes
}

#[test]
fn its_own_blocks_count_for_the_current_tag() {
    let tag = tag("c/libc");
    // SAFETY: the string is terminated.
    let copy = tag.scope(|| Owned::of(unsafe { libc::strdup(c"text".as_ptr()) }.cast()));
    assert_eq!(tag.usage().live_bytes, 16);
    drop(copy);
    assert_eq!(tag.usage().live_bytes, 0);
}

#[test]
fn what_nmt_asks_of_it_counts_for_no_tag_of_the_programs() {
    child::alone(|| {
        let tag = tag("c/bystander");
        let _entered = tag.enter();
        #[cfg(feature = "profile")]
        {
            nmt::profile::start(1).unwrap();
            drop(nmt::profile::folded());
        }
        drop((nmt::report(), nmt::resident()));
        nmt::trim();
        assert_eq!(tag.usage().live_bytes, 0);
    });
}

#[test]
fn the_c_heap_is_empty() {
    child::alone(|| {
        let mut blocks = SIZES.map(Owned::new);
        blocks.iter_mut().for_each(|block| block.fill(1));
        let table = nmt::resident().unwrap();
        assert!(table.bytes(nmt::resident::Owner::CHeap) < 64 << 10, "{table}");
    });
}

/// Runs `body` on a detached thread of the C library's, and waits until that is gone.
fn on_detached_thread(body: extern "C" fn(*mut c_void) -> *mut c_void, stack: usize) {
    let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
    let before = threads();
    // SAFETY: the attributes are initialised before their use, and `body` takes any argument.
    unsafe {
        let (mut attributes, mut thread) = (std::mem::zeroed(), std::mem::zeroed());
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstacksize(&mut attributes, stack);
        libc::pthread_attr_setdetachstate(&mut attributes, libc::PTHREAD_CREATE_DETACHED);
        assert_eq!(libc::pthread_create(&mut thread, &attributes, body, null_mut()), 0);
    }
    while threads() > before {
        std::thread::yield_now();
    }
}

#[test]
fn a_thread_whose_first_free_follows_its_exit_hooks_takes_no_heap() {
    extern "C" fn idle(_: *mut c_void) -> *mut c_void {
        null_mut()
    }
    child::alone(|| {
        // No stack suits the next thread, so each that ends evicts an older one and frees its TLS table.
        let run = |index: usize| on_detached_thread(idle, 41 * MIB + index * 65536);
        (0..20).for_each(run);
        let before = metadata_bytes();
        (20..320).for_each(run);
        assert!(metadata_bytes() < before + 128 * 1024, "from {before} to {}", metadata_bytes());
    });
}

#[test]
fn destructors_of_late_keys_allocate_in_every_round() {
    static KEY: std::sync::OnceLock<libc::pthread_key_t> = std::sync::OnceLock::new();
    static LATE: nmt::Tag = nmt::Tag::new("c/late");
    extern "C" fn again(_: *mut c_void) -> *mut c_void {
        drop(LATE.scope(|| Owned::new(100)));
        // SAFETY: the key exists.
        unsafe { libc::pthread_setspecific(*KEY.get().unwrap(), std::ptr::dangling()) };
        null_mut()
    }
    extern "C" fn destructor(value: *mut c_void) {
        again(value);
    }
    child::alone(|| {
        // Past the first 32 keys, glibc allocates the room for their values.
        let mut key = 0;
        for _ in 0..40 {
            // SAFETY: `key` is valid for a write.
            assert_eq!(unsafe { libc::pthread_key_create(&mut key, Some(destructor)) }, 0);
        }
        KEY.set(key).unwrap();
        (0..10).for_each(|_| on_detached_thread(again, MIB));
        assert_eq!((LATE.usage().allocations, LATE.usage().live_bytes), (50, 0));
    });
}

#[test]
#[cfg_attr(target_env = "musl", ignore = "it deadlocks there, as docs/platforms.md explains")]
fn a_fork_does_not_wait_for_a_stream_that_waits_for_malloc() {
    child::alone(|| {
        process::end_after_seconds(60);
        let done = AtomicBool::new(false);
        // SAFETY: both strings are terminated.
        let stream = unsafe { libc::fopen(c"/dev/null".as_ptr(), c"w".as_ptr()) }.addr();
        unsafe extern "C" {
            fn flockfile(stream: usize);
            fn funlockfile(stream: usize);
        }
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    // SAFETY: the stream is open. `getline` allocates under this lock too.
                    unsafe { flockfile(stream) };
                    std::thread::yield_now();
                    drop(Owned::new(40 * MIB));
                    // SAFETY: it was locked above.
                    unsafe { funlockfile(stream) };
                }
            });
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    // SAFETY: null means every stream.
                    unsafe { libc::fflush(null_mut()) };
                }
            });
            // SAFETY: `_exit` has no preconditions. `exit` would flush streams that are locked.
            let in_child = || unsafe { libc::_exit(Owned::new(MIB).address() as i32 % 16) };
            (0..40).for_each(|_| assert_eq!(process::forked(in_child), 0));
            done.store(true, Relaxed);
        });
    });
}

#[cfg(all(target_env = "gnu", not(target_feature = "crt-static")))]
#[test]
fn a_block_of_its_own_allocator_goes_back_there() {
    let output = child::output_of(|| {
        let tag = tag("c/foreign");
        for size in SIZES {
            let mut block = Owned::of(crate::common::c_library_block(size));
            block.fill(3);
            assert!(tag.scope(|| block.resize(2 * size + 1)) && block.holds(size, 3));
        }
        assert_eq!(tag.usage().allocations, 0);
    });
    if cfg!(feature = "hardened") {
        assert!(child::text_of(&output).contains("is not nmt's"), "{output:?}");
    } else {
        child::assert_finished(&output);
    }
}
