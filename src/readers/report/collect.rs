//! From the tree of open tags to rows.

use super::{Report, Row, tree_order};
use crate::readers::inspect::with_margin;
use crate::tracker::census::{self, Entry};
use crate::tracker::space::{self, SPACE};
use crate::tracker::tags::{builtin, registry};
use crate::tracker::{Budget, TagId, Usage, alarm, budget};
use std::ops::Range;
use std::time::{Instant, SystemTime};

/// One open tag. Several may share a name.
struct Reading {
    name: Range<usize>,
    own: Usage,
    total: Usage,
    /// The peaks of the sum of the transient tags with this name.
    group: Usage,
    lasting: Option<Usage>,
    budget: Budget,
    has_unused_limit: bool,
    refusals: u64,
}

/// These are filled under the registry's lock, where nothing may allocate. So they take only what
/// fits in their capacity, and the census is repeated with more room if that was too little.
#[derive(Default)]
struct Readings {
    tags: Vec<Reading>,
    names: String,
    names_needed: usize,
}

impl Readings {
    fn add(&mut self, entry: &Entry) {
        let name = entry.name;
        self.names_needed += name.len();
        if self.names_needed > self.names.capacity() || entry.node.is(&builtin::PROCESS) {
            return;
        }
        let start = self.names.len();
        self.names.push_str(name);
        let mut group = Usage::default();
        entry.node.group.get().inspect(|it| it.gauges.show_peaks(&mut group, 0));
        let lasting = !entry.node.id().is_transient();
        self.tags.push(Reading {
            name: start..self.names.len(),
            own: entry.own,
            total: entry.total,
            group,
            lasting: lasting.then_some(entry.with_transients),
            budget: if lasting { entry.node.limits.get() } else { Budget::unlimited() },
            has_unused_limit: lasting
                && entry.node.limits.get() != Budget::unlimited()
                && entry.node.is_unused(),
            refusals: entry.node.limits.refusals(),
        });
    }
}

fn read() -> (Readings, Usage) {
    let mut readings = Readings::default();
    loop {
        let tags = with_margin(registry::locked(|registry| registry.len()));
        let bytes = with_margin(readings.names_needed).max(32 * tags);
        readings = Readings {
            tags: Vec::with_capacity(tags),
            names: String::with_capacity(bytes),
            names_needed: 0,
        };
        let total = registry::locked(|registry| {
            let fits = registry.len() <= tags;
            fits.then(|| {
                census::take(registry, &builtin::PROCESS, &mut |entry| readings.add(entry))
            })
        });
        if let Some(total) = total.filter(|_| readings.names_needed == readings.names.len()) {
            return (readings, total);
        }
    }
}

pub(super) fn collect() -> Report {
    space::catch_up();
    let counts_heap = crate::front::scope::is_global();
    let (Readings { tags, names, .. }, total) = read();
    let (taken_at, instant) = (SystemTime::now(), Instant::now());
    let name = |tag: &Reading| &names[tag.name.clone()];
    let mut sorted: Vec<&Reading> = tags.iter().collect();
    sorted.sort_unstable_by(|a, b| tree_order(name(a), name(b)));
    let same_name = sorted.chunk_by(|a, b| name(a) == name(b));
    let mut rows: Vec<Row> = same_name.map(|tags| row(name(tags[0]), tags)).collect();
    if !builtin::OVERFLOW.has_children() {
        rows.retain(|row| {
            &*row.name != TagId::OVERFLOW.builtin_name() || row.total != Usage::default()
        });
    }
    let (ledger, limits) = (SPACE.lock().ledger_use(), &builtin::PROCESS.limits);
    let (budget, refusals, system_refusals) =
        (limits.get(), limits.refusals(), alarm::system_refusals());
    let nmt = rows.iter().find(|row| &*row.name == TagId::NMT.builtin_name());
    let budgeted = total.charged_bytes.saturating_sub(nmt.map_or(0, |row| row.total.charged_bytes));
    Report {
        taken_at,
        instant,
        total,
        rows,
        counts_heap,
        ledger,
        budget,
        budget_used_bytes: budgeted.saturating_add(budget::outside_usage()),
        refusals,
        system_refusals,
    }
}

fn row(name: &str, tags: &[&Reading]) -> Row {
    let (mut own, mut total) = (Usage::default(), Usage::default());
    for tag in tags {
        own.include(&tag.own);
        total.include(&tag.total);
        total.raise_peaks(&tag.total);
        total.raise_peaks(&tag.group);
    }
    own.raise_peaks(&total);
    let lasting = tags.iter().find(|tag| tag.lasting.is_some());
    Row {
        name: name.into(),
        own,
        total,
        lasting: lasting.and_then(|tag| tag.lasting),
        budget: lasting.map_or(Budget::unlimited(), |tag| tag.budget),
        has_unused_limit: lasting.is_some_and(|tag| tag.has_unused_limit),
        refusals: lasting.map_or(0, |tag| tag.refusals),
    }
}
