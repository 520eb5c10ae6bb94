//! Two threads at one budget.

use crate::scene::{Block, tag, threads_with_heaps};
use nmt_loom::events::{EventKind, Filter, Topic};
use nmt_loom::model::internals::{MAX_LAG, Subscriber, give_credit, published, settle};
use nmt_loom::model::{alone, check, race};
use nmt_loom::{Budget, Tag, fallible, vm};

fn limited_to(bytes: u64) -> Tag {
    let tenant = tag("tenant");
    tenant.set_budget(Budget::unlimited().hard(bytes));
    tenant
}

/// Each request fits alone, so exactly one is admitted.
///
/// Fails if `released` is `Relaxed`, in `Reading::take` or in the claim's drop, or if `Claim::try_take`
/// goes without its lock.
#[test]
fn room_for_one_goes_to_only_one() {
    check(3, || {
        let tenant = limited_to(1000);
        let (one, other) = race(|| tenant.try_charge(600), || tenant.try_charge(600));
        assert!(one.is_ok() != other.is_ok());
    });
}

/// Fails if `Claim::try_take` claims room for a request that does not fit.
#[test]
fn an_oversized_request_harms_no_other() {
    check(3, || {
        let tenant = limited_to(1000);
        let (oversized, modest) = race(|| tenant.try_charge(5000), || tenant.try_charge(100));
        assert!(oversized.is_err() && modest.is_ok());
    });
}

/// The larger request fits the inner limit and not the outer one. The smaller fits both.
///
/// Fails if `Claim::try_take` claims room for a request that does not fit.
#[test]
fn a_request_that_an_outer_limit_refuses_harms_no_other() {
    check(3, || {
        let (_tenant, query) = (limited_to(500), tag("tenant/query"));
        query.set_budget(Budget::unlimited().hard(1000));
        let (larger, smaller) = race(|| query.try_charge(700), || query.try_charge(400));
        assert!(larger.is_err() && smaller.is_ok());
    });
}

/// Each commit adds to both tags, in the opposite order, and each fits alone.
///
/// Fails if `Admission::to_commit` takes no turn.
#[test]
fn one_of_two_commits_to_several_tags_is_admitted() {
    check(2, || {
        let page = vm::page_size();
        let tags = [tag("one"), tag("other")];
        tags.iter().for_each(|tag| tag.set_budget(Budget::unlimited().hard(page as u64)));
        let [first, second] = [0, 1].map(|index| {
            let region = vm::Region::reserve(2 * page, &tags[index]).unwrap();
            region.retag(page..2 * page, &tags[1 - index]).unwrap();
            region
        });
        let (one, other) = race(|| first.commit(0..2 * page), || second.commit(0..2 * page));
        assert!(one.is_ok() != other.is_ok());
    });
}

/// A thread gets credit inside `fallible` just as another takes all the room. It must not use it later.
///
/// Fails if `Nearings` is `Relaxed`, or does not count a limit that comes near.
#[test]
#[ignore = "takes up to a minute; the gate runs it"]
fn credit_against_a_limit_that_comes_near() {
    check(2, || {
        let tenant = limited_to(1 << 20);
        let [asker] = threads_with_heaps(&tenant);
        let ask = || asker.run(|| tenant.scope(|| fallible(|| Block::try_new(8))));
        let _first = asker.run(|| tenant.scope(|| Block::new(8)));
        let (_second, _charge) = race(ask, || tenant.charge(2 << 20));
        assert!(ask().is_none());
    });
}

/// With too many accounts active, entering a tag publishes them. That may bring a limit near, and take
/// the thread off the fast paths in the midst of the call.
///
/// Fails if `enter_slowly` does not look whether the thread was diverted.
#[test]
fn a_tag_is_entered_although_that_brings_a_limit_near() {
    alone(|| {
        let tenant = limited_to(MAX_LAG + 1000);
        let others = Vec::from_iter((0..300).map(|number| tag(&format!("other/{number}"))));
        others.iter().for_each(|other| drop(other.enter()));
        settle();
        fallible(|| {
            give_credit();
            let _unpublished = tenant.scope(|| Block::many::<2>(1000));
            assert_eq!(published(&tenant), 1000, "the limit is near too soon");
            others.iter().for_each(|other| assert_eq!(&other.scope(Tag::current), other));
            assert_eq!(published(&tenant), 2000, "the limit has not come near");
        });
    });
}

/// Whose limit was crossed while `f` ran, and whether upwards, as a subscriber hears it.
fn crossings(f: impl FnOnce()) -> Vec<(String, bool)> {
    let (subscriber, closer) = Subscriber::join(Filter::all().topics(&[Topic::BudgetCrossed]), 8);
    f();
    closer.close();
    let mut heard = Vec::new();
    subscriber.deliver(|event| match &event.kind {
        EventKind::BudgetCrossed { tag: Some(tag), over, .. } => {
            heard.push((tag.name().to_owned(), *over));
        }
        _ => panic!("nothing causes {event:?}"),
    });
    heard
}

/// The subscriber hears of both crossings in their order, or of neither.
///
/// Fails if `crossings::announce_changes` goes without its lock or does not look again, or if
/// `announced` is `Relaxed`.
#[test]
#[ignore = "takes up to a minute; the gate runs it"]
fn crossing_a_limit_in_both_directions() {
    check(3, || {
        let tenant = limited_to(1000);
        let (held, other) = (tag("tenant/one").charge(2000), tag("tenant/other"));
        let mut next = other.charge(0);
        let heard = crossings(|| _ = race(|| drop(held), || next.resize(2000)));
        let directions: Vec<_> = heard.iter().map(|crossing| crossing.1).collect();
        assert!(tenant.over_budget() && matches!(directions[..], [] | [false, true]), "{heard:?}");
    });
}

/// Fails if `budget::replace` goes without its lock.
#[test]
fn one_of_two_budgets_stands_whole() {
    fn model<const SOFT: u64>() {
        let tenant = tag("tenant");
        let (soft, hard) = (Budget::unlimited().soft(SOFT), Budget::unlimited().hard(1000));
        race(|| tenant.set_budget(soft), || tenant.set_budget(hard));
        let refuses = tenant.try_charge(2000).is_err();
        let _forced = tenant.charge(2000);
        assert_eq!(tenant.over_budget(), refuses || SOFT < 2000);
    }
    // Both budgets have a limit here, and a mix of the two may have none.
    check(2, model::<1000>);
    // This soft limit is as good as none.
    check(3, model::<{ u64::MAX }>);
}

/// A tag falls back under its limit just as its last handle goes.
///
/// Fails if `Kept::new` names the nearest open tag for a crossing.
#[test]
fn a_closing_tags_crossing_is_not_its_parents() {
    check(3, || {
        let request = tag("server").transient("request").unwrap();
        request.set_budget(Budget::unlimited().soft(1000));
        vm::record_reserve(0x1000, 2000, &request).unwrap();
        vm::record_commit(0x1000, 2000).unwrap();
        let uncommit = || vm::record_uncommit(0x1000, 2000).unwrap();
        let heard = crossings(|| _ = race(|| drop(request), uncommit));
        assert!(heard.iter().all(|crossing| crossing.0 == "server/request"), "{heard:?}");
    });
}
