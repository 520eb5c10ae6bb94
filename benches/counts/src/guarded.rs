//! The same work under a hard limit that is far away, outside and inside what enforces it.

use std::future::poll_fn;
use std::hint::black_box;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use nmt::{Budget, FutureExt, Tag};

use crate::single;

/// How many blocks a future allocates in one poll, or a closure in one call.
const STEP: usize = 100;

fn query() -> &'static Tag {
    static QUERY: Tag = Tag::new("counts/query");
    QUERY.set_budget(Budget::unlimited().hard(1 << 40));
    &QUERY
}

/// [`single`], under the limit.
pub fn budgeted(times: usize) {
    query().scope(|| single(times));
}

/// The same, all inside one `fallible`.
pub fn fallible(times: usize) {
    query().scope(|| nmt::fallible(|| single(times)));
}

/// The same, with a `reclaiming` for each step.
pub fn reclaiming(times: usize) {
    let step = || {
        single(STEP);
        Ok::<(), ()>(())
    };
    query().scope(|| (0..times / STEP).for_each(|_| nmt::reclaiming(step).unwrap()));
}

/// The same in a limited future, with a poll for each step.
pub fn limited(times: usize) {
    let work = poll_fn(|_| {
        single(STEP);
        Poll::<()>::Pending
    });
    let (mut future, mut context) =
        (pin!(work.limited(query())), Context::from_waker(Waker::noop()));
    (0..times / STEP).for_each(|_| assert!(future.as_mut().poll(&mut context).is_pending()));
}

/// The same, with a `fallible` for each block.
pub fn fallible_each(times: usize) {
    let block = || _ = black_box(Box::<[u8; 64]>::new_uninit().as_ptr());
    query().scope(|| (0..times).for_each(|_| nmt::fallible(block)));
}
