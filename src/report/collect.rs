//! Takes the census for a report of this process.

use nmt_model::report::Report;
use nmt_model::report::collect::{ProcessFacts, Readings, TagFacts};

use crate::ranges::with_margin;
use crate::tracker::census::{self, Entry};
use crate::tracker::space::{self, SPACE};
use crate::tracker::tags::{Node, builtin, registry};
use crate::tracker::{Usage, alarm, budget};

fn facts(node: &Node) -> TagFacts {
    TagFacts {
        is_lasting: !node.id().is_transient(),
        is_unused: node.is_unused(),
        budget: node.limits.get(),
        refusals: node.limits.refusals(),
    }
}

/// Nothing may allocate under the registry's lock. So the readings take only what fits in their
/// capacity, and the census is repeated with more room if that was too little.
fn read() -> (Readings, Usage) {
    let mut needed = 0;
    loop {
        let tags = with_margin(registry::locked(|registry| registry.len()));
        let bytes = with_margin(std::mem::take(&mut needed)).max(32 * tags);
        let mut readings = Readings::with_capacity(tags, bytes);
        let mut add = |entry: &Entry| {
            needed += entry.name.len();
            if needed <= bytes && !entry.node.is(&builtin::PROCESS) {
                let mut group = Usage::default();
                entry.node.group.get().inspect(|it| it.gauges.show_peaks(&mut group, 0));
                readings.add(entry, facts(entry.node), group);
            }
        };
        let total = registry::locked(|registry| {
            (registry.len() <= tags).then(|| census::take(registry, &builtin::PROCESS, &mut add))
        });
        if let Some(total) = total.filter(|_| needed <= bytes) {
            return (readings, total);
        }
    }
}

pub(super) fn collect() -> Report {
    space::catch_up();
    let counts_heap = crate::front::scope::is_global();
    let (readings, total) = read();
    let ledger = SPACE.lock().ledger_use();
    readings.into_report(ProcessFacts {
        total,
        own: facts(&builtin::PROCESS),
        counts_heap,
        ledger,
        outside_usage: budget::outside_usage(),
        system_refusals: alarm::system_refusals(),
    })
}
