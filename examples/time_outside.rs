//! Times the `nmt` command on this process, while 100 threads hold blocks under 1,000 tags.
//!
//! ```sh
//! cargo build --release --features cli
//! cargo run --example time_outside -- target/release/nmt
//! ```

use std::process::{Command, Stdio};
use std::sync::Barrier;
use std::time::Instant;

use nmt::Tag;

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

const THREADS: usize = 100;
const TAGS: usize = 1000;
const RUNS: usize = 9;

fn time(nmt: &str, command: &str) {
    let run = |_| {
        let (began, pid) = (Instant::now(), std::process::id().to_string());
        let status = Command::new(nmt).args([command, &pid]).stdout(Stdio::null()).status();
        assert!(status.expect("cannot run the command").success());
        began.elapsed()
    };
    let mut times = Vec::from_iter((0..RUNS).map(run));
    times.sort();
    println!("  {command:8} median {:.1?}, best {:.1?}", times[RUNS / 2], times[0]);
}

fn main() -> Result<(), nmt::Error> {
    let nmt = std::env::args().nth(1).expect("give the path of the nmt command");
    let tags = (0..TAGS).map(|index| Tag::named(&format!("service/{}/{index}", index % 20)));
    let tags = tags.collect::<Result<Vec<_>, _>>()?;
    for per_thread in [10, 100, TAGS] {
        let gate = Barrier::new(THREADS + 1);
        std::thread::scope(|scope| {
            for thread in 0..THREADS {
                let mine = tags.iter().cycle().skip(thread * per_thread).take(per_thread);
                scope.spawn(|| {
                    let _held = Vec::from_iter(mine.map(|tag| tag.scope(|| vec![1u8; 64])));
                    gate.wait();
                    gate.wait();
                });
            }
            gate.wait();
            println!("each thread under {per_thread} tags:");
            // `metrics` reads the same figures as `summary`, without the RSS breakdown.
            ["metrics", "summary"].into_iter().for_each(|command| time(&nmt, command));
            gate.wait();
        });
    }
    Ok(())
}
