//! Work that takes the allocator down each of its paths, and makes no system call of its own.

use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use nmt::{Budget, Tag};

use crate::ALLOC;

/// Runs one call of nmt's, which has a name.
pub type Watch = fn(&'static str, &mut dyn FnMut());

pub const PLAINLY: Watch = |_, call| call();

static SECONDS: AtomicU64 = AtomicU64::new(1 << 30);

/// From now on the heap's time passes only in this module.
pub fn take_over_the_clock() {
    unsafe extern "C" fn read(_: libc::clockid_t, time: *mut libc::timespec) -> libc::c_int {
        // SAFETY: nmt passes a valid pointer.
        unsafe { time.write(libc::timespec { tv_sec: SECONDS.load(Relaxed) as _, tv_nsec: 0 }) };
        0
    }
    // SAFETY: `read` does not allocate.
    unsafe { nmt::replace_clock(read) };
}

fn watched<R>(watch: Watch, name: &'static str, call: impl FnOnce() -> R) -> R {
    let (mut call, mut result) = (Some(call), None);
    watch(name, &mut || result = call.take().map(|call| call()));
    result.unwrap()
}

struct Block(*mut u8, Layout, Watch);

impl Block {
    fn new(watch: Watch, size: usize, align: usize, zeroed: bool) -> Option<Block> {
        let layout = Layout::from_size_align(size, align).unwrap();
        // SAFETY: no size here is zero.
        let call =
            || unsafe { if zeroed { ALLOC.alloc_zeroed(layout) } else { ALLOC.alloc(layout) } };
        let pointer = watched(watch, "allocation", call);
        (!pointer.is_null()).then(|| Block(pointer, layout, watch))
    }

    fn resize(&mut self, size: usize) {
        // SAFETY: the block is live, with this layout.
        self.0 = watched(self.2, "reallocation", || unsafe { ALLOC.realloc(self.0, self.1, size) });
        self.1 = Layout::from_size_align(size, self.1.align()).unwrap();
        assert!(!self.0.is_null());
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the block is live, with this layout.
        watched(self.2, "free", || unsafe { ALLOC.dealloc(self.0, self.1) });
    }
}

const SIZES: [usize; 9] = [8, 100, 3000, 20_000, 100_000, 600_000, 5 << 20, 40 << 20, 90 << 20];

/// Blocks of each kind under lasting and transient tags, in new arenas, and their decay.
pub fn blocks(watch: Watch) {
    drop(Block::new(watch, 64, 8, false));
    let lasting = Tag::named("work/a/b/c").unwrap();
    lasting.set_budget(Budget::unlimited().soft(1 << 20));
    for tag in [lasting.transient("request").unwrap(), lasting] {
        let entered = watched(watch, "entry", || tag.enter());
        let mut kept = Vec::new();
        for (size, align) in
            SIZES.into_iter().flat_map(|size| [(size, 8), (size, 4096), (size, 4 << 20)])
        {
            let mut block = Block::new(watch, size, align, align == 8).unwrap();
            if size == 8 && align == 8 {
                SIZES
                    .into_iter()
                    .chain(SIZES.into_iter().rev())
                    .for_each(|size| block.resize(size));
            }
            kept.push(block);
        }
        for (count, size) in [(6000, 1000), (100, 50_000), (20, 8 << 20)] {
            for _ in 0..count {
                let block = Block::new(watch, size, 8, false).unwrap();
                // SAFETY: the block is at least that long.
                unsafe { block.0.write_bytes(1, size.min(50_000)) };
                kept.push(block);
            }
        }
        let mut index = 0..;
        kept.retain(|_| index.next().unwrap() % 50 == 0);
        watched(watch, "exit", || drop(entered));
        drop(tag);
        decay(watch);
    }
}

pub fn decay(watch: Watch) {
    for _ in 0..60 {
        SECONDS.fetch_add(1, Relaxed);
        (0..4).for_each(|_| drop(Block::new(watch, 200_000, 8, false)));
    }
}

/// One from a hard limit, and two from the system, since only the first of those has a summary.
pub fn refusals(watch: Watch) {
    let tight = Tag::named("tight").unwrap();
    let deep = Tag::named("tight/a/b/c/d/e/f").unwrap();
    tight.set_budget(Budget::unlimited().hard(1 << 20));
    assert!(deep.scope(|| nmt::fallible(|| Block::new(watch, 2 << 20, 8, false))).is_none());
    (0..2).for_each(|_| assert!(Block::new(watch, 1 << 60, 8, false).is_none()));
}

/// Enough arenas and mappings that the trees which hold them are deep. None of it is touched.
pub fn many_arenas(watch: Watch) {
    let sizes = [30 << 20, 33 << 20, 70_000].into_iter().cycle().take(3000);
    let kept = Vec::from_iter(sizes.map(|size| Block::new(watch, size, 8, false).unwrap()));
    blocks(watch);
    drop(kept);
    decay(watch);
}
