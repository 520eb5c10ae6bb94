//! Puts together where the code was at one time of a recording.

use std::collections::BTreeMap;
use std::time::Duration;

use nmt_model::profile::{Code, CodeMapping, Pc};
use nmt_model::recording::Recording;

/// How many records are asked, on each side of the time.
const RECORDS: usize = 8;

/// The last record before `time` decides. Those around it add the libraries that were opened since or
/// have been closed, and the names of further addresses.
pub(super) fn at(recording: &Recording, time: Duration) -> Code {
    let (before, after) =
        recording.code.split_at(recording.code.partition_point(|it| it.0 <= time));
    let (mut code, mut mappings) = (Code::default(), BTreeMap::<usize, &CodeMapping>::new());
    for (_, record) in before.iter().rev().take(RECORDS).chain(after.iter().take(RECORDS)) {
        let mut symbols_left = record.symbols.len();
        for mapping in record.mappings.iter().filter(|it| !it.addresses.is_empty()) {
            let (start, end) = (mapping.addresses.start, mapping.addresses.end);
            let other = mappings.range(..end).next_back().map(|(_, other)| *other);
            match other.filter(|other| other.addresses.end > start) {
                None => _ = mappings.insert(start, mapping),
                Some(other) if is_same(other, mapping) => {}
                Some(_) => continue,
            }
            // A damaged record may list one mapping again and again.
            for (pc, symbol) in record.symbols.range(Pc(start)..Pc(end)).take(symbols_left) {
                code.symbols.entry(*pc).or_insert_with(|| symbol.clone());
                symbols_left -= 1;
            }
        }
    }
    code.mappings = mappings.into_values().cloned().collect();
    code.mappings.sort_by_key(|mapping| !mapping.is_program);
    code
}

fn is_same(one: &CodeMapping, other: &CodeMapping) -> bool {
    (&one.addresses, &one.path, &one.build_id) == (&other.addresses, &other.path, &other.build_id)
}
