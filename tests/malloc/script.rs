//! Any bytes as calls of the C functions, with contents and figures checked after each. The seeded
//! test, the soak and the fuzz target share it.

use super::c::{self, Owned};
use nmt::Tag;

/// The bytes of one operation.
pub const OPERATION: usize = 5;
const SLOTS: usize = 256;
/// Only this much of a block is written.
const MARKED: usize = 160 << 10;

struct Held {
    block: Owned,
    tag: usize,
    mark: u8,
}

impl Held {
    fn marked(mut block: Owned, tag: usize, mark: u8) -> Held {
        block.fill_up_to(MARKED, mark);
        Held { block, tag, mark }
    }

    /// It was marked when it had `usable` bytes.
    fn verify(&self, usable: usize) {
        let len = usable.min(self.block.usable()).min(MARKED);
        assert!(self.block.holds(len, self.mark), "{:#x} is corrupt", self.block.address());
    }
}

/// Blocks under tags that nothing else uses. Any thread may run the next script.
pub struct Machine {
    tags: [Tag; 3],
    slots: [Option<Held>; SLOTS],
}

/// Mostly small, often next to a power of two, and now and then past the largest run of an arena.
fn size(scale: u8, fine: u8) -> usize {
    let bits = match scale {
        0..170 => 3 + scale % 8,
        170..240 => 11 + scale % 7,
        240..254 => 18 + scale % 4,
        254.. => 22 + fine / 8 % 5,
    };
    match usize::from(fine) {
        edge if edge % 8 < 3 => (1 << bits) + edge % 8 - 1,
        fine => ((fine - 3) << bits) >> 8,
    }
}

impl Machine {
    pub fn new(parent: &Tag) -> Machine {
        let tags = ["a", "b", "c"].map(|name| parent.child(name).unwrap());
        Machine { tags, slots: [const { None }; SLOTS] }
    }

    pub fn run(&mut self, script: &[u8]) {
        script.as_chunks::<OPERATION>().0.iter().for_each(|operation| self.step(*operation));
        let mut expected = [(0, 0); 3];
        for held in self.slots.iter().flatten() {
            expected[held.tag].0 += held.block.usable() as u64;
            expected[held.tag].1 += 1;
        }
        let usage = self.tags.each_ref().map(Tag::usage);
        assert_eq!(usage.map(|it| (it.live_bytes, it.live_blocks)), expected);
    }

    fn step(&mut self, [kind, slot, scale, fine, extra]: [u8; OPERATION]) {
        let (slot, size) = (&mut self.slots[usize::from(slot)], size(scale, fine));
        let tag = usize::from(extra) % 3;
        let _entered = self.tags[tag].enter();
        let Some(mut held) = slot.take() else {
            *slot = Some(Held::marked(allocate(kind, size, extra), tag, extra));
            return;
        };
        let old = held.block.usable();
        held.verify(old);
        match kind {
            0..128 => {
                let size = if kind < 64 { size } else { old * usize::from(fine) / 160 };
                let size = size.clamp(1, 80 << 20);
                assert!(held.block.resize(size) && held.block.usable() >= size);
                held.verify(old);
                *slot = Some(Held::marked(held.block, held.tag, extra));
            }
            // SAFETY: the block is given up, and nmt takes any size.
            128..150 => unsafe { c::free_sized(held.block.into_raw(), old) },
            255 if extra < 16 => _ = c::malloc_trim(0),
            _ => {}
        }
    }

    /// Frees every block, and checks that nothing is counted then.
    pub fn empty(&mut self) {
        self.slots.iter_mut().flat_map(Option::take).for_each(|it| it.verify(usize::MAX));
        self.run(&[]);
    }
}

fn allocate(kind: u8, size: usize, extra: u8) -> Owned {
    let (align, page) = (8 << (extra % if extra < 240 { 8 } else { 20 }), nmt::vm::page_size());
    let mut out = std::ptr::null_mut();
    let (pointer, align) = match kind % 16 {
        0..3 => (c::calloc(size, 1), 16),
        3 => (c::aligned_alloc(align, size), align),
        4 => (c::memalign(align, size), align),
        5 => (c::posix_memalign(&mut out, align, size), (out, align)).1,
        6 if extra < 128 => (c::valloc(size), page),
        6 => (c::pvalloc(size), page),
        // SAFETY: null is no block.
        7 => (unsafe { c::reallocarray(out, 1, size) }, 16),
        8 => (nmt::fallible(|| c::malloc(size)), 16),
        _ => (c::malloc(size), 16),
    };
    let block = Owned::of(pointer);
    assert!(block.address().is_multiple_of(align.max(16)) && block.usable() >= size);
    assert!(kind % 16 >= 3 || block.holds(block.usable().min(4 * MARKED), 0), "it is not zeroed");
    block
}
