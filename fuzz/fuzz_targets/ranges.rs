//! Any records leave the range model equal to one that keeps a state for each byte.
//!
//! Each three bytes of the input are a call with its tag, a start and a length.

#![no_main]

use nmt::{ErrorKind, Tag, vm};

/// The window ends at the last address that a range can reach, so that longer ranges wrap.
const LEN: usize = 300;
const BASE: usize = usize::MAX - LEN;

static TAGS: [Tag; 4] = [Tag::new("untagged"), Tag::new("a"), Tag::new("a/b"), Tag::new("c")];

/// The index of its tag and whether it is committed, unless it is unknown.
type Byte = Option<(usize, bool)>;

fn record(bytes: &mut [Byte; LEN], [call, start, len]: [u8; 3]) {
    let (tag, offset, len) = (usize::from(call / 5) % TAGS.len(), usize::from(start), len.into());
    let start = BASE + offset;
    let (result, effect): (_, &dyn Fn(Byte) -> Byte) = match call % 5 {
        0 => (vm::record_reserve(start, len, &TAGS[tag]), &|_| Some((tag, false))),
        1 => (vm::record_commit(start, len), &|was| Some((was.map_or(0, |it| it.0), true))),
        2 => (vm::record_uncommit(start, len), &|was| was.map(|it| (it.0, false))),
        3 => (vm::record_release(start, len), &|_| None),
        _ => (vm::record_retag(start, len, &TAGS[tag]), &|was| was.map(|it| (tag, it.1))),
    };
    match bytes.get_mut(offset..offset + len) {
        Some(changed) => {
            result.unwrap();
            changed.iter_mut().for_each(|byte| *byte = effect(*byte));
        }
        None => assert_eq!(result.unwrap_err().kind(), ErrorKind::InvalidRange),
    }
}

fn check(bytes: &[Byte; LEN]) {
    let plain = |it: vm::RangeInfo| (it.start, it.len, it.committed, it.tag);
    let (mut start, mut known) = (BASE, Vec::new());
    for run in bytes.chunk_by(|a, b| a == b) {
        let range = run[0].map(|(tag, committed)| (start, run.len(), committed, TAGS[tag].clone()));
        for address in [start, start + run.len() - 1] {
            assert_eq!(vm::lookup(address).map(plain), range);
        }
        known.extend(range);
        start += run.len();
    }
    let listed = vm::ranges().into_iter().filter(|it| it.start >= BASE).map(plain);
    assert_eq!(listed.collect::<Vec<_>>(), known);
    for tag in &TAGS {
        let below =
            || bytes.iter().flatten().filter(|it| TAGS[it.0].name().starts_with(tag.name()));
        let usage = tag.usage();
        assert_eq!(usage.mapped_reserved_bytes, below().count() as u64);
        assert_eq!(usage.mapped_committed_bytes, below().filter(|it| it.1).count() as u64);
        assert!(usage.peak_committed_bytes <= LEN as u64, "{usage:?}");
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut bytes = [None; LEN];
    for call in data.as_chunks().0 {
        record(&mut bytes, *call);
        check(&bytes);
    }
    vm::record_release(BASE, LEN).unwrap();
});
