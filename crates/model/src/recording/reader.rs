//! Turns the bytes of a file into a [`Recording`], as they arrive.

use super::codec::decode_into;
use super::frame::{HEAD_LEN, Head, Kind, MAGIC, SIGNATURE_LEN, VERSION};
use super::model::Recording;

/// Why a file cannot be read at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    /// It ends within the signature.
    Empty,
    Foreign,
    Newer {
        version: u32,
    },
}

/// What was not intact, a torn last record aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Damage {
    pub first_offset: u64,
    pub bytes: u64,
}

/// Checks the first [`SIGNATURE_LEN`] bytes of a file.
pub fn check_signature(bytes: &[u8]) -> Result<(), Unreadable> {
    if !bytes.iter().zip(MAGIC).all(|(byte, expected)| *byte == expected) {
        return Err(Unreadable::Foreign);
    }
    let version = bytes.get(MAGIC.len()..).and_then(<[u8]>::first_chunk);
    match u32::from_le_bytes(*version.ok_or(Unreadable::Empty)?) {
        VERSION => Ok(()),
        0 => Err(Unreadable::Foreign),
        version => Err(Unreadable::Newer { version }),
    }
}

/// Reads the records that follow the signature.
#[derive(Debug)]
pub struct Reader {
    pub recording: Recording,
    pub damage: Option<Damage>,
    /// The bytes that were fed last ended in an incomplete record.
    pub torn: bool,
    offset: u64,
}

impl Default for Reader {
    fn default() -> Reader {
        let offset = SIGNATURE_LEN as u64;
        Reader { recording: Recording::default(), damage: None, torn: false, offset }
    }
}

impl Reader {
    /// Where in the file the next call of [`Reader::feed`] must start.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Takes the rest of the file. An incomplete last record is left to be fed again.
    pub fn feed(&mut self, mut rest: &[u8]) {
        while let Some(len) = self.take_one(rest) {
            rest = &rest[len..];
            self.offset += len as u64;
        }
        self.torn = !rest.is_empty();
    }

    /// Takes a record or a stretch of damage, and gives its length; `None` at the end.
    fn take_one(&mut self, rest: &[u8]) -> Option<usize> {
        let Some(head) = Head::parse(rest) else {
            // After a power cut a file can be longer than what was written, and end in zeroes.
            if rest.iter().skip(HEAD_LEN - 1).all(|byte| *byte == 0) {
                return None;
            }
            let next = (1..rest.len()).find(|at| Head::parse(&rest[*at..]).is_some());
            return Some(self.skip(next.unwrap_or(rest.len())));
        };
        let (record, after) = rest.split_at_checked(head.record_len().try_into().ok()?)?;
        let payload = &record[HEAD_LEN..];
        let intact = head.matches(payload);
        if !intact && after.iter().all(|byte| *byte == 0) {
            return None;
        }
        let in_place = (head.kind == Kind::START) == (self.offset == SIGNATURE_LEN as u64);
        if !(intact && in_place && decode_into(&mut self.recording, head, payload).is_some()) {
            self.skip(record.len());
        }
        Some(record.len())
    }

    fn skip(&mut self, len: usize) -> usize {
        self.damage.get_or_insert(Damage { first_offset: self.offset, bytes: 0 }).bytes +=
            len as u64;
        len
    }
}
