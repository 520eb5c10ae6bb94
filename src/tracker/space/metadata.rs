//! Taking memory from the metadata arena, and recording the arena's own growth.

#![allow(unsafe_code)]

use super::arena::Plot;
use super::tree::TreeNode;
use super::{Change, Code, NODES_PER_CHANGE, Origin, SPACE, Space, State, Text, Zeroable, ledger};
use crate::os::{Errno, Extent};
use crate::tracker::TagId;
use std::alloc::Layout;

const RANGE_NODE: Layout = Layout::new::<TreeNode<State>>();
/// Nodes that recording one growth of the arena can need.
const NODES_PER_GROWTH: usize = 2 * NODES_PER_CHANGE;

impl Space {
    /// Maps the metadata arena and replays the ledger, unless that has happened.
    pub(crate) fn start(&mut self) -> Result<(), Errno> {
        if self.arena.exists() {
            return Ok(());
        }
        // Each record has two ends, and there are no more pieces than ends.
        let nodes = 2 * ledger::CAPACITY + NODES_PER_CHANGE;
        let growth = self.arena.grow((nodes + 1) * RANGE_NODE.size(), 0)?;
        let state = self.new_mapping(TagId::METADATA, Origin::Private, false);
        if let Some(chunk) = growth.mapped {
            self.ledger.append_own(chunk, Change::Reserve(state));
        }
        self.ledger.append_own(growth.committed, Change::Commit);
        self.stock_from_room(nodes);
        for index in 0..ledger::CAPACITY {
            if let Some((extent, change)) = self.ledger.take(index) {
                self.record(extent, change);
            }
        }
        Ok(())
    }

    /// Makes sure that `bytes` can be taken from the arena.
    fn make_room(&mut self, bytes: usize) -> Result<(), Errno> {
        self.start()?;
        if self.arena.room() >= bytes {
            return Ok(());
        }
        self.grow(bytes, 0)
    }

    fn grow(&mut self, bytes: usize, chunks: usize) -> Result<(), Errno> {
        // The nodes that record the growth may have to come out of the growth itself.
        let growth = self.arena.grow(bytes + (NODES_PER_GROWTH + 1) * RANGE_NODE.size(), chunks)?;
        self.stock_from_room(NODES_PER_GROWTH);
        if let Some(chunk) = growth.mapped {
            let state = self.new_mapping(TagId::METADATA, Origin::Private, false);
            self.record(chunk, Change::Reserve(state));
        }
        self.record(growth.committed, Change::Commit);
        Ok(())
    }

    fn stock_from_room(&mut self, nodes: usize) {
        while self.ranges.stocked() < nodes
            && let Some(plot) = self.arena.take(RANGE_NODE)
        {
            self.ranges.stock(plot.put(TreeNode::blank()));
        }
    }

    pub(super) fn stock_ranges(&mut self, nodes: usize) -> Result<(), Errno> {
        while self.ranges.stocked() < nodes {
            self.make_room(2 * RANGE_NODE.size())?;
            self.stock_from_room(nodes);
        }
        Ok(())
    }

    pub(super) fn stock_code(&mut self) -> Result<(), Errno> {
        if self.code.stocked() == 0 {
            let plot = self.take(Layout::new::<TreeNode<Code>>())?;
            self.code.stock(plot.put(TreeNode::blank()));
        }
        Ok(())
    }

    pub(super) fn take(&mut self, layout: Layout) -> Result<Plot, Errno> {
        self.make_room(layout.size() + layout.align())?;
        self.arena.take(layout).ok_or(Errno::NO_MEMORY)
    }

    /// A chunk for a slab, which records its commit.
    pub(super) fn take_chunk(&mut self) -> Result<Extent, Errno> {
        self.start()?;
        if let Some(chunk) = self.arena.take_chunk() {
            return Ok(chunk);
        }
        self.grow(0, 1)?;
        self.arena.take_chunk().ok_or(Errno::NO_MEMORY)
    }

    /// A `T` of zeroes that stays for ever. Its pages are not touched.
    pub(super) fn zeroed<T: Zeroable>(&mut self) -> Option<&'static T> {
        let address = self.take(Layout::new::<T>()).ok()?.address();
        // SAFETY: the plot has the layout of a `T`, is never unmapped, and holds zeroes, which are a
        // valid `T`.
        Some(unsafe { &*std::ptr::with_exposed_provenance(address) })
    }

    pub(super) fn take_early(&mut self, layout: Layout) -> Result<Plot, Errno> {
        let seed = if self.arena.exists() { None } else { self.arena.take_from_seed(layout) };
        seed.map_or_else(|| self.take(layout), Ok)
    }
}

/// Moves `value` into the metadata arena, for ever.
pub(crate) fn keep<T>(value: T) -> Option<&'static mut T> {
    Some(SPACE.lock().take(Layout::new::<T>()).ok()?.put(value))
}

/// Keeps a lasting tag's node and name. The first few need no metadata arena.
pub(crate) fn keep_named<T>(value: T, name: &[&str]) -> Option<(&'static T, &'static Text)> {
    let mut space = SPACE.lock();
    let plot = space.take_early(Layout::new::<T>()).ok()?;
    let name = Text::with(name, |layout| space.take_early(layout)).ok()?;
    Some((plot.put(value), name))
}

/// A `T` of zeroes in the metadata arena, whose pages are not touched.
///
/// # Safety
/// Zeroes are a valid `T`.
pub(crate) unsafe fn zeroed<T>() -> Option<&'static mut T> {
    let address = SPACE.lock().take(Layout::new::<T>()).ok()?.address();
    // SAFETY: a plot is zeroed, aligned, nobody else's and never unmapped.
    Some(unsafe { &mut *std::ptr::with_exposed_provenance_mut(address) })
}
