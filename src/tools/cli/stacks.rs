//! Reads a pprof profile into a call tree, for the flame graph.

use std::collections::HashMap;
use std::io::Read;

use prost::Message;

/// A small file can unpack to any size, and repeat a deep location any number of times.
const MAX_UNPACKED_BYTES: u64 = 32 << 20;
const MAX_FRAMES: usize = 1 << 22;
const MAX_NODES: usize = 1 << 18;

/// The parts of `profile.proto` that a flame graph needs.
#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(bytes = "vec", repeated, tag = "6")]
    strings: Vec<Vec<u8>>,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
}

#[derive(Message)]
struct Sample {
    /// Innermost first.
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(uint64, tag = "1")]
    key: u64,
    #[prost(uint64, tag = "2")]
    text: u64,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "3")]
    address: u64,
    /// Inlined functions first.
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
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
        let mut unpacked = Vec::new();
        flate2::read::GzDecoder::new(pprof)
            .take(MAX_UNPACKED_BYTES)
            .read_to_end(&mut unpacked)
            .ok()?;
        let profile = Profile::decode(&unpacked[..]).ok()?;

        // Names are the profile's strings, and then the root's and the addresses that have none.
        let names =
            profile.strings.iter().map(|text| String::from_utf8_lossy(text).into()).collect();
        let mut tree = CallTree { names, ..CallTree::default() };
        let string =
            |index: u64| usize::try_from(index).ok().filter(|index| *index < profile.strings.len());
        let is = |index: u64, text: &str| {
            string(index).is_some_and(|index| profile.strings[index] == text.as_bytes())
        };
        let root = tree.add_name("all".into());
        tree.nodes.push(Call { name: root, ..Call::default() });

        let functions: HashMap<_, _> = profile
            .functions
            .iter()
            .filter_map(|function| Some((function.id, string(function.name)?)))
            .collect();
        let mut frames = HashMap::new();
        for location in &profile.locations {
            let mut names: Vec<_> = location
                .lines
                .iter()
                .rev()
                .filter_map(|line| functions.get(&line.function).copied())
                .collect();
            if names.is_empty() {
                names.push(tree.add_name(format!("{:#x}", location.address)));
            }
            frames.insert(location.id, names);
        }

        let columns = ["inuse_space", "alloc_space"]
            .map(|wanted| profile.sample_types.iter().position(|kind| is(kind.name, wanted)));
        let mut frames_left = MAX_FRAMES;
        for sample in &profile.samples {
            let value = |column: Option<usize>| u64::try_from(*sample.values.get(column?)?).ok();
            let bytes = columns.map(|column| value(column).unwrap_or(0));
            let tag = sample
                .labels
                .iter()
                .find(|label| is(label.key, "tag"))
                .and_then(|label| string(label.text));
            let stack =
                sample.locations.iter().rev().filter_map(|id| frames.get(id)).flatten().copied();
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
