//! Memory that the program declares.

use crate::{MIB, NONE, block, limited, tag, try_block};
use nmt::{ErrorKind, Limit};

#[test]
fn a_charge_counts_is_resized_and_ends_on_any_thread() {
    let figures =
        || (tag("declared").usage().external_bytes, tag("declared").usage().charged_bytes);
    let _block = block(&tag("declared"), 5);
    let mut charge = tag("declared/sqlite").charge(1000);
    for bytes in [1000, 9000, 0, 70] {
        charge.resize(bytes);
        assert_eq!((charge.bytes(), figures()), (bytes, (bytes, bytes + 5)));
    }
    std::thread::spawn(move || drop(charge)).join().unwrap();
    assert_eq!(figures(), (0, 5));
    assert!(tag("declared/sqlite").usage().peak_charged_bytes == 9000);
    assert_eq!(tag("declared/sqlite").usage().committed_bytes, 0);
}

#[test]
fn try_charge_is_refused_to_the_byte_and_says_by_whom() {
    let tenant = limited("refuser", NONE.hard(MIB));
    let query = tenant.transient("query").unwrap();
    let mut charge = query.try_charge(MIB).unwrap();
    assert!(!query.over_budget() && query.try_charge(0).is_ok());
    for error in [query.try_charge(1).unwrap_err(), charge.try_resize(u64::MAX).unwrap_err()] {
        let overrun = error.overrun().unwrap();
        assert_eq!((error.kind(), overrun.limit), (ErrorKind::OverBudget, Limit::Hard));
        assert_eq!((overrun.tag.as_ref(), overrun.charged_bytes), (Some(&tenant), MIB));
        assert!(error.to_string().contains("`refuser`"), "{error}");
    }
    assert_eq!(charge.bytes(), MIB);
    charge.resize(3 * MIB);
    assert!(query.over_budget());
    charge.try_resize(2 * MIB).expect("shrinking is never refused");
}

#[test]
fn charges_and_blocks_share_a_limit() {
    let query = limited("sharing", NONE.hard(4 * MIB));
    let charge = query.charge(3 * MIB);
    assert!(try_block(&query, 2 * MIB).is_none());
    drop(charge);
    let _held = try_block(&query, 2 * MIB).unwrap();
    assert!(query.try_charge(3 * MIB).is_err());
}

#[test]
fn absurd_charges_do_not_wrap() {
    let query = limited("absurd", NONE.soft(MIB));
    let charges = [u64::MAX, u64::MAX, 1 << 63].map(|bytes| query.charge(bytes));
    assert!(query.over_budget());
    assert_eq!(query.usage().external_bytes, 3 << 50);
    drop(charges);
    assert!(!query.over_budget() && query.usage().external_bytes == 0);
}
