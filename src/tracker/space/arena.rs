//! The metadata arena: memory that is handed out once and never unmapped.

#![allow(unsafe_code)]

use crate::os::{self, Errno, Extent, Protection};
use std::alloc::Layout;
use std::cell::UnsafeCell;

const CHUNK: usize = 2 << 20;
const COMMIT_STEP: usize = 64 << 10;

/// Room for the first tags' nodes and names, so that naming a tag in a record does not end the
/// bootstrap ledger's turn.
#[repr(align(64))]
struct Seed(UnsafeCell<[u8; 8 << 10]>);

// SAFETY: the arena hands out each byte once, under the space lock.
unsafe impl Sync for Seed {}

static SEED: Seed = Seed(UnsafeCell::new([0; 8 << 10]));

/// Bytes that nobody else has: zeroed, and valid for ever.
pub(super) struct Plot(Extent);

impl Plot {
    pub(super) fn address(self) -> usize {
        self.0.start
    }

    pub(super) fn put<T>(self, value: T) -> &'static mut T {
        let pointer = self.0.as_ptr().cast::<T>();
        if self.0.len() < size_of::<T>() || !pointer.is_aligned() {
            os::die(format_args!("internal error: metadata does not fit its place"));
        }
        // SAFETY: the plot is large enough, aligned, never unmapped, and consumed here.
        unsafe {
            pointer.write(value);
            &mut *pointer
        }
    }
}

/// What the arena has mapped and committed, for the caller to record.
pub(super) struct Growth {
    pub mapped: Option<Extent>,
    pub committed: Extent,
}

pub(super) struct Arena {
    /// The committed part of the current chunk that is not handed out.
    room: Extent,
    chunk_end: usize,
    seed_used: usize,
}

impl Arena {
    pub(super) const fn new() -> Arena {
        Arena { room: Extent::EMPTY, chunk_end: 0, seed_used: 0 }
    }

    pub(super) fn exists(&self) -> bool {
        self.chunk_end != 0
    }

    pub(super) fn room(&self) -> usize {
        self.room.len()
    }

    /// Makes the room at least `bytes`.
    pub(super) fn grow(&mut self, bytes: usize) -> Result<Growth, Errno> {
        let mut mapped = None;
        if self.chunk_end - self.room.start < bytes {
            let least = bytes.checked_next_multiple_of(COMMIT_STEP).ok_or(Errno::NO_MEMORY)?;
            let chunk = map(least.max(CHUNK)).or_else(|_| map(least))?;
            (self.room, self.chunk_end) = (Extent::at(chunk.start, 0), chunk.end);
            mapped = Some(chunk);
        }
        let step = (bytes - self.room.len().min(bytes)).next_multiple_of(COMMIT_STEP);
        let committed = Extent::at(self.room.end, step);
        self.room.end = committed.end;
        Ok(Growth { mapped, committed })
    }

    pub(super) fn take(&mut self, layout: Layout) -> Option<Plot> {
        take(&mut self.room, layout)
    }

    pub(super) fn take_from_seed(&mut self, layout: Layout) -> Option<Plot> {
        let seed = Extent::at(SEED.0.get().expose_provenance(), size_of::<Seed>());
        let mut room = Extent { start: seed.start + self.seed_used, ..seed };
        let plot = take(&mut room, layout)?;
        self.seed_used = room.start - seed.start;
        Some(plot)
    }
}

fn take(room: &mut Extent, layout: Layout) -> Option<Plot> {
    let plot = Extent::at(room.start.next_multiple_of(layout.align()), layout.size());
    (plot.end <= room.end).then(|| {
        room.start = plot.end;
        Plot(plot)
    })
}

fn map(len: usize) -> Result<Extent, Errno> {
    let chunk = os::map(len, 1, Protection::ReadWrite, false)?;
    os::use_huge_pages(chunk, false).inspect_err(|_| {
        // SAFETY: nobody knows of the chunk.
        let _ = unsafe { os::unmap(chunk) };
    })?;
    Ok(chunk)
}
