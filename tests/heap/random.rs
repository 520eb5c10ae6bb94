//! The model, on seeded random scripts. `NMT_TEST_SEEDS=100..200` runs other seeds, or more.

use crate::child::isolated;
use crate::model::{Model, OPERATION, THREADS, Turn};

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
    isolated(|| check(10, 2000));
}

#[test]
fn short_turns_with_many_exits_agree_with_the_ledger() {
    isolated(|| check(150, 60));
}
