//! `user` holds 8 MiB under `db`. `user wait` then waits for its input to end.
//! `user record FILE` records every kind of record and event, and dies of a fatal budget.

use std::hint::black_box;
use std::time::Duration;

use nmt::sampler::{Config, Recorder, Sampler};
use nmt::{Budget, Tag, code, events, vm};
use tracing_subscriber::layer::SubscriberExt;

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

static DB: Tag = Tag::new("db");
const MIB: usize = 1 << 20;

type Outcome = Result<(), Box<dyn std::error::Error>>;

fn main() -> Outcome {
    let arguments: Vec<String> = std::env::args().collect();
    if let [_, _, path] = &arguments[..] {
        return record(path);
    }
    let mut block = Vec::<u8>::new();
    let granted = DB.scope(|| nmt::fallible(|| black_box(&mut block).try_reserve_exact(8 * MIB)));
    println!("granted: {}, over budget: {}", granted.is_ok(), DB.over_budget());
    block.leak();
    if arguments.len() == 2 {
        std::io::read_to_string(std::io::stdin())?;
    }
    Ok(())
}

#[inline(never)]
fn fill(tag: &Tag, size: usize) -> Vec<u8> {
    tag.scope(|| black_box(vec![1; size]))
}

fn record(path: &str) -> Outcome {
    nmt::profile::start(MIB)?;
    let config = Config::new().interval(Duration::from_secs(3600)).events(events::Filter::all());
    let sampler = Sampler::start(config.record(Recorder::new(path)))?;

    let mut cache = fill(&DB.child("cache")?, 70 * MIB);
    cache.reserve_exact(70 * MIB);
    let mut keys = allocator_api2::vec::Vec::new_in(DB.allocator());
    keys.extend([1u64, 2, 3, 4]);
    let subscriber = tracing_subscriber::registry().with(nmt::TagLayer::new());
    let _rows: Vec<_> = tracing::subscriber::with_default(subscriber, || {
        let _span = tracing::trace_span!("query", nmt.tag = "db/\"größe\"").entered();
        assert_eq!(Tag::current().name(), "db/\"größe\"");
        (0..100).map(Box::new).collect()
    });
    let (jit, page) = (Tag::named("jit")?, vm::page_size());
    let mut region = vm::Region::reserve(16 * page, &jit)?;
    region.commit(0..8 * page)?;
    region.uncommit(6 * page..8 * page)?;
    region.retag(4 * page..6 * page, &DB)?;
    let start = region.as_ptr().addr();
    code::add(start, 64, "render", code::Kind::Function)?;
    code::relocate(start, start + 64)?;
    code::remove(start + 64)?;
    std::thread::spawn(|| drop(fill(&DB, 100))).join().unwrap();
    sampler.sample_now();

    drop(cache);
    nmt::trim();
    jit.set_budget(Budget::unlimited().soft(MIB as u64).hard(4 * MIB as u64));
    drop(jit.charge(2 * MIB as u64));
    let _outside = jit.charge(12_345);
    for (tag, size) in [(&jit, 8 * MIB), (&DB, 1 << 60)] {
        let ask = || black_box(&mut Vec::<u8>::new()).try_reserve_exact(size);
        assert!(tag.scope(|| nmt::fallible(ask)).is_err());
    }
    let request = DB.transient("request")?;
    let _body = fill(&request, 9 * MIB);
    std::thread::sleep(Duration::from_secs(1));
    sampler.sample_now();

    request.set_budget(Budget::unlimited().fatal(10 * MIB as u64));
    fill(&request, 2 * MIB);
    Err("the fatal budget did not abort".into())
}
