//! Cranelift compiles `program.toy` into a region. Its functions then show by name in perf, in gdb
//! and in a heap profile, and the report shows their memory. docs/generated-code.md has the commands.
//!
//! It writes `jit-<pid>.dump` and `heap.folded` in the current folder.

mod compiler;

use std::error::Error;
use std::sync::Mutex;

use compiler::Compiler;
use nmt::Tag;
use nmt::code::{GdbJit, JitDump};

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

static OBJECTS: Tag = Tag::new("jit/objects");
static HEAP: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

extern "C" fn idle(_: u64) {}

extern "C" fn allocate(_: u64) {
    OBJECTS.scope(|| HEAP.lock().unwrap().push(vec![0; 64 << 10]));
}

fn main() -> Result<(), Box<dyn Error>> {
    let dump = JitDump::start_in(".")?;
    let _gdb = GdbJit::start()?;
    nmt::profile::start(64 << 10)?;

    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/program.toy");
    let mut compiler = Compiler::new(&[("idle", idle), ("allocate", allocate)])?;
    compiler.compile(file, include_str!("../program.toy"))?;
    compiler.run("toy_spin")?;
    compiler.run("toy_fill_table")?;

    std::fs::write("heap.folded", nmt::profile::folded()?)?;
    println!("{}", nmt::report());
    Ok(dump.flush()?)
}
