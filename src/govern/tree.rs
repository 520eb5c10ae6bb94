//! The tags that have limited futures or reclaimers, with their ancestors.
//!
//! Each branch sums up and ranks what is below it. Only the branches of tags that have changed are
//! brought up to date, so no decision looks at every tag.

use crate::tracker::budget::{self, Holder, Watch, Watched, Watcher};
use std::cmp::Reverse;
use std::ops::{Index, IndexMut};

/// Names a branch. It is used again once that is gone.
pub(super) type Key = u32;

/// Sorts descendants before their ancestors.
pub(super) type InnerFirst = (Reverse<u8>, Key);

struct Branch<T> {
    watched: Watched,
    parent: Option<Key>,
    depth: u8,
    children: u32,
    value: T,
}

pub(super) struct Tree<T> {
    watcher: Watcher,
    /// By key.
    branches: Vec<Option<Box<Branch<T>>>>,
    /// The watches of the keys that have no branch.
    spare: Vec<&'static Watch>,
}

impl<T: Default> Tree<T> {
    pub(super) const fn new(watcher: Watcher) -> Tree<T> {
        Tree { watcher, branches: Vec::new(), spare: Vec::new() }
    }

    pub(super) fn find(&self, holder: Holder<'_>) -> Option<Key> {
        holder.key(self.watcher)
    }

    /// The holder's branch, which is added with its ancestors if need be.
    pub(super) fn add(&mut self, holder: Holder<'_>) -> Key {
        if let Some(key) = self.find(holder) {
            return key;
        }
        let parent = holder.lineage().nth(1).map(|parent| self.add(parent));
        parent.inspect(|parent| self.branch_mut(*parent).children += 1);
        let watch = self.spare.pop().unwrap_or_else(|| {
            self.branches.push(None);
            Box::leak(Box::new(Watch::new(self.branches.len() as Key - 1)))
        });
        let (watched, depth) = (Watched::new(holder, self.watcher, watch), holder.depth());
        let branch = Branch { watched, parent, depth, children: 0, value: T::default() };
        self.branches[watch.key as usize] = Some(Box::new(branch));
        watch.key
    }

    /// Removes the branch and then each ancestor, for as long as they have no children and `may_go`.
    pub(super) fn prune(&mut self, key: Key, mut may_go: impl FnMut(InnerFirst, &T) -> bool) {
        let mut next = Some(key);
        while let Some(key) = next
            && let Some(branch) = self.branches[key as usize]
                .take_if(|it| it.children == 0 && may_go((Reverse(it.depth), key), &it.value))
        {
            next = branch.parent.inspect(|parent| self.branch_mut(*parent).children -= 1);
            self.spare.push(branch.watched.end());
        }
    }
}

impl<T> Tree<T> {
    /// The keys of the branches whose figure or budget has changed, or whose tag has closed.
    pub(super) fn changed(&self) -> Vec<Key> {
        let mut keys = Vec::new();
        budget::take_changes(self.watcher, |key| keys.push(key));
        keys
    }

    pub(super) fn has(&self, key: Key) -> bool {
        self.branches[key as usize].is_some()
    }

    pub(super) fn parent(&self, key: Key) -> Option<Key> {
        self.branch(key).parent
    }

    pub(super) fn inner_first(&self, key: Key) -> InnerFirst {
        (Reverse(self.branch(key).depth), key)
    }

    pub(super) fn watched(&self, key: Key) -> &Watched {
        &self.branch(key).watched
    }

    /// Runs `edit` on the branch and on each ancestor.
    pub(super) fn climb(&mut self, key: Key, mut edit: impl FnMut(&mut T)) {
        let mut next = Some(key);
        while let Some(branch) = next.map(|key| self.branch_mut(key)) {
            edit(&mut branch.value);
            next = branch.parent;
        }
    }

    fn branch(&self, key: Key) -> &Branch<T> {
        self.branches[key as usize].as_ref().expect("the key is that of a branch")
    }

    fn branch_mut(&mut self, key: Key) -> &mut Branch<T> {
        self.branches[key as usize].as_mut().expect("the key is that of a branch")
    }
}

impl<T> Index<Key> for Tree<T> {
    type Output = T;

    fn index(&self, key: Key) -> &T {
        &self.branch(key).value
    }
}

impl<T> IndexMut<Key> for Tree<T> {
    fn index_mut(&mut self, key: Key) -> &mut T {
        &mut self.branch_mut(key).value
    }
}
