//! A hash table that is usable inside the allocator.
//!
//! It uses linear hashing: an insertion splits at most one chain, so no allocation ever waits for
//! a whole table to be rehashed, and no old array needs freeing.

use super::paged_vec::PagedVec;

/// The end of a chain.
const END: u32 = u32::MAX;

#[derive(Clone, Copy)]
#[repr(C)]
struct Node<T> {
    value: T,
    is_used: bool,
    hash: u32,
    /// The next node in its chain or, once the value is gone, in the free list.
    next: u32,
}

/// An entry keeps its index until it is removed. To other processes it is an array of nodes, each of
/// which starts with its value.
#[repr(C)]
pub(in crate::profile) struct Table<T: 'static> {
    nodes: PagedVec<Node<T>>,
    chains: PagedVec<u32>,
    free: u32,
}

/// Mixes addresses and indices, whose low bits say little.
pub(super) fn hash(words: impl IntoIterator<Item = usize>) -> u32 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let mix = |state: u64, word: u64| {
        let product = u128::from(state ^ word) * u128::from(GOLDEN_RATIO);
        product as u64 ^ (product >> 64) as u64
    };
    let state = words.into_iter().fold(0, |state, word| mix(state, word as u64));
    mix(state, 0) as u32
}

impl<T: Copy> Table<T> {
    pub(super) const NODE_SIZE: usize = size_of::<Node<T>>();
    pub(super) const IS_USED_OFFSET: usize = memoffset::offset_of!(Node<T>, is_used);

    pub(super) const fn new() -> Table<T> {
        Table { nodes: PagedVec::new(), chains: PagedVec::new(), free: END }
    }

    /// The most entries that the table has held at once. Every index is below it.
    pub(in crate::profile) fn extent(&self) -> u32 {
        self.nodes.len()
    }

    /// The entry at an index below [`extent`](Self::extent), unless that place is free.
    pub(in crate::profile) fn get(&self, index: u32) -> Option<&T> {
        Some(&self.nodes[index]).filter(|node| node.is_used).map(|node| &node.value)
    }

    pub(super) fn get_mut(&mut self, index: u32) -> Option<&mut T> {
        Some(&mut self.nodes[index]).filter(|node| node.is_used).map(|node| &mut node.value)
    }

    pub(super) fn find(&self, hash: u32, matches: impl Fn(&T) -> bool) -> Option<u32> {
        let mut at = self.chains[self.chain_of(hash)?];
        while at != END {
            let node = &self.nodes[at];
            if node.hash == hash && matches(&node.value) {
                return Some(at);
            }
            at = node.next;
        }
        None
    }

    /// Fails only for lack of memory.
    pub(super) fn insert(&mut self, hash: u32, value: T) -> Option<u32> {
        let node = Node { hash, next: END, value, is_used: true };
        let at = if self.free == END {
            self.add_chain()?;
            self.nodes.push(node)?
        } else {
            let at = self.free;
            self.free = std::mem::replace(&mut self.nodes[at], node).next;
            at
        };
        self.link(at)?;
        Some(at)
    }

    pub(super) fn remove(&mut self, hash: u32, matches: impl Fn(&T) -> bool) -> Option<T> {
        let at = self.find(hash, matches)?;
        let chain = self.chain_of(hash)?;
        let after = std::mem::replace(&mut self.nodes[at].next, self.free);
        self.free = at;
        let mut link = &mut self.chains[chain];
        while *link != at {
            let next = *link;
            link = &mut self.nodes[next].next;
        }
        *link = after;
        self.nodes[at].is_used = false;
        Some(self.nodes[at].value)
    }

    /// A hash picks its chain by as many low bits as there are chains for.
    fn chain_of(&self, hash: u32) -> Option<u32> {
        let count = self.chains.len();
        let half = 1 << count.checked_ilog2()?;
        let chain = hash & (half | (half - 1));
        Some(if chain < count { chain } else { chain - half })
    }

    fn link(&mut self, at: u32) -> Option<()> {
        let chain = self.chain_of(self.nodes[at].hash)?;
        self.nodes[at].next = std::mem::replace(&mut self.chains[chain], at);
        Some(())
    }

    /// Adds a chain. Its entries come from the chain whose index is the same without its top bit.
    fn add_chain(&mut self) -> Option<()> {
        let new = self.chains.push(END)?;
        if let Some(top_bit) = new.checked_ilog2() {
            let mut at = std::mem::replace(&mut self.chains[new - (1 << top_bit)], END);
            while at != END {
                let next = self.nodes[at].next;
                self.link(at)?;
                at = next;
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn check_against_a_set(seed: u64, hash_of: impl Fn(usize) -> u32) {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut table, mut model, mut most) = (Table::new(), BTreeSet::new(), 0);
        for _ in 0..20_000 {
            let key = random.usize(..2_000);
            let same = |other: &usize| *other == key;
            assert_eq!(table.find(hash_of(key), same).is_some(), model.contains(&key));
            if random.u8(..3) == 0 {
                assert_eq!(table.remove(hash_of(key), same), model.take(&key));
            } else if model.insert(key) {
                let index = table.insert(hash_of(key), key).unwrap();
                assert_eq!(table.get(index), Some(&key));
            }
            most = most.max(model.len());
        }
        let held = (0..table.extent()).filter_map(|index| table.get(index).copied());
        assert_eq!(held.collect::<BTreeSet<_>>(), model);
        assert_eq!(table.extent() as usize, most, "freed places are reused");
    }

    #[test]
    fn behaves_as_a_set() {
        check_against_a_set(1, |key| hash([key]));
        check_against_a_set(2, |key| key as u32 % 37);
    }

    #[test]
    fn aligned_addresses_spread_over_the_chains() {
        for shift in [4, 12, 16, 21, 30] {
            let address = |n: usize| 0x7f00_0000_0000 + (n << shift);
            let chains: BTreeSet<_> = (0..4096).map(|n| hash([address(n)]) % 4096).collect();
            assert!(chains.len() > 2048, "{} chains at 2^{shift}", chains.len());
        }
    }
}
