//! Far from a limit, `fallible` uses the fast paths. Credit from then must not outlast the room.

use crate::{KIB, MIB, NONE, block, limited, tag, try_block, try_grow};
use nmt::Tag;
use std::sync::Barrier;

const LIMIT: u64 = 4 * MIB;

/// Leaves this thread with credit and free blocks for `tag`, which it may use inside `fallible`.
fn warm_up(tag: &Tag) {
    (0..1500).for_each(|_| assert!(try_block(tag, 64).is_some()));
}

/// Takes all the room under a tenant's limit, for as long as the result is kept.
type Fill = fn(&Tag) -> Box<dyn Send>;

const FILLS: [Fill; 3] = [
    |tenant| {
        tenant.set_budget(NONE.hard(0));
        Box::new(())
    },
    |tenant| Box::new(tenant.charge(LIMIT + 64 * KIB)),
    |tenant| Box::new(block(&tenant.child("other").unwrap(), LIMIT + 64 * KIB)),
];

fn tenant_and_query(name: &str) -> (Tag, Tag) {
    (limited(name, NONE.hard(LIMIT)), tag(&format!("{name}/query")))
}

#[test]
fn small_blocks_fill_a_limit_to_the_byte() {
    for (limit, size) in [(MIB, 64), (MIB + 1000, 24), (300 * KIB, 5000), (60 * KIB, 8)] {
        let query = limited(&format!("to-the-byte/{size}"), NONE.hard(limit));
        let mut blocks = Vec::with_capacity(50_000);
        nmt::fallible(|| {
            blocks.extend(std::iter::from_fn(|| try_block(&query, size)).take(50_000))
        });
        assert_eq!(blocks.len() as u64, limit / size);
    }
}

#[test]
fn room_that_any_thread_took_before_is_gone() {
    for (index, fill) in FILLS.into_iter().enumerate() {
        let (tenant, query) = tenant_and_query(&format!("taken-before/{index}"));
        warm_up(&query);
        let _held = std::thread::scope(|scope| scope.spawn(|| fill(&tenant)).join().unwrap());
        assert!(try_block(&query, 64).is_none(), "{index}");
    }
}

#[test]
fn room_that_this_thread_takes_inside_is_gone() {
    let (tenant, query) = tenant_and_query("taken-inside");
    let mut small = block(&query, 8);
    nmt::fallible(|| {
        warm_up(&query);
        let _charge = tenant.charge(LIMIT + 64 * KIB);
        assert!(!try_grow(&mut small, 16) && try_block(&query, 64).is_none());
    });
}

#[test]
fn a_new_budget_stops_a_thread_that_is_inside() {
    let ((tenant, query), turn) = (tenant_and_query("stopped"), Barrier::new(2));
    let is_refused = std::thread::scope(|scope| {
        scope.spawn(|| {
            turn.wait();
            tenant.set_budget(NONE.hard(0));
            turn.wait();
        });
        nmt::fallible(|| {
            warm_up(&query);
            turn.wait();
            turn.wait();
            try_block(&query, 64).is_none()
        })
    });
    assert!(is_refused);
}

#[test]
fn credit_from_outside_does_not_pass_a_limit() {
    let (full, roomy) = (limited("forced", NONE.hard(0)), limited("roomy", NONE.hard(LIMIT)));
    for _ in 0..3 {
        warm_up(&roomy);
        (0..1500).for_each(|_| drop(block(&full, 64)));
        assert!(try_block(&full, 64).is_none());
        nmt::fallible(|| {
            warm_up(&roomy);
            assert!(try_block(&full, 64).is_none());
        });
    }
}
