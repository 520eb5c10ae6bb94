//! Reads the tree of tags, and makes the report from it.
//!
//! Tags are listed from the tables that lead from ids to nodes, and not along the lists of children,
//! which a tag that closes would cut short.

use std::collections::{HashMap, HashSet};

use nmt_model::figures::census::{self, Tree};
use nmt_model::figures::{Budget, Counts, Limit, TagId, Usage};
use nmt_model::layout::Key;
use nmt_model::report::Report;
use nmt_model::report::collect::{ProcessFacts, Readings, TagFacts};
use nmt_model::text::printable;

use super::image::{Image, MISSING};
use super::memory::Record;
use super::root::Root;
use super::shards::{self, Own, Pass};
use super::slots;

/// The process comes first.
const BUILT_IN: [(Key, TagId); 7] = [
    (Key::Process, TagId::NONE),
    (Key::Untagged, TagId::UNTAGGED),
    (Key::Overflow, TagId::OVERFLOW),
    (Key::Nmt, TagId::NMT),
    (Key::Heap, TagId::HEAP),
    (Key::Metadata, TagId::METADATA),
    (Key::Readers, TagId::READERS),
];
const PROCESS: usize = 0;
const UNTAGGED: usize = 1;

// Each of these is well above what nmt allows.
const MAX_TAGS: usize = 1 << 18;
const MAX_NAME: usize = 1024;
const MAX_DEPTH: usize = 16;
const MAX_FORWARDS: usize = 1024;

/// How often a tag is read again because one of its children closed meanwhile.
const TRIES: usize = 8;

struct Tag {
    address: usize,
    /// The id as the process has it.
    id: u32,
    /// An id that means the same here: that of the built-in tag, or any lasting or transient one.
    kind: TagId,
    serial: u32,
    parent: usize,
    group: usize,
    text: usize,
    name: String,
    facts: TagFacts,
    peaks: Usage,
    children: Vec<usize>,
    pass: Pass,
    own: Own,
    /// Two passes have found the same counts, which are in `own`.
    is_at_rest: bool,
}

impl Tag {
    fn new(root: &Root, address: usize, kind: TagId, node: Record) -> Tag {
        let limits = node.inner(root[Key::NodeLimits]);
        let bytes = Limit::ALL.into_iter().zip(limits.words::<3>(root[Key::LimitsBytes]));
        Tag {
            address,
            id: node.u32(root[Key::NodeId]),
            kind,
            serial: node.u32(root[Key::NodeSerial]),
            parent: node.address(root[Key::NodeParent]),
            group: node.address(root[Key::NodeGroup]),
            text: node.address(root[Key::NodeName]),
            name: kind.builtin_name().into(),
            facts: TagFacts {
                is_lasting: !kind.is_transient(),
                is_unused: node.u8(root[Key::NodeUnused]) != 0,
                budget: bytes.fold(Budget::unlimited(), |it, (kind, bytes)| it.with(kind, bytes)),
                refusals: limits.u64(root[Key::LimitsRefusals]),
            },
            peaks: peaks(root, node),
            children: Vec::new(),
            pass: Pass::begin(root, node),
            own: Own::default(),
            is_at_rest: false,
        }
    }
}

/// The peaks that a node's gauges have reached, or that a reader has shown.
fn peaks(root: &Root, node: Record) -> Usage {
    let words = |key| node.inner(root[Key::NodeGauges]).words::<3>(root[key]);
    let (reached, shown, mut peaks) =
        (words(Key::GaugesPeaks), words(Key::GaugesShown), Usage::default());
    [peaks.peak_live_bytes, peaks.peak_committed_bytes, peaks.peak_charged_bytes] =
        std::array::from_fn(|index| reached[index].max(shown[index]));
    peaks
}

/// The tags that were open when they were listed. Each is known by its index.
pub(super) struct Tags {
    tags: Vec<Tag>,
    by_id: HashMap<u32, usize>,
    /// The parent of each transient id, or the heir of a closed one.
    parents: HashMap<u32, u32>,
    shard_lag: u64,
}

impl Tags {
    /// Gives nothing if the built-in tags are not there.
    pub fn read(image: &Image) -> Option<Tags> {
        let (root, mut tags) = (image.root, Vec::new());
        let mut list = |addresses: &[usize], kind: &dyn Fn(usize) -> TagId| {
            let addresses = &addresses[..addresses.len().min(MAX_TAGS - tags.len())];
            image.each(addresses, root[Key::NodeSize], |index, node| {
                tags.push(Tag::new(root, addresses[index], kind(index), node));
            })
        };
        list(&BUILT_IN.map(|(key, _)| root[key]), &|index| BUILT_IN[index].1).then_some(())?;
        // A transient tag's lasting parent is older than it, and so is in a list that is made later.
        let slots = slots::read(image);
        let lasting = list(&lasting_nodes(image), &|_| TagId::from_bits(TagId::FIRST_USER));
        if !(list(&slots.nodes, &|_| TagId::from_bits(TagId::FIRST_TRANSIENT)) && lasting) {
            image.note(MISSING);
        }
        tags.retain(|tag| tag.facts.is_lasting || tag.serial != 0);

        let shard_lag = root[Key::ShardLag] as u64;
        let mut tags = Tags { tags, by_id: HashMap::new(), parents: slots.parents, shard_lag };
        tags.read_names(image);
        tags.link(image);
        shards::finish(image, tags.tags.iter_mut().map(|tag| &mut tag.pass).collect());
        tags.find_those_at_rest(image);
        tags.count(image, PROCESS);
        Some(tags)
    }

    /// A name that cannot be read stays empty.
    fn read_names(&mut self, image: &Image) {
        let mut names = HashMap::new();
        for tag in &mut self.tags[BUILT_IN.len()..] {
            let name = names.entry(tag.text).or_insert_with(|| name_at(image, tag.text));
            tag.name = name.clone().unwrap_or_default();
        }
    }

    /// Makes the tree. It has no circle, since each tag has one parent and the process has none.
    fn link(&mut self, image: &Image) {
        let mut seen = HashSet::new();
        let mut by_parent = HashMap::<usize, Vec<usize>>::new();
        for (index, tag) in self.tags.iter().enumerate() {
            if seen.insert(tag.address) && !tag.name.is_empty() {
                by_parent.entry(tag.parent).or_default().push(index);
            }
        }
        let (mut level, mut lasting) = (vec![PROCESS], 1);
        for _ in 0..MAX_DEPTH {
            for index in std::mem::take(&mut level) {
                let children = by_parent.remove(&self.tags[index].address).unwrap_or_default();
                self.by_id.extend(children.iter().map(|child| (self.tags[*child].id, *child)));
                lasting += children.iter().filter(|it| self.tags[**it].facts.is_lasting).count();
                level.extend(&children);
                self.tags[index].children = children;
            }
        }
        // In a running process, a transient tag may be without a name or a parent because it has closed.
        let expected = self.tags.iter().filter(|tag| tag.facts.is_lasting).count();
        if lasting < expected || image.is_frozen() && self.by_id.len() + 1 < self.tags.len() {
            image.note(MISSING);
        }
    }

    /// Makes a second pass over all tags at once, which spares most of them a closer look.
    fn find_those_at_rest(&mut self, image: &Image) {
        if image.is_frozen() {
            return;
        }
        let (addresses, mut passes) =
            (Vec::from_iter(self.tags.iter().map(|it| it.address)), Vec::new());
        image.each_nearby(&addresses, image.root[Key::NodeSize], |index, node| {
            passes.push((index, Pass::begin(image.root, node)));
        });
        shards::finish(image, passes.iter_mut().map(|(_, pass)| pass).collect());
        for (index, later) in passes {
            // A transient child may yet close, and hand its counts up.
            let is_steady =
                self.tags[index].children.iter().all(|it| self.tags[*it].facts.is_lasting);
            let tag = &mut self.tags[index];
            if let Some(own) = tag.pass.at_rest(&later).filter(|_| is_steady) {
                (tag.own, tag.is_at_rest) = (own, true);
            }
        }
    }

    /// Reads the own counts of a subtree, children first.
    ///
    /// A tag that closes hands its counts to its parent. So a child counts only if it is still open
    /// after the parent has been read, and if it is not, the parent is read again.
    fn count(&mut self, image: &Image, index: usize) {
        let mut children = std::mem::take(&mut self.tags[index].children);
        self.drop_closed(image, &mut children);
        children.iter().for_each(|child| self.count(image, *child));
        for _ in 0..TRIES {
            let tag = &mut self.tags[index];
            if !tag.is_at_rest {
                tag.own = shards::read_until_stable(image, tag.address, &mut tag.pass);
            }
            if !self.drop_closed(image, &mut children) {
                break;
            }
        }
        self.tags[index].children = children;
    }

    /// Returns whether any had closed.
    fn drop_closed(&self, image: &Image, children: &mut Vec<usize>) -> bool {
        if image.is_frozen() {
            return false;
        }
        let before = children.len();
        let transient: Vec<_> =
            children.extract_if(.., |child| !self.tags[*child].facts.is_lasting).collect();
        let serial =
            |child: &usize| self.tags[*child].address.wrapping_add(image.root[Key::NodeSerial]);
        image.each(
            &Vec::from_iter(transient.iter().map(serial)),
            size_of::<u32>(),
            |index, now| {
                let child = transient[index];
                children.extend((now.u32(0) == self.tags[child].serial).then_some(child));
            },
        );
        children.len() < before
    }

    pub fn report(&self, image: &Image) -> Report {
        let root = image.root;
        let (mut readings, mut groups) = (Readings::default(), HashMap::new());
        let total = census::add_up(self, PROCESS, &mut |entry| {
            let tag = &self.tags[entry.node];
            if !tag.own.is_sure {
                image.note(
                    "a tag was in the middle of a change or is damaged, so its figures may be off",
                );
            }
            let group = groups.entry(tag.group).or_insert_with(|| {
                let node = image.read(tag.group, root[Key::NodeSize]);
                node.map(|node| peaks(root, Record(&node))).unwrap_or_default()
            });
            if entry.node != PROCESS {
                readings.add(entry, tag.facts, *group);
            }
        });
        readings.into_report(ProcessFacts {
            total,
            own: self.tags[PROCESS].facts,
            // Only the process itself can try which allocator is the global one.
            counts_heap: total.allocations > 0,
            ledger: Default::default(),
            outside_usage: image.word(root[Key::OutsideUsage]).unwrap_or(0),
            system_refusals: image.word(root[Key::SystemRefusals]).unwrap_or(0),
        })
    }

    /// The index of the tag that `id` counts for.
    fn heir(&self, id: u32) -> usize {
        let lineage = std::iter::successors(Some(id), |id| self.parents.get(id).copied());
        lineage.take(MAX_FORWARDS).find_map(|id| self.by_id.get(&id).copied()).unwrap_or(UNTAGGED)
    }

    /// The name of the tag that `id` counts for.
    pub fn name_of(&self, id: u32) -> &str {
        &self.tags[self.heir(id)].name
    }
}

impl Tree for Tags {
    type Node = usize;

    fn id(&self, node: usize) -> TagId {
        self.tags[node].kind
    }

    fn name(&self, node: usize) -> &str {
        &self.tags[node].name
    }

    fn children(&self, node: usize) -> impl Iterator<Item = usize> {
        self.tags[node].children.iter().copied()
    }

    fn show_peaks(&self, node: usize, usage: &mut Usage, _: u64) {
        usage.raise_peaks(&self.tags[node].peaks);
    }

    fn read(&self, node: usize) -> (Counts, u64) {
        let Own { counts, shards, .. } = self.tags[node].own;
        (counts, shards.saturating_mul(self.shard_lag))
    }
}

fn lasting_nodes(image: &Image) -> Vec<usize> {
    let links = |table| image.links(table, image.root[Key::BranchLinks]).into_iter().map(|it| it.1);
    links(image.root[Key::LastingTags]).flat_map(links).take(MAX_TAGS).collect()
}

fn name_at(image: &Image, text: usize) -> Option<String> {
    let field = |key| text.checked_add(image.root[key]).filter(|_| text != 0);
    let len = Record(&image.read(field(Key::TextLen)?, size_of::<u32>())?).u32(0) as usize;
    let start = image.word(field(Key::TextStart)?).filter(|_| len <= MAX_NAME)?;
    let bytes = image.read(start as usize, len)?;
    // A sound name stays as it is, so that it is the same as in the process's own report.
    let name = match String::from_utf8(bytes) {
        Ok(name) if !name.contains(char::is_control) => name,
        Ok(name) => printable(name.as_bytes()),
        Err(error) => printable(error.as_bytes()),
    };
    let is_sound = name.split('/').count() <= MAX_DEPTH && !name.split('/').any(str::is_empty);
    is_sound.then_some(name)
}
