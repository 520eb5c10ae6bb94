//! Each system call fails, at every point of a workload: once, for a while, and until further notice.

use crate::block::Block;
use crate::common::process::forked;
use crate::injection::{self, CALLS, Plan};
use crate::{KIB, MIB, SIZES, process, scenario, sums};
use nmt::vm::{self, Protection, Region};
use nmt::{Error, ErrorKind, Tag};

/// Far from where the kernel maps anything.
const ELSEWHERE: usize = 1 << 44;

/// Makes calls that can all be refused, and after each compares the figures with its own.
struct Workload {
    tag: Tag,
    blocks: [Option<Block>; 48],
    /// Allocations and their bytes.
    ever: (u64, u64),
    refusals: u32,
}

type Steps = fn(&mut Workload);

impl Workload {
    /// Returns how many calls were refused.
    fn run(name: &str, steps: Steps) -> u32 {
        let tag = match Tag::named(name) {
            Ok(tag) => tag,
            Err(error) => return refused(&error),
        };
        let mut it = Workload { tag, blocks: [const { None }; 48], ever: (0, 0), refusals: 0 };
        steps(&mut it);
        (0..it.blocks.len()).for_each(|slot| it.put(slot, None));
        nmt::trim();
        it.check();
        it.refusals
    }

    fn use_heap_and_regions(&mut self) {
        self.fill();
        scenario::on_bare_thread(|| self.churn());
        self.resize_through_every_placement();
        self.use_region();
        nmt::trim();
        self.check();
        self.fill();
    }

    fn check(&self) {
        let (usage, blocks) = (self.tag.usage(), || self.blocks.iter().flatten());
        let live = (blocks().count() as u64, blocks().map(|it| it.size() as u64).sum());
        assert_eq!((usage.live_blocks, usage.live_bytes), live);
        assert_eq!((usage.allocations, usage.allocated_bytes), self.ever);
        assert!(usage.live_bytes <= usage.committed_bytes, "{usage:?}");
    }

    fn count(&mut self, size: usize, granted: bool) {
        if granted {
            self.ever = (self.ever.0 + 1, self.ever.1 + size as u64);
        } else {
            self.refusals += 1;
        }
    }

    fn accept<T>(&mut self, result: Result<T, Error>) -> Option<T> {
        result.map_err(|error| self.refusals += refused(&error)).ok()
    }

    fn put(&mut self, slot: usize, block: Option<Block>) {
        self.blocks[slot] = block;
        self.check();
    }

    fn allocate(&mut self, tag: &Tag, slot: usize, size: usize, align: usize) {
        let block = tag.scope(|| Block::new(size, align, slot % 2 == 1, slot as u8));
        self.count(size, block.is_some());
        self.put(slot, block);
    }

    fn fill(&mut self) {
        let tag = self.tag.clone();
        for slot in 0..2 * SIZES.len() {
            self.allocate(&tag, slot, SIZES[slot / 2], 8);
        }
        self.allocate(&tag, 12, 100, 4 * MIB);
        (13..18).for_each(|slot| self.allocate(&tag, slot, 20 * MIB, 8));
    }

    /// Frees enough that pages go back without a `trim`, and works under a transient tag.
    fn churn(&mut self) {
        (9..17).for_each(|slot| self.put(slot, None));
        if let Some(request) = self.accept(self.tag.transient("request")) {
            (18..48).for_each(|slot| self.allocate(&request, slot, SIZES[slot % 4], 16));
        }
    }

    fn resize_through_every_placement(&mut self) {
        let sizes = [9000, 200 * KIB, 3 * MIB, 80 * MIB, 200 * MIB, 900 * MIB, 60 * MIB, MIB, 10];
        for size in sizes {
            if let Some(granted) = self.blocks[0].as_mut().map(|block| block.resize(size)) {
                self.count(size, granted);
                self.check();
            }
        }
    }

    fn use_region(&mut self) {
        let page = vm::page_size();
        let region = self.accept(Region::reserve_aligned(8 * page, MIB, &self.tag));
        let Some(mut region) = region else { return };
        let mut committed = [false; 8];
        let steps = [(1..2, true), (4..5, true), (0..8, true), (2..4, false), (5..7, false)];
        for (pages, commit) in steps.into_iter().chain([(1..8, true)]) {
            let range = pages.start * page..pages.end * page;
            let result = match (commit, pages.start) {
                (true, _) => region.commit(range),
                (false, 2) => region.uncommit(range),
                // SAFETY: only committed pages are touched.
                (false, _) => unsafe { region.discard(range) },
            };
            let before = committed;
            if self.accept(result).is_some() {
                committed[pages].fill(commit);
            }
            for index in (0..8).filter(|&index| committed[index]) {
                // SAFETY: the page is committed.
                let byte = unsafe { region.as_ptr().add(index * page).replace(1) };
                assert_eq!(byte, u8::from(before[index]));
            }
            let bytes = committed.iter().filter(|it| **it).count() * page;
            assert_eq!(self.tag.usage().mapped_committed_bytes, bytes as u64);
        }
        if committed[1] {
            self.accept(region.protect(page..2 * page, Protection::Read));
        }
        drop(region);
        assert_eq!(self.tag.usage().mapped_reserved_bytes, 0);
    }

    /// Tags, accounts, records and code, until the metadata has needed another mapping.
    fn outgrow_metadata(&mut self) {
        let (mut recorded, mut tags) = (0, [const { None }; 12_000]);
        for (index, place) in tags.iter_mut().enumerate() {
            *place = self.accept(self.tag.transient("many"));
            let Some(tag) = place else { continue };
            let block = tag.scope(|| Block::new(8, 8, false, 1));
            self.count(8, block.is_some());
            let start = ELSEWHERE + index * 128;
            recorded += 64 * u64::from(self.accept(vm::record_reserve(start, 64, tag)).is_some());
            self.accept(nmt::code::add(start, 8, "stub", nmt::code::Kind::Stub));
        }
        assert_eq!(self.tag.usage().mapped_reserved_bytes, recorded);
        self.accept(vm::record_release(ELSEWHERE, 2 * MIB));
        self.check();
    }
}

fn refused(error: &Error) -> u32 {
    assert_eq!(error.kind(), ErrorKind::Os, "{error}");
    1
}

/// The exit code of a trial whose workload ended before the plan's first failure.
const UNHARMED: i32 = 77;

/// Runs in a process whose allocator has not started.
fn trial(plan: Plan, steps: Steps) {
    nmt::set_oom_summary(false);
    // SAFETY: it has no preconditions. The advice still succeeds, but no time goes on zeroing.
    assert_eq!(unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, 1u64, 0u64, 0u64, 0u64) }, 0);
    // The C library keeps this thread's stack for the next.
    scenario::on_bare_thread(|| ());
    let unreported = process::anonymous_bytes();
    injection::install();
    injection::begin(plan);
    let refusals = Workload::run("faulty", steps);
    injection::end();
    if injection::failures(None) == 0 {
        assert_eq!(refusals, 0);
        std::process::exit(UNHARMED);
    }
    if plan.only.is_none() && (plan.skip, plan.count) == (0, u32::MAX) {
        assert!(nmt::report().tag("faulty").is_none_or(|it| it.allocations == 0), "it had started");
    }

    assert_eq!(Workload::run("recovered", steps), 0);
    let report = nmt::report();
    sums::check_at_rest(&report);
    assert_eq!(report.tag("untagged").unwrap().allocations, 0, "\n{report:#}");
    assert_eq!(report.tag("recovered").unwrap().reserved_bytes, 0, "\n{report:#}");
    // If nothing can be unmapped, untouched addresses may be lost.
    if injection::failures(Some(libc::SYS_munmap)) == 0 {
        assert_eq!(process::unreported_bytes(), unreported, "\n{report:#}");
    }
}

/// Moves the start of the failure through the whole workload, and returns how many calls it has.
fn sweep(steps: Steps, only: Option<libc::c_long>, count: u32) -> u32 {
    let ends = |&skip: &u32| {
        let plan = Plan { only, skip, count };
        let status = forked(|| trial(plan, steps));
        assert!(status == 0 || status == UNHARMED << 8, "wait status {status:#x} with {plan:?}");
        status != 0
    };
    (0..u32::MAX).find(ends).unwrap()
}

scenario! {
    #[ignore = "takes up to a minute; the gate runs it"]
    fn one_call_fails() {
        assert!(sweep(Workload::use_heap_and_regions, None, 1) > 50);
    }
}

scenario! {
    /// That outlasts the allocator's first retries, and ends in the middle of later ones.
    #[ignore = "takes up to a minute; the gate runs it"]
    fn three_calls_in_a_row_fail() {
        assert!(sweep(Workload::use_heap_and_regions, None, 3) > 50);
    }
}

scenario! {
    #[ignore = "takes up to a minute; the gate runs it"]
    fn every_call_fails_from_some_point_on() {
        assert!(sweep(Workload::use_heap_and_regions, None, u32::MAX) > 50);
    }
}

scenario! {
    #[ignore = "takes up to a minute; the gate runs it"]
    fn one_kind_of_call_fails_from_some_point_on() {
        let steps = Workload::use_heap_and_regions;
        // Printing allocates, so it comes after the last fork.
        for (name, calls) in CALLS.map(|(call, name)| (name, sweep(steps, Some(call), u32::MAX))) {
            println!("{name}: {calls} points");
            assert!(calls > 0);
        }
    }
}

scenario! {
    fn the_metadata_cannot_grow() {
        // The first metadata, an arena, its descriptors, and more metadata.
        assert!(sweep(Workload::outgrow_metadata, Some(libc::SYS_mmap), u32::MAX) >= 4);
    }
}

/// Runs `work` while the metadata is used up and cannot grow.
fn without_metadata<R>(work: impl FnOnce() -> R) -> R {
    let filler = Tag::named("filler").unwrap();
    injection::install();
    injection::begin(Plan { only: Some(libc::SYS_mmap), skip: 0, count: u32::MAX });
    // Separate records use it up.
    let record = |index: usize| vm::record_reserve(ELSEWHERE + 2 * index, 1, &filler);
    let refusal = (0..MIB).find_map(|index| record(index).err());
    let result = work();
    injection::end();
    assert_eq!(refusal.unwrap().kind(), ErrorKind::Os);
    result
}

fn small_block() -> Option<Block> {
    Block::new(8, 8, false, 1)
}

scenario! {
    fn without_metadata_a_block_is_refused_rather_than_given_to_another_tag() {
        let (warm, cold) = (Tag::named("warm").unwrap(), Tag::named("cold").unwrap());
        let _neighbour = warm.scope(small_block);
        let block = without_metadata(|| warm.scope(|| cold.scope(small_block)));
        assert_eq!((warm.usage().live_blocks, cold.usage().live_blocks), (1, block.is_some().into()));
    }
}

scenario! {
    fn tags_that_were_entered_without_metadata_count_once_there_is_some() {
        let lasting = Tag::named("lasting").unwrap();
        let request = lasting.transient("request").unwrap();
        let (inner, refused) = without_metadata(|| {
            lasting.set_thread_default();
            (request.enter(), small_block().is_none())
        });
        assert!(refused);
        let _first = small_block().unwrap();
        assert_eq!((lasting.usage().live_blocks, request.usage().live_blocks), (1, 1));
        drop((inner, request));
        let _second = small_block().unwrap();
        assert_eq!(lasting.usage().live_blocks, 2);
        assert!(nmt::report().tag("lasting/request").is_none());
    }
}

scenario! {
    fn a_guard_without_metadata_can_be_dropped_out_of_order() {
        let (warm, cold) = (Tag::named("warm").unwrap(), Tag::named("cold").unwrap());
        drop(warm.enter());
        let guards = without_metadata(|| (cold.enter(), warm.enter()));
        drop(guards);
        assert!(small_block().is_some());
    }
}
