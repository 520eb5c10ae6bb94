//! From the tree of open tags to rows.

use std::ops::Range;
use std::time::{Instant, SystemTime};

use super::tree::tree_order;
use super::{LedgerUse, Report, Row, Transients};
use crate::figures::census::Entry;
use crate::figures::{Budget, TagId, Usage};

/// One open tag. Several may share a name.
struct Reading {
    name: Range<usize>,
    own: Usage,
    total: Usage,
    /// The peaks of the sum of the transient tags with this name.
    group: Usage,
    lasting: Option<Usage>,
    facts: TagFacts,
}

/// What a report says of a tag or the process, apart from its census.
#[derive(Clone, Copy, Default)]
pub struct TagFacts {
    pub is_lasting: bool,
    pub is_unused: bool,
    pub budget: Budget,
    pub refusals: u64,
}

/// What a report says of the whole process.
pub struct ProcessFacts {
    pub total: Usage,
    pub own: TagFacts,
    pub counts_heap: bool,
    pub ledger: LedgerUse,
    /// What the process's limits count beyond its charged bytes.
    pub outside_usage: u64,
    pub system_refusals: u64,
}

/// A census, from which a report is made.
#[derive(Default)]
pub struct Readings {
    tags: Vec<Reading>,
    names: String,
}

impl Readings {
    /// Adding that many tags, with that many bytes in their names, allocates nothing.
    pub fn with_capacity(tags: usize, name_bytes: usize) -> Readings {
        Readings { tags: Vec::with_capacity(tags), names: String::with_capacity(name_bytes) }
    }

    /// Adds a tag of this process or of another. `group` has the peaks of a transient tag's group.
    pub fn add<N>(&mut self, entry: &Entry<N>, facts: TagFacts, group: Usage) {
        let start = self.names.len();
        self.names.push_str(entry.name);
        self.tags.push(Reading {
            name: start..self.names.len(),
            own: entry.own,
            total: entry.total,
            group,
            lasting: facts.is_lasting.then_some(entry.with_transients),
            facts,
        });
    }

    pub fn into_report(self, process: ProcessFacts) -> Report {
        let (taken_at, instant) = (SystemTime::now(), Instant::now());
        let name = |tag: &Reading| &self.names[tag.name.clone()];
        let mut sorted: Vec<&Reading> = self.tags.iter().collect();
        sorted.sort_unstable_by(|a, b| tree_order(name(a), name(b)));
        let same_name = sorted.chunk_by(|a, b| name(a) == name(b));
        let mut rows: Vec<Row> = same_name.map(|tags| row(name(tags[0]), tags)).collect();
        let overflow = TagId::OVERFLOW.builtin_name();
        if !rows.iter().any(|row| row.name.rsplit_once('/').is_some_and(|it| it.0 == overflow)) {
            rows.retain(|row| &*row.name != overflow || row.total != Usage::default());
        }
        let nmt = rows.iter().find(|row| &*row.name == TagId::NMT.builtin_name());
        let budgeted = process
            .total
            .charged_bytes
            .saturating_sub(nmt.map_or(0, |row| row.total.charged_bytes));
        Report {
            taken_at,
            instant,
            total: process.total,
            rows,
            counts_heap: process.counts_heap,
            ledger: process.ledger,
            budget: process.own.budget,
            budget_used_bytes: budgeted.saturating_add(process.outside_usage),
            refusals: process.own.refusals,
            system_refusals: process.system_refusals,
        }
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
    let TagFacts { budget, is_unused, refusals, .. } =
        lasting.map_or(TagFacts::default(), |tag| tag.facts);
    let transient = || tags.iter().filter(|tag| tag.lasting.is_none());
    let largest = transient().max_by_key(|tag| tag.total.charged_bytes);
    Row {
        name: name.into(),
        own,
        total,
        lasting: lasting.and_then(|tag| tag.lasting),
        budget,
        has_unused_limit: is_unused && budget != Budget::unlimited(),
        refusals,
        transients: largest.map(|largest| Transients {
            open: transient().count() as u64,
            largest_charged_bytes: largest.total.charged_bytes,
            largest_budget: largest.facts.budget,
        }),
    }
}
