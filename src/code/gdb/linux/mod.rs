//! The subscriber that keeps gdb's list equal to the code map.

mod list;
mod symbol_file;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Release};

use crate::background::patiently;
use crate::code::listing::MACHINE_CODE;
use crate::events::{self, Event, EventKind, Filter, Subscription, Topic};
use crate::front::scope::as_reader;
use crate::os::Extent;
use crate::tracker::events::Arrival;
use crate::tracker::space::SPACE;
use crate::{Error, ErrorKind, heap};
use list::List;
use symbol_file::describe;

pub(super) fn subscribe() -> Result<Subscription, Error> {
    let mut registrar = as_reader(Registrar::new)?;
    let filter = Filter::all().topics(Topic::CODE).code_kinds(MACHINE_CODE).with_existing();
    events::subscribe(filter, move |event| patiently(|| registrar.handle(event)))
}

/// One more than the generation of the process in which a registrar lives, or zero. That of a
/// parent does not count, since its thread is not here.
static TAKEN_IN: AtomicU64 = AtomicU64::new(0);

/// The right to the list.
struct Turn;

impl Turn {
    fn take() -> Option<Turn> {
        let here = heap::generation() + 1;
        // It pairs with the store in `drop`, which follows the last use of the list.
        if TAKEN_IN.swap(here, AcqRel) == here { None } else { Some(Turn) }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        TAKEN_IN.store(0, Release);
    }
}

struct Registrar {
    list: List,
    /// What is registered at each start. A move does not repeat the name.
    known: HashMap<usize, (Arrival, Arc<str>)>,
    /// It is last, so that it is dropped after the list.
    _turn: Turn,
}

impl Registrar {
    fn new() -> Result<Registrar, Error> {
        let taken = |message| Error::new(ErrorKind::LimitReached, message);
        let turn = Turn::take().ok_or_else(|| taken("a GdbJit exists already"))?;
        let nothing = describe(Extent::EMPTY, "").map_err(|cause| {
            Error::io("cannot make a symbol file for gdb", std::io::Error::other(cause.to_string()))
        })?;
        #[allow(unsafe_code)]
        // SAFETY: only the holder of the turn has a list, and the turn outlives it.
        let list = unsafe { List::open(nothing) }.ok_or_else(|| {
            taken(
                "another runtime has registered code with gdb already: start GdbJit before it does",
            )
        })?;
        Ok(Registrar { list, known: HashMap::new(), _turn: turn })
    }

    fn handle(&mut self, event: &Event) {
        let arrival = event.placement.as_ref().map(|placement| placement.arrival);
        match (&event.kind, arrival) {
            (EventKind::CodeAdded { start, len, name, .. }, Some(arrival)) => {
                self.add(Extent::at(*start, *len), arrival, Arc::clone(name));
            }
            (EventKind::CodeMoved { from, to, len }, Some(arrival)) => {
                if let Some(name) = self.remove(*from) {
                    self.add(Extent::at(*to, *len), arrival, name);
                }
            }
            (EventKind::CodeRemoved { start, .. }, _) => drop(self.remove(*start)),
            // What has stayed is left alone, since gdb is slow to take a file back and read it again.
            (EventKind::Lost { .. }, _) => self.known.retain(|&start, (arrival, _)| {
                let stayed = SPACE.lock().has_stayed(start, *arrival);
                if !stayed {
                    self.list.remove(start);
                }
                stayed
            }),
            _ => {}
        }
    }

    fn add(&mut self, code: Extent, arrival: Arrival, name: Arc<str>) {
        let is_repeated = self.known.get(&code.start).is_some_and(|(known, _)| *known == arrival);
        // Describing fails only for tables of over 4 GiB.
        if !is_repeated && let Ok(file) = describe(code, &name) {
            self.list.insert(code.start, file);
            self.known.insert(code.start, (arrival, name));
        }
    }

    fn remove(&mut self, start: usize) -> Option<Arc<str>> {
        self.list.remove(start);
        self.known.remove(&start).map(|(_, name)| name)
    }
}
