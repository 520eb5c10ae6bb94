//! The calls that the manual of 0.2.0 adds outside its examples. They have only to compile.

#![allow(dead_code, deprecated)]

use nmt::code::JitDump;
use nmt::resident::Cgroup;
use nmt::{Budget, HugePages, Tag};

type Outcome = Result<(), Box<dyn std::error::Error>>;

fn budgets(queries: &Tag, cache: &Tag) -> Outcome {
    let _: nmt::Reclaimer = cache.on_pressure(|_| {})?;
    for (query, usage) in queries.transient_children() {
        println!("{}", usage.charged_bytes);
        query.set_budget(Budget::unlimited().hard(0));
    }
    let _: Option<nmt::Overrun> = nmt::last_refusal();
    Ok(())
}

#[cfg(feature = "allocator-api2")]
fn collections(tag: &Tag) {
    allocator_api2_02::vec::Vec::new_in(tag.allocator()).push(1);
}

fn reports() {
    let report = nmt::report();
    let row = &report.rows()[0];
    let _: (Budget, Budget, Option<nmt::Transients>) =
        (report.budget(), row.budget(), row.transients());
}

fn resident(cgroup: Cgroup) -> Outcome {
    let _: [u64; 2] = [cgroup.usage_bytes, cgroup.limited_working_set_bytes];
    let _: String = nmt::Resident::prometheus(&nmt::resident()?);
    Ok(())
}

fn huge_pages() {
    [HugePages::Auto, HugePages::Always, HugePages::Never]
        .into_iter()
        .for_each(nmt::set_huge_pages);
}

fn generated_code() -> Outcome {
    let _dump = JitDump::start()?;
    #[cfg(feature = "gdb")]
    nmt::code::GdbJit::start()?.flush();
    Ok(())
}

fn sampling() -> Outcome {
    nmt::profile::start(512 << 10)?;
    nmt::profile::stop();
    Ok(())
}

#[cfg(feature = "profile")]
fn profiles() -> Outcome {
    std::fs::write("peak.pb.gz", nmt::profile::pprof_peak()?)?;
    println!("{}", nmt::profile::leaks()?);
    Ok(())
}

/// The manual's examples run as they were released. `unpack` in `../source.sh` makes these files.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../../target/releases/0.2.0/README.md")]
    mod readme {}
    #[doc = include_str!("../../../../target/releases/0.2.0/docs/budgets.md")]
    mod budgets {}
    #[doc = include_str!("../../../../target/releases/0.2.0/docs/events.md")]
    mod events {}
    #[doc = include_str!("../../../../target/releases/0.2.0/docs/generated-code.md")]
    mod generated_code {}
    #[doc = include_str!("../../../../target/releases/0.2.0/docs/memory.md")]
    mod memory {}
    #[doc = include_str!("../../../../target/releases/0.2.0/docs/metrics.md")]
    mod metrics {}
    #[doc = include_str!("../../../../target/releases/0.2.0/docs/profile.md")]
    mod profile {}
    #[doc = include_str!("../../../../target/releases/0.2.0/docs/recorder.md")]
    mod recorder {}
    #[doc = include_str!("../../../../target/releases/0.2.0/docs/reports.md")]
    mod reports {}
    #[doc = include_str!("../../../../target/releases/0.2.0/docs/resident.md")]
    mod resident {}
    #[doc = include_str!("../../../../target/releases/0.2.0/docs/sampler.md")]
    mod sampler {}
    #[doc = include_str!("../../../../target/releases/0.2.0/docs/tags.md")]
    mod tags {}
    #[doc = include_str!("../../../../target/releases/0.2.0/docs/virtual-memory.md")]
    mod virtual_memory {}
}
