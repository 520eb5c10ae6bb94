//! Watching a program takes none of its budget.

use crate::child::alone;
use crate::{MIB, NONE, block, tag, try_block};
use nmt::events::{self, Filter, Topic};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

#[test]
fn readers_pass_no_limit_of_the_process() {
    alone(|| {
        (0..1000).for_each(|index| drop(tag(&format!("many/{index}"))));
        let crossings = Arc::new(AtomicUsize::new(0));
        let heard = Arc::clone(&crossings);
        let filter = Filter::all().topics(&[Topic::BudgetCrossed]);
        let subscription = events::subscribe(filter, move |_| _ = heard.fetch_add(1, SeqCst));
        let (subscription, work) = (subscription.unwrap(), tag("work"));
        nmt::set_budget(NONE.soft(3 * MIB).hard(4 * MIB).fatal(5 * MIB));

        let reports: Vec<_> = (0..30).map(|_| nmt::report()).collect();
        let readers = reports[29].tag("nmt/readers").unwrap().charged_bytes;
        assert!(readers > 8 * MIB, "{readers}");
        assert!(!work.over_budget() && work.overrun().is_none());
        drop((block(&work, MIB), try_block(&work, MIB).unwrap()));
        let error = work.try_charge(4 * MIB + 1).unwrap_err();
        assert!(error.overrun().unwrap().charged_bytes < MIB, "{error}");
        subscription.flush();
        assert_eq!(crossings.load(SeqCst), 0);

        drop(reports);
        assert!(nmt::report().total().peak_charged_bytes >= readers + MIB);
    });
}
