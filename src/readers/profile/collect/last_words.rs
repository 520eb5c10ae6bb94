//! Writes the stacks that hold the most to stderr, as the process dies. Nothing here allocates.

use std::fs::File;

use super::heaviest::{self, Ranking};
use super::store::has_started;
use super::symbol_table::{MAX_NAME, NameRef, SymbolTable};
use super::unwind::objects;
use crate::os::units::Bytes;
use crate::os::{self, Line};
use crate::readers::profile::callers;
use crate::readers::profile::model::{Pc, SiteView};
use crate::readers::profile::stored::SiteRef;
use crate::tracker::tags::Node;

const STACKS: usize = 3;
const FRAMES: usize = 6;
/// Only this many of a stack's innermost frames are looked up, the allocator's included.
const DEPTH: usize = 48;

type Name = Line<200>;

/// `within` is a lasting tag.
pub(super) fn write(within: &'static Node) {
    if !has_started() {
        return;
    }
    // Sites that differ only in their tag or thread are shown as one.
    let ranking = Ranking::within(within);
    let mut stacks = [(0, SiteRef(0)); 32];
    let mut count = 0;
    for site in ranking.sites() {
        heaviest::view(site, |view| {
            let is_same = |(_, other): &(u64, SiteRef)| {
                heaviest::view(*other, |it| it.stack == view.stack) == Some(true)
            };
            let place = stacks[..count].iter().position(is_same).unwrap_or(count);
            if let Some(stack) = stacks.get_mut(place) {
                *stack = (stack.0 + view.live.bytes, site);
                count = count.max(place + 1);
            }
        });
    }
    stacks.sort_unstable_by_key(|(bytes, _)| !bytes);
    if count > 0 {
        os::write_stderr("nmt: largest stacks, estimated from samples:\n");
    }
    let program = File::open("/proc/thread-self/exe").ok().and_then(SymbolTable::of);
    for (bytes, site) in stacks.into_iter().take(count.min(STACKS)) {
        heaviest::view(site, |view| write_stack(view, bytes, program.as_ref()));
    }
}

fn write_stack(site: &SiteView, bytes: u64, program: Option<&SymbolTable>) {
    let stack = &site.stack[..site.stack.len().min(DEPTH)];
    let mut places = [(Pc::default(), None); DEPTH];
    places.iter_mut().zip(stack).for_each(|(place, pc)| place.0 = *pc);
    places.sort_unstable_by_key(|(pc, _)| *pc);
    if let Some((table, loaded)) = program.zip(objects::lasting().next()) {
        table.find(loaded.bias, &mut places);
    }
    let name = |pc: &Pc| {
        let symbol = places.iter().find(|(other, _)| other == pc).and_then(|(_, name)| *name);
        name_of(*pc, site, program.zip(symbol))
    };
    let entry = stack.iter().position(|pc| callers::is_allocator_entry(name(pc).as_str()));
    // A preloaded nmt has no names here.
    let in_library =
        |pc: &Pc| objects::lasting().skip(1).any(|it| it.is_ours() && it.addresses.contains(&pc.0));
    let outside = stack[entry.map_or(0, |entry| entry + 1)..]
        .iter()
        .skip_while(|pc| entry.is_none() && in_library(pc));
    let names = outside.map(name).skip_while(|name| callers::is_intermediary(name.as_str(), false));
    for (depth, name) in names.take(FRAMES).enumerate() {
        let mut line = Line::<256>::new();
        match depth {
            0 => line.add(format_args!("nmt: {:>12}  {}\n", Bytes(bytes), name.as_str())),
            _ => line.add(format_args!("nmt: {:>12}    {}\n", "", name.as_str())),
        }
        os::write_stderr(line.as_str());
    }
}

fn name_of(pc: Pc, site: &SiteView, symbol: Option<(&SymbolTable, NameRef)>) -> Name {
    let (mut name, mut buffer) = (Name::new(), [0; MAX_NAME]);
    if let Some(text) = pc.marker_name().or_else(|| (site.generated)(pc)) {
        text.split(char::is_control).for_each(|part| name.add(format_args!("{part}")));
    } else if let Some((table, symbol)) = symbol {
        name.add(format_args!("{:#}", rustc_demangle::demangle(table.name(symbol, &mut buffer))));
    } else if let Some(program) =
        objects::lasting().next().filter(|it| it.addresses.contains(&pc.0))
    {
        name.add(format_args!("program+{:#x}", pc.0.wrapping_sub(program.bias)));
    } else {
        name.add(format_args!("{:#x}", pc.0));
    }
    name
}
