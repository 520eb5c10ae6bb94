//! The map of generated code.

use super::tree::Tree;
use super::{Space, Text};
use crate::os::{Errno, Extent};
use crate::tracker::events::{self, Notice};

/// What a piece of generated code is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// A compiled function of the program being run.
    Function,
    /// A trampoline, inline cache or other glue.
    Stub,
    /// A part of the runtime.
    Builtin,
    /// Instructions for an interpreter.
    Bytecode,
}

/// An entry of the map, which holds one reference to its name.
#[derive(Clone, Copy)]
pub(crate) struct Code {
    pub name: &'static Text,
    pub kind: Kind,
}

/// Removes all code that overlaps `extent`.
pub(super) fn evict(map: &mut Tree<Code>, extent: Extent) {
    loop {
        let Some((entry, code)) = map.overlapping(extent).next() else { return };
        map.remove(entry.start);
        events::emit(Notice::CodeRemoved { extent: entry, code });
        code.name.release_locked();
    }
}

impl Space {
    pub(crate) fn add_code(&mut self, extent: Extent, name: &str, kind: Kind) -> Result<(), Errno> {
        self.stock_code()?;
        let code = Code { name: Text::with(&[name], |layout| self.take(layout))?, kind };
        evict(&mut self.code, extent);
        self.code.insert(extent, code);
        events::emit(Notice::CodeAdded { extent, code });
        Ok(())
    }

    /// Moves the entry `from`, which holds `code`.
    pub(crate) fn move_code(&mut self, from: Extent, code: Code, to: Extent) {
        self.code.remove(from.start);
        evict(&mut self.code, to);
        self.code.insert(to, code);
        events::emit(Notice::CodeMoved { from, to: to.start, code });
    }

    pub(crate) fn remove_code(&mut self, extent: Extent) {
        evict(&mut self.code, extent);
    }

    pub(crate) fn code_at(&self, address: usize) -> Option<(Extent, Code)> {
        self.code.at(address)
    }

    pub(crate) fn all_code(&self) -> impl Iterator<Item = (Extent, Code)> {
        self.code.overlapping(super::EVERYWHERE)
    }

    pub(crate) fn code_count(&self) -> usize {
        self.code.len()
    }
}
