//! The usual step: framehop, which remembers the rule for each call site.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use crossbeam_utils::CachePadded;
use framehop::{
    CacheNative, ExplicitModuleSectionInfo, FrameAddress, Module, MustNotAllocateDuringUnwind,
    Unwinder, UnwinderNative,
};

use super::objects::Object;
use super::registers::Registers;
use super::stack::Stack;
use super::tables::Step;

type RuleCache = CacheNative<MustNotAllocateDuringUnwind>;

/// Walks are short and rare, so a few caches serve many threads. A walk that finds none free goes
/// without. So do all in the child of a fork that happened while every cache was claimed.
const CACHES: usize = 4;

pub(super) struct Cached {
    framehop: UnwinderNative<&'static [u8], MustNotAllocateDuringUnwind>,
    /// The addresses that framehop has tables for.
    covered: Vec<Range<usize>>,
    slots: [CachePadded<Slot>; CACHES],
}

struct Slot {
    claimed: AtomicBool,
    rules: UnsafeCell<RuleCache>,
}

// SAFETY: only the thread that set `claimed` touches `rules`, which is `Send`.
unsafe impl Sync for Slot where RuleCache: Send {}

impl Cached {
    pub(super) fn new(lasting: &[Object<'static>]) -> Cached {
        let mut framehop = UnwinderNative::new();
        let mut covered = Vec::new();
        // framehop cannot read the tables of code that signs its return addresses, as the
        // libraries of many aarch64 distributions do.
        for object in lasting.iter().filter(|o| cfg!(target_arch = "x86_64") || o.is_ours()) {
            framehop.add_module(module(object));
            covered.push(object.addresses.clone());
        }
        let slots = [(); CACHES].map(|()| {
            CachePadded::new(Slot {
                claimed: AtomicBool::new(false),
                rules: UnsafeCell::new(RuleCache::new_in()),
            })
        });
        Cached { framehop, covered, slots }
    }

    /// Takes a free cache, and never waits for one.
    pub(super) fn claim(&self) -> Option<Claim<'_>> {
        // Acquire pairs with the release in `Claim::drop`.
        let slot = self.slots.iter().find(|slot| !slot.claimed.swap(true, Ordering::Acquire))?;
        Some(Claim { cached: self, slot })
    }
}

/// Describes the object in the addresses at which it is loaded, so that no bias is needed.
fn module(object: &Object<'static>) -> Module<&'static [u8]> {
    let span = |bytes: &[u8]| {
        let Range { start, end } = bytes.as_ptr_range();
        Some(start.addr() as u64..end.addr() as u64)
    };
    let (start, end) = (object.addresses.start as u64, object.addresses.end as u64);
    let sections = ExplicitModuleSectionInfo {
        base_svma: start,
        eh_frame_svma: span(object.eh_frame),
        eh_frame: Some(object.eh_frame),
        eh_frame_hdr_svma: span(object.eh_frame_hdr),
        eh_frame_hdr: Some(object.eh_frame_hdr),
        ..Default::default()
    };
    Module::new(String::new(), start..end, start, sections)
}

/// The sole use of one rule cache.
pub(super) struct Claim<'c> {
    cached: &'c Cached,
    slot: &'c Slot,
}

impl Claim<'_> {
    #[inline]
    pub(super) fn step(&mut self, callee: Registers, stack: &mut Stack) -> Step {
        let covered = self.cached.covered.iter().any(|range| range.contains(&callee.call_site()));
        let address = FrameAddress::from_return_address(callee.return_address as u64);
        let Some(address) = address.filter(|_| covered) else {
            return Step::Unknown;
        };
        // SAFETY: this is the slot's only claim, and it is borrowed exclusively.
        let rules = unsafe { &mut *self.slot.rules.get() };
        let mut registers = callee.to_framehop();
        let mut read = |at: u64| stack.read(at as usize).map(|word| word as u64).ok_or(());
        match self.cached.framehop.unwind_frame(address, &mut registers, rules, &mut read) {
            Ok(Some(caller)) => Step::Caller(Registers::from_framehop(caller, &registers)),
            Ok(None) => Step::Root,
            Err(_) => Step::Unknown,
        }
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        // Release hands the rules to the acquire in the next `claim`.
        self.slot.claimed.store(false, Ordering::Release);
    }
}
