//! Making, finding and closing tags.
//!
//! Lasting tags are only ever added, so they are found without the lock.

use super::table::Table;
use crate::os::Lock;
use crate::tracker::cells::text::SharedText;
use crate::tracker::cells::{Branch, List};
use crate::tracker::counting::{changes, transfer};
use crate::tracker::nodes::slots::{self, Page};
use crate::tracker::nodes::stripe::SoleWalker;
use crate::tracker::nodes::{Node, TagId, builtin, directory};
use crate::tracker::space::SPACE;
use crate::tracker::space::slab::Slab;

const MAX_OPEN: u32 = 60_000;
const MAX_SPARES: u32 = 32;
/// The most pages of slots that one call of [`shrink_metadata`] frees.
const PAGES_PER_STEP: usize = 64;

/// Why a tag could not be made.
#[derive(Clone, Copy)]
pub(in crate::tracker) enum Shortage {
    Tags,
    Memory,
}

/// Who asks for a lasting tag.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::tracker) enum Namer {
    Program,
    Environment,
}

/// A reference to it proves that its lock is held: the tree may be walked, and no tag opens or closes.
pub(crate) struct Registry {
    seeded: bool,
    open: u32,
    lasting: u32,
    /// The serial number of the latest transient tag.
    serial: u32,
    /// Groups without members, kept in `PASSING` because the next request will have the same name.
    idle_groups: [Option<&'static Node>; 16],
    /// Closed tags that still have their ids, so that the next requests need no other lock for them.
    spares: List<Node>,
    spare_count: u32,
}

impl SoleWalker for Registry {}

pub(crate) static REGISTRY: Lock<Registry> = Lock::new(Registry {
    seeded: false,
    open: 0,
    lasting: 0,
    serial: 0,
    idle_groups: [None; 16],
    spares: List::new(),
    spare_count: 0,
});

static LASTING: Table = Table::new();
/// Groups, and the children that `Tag::child` makes of transient tags.
static PASSING: Table = Table::new();
/// The nodes of transient tags and of groups.
static NODES: Slab<Node> = Slab::new();
static SLOT_PAGES: Slab<Page> = Slab::new();

/// Runs `f` under the registry's lock.
pub(crate) fn locked<R>(f: impl FnOnce(&mut Registry) -> R) -> R {
    let mut registry = REGISTRY.lock();
    if !registry.seeded {
        registry.seed();
    }
    f(&mut registry)
}

fn find_lasting(parent: &Node, part: &str) -> Option<&'static Node> {
    LASTING.find(parent, part, |node| node.lasting_name().unwrap_or_default()).next()
}

/// The lasting tag with this valid name.
pub(in crate::tracker) fn named(name: &str, namer: Namer) -> Result<&'static Node, Shortage> {
    let (mut node, mut parts) = (&builtin::PROCESS, name.split('/').peekable());
    while let Some(known) = parts.peek().and_then(|part| find_lasting(node, part)) {
        node = known;
        parts.next();
    }
    if parts.peek().is_some() {
        locked(|registry| {
            while let Some(part) = parts.next() {
                // Room for the whole name is asked for, so that a refusal leaves no new row.
                let more_to_come = parts.clone().count() as u32;
                node = registry.lasting_child(node, part, more_to_come)?;
            }
            Ok(())
        })?;
    }
    if namer == Namer::Program {
        node.mark_used();
    }
    Ok(node)
}

/// The child of `parent` named `part`, with a new reference if it is transient.
pub(in crate::tracker) fn child(
    parent: &'static Node,
    part: &str,
) -> Result<&'static Node, Shortage> {
    if parent.id().is_transient() {
        return locked(|registry| {
            if let Some(known) = registry.find_passing(parent, part).find(|it| it.try_retain()) {
                return Ok(known);
            }
            let node = registry.add_transient(parent, part)?;
            PASSING.insert(node, parent, part);
            Ok(node)
        });
    }
    find_lasting(parent, part)
        .map_or_else(|| locked(|registry| registry.lasting_child(parent, part, 0)), Ok)
        .inspect(|node| node.mark_used())
}

/// A new transient tag, with one reference.
pub(in crate::tracker) fn transient(
    parent: &'static Node,
    part: &str,
) -> Result<&'static Node, Shortage> {
    locked(|registry| registry.add_transient(parent, part))
}

/// Drops a reference to a transient tag. It may take the registry's lock and any later one.
pub(super) fn release(node: &'static Node) {
    if node.release() {
        locked(|registry| registry.close_onwards(node));
    }
}

/// Purges a bounded amount of the tracker's unused metadata, and says whether more is left. Call it
/// under no lock, since it makes system calls.
pub(crate) fn shrink_metadata() -> bool {
    // A census may hold the registry for long, and the spares are few.
    if let Some(mut registry) = REGISTRY.try_lock() {
        while let Some(node) = registry.take_spare() {
            slots::FREE.lock().give_back(node.id());
            NODES.give_back(node);
        }
    }
    let pages = std::iter::from_fn(|| slots::FREE.lock().remove_empty_page());
    let freed = pages.take(PAGES_PER_STEP).map(|page| SLOT_PAGES.give_back(page)).count();
    SLOT_PAGES.shrink() || NODES.shrink() || freed == PAGES_PER_STEP
}

impl Registry {
    /// Puts the built-in tags in the tree.
    #[cold]
    #[inline(never)]
    fn seed(&mut self) {
        self.seeded = true;
        for node in builtin::ALL {
            let part = self.name(node).rsplit('/').next();
            if let (Some(parent), Some(part)) = (node.parent.get(), part) {
                parent.children.push(node);
                LASTING.insert(node, parent, part);
            }
        }
    }

    /// No more nodes than this are in the tree.
    pub(crate) fn len(&self) -> usize {
        self.open as usize + builtin::ALL.len()
    }

    /// The whole name of a tag or a group. That of the process is empty.
    #[allow(unsafe_code)]
    pub(crate) fn name(&self, node: &Node) -> &str {
        match node.name.get() {
            // SAFETY: a node links to a text only while the text has a reference, which is a lasting
            // tag's or a group's. Only `leave_group` drops one, and it needs `&mut self`.
            Some(text) => unsafe { text.as_str_unchecked() },
            None => node.lasting_name().unwrap_or_default(),
        }
    }

    pub(in crate::tracker) fn children(
        &self,
        node: &Node,
    ) -> impl Iterator<Item = &'static Node> + use<'_> {
        node.children.iter()
    }

    fn find_passing(&self, parent: &Node, part: &str) -> impl Iterator<Item = &'static Node> {
        PASSING.find(parent, part, |node| self.name(node))
    }

    fn lasting_child(
        &mut self,
        parent: &'static Node,
        part: &str,
        more_to_come: u32,
    ) -> Result<&'static Node, Shortage> {
        if let Some(known) = find_lasting(parent, part) {
            return Ok(known);
        }
        if self.open + more_to_come >= MAX_OPEN {
            return Err(Shortage::Tags);
        }
        let node = self.make_lasting(parent, part).ok_or(Shortage::Memory)?;
        (self.open, self.lasting) = (self.open + 1, self.lasting + 1);
        parent.children.push(node);
        // This comes last, since other threads can use the node from here on.
        LASTING.insert(node, parent, part);
        Ok(node)
    }

    fn make_lasting(&mut self, parent: &'static Node, part: &str) -> Option<&'static Node> {
        let id = TagId::from_bits(TagId::FIRST_USER + self.lasting);
        let slash = if parent.is(&builtin::PROCESS) { "" } else { "/" };
        let mut space = SPACE.lock();
        let place = directory::place_of_lasting(id, || space.keep_early(Branch::new()))?;
        let name = space.early_text(&[self.name(parent), slash, part])?;
        let node = space.keep_early(Node::lasting(id, parent))?;
        node.name.set(Some(name.into_raw()));
        place.set(Some(node));
        Some(node)
    }

    fn add_transient(
        &mut self,
        parent: &'static Node,
        part: &str,
    ) -> Result<&'static Node, Shortage> {
        if self.open >= MAX_OPEN {
            return Err(Shortage::Tags);
        }
        let group = self.join_group(parent.row(), part).ok_or(Shortage::Memory)?;
        let Some((node, id)) = self.take_node() else {
            self.leave_group(group);
            return Err(Shortage::Memory);
        };
        node.reset(id, parent, Some(group));
        self.serial = self.serial.wrapping_add(1).max(1);
        // Pairs with the order in which another process reads: it then finds the node set up.
        node.serial.release(self.serial);
        directory::open(node, parent);
        if parent.id().is_transient() {
            parent.retain();
        }
        self.open += 1;
        parent.children.push(node);
        Ok(node)
    }

    fn take_spare(&mut self) -> Option<&'static Node> {
        self.spares.pop().inspect(|_| self.spare_count -= 1)
    }

    /// A node and an id for a transient tag.
    fn take_node(&mut self) -> Option<(&'static Node, TagId)> {
        if let Some(node) = self.take_spare() {
            return Some((node, node.id()));
        }
        let node = NODES.take()?;
        let id = self.take_id();
        if id.is_none() {
            NODES.give_back(node);
        }
        Some((node, id?))
    }

    /// No lock may be taken under that of the free ids, so it is released while metadata is taken.
    fn take_id(&mut self) -> Option<TagId> {
        let missing_book = {
            let mut free = slots::FREE.lock();
            if let Some(id) = free.take() {
                return Some(id);
            }
            free.missing_book()
        };
        missing_book.inspect(|link| link.set(SPACE.lock().zeroed()));
        let page = SLOT_PAGES.take()?;
        let mut free = slots::FREE.lock();
        if free.add_page(page) {
            return free.take();
        }
        drop(free);
        SLOT_PAGES.give_back(page);
        None
    }

    /// Closes a tag that has no references, and then each that only it kept open. The limit on
    /// hand-overs in a row bounds the recursion.
    fn close_onwards(&mut self, mut node: &'static Node) {
        let was_last = |node: &&'static Node| node.id().is_transient() && node.release();
        while let Some(parent) = node.parent.get() {
            let heir = node.heir.get();
            self.close(node, parent);
            if let Some(heir) = heir.filter(was_last) {
                self.close_onwards(heir);
            }
            if !was_last(&parent) {
                break;
            }
            node = parent;
        }
    }

    /// Moves the tag's figures to its parent or heir. A census needs the registry too, so it cannot
    /// miss them on their way.
    fn close(&mut self, node: &'static Node, parent: &'static Node) {
        node.serial.set(0);
        changes::note_closing(node);
        let counts = directory::close(node);
        parent.children.remove(node);
        node.name.set(None);
        if let Some(group) = node.group.get() {
            group.gauges.withdraw(&node.gauges);
            self.leave_group(group);
        }
        if let Some(heir) = node.heir.get() {
            let (history, survivors) = counts.split_off_survivors();
            parent.lock().add(&history);
            heir.lock().inherit(&survivors);
            transfer(parent, heir, (&survivors).into());
        } else {
            parent.lock().add(&counts);
        }
        PASSING.remove(node);
        self.open -= 1;
        if counts.weight() == 0 {
            if self.spare_count < MAX_SPARES {
                self.spare_count += 1;
                return self.spares.push(node);
            }
            slots::FREE.lock().give_back(node.id());
        }
        NODES.give_back(node);
    }

    /// The group named `part` under `parent`, which is a group or a lasting tag.
    fn join_group(&mut self, parent: &'static Node, part: &str) -> Option<&'static Node> {
        let known = self.find_passing(parent, part).next();
        if let Some(group) = known {
            if !group.try_retain() {
                *self.idle_place(group) = None;
                group.gauges.reset();
                group.retain();
            }
            return Some(group);
        }
        let name = SPACE.lock().text(&[self.name(parent), "/", part])?;
        let group = NODES.take()?;
        group.reset(TagId::NONE, parent, None);
        group.name.set(Some(name.into_raw()));
        PASSING.insert(group, parent, part);
        Some(group)
    }

    fn idle_place(&mut self, group: &Node) -> &mut Option<&'static Node> {
        &mut self.idle_groups[(group.hash.get() >> 60) as usize]
    }

    #[allow(unsafe_code)]
    fn leave_group(&mut self, group: &'static Node) {
        if !group.release() {
            return;
        }
        // A group is looked up by its parent's address. Only a lasting parent is sure to keep that
        // address.
        let may_idle = group.parent.get().is_some_and(Node::is_lasting);
        let unwanted = if may_idle { self.idle_place(group).replace(group) } else { Some(group) };
        let Some(group) = unwanted else { return };
        PASSING.remove(group);
        if let Some(name) = group.name.get() {
            group.name.set(None);
            // SAFETY: `join_group` left this reference in the link, which was cleared just now.
            drop(unsafe { SharedText::from_raw(name) });
        }
        NODES.give_back(group);
    }
}

#[cfg(all(test, target_os = "linux", not(nmt_portable), not(loom)))]
mod tests {
    use super::*;
    use crate::tracker::counting::apply;
    use crate::tracker::nodes::Counts;

    #[test]
    fn the_slots_of_closed_tags_go_back_and_their_ids_are_used_again() {
        const TAGS: u64 = 300_000;
        let parent = named("slots", Namer::Program).ok().unwrap();
        let metadata = || builtin::METADATA.lock().counts_without_shards().unwrap().own_committed;
        for round in 1..=2 {
            let leave_a_block = |_| {
                let node = transient(parent, "request").ok().unwrap();
                let id = node.id();
                apply(id, &Counts { allocations: 1, ..Counts::ZERO });
                release(node);
                id
            };
            let ids: Vec<TagId> = (0..TAGS).map(leave_a_block).collect();
            assert!(ids.iter().all(|id| id.bits() < TagId::FIRST_TRANSIENT + TAGS as u32 + 10_000));
            let (survivor, rest) = ids.split_last().unwrap();
            rest.iter().for_each(|id| apply(*id, &Counts { frees: 1, ..Counts::ZERO }));
            let before = metadata();
            while shrink_metadata() {}
            // Another test's slab may grow by 2.5 MiB meanwhile.
            assert!(metadata() + 10 * TAGS < before, "{} of {before} bytes are left", metadata());
            apply(*survivor, &Counts { frees: 1, ..Counts::ZERO });
            let counts = parent.lock().counts_without_shards().unwrap();
            assert_eq!((counts.allocations, counts.frees), (round * TAGS, round * TAGS));
        }
    }
}
