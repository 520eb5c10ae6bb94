//! Metadata that can shrink: records of one type, in chunks that are purged once they are empty.
//!
//! A chunk is never unmapped and never holds another type, and all bookkeeping lies outside it. So a
//! stale reference to a record reads old values or zeroes, and stays sound.

#![allow(unsafe_code)]

use super::arena::CHUNK;
use super::model::{SPACE, Space};
use super::ranges::Change;
use crate::os::{self, Extent, ForkLock, Lock, Solo};
use crate::tracker::cells::{Branch, List, Listed, Neighbours, Zeroable, zeroable};
use crossbeam_utils::CachePadded;
use std::marker::PhantomData;
use std::ptr;

/// The least room that a record takes, which bounds the size of a chunk's bitmap.
const MIN_STRIDE: usize = 64;
/// The most chunks that one call of [`Slab::shrink`] purges.
const CHUNKS_PER_STEP: usize = 16;

/// Each slab uses one of these, so that `fork` can hold them all without a list of slabs. They are
/// leaves: nothing is called under them.
static LOCKS: [CachePadded<Lock<()>>; 8] = [const { CachePadded::new(Lock::new(())) }; 8];

/// Every chunk, by address. It is written under the space lock.
static CHUNKS: Branch<Branch<Branch<Branch<Chunk>>>> = Branch::new();

/// What is known of a chunk. It is written under its slab's lock, or while it is in no list.
struct Chunk {
    start: Solo<usize>,
    /// The address of the slab's [`Lists`].
    owner: Solo<usize>,
    /// One bit for each record that is taken.
    taken: [Solo<u64>; CHUNK / MIN_STRIDE / 64],
    count: Solo<u16>,
    /// Whether the range model has it as committed.
    committed: Solo<u8>,
    neighbours: Neighbours<Chunk>,
}

zeroable!(Chunk { start, owner, taken, count, committed, neighbours });

impl Listed for Chunk {
    fn neighbours(&self) -> &Neighbours<Chunk> {
        &self.neighbours
    }
}

impl Chunk {
    fn extent(&self) -> Extent {
        Extent::at(self.start.get(), CHUNK)
    }

    fn holding(address: usize) -> Option<&'static Chunk> {
        let key = address / CHUNK;
        let chunk = CHUNKS.get(key >> 24)?.get(key >> 16)?.get(key >> 8)?.get(key)?;
        (chunk.start.get() == key * CHUNK).then_some(chunk)
    }

    fn make(space: &mut Space, owner: &Lists) -> Option<&'static Chunk> {
        let start = space.take_chunk().ok()?.start;
        let key = start / CHUNK;
        let leaf = CHUNKS
            .get_or_make(key >> 24, || space.zeroed())?
            .get_or_make(key >> 16, || space.zeroed())?
            .get_or_make(key >> 8, || space.zeroed())?;
        let chunk: &Chunk = space.zeroed()?;
        chunk.start.set(start);
        chunk.owner.set(owner.address());
        leaf.link(key).set(Some(chunk));
        Some(chunk)
    }

    /// Records the chunk as committed or not, and says whether the range model now agrees.
    fn record(&self, space: &mut Space, committed: bool) -> bool {
        if self.committed.get() != u8::from(committed) {
            let change = if committed { Change::Commit } else { Change::Uncommit };
            if space.prepare(self.extent(), change).is_err() {
                return false;
            }
            space.record(self.extent(), change);
            self.committed.set(committed.into());
        }
        true
    }
}

/// The part of a slab that does not depend on its type. A full chunk is in no list.
struct Lists {
    partial: List<Chunk>,
    empty: List<Chunk>,
    purged: List<Chunk>,
}

impl Lists {
    fn address(&self) -> usize {
        ptr::from_ref(self).addr()
    }

    fn lock(&self) -> &'static Lock<()> {
        &LOCKS[self.address() / size_of::<Lists>() % LOCKS.len()]
    }

    /// Returns the address of a free record.
    fn take(&self, stride: usize) -> Option<usize> {
        let mut held = self.lock().lock();
        if self.partial.first().is_none() {
            let chunk = match self.empty.pop() {
                Some(chunk) => chunk,
                None => {
                    let purged = self.purged.pop();
                    drop(held);
                    let chunk = self.commit(purged)?;
                    held = self.lock().lock();
                    chunk
                }
            };
            self.partial.push(chunk);
        }
        let chunk = self.partial.first()?;
        // A partial chunk has a free record, so its lowest clear bit is one that stands for a record.
        let (word, bits) = chunk.taken.iter().enumerate().find(|(_, it)| it.get() != u64::MAX)?;
        let bit = bits.get().trailing_ones() as usize;
        bits.add(1 << bit);
        chunk.count.add(1);
        if usize::from(chunk.count.get()) == CHUNK / stride {
            self.partial.remove(chunk);
        }
        drop(held);
        Some(chunk.start.get() + (word * 64 + bit) * stride)
    }

    /// Commits `purged`, or else a new chunk.
    #[cold]
    fn commit(&self, purged: Option<&'static Chunk>) -> Option<&'static Chunk> {
        let mut space = SPACE.lock();
        let chunk = purged.or_else(|| Chunk::make(&mut space, self))?;
        if chunk.record(&mut space, true) {
            return Some(chunk);
        }
        let _held = self.lock().lock();
        self.purged.push(chunk);
        None
    }

    fn give_back(&self, address: usize, stride: usize) {
        let Some(chunk) = Chunk::holding(address).filter(|it| it.owner.get() == self.address())
        else {
            os::die(format_args!("internal error: a record was given to a slab that never had it"))
        };
        let index = (address - chunk.start.get()) / stride;
        let (bits, bit) = (&chunk.taken[index / 64], 1 << (index % 64));
        let _held = self.lock().lock();
        if bits.get() & bit == 0 {
            os::die(format_args!("internal error: a record was given back to its slab twice"));
        }
        if usize::from(chunk.count.get()) == CHUNK / stride {
            self.partial.push(chunk);
        }
        bits.sub(bit);
        chunk.count.sub(1);
        if chunk.count.get() == 0 {
            self.partial.remove(chunk);
            self.empty.push(chunk);
        }
    }

    fn shrink(&self) -> bool {
        for _ in 0..CHUNKS_PER_STEP {
            let held = self.lock().lock();
            let Some(chunk) = self.empty.pop() else { return false };
            drop(held);
            // SAFETY: the chunk is empty and in no list, so no record in it is in use or can be
            // taken. What stale references see of it is `Zeroable`.
            if unsafe { os::discard(chunk.extent()) }.is_ok() {
                chunk.record(&mut SPACE.lock(), false);
            }
            // A chunk that the system would not take, such as a locked one, is not tried again.
            let _held = self.lock().lock();
            self.purged.push(chunk);
        }
        self.empty.first().is_some()
    }
}

/// Records of one type, of at most 64 KiB, that count under `nmt/metadata`.
pub(crate) struct Slab<T> {
    lists: Lists,
    records: PhantomData<T>,
}

impl<T: Zeroable> Slab<T> {
    const STRIDE: usize = {
        assert!(size_of::<T>() <= CHUNK && align_of::<T>() <= CHUNK);
        if size_of::<T>() < MIN_STRIDE { MIN_STRIDE } else { size_of::<T>() }
    };

    pub(crate) const fn new() -> Self {
        let lists = Lists { partial: List::new(), empty: List::new(), purged: List::new() };
        Slab { lists, records: PhantomData }
    }

    /// A record that nobody else is given, in O(1). Each field is zero or as its last user left it.
    ///
    /// It may take the space lock, so it comes before that in the order of locks.
    pub(crate) fn take(&'static self) -> Option<&'static T> {
        let address = self.lists.take(Self::STRIDE)?;
        // SAFETY: the address is a multiple of the stride into a chunk, so it is aligned and has room
        // for a `T`. The chunk is never unmapped, began as zeroes, and belongs to this slab, which
        // never moves; so only values of `T`, which is `Zeroable`, were ever in it.
        Some(unsafe { &*ptr::with_exposed_provenance(address) })
    }

    /// Frees a record that [`Slab::take`] gave, in O(1) and under any lock. It aborts on any other.
    pub(crate) fn give_back(&self, record: &'static T) {
        self.lists.give_back(ptr::from_ref(record).addr(), Self::STRIDE);
    }

    /// Purges up to 1 MiB of empty chunks, and says whether more are left. Call it under no lock,
    /// since it makes system calls.
    pub(crate) fn shrink(&self) -> bool {
        self.lists.shrink()
    }
}

pub(in crate::tracker) fn all_locks() -> impl Iterator<Item = &'static dyn ForkLock> {
    LOCKS.iter().map(|lock| &**lock as &dyn ForkLock)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn committed(records: &[&[Solo<u64>; 137]]) -> usize {
        let space = SPACE.lock();
        let state =
            |record: &[Solo<u64>; 137]| space.piece_at(ptr::from_ref(record).addr()).unwrap().1;
        records.iter().filter(|record| state(record).committed).count()
    }

    #[test]
    fn records_are_distinct_and_empty_chunks_are_purged_and_used_again() {
        static SLAB: Slab<[Solo<u64>; 137]> = Slab::new();
        let per_chunk = CHUNK / Slab::<[Solo<u64>; 137]>::STRIDE;
        let take_all = || (0..40 * per_chunk).map(|_| SLAB.take().unwrap()).collect::<Vec<_>>();
        let mut records = take_all();
        fastrand::Rng::with_seed(1).shuffle(&mut records);
        for (record, number) in records.iter().zip(1..) {
            record.iter().for_each(|word| word.set(number));
        }
        assert!(records.iter().zip(1..).all(|(it, n)| it.iter().all(|word| word.get() == n)));
        assert_eq!(committed(&records), records.len());

        records[1..].iter().for_each(|record| SLAB.give_back(record));
        assert_eq!([SLAB.shrink(), SLAB.shrink(), SLAB.shrink()], [true, true, false]);
        assert_eq!(committed(&records), if os::NATIVE { per_chunk } else { records.len() });
        assert!(records[0].iter().all(|word| word.get() == 1));

        SLAB.give_back(records[0]);
        let addresses = |records: &[&[Solo<u64>; 137]]| {
            let addresses = records.iter().map(|it| ptr::from_ref(*it).addr());
            addresses.collect::<std::collections::BTreeSet<_>>()
        };
        assert_eq!(addresses(&take_all()), addresses(&records));
        assert_eq!(committed(&records), records.len());
    }
}
