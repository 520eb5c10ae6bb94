//! The shipped lock, which the other models take as given.

use nmt_loom::model::internals::ShippedLock;
use nmt_loom::model::{check, race, race3, touch};

static LOCK: ShippedLock = ShippedLock::open();

fn use_the_value() {
    LOCK.hold(|| touch(std::ptr::from_ref(&LOCK).addr()));
}

/// Fails if any `Acquire` or `Release` in the lock is `Relaxed`.
#[test]
fn holders_come_one_after_another() {
    check(3, || {
        race(use_the_value, use_the_value);
    });
}

/// The first sleeper to wake must pass the wake-up on.
///
/// Fails if a thread that was woken takes the lock as `HELD`.
#[test]
fn two_sleepers_both_wake() {
    check(2, || {
        race3(use_the_value, use_the_value, use_the_value);
    });
}
