//! Making, finding and closing tags.
//!
//! Lasting tags are only ever added, so they are found without the lock.

use super::{Node, TagId, builtin, directory};
use crate::os::atomic::Ordering::Relaxed;
use crate::os::{Link, Lock};
use crate::tracker::space::slab::Slab;
use crate::tracker::space::{self, Text};

const MAX_OPEN: u32 = 60_000;
const BUCKETS: usize = 1 << 13;

/// Why a tag could not be made.
#[derive(Clone, Copy)]
pub(super) enum Shortage {
    Tags,
    Memory,
}

/// Whoever holds it may walk the tree, and no tag opens or closes meanwhile.
pub(crate) struct Registry {
    seeded: bool,
    open: u32,
    lasting: u32,
}

pub(crate) static REGISTRY: Lock<Registry> =
    Lock::new(Registry { seeded: false, open: 0, lasting: 0 });

struct Table([Link<Node>; BUCKETS]);

static LASTING: Table = Table([const { Link::none() }; BUCKETS]);
/// Groups, and the children that `Tag::child` makes of transient tags.
static PASSING: Table = Table([const { Link::none() }; BUCKETS]);
/// Groups without members, kept in `PASSING` because the next request will have the same name.
static IDLE_GROUPS: [Link<Node>; 16] = [const { Link::none() }; 16];
/// The nodes of transient tags and of groups.
static NODES: Slab<Node> = Slab::new();

impl Table {
    fn bucket(&self, hash: u64) -> &Link<Node> {
        &self.0[(hash >> (64 - BUCKETS.ilog2())) as usize]
    }

    /// The nodes named `part` under `parent`.
    fn find(&self, parent: &Node, part: &str) -> impl Iterator<Item = &'static Node> {
        let hash = hash(parent, part);
        self.bucket(hash).iter(|node| &node.next).filter(move |node| {
            node.hash.get() == hash
                && node.parent.get().is_some_and(|it| it.is(parent))
                && node.name().rsplit('/').next() == Some(part)
        })
    }

    fn insert(&self, node: &'static Node, parent: &Node, part: &str) {
        node.hash.set(hash(parent, part));
        self.bucket(node.hash.get()).push(node, |node| &node.next);
    }

    fn remove(&self, node: &Node) {
        if node.hash.get() != 0 {
            self.bucket(node.hash.get()).remove(node, |node| &node.next);
            node.hash.set(0);
        }
    }
}

/// Never zero. The parent's address, which the system randomises, is the seed.
fn hash(parent: &Node, part: &str) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let seed = (std::ptr::from_ref(parent).addr() as u64).wrapping_mul(ODD);
    part.bytes().fold(seed, |hash, byte| (hash.rotate_left(23) ^ u64::from(byte)).wrapping_mul(ODD))
        | 1
}

/// Runs `f` under the registry's lock.
pub(crate) fn locked<R>(f: impl FnOnce(&mut Registry) -> R) -> R {
    let mut registry = REGISTRY.lock();
    if !registry.seeded {
        registry.seeded = true;
        for node in builtin::ALL {
            if let (Some(parent), Some(part)) = (node.parent.get(), node.name().rsplit('/').next())
            {
                adopt(parent, node);
                LASTING.insert(node, parent, part);
            }
        }
    }
    f(&mut registry)
}

/// The lasting tag with this valid name.
pub(super) fn named(name: &str) -> Result<&'static Node, Shortage> {
    let (mut node, mut parts) = (&builtin::PROCESS, name.split('/').peekable());
    while let Some(known) = parts.peek().and_then(|part| LASTING.find(node, part).next()) {
        node = known;
        parts.next();
    }
    if parts.peek().is_none() {
        return Ok(node);
    }
    locked(|registry| {
        while let Some(part) = parts.next() {
            node = match LASTING.find(node, part).next() {
                Some(known) => known,
                // Room for the whole name is asked for, so that a refusal leaves no new row.
                None => registry.add_lasting(node, part, parts.clone().count() as u32)?,
            };
        }
        Ok(node)
    })
}

/// The child of `parent` named `part`, with a new reference if it is transient.
pub(super) fn child(parent: &'static Node, part: &str) -> Result<&'static Node, Shortage> {
    if parent.id().is_transient() {
        return locked(|registry| {
            if let Some(known) = PASSING.find(parent, part).find(|node| node.try_retain()) {
                return Ok(known);
            }
            let node = registry.add_transient(parent, part)?;
            PASSING.insert(node, parent, part);
            Ok(node)
        });
    }
    let known = || LASTING.find(parent, part).next();
    known().map_or_else(
        || locked(|it| known().map_or_else(|| it.add_lasting(parent, part, 0), Ok)),
        Ok,
    )
}

/// A new transient tag, with one reference.
pub(super) fn transient(parent: &'static Node, part: &str) -> Result<&'static Node, Shortage> {
    locked(|registry| registry.add_transient(parent, part))
}

/// Drops a reference to a transient tag. The caller holds no lock.
pub(super) fn release(mut node: &'static Node) {
    if !node.release() {
        return;
    }
    locked(|registry| {
        while let Some(parent) = node.parent.get() {
            registry.close(node, parent);
            if !(parent.id().is_transient() && parent.release()) {
                break;
            }
            node = parent;
        }
    });
}

/// Purges some unused nodes, and says whether more are left.
pub(crate) fn shrink() -> bool {
    NODES.shrink()
}

impl Registry {
    /// No more nodes than this are in the tree.
    pub(crate) fn len(&self) -> usize {
        self.open as usize + builtin::ALL.len()
    }

    fn add_lasting(
        &mut self,
        parent: &'static Node,
        part: &str,
        more_to_come: u32,
    ) -> Result<&'static Node, Shortage> {
        if self.open + more_to_come >= MAX_OPEN {
            return Err(Shortage::Tags);
        }
        let id = TagId::from_bits(TagId::FIRST_USER + self.lasting);
        let node = Node::new(id, parent.depth.get() + 1, Link::to(parent));
        let slash = if parent.is(&builtin::PROCESS) { "" } else { "/" };
        let (node, name) =
            space::keep_named(node, &[parent.name(), slash, part]).ok_or(Shortage::Memory)?;
        node.name.set(Some(name));
        (self.open, self.lasting) = (self.open + 1, self.lasting + 1);
        directory::add_lasting(node);
        adopt(parent, node);
        // Last, since other threads can use the node from here on.
        LASTING.insert(node, parent, part);
        Ok(node)
    }

    fn add_transient(
        &mut self,
        parent: &'static Node,
        part: &str,
    ) -> Result<&'static Node, Shortage> {
        if self.open >= MAX_OPEN {
            return Err(Shortage::Tags);
        }
        let group =
            join_group(parent.group.get().unwrap_or(parent), part).ok_or(Shortage::Memory)?;
        let opened = blank_node(parent).and_then(|node| {
            node.group.set(Some(group));
            node.name.set(group.name.get());
            let opened = directory::open(node, parent.id());
            if opened.is_none() {
                NODES.give_back(node);
            }
            opened.map(|()| node)
        });
        let Some(node) = opened else {
            leave_group(group);
            return Err(Shortage::Memory);
        };
        if parent.id().is_transient() {
            parent.retain();
        }
        self.open += 1;
        adopt(parent, node);
        Ok(node)
    }

    fn close(&mut self, node: &'static Node, parent: &'static Node) {
        directory::close(node, parent);
        let (previous, next) = (node.previous_sibling.get(), node.next_sibling.get());
        previous.map_or(&parent.first_child, |it| &it.next_sibling).set(next);
        if let Some(next) = next {
            next.previous_sibling.set(previous);
        }
        if let Some(group) = node.group.get() {
            group.gauges.withdraw(&node.gauges);
            leave_group(group);
        }
        PASSING.remove(node);
        NODES.give_back(node);
        self.open -= 1;
    }
}

fn adopt(parent: &Node, node: &'static Node) {
    if let Some(first) = parent.first_child.get() {
        first.previous_sibling.set(Some(node));
    }
    node.previous_sibling.set(None);
    parent.first_child.push(node, |node| &node.next_sibling);
}

/// A node under `parent` with one reference, no figures and no budget.
fn blank_node(parent: &'static Node) -> Option<&'static Node> {
    let node = NODES.take()?;
    node.gauges.reset();
    node.limits.reset();
    node.id.set(TagId::NONE.bits());
    node.depth.set(parent.depth.get() + 1);
    node.parent.set(Some(parent));
    node.group.set(None);
    // Nobody else can reach the node yet.
    node.references.store(1, Relaxed);
    Some(node)
}

/// The group named `part` under `parent`, which is a group or a lasting tag.
fn join_group(parent: &'static Node, part: &str) -> Option<&'static Node> {
    if let Some(group) = PASSING.find(parent, part).next() {
        if !group.try_retain() {
            idle_place(group).set(None);
            group.gauges.reset();
            group.retain();
        }
        return Some(group);
    }
    let group = blank_node(parent)?;
    let Some(name) = Text::new(&[parent.name(), "/", part]) else {
        NODES.give_back(group);
        return None;
    };
    group.name.set(Some(name));
    PASSING.insert(group, parent, part);
    Some(group)
}

fn idle_place(group: &Node) -> &'static Link<Node> {
    &IDLE_GROUPS[(group.hash.get() >> 60) as usize]
}

fn leave_group(group: &'static Node) {
    if !group.release() {
        return;
    }
    let mut unwanted = Some(group);
    // Under another group it could outlive its parent, by which it is found.
    if group.parent.get().is_some_and(|parent| parent.id() != TagId::NONE) {
        unwanted = idle_place(group).get();
        idle_place(group).set(Some(group));
    }
    if let Some(group) = unwanted {
        PASSING.remove(group);
        group.name.get().inspect(|name| name.release());
        NODES.give_back(group);
    }
}
