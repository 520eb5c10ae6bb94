//! Asks the kernel about single pages of a process, without making any resident.

use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::libc_calls;
use crate::held::Held;
use crate::own_memory;
use crate::procfs::Process;

/// How many pages one system call asks about.
const WINDOW: usize = 2048;

const WORD: usize = size_of::<usize>();

#[derive(Clone, Copy, Eq, PartialEq)]
enum State {
    Absent,
    /// Absent, and marked with `MADV_GUARD_INSTALL`, which pagemap shows from Linux 6.15 on.
    Guard,
    /// Mapped here and nowhere else, so it counts towards RSS.
    Exclusive,
    /// Mapped, perhaps elsewhere too. That counts towards RSS, unless it is the kernel's page of
    /// zeroes, which backs memory that was only ever read. pagemap does not tell the two apart.
    Doubtful,
}

/// The bytes of a range that lie in pages of each [`State`].
#[derive(Clone, Copy, Default)]
pub(super) struct Count {
    pub(super) exclusive: u64,
    pub(super) doubtful: u64,
}

/// Tells which pages are resident, and reads words from those that are.
pub(super) struct PageReader {
    /// Only then can system calls stand in for the files.
    is_own: bool,
    /// systemd's filter kills a process that calls `mincore`, and nothing tells one filter from another.
    may_call_mincore: bool,
    size: usize,
    pagemap: Option<Held>,
    memory: Option<Held>,
    /// The states of consecutive pages, from page number `first`.
    window: Vec<State>,
    first: usize,
    buffer: Vec<u8>,
}

impl PageReader {
    /// A process that has changed its user, or lives in a sandbox, may be denied both files.
    /// System calls then stand in for them.
    pub(super) fn open(
        process: Process,
        is_filtered: fn() -> bool,
        notes: &mut Vec<String>,
    ) -> PageReader {
        let is_own = process == Process::Own;
        let who = || if is_own { "self".into() } else { process.id().to_string() };
        let pagemap = Held::open(&process.entry("pagemap")).inspect_err(|cause| {
            let consequence = "owners that share a mapping are estimated";
            notes.push(format!("cannot read /proc/{}/pagemap: {cause}; {consequence}", who()));
        });
        let memory = Held::open(&process.entry("mem")).inspect_err(|cause| {
            if !(is_own && own_memory::read(std::ptr::from_ref(cause).addr(), &mut [0])) {
                let consequence = "part of the C heap may be unexplained";
                notes.push(format!("cannot read /proc/{}/mem: {cause}; {consequence}", who()));
            }
        });
        PageReader {
            is_own,
            may_call_mincore: is_own && pagemap.is_err() && !is_filtered(),
            size: crate::page_size(),
            pagemap: pagemap.ok(),
            memory: memory.ok(),
            window: Vec::with_capacity(WINDOW),
            first: 0,
            buffer: vec![0; WINDOW * size_of::<u64>()],
        }
    }

    pub(super) fn size(&self) -> usize {
        self.size
    }

    /// Counts `range`, which need not be aligned, in a mapping that ends at `mapping_end`.
    pub(super) fn count(&mut self, range: Range<usize>, mapping_end: usize) -> Count {
        let mut count = Count::default();
        let mut at = range.start;
        while at < range.end {
            let page = at / self.size;
            let state = self.state(page, mapping_end / self.size);
            let ahead = &self.window[page - self.first..];
            let wanted = ahead.iter().take(range.end.div_ceil(self.size) - page);
            let alike = wanted.take_while(|&&other| other == state).count();
            let mut next = range.end.min((page + alike) * self.size);
            match state {
                // A whole window without a page may be the start of terabytes without one.
                State::Absent if alike == WINDOW => next = self.skip_absent(next..range.end),
                State::Absent | State::Guard => {}
                State::Exclusive => count.exclusive += (next - at) as u64,
                State::Doubtful => count.doubtful += (next - at) as u64,
            }
            at = next;
        }
        count
    }

    /// An address in `range`, or its end, before which the range has no page in memory.
    fn skip_absent(&self, range: Range<usize>) -> usize {
        let scan = |pagemap| libc_calls::first_present(pagemap, range.clone());
        self.pagemap.as_ref().and_then(|it| it.get().ok()).and_then(scan).unwrap_or(range.start)
    }

    /// The runs of guard pages in `range`, which begins and ends on pages. The search ends early once
    /// it has come `patience` bytes without finding any.
    pub(super) fn guards(&mut self, range: Range<usize>, patience: usize) -> Vec<Range<usize>> {
        let mut guards: Vec<Range<usize>> = Vec::new();
        let (mut at, mut last_found) = (range.start, range.start);
        while self.pagemap.is_some() && at < range.end && at - last_found < patience {
            let next = at + self.size;
            if self.state(at / self.size, range.end / self.size) == State::Guard {
                match guards.last_mut() {
                    Some(guard) if guard.end == at => guard.end = next,
                    _ => guards.push(at..next),
                }
                last_found = at;
            }
            at = next;
        }
        guards
    }

    /// Reads words from one page, if it is in memory. Memory that has gone meanwhile is no fault.
    pub(super) fn peek<const N: usize>(&mut self, address: usize) -> Option<[usize; N]> {
        let mut words = [0; N];
        self.peek_into(address, &mut words).map(|()| words)
    }

    /// As [`peek`](PageReader::peek), for a length that is known at run time.
    pub(super) fn peek_into(&mut self, address: usize, words: &mut [usize]) -> Option<()> {
        let page = address / self.size;
        let reach = if self.pagemap.is_some() { WINDOW } else { 1 };
        if matches!(self.state(page, page + reach), State::Absent | State::Guard) {
            return None;
        }
        let bytes = self.buffer.get_mut(..words.len() * WORD)?;
        match &self.memory {
            Some(memory) => memory.read_exact_at(bytes, address as u64).ok()?,
            None => (self.is_own && own_memory::read(address, bytes)).then_some(())?,
        }
        for (word, bytes) in words.iter_mut().zip(bytes.as_chunks::<WORD>().0) {
            *word = usize::from_ne_bytes(*bytes);
        }
        Some(())
    }

    /// The state of a page. Reads ahead, at most up to page number `limit`.
    fn state(&mut self, page: usize, limit: usize) -> State {
        if page.wrapping_sub(self.first) >= self.window.len() {
            self.load(page, limit.saturating_sub(page).clamp(1, WINDOW));
        }
        self.window[page - self.first]
    }

    fn load(&mut self, first: usize, len: usize) {
        self.first = first;
        self.window.clear();
        let entries = &mut self.buffer[..len * size_of::<u64>()];
        let offset = (first * size_of::<u64>()) as u64;
        if let Some(pagemap) = &self.pagemap
            && pagemap.read_exact_at(entries, offset).is_ok()
        {
            let entries = entries.as_chunks().0.iter();
            self.window.extend(entries.map(|entry| decode(u64::from_ne_bytes(*entry))));
            return;
        }
        // For a file, mincore tells whether a page is in the page cache, even if this process has
        // not mapped it. So it cannot prove that a page counts towards RSS.
        let flags = &mut self.buffer[..len];
        if !(self.may_call_mincore && libc_calls::mincore(first * self.size, flags)) {
            flags.fill(1);
        }
        let state = |flag: &u8| if flag & 1 == 0 { State::Absent } else { State::Doubtful };
        self.window.extend(flags.iter().map(state));
    }
}

fn decode(pagemap_entry: u64) -> State {
    const PRESENT: u64 = 1 << 63;
    const GUARD: u64 = 1 << 58;
    const EXCLUSIVE: u64 = 1 << 56;
    match (pagemap_entry & PRESENT, pagemap_entry & EXCLUSIVE) {
        (0, _) if pagemap_entry & GUARD != 0 => State::Guard,
        (0, _) => State::Absent,
        (_, 0) => State::Doubtful,
        _ => State::Exclusive,
    }
}
