//! Blocks that cross threads. Thread counts are fixed, so that every machine does the same work.

use std::hint::black_box;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::{mem, thread};

use fastrand::Rng;

use crate::block::Block;
use crate::small::{Pool, push_small};
use crate::tags::{Tags, rotate};

/// Runs `work` on each input, all at once on threads of their own, and sums what they return.
pub fn in_parallel<I: Send>(
    inputs: impl Iterator<Item = I>,
    work: impl Fn(I) -> u64 + Sync,
) -> u64 {
    let work = &work;
    thread::scope(|scope| {
        let threads: Vec<_> = inputs.map(|input| scope.spawn(move || work(input))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    })
}

/// Blocks travel in parcels this large, so that the channel's cost does not hide the allocator's.
const PARCEL: usize = 2_000;

pub fn pipeline<T: Tags>() -> u64 {
    in_parallel(0..2, |seed| {
        let (sender, receiver) = sync_channel(16);
        let consumer = thread::spawn(move || consume(receiver));
        let mut producer =
            Producer { parcel: Vec::with_capacity(PARCEL), rng: Rng::with_seed(seed), sender };
        let bytes = rotate::<T>(1_200_000, || producer.produce(4));
        drop(producer);
        bytes + consumer.join().unwrap()
    })
}

struct Producer {
    parcel: Vec<Block>,
    rng: Rng,
    sender: SyncSender<Vec<Block>>,
}

impl Producer {
    #[inline(never)]
    fn produce(&mut self, count: usize) -> u64 {
        let bytes = push_small(&mut self.parcel, count, &mut self.rng);
        if self.parcel.len() >= PARCEL {
            let full = mem::replace(&mut self.parcel, Vec::with_capacity(PARCEL));
            self.sender.send(full).unwrap();
        }
        bytes
    }
}

#[inline(never)]
fn consume(parcels: Receiver<Vec<Block>>) -> u64 {
    parcels.iter().map(|parcel| parcel.len() as u64).sum()
}

pub fn relay() -> u64 {
    in_parallel(0..4, |seed| {
        let mut pool = Pool::new(5_000, seed);
        (0..250).map(|_| in_parallel([&mut pool].into_iter(), |pool| pool.replace(5_000))).sum()
    })
}

pub fn crowd() -> u64 {
    const SLOTS: usize = 2_000;
    let markets: Vec<_> = (0..8).map(|seed| Mutex::new(Pool::new(SLOTS, seed))).collect();
    in_parallel(0..64, |seed| {
        let mut pool = Pool::new(SLOTS, seed);
        let mut bytes = 0;
        for market in markets.iter().cycle().skip(seed as usize).take(50) {
            bytes += pool.replace(SLOTS);
            pool.trade(&mut market.lock().unwrap());
            // Without this a thread could finish in a time slice or two, and few would overlap.
            thread::yield_now();
        }
        bytes
    })
}

/// Each thread frees one of several neighbouring blocks, then writes to blocks of that size. An
/// allocator that hands the freed block back has the threads fight over one cache line.
pub fn false_sharing() -> u64 {
    let neighbours: Vec<Box<u64>> = (0..4).map(Box::new).collect();
    in_parallel(neighbours.into_iter(), |neighbour| {
        drop(black_box(neighbour));
        let mut total = 0;
        for _ in 0..600_000 {
            let mut counter = Box::new(0_u64);
            for _ in 0..200 {
                *black_box(&mut *counter) += 1;
            }
            total += *counter;
        }
        total
    })
}
