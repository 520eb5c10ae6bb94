//! An HTTP service under load: hyper and tokio.

pub mod load;
mod plan;
mod server;

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use self::plan::{Plan, TIDE, TIDES};
use self::server::Server;

/// Serves as fast as it can, and returns the number of requests.
pub fn throughput() -> u64 {
    serve(Plan::Flood, || ())[0]
}

/// Prints the percentiles of latency under a steady load.
pub fn latency() {
    let [_, percentiles @ ..] = serve(Plan::Steady, || ());
    for (rank, micros) in ["50th", "99th", "99.9th"].into_iter().zip(percentiles) {
        println!("Latency, {rank} percentile, µs\t{micros}");
    }
}

/// Prints what RSS does while the load rises and falls.
pub fn tides() {
    const READINGS: usize = 100;
    let mut rss = Vec::with_capacity(TIDES * READINGS);
    serve(Plan::Tides, || {
        let (start, interval) = (Instant::now(), Duration::from_secs_f64(TIDE / READINGS as f64));
        for reading in 0..(TIDES * READINGS) as u32 {
            thread::sleep((start + reading * interval).saturating_duration_since(Instant::now()));
            rss.push(harness::process::rss() as f64 / f64::from(1 << 20));
        }
    });
    for (which, tide) in [("first", &rss[..READINGS]), ("last", &rss[rss.len() - READINGS..])] {
        let peak = tide.iter().copied().fold(0.0, f64::max);
        println!("RSS at the {which} tide's peak, MiB\t{peak}");
        println!("RSS at the end of its ebb, MiB\t{}", tide[READINGS - 1]);
    }
    println!("RSS on average, MiB\t{}", rss.iter().sum::<f64>() / rss.len() as f64);
}

/// Serves until the load generator has followed the plan, and returns the numbers that it printed.
fn serve(plan: Plan, meanwhile: impl FnOnce()) -> [u64; 4] {
    let server = Server::start();
    let mut load = Command::new(env::current_exe().unwrap());
    load.args(["load", plan.name(), &server.port.to_string()]).stdout(Stdio::piped());
    let load = load.spawn().unwrap();
    meanwhile();
    let output = load.wait_with_output().unwrap();
    assert!(output.status.success(), "the load generator failed");
    let text = String::from_utf8(output.stdout).unwrap();
    let numbers: Vec<u64> = text.split_whitespace().map(|word| word.parse().unwrap()).collect();
    numbers.try_into().unwrap()
}
