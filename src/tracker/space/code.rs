//! The map of generated code.

use super::model::{EVERYWHERE, Space, evict};
use crate::os::{Errno, Extent};
use crate::tracker::notices::{self, Code, Kind, Notice};

impl Space {
    pub(crate) fn add_code(&mut self, extent: Extent, name: &str, kind: Kind) -> Result<(), Errno> {
        self.stock_code()?;
        let code = Code { name: self.text(&[name]).ok_or(Errno::NO_MEMORY)?.into_raw(), kind };
        evict(&mut self.code, extent);
        self.code.insert(extent, code);
        notices::emit(Notice::CodeAdded { extent, code });
        Ok(())
    }

    /// Moves the entry `from`, which holds `code`.
    pub(crate) fn move_code(&mut self, from: Extent, code: Code, to: Extent) {
        self.code.remove(from.start);
        evict(&mut self.code, to);
        self.code.insert(to, code);
        notices::emit(Notice::CodeMoved { from, to: to.start, code });
    }

    pub(crate) fn remove_code(&mut self, extent: Extent) {
        evict(&mut self.code, extent);
    }

    pub(crate) fn code_at(&self, address: usize) -> Option<(Extent, Code)> {
        self.code.at(address)
    }

    pub(crate) fn all_code(&self) -> impl Iterator<Item = (Extent, Code)> {
        self.code.overlapping(EVERYWHERE)
    }

    pub(crate) fn code_count(&self) -> usize {
        self.code.len()
    }
}
