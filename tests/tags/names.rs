//! Making tags: the rules for names, and the limit.

use crate::child::alone;
use crate::{block, live, row, tag};
use nmt::{ErrorKind, Tag};
use std::collections::HashSet;

fn refusal(result: Result<Tag, nmt::Error>) -> ErrorKind {
    result.unwrap_err().kind()
}

#[test]
fn one_name_is_one_tag_however_it_was_made() {
    static DECLARED: Tag = Tag::new("same/name");
    let early = DECLARED.clone();
    let ways = [
        early,
        Tag::new("same/name"),
        tag("same/name"),
        tag("same").child("name").unwrap(),
        DECLARED.scope(Tag::current),
    ];
    let _blocks = ways.each_ref().map(|way| way.scope(|| block(10)));
    assert!(ways.iter().all(|way| live(way) == 50 && way.name() == "same/name"));
    #[allow(clippy::mutable_key_type, reason = "a tag's hash never changes")]
    let distinct = HashSet::from(ways);
    assert_eq!(distinct.len(), 1);
    assert_ne!(DECLARED, tag("same"));
}

#[test]
fn threads_that_race_to_make_a_tag_get_the_same_one() {
    let start = std::sync::Barrier::new(4);
    let names: Vec<_> = (0..300).map(|index| format!("raced/{index}/leaf")).collect();
    let race = || {
        start.wait();
        names.iter().for_each(|name| drop(tag(name).scope(|| block(1))));
    };
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(race)));
    assert!(names.iter().all(|name| tag(name).usage().allocations == 4));
    assert_eq!(tag("raced").usage().allocations, 1200);
}

#[test]
fn a_tag_has_a_row_from_its_first_use_and_so_have_its_parents() {
    static DEEP: Tag = Tag::new("first/use/deep");
    assert!(row("first").is_none());
    let _block = DEEP.scope(|| block(77));
    for (name, own) in [("first", 0), ("first/use", 0), ("first/use/deep", 77)] {
        let row = row(name).unwrap();
        assert_eq!((row.own().live_bytes, row.total().live_bytes), (own, 77));
    }
}

#[test]
fn names_follow_the_rules() {
    let longest = "é".repeat(127) + "x";
    for good in [&longest, "1/2/3/4/5/6/7/8", " ", "日本/語", "nmtx", "x/nmt", "\"{}\\", "\u{a0}"]
    {
        assert_eq!(tag(good).name(), good);
        assert!(row(good).is_some());
    }
    let too_long = longest.clone() + "x";
    let controls = ["a\n", "\0", "a\u{7f}", "a\u{85}b", "\u{1b}[m"];
    for bad in ["", "/", "a/", "/a", "a//b", "1/2/3/4/5/6/7/8/9", &too_long].iter().chain(&controls)
    {
        let error = Tag::named(bad).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidName, "{bad:?}");
        assert!(!error.to_string().contains(char::is_control), "{error}");
    }
    let parts = [("x", ""), ("x", "a/b"), ("x", "\t"), ("1/2/3/4/5/6/7/8", "9"), (&longest, "x")];
    for (parent, part) in parts {
        assert_eq!(refusal(tag(parent).child(part)), ErrorKind::InvalidName);
        assert_eq!(refusal(tag(parent).transient(part)), ErrorKind::InvalidName);
    }
}

#[test]
#[should_panic = "must not be empty"]
fn a_bad_name_panics_outside_a_static() {
    Tag::new(std::hint::black_box("a//b"));
}

#[test]
fn the_allocators_subtree_is_closed_to_users() {
    // The list of ranges would keep other tests' transient tags open.
    alone(|| {
        for name in ["nmt", "nmt/heap", "nmt/new"] {
            assert_eq!(refusal(Tag::named(name)), ErrorKind::ReservedTag);
        }
        let ranges = nmt::vm::ranges();
        let own = &ranges.iter().find(|it| it.tag.name().starts_with("nmt/")).unwrap().tag;
        assert_eq!(refusal(own.child("x")), ErrorKind::ReservedTag);
        assert_eq!(refusal(own.transient("x")), ErrorKind::ReservedTag);
        assert_eq!(own.try_charge(1).unwrap_err().kind(), ErrorKind::ReservedTag);
        let _charge = own.charge(1);
        own.set_budget(nmt::Budget::unlimited().soft(0));
        assert_eq!(own.usage().external_bytes, 0);
        assert!(!own.over_budget());
        assert_eq!(tag("outsider").scope(|| own.scope(Tag::current)), tag("outsider"));
    });
}

#[test]
fn sixty_thousand_tags_can_be_open() {
    static LATE: Tag = Tag::new("late");
    alone(|| {
        let root = tag("many");
        let mut passing: Vec<_> = (0..9_999).map(|_| root.transient("passing").unwrap()).collect();
        let lasting: Vec<_> = (0..50_000).map(|it| root.child(&it.to_string()).unwrap()).collect();
        for refused in [Tag::named("one more"), root.child("more"), root.transient("more")] {
            let error = refused.unwrap_err();
            assert!(error.kind() == ErrorKind::TooManyTags && error.to_string().contains("60,000"));
        }
        assert_eq!(tag("many/49999"), lasting[49_999], "known tags are still found");
        let _last = lasting[49_999].scope(|| block(5));
        let _homeless = LATE.scope(|| block(3 << 20));
        let report = nmt::report();
        assert_eq!(report.tag("many").unwrap().live_bytes, 5);
        assert_eq!(report.tag("untagged/overflow").unwrap().live_bytes, 3 << 20);
        assert!(report.to_string().contains("overflow"));

        passing.pop();
        assert_eq!(refusal(Tag::named("two/parts")), ErrorKind::TooManyTags);
        let _housed = LATE.scope(|| block(7));
        assert_eq!(live(&tag("late")), 7, "a closed tag makes room");
    });
}
