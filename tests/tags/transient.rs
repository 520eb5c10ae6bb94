//! A tag for one request.

use crate::child::alone;
use crate::{KIB, MIB, SLACK, block, live, row, tag};
use nmt::{Budget, Usage};

#[test]
fn each_is_distinct_and_those_with_one_name_share_a_row() {
    let service = tag("shared-row");
    let [first, second] = [(); 2].map(|()| service.transient("request").unwrap());
    assert!(first != second && first == first.clone() && first.name() == second.name());
    let _blocks = (first.scope(|| block(100)), second.scope(|| block(11)));
    assert_eq!((live(&first), live(&second)), (100, 11));
    let report = nmt::report();
    let mut rows = report.rows().iter().filter(|row| row.name() == "shared-row/request");
    assert!(rows.next().is_some_and(|row| row.is_transient() && row.own().live_bytes == 111));
    assert!(rows.next().is_none());
}

#[test]
fn its_children_are_transient_and_its_own() {
    let [first, second] = [(); 2].map(|()| tag("family").transient("query").unwrap());
    let sort = first.child("sort").unwrap();
    assert_eq!(sort, first.child("sort").unwrap());
    assert_ne!(sort, second.child("sort").unwrap());
    let _block = sort.scope(|| block(64));
    assert_eq!((live(&first), live(&second)), (64, 0));
    drop(sort);
    assert!(row("family/query/sort").is_none());
    assert_eq!(row("family/query").unwrap().own().live_bytes, 64);
}

#[test]
fn it_closes_with_its_last_handle_guard_child_or_charge() {
    type Keeper = Box<dyn std::any::Any>;
    let keepers: [fn(&nmt::Tag) -> Keeper; 4] = [
        |request| Box::new(request.clone()),
        |request| Box::new(request.enter()),
        |request| Box::new(request.child("part").unwrap()),
        |request| Box::new(request.charge(1)),
    ];
    for keep in keepers {
        let keeper = keep(&tag("closing").transient("request").unwrap());
        assert!(row("closing/request").is_some());
        drop(keeper);
        assert!(row("closing/request").is_none());
    }
}

#[test]
fn what_survives_it_is_its_parents_own() {
    let service = tag("heir");
    let request = service.transient("request").unwrap();
    let sizes = [10, 5000, 50 * KIB, MIB, 40 * MIB];
    let mut blocks = request.transient("step").unwrap().scope(|| sizes.map(block));
    let before = service.usage();
    drop(request);
    assert_eq!(service.usage(), before);
    assert_eq!(row("heir").unwrap().own(), before);
    blocks.iter_mut().for_each(|it| it.reserve_exact(2 * it.capacity()));
    assert_eq!(live(&service), 2 * sizes.iter().sum::<usize>());
    std::thread::spawn(move || drop(blocks)).join().unwrap();
    let usage = service.usage();
    assert_eq!((usage.live_bytes, usage.committed_bytes, usage.allocations), (0, 0, 10));
}

#[test]
fn a_reused_slot_inherits_no_figure_budget_or_block() {
    let (service, mut survivors) = (tag("reuse"), Vec::new());
    for round in 0..500 {
        let request = service.transient("request").unwrap();
        assert_eq!(request.usage(), Usage::default());
        if round % 5 == 0 {
            survivors.clear();
            assert_eq!(request.usage(), Usage::default());
        }
        drop(request.try_charge(1 << 40).expect("it has no budget"));
        request.set_budget(Budget::unlimited().soft(1).hard(1));
        survivors.extend(request.scope(|| (round % 2 == 0).then(|| block(100 * KIB))));
    }
}

#[test]
fn the_peak_of_a_shared_row_is_the_peak_of_the_sum() {
    let requests = [(); 3].map(|()| tag("together").transient("request").unwrap());
    drop(requests.each_ref().map(|it| it.scope(|| block(4 * MIB))));
    assert!(requests[0].usage().peak_live_bytes.abs_diff(4 << 20) <= SLACK);
    let peak = row("together/request").unwrap().total().peak_live_bytes;
    assert!(peak.abs_diff(12 << 20) <= 3 * SLACK, "{peak}");
}

#[test]
fn requests_whose_blocks_are_freed_late_and_elsewhere_leave_metadata_flat() {
    alone(|| {
        let (send, receive) = std::sync::mpsc::sync_channel(100);
        let reaper = std::thread::spawn(move || receive.into_iter().for_each(drop));
        let serve = |requests: std::ops::Range<u32>| {
            for id in requests {
                let request = tag("flat").transient(&id.to_string()).unwrap();
                send.send(request.child("parse").unwrap().scope(|| block(200))).unwrap();
            }
            let report = nmt::report();
            (report.tag("nmt/metadata").unwrap().committed_bytes, report.rows().len())
        };
        let (early, late) = (serve(0..1000), serve(1000..30_000));
        assert!(late.0 <= early.0 + (64 << 10) && late.1 == early.1, "{early:?}, {late:?}");
        drop(send);
        reaper.join().unwrap();
        assert_eq!((live(&tag("flat")), tag("flat").usage().allocations), (0, 30_000));
    });
}

#[test]
fn survivors_of_more_requests_than_tags_can_be_open_are_cheap() {
    const REQUESTS: usize = 70_000;
    alone(|| {
        let (cache, mut kept) = (tag("cache"), Vec::with_capacity(REQUESTS));
        let before = nmt::report();
        for _ in 0..REQUESTS {
            let _entered = cache.transient("request").unwrap().enter();
            let [survivor, ..] = [64; 4].map(block);
            kept.push(survivor);
        }
        let after = nmt::report();
        assert_eq!((live(&cache), after.rows().len()), (64 * REQUESTS, before.rows().len()));
        assert!(after.diff(&before).total().committed_bytes <= 512 * REQUESTS as i64, "{after}");
    });
}
