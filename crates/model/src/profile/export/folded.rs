//! A profile as folded stacks: one line for each, `[tag];outermost;...;innermost bytes`.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::profile::Samples;
use crate::profile::symbols::Symbols;

pub fn encode(samples: &Samples, symbols: &Symbols) -> String {
    // Stacks that differ only in their addresses share a line.
    let mut lines = BTreeMap::<String, u64>::new();
    let generations =
        samples.sites.iter().flat_map(|site| site.generations.iter().map(move |it| (site, it)));
    for (site, generation) in generations {
        let mut line = String::from("[");
        line.extend(generation.tag.as_ref().unwrap_or(&site.tag).chars().map(harmless));
        line.push(']');
        for name in symbols.names(&site.stack).iter().rev() {
            line.push(';');
            line.extend(name.chars().map(harmless));
        }
        *lines.entry(line).or_default() += generation.live.bytes;
    }
    lines.into_iter().fold(String::new(), |mut text, (line, bytes)| {
        _ = writeln!(text, "{line} {bytes}");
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
