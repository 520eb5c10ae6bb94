//! A stackful coroutine may yield inside any guard, and go on on another thread.

use std::hint::black_box;
use std::sync::Barrier;
use std::thread;

use nmt::{Budget, Tag};

use crate::common::child::alone;
use crate::common::tag;
use crate::coroutine::{Coroutine, Yielder};

const MIB: usize = 1 << 20;

/// Notices a block that two threads were given.
fn churn(mark: u8) {
    for _ in 0..50 {
        let blocks = Vec::from_iter((0..400).map(|index| vec![mark; 8 + index % 5 * 24]));
        assert!(black_box(&blocks).iter().flatten().all(|byte| *byte == mark));
    }
}

/// `body` pauses once, on a thread that then allocates while another runs the rest. Afterwards all the
/// blocks of `body`'s tag are gone, and the second thread has its own tag still.
fn moves(body: fn(&Tag, &Yielder)) {
    let (guest, host) = (tag("guest"), tag("host"));
    for first_thread_ends in [false, true] {
        let mut coroutine = Coroutine::new(move |yielder| {
            body(&tag("guest"), yielder);
            churn(1);
        });
        let finish = |coroutine: &mut Coroutine| {
            host.scope(|| {
                coroutine.resume();
                assert_eq!(Tag::current(), host);
                churn(2);
            });
        };
        let start = Barrier::new(2);
        thread::scope(|threads| {
            let first = threads.spawn(|| {
                coroutine.resume();
                if !first_thread_ends {
                    thread::scope(|threads| {
                        threads.spawn(|| (start.wait(), finish(&mut coroutine)));
                        start.wait();
                        churn(3);
                    });
                }
            });
            first.join().unwrap();
        });
        if first_thread_ends {
            finish(&mut coroutine);
        }
    }
    let (guest, host) = (guest.usage(), host.usage());
    assert!(guest.live_bytes < 2000 && host.live_bytes < 2000, "{guest:?} {host:?}");
}

macro_rules! survives {
    ($($name:ident: $body:expr;)*) => {$(
        #[test]
        fn $name() {
            alone(|| moves($body));
        }
    )*};
}

survives! {
    a_scope: |tag, it| tag.scope(|| (churn(4), it.pause(), churn(5)).0);
    nested_scopes: |tag, it| tag.scope(|| tag.child("inner").unwrap().scope(|| it.pause()));
    a_transient_scope: |tag, it| {
        let request = tag.transient("request").unwrap();
        let kept = request.scope(|| (vec![7u8; 100], it.pause()).0);
        drop(request);
        assert_eq!(kept, [7; 100]);
    };
    scopes_on_both_sides_of_a_pause: |tag, it| {
        tag.scope(|| churn(4));
        it.pause();
        tag.scope(|| (churn(5), assert_eq!(Tag::current(), *tag)));
    };
    fallible: |tag, it| tag.scope(|| nmt::fallible(|| (it.pause(), churn(4)).0));
    measure: |_, it| assert_eq!(nmt::measure(|| (it.pause(), churn(4))).1.allocations, 0);
    locks_on_both_sides_of_a_pause: |tag, it| {
        black_box(tag.usage());
        it.pause();
        (0..20_000).for_each(|_| _ = black_box(tag.usage()));
    };
    reclaiming: |tag, it| {
        let tight = tag.child("tight").unwrap();
        tight.set_budget(Budget::unlimited().hard(MIB as u64));
        let reserve = || Vec::<u8>::new().try_reserve(2 * MIB);
        // The refusal is the first thread's, and the second one has had none.
        let result = tight.scope(|| nmt::reclaiming(|| (reserve(), it.pause()).0));
        assert!(result.is_err() && nmt::last_refusal().is_none());
        assert!(tight.scope(|| nmt::reclaiming(reserve)).is_err() && nmt::last_refusal().is_some());
    };
}

#[cfg(feature = "allocator-api2")]
survives! {
    a_collection: |tag, it| {
        let mut rows = allocator_api2::vec::Vec::new_in(tag.allocator());
        rows.push(0);
        it.pause();
        (1..10_000).for_each(|row| rows.push(row));
        assert!(rows.into_iter().eq(0..10_000));
    };
}

#[cfg(feature = "tracing")]
survives! {
    a_span: |_, it| {
        use tracing_subscriber::layer::SubscriberExt;

        let subscriber = tracing_subscriber::registry().with(nmt::TagLayer::new());
        _ = tracing::subscriber::set_global_default(subscriber);
        tracing::info_span!("job", nmt.tag = "guest/span").in_scope(|| (it.pause(), churn(4)));
    };
}

#[test]
fn what_else_a_thread_runs_is_not_refused_for_a_coroutines_fallible() {
    alone(|| {
        let tight = tag("tight");
        tight.set_budget(Budget::unlimited().hard(MIB as u64));
        let is_refused = || {
            tag("tight").scope(|| black_box(&mut Vec::<u8>::new()).try_reserve(2 * MIB).is_err())
        };
        let bystander = || Coroutine::new(move |_| assert!(!is_refused()));
        // One stack lies above the coroutine's, and one below.
        let mut older = bystander();
        let mut coroutine = Coroutine::new(move |it| {
            nmt::fallible(|| {
                it.pause();
                assert!(is_refused());
                it.pause();
            });
            it.pause();
            assert!(!is_refused());
        });
        let mut newer = bystander();

        coroutine.resume();
        assert!(!is_refused() && nmt::fallible(is_refused));
        older.resume();
        newer.resume();
        coroutine.resume();
        // It ends the call on another thread, and comes back to the one that it left inside it.
        thread::scope(|threads| _ = threads.spawn(|| coroutine.resume()));
        coroutine.resume();
        assert_eq!(nmt::last_refusal().unwrap().tag, Some(tight));
    });
}

#[test]
fn a_threads_own_measurement_outlasts_a_visiting_coroutines() {
    let mut coroutine = Coroutine::new(|it| _ = nmt::measure(|| it.pause()));
    thread::scope(|threads| _ = threads.spawn(|| coroutine.resume()));
    let (_block, cost) = nmt::measure(|| (coroutine.resume(), black_box(vec![1u8; 1000])));
    assert_eq!(cost.allocated_bytes, 1000);
}
