//! `user` holds 8 MiB under `db`, with a budget and an open transient tag. `user wait` then allocates
//! until its input ends. `user record FILE` records all that 0.2.0 added to the format, and dies of a
//! fatal budget.

use std::hint::black_box;
use std::time::Duration;

use nmt::sampler::{Config, Recorder, Sampler};
use nmt::{Budget, Tag, code, vm};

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
    DB.set_budget(Budget::unlimited().soft(100 * MIB as u64));
    let request = DB.transient("request")?;
    let _held = fill(&request, 8 * MIB);
    println!("ready");
    if arguments.len() == 2 {
        let input = std::thread::spawn(|| std::io::read_to_string(std::io::stdin()));
        while !input.is_finished() {
            fill(&Tag::named("churn")?, 200_000);
            std::thread::sleep(Duration::from_millis(5));
        }
    }
    Ok(())
}

#[inline(never)]
fn fill(tag: &Tag, size: usize) -> Vec<u8> {
    tag.scope(|| black_box(vec![1; size]))
}

#[inline(never)]
fn spike() {
    DB.scope(|| black_box(vec![1u8; 90 * MIB]));
}

#[inline(never)]
fn leak() {
    DB.scope(|| black_box(vec![1u8; 32 << 10]).leak());
}

/// Allocates below a frame of generated code, which a recording stores with its name.
fn call_through_generated_code() -> Result<vm::Region, nmt::Error> {
    extern "C" fn called() {
        DB.scope(|| black_box(vec![1u8; 3 * MIB]).leak());
    }
    // On x86-64, this makes a frame and calls its argument.
    const CODE: [u8; 8] = [0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3];
    let (region, page) = (vm::Region::reserve(1, &Tag::named("jit")?)?, 0..vm::page_size());
    region.commit(page.clone())?;
    // SAFETY: the page is committed.
    unsafe { region.as_ptr().cast::<[u8; 8]>().write(CODE) };
    region.protect(page, vm::Protection::ReadExecute)?;
    code::add(region.as_ptr().addr(), CODE.len(), "jit_render", code::Kind::Function)?;
    // SAFETY: the code is executable, and has this type.
    let function: extern "C" fn(extern "C" fn()) = unsafe { std::mem::transmute(region.as_ptr()) };
    function(called);
    Ok(region)
}

fn record(path: &str) -> Outcome {
    nmt::profile::start(16 << 10)?;
    let config = Config::new().interval(Duration::from_secs(2));
    let sampler = Sampler::start(config.record(Recorder::new(path)))?;

    DB.set_budget(Budget::unlimited().soft(200 * MIB as u64).hard(300 * MIB as u64));
    let too_much = || black_box(&mut Vec::<u8>::new()).try_reserve_exact(400 * MIB);
    assert!(DB.scope(|| nmt::fallible(too_much)).is_err());
    spike();
    let _code = call_through_generated_code()?;
    let loader = std::thread::Builder::new().name("loader".into());
    let _cache = loader.spawn(|| fill(&DB.child("größe").unwrap(), 5 * MIB))?.join();
    let requests = [DB.transient("request")?, DB.transient("request")?];
    requests[1].set_budget(Budget::unlimited().fatal(10 * MIB as u64));
    let _bodies = [fill(&requests[0], MIB), fill(&requests[1], 9 * MIB)];
    for _ in 0..180 {
        leak();
        std::thread::sleep(Duration::from_millis(50));
    }
    sampler.sample_now();

    fill(&requests[1], 2 * MIB);
    Err("the fatal budget did not abort".into())
}
