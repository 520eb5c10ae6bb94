//! Two requests under one hard limit.

use crate::scene::tag;
use nmt_loom::model::{check, race};
use nmt_loom::{Budget, Tag};

fn limited_to(bytes: u64) -> Tag {
    let tenant = tag("tenant");
    tenant.set_budget(Budget::unlimited().hard(bytes));
    tenant
}

/// Fails if `claimed` is `Relaxed`, in `budget::claim` or in the claim's drop.
#[test]
fn room_for_one_goes_to_only_one() {
    check(3, || {
        let tenant = limited_to(1000);
        let (one, other) = race(|| tenant.try_charge(600), || tenant.try_charge(600));
        assert!(one.is_err() || other.is_err());
    });
}

/// Fails if `budget::claim` claims room before it has checked that the request fits alone.
#[test]
fn an_oversized_request_harms_no_other() {
    check(3, || {
        let tenant = limited_to(1000);
        let (oversized, modest) = race(|| tenant.try_charge(5000), || tenant.try_charge(100));
        assert!(oversized.is_err() && modest.is_ok());
    });
}
