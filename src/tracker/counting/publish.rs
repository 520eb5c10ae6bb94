//! Moving the gauges of a tag and of its ancestors.
//!
//! The process's live and other gauges leave out the `nmt` subtree, because its budget acts on them,
//! and watching a program must not take the program's room. Its peaks count both.

use super::crossings;
use crate::tracker::nodes::{Counts, Movement, Node, TagId, builtin, directory};

/// Adds `change` to the figures of the open tag that `id` counts for, and publishes it.
///
/// The tag is open, or the change is about something that carries `id`. It takes a stripe.
pub(crate) fn apply(id: TagId, change: &Counts) {
    let mut locked = directory::forward(id, change.weight());
    locked.add(change);
    publish(locked.node(), change.into());
}

/// Moves `held` from the gauges of one open tag of the program's to those of another.
///
/// Their common ancestors stay as they are, and so see neither a peak nor a crossing.
pub(in crate::tracker) fn transfer(from: &'static Node, to: &'static Node, held: Movement) {
    let apart = |node: &'static Node, other: &'static Node| {
        node.lineage().take_while(move |node| !node.contains(other))
    };
    let (live, other, committed) = (held.live, held.other, held.committed.wrapping_add(held.lent));
    // The two sides may share a group, whose peak must not count the bytes twice.
    for node in apart(from, to) {
        shift(node, live.wrapping_neg(), other.wrapping_neg(), committed.wrapping_neg());
    }
    apart(to, from).for_each(|node| shift(node, live, other, committed));
}

#[inline]
fn shift(node: &'static Node, live: u64, other: u64, committed: u64) {
    node.gauges.shift(live, other, committed);
    if let Some(group) = node.group.get() {
        group.gauges.shift(live, other, committed);
    }
    if live | other != 0 {
        crossings::watch(node);
    }
}

/// Changes to several open tags. The changes of consecutive siblings are summed, so that their common
/// ancestors move only once: when a tag with another parent is added, or when the batch is dropped.
pub(crate) struct Batch(Option<(&'static Node, Movement)>);

impl Batch {
    pub(crate) fn new() -> Batch {
        Batch(None)
    }

    #[inline]
    pub(super) fn add(&mut self, node: &'static Node, movement: Movement) {
        let Some(parent) = node.parent.get().filter(|_| !node.id().is_nmt()) else {
            return publish(node, movement);
        };
        shift(node, movement.live, 0, movement.lent);
        match &mut self.0 {
            Some((same, sum)) if same.is(parent) => {
                sum.live = sum.live.wrapping_add(movement.live);
                sum.lent = sum.lent.wrapping_add(movement.lent);
            }
            _ => *self = Batch(Some((parent, movement))),
        }
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.0.inspect(|(parent, sum)| publish(parent, *sum));
    }
}

/// Moves the gauges of `node`, which is open, and of its ancestors.
#[inline(never)]
fn publish(node: &'static Node, movement: Movement) {
    let Movement { live, other, committed, lent } = movement;
    let (process, nmt) = (&builtin::PROCESS, &builtin::NMT);
    let is_nmt = node.id().is_nmt();
    for node in node.lineage().take_while(|node| !node.is(process)) {
        // What is lent comes from `nmt/heap`, so it does not change the total of `nmt`.
        let committed = if node.is(nmt) { committed } else { committed.wrapping_add(lent) };
        shift(node, live, other, committed);
    }
    builtin::HEAP.gauges.shift(0, 0, lent.wrapping_neg());
    if is_nmt {
        process.gauges.shift(0, 0, committed);
        process.gauges.follow(&nmt.gauges);
    } else {
        process.gauges.shift_beside(Some(&nmt.gauges), live, other, committed);
        nmt.gauges.shift(0, 0, lent.wrapping_neg());
        if live | other != 0 {
            crossings::watch(process);
        }
    }
}
