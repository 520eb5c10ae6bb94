//! Made-up words.

use std::collections::BTreeSet;

use fastrand::Rng;

/// `count` different words.
pub fn vocabulary(count: usize, rng: &mut Rng) -> Vec<String> {
    let mut words = BTreeSet::new();
    while words.len() < count {
        words.insert((0..rng.u32(3..13)).map(|_| rng.lowercase()).collect::<String>());
    }
    let mut words = Vec::from_iter(words);
    rng.shuffle(&mut words);
    words
}

/// An index below `count`. Each doubling is as likely as any other, which is roughly Zipf's law.
pub fn popular(count: usize, rng: &mut Rng) -> usize {
    ((count as f64).powf(rng.f64()) as usize).clamp(1, count) - 1
}
