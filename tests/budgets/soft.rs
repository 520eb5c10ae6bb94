//! `over_budget` and `overrun`.

use crate::child::alone;
use crate::{KIB, MIB, NONE, SLACK, block, limited, tag, try_block};
use nmt::Limit;

#[test]
fn it_trips_and_clears_within_the_slack() {
    for size in [40, 3000, 50 * KIB] {
        let (query, mut blocks) = (limited(&format!("trips/{size}"), NONE.soft(MIB)), Vec::new());
        let check = |held: u64| {
            assert!(held.abs_diff(MIB) <= SLACK || query.over_budget() == (held > MIB), "{held}");
        };
        for count in 1..=2 * MIB / size {
            blocks.push(block(&query, size));
            check(count * size);
        }
        while blocks.pop().is_some() {
            check(blocks.len() as u64 * size);
        }
    }
}

#[test]
fn it_clears_when_another_thread_frees() {
    let query = limited("cleared", NONE.soft(MIB));
    let blocks: Vec<_> = (0..4000).map(|_| block(&query, KIB)).collect();
    assert!(query.over_budget());
    std::thread::spawn(move || drop(blocks)).join().unwrap();
    assert!(!query.over_budget());
}

#[test]
fn a_soft_limit_refuses_nothing_and_every_kind_of_limit_trips() {
    let query = limited("kinds", NONE.soft(MIB));
    let _held = (try_block(&query, 4 * MIB).unwrap(), query.try_charge(MIB).unwrap());
    let budgets = [
        (NONE.soft(MIB).hard(2 * MIB), Some(Limit::Hard)),
        (NONE.soft(MIB).hard(20 * MIB), Some(Limit::Soft)),
        (NONE.fatal(MIB), Some(Limit::Fatal)),
        (NONE.soft(20 * MIB), None),
        (NONE, None),
    ];
    for (budget, passed) in budgets {
        query.set_budget(budget);
        assert_eq!(
            (query.over_budget(), query.overrun().map(|it| it.limit)),
            (passed.is_some(), passed)
        );
    }
}

#[test]
fn the_caller_learns_whether_the_querys_limit_or_the_tenants_was_passed() {
    let tenant = limited("whose", NONE.soft(8 * MIB));
    let [greedy, modest] = [(); 2].map(|()| tenant.transient("query").unwrap());
    greedy.set_budget(NONE.soft(2 * MIB));
    let _first = block(&greedy.child("sort").unwrap(), 4 * MIB);
    let overrun = greedy.overrun().unwrap();
    assert_eq!((&overrun.tag, overrun.limit_bytes), (&Some(greedy.clone()), 2 * MIB));
    assert_eq!(overrun.to_string(), "`whose/query` holds 4.0 MiB, and its soft limit is 2.0 MiB");
    assert!(!modest.over_budget() && !tenant.over_budget());
    let _second = block(&tenant, 5 * MIB);
    assert!(modest.over_budget());
    assert_eq!(modest.overrun().unwrap().tag, Some(tenant));
}

#[test]
fn the_process_has_a_budget_too() {
    alone(|| {
        nmt::set_budget(NONE.soft(10 * MIB).hard(20 * MIB));
        let (bystander, held) = (tag("bystander"), block(&tag("holder"), 15 * MIB));
        assert!(bystander.over_budget() && bystander.overrun().unwrap().tag.is_none());
        assert!(try_block(&bystander, 10 * MIB).is_none());
        drop(held);
        assert!(!bystander.over_budget() && try_block(&bystander, 10 * MIB).is_some());
    });
}
