//! The stack that reserved each `Region`, found from any address within it.
//!
//! A range is filed under its level, the logarithm of its length rounded up, and the cell of that
//! size in which it starts. It can reach only into the next cell, so a lookup tries two for each
//! level in use.

#![cfg_attr(
    not(feature = "profile"),
    allow(dead_code, reason = "a map shows only stacks with names")
)]

use nmt_model::profile::stored::StackRef;

use super::table::{self, Table};

#[derive(Clone, Copy)]
struct Reservation {
    start: usize,
    len: usize,
    stack: StackRef,
}

impl Reservation {
    fn level(&self) -> u32 {
        self.len.next_power_of_two().ilog2()
    }

    fn hash(&self) -> u32 {
        hash(self.level(), self.start >> self.level())
    }
}

fn hash(level: u32, cell: usize) -> u32 {
    table::hash([level as usize, cell])
}

pub(in crate::profile) struct Regions {
    table: Table<Reservation>,
    /// The stacks that a map has shown.
    named: Table<(StackRef, &'static [String])>,
    /// One bit for each level that was ever used.
    levels: u64,
}

impl Regions {
    pub(super) const fn new() -> Regions {
        Regions { table: Table::new(), named: Table::new(), levels: 0 }
    }

    /// Without memory for it, the region goes without a stack.
    pub(in crate::profile) fn add(&mut self, start: usize, len: usize, stack: StackRef) {
        if len > 0 {
            let reservation = Reservation { start, len, stack };
            self.levels |= 1 << reservation.level();
            self.table.insert(reservation.hash(), reservation);
        }
    }

    /// Forgets a region, or a part that was split off from one.
    pub(in crate::profile) fn remove(&mut self, start: usize, len: usize) {
        let Some(whole) = self.holding(start) else { return };
        self.table.remove(whole.hash(), |other| other.start == whole.start);
        self.add(whole.start, start - whole.start, whole.stack);
        let end = start + len;
        self.add(end, (whole.start + whole.len).saturating_sub(end), whole.stack);
    }

    pub(in crate::profile) fn stack_at(&self, address: usize) -> Option<StackRef> {
        self.holding(address).map(|reservation| reservation.stack)
    }

    /// Every region has an index below this.
    pub(in crate::profile) fn extent(&self) -> u32 {
        self.table.extent()
    }

    pub(in crate::profile) fn ends(&self, index: u32) -> Option<[usize; 2]> {
        self.table.get(index).map(|it| [it.start, it.start + it.len])
    }

    pub(in crate::profile) fn names(&self, stack: StackRef) -> Option<&'static [String]> {
        let index = self.named.find(table::hash([stack.start as usize]), |it| it.0 == stack)?;
        Some(self.named.get(index)?.1)
    }

    pub(in crate::profile) fn keep_names(&mut self, stack: StackRef, names: &'static [String]) {
        self.named.insert(table::hash([stack.start as usize]), (stack, names));
    }

    fn holding(&self, address: usize) -> Option<Reservation> {
        let holds = |it: &Reservation| address.wrapping_sub(it.start) < it.len;
        let levels = (0..u64::BITS).filter(|level| self.levels >> level & 1 == 1);
        let mut hashes = levels.flat_map(|level| {
            let cell = address >> level;
            [hash(level, cell), hash(level, cell.wrapping_sub(1))]
        });
        self.table.get(hashes.find_map(|hash| self.table.find(hash, holds))?).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_list_of_every_address() {
        let mut random = fastrand::Rng::with_seed(3);
        let (mut regions, mut model) = (Regions::new(), [None; 512]);
        for serial in 0..2_000 {
            let start = random.usize(..model.len());
            let run = model[start..].iter().take_while(|&&it| it == model[start]).count();
            let len = random.usize(1..=run);
            let stack = model[start].is_none().then_some(StackRef { start: serial, len: 0 });
            match stack {
                Some(stack) => regions.add(start, len, stack),
                None => regions.remove(start, len),
            }
            model[start..start + len].fill(stack);
            assert!((0..model.len()).all(|address| regions.stack_at(address) == model[address]));
        }
    }
}
