//! One thread of the model: from bytes to calls.

use super::ledger::{Handle, Ledger};
use crate::block::Block;
use std::sync::{Arc, Mutex, MutexGuard};

/// The bytes of one operation.
pub const OPERATION: usize = 6;

/// A thread's blocks and the mailbox are bounded, and with them the memory that a script can take.
const MAX_BLOCKS: usize = 3000;
const MAX_BYTES: u64 = 1 << 30;

pub struct Shared {
    pub ledger: Mutex<Ledger>,
    /// The first is `untagged`.
    pub lasting: Vec<Arc<Handle>>,
    pub transients: Mutex<Vec<Arc<Handle>>>,
    /// Blocks on their way to another thread, each with its account in the ledger.
    pub mailbox: Mutex<Vec<(Block, usize)>>,
}

pub struct Worker<'a> {
    shared: &'a Shared,
    blocks: Vec<(Block, usize)>,
    entered: Vec<(nmt::Entered, Arc<Handle>)>,
}

/// Mostly small, often next to a power of two, and now and then past the largest run of an arena.
fn size(scale: u8, fine: usize) -> usize {
    let bits = match scale {
        0..150 => 3 + scale % 6,
        150..225 => 9 + scale % 5,
        225..248 => 14 + scale % 4,
        248..254 => 18 + scale % 4,
        254.. => 22 + (fine >> 4) as u8 % 5,
    };
    match fine % 8 {
        edge @ 0..3 => (1 << bits) + edge - 1,
        _ => 1 + ((fine << bits) >> 16),
    }
}

fn alignment(choice: u8) -> usize {
    1 << if choice < 232 { choice % 5 } else { choice - 232 }
}

fn pick<T>(from: &mut Vec<T>, choice: usize) -> Option<T> {
    (!from.is_empty()).then(|| from.swap_remove(choice % from.len()))
}

impl<'a> Worker<'a> {
    pub fn new(shared: &'a Shared) -> Worker<'a> {
        Worker { shared, blocks: Vec::new(), entered: Vec::new() }
    }

    pub fn run(&mut self, script: &[u8]) {
        for operation in script.as_chunks::<OPERATION>().0 {
            self.step(*operation);
        }
        assert_eq!(nmt::Tag::current(), self.current().tag);
    }

    fn step(&mut self, [kind, scale, low, high, a, b]: [u8; OPERATION]) {
        let (size, choice) = (size(scale, u16::from_le_bytes([low, high]).into()), usize::from(a));
        let any = choice << 8 | usize::from(b);
        match kind {
            0..70 => self.allocate(size, alignment(a), false, b),
            70..90 => self.allocate(size, alignment(a), true, b),
            // Enough of one size for a tag to earn spans of its own, and to fill them.
            90 => {
                let size = [16, 48, 128, 128, 1000, 12_000][size % 6];
                (0..3 * choice).for_each(|it| self.allocate(size - it % 8, 8, b < 64, b));
            }
            91..130 => self.reallocate(any, |_| size),
            130..140 => {
                self.reallocate(any, |old| (old + size).saturating_sub(size / 2 * (any % 4)))
            }
            140..143 => nmt::fallible(|| self.reallocate(any, |_| size)),
            143..146 => nmt::fallible(|| self.allocate(size, alignment(a), false, b)),
            146..200 => self.free(any),
            200..203 => (0..a).for_each(|_| self.free(self.blocks.len().saturating_sub(1))),
            203..210 => self.post(choice % 64),
            210..218 => self.collect(choice % 64, b < 128),
            218..228 => self.enter(self.shared.lasting[choice % self.shared.lasting.len()].clone()),
            228..234 => self.open_transient(choice, b),
            234..238 => self.enter_transient(choice),
            238..242 => drop(pick(&mut self.shared.transients.lock().unwrap(), choice)),
            242..255 => drop(self.entered.pop()),
            255 if a < 64 => nmt::trim(),
            255 => drop(nmt::report()),
        }
    }

    fn ledger(&self) -> MutexGuard<'a, Ledger> {
        self.shared.ledger.lock().unwrap()
    }

    fn current(&self) -> &Arc<Handle> {
        self.entered.last().map_or(&self.shared.lasting[0], |(_, handle)| handle)
    }

    fn allocate(&mut self, size: usize, align: usize, zeroed: bool, mark: u8) {
        if self.blocks.len() >= MAX_BLOCKS || self.ledger().live_bytes() > MAX_BYTES {
            return self.free(size);
        }
        let account = self.current().account;
        self.ledger().before(account, None, size);
        let block = Block::untouched(size, align, zeroed).expect("there is memory");
        assert!(!zeroed || block.holds(0..size.min(4 << 20), 0), "{size} bytes are not zeroed");
        self.ledger().after(account, 0, Some(&block));
        self.blocks.push((block.marked(mark), account));
    }

    fn reallocate(&mut self, choice: usize, new_size: impl Fn(usize) -> usize) {
        let Some((mut block, account)) = pick(&mut self.blocks, choice) else { return };
        let (old, mut ledger) = (block.size(), self.ledger());
        let size = if ledger.live_bytes() > MAX_BYTES { 1 } else { new_size(old).max(1) };
        ledger.before(account, Some(&block), size);
        drop(ledger);
        assert!(block.resize(size));
        self.ledger().after(account, old, Some(&block));
        self.blocks.push((block, account));
    }

    fn free(&mut self, choice: usize) {
        let Some((block, account)) = pick(&mut self.blocks, choice) else { return };
        let size = block.size();
        self.ledger().before(account, Some(&block), 0);
        drop(block);
        self.ledger().after(account, size, None);
    }

    fn post(&mut self, count: usize) {
        let mut mailbox = self.shared.mailbox.lock().unwrap();
        if mailbox.len() < MAX_BLOCKS {
            mailbox.extend(self.blocks.drain(self.blocks.len().saturating_sub(count)..));
        }
    }

    fn collect(&mut self, count: usize, free: bool) {
        for _ in 0..count {
            let Some(mail) = self.shared.mailbox.lock().unwrap().pop() else { return };
            self.blocks.push(mail);
            if free || self.blocks.len() > MAX_BLOCKS {
                self.free(self.blocks.len() - 1);
            }
        }
    }

    fn enter(&mut self, handle: Arc<Handle>) {
        if self.entered.len() == 6 {
            self.leave_tags();
        }
        self.entered.push((handle.tag.enter(), handle));
    }

    fn open_transient(&mut self, name: usize, sharing: u8) {
        if self.current().tag.name().split('/').count() < 6 {
            let handle = self.ledger().transient(self.current(), ["x", "y"][name % 2]);
            let mut transients = self.shared.transients.lock().unwrap();
            if sharing < 128 && transients.len() < 8 {
                transients.push(handle.clone());
            }
            drop(transients);
            self.enter(handle);
        }
    }

    fn enter_transient(&mut self, choice: usize) {
        let handle = self.shared.transients.lock().unwrap().get(choice % 8).cloned();
        handle.into_iter().for_each(|handle| self.enter(handle));
    }

    fn leave_tags(&mut self) {
        while self.entered.pop().is_some() {}
    }

    /// Leaves its blocks to the other threads.
    pub fn leave(mut self) {
        self.leave_tags();
        self.shared.mailbox.lock().unwrap().append(&mut self.blocks);
    }

    pub fn free_the_mail(mut self) {
        self.collect(usize::MAX, true);
    }
}
