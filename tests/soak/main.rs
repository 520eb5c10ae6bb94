//! Many threads use everything at once. Contents and figures are verified throughout, and it ends at
//! the exact baseline with RSS flat.
//!
//! `SOAK_SECONDS=1800 cargo test --release --all-features --test soak` is a long run, and `SOAK_SEED`
//! varies it. There is no test harness, since its threads would move the baseline.

#[allow(dead_code, reason = "the tests use more of it")]
#[path = "../faults/block.rs"]
mod block;
#[cfg(all(feature = "malloc", target_os = "linux", not(nmt_portable)))]
mod c_calls;
#[path = "../common/sums.rs"]
mod sums;
mod watchers;
mod work;

use fastrand::Rng;
use nmt::{Report, Usage};
use std::sync::Barrier;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use watchers::Watchers;
use work::World;

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

const THREADS: u64 = 12;
const STEPS_PER_ROUND: usize = 2000;
const PHASES: u32 = 8;
const MIB: u64 = 1 << 20;

fn setting(name: &str, default: u64) -> u64 {
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{name} is not a number"));
    std::env::var(name).map_or(default, parse)
}

/// What the program holds, outside `nmt`.
fn held(report: &Report) -> [u64; 4] {
    let figures =
        |it: Usage| [it.live_bytes, it.live_blocks, it.mapped_reserved_bytes, it.external_bytes];
    let (total, own) = (figures(report.total()), figures(report.tag("nmt").unwrap()));
    std::array::from_fn(|index| total[index] - own[index])
}

/// Anonymous memory only, since code is paged in as it is first used.
fn rss() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
}

/// Runs rounds until the deadline. Between them the threads are parked with their caches full.
fn phase(world: &World, deadline: Instant, rng: &mut Rng) {
    let (gate, done) = (Barrier::new(THREADS as usize + 1), AtomicBool::new(false));
    let work = |mut rng: Rng| {
        while !done.load(Relaxed) {
            world.run(STEPS_PER_ROUND, &mut rng);
            #[cfg(all(feature = "malloc", target_os = "linux", not(nmt_portable)))]
            c_calls::run(&mut rng);
            gate.wait();
            gate.wait();
        }
    };
    std::thread::scope(|scope| {
        let seeds = (0..THREADS).map(|_| rng.fork());
        let threads: Vec<_> = seeds.map(|rng| scope.spawn(|| work(rng))).collect();
        while !done.load(Relaxed) {
            gate.wait();
            let report = nmt::report();
            sums::check(&report);
            world.check(&report);
            done.store(Instant::now() >= deadline, Relaxed);
            gate.wait();
        }
        // Unlike the end of the scope, this waits for their destructors.
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

fn soak(length: Duration, mut rng: Rng) {
    let (world, start) = (World::new(), Instant::now());
    let mut resting = [0; PHASES as usize];
    // The standard library allocates these once.
    std::thread::scope(|_| {
        println!("seconds  allocations  loaded RSS  resting RSS  metadata (KiB)")
    });
    let baseline = held(&nmt::report());
    for number in 1..=PHASES {
        let watchers = Watchers::start(number == 1 || length > Duration::from_secs(60));
        phase(&world, start + length * number / PHASES, &mut rng);
        watchers.stop();
        let loaded = rss();
        world.empty();
        #[cfg(all(feature = "malloc", target_os = "linux", not(nmt_portable)))]
        c_calls::empty();
        nmt::trim();

        let report = nmt::report();
        sums::check_at_rest(&report);
        world.check(&report);
        assert_eq!(held(&report), baseline, "\n{report:#}");
        assert_eq!(report.tag("soak").unwrap().reserved_bytes, 0, "\n{report:#}");
        assert!(report.rows().iter().all(|row| !row.is_transient()), "\n{report:#}");
        resting[number as usize - 1] = rss();
        println!(
            "{:7} {:12} {:11} {:12} {:9}",
            start.elapsed().as_secs(),
            world.allocations(),
            loaded >> 10,
            resting[number as usize - 1] >> 10,
            report.tag("nmt/metadata").unwrap().committed_bytes >> 10,
        );
    }
    // Metadata follows the most threads and ranges that there ever were, so it may still creep.
    let early = resting[..resting.len() / 2].iter().max().unwrap();
    assert!(resting[resting.len() - 1] <= early + 4 * MIB, "RSS grows: {resting:?}");
}

fn main() {
    let is_query = std::env::args().any(|it| it == "--list" || it == "--ignored");
    if is_query || cfg!(any(not(target_os = "linux"), nmt_portable)) {
        return eprintln!("the soak runs on the Linux back end, unless tests are only listed");
    }
    #[cfg(all(feature = "malloc", target_os = "linux", not(nmt_portable)))]
    c_calls::prepare();
    // Otherwise the other threads would wait for the failed one for ever.
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print(panic);
        std::process::abort();
    }));
    soak(Duration::from_secs(setting("SOAK_SECONDS", 4)), Rng::with_seed(setting("SOAK_SEED", 1)));
}
