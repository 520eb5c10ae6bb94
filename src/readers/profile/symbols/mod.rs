//! Turns addresses into names. Nothing is kept from one use to the next, so that a process pays
//! for symbols only while it is writing a profile.

mod elf;
mod frame;
mod mapped;

use std::collections::BTreeMap;
use std::fs::File;

pub(super) use frame::Frame;

use super::collect;
use super::model::{Code, CodeMapping, Pc, Samples};
use elf::Elf;
use mapped::Mapped;

/// What is known about one address.
#[derive(Default)]
struct Place {
    /// An index into [`Symbols::mappings`].
    mapping: Option<usize>,
    /// Innermost first; several if functions were inlined, and none if the address has no name.
    frames: Vec<Frame>,
}

/// One entry of a stack as it is shown.
#[derive(Clone, Copy)]
pub(super) struct Call<'s> {
    pub pc: Pc,
    pub mapping: Option<usize>,
    pub frames: &'s [Frame],
}

pub(super) struct Symbols {
    pub mappings: Vec<CodeMapping>,
    /// For each mapping, whether its file has a full symbol table, so that no tool could add names.
    pub has_names: Vec<bool>,
    places: BTreeMap<Pc, Place>,
}

impl Symbols {
    pub(super) fn resolve(samples: &Samples, code: &Code) -> Symbols {
        let mut places = BTreeMap::<Pc, Place>::new();
        for pc in samples.pcs() {
            places.entry(pc).or_default();
        }
        let mut has_names = Vec::new();
        for (index, mapping) in code.mappings.iter().enumerate() {
            let within = Pc(mapping.addresses.start)..Pc(mapping.addresses.end);
            let mut places: Vec<_> = places.range_mut(within).collect();
            for (_, place) in &mut places {
                place.mapping = Some(index);
            }
            has_names.push(name_from_file(mapping, &mut places).unwrap_or(false));
        }
        for (&pc, place) in &mut places {
            if let Some(frame) = name_without_file(pc, samples) {
                place.frames = vec![frame];
            }
        }
        Symbols { mappings: code.mappings.clone(), has_names, places }
    }

    /// The stack, innermost first, from the function that asked for the memory outwards.
    pub(super) fn calls(&self, stack: &[Pc]) -> Vec<Call<'_>> {
        let call = |&pc| {
            let Place { mapping, frames } = self.places.get(&pc)?;
            Some(Call { pc, mapping: *mapping, frames })
        };
        let mut calls: Vec<_> = stack.iter().filter_map(call).collect();
        if let Some((call, frame)) = first_to_show(&calls) {
            calls[call].frames = &calls[call].frames[frame..];
            calls.drain(..call);
        }
        calls
    }

    /// The names of [`calls`](Self::calls). An address without one is given as a place in its file.
    pub(super) fn names(&self, stack: &[Pc]) -> Vec<String> {
        let mut names = Vec::new();
        for Call { pc: Pc(pc), mapping, frames } in self.calls(stack) {
            names.extend(frames.iter().map(|frame| frame.name.clone()));
            if frames.is_empty() {
                names.push(match mapping.map(|index| &self.mappings[index]) {
                    Some(mapping) => {
                        let file = mapping.path.file_name().unwrap_or_default();
                        format!("{}+{:#x}", file.display(), mapping.offset_of(pc))
                    }
                    None => format!("{pc:#x}"),
                });
            }
        }
        names
    }
}

/// The position of the first frame that is neither the allocator's nor an intermediary's.
fn first_to_show(calls: &[Call]) -> Option<(usize, usize)> {
    let frames = || {
        calls.iter().enumerate().flat_map(|(index, call)| {
            let inlined = 0..call.frames.len().max(1);
            inlined.map(move |depth| ((index, depth), call.frames.get(depth)))
        })
    };
    // Not every frame within the allocator is known by its name: line tables give no paths.
    let entry = frames().position(|(_, frame)| frame.is_some_and(Frame::is_allocator_entry));
    let mut outside = frames().skip(entry.map_or(0, |entry| entry + 1));
    Some(outside.find(|(_, frame)| !frame.is_some_and(Frame::is_intermediary))?.0)
}

fn name_without_file(pc: Pc, samples: &Samples) -> Option<Frame> {
    match pc {
        Pc::TRUNCATED => Some(Frame::named("[truncated]")),
        Pc::NO_ROOM => Some(Frame::named("[too many stacks]")),
        _ => match pc.as_generated() {
            Some(_) => Some(Frame::named(samples.generated.get(&pc)?)),
            // A runtime may also register the built-in code that was linked into the program.
            None => Some(Frame::named(&crate::readers::code::lookup(pc.0)?.name)),
        },
    }
}

/// Fills in the ascending `places`, and says whether the file has a full symbol table.
fn name_from_file(mapping: &CodeMapping, places: &mut [(&Pc, &mut Place)]) -> Option<bool> {
    places.first()?;
    let file = Mapped::new(&collect::open(mapping)?)?;
    let elf = Elf::parse(file.bytes())?;
    let address = |(Pc(pc), _): &(&Pc, _)| elf.address_of(mapping.offset_of(*pc));
    let addresses: Vec<u64> = places.iter().map(address).collect::<Option<_>>()?;

    // Only the symbols of a separate debug file are read. Its other sections are compressed as a
    // rule, and unpacking the C library's for every profile would cost more than all the rest.
    let debug_file = elf.is_stripped().then(|| debug_file(&mapping.build_id)).flatten();
    let debug_elf = debug_file.as_ref().and_then(|file| Elf::parse(file.bytes()));
    let with_symbols = debug_elf.as_ref().filter(|elf| !elf.is_stripped()).unwrap_or(&elf);

    let found = elf.inlined_frames(&addresses).into_iter().zip(with_symbols.symbols(&addresses));
    for ((_, place), (mut frames, symbol)) in places.iter_mut().zip(found) {
        // Brief debug information has only the last part of a name, where the symbol has it all.
        let has_path = frames.last().is_some_and(|outermost| outermost.name != outermost.symbol);
        if let Some(symbol) = symbol.filter(|_| !has_path) {
            let Frame { file, line, .. } = frames.pop().unwrap_or_default();
            frames.push(Frame { file, line, ..Frame::of_symbol(&symbol) });
        }
        frames.retain(|frame| !frame.name.is_empty());
        place.frames = frames;
    }
    Some(!with_symbols.is_stripped())
}

/// Where distributions install what they strip from a file.
fn debug_file(build_id: &str) -> Option<Mapped> {
    let (folder, name) = build_id.split_at_checked(2)?;
    Mapped::new(&File::open(format!("/usr/lib/debug/.build-id/{folder}/{name}.debug")).ok()?)
}
