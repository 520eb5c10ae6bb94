//! Finding a node by its parent and the last part of its name.

use crate::os::Link;
use crate::tracker::nodes::Node;

const BUCKETS: usize = 1 << 12;

/// It is written under the registry's lock.
pub(super) struct Table([Link<Node>; BUCKETS]);

impl Table {
    pub(super) const fn new() -> Table {
        Table([const { Link::none() }; BUCKETS])
    }

    fn bucket(&self, hash: u64) -> &Link<Node> {
        &self.0[(hash >> (64 - BUCKETS.ilog2())) as usize]
    }

    /// The nodes under `parent` whose whole name, as `name` reads it, ends in `part`.
    pub(super) fn find<'a>(
        &self,
        parent: &Node,
        part: &str,
        name: impl Fn(&'static Node) -> &'a str,
    ) -> impl Iterator<Item = &'static Node> {
        let hash = hash(parent, part);
        self.bucket(hash).iter(|node| &node.next_in_bucket).filter(move |node| {
            node.hash.get() == hash
                && node.parent.get().is_some_and(|it| it.is(parent))
                && name(node)
                    .strip_suffix(part)
                    .is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
        })
    }

    pub(super) fn insert(&self, node: &'static Node, parent: &Node, part: &str) {
        node.hash.set(hash(parent, part));
        self.bucket(node.hash.get()).push(node, |node| &node.next_in_bucket);
    }

    pub(super) fn remove(&self, node: &Node) {
        if node.hash.get() != 0 {
            self.bucket(node.hash.get()).remove(node, |node| &node.next_in_bucket);
            node.hash.set(0);
        }
    }
}

/// It is never zero. The parent's address, which the system randomises, is the seed.
fn hash(parent: &Node, part: &str) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let seed = (std::ptr::from_ref(parent).addr() as u64).wrapping_mul(ODD);
    part.bytes().fold(seed, |hash, byte| (hash.rotate_left(23) ^ u64::from(byte)).wrapping_mul(ODD))
        | 1
}
