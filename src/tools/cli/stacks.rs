//! Reads a pprof profile into a call tree for the flame graph, or into a sum for each tag.

use std::collections::HashMap;
use std::io::Read;

use prost::Message;

use crate::readers::pprof::{Profile, Sample};

/// A small file can unpack to any size, and repeat a deep location any number of times.
const MAX_UNPACKED_BYTES: u64 = 32 << 20;
const MAX_FRAMES: usize = 1 << 22;
const MAX_NODES: usize = 1 << 18;

fn decode(pprof: &[u8]) -> Option<Profile> {
    let mut unpacked = Vec::new();
    flate2::read::GzDecoder::new(pprof).take(MAX_UNPACKED_BYTES).read_to_end(&mut unpacked).ok()?;
    Profile::decode(&unpacked[..]).ok()
}

fn text(profile: &Profile, index: i64) -> Option<&str> {
    Some(profile.string_table.get(usize::try_from(index).ok()?)?)
}

/// Where among a sample's values the one with this name is.
fn column(profile: &Profile, name: &str) -> Option<usize> {
    profile.sample_type.iter().position(|kind| text(profile, kind.kind) == Some(name))
}

fn value(sample: &Sample, column: Option<usize>) -> u64 {
    column.and_then(|column| u64::try_from(*sample.value.get(column)?).ok()).unwrap_or(0)
}

/// The index of the name of the sample's tag among the profile's strings.
fn tag_of(profile: &Profile, sample: &Sample) -> Option<usize> {
    let label = sample.label.iter().find(|label| text(profile, label.key) == Some("tag"))?;
    usize::try_from(label.text).ok().filter(|index| *index < profile.string_table.len())
}

/// The estimated bytes in use. A profile that cannot be read has none.
pub(super) fn in_use_by_tag(pprof: &[u8]) -> HashMap<String, u64> {
    let profile = decode(pprof).unwrap_or_default();
    let in_use = column(&profile, "inuse_space");
    let mut sums = HashMap::<usize, u64>::new();
    for sample in &profile.sample {
        if let Some(tag) = tag_of(&profile, sample) {
            let sum = sums.entry(tag).or_default();
            *sum = sum.saturating_add(value(sample, in_use));
        }
    }
    sums.into_iter().map(|(tag, bytes)| (profile.string_table[tag].clone(), bytes)).collect()
}

/// Stacks merged from the outermost frame inwards, under a first level of tags.
#[derive(Default)]
pub(super) struct CallTree {
    pub names: Vec<String>,
    /// The root is first, and a node comes after its parent.
    pub nodes: Vec<Call>,
    children: HashMap<(usize, usize), usize>,
}

#[derive(Default)]
pub(super) struct Call {
    pub parent: usize,
    /// An index into the names.
    pub name: usize,
    /// Bytes in use, and bytes ever allocated, with callees.
    pub bytes: [u64; 2],
}

impl CallTree {
    /// Gives `None` for what is not a gzipped profile, or is too large to draw.
    pub fn read(pprof: &[u8]) -> Option<CallTree> {
        let profile = decode(pprof)?;

        // Names are the profile's strings, and then the root's and the addresses that have none.
        let names = profile.string_table.clone();
        let mut tree = CallTree { names, ..CallTree::default() };
        let string = |index: i64| {
            usize::try_from(index).ok().filter(|index| *index < profile.string_table.len())
        };
        let root = tree.add_name("all".into());
        tree.nodes.push(Call { name: root, ..Call::default() });

        let functions: HashMap<_, _> = profile
            .function
            .iter()
            .filter_map(|function| Some((function.id, string(function.name)?)))
            .collect();
        let mut frames = HashMap::new();
        for location in &profile.location {
            let mut names: Vec<_> = location
                .line
                .iter()
                .rev()
                .filter_map(|line| functions.get(&line.function_id).copied())
                .collect();
            if names.is_empty() {
                names.push(tree.add_name(format!("{:#x}", location.address)));
            }
            frames.insert(location.id, names);
        }

        let columns = ["inuse_space", "alloc_space"].map(|name| column(&profile, name));
        let mut frames_left = MAX_FRAMES;
        for sample in &profile.sample {
            let bytes = columns.map(|column| value(sample, column));
            let tag = tag_of(&profile, sample);
            let stack =
                sample.location_id.iter().rev().filter_map(|id| frames.get(id)).flatten().copied();
            let mut node = tree.count(0, bytes);
            for name in tag.into_iter().chain(stack) {
                frames_left =
                    frames_left.checked_sub(1).filter(|_| tree.nodes.len() < MAX_NODES)?;
                let child = tree.child(node, name);
                node = tree.count(child, bytes);
            }
        }
        Some(tree)
    }

    fn add_name(&mut self, name: String) -> usize {
        self.names.push(name);
        self.names.len() - 1
    }

    fn child(&mut self, parent: usize, name: usize) -> usize {
        *self.children.entry((parent, name)).or_insert_with(|| {
            self.nodes.push(Call { parent, name, bytes: [0; 2] });
            self.nodes.len() - 1
        })
    }

    fn count(&mut self, node: usize, bytes: [u64; 2]) -> usize {
        for (sum, bytes) in self.nodes[node].bytes.iter_mut().zip(bytes) {
            *sum = sum.saturating_add(bytes);
        }
        node
    }
}
