//! Regions whose system calls are slow or limited.

use crate::block::Block;
use crate::common::process::{end_after_seconds, forked, set_limit};
use crate::injection::{self, Plan, while_held};
use crate::{MIB, SIZES, sums};
use nmt::Tag;
use nmt::vm::{Protection, Region};
use rustix::process::Resource;
use std::time::Duration;

static POOL: Tag = Tag::new("pool");
static OTHER: Tag = Tag::new("other");

fn start() -> Region {
    end_after_seconds(60);
    injection::install();
    Region::reserve(4 * MIB, &POOL).unwrap()
}

fn committed() -> usize {
    POOL.usage().mapped_committed_bytes as usize
}

/// Needs every lock of the allocator's.
fn work() {
    let request = OTHER.transient("request").unwrap();
    drop(request.scope(|| SIZES.map(|size| Block::new(size, 8, false, 1).unwrap())));
    let mut region = Region::reserve(MIB, &request).unwrap();
    region.commit(0..MIB).unwrap();
    region.uncommit(0..MIB).unwrap();
    nmt::trim();
    assert!(nmt::report().tag("other").is_some());
}

scenario! {
    fn other_threads_go_on_during_each_system_call_of_a_region() {
        let mut region = start();
        while_held(libc::SYS_mprotect, || region.commit(0..2 * MIB).unwrap(), || {
            work();
            region.commit(2 * MIB..3 * MIB).unwrap();
            assert_eq!(committed(), MIB);
        });
        while_held(libc::SYS_mprotect, || region.protect(0..MIB, Protection::Read).unwrap(), work);
        // SAFETY: nothing touches the region.
        while_held(libc::SYS_madvise, || unsafe { region.discard(0..MIB) }.unwrap(), work);
        assert_eq!(committed(), 2 * MIB);
        while_held(libc::SYS_mmap, || region.uncommit(MIB..2 * MIB).unwrap(), work);
        assert_eq!(committed(), MIB);
        while_held(libc::SYS_munmap, || drop(region), work);
        assert_eq!(committed(), 0);
        sums::check_at_rest(&nmt::report());
    }
}

/// Runs `second` while the system call of `first` is held open, and checks that it waits.
fn overlap(call: libc::c_long, first: impl FnOnce() + Send, second: impl FnOnce() + Send) {
    std::thread::scope(|scope| {
        while_held(call, first, || {
            let second = scope.spawn(second);
            std::thread::sleep(Duration::from_millis(200));
            assert!(!second.is_finished());
        });
    });
}

scenario! {
    /// The first commit would otherwise make the pages writable again after they were protected.
    fn calls_on_the_same_pages_wait_for_each_other() {
        let region = start();
        overlap(libc::SYS_mprotect, || region.commit(0..2 * MIB).unwrap(), || {
            region.commit(MIB..3 * MIB).unwrap();
            region.protect(0..3 * MIB, Protection::Read).unwrap();
        });
        assert_eq!(committed(), 3 * MIB);
    }
}

scenario! {
    fn a_forked_child_finds_a_call_that_was_in_progress_complete() {
        let region = start();
        overlap(libc::SYS_mprotect, || region.commit(0..MIB).unwrap(), || {
            let status = forked(|| {
                assert_eq!(committed(), MIB);
                region.commit(0..2 * MIB).unwrap();
            });
            assert_eq!(status, 0);
        });
    }
}

scenario! {
    fn metadata_and_commits_do_without_advice() {
        let region = start();
        injection::begin(Plan { only: Some(libc::SYS_madvise), skip: 0, count: u32::MAX });
        region.commit(0..MIB).unwrap();
        let before = injection::failures(None);
        for index in 0..20_000 {
            nmt::vm::record_reserve((1 << 44) + 2 * index, 1, &OTHER).unwrap();
        }
        injection::end();
        assert!(0 < before && before < injection::failures(None));
    }
}

scenario! {
    fn locked_pages_are_uncommitted_within_the_usual_limit() {
        set_limit(Resource::Memlock, Some(8 * MIB as u64));
        // SAFETY: these have no preconditions. Root is exempt from the limit, so it is given up.
        unsafe {
            assert!(libc::geteuid() != 0 || libc::setuid(65534) == 0);
            assert_eq!(libc::mlockall(libc::MCL_FUTURE), 0);
        }
        let mut region = Region::reserve(5 * MIB, &POOL).unwrap();
        assert!(Region::reserve(5 * MIB, &POOL).is_err(), "the limit does not apply");
        for _ in 0..2 {
            region.commit(0..5 * MIB).unwrap();
            // SAFETY: the page is committed.
            assert_eq!(unsafe { region.as_ptr().replace(1) }, 0);
            region.uncommit(0..5 * MIB).unwrap();
            assert_eq!(committed(), 0);
        }
    }
}
