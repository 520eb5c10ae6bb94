//! Pairs the rows of two moments by name. Every diff is made of these.

use std::collections::BTreeMap;

use crate::figures::{Figure, Usage};

#[derive(Clone, Copy, Default)]
pub struct Change<'a, T = Usage> {
    pub name: &'a str,
    pub before: T,
    pub after: T,
}

/// They are in the order of their names. A row that only one side has counts as zero in the other.
pub fn changes<'a, T: Default>(
    before: impl IntoIterator<Item = (&'a str, T)>,
    after: impl IntoIterator<Item = (&'a str, T)>,
) -> Vec<Change<'a, T>> {
    let mut pairs = BTreeMap::<&str, (T, T)>::new();
    before.into_iter().for_each(|(name, value)| pairs.entry(name).or_default().0 = value);
    after.into_iter().for_each(|(name, value)| pairs.entry(name).or_default().1 = value);
    pairs.into_iter().map(|(name, (before, after))| Change { name, before, after }).collect()
}

impl<'a> Change<'a> {
    pub fn of(&self, figure: Figure) -> Change<'a, u64> {
        Change { name: self.name, before: self.before[figure], after: self.after[figure] }
    }
}

impl Change<'_, u64> {
    pub fn growth(&self) -> i128 {
        i128::from(self.after) - i128::from(self.before)
    }
}
