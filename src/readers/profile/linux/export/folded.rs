//! A snapshot as folded stacks: one line for each, `[tag];outermost;...;innermost bytes`.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::readers::profile::profiler::snapshot::Snapshot;
use crate::readers::profile::profiler::symbols::Symbols;

pub(in crate::readers::profile) fn encode(snapshot: &Snapshot, symbols: &Symbols) -> String {
    // Stacks that differ only in their addresses share a line.
    let mut lines = BTreeMap::<String, f64>::new();
    for sample in &snapshot.samples {
        let mut line = String::from("[");
        line.extend(sample.tag.chars().map(harmless));
        line.push(']');
        for name in symbols.names(&sample.stack).iter().rev() {
            line.push(';');
            line.extend(name.chars().map(harmless));
        }
        *lines.entry(line).or_default() += sample.live.bytes;
    }
    lines.into_iter().fold(String::new(), |mut text, (line, bytes)| {
        _ = writeln!(text, "{line} {bytes:.0}");
        text
    })
}

/// The format has no escapes, and `[u8; 4]` must not become two frames.
fn harmless(character: char) -> char {
    match character {
        ';' => ',',
        _ if character.is_control() => char::REPLACEMENT_CHARACTER,
        _ => character,
    }
}
