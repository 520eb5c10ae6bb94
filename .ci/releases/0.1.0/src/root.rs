use std::alloc::GlobalAlloc;
use std::time::{Duration, SystemTime};

use nmt::{
    Budget, Charge, Diff, DiffRow, Entered, Error, ErrorKind, FutureExt, Limit, Measurement, Nmt,
    Overrun, Report, Row, Tag, Tagged, Usage, fallible, in_current_tag, measure, report,
    set_budget, set_oom_summary, trim,
};

use crate::{Debug, Display, Hash, Plain};

const _: fn() -> Nmt = Nmt::new;
implements!(Nmt: Plain + Clone + Copy + Debug + Default + GlobalAlloc);
const _: fn() = trim;

const _: fn(&Diff) -> &[DiffRow] = Diff::rows;
const _: for<'a> fn(&'a Diff, &str) -> Option<&'a DiffRow> = Diff::tag;
const _: fn(&Diff) -> &DiffRow = Diff::total;
const _: fn(&Diff) -> Duration = Diff::elapsed;
implements!(Diff: Plain + Clone + Debug + Display);

fields! { DiffRow {
    name: String, live_bytes: i64, live_blocks: i64, allocated_bytes: i64, allocations: i64,
    reserved_bytes: i64, committed_bytes: i64, mapped_reserved_bytes: i64,
    mapped_committed_bytes: i64, external_bytes: i64, charged_bytes: i64,
} }
implements!(DiffRow: Plain + Clone + Debug + PartialEq + Eq);

const _: fn(&Report, &Report) -> Diff = Report::diff;
const _: fn(&Report) -> String = Report::prometheus;
const _: fn(&Report) -> Usage = Report::total;
const _: fn(&Report, &str) -> Option<Usage> = Report::tag;
const _: fn(&Report) -> &[Row] = Report::rows;
const _: fn(&Report) -> SystemTime = Report::taken_at;
const _: fn(&Report) -> bool = Report::counts_heap;
implements!(Report: Plain + Display + Clone + Debug);

const _: fn(&Row) -> &str = Row::name;
const _: fn(&Row) -> Usage = Row::own;
const _: fn(&Row) -> Usage = Row::total;
const _: fn(&Row) -> bool = Row::is_transient;
implements!(Row: Plain + Clone + Debug);
const _: fn() -> Report = report;
const _: fn(bool) = set_oom_summary;
const _: fn(Budget) = set_budget;

const _: fn() -> Budget = Budget::unlimited;
const _: fn(Budget, u64) -> Budget = Budget::soft;
const _: fn(Budget, u64) -> Budget = Budget::hard;
const _: fn(Budget, u64) -> Budget = Budget::fatal;
const _: fn(&Budget, Limit) -> Option<u64> = Budget::limit;
implements!(Budget: Plain + Clone + Copy + Debug + PartialEq + Eq + Default);

const _: fn(&Charge) -> u64 = Charge::bytes;
const _: fn(&mut Charge, u64) = Charge::resize;
const _: fn(&mut Charge, u64) -> Result<(), Error> = Charge::try_resize;
implements!(Charge: Plain + Debug);

const _: fn(&Error) -> ErrorKind = Error::kind;
const _: fn(&Error) -> Option<&Overrun> = Error::overrun;
implements!(Error: Send + Sync + Unpin + Debug + Display + std::error::Error);

variants! { ErrorKind {
    InvalidName, ReservedTag, TooManyTags, OverBudget, InvalidRange, InvalidInput, NotFound,
    LimitReached, Os, Unsupported,
} }
implements!(ErrorKind: Plain + Clone + Copy + Debug + PartialEq + Eq + Hash);

variants! { Limit { Soft, Hard, Fatal } }
implements!(Limit: Plain + Clone + Copy + Debug + PartialEq + Eq + Hash);

fields! { Overrun { tag: Option<Tag>, limit: Limit, limit_bytes: u64, charged_bytes: u64 } }
implements!(Overrun: Plain + Clone + Debug + PartialEq + Eq + Display);

const _: fn(&Tag, Budget) = Tag::set_budget;
const _: fn(&Tag) -> bool = Tag::over_budget;
const _: fn(&Tag) -> Option<Overrun> = Tag::overrun;
const _: fn(&Tag) -> Usage = Tag::usage;
const _: fn(&Tag, u64) -> Charge = Tag::charge;
const _: fn(&Tag, u64) -> Result<Charge, Error> = Tag::try_charge;
const _: fn(&'static str) -> Tag = Tag::new;
const _: fn(&str) -> Result<Tag, Error> = Tag::named;
const _: fn(&Tag, &str) -> Result<Tag, Error> = Tag::child;
const _: fn(&Tag, &str) -> Result<Tag, Error> = Tag::transient;
const _: fn(&Tag) -> &str = Tag::name;
const _: fn() -> Tag = Tag::current;
const _: fn(&Tag) -> Entered = Tag::enter;
const _: fn(&Tag) = Tag::set_thread_default;
implements!(Tag: Plain + Clone + PartialEq + Eq + Hash + Debug + Display);

fields! { Usage {
    live_bytes: u64, live_blocks: u64, peak_live_bytes: u64, allocated_bytes: u64, allocations: u64,
    reserved_bytes: u64, committed_bytes: u64, peak_committed_bytes: u64,
    mapped_reserved_bytes: u64, mapped_committed_bytes: u64, external_bytes: u64,
    charged_bytes: u64, peak_charged_bytes: u64,
} }
implements!(Usage: Plain + Clone + Copy + Debug + Default + PartialEq + Eq);

fields! { Measurement {
    allocations: u64, allocated_bytes: u64, peak_bytes: u64, net_bytes: i64, net_blocks: i64,
} }
implements!(Measurement: Plain + Clone + Copy + Debug + Default + PartialEq + Eq);

implements!(Entered: Unpin + Debug);

static CONSTANT: (Nmt, Tag) = (Nmt::new(), Tag::new("constant"));
const _: Option<u64> = Budget::unlimited().soft(1).hard(2).fatal(3).limit(Limit::Soft);

fn scopes<R, F: FnOnce() -> R>(tag: &Tag, [a, b, c, d]: [F; 4]) -> (R, R, R, (R, Measurement)) {
    (tag.scope::<R>(a), fallible::<R>(b), in_current_tag::<R>(c)(), measure::<R>(d))
}

fn for_another_thread<R: 'static>(
    job: impl FnOnce() -> R + Send + 'static,
) -> impl FnOnce() -> R + Send + 'static {
    in_current_tag(job)
}

implements!(Tagged<u8>: Plain + Debug);

fn futures<F: Future>(tag: &Tag, future: F) -> impl Future<Output = F::Output> + use<F> {
    let tagged: Tagged<F> = FutureExt::tagged(future, tag);
    let twice: Tagged<Tagged<F>> = FutureExt::in_current_tag(tagged);
    twice
}

#[cfg(feature = "stream")]
fn streams<S: futures_core::Stream>(
    tag: &Tag,
    stream: S,
) -> impl futures_core::Stream<Item = S::Item> + use<S> {
    let tagged: Tagged<S> = nmt::StreamExt::tagged(stream, tag);
    let twice: Tagged<Tagged<S>> = nmt::StreamExt::in_current_tag(tagged);
    twice
}

#[cfg(feature = "allocator-api2")]
const _: fn(&Tag) -> nmt::TagAllocator = Tag::allocator;
#[cfg(feature = "allocator-api2")]
implements!(nmt::TagAllocator: Plain + Clone + Debug + allocator_api2::alloc::Allocator);

#[cfg(feature = "tracing")]
fn layer<S>() -> impl tracing_subscriber::Layer<S> + Send + Sync
where
    S: tracing::Subscriber + for<'a> tracing_subscriber::registry::LookupSpan<'a>,
{
    implements!(nmt::TagLayer: Plain + Debug);
    nmt::TagLayer::new::<S>()
}

#[cfg(feature = "serde")]
implements!((Budget, Diff, DiffRow, Report, Row, Usage): serde::Serialize);
