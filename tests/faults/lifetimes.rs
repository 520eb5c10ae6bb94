//! Calls that come before a thread or the process has properly begun, or after it has ended.

use crate::block::Block;
use crate::common::process::forked;
use crate::{SIZES, scenario, sums};
use libc::c_void;
use nmt::Tag;
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

static LATE: Tag = Tag::new("late");
static VISITS: AtomicU64 = AtomicU64::new(0);
static LEFT_BEHIND: Mutex<Option<[Block; 5]>> = Mutex::new(None);

/// Allocates, frees what the last visit left, resizes, enters tags and reports.
fn visit() {
    let request = LATE.transient("request").unwrap();
    let blocks = LATE.scope(|| {
        let mut passing = request.scope(|| Block::new(100, 8, true, 2)).unwrap();
        assert!(passing.resize(5000));
        assert_eq!(Tag::current(), LATE);
        std::array::from_fn(|index| Block::new(SIZES[index], 8, false, 1).unwrap())
    });
    *LEFT_BEHIND.lock().unwrap() = Some(blocks);
    VISITS.fetch_add(1, SeqCst);
    sums::check(&nmt::report());
}

fn check(visits: u64) {
    let (report, bytes) = (nmt::report(), SIZES[..5].iter().sum::<usize>() as u64);
    let usage = report.tag("late").unwrap();
    assert_eq!(VISITS.load(SeqCst), visits);
    assert_eq!((usage.allocations, usage.live_bytes), (7 * visits, bytes), "\n{report:#}");
    assert_eq!(report.tag("late/request"), None);
    sums::check_at_rest(&report);
}

struct Visitor;

impl Drop for Visitor {
    fn drop(&mut self) {
        visit();
    }
}

thread_local!(static VISITOR: Visitor = const { Visitor });

/// Keys are destroyed in the order in which they were made, for up to four rounds.
static KEYS: [AtomicU32; 2] = [const { AtomicU32::new(0) }; 2];

fn make_key<const INDEX: usize>() {
    extern "C" fn destructor<const INDEX: usize>(rounds: *mut c_void) {
        visit();
        arm(INDEX, rounds.addr() - 1);
    }
    let mut key = 0;
    // SAFETY: `key` is valid for a write.
    assert_eq!(unsafe { libc::pthread_key_create(&mut key, Some(destructor::<INDEX>)) }, 0);
    KEYS[INDEX].store(key, SeqCst);
}

fn arm(index: usize, rounds: usize) {
    // SAFETY: the key exists, and its value is only a number.
    unsafe { libc::pthread_setspecific(KEYS[index].load(SeqCst), rounds as *const c_void) };
}

/// One key comes before the allocator's own, and one after it.
fn make_keys() {
    make_key::<0>();
    visit();
    make_key::<1>();
}

scenario! {
    fn destructors_allocate_in_either_order() {
        make_keys();
        let mut visits = 1;
        for choice in 0..4 * 5 * 5 {
            let (warm, local) = (choice & 1, choice >> 1 & 1);
            let rounds = [choice / 4 % 5, choice / 20];
            scenario::on_bare_thread(|| {
                (0..local).for_each(|_| VISITOR.with(|_| ()));
                (0..warm).for_each(|_| visit());
                (0..2).for_each(|index| arm(index, rounds[index]));
            });
            visits += (warm + local + rounds[0] + rounds[1]) as u64;
            check(visits);
        }
    }
}

scenario! {
    fn threads_that_allocate_as_they_end_leave_nothing() {
        make_keys();
        let metadata_after = |threads| {
            for number in 0..threads {
                scenario::on_bare_thread(|| arm(number % 2, 1 + number % 4));
            }
            nmt::report().tag("nmt/metadata").unwrap().committed_bytes
        };
        assert_eq!(metadata_after(20), metadata_after(300));
    }
}

// glibc allocates to register the destructor, which with `malloc` counts for the tag too.
#[cfg(not(feature = "malloc"))]
scenario! {
    fn guards_and_blocks_may_live_in_thread_locals() {
        use std::cell::Cell;
        thread_local!(static HELD: Cell<Option<(nmt::Entered, Block)>> = const { Cell::new(None) });
        let hold = || {
            let entered = LATE.transient("request").unwrap().enter();
            HELD.set(Some((entered, Block::new(64, 8, false, 1).unwrap())));
        };
        (0..20).for_each(|_| scenario::on_bare_thread(hold));
        assert_eq!((LATE.usage().allocations, LATE.usage().live_bytes), (20, 0));
        assert_eq!(nmt::report().tag("late/request"), None);
    }
}

scenario! {
    /// Every scenario is a constructor itself.
    fn constructors_and_exit_handlers_allocate() {
        extern "C" fn last() {
            visit();
            // musl does not run the main thread's thread-local destructors.
            check(if cfg!(target_env = "musl") { 3 } else { 4 });
            println!("checked at exit");
        }
        extern "C" fn first() {
            scenario::on_bare_thread(visit);
        }
        // SAFETY: the handlers are plain functions.
        unsafe { assert_eq!((libc::atexit(last), libc::atexit(first)), (0, 0)) };
        VISITOR.with(|_| visit());
    } then |output| assert!(scenario::succeeds(output).contains("checked at exit"))
}

scenario! {
    fn the_process_exits_while_threads_allocate() {
        for _ in 0..30 {
            let start_threads = || {
                for _ in 0..3 {
                    std::thread::spawn(|| (0..u64::MAX).for_each(|_| visit()));
                }
                while VISITS.load(SeqCst) < 10 {
                    std::thread::yield_now();
                }
            };
            assert_eq!(forked(start_threads), 0);
        }
    }
}
