//! One copy of each name that a sampling thread has had.

use nmt_model::profile::stored::ThreadRef;

use super::table::{self, Table};

/// Past this many names, as with a numbered thread for each connection, digits become `#`.
const EXACT_NAMES: u32 = 256;
const MAX_NAMES: u32 = 512;

/// As the kernel has it: at most 15 bytes, followed by zeroes.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub(in crate::profile) struct ThreadName([u8; 16]);

impl ThreadName {
    pub(in crate::profile) const UNKNOWN: ThreadName = ThreadName([0; 16]);

    /// A thread can be renamed at any time, so it is asked each time.
    pub(in crate::profile) fn own() -> ThreadName {
        ThreadName(crate::os::thread_name())
    }

    /// The kernel may have cut the name within a character, which is left out.
    pub(in crate::profile) fn as_str(&self) -> &str {
        self.0.utf8_chunks().next().map_or("", |chunk| chunk.valid().trim_end_matches('\0'))
    }

    fn without_digits(self) -> ThreadName {
        ThreadName(self.0.map(|byte| if byte.is_ascii_digit() { b'#' } else { byte }))
    }
}

#[repr(transparent)]
pub(in crate::profile) struct Threads(Table<ThreadName>);

impl Threads {
    pub(super) const fn new() -> Threads {
        Threads(Table::new())
    }

    pub(super) fn intern(&mut self, name: ThreadName) -> ThreadRef {
        let index = self.index(name, EXACT_NAMES);
        index
            .or_else(|| self.index(name.without_digits(), MAX_NAMES))
            .map_or(ThreadRef::UNKNOWN, ThreadRef)
    }

    fn index(&mut self, name: ThreadName, room: u32) -> Option<u32> {
        let hash = table::hash(name.0.as_chunks().0.iter().map(|word| usize::from_ne_bytes(*word)));
        let known = self.0.find(hash, |known| *known == name);
        known.or_else(|| (self.0.extent() < room).then(|| self.0.insert(hash, name))?)
    }

    pub(in crate::profile) fn name(&self, thread: ThreadRef) -> ThreadName {
        let known = (thread != ThreadRef::UNKNOWN).then(|| self.0.get(thread.0)).flatten();
        known.copied().unwrap_or(ThreadName::UNKNOWN)
    }
}
