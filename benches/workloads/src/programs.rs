//! Real crates at work.

use std::collections::HashMap;
use std::hint::black_box;

use fastrand::Rng;
use rayon::prelude::*;
use regex::Regex;

use crate::tags::{Tags, rotate};

pub fn word(rng: &mut Rng) -> String {
    (0..rng.u32(3..14)).map(|_| rng.lowercase()).collect()
}

/// Parses this crate's own files, and keeps each pass's trees as a compiler would.
pub fn rust_source() -> u64 {
    const FILES: [&str; 6] = [
        include_str!("block.rs"),
        include_str!("json.rs"),
        include_str!("large.rs"),
        include_str!("programs.rs"),
        include_str!("small.rs"),
        include_str!("threads.rs"),
    ];
    let pass = |_| {
        let sources = FILES.iter().cycle().take(25 * FILES.len());
        let trees: Vec<syn::File> = sources.map(|text| syn::parse_file(text).unwrap()).collect();
        trees.iter().map(|tree| tree.items.len() as u64).sum::<u64>()
    };
    (0..4).map(pass).sum()
}

pub fn regexes() -> u64 {
    const PATTERNS: [&str; 6] = [
        r"[\w.+-]+@[\w-]+\.[a-z]{2,6}",
        r"(?<year>\d{4})-(?<month>\d{2})-(?<day>\d{2})",
        r"(?i)\b(error|warning|fatal|panic)\b.*",
        r"https?://[^/\s]+(/[^\s?#]*)?(\?[^\s#]*)?",
        r"(?:[0-9]{1,3}\.){3}[0-9]{1,3}(:[0-9]+)?",
        r"\p{Lu}\p{Ll}+ \p{Lu}\p{Ll}+",
    ];
    const LINE: &str = "2031-04-09 Warning: Ada Byron <ada@example.org> asked 192.0.2.7:443 for /";
    let mut rng = Rng::with_seed(7);
    let rule_set = |_| {
        let patterns = PATTERNS.iter().cycle().take(10 * PATTERNS.len());
        let rules: Vec<Regex> = patterns
            .map(|pattern| Regex::new(&format!("{pattern}|{}=", word(&mut rng))).unwrap())
            .collect();
        rules.iter().filter_map(|rule| rule.captures(LINE)).count() as u64
    };
    (0..9).map(rule_set).sum()
}

pub fn map<T: Tags>() -> u64 {
    let mut store = Store { entries: HashMap::new(), rng: Rng::with_seed(8) };
    rotate::<T>(230_000, || store.update(4))
}

struct Store {
    entries: HashMap<String, String>,
    rng: Rng,
}

impl Store {
    /// Sets, appends to or removes `count` random keys, and returns how many keys there are.
    #[inline(never)]
    fn update(&mut self, count: usize) -> u64 {
        for _ in 0..count {
            let key = format!("session:{}", self.rng.u32(..100_000));
            match self.rng.u32(..10) {
                0..5 => drop(self.entries.insert(key, "v".repeat(self.rng.usize(8..200)))),
                5..8 => self.entries.entry(key).or_default().push_str(";seen=again"),
                _ => drop(self.entries.remove(&key)),
            }
        }
        self.entries.len() as u64
    }
}

/// 64 connections, each of which spawns tasks 50 at a time and collects their answers.
pub fn tokio_tasks() -> u64 {
    async fn handle(request: String) -> Vec<String> {
        tokio::task::yield_now().await;
        request.split('/').map(str::to_uppercase).collect()
    }

    async fn connection(id: u32) -> u64 {
        let mut parts = 0;
        for wave in 0..120 {
            let tasks: Vec<_> = (0..50)
                .map(|item| tokio::spawn(handle(format!("users/{id}/carts/{wave}/{item}"))))
                .collect();
            for task in tasks {
                parts += task.await.unwrap().len() as u64;
            }
        }
        parts
    }

    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(4).build().unwrap();
    let connections: Vec<_> = (0..64).map(|id| runtime.spawn(connection(id))).collect();
    connections.into_iter().map(|connection| runtime.block_on(connection).unwrap()).sum()
}

pub fn rayon_index() -> u64 {
    type Index = HashMap<String, Vec<usize>>;

    fn index_shard(documents: &[(usize, String)]) -> Index {
        let mut index = Index::new();
        for (id, text) in documents {
            for word in text.split(' ') {
                index.entry(word.to_uppercase()).or_default().push(*id);
            }
        }
        index
    }

    fn merge(mut left: Index, right: Index) -> Index {
        for (word, ids) in right {
            left.entry(word).or_default().extend(ids);
        }
        left
    }

    let mut rng = Rng::with_seed(9);
    let words: Vec<String> = (0..20_000).map(|_| word(&mut rng)).collect();
    // Drawing the bound first makes early words common and late ones rare, as in real text.
    let mut pick = |_| {
        let bound = rng.usize(..words.len());
        words[rng.usize(..=bound)].as_str()
    };
    let documents: Vec<(usize, String)> =
        (0..4_000).map(|id| (id, (0..100).map(&mut pick).collect::<Vec<_>>().join(" "))).collect();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    let build = || documents.par_chunks(250).map(index_shard).reduce(Index::new, merge);
    (0..3).map(|_| black_box(pool.install(build)).len() as u64).sum()
}
