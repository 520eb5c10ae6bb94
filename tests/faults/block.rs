//! A block from the global allocator that knows what it should hold. The soak uses it too.

use std::alloc::{self, Layout};
use std::hint::black_box;
use std::ops::Range;

/// Up to here every byte is checked. Beyond, a window at each power of two, and one at the end.
const DENSE: usize = 256 << 10;
const WINDOW: usize = 4 << 10;

/// Its contents are verified whenever it is resized or dropped. Nothing here allocates otherwise.
pub struct Block {
    start: *mut u8,
    layout: Layout,
    fill: u8,
}

// SAFETY: it owns its bytes.
unsafe impl Send for Block {}

/// The checked parts that are in the same place whatever the size.
fn fixed_windows(size: usize) -> impl Iterator<Item = Range<usize>> {
    let starts = (1..32).map(|log| DENSE << log).take_while(move |&start| start < size);
    std::iter::once(0..size.min(DENSE)).chain(starts.map(move |at| at..size.min(at + WINDOW)))
}

fn windows(size: usize) -> impl Iterator<Item = Range<usize>> {
    fixed_windows(size).chain((size > DENSE).then(|| size - WINDOW..size))
}

impl Block {
    /// `None` if the allocator returns null.
    pub fn new(size: usize, align: usize, zeroed: bool, fill: u8) -> Option<Block> {
        let layout = Layout::from_size_align(size.max(1), align).unwrap();
        // SAFETY: the size is not zero.
        let start = black_box(unsafe {
            if zeroed { alloc::alloc_zeroed(layout) } else { alloc::alloc(layout) }
        });
        let mut block = (!start.is_null()).then(|| Block { start, layout, fill: 0 })?;
        block.verify(windows(layout.size()).filter(|_| zeroed));
        block.fill = fill.max(1);
        block.paint();
        Some(block)
    }

    pub fn address(&self) -> usize {
        self.start.addr()
    }

    pub fn size(&self) -> usize {
        self.layout.size()
    }

    /// False if the allocator returns null.
    pub fn resize(&mut self, size: usize) -> bool {
        let (old, size) = (self.size(), size.max(1));
        self.verify(windows(old));
        // SAFETY: the block has that layout, and the size is not zero.
        let start = black_box(unsafe { alloc::realloc(self.start, self.layout, size) });
        if start.is_null() {
            self.verify(windows(old));
            return false;
        }
        self.start = start;
        self.layout = Layout::from_size_align(size, self.layout.align()).unwrap();
        self.verify(fixed_windows(old.min(size)));
        self.paint();
        true
    }

    fn paint(&mut self) {
        for window in windows(self.size()) {
            // SAFETY: the window is inside the block.
            unsafe { self.start.add(window.start).write_bytes(self.fill, window.len()) };
        }
    }

    fn verify(&self, windows: impl Iterator<Item = Range<usize>>) {
        let Block { start, layout, fill } = *self;
        assert_eq!(start.addr() % layout.align(), 0, "{start:p} does not suit {layout:?}");
        for window in windows {
            // SAFETY: the window is inside the block, and was written or zeroed.
            let bytes =
                unsafe { std::slice::from_raw_parts(start.add(window.start), window.len()) };
            // One `memcmp`, which is quick in a debug build too.
            let uniform = bytes[1..] == bytes[..bytes.len() - 1];
            assert!(uniform && bytes[0] == fill, "{window:?} of {start:p}, {layout:?} has changed");
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.verify(windows(self.size()));
        }
        // SAFETY: the block has that layout.
        unsafe { alloc::dealloc(self.start, self.layout) };
    }
}
