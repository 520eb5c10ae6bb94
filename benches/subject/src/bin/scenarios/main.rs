//! Measures nmt in the scenario that is named, or lists the scenarios.
//!
//! The benchmark's `scenarios` command runs each in a process of its own and judges the figures.

mod figure;
mod limits;
mod ranges;
mod reports;
mod reuse;
mod spike;
mod tags;
mod tenants;

use std::process::ExitCode;

use crate::spike::{Owner, Share};

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

#[rustfmt::skip]
const SCENARIOS: &[(&str, fn(), &str)] = &[
    ("report-cost", reports::cost, "report() with 100 tags and 16 threads, at 40 MiB and at 4 GiB"),
    ("report-stalls", reports::stalls, "a thread allocates while another takes reports"),
    ("report-length", reports::length, "the text report with 5,000 tags"),
    ("spike", || spike::run(Share::All, Owner::Sleeps), "a thread frees its 1 GiB of small blocks and sleeps"),
    ("spike-shuffled", || spike::run(Share::AllShuffled, Owner::Sleeps), "it frees them in random order"),
    ("spike-exited", || spike::run(Share::All, Owner::Exits), "it frees them and exits"),
    ("spike-half-asleep", || spike::run(Share::Half, Owner::Sleeps), "it frees half and sleeps; another frees the rest"),
    ("spike-half-exited", || spike::run(Share::Half, Owner::Exits), "it frees half and exits; another frees the rest"),
    ("spike-remote-asleep", || spike::run(Share::None, Owner::Sleeps), "it sleeps; another frees them all"),
    ("spike-remote-exited", || spike::run(Share::None, Owner::Exits), "it exits; another frees them all"),
    ("cycle-small", || reuse::cycle(200), "page faults when 256 MiB of 200-byte blocks are cycled"),
    ("cycle-large", || reuse::cycle(1 << 20), "the same with 1 MiB blocks"),
    ("cycle-huge", || reuse::cycle(64 << 20), "the same with 64 MiB blocks"),
    ("reuse-classes", reuse::across_classes, "memory freed in one size class serves the next"),
    ("reuse-tags", reuse::across_tags, "memory freed in one tag serves the next"),
    ("steady", reuse::steady, "RSS over a long run of 4 threads and 16 tags"),
    ("one-tag", tags::one_tag, "4 threads keep 20,000 small blocks each under one tag"),
    ("many-tags", tags::many_tags, "the same blocks under 1,000 tags"),
    ("transient", tags::transient, "a million transient tags, outlived by some blocks"),
    ("survivors", tags::survivors, "100,000 requests each leave one block behind"),
    ("requests", tags::requests, "the time of a request loop with a transient tag per request"),
    ("fallible", limits::far_away, "the time inside `fallible`, `reclaiming` and `limited`, far from the limit"),
    ("tenants", tenants::run, "refusing, reclaiming and ending a future under a limit on 1,000 and 10,000 tenants"),
    ("short-threads", tags::short_threads, "100,000 short-lived threads"),
    ("ranges", ranges::run, "100,000 and a million recorded ranges"),
];

fn main() -> ExitCode {
    let Some(wanted) = std::env::args().nth(1) else {
        for (name, _, about) in SCENARIOS {
            println!("{name}\t{about}");
        }
        return ExitCode::SUCCESS;
    };
    let Some((_, run, _)) = SCENARIOS.iter().find(|(name, ..)| *name == wanted) else {
        eprintln!("no scenario is called {wanted:?}; run without arguments for the list");
        return ExitCode::FAILURE;
    };
    run();
    ExitCode::SUCCESS
}
