//! The records of a jitdump, version 1, in the machine's byte order.

use nmt_model::text::one_line;

use crate::code::machine::elf_machine;
use crate::os::Extent;
use crate::tracker::events::SourceLine;

/// Nanoseconds on `CLOCK_MONOTONIC`.
#[derive(Clone, Copy)]
pub(super) struct Timestamp(pub u64);

const MAGIC: u32 = u32::from_be_bytes(*b"JiTD");
const HEADER_LEN: u32 = 40;

#[derive(Clone, Copy)]
enum Id {
    Load = 0,
    Move = 1,
    DebugInfo = 2,
}

/// Records that are ready to be written.
pub(super) struct Records {
    bytes: Vec<u8>,
    process: u32,
}

impl Records {
    pub(super) fn new(process: u32) -> Records {
        Records { bytes: Vec::new(), process }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn header(&mut self, time: Timestamp) {
        let (version, padding, flags) = (1, 0, 0);
        self.words(&[MAGIC, version, HEADER_LEN, elf_machine().into(), padding, self.process]);
        self.longs(&[time.0, flags]);
    }

    /// perf gives these lines to the next load.
    pub(super) fn lines(&mut self, time: Timestamp, code: Extent, lines: &[SourceLine]) {
        let lines = &lines[..lines.partition_point(|line| line.offset < code.len())];
        let Some(last) = lines.last() else { return };
        self.record(Id::DebugInfo, time, |record| {
            record.longs(&[code.start as u64, lines.len() as u64 + 1]);
            // perf ends the table at the last entry, so one more marks the end of the code.
            for (offset, line) in lines.iter().map(|it| (it.offset, it)).chain([(code.len(), last)])
            {
                record.longs(&[(code.start + offset) as u64]);
                let discriminator = 0;
                record.words(&[line.line, discriminator]);
                record.text(&line.file);
            }
        });
    }

    /// perf makes a file of the code, which it names after `index`.
    pub(super) fn load(
        &mut self,
        time: Timestamp,
        index: u64,
        start: usize,
        name: &str,
        code: &[u8],
    ) {
        self.record(Id::Load, time, |record| {
            record.main_thread();
            record.longs(&[start as u64, start as u64, code.len() as u64, index]);
            record.text(name);
            record.bytes.extend_from_slice(code);
        });
    }

    pub(super) fn relocation(&mut self, time: Timestamp, index: u64, from: Extent, to: usize) {
        self.record(Id::Move, time, |record| {
            record.main_thread();
            record.longs(&[to as u64, from.start as u64, to as u64, from.len() as u64, index]);
        });
    }

    fn record(&mut self, id: Id, time: Timestamp, body: impl FnOnce(&mut Records)) {
        let start = self.bytes.len();
        self.words(&[id as u32, 0]);
        self.longs(&[time.0]);
        body(self);
        // The limits on a listing keep this below 4 GiB.
        let len = (self.bytes.len() - start) as u32;
        self.bytes[start + 4..start + 8].copy_from_slice(&len.to_ne_bytes());
    }

    /// A process and a thread. Any thread will do, since they share their code.
    fn main_thread(&mut self) {
        self.words(&[self.process, self.process]);
    }

    fn words(&mut self, words: &[u32]) {
        self.bytes.extend(words.iter().flat_map(|word| word.to_ne_bytes()));
    }

    fn longs(&mut self, longs: &[u64]) {
        self.bytes.extend(longs.iter().flat_map(|long| long.to_ne_bytes()));
    }

    /// Escaping leaves no NUL but the one at the end.
    fn text(&mut self, text: &str) {
        self.bytes.extend(one_line(text).bytes().chain([0]));
    }
}
