//! A block straight from `Nmt`, which checks its alignment and its contents.

use nmt::Nmt;
use std::alloc::{GlobalAlloc, Layout};
use std::ops::Range;

/// Of a larger block only this much is marked at each end, which keeps the tests quick.
const MARKED: usize = 192 << 10;

pub struct Block {
    pointer: *mut u8,
    layout: Layout,
    mark: Option<u8>,
}

// SAFETY: it owns its memory, which any thread may free.
unsafe impl Send for Block {}

fn ends(size: usize) -> [Range<usize>; 2] {
    let head = size.min(MARKED);
    [0..head, size.saturating_sub(MARKED).max(head)..size]
}

impl Block {
    /// A marked block.
    pub fn new(size: usize) -> Block {
        Block::untouched(size, 1, false).expect("there is memory").marked(size as u8 | 1)
    }

    pub fn untouched(size: usize, align: usize, zeroed: bool) -> Option<Block> {
        assert_ne!(size, 0);
        let layout = Layout::from_size_align(size, align).unwrap();
        // SAFETY: the size is not zero.
        let pointer = unsafe {
            if zeroed { Nmt::new().alloc_zeroed(layout) } else { Nmt::new().alloc(layout) }
        };
        assert_eq!(pointer.addr() % align, 0, "{layout:?} is misaligned");
        (!pointer.is_null()).then(|| Block { pointer, layout, mark: zeroed.then_some(0) })
    }

    pub fn marked(mut self, mark: u8) -> Block {
        self.set_mark(mark);
        self
    }

    fn set_mark(&mut self, mark: u8) {
        self.verify(self.size());
        ends(self.size()).into_iter().for_each(|part| self.fill(part, mark));
        self.mark = Some(mark);
    }

    /// Writes `byte`, which must be the mark if there is one.
    pub fn fill(&mut self, part: Range<usize>, byte: u8) {
        assert!(part.start <= part.end && part.end <= self.size());
        // SAFETY: it is a part of the block.
        unsafe { self.pointer.add(part.start).write_bytes(byte, part.len()) }
    }

    /// Whether a part that was written or zeroed holds only `byte`.
    pub fn holds(&self, part: Range<usize>, byte: u8) -> bool {
        assert!(part.start <= part.end && part.end <= self.size());
        // SAFETY: it is a part of the block, and initialised.
        let bytes = unsafe { std::slice::from_raw_parts(self.pointer.add(part.start), part.len()) };
        // This is a `memcmp`, which is quick in a debug build too.
        bytes.is_empty() || (bytes[0] == byte && bytes[1..] == bytes[..bytes.len() - 1])
    }

    /// Checks what is left of the marks that were made when its size was `marked_size`.
    fn verify(&self, marked_size: usize) {
        let Some(mark) = self.mark else { return };
        let size = self.size();
        for part in ends(marked_size) {
            let kept = part.start.min(size)..part.end.min(size);
            assert!(self.holds(kept, mark), "{:?} at {:p} is corrupt", self.layout, self.pointer);
        }
    }

    /// Reallocates it, and says whether that worked.
    pub fn resize(&mut self, size: usize) -> bool {
        assert_ne!(size, 0);
        let (old, new) = (self.layout, Layout::from_size_align(size, self.layout.align()).unwrap());
        // SAFETY: the block has the layout `old`, and `new` is valid and not empty.
        let pointer = unsafe { Nmt::new().realloc(self.pointer, old, size) };
        if !pointer.is_null() {
            assert_eq!(pointer.addr() % new.align(), 0, "{old:?} is misaligned at {size} bytes");
            (self.pointer, self.layout) = (pointer, new);
        }
        self.verify(old.size());
        if let Some(mark) = self.mark.take() {
            self.set_mark(mark);
        }
        !pointer.is_null()
    }

    pub fn address(&self) -> usize {
        self.pointer.addr()
    }

    pub fn size(&self) -> usize {
        self.layout.size()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.verify(self.size());
        }
        // SAFETY: the block has this layout, and is not used again.
        unsafe { Nmt::new().dealloc(self.pointer, self.layout) }
    }
}
