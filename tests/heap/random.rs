//! The model, on seeded random scripts. `NMT_TEST_SEEDS=100..200` runs other seeds, or more.

use crate::block::Block;
use crate::child::alone;
use crate::model::{Model, OPERATION, THREADS, Turn};
use crate::tag;
use std::sync::Mutex;

fn check(rounds: usize, most_operations: usize) {
    let seeds = std::env::var("NMT_TEST_SEEDS").unwrap_or("0..2".into());
    let (first, end) = seeds.split_once("..").expect("NMT_TEST_SEEDS is a range");
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        eprintln!("seed {seed}");
        let (mut random, mut model) = (fastrand::Rng::with_seed(seed), Model::new());
        for _ in 0..rounds {
            let turn = |thread| {
                let mut script = vec![0; OPERATION * random.usize(..most_operations)];
                random.fill(&mut script);
                let then_exit = random.u8(..4) == 0;
                (random.u8(..5) > 0).then_some(Turn { thread, script, then_exit })
            };
            model.run((0..THREADS).filter_map(turn).collect());
        }
        model.finish();
    }
}

#[test]
fn long_turns_agree_with_the_ledger() {
    alone(|| check(10, 2000));
}

#[test]
fn short_turns_with_many_exits_agree_with_the_ledger() {
    alone(|| check(150, 60));
}

/// The ledger's lock keeps threads apart much of the time. Here only whole batches take a lock.
#[test]
fn local_frees_race_with_remote_frees_exits_and_trims() {
    const BATCH: usize = 600;
    alone(|| {
        let exchange = Mutex::new(Vec::new());
        let life = |seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            for _ in 0..4 {
                let _entered = tag(["untagged", "raced"][random.usize(..2)]).enter();
                let size = [128, 2000][random.usize(..2)];
                let pair = |_| (Block::new(size).marked(random.u8(..)), Block::new(size));
                let (mine, theirs): (Vec<_>, Vec<_>) = (0..BATCH / 2).map(pair).unzip();
                let received = std::mem::replace(&mut *exchange.lock().unwrap(), theirs);
                drop((mine, received));
                if random.u8(..8) == 0 {
                    nmt::trim();
                }
            }
        };
        let lives = |lane| {
            for seed in lane..lane + 25 {
                std::thread::scope(|scope| scope.spawn(|| life(seed)).join().unwrap());
            }
        };
        std::thread::scope(|scope| {
            [0, 25, 50, 75].map(|it| scope.spawn(move || lives(it))).map(drop)
        });
        drop(exchange);
        nmt::trim();
        let usages = ["untagged", "raced"].map(|name| tag(name).usage());
        assert_eq!(usages.map(|it| (it.live_bytes, it.committed_bytes)), [(0, 0); 2]);
        assert_eq!(usages[0].allocations + usages[1].allocations, 400 * BATCH as u64);
    });
}
