//! The calls that the manual of 0.1.0 names outside its examples. They have only to compile.

#![allow(dead_code, deprecated)]

use std::time::Duration;

use nmt::events::{self, EventKind, Filter, Topic};
use nmt::resident::{Cgroup, Owner};
use nmt::sampler::{CgroupBudget, Config, Recorder, Sampler};
use nmt::vm::{self, Protection, Region};
use nmt::{Budget, ErrorKind, FutureExt, Tag, Usage, code};

type Outcome = Result<(), Box<dyn std::error::Error>>;

fn tags(tag: &Tag) -> Outcome {
    let _entered = Tag::current().child("sort")?.enter();
    std::thread::spawn(nmt::in_current_tag(|| 1));
    tag.set_thread_default();
    Ok(())
}

async fn futures(tag: &Tag) -> u8 {
    async { 1 }.tagged(tag).await + async { 2 }.in_current_tag().await
}

#[cfg(feature = "stream")]
fn streams(tag: &Tag, stream: impl futures_core::Stream) -> impl futures_core::Stream {
    nmt::StreamExt::in_current_tag(nmt::StreamExt::tagged(stream, tag))
}

#[cfg(feature = "allocator-api2")]
fn collections(tag: &Tag) {
    allocator_api2::vec::Vec::new_in(tag.allocator()).push(1);
}

fn budgets(tag: &Tag) -> Outcome {
    tag.set_budget(Budget::unlimited().soft(1).hard(2).fatal(3));
    let _: bool = tag.over_budget();
    if let Err(error) = tag.try_charge(1)?.try_resize(2)
        && matches!(
            error.kind(),
            ErrorKind::OverBudget | ErrorKind::TooManyTags | ErrorKind::Unsupported | ErrorKind::Os
        )
        && let Some(overrun) = error.overrun()
    {
        println!("{overrun}");
    }
    nmt::set_oom_summary(false);
    nmt::trim();
    Ok(())
}

fn figures(usage: Usage) -> [u64; 13] {
    [
        usage.live_bytes,
        usage.live_blocks,
        usage.allocated_bytes,
        usage.allocations,
        usage.reserved_bytes,
        usage.committed_bytes,
        usage.mapped_reserved_bytes,
        usage.mapped_committed_bytes,
        usage.external_bytes,
        usage.charged_bytes,
        usage.peak_live_bytes,
        usage.peak_committed_bytes,
        usage.peak_charged_bytes,
    ]
}

fn reports() {
    let report = nmt::report();
    let _: (bool, Usage) = (report.counts_heap(), report.total());
    let row: &nmt::Row = &report.rows()[0];
    let _: [Usage; 2] = [row.own(), row.total()];
    let diff: nmt::Diff = nmt::Report::diff(&report, &report);
    println!("{report:#} {diff:#}");
}

fn resident() -> Outcome {
    let resident = nmt::resident()?;
    let _: (usize, Option<u64>) = (resident.rows().len(), resident.tag("db"));
    for owner in [
        Owner::Tag,
        Owner::ThreadStacks,
        Owner::Executable,
        Owner::Libraries,
        Owner::CHeap,
        Owner::SharedMemory,
        Owner::MappedFiles,
        Owner::Unexplained,
    ] {
        let _: u64 = resident.bytes(owner);
    }
    let _: u64 = nmt::resident::rss_bytes()?;
    let _: Option<u64> = Cgroup::read()?.map(|cgroup| cgroup.limited_usage_bytes);
    Ok(())
}

fn regions(tag: &Tag, protection: Protection, page: usize) -> Outcome {
    let mut region = Region::reserve_aligned(2 * page, page, tag)?;
    region.retag(0..page, tag)?;
    region.protect(0..page, protection)?;
    // SAFETY: nothing touches the region.
    unsafe { region.discard(0..page) }?;
    let _: Region = region.split_off(page)?;
    Ok(())
}

fn records(tag: &Tag, start: usize, len: usize) -> Outcome {
    vm::record_uncommit(start, len)?;
    vm::record_retag(start, len, tag)?;
    println!("{} {} {:#}", vm::ranges().len(), vm::lookup(start).is_some(), vm::map());
    Ok(())
}

fn events(tag: &Tag) -> Outcome {
    let kinds = [code::Kind::Function, code::Kind::Stub, code::Kind::Builtin, code::Kind::Bytecode];
    let filter = Filter::all().topics(Topic::CODE).code_kinds(&kinds).tag(tag).with_existing();
    let _subscription = events::subscribe(filter, |event: &events::Event| {
        let _ = &event.time;
        let _ = matches!(
            event.kind,
            EventKind::Reserved { .. }
                | EventKind::Released { .. }
                | EventKind::Committed { .. }
                | EventKind::Uncommitted { .. }
                | EventKind::Retagged { .. }
                | EventKind::Remapped { .. }
                | EventKind::CodeAdded { .. }
                | EventKind::CodeMoved { .. }
                | EventKind::CodeRemoved { .. }
                | EventKind::CacheReset { .. }
                | EventKind::BudgetCrossed { .. }
                | EventKind::AllocationFailed { .. }
                | EventKind::Lost { .. }
        );
    })?;
    Ok(())
}

fn sampler() -> Outcome {
    let recorder = Recorder::new("recordings/").keep(2).details_interval(Duration::from_secs(1));
    let config = Config::new().history_bytes(1 << 20).events(Filter::all()).record(recorder);
    let _sampler =
        Sampler::start(config.cgroup_budget(CgroupBudget::new().fatal(0.9)).cgroup_under("files"))?;
    Ok(())
}

#[cfg(feature = "profile")]
fn profiles() -> Outcome {
    std::fs::write("allocs.pb.gz", nmt::profile::pprof_allocs()?)?;
    std::fs::write("heap.folded", nmt::profile::folded()?)?;
    nmt::profile::stop();
    Ok(())
}

/// The manual's examples run as they were released. `unpack` in `../source.sh` makes these files.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../../target/releases/0.1.0/README.md")]
    mod readme {}
    #[doc = include_str!("../../../../target/releases/0.1.0/docs/budgets.md")]
    mod budgets {}
    #[doc = include_str!("../../../../target/releases/0.1.0/docs/events.md")]
    mod events {}
    #[doc = include_str!("../../../../target/releases/0.1.0/docs/generated-code.md")]
    mod generated_code {}
    #[doc = include_str!("../../../../target/releases/0.1.0/docs/metrics.md")]
    mod metrics {}
    #[doc = include_str!("../../../../target/releases/0.1.0/docs/profile.md")]
    mod profile {}
    #[doc = include_str!("../../../../target/releases/0.1.0/docs/recorder.md")]
    mod recorder {}
    #[doc = include_str!("../../../../target/releases/0.1.0/docs/reports.md")]
    mod reports {}
    #[doc = include_str!("../../../../target/releases/0.1.0/docs/resident.md")]
    mod resident {}
    #[doc = include_str!("../../../../target/releases/0.1.0/docs/sampler.md")]
    mod sampler {}
    #[doc = include_str!("../../../../target/releases/0.1.0/docs/tags.md")]
    mod tags {}
    #[doc = include_str!("../../../../target/releases/0.1.0/docs/virtual-memory.md")]
    mod virtual_memory {}
}
