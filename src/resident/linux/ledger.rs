//! Adds up the pieces into rows.

use std::collections::HashMap;

use super::claims::{Holder, Piece, SharedPages, TagRow};
use super::split::apportion;
use crate::Report;
use crate::resident::{Mapping, Owner, Row};

/// How many mappings a row lists.
const LARGEST: usize = 5;

const OTHER_ROWS: [(Owner, &str); 7] = [
    (Owner::ThreadStacks, "thread stacks"),
    (Owner::Executable, "executable"),
    (Owner::Libraries, "libraries"),
    (Owner::CHeap, "C heap"),
    (Owner::SharedMemory, "shared memory"),
    (Owner::MappedFiles, "mapped files"),
    (Owner::Unexplained, "unexplained"),
];

pub(super) struct Ledger {
    tags: Vec<Row>,
    by_name: HashMap<String, TagRow>,
    others: [Row; OTHER_ROWS.len()],
}

impl Ledger {
    /// Starts with an empty row for each tag in `report`.
    pub(super) fn new(report: &Report) -> Ledger {
        let mut ledger = Ledger {
            tags: Vec::new(),
            by_name: HashMap::new(),
            others: OTHER_ROWS.map(|(owner, name)| empty_row(owner, name)),
        };
        for row in report.rows() {
            let TagRow(index) = ledger.tag_row(row.name());
            ledger.tags[index].usage = Some(row.own());
        }
        ledger
    }

    /// Finds the row of a tag, or adds one for a tag that is newer than the report.
    pub(super) fn tag_row(&mut self, name: &str) -> TagRow {
        if let Some(&row) = self.by_name.get(name) {
            return row;
        }
        let row = TagRow(self.tags.len());
        self.tags.push(empty_row(Owner::Tag, name));
        self.by_name.insert(name.to_owned(), row);
        row
    }

    /// Adds the resident `bytes` of a piece of the mapping that the kernel calls `name`.
    pub(super) fn credit(&mut self, piece: &Piece<'_>, bytes: u64, name: &[u8]) {
        match piece.holder {
            Holder::Tag(row) => self.tags[row.0].resident_bytes += bytes,
            Holder::Shared(pages) => self.credit_shared(pages, piece, bytes),
            Holder::Other(owner) => {
                for row in self.others.iter_mut().filter(|row| row.owner == *owner) {
                    row.resident_bytes += bytes;
                    list_if_large(row, piece, bytes, name);
                }
            }
        }
    }

    /// Blocks are touched before spare space is, so the tags are served first, each up to the size
    /// of its blocks.
    fn credit_shared(&mut self, pages: &SharedPages, piece: &Piece<'_>, bytes: u64) {
        let sizes = || pages.blocks.iter().map(|&(_, size)| size);
        let in_blocks: u64 = sizes().sum();
        // `mlock` or `madvise` on a block can make the kernel cut the run into several mappings.
        let in_piece = in_blocks * piece.range.len() as u64 / pages.range.len() as u64;
        let served = bytes.min(in_piece);
        for ((row, _), share) in pages.blocks.iter().zip(apportion(served, in_blocks, sizes())) {
            self.tags[row.0].resident_bytes += share;
        }
        self.tags[pages.spare.0].resident_bytes += bytes - served;
    }

    pub(super) fn into_rows(self) -> Vec<Row> {
        let mut rows = self.tags;
        rows.sort_by(|a, b| a.name.split('/').cmp(b.name.split('/')));
        rows.extend(self.others);
        rows
    }
}

fn empty_row(owner: Owner, name: &str) -> Row {
    Row {
        owner,
        name: name.to_owned(),
        resident_bytes: 0,
        usage: None,
        largest: Vec::new(),
    }
}

fn list_if_large(row: &mut Row, piece: &Piece<'_>, bytes: u64, name: &[u8]) {
    let lists = matches!(row.owner, Owner::SharedMemory | Owner::MappedFiles | Owner::Unexplained);
    let rank = row.largest.partition_point(|larger| larger.resident_bytes >= bytes);
    if lists && bytes > 0 && rank < LARGEST {
        let mapping = Mapping {
            start: piece.range.start,
            len: piece.range.len(),
            resident_bytes: bytes,
            name: printable(name),
        };
        row.largest.insert(rank, mapping);
        row.largest.truncate(LARGEST);
    }
}

/// Escapes what is not text, so that a file's name can neither break a line nor steer a terminal.
fn printable(name: &[u8]) -> String {
    let mut text = String::new();
    for chunk in name.utf8_chunks() {
        text += &crate::code::one_line(chunk.valid());
        text += &chunk.invalid().escape_ascii().to_string();
    }
    text
}
