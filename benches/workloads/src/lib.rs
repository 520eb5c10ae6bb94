//! The programs that every contender runs.
//!
//! Each does a fixed amount of seeded work and returns a checksum, which the race compares across
//! contenders. The loops that allocate are compiled here, once, so every allocator is called from
//! the same machine code, and none is inlined into it.

pub mod block;
mod catalog;
pub mod figure;
pub mod json;
mod large;
pub mod process;
mod programs;
pub mod small;
mod spots;
mod tags;
mod threads;

use std::process::ExitCode;
use std::time::Instant;

pub use tags::{NoTags, TAG_COUNT, Tags};

/// The `main` of a contender.
///
/// With a workload's name as its argument it prints the seconds taken, the seconds of CPU time, the
/// peak RSS in bytes and the checksum. A second argument repeats the workload, to give a profiler
/// more to sample. With no argument it lists the workloads.
pub fn main<T: Tags>() -> ExitCode {
    let catalog = catalog::all::<T>();
    let mut args = std::env::args().skip(1);
    let Some(name) = args.next() else {
        for workload in catalog {
            println!("{}\t{:?}\t{}", workload.name, workload.kind, workload.about);
        }
        return ExitCode::SUCCESS;
    };
    let Some(workload) = catalog.iter().find(|workload| workload.name == name) else {
        eprintln!("no workload is called {name:?}; run without arguments for the list");
        return ExitCode::FAILURE;
    };
    let Ok(repeats) = args.next().map_or(Ok(1), |text| text.parse::<u32>()) else {
        eprintln!("the second argument is the number of times to run the workload");
        return ExitCode::FAILURE;
    };
    for _ in 0..repeats {
        let (start, cpu_start) = (Instant::now(), cpu_time::ProcessTime::now());
        let checksum = (workload.run)();
        let seconds = start.elapsed().as_secs_f64();
        let cpu_seconds = cpu_start.elapsed().as_secs_f64();
        println!("{seconds:.6}\t{cpu_seconds:.6}\t{}\t{checksum}", process::peak_rss());
    }
    ExitCode::SUCCESS
}
