//! A key-value store: redb.

use fastrand::Rng;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};
use tempfile::NamedTempFile;

const TABLE: TableDefinition<&str, &[u8]> = TableDefinition::new("profiles");
const KEYS: usize = 60_000;

fn key(number: usize) -> String {
    format!("user/{number:08}/profile")
}

/// Most values are a few hundred bytes, and one in 200 takes several pages.
fn value(seed: u64) -> Vec<u8> {
    let mut rng = Rng::with_seed(seed);
    let limit = if rng.u32(..200) == 0 { 20_000 } else { 400 };
    vec![rng.u8(..); rng.usize(20..limit)]
}

pub fn run() -> u64 {
    // The file is in memory, so that no commit waits for a disk.
    let file = NamedTempFile::new_in("/dev/shm").unwrap();
    let database = Database::builder().set_cache_size(64 << 20).create(file.path()).unwrap();
    let mut rng = Rng::with_seed(5);
    let mut seeds = vec![None; KEYS];
    let mut bytes = 0;
    for _ in 0..60 {
        write(&database, &mut seeds, &mut rng);
        bytes += read(&database, &seeds, &mut rng);
    }
    bytes
}

/// Commits one transaction, and notes the seed of each key's value.
fn write(database: &Database, seeds: &mut [Option<u64>], rng: &mut Rng) {
    let transaction = database.begin_write().unwrap();
    let mut table = transaction.open_table(TABLE).unwrap();
    for _ in 0..rng.u32(10..3_000) {
        let number = rng.usize(..KEYS);
        let seed = (rng.u32(..10) > 0).then(|| rng.u64(..));
        let old = match seed {
            Some(seed) => table.insert(&*key(number), &*value(seed)),
            None => table.remove(&*key(number)),
        };
        assert_eq!(old.unwrap().is_some(), seeds[number].is_some());
        seeds[number] = seed;
    }
    drop(table);
    transaction.commit().unwrap();
}

/// Gets and scans, and returns the bytes read.
fn read(database: &Database, seeds: &[Option<u64>], rng: &mut Rng) -> u64 {
    let table = database.begin_read().unwrap().open_table(TABLE).unwrap();
    let mut bytes = 0;
    for _ in 0..1_000 {
        let number = rng.usize(..KEYS);
        let found = table.get(&*key(number)).unwrap().map(|found| found.value().to_vec());
        assert_eq!(found, seeds[number].map(value));
        bytes += found.map_or(0, |found| found.len());
    }
    for _ in 0..20 {
        let first = rng.usize(..KEYS - 100);
        let (start, end) = (key(first), key(first + 100));
        let rows = table.range(&*start..&*end).unwrap();
        let found: Vec<_> = rows.map(|row| row.unwrap().1.value().to_vec()).collect();
        bytes += found.iter().map(Vec::len).sum::<usize>();
        assert!(seeds[first..][..100].iter().flatten().map(|&seed| value(seed)).eq(found));
    }
    bytes as u64
}
