//! Patterns of C programs. They run on the system allocator, so that each block is a call of
//! `malloc` and one of `free`, in whichever library is preloaded.

use std::sync::Mutex;
use std::sync::mpsc::sync_channel;
use std::{iter, mem, thread};

use fastrand::Rng;

use crate::block::Block;
use crate::spots::Table;
use crate::threads::in_parallel;

/// Two threads put parcels of blocks in one queue, from which two others take them.
pub fn handoff() -> u64 {
    let (sender, receiver) = sync_channel::<Vec<Block>>(100);
    let receiver = Mutex::new(receiver);
    let take = || receiver.lock().unwrap().recv().ok();
    thread::scope(|scope| {
        for sender in [sender.clone(), sender] {
            let parcel = |_| (0..4_096).map(|_| Block::new(64)).collect();
            scope.spawn(move || (0..2_500).map(parcel).try_for_each(|it| sender.send(it)).unwrap());
        }
        in_parallel(0..2, |_| iter::from_fn(take).map(|parcel| parcel.len() as u64).sum())
    })
}

/// Each generation of threads gets the blocks of the one before, dealt out anew.
pub fn servers() -> u64 {
    let (mut tables, mut rng) = ([0, 1].map(|seed| Table::new(5_000, seed)), Rng::with_seed(11));
    let generation = |_| {
        let [left, right] = &mut tables;
        let pairs = iter::zip(&mut left.slots, &mut right.slots);
        pairs.filter(|_| rng.bool()).for_each(|(left, right)| mem::swap(left, right));
        in_parallel(tables.iter_mut(), |table| table.replace(100_000))
    };
    (0..80).map(generation).sum()
}

/// Follows numbers of 80 bits to 1 by Collatz's rule, and counts the steps.
pub fn bignum() -> u64 {
    let mut rng = Rng::with_seed(12);
    let steps = |_| {
        let start = Number((0..5).map(|_| rng.u16(1..)).collect());
        let next = |number: &Number| match *number.0 {
            [1] => None,
            [low, ..] if low % 2 == 1 => {
                Some(number.plus(number).plus(number).plus(&Number::one()))
            }
            _ => Some(number.half()),
        };
        iter::successors(Some(start), next).count() as u64
    };
    (0..15_000).map(steps).sum()
}

/// Digits of 16 bits, lowest first. Every result is a new block.
struct Number(Vec<u16>);

impl Number {
    fn one() -> Number {
        Number(std::hint::black_box(vec![1]))
    }

    fn digit(&self, place: usize) -> u32 {
        self.0.get(place).map_or(0, |&digit| digit.into())
    }

    fn from_digits(len: usize, digit: impl FnMut(usize) -> u16) -> Number {
        let mut digits: Vec<u16> = (0..len).map(digit).collect();
        digits.pop_if(|highest| *highest == 0);
        Number(digits)
    }

    fn plus(&self, other: &Number) -> Number {
        let mut sum = 0;
        Number::from_digits(self.0.len().max(other.0.len()) + 1, |place| {
            sum = (sum >> 16) + self.digit(place) + other.digit(place);
            sum as u16
        })
    }

    fn half(&self) -> Number {
        let digit = |place| ((self.digit(place + 1) << 16 | self.digit(place)) >> 1) as u16;
        Number::from_digits(self.0.len(), digit)
    }
}
