//! One name is one tag, whoever asks for it first.

use crate::scene::{tag, untagged};
use nmt_loom::model::{check, race};
use nmt_loom::{Tag, report};

/// Replays the ledger, which a first charge would do under a lock that orders the two threads.
fn catch_up() {
    let _ = untagged().usage();
}

/// Fails if the store in `Tag::register` or the load in `Tag::known_id` is `Relaxed`.
#[test]
fn two_first_uses_of_a_static_tag() {
    static CACHE: Tag = Tag::new("cache");
    check(3, || {
        catch_up();
        let _charges = race(|| CACHE.charge(1), || CACHE.charge(20));
        assert_eq!(tag("cache").usage().external_bytes, 21);
    });
}

/// One thread searches without the lock while the other adds the parent and the child.
///
/// Fails if `Link` is `Relaxed`, or `registry::named` does not search again under the lock.
#[test]
fn two_threads_name_one_tag() {
    check(3, || {
        catch_up();
        let _charges = race(|| tag("db/cache").charge(1), || tag("db/cache").charge(20));
        assert_eq!(tag("db/cache").usage().external_bytes, 21);
        let report = report();
        let rows = report.rows().iter().map(|row| row.name()).filter(|it| it.starts_with("db"));
        assert_eq!(rows.collect::<Vec<_>>(), ["db", "db/cache"]);
    });
}

/// Fails if `registry::child` does not search again under the lock.
#[test]
fn a_name_against_a_child() {
    check(3, || {
        let db = tag("db");
        catch_up();
        let _charges = race(|| tag("db/cache").charge(1), || db.child("cache").unwrap().charge(20));
        assert_eq!(tag("db/cache").usage().external_bytes, 21);
    });
}

/// The child that is found may have lost its last handle, and be about to close.
///
/// Fails if `Node::try_retain` adds to a count of zero.
#[test]
fn finding_a_transient_child_against_its_close() {
    check(3, || {
        let request = tag("server").transient("request").unwrap();
        let step = request.child("step").unwrap();
        let ((), found) = race(|| drop(step), || request.child("step").unwrap());
        let _charge = found.charge(20);
        assert_eq!(request.child("step").unwrap(), found);
        assert_eq!((found.usage().external_bytes, request.usage().external_bytes), (20, 20));
    });
}
