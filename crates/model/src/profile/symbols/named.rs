//! The names of one profile's addresses.

use std::collections::HashMap;
use std::rc::Rc;

use super::frame::Frame;
use crate::profile::{CodeMapping, Pc};

/// How the files of the C and C++ standard libraries begin.
const STANDARD_LIBRARIES: [&str; 8] = [
    "libc.so",
    "libc-2.",
    "ld-linux",
    "ld-musl",
    "libpthread",
    "libgcc_s.",
    "libstdc++.",
    "libc++.",
];

/// How many of its names a mapping has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Found {
    #[default]
    NoFile,
    /// Only those that it exports.
    Stripped,
    Names,
}

/// What is known about one address.
struct Place {
    /// An index into [`Symbols::mappings`].
    mapping: Option<usize>,
    /// Innermost first; several if functions were inlined, and none if the address has no name.
    frames: Rc<[Frame]>,
}

/// One entry of a stack as it is shown.
#[derive(Clone, Copy)]
pub struct Call<'s> {
    pub pc: Pc,
    pub mapping: Option<usize>,
    pub frames: &'s [Frame],
}

/// One of a call's frames, or a call that has none.
#[derive(Clone, Copy)]
pub(super) struct Step<'s> {
    pub pc: Pc,
    pub mapping: Option<&'s CodeMapping>,
    pub frame: Option<&'s Frame>,
}

impl Step<'_> {
    /// An address without a name is given as a place in its file.
    pub fn name(&self) -> String {
        match (self.frame, self.mapping) {
            (Some(frame), _) => frame.name.clone(),
            (None, Some(mapping)) => {
                format!("{}+{:#x}", self.file_name(), mapping.offset_of(self.pc.0))
            }
            (None, None) => format!("{:#x}", self.pc.0),
        }
    }

    pub fn file_name(&self) -> std::borrow::Cow<'_, str> {
        self.mapping.and_then(|it| it.path.file_name()).unwrap_or_default().to_string_lossy()
    }

    pub fn is_standard(&self) -> bool {
        let file = self.file_name();
        self.frame.is_some_and(Frame::is_standard)
            || STANDARD_LIBRARIES.iter().any(|library| file.starts_with(library))
    }
}

#[derive(Default)]
pub struct Symbols {
    pub mappings: Vec<CodeMapping>,
    /// For each mapping. Nothing is looked for where there are no addresses.
    pub found: Vec<Found>,
    places: HashMap<Pc, Place>,
}

impl Symbols {
    pub fn new(mappings: Vec<CodeMapping>) -> Symbols {
        Symbols { found: vec![Found::NoFile; mappings.len()], mappings, places: HashMap::new() }
    }

    pub fn knows(&self, pc: Pc) -> bool {
        self.places.contains_key(&pc)
    }

    pub fn insert(&mut self, pc: Pc, mapping: Option<usize>, frames: Rc<[Frame]>) {
        let mapping = mapping.filter(|index| *index < self.mappings.len());
        self.places.insert(pc, Place { mapping, frames });
    }

    /// Gives another name to each address for which `name` has one.
    pub fn rename(&mut self, name: impl Fn(Pc) -> Option<String>) {
        for (pc, place) in &mut self.places {
            if let Some(name) = name(*pc) {
                place.frames = Rc::new([Frame::named(&name)]);
            }
        }
    }

    /// The stack, innermost first, from the function that asked for the memory outwards.
    pub fn calls(&self, stack: &[Pc]) -> Vec<Call<'_>> {
        let call = |&pc| {
            let Place { mapping, frames } = self.places.get(&pc)?;
            Some(Call { pc, mapping: *mapping, frames })
        };
        let mut calls: Vec<_> = stack.iter().filter_map(call).collect();
        if let Some((call, frame)) = self.first_to_show(&calls) {
            calls[call].frames = &calls[call].frames[frame..];
            calls.drain(..call);
        }
        calls
    }

    /// The names of [`calls`](Self::calls).
    pub fn names(&self, stack: &[Pc]) -> Vec<String> {
        self.steps(stack).map(|step| step.name()).collect()
    }

    pub(super) fn steps(&self, stack: &[Pc]) -> impl Iterator<Item = Step<'_>> + use<'_> {
        self.calls(stack).into_iter().flat_map(|call| self.steps_of(call))
    }

    fn steps_of<'s>(&'s self, call: Call<'s>) -> impl Iterator<Item = Step<'s>> {
        let (pc, mapping) = (call.pc, call.mapping.map(|index| &self.mappings[index]));
        (0..call.frames.len().max(1)).map(move |at| Step {
            pc,
            mapping,
            frame: call.frames.get(at),
        })
    }

    /// The position of the first frame that is neither the allocator's nor a standard library's.
    fn first_to_show(&self, calls: &[Call]) -> Option<(usize, usize)> {
        // Line tables give no paths, so what is inlined into the allocator is not known by its name.
        let outermost =
            calls.iter().map_while(|call| call.frames.last().filter(|it| it.is_standard()));
        let within = outermost.enumerate().filter(|(_, frame)| frame.is_allocator()).last();
        let steps = || {
            let calls = calls.iter().enumerate().skip(within.map_or(0, |(index, _)| index + 1));
            calls.flat_map(|(index, call)| {
                self.steps_of(*call).enumerate().map(move |(depth, step)| ((index, depth), step))
            })
        };
        // `malloc` and its family are never inlined, so an inlined `realloc` is another function.
        let entry = steps().position(|((index, depth), step)| {
            let is_inlined = depth + 1 < calls[index].frames.len();
            step.frame.is_some_and(|it| {
                it.is_allocator_entry() && (!is_inlined || it.name.contains("__rust_"))
            })
        });
        let outside = || steps().skip(entry.map_or(0, |entry| entry + 1));
        Some(outside().find(|(_, step)| !step.is_standard()).or_else(|| outside().next())?.0)
    }
}
