//! The loops whose instructions are counted.
//!
//! They are compiled once, apart from the allocator, so they call it as a program's libraries do.

pub mod guarded;

use std::hint::black_box;
use std::mem::MaybeUninit;

use fastrand::Rng;
use nmt::Tag;

type Block = Box<[MaybeUninit<u8>]>;

/// Allocates and frees one 64-byte block, `times` times.
#[inline(never)]
pub fn single(times: usize) {
    for _ in 0..times {
        let block = Box::<[u8; 64]>::new_uninit();
        black_box(block.as_ptr());
    }
}

/// Allocates `times` blocks of 16 to 128 bytes, and frees them 1,000 at a time, oldest first.
#[inline(never)]
pub fn batch(times: usize) {
    const BATCH: usize = 1_000;
    let mut blocks = Vec::<Block>::with_capacity(BATCH);
    for _ in 0..times / BATCH {
        blocks.extend((0..BATCH).map(|index| Box::new_uninit_slice(16 + index % 8 * 16)));
        black_box(&mut blocks).clear();
    }
}

/// Enters and leaves a tag `times` times, taking turns between two.
#[inline(never)]
pub fn tag_switch(times: usize) {
    static TAGS: [Tag; 2] = [Tag::new("counts/even"), Tag::new("counts/odd")];
    for turn in 0..times {
        TAGS[turn % 2].scope(|| black_box(()));
    }
}

/// Blocks of 8 bytes to 1 KiB that have been replaced at random for long enough to be scattered.
pub struct Table {
    slots: Vec<Block>,
    /// The slot and the size of each replacement, drawn ahead so that drawing is not counted.
    steps: Vec<(usize, usize)>,
    tags: Vec<Tag>,
}

impl Table {
    /// Prepares `times` replacements, and warms the table with `work`.
    pub fn warmed(work: fn(&mut Table), times: usize) -> &'static mut Table {
        const SLOTS: usize = 20_000;
        static TABLE: Tag = Tag::new("counts/table");
        stop_the_clock();
        let table = Box::leak(Box::new(Table {
            slots: (0..SLOTS).map(|_| Block::default()).collect(),
            steps: vec![(0, 0); times],
            tags: (0..16).map(|number| TABLE.child(&number.to_string()).unwrap()).collect(),
        }));
        let mut rng = Rng::with_seed(1);
        let mut draw = || (rng.usize(..SLOTS), rng.usize(8..=1024));
        for _ in 0..4 {
            table.steps.fill_with(&mut draw);
            work(table);
        }
        table.steps.fill_with(draw);
        table
    }

    /// Makes the replacements.
    pub fn random(&mut self) {
        replace(&mut self.slots, &self.steps);
    }

    /// The same, with the next of 16 tags every 8 blocks.
    pub fn tagged(&mut self) {
        for (steps, tag) in self.steps.chunks(8).zip(self.tags.iter().cycle()) {
            tag.scope(|| replace(&mut self.slots, steps));
        }
    }
}

#[inline(never)]
fn replace(slots: &mut [Block], steps: &[(usize, usize)]) {
    for &(slot, size) in steps {
        slots[slot] = Box::new_uninit_slice(size);
    }
}

/// Allocates `times` blocks of 16 to 128 bytes, each 100 under a transient tag, and frees them once
/// it has closed. The count includes opening and closing the tags.
#[inline(never)]
pub fn transient(times: usize) {
    const REQUEST: usize = 100;
    static SERVER: Tag = Tag::new("counts/server");
    let mut blocks = Vec::<Block>::with_capacity(REQUEST);
    for _ in 0..times / REQUEST {
        let response = (0..REQUEST).map(|index| Box::new_uninit_slice(16 + index % 8 * 16));
        SERVER.transient("request").unwrap().scope(|| blocks.extend(response));
        black_box(&mut blocks).clear();
    }
}

/// Runs a loop before the counting starts, so that first-use costs stay out. Returns `times`.
pub fn warmed(work: fn(usize), times: usize) -> usize {
    stop_the_clock();
    work(times);
    times
}

/// The heap paces its slow calls by the clock, so under valgrind a busy machine would raise the counts.
fn stop_the_clock() {
    unsafe extern "C" fn read(_: libc::clockid_t, time: *mut libc::timespec) -> libc::c_int {
        // SAFETY: nmt passes a valid pointer.
        unsafe { time.write(libc::timespec { tv_sec: 1, tv_nsec: 0 }) };
        0
    }
    // SAFETY: `read` does not allocate.
    unsafe { nmt::replace_clock(read) };
}
