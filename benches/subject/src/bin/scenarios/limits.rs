//! What enforces a hard limit costs little while the limit is far away.

use std::future::poll_fn;
use std::hint::black_box;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use fastrand::Rng;
use nmt::{Budget, FutureExt, Tag};
use workloads::json;
use workloads::small::push_small;

use crate::figure::{at_most, median, seconds};

static QUERY: Tag = Tag::new("query");

pub fn far_away() {
    QUERY.set_budget(Budget::unlimited().hard(1 << 40));
    let _entered = QUERY.enter();
    let orders = json::orders(500);
    compare("a JSON request of about 50 blocks", 500, &mut |turn| {
        json::answer(&orders[turn % orders.len()])
    });
    let (mut rng, mut blocks) = (Rng::with_seed(1), Vec::with_capacity(200));
    for count in [200, 1] {
        compare(
            &format!("a step that only allocates, {count} at a time"),
            200_000 / count,
            &mut |_| {
                let bytes = push_small(&mut blocks, count, &mut rng);
                blocks.clear();
                bytes
            },
        );
    }
}

/// Each step gets a closure or a poll of its own. Short stretches take turns, so noise falls on both.
fn compare(what: &str, steps: usize, step: &mut dyn FnMut(usize) -> u64) {
    type Way = fn(usize, &mut dyn FnMut(usize) -> u64);
    let outside: Way = |steps, step| (0..steps).for_each(|turn| _ = black_box(step(turn)));
    let fallible: Way =
        |steps, step| (0..steps).for_each(|turn| _ = black_box(nmt::fallible(|| step(turn))));
    let reclaiming: Way = |steps, step| {
        (0..steps).for_each(|turn| _ = black_box(nmt::reclaiming(|| Ok::<_, ()>(step(turn)))));
    };
    let limited: Way = |steps, step| {
        let mut turns = 0..steps;
        let work = poll_fn(|_| match turns.next().map(|turn| black_box(step(turn))) {
            Some(_) => Poll::Pending,
            None => Poll::Ready(()),
        });
        let mut future = pin!(work.limited(&QUERY));
        while future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
    };
    for (name, inside) in [("fallible", fallible), ("reclaiming", reclaiming), ("limited", limited)]
    {
        let mut stretch = |way: Way| seconds(|| way(steps, step));
        let ratios = (0..101).map(|_| stretch(inside) / stretch(outside)).collect();
        at_most(&format!("time inside `{name}` against outside, {what}"), median(ratios), "×", 1.1);
    }
}
