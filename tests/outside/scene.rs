//! A program to be read. It uses only nmt, since .ci/releases/processes builds it too.

use std::hint::black_box;
use std::io::{Read, Write};
use std::sync::Barrier;

use nmt::vm::Region;
use nmt::{Budget, Tag};

pub const MIB: usize = 1 << 20;

fn tag(name: &str) -> Tag {
    Tag::named(name).unwrap()
}

/// Holds memory of every kind, and then serves.
pub fn play() {
    let _huge = tag("db/cache").scope(|| black_box(vec![1u8; 40 * MIB]));
    let _large = tag("db/log").scope(|| black_box(vec![1u8; 3 * MIB]));
    let _small = tag("db/rows").scope(|| Vec::from_iter((0..8192).map(|_| vec![1u8; 1000])));
    let _few = tag("odd \"name\"/é").scope(|| Vec::from_iter((0..40).map(|_| vec![1u8; 3000])));
    tag("spike").scope(|| drop(black_box(vec![1u8; 2 * MIB])));
    let _charge = tag("gpu").charge(7777);

    let pool = Region::reserve(64 * MIB, &tag("pool")).unwrap();
    pool.commit(0..2 * MIB).unwrap();
    // SAFETY: that part of the region is committed.
    unsafe { pool.as_ptr().write_bytes(1, MIB) };

    let query = tag("query");
    query.set_budget(Budget::unlimited().soft(MIB as u64).hard(16 * MIB as u64));
    assert!(query.try_charge(1 << 30).is_err());
    nmt::set_budget(Budget::unlimited().fatal(1 << 40));
    let open = [1000, 2000].map(|size| {
        let request = query.transient("request").unwrap();
        (request.child("sort").unwrap().scope(|| black_box(vec![1u8; size])), request)
    });
    // Its block still carries the id of the closed tag.
    let _survivor = query.transient("closed").unwrap().scope(|| black_box(vec![1u8; 33 * MIB]));

    let handed_over = std::thread::spawn(|| tag("moved").scope(|| vec![vec![1u8; 100]; 500]));
    let mut handed_over = handed_over.join().unwrap();
    handed_over.truncate(100);
    static PARKED: Barrier = Barrier::new(4);
    for size in [10, 200, 5000] {
        std::thread::spawn(move || {
            let _held = tag("workers").scope(|| black_box(vec![1u8; size]));
            PARKED.wait();
            loop {
                std::thread::park();
            }
        });
    }
    PARKED.wait();
    serve(|| std::mem::forget(tag("leak").scope(|| black_box(vec![1u8; 5 * MIB]))));
    drop(open);
}

/// Prints `done`, and again after each byte that it has obeyed, until its input ends.
pub fn serve(mut act: impl FnMut()) {
    let (mut input, mut output) = (std::io::stdin().lock(), std::io::stdout().lock());
    loop {
        writeln!(output, "\ndone").unwrap();
        let mut command = [0];
        if input.read_exact(&mut command).is_err() {
            return;
        }
        match &command {
            b"a" => act(),
            b"m" => write!(output, "{}", nmt::report().prometheus()).unwrap(),
            b"r" => {
                for row in nmt::report().rows() {
                    writeln!(output, "{}\t{:?}\t{:?}", row.name(), row.own(), row.total()).unwrap();
                }
            }
            b"s" => {
                for row in nmt::resident().unwrap().rows() {
                    writeln!(output, "{}\t{}", row.name, row.resident_bytes).unwrap();
                }
            }
            _ => std::process::abort(),
        }
    }
}
