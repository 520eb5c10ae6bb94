//! Runs one workload, and prints its figures for the benchmark's command.

pub mod process;

use std::cell::Cell;
use std::process::ExitCode;
use std::time::Instant;

use cpu_time::ProcessTime;

/// What decides where a workload is reported.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// A loop that does little but allocate.
    Synthetic,
    /// Real crates at work.
    Program,
    /// The workload with the same name less `-tags`, switching among the contender's tags.
    Tagged,
    /// A weak spot, raced apart from the others.
    Spot,
    /// A weak spot of `malloc` and `free`, raced among preloaded libraries.
    Preloaded,
    /// Not raced: a scenario uses it.
    Scenario,
}

/// A fixed amount of seeded work.
pub struct Workload {
    /// The argument that picks it.
    pub name: &'static str,
    /// Where it is reported.
    pub kind: Kind,
    /// Does the work, and returns a checksum, which must be equal on every allocator.
    pub run: fn() -> u64,
    /// One line for the list.
    pub about: &'static str,
}

thread_local! {
    static START: Cell<(Instant, ProcessTime)> = Cell::new((Instant::now(), ProcessTime::now()));
}

/// Leaves what the workload has done so far out of its time. Only its own thread may call this.
pub fn restart_clock() {
    START.set((Instant::now(), ProcessTime::now()));
}

/// The `main` of a contender.
///
/// With a workload's name as its argument it prints the seconds taken, the seconds of CPU time, the
/// peak RSS in bytes and the checksum. A second argument repeats the workload, to give a profiler
/// more to sample. With no argument it lists the workloads.
pub fn main(catalog: &[Workload]) -> ExitCode {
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
        restart_clock();
        let checksum = (workload.run)();
        let (start, cpu_start) = START.get();
        let seconds = start.elapsed().as_secs_f64();
        let cpu_seconds = cpu_start.elapsed().as_secs_f64();
        println!("{seconds:.6}\t{cpu_seconds:.6}\t{}\t{checksum}", process::peak_rss());
    }
    ExitCode::SUCCESS
}
