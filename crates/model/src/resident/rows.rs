//! Adds up the pieces into rows.

use std::collections::HashMap;

use super::claims::{Claimant, Piece, TagRow};
use super::{Mapping, Owner, Row};
use crate::figures::TagId;
use crate::report::Report;
use crate::resident::OTHER_ROWS;
use crate::text::printable;

/// How many mappings a row lists.
const LARGEST: usize = 5;

/// The rows of the table, while resident bytes are being added to them.
pub struct RowBuilder {
    tags: Vec<Row>,
    /// For each of `tags`, the part of its resident bytes that is in the heap's arenas.
    in_arenas: Vec<u64>,
    by_name: HashMap<String, TagRow>,
    others: [Row; OTHER_ROWS.len()],
}

impl Default for RowBuilder {
    fn default() -> RowBuilder {
        RowBuilder {
            tags: Vec::new(),
            in_arenas: Vec::new(),
            by_name: HashMap::new(),
            others: OTHER_ROWS.map(|(owner, name)| Row::new(owner, name, 0)),
        }
    }
}

impl RowBuilder {
    /// Finds or adds the row of a tag.
    pub fn tag_row(&mut self, name: &str) -> TagRow {
        if let Some(&row) = self.by_name.get(name) {
            return row;
        }
        let row = TagRow(self.tags.len());
        self.tags.push(Row::new(Owner::Tag, name, 0));
        self.in_arenas.push(0);
        self.by_name.insert(name.to_owned(), row);
        row
    }

    /// The owner and the name of the row that `claimant` counts for.
    pub fn describe(&self, claimant: Claimant) -> (Owner, &str) {
        match claimant {
            Claimant::Tag(row) | Claimant::Heap(row) => (Owner::Tag, &self.tags[row.0].name),
            Claimant::Other(owner) => {
                (owner, OTHER_ROWS.iter().find(|row| row.0 == owner).map_or("", |row| row.1))
            }
        }
    }

    /// Adds the resident `bytes` of a piece of the mapping that the kernel calls `name`.
    pub fn credit(&mut self, piece: &Piece, bytes: u64, name: &[u8]) {
        match piece.claimant {
            Claimant::Tag(row) => self.tags[row.0].resident_bytes += bytes,
            Claimant::Heap(row) => {
                self.tags[row.0].resident_bytes += bytes;
                self.in_arenas[row.0] += bytes;
            }
            Claimant::Other(owner) => {
                for row in self.others.iter_mut().filter(|row| row.owner == owner) {
                    row.resident_bytes += bytes;
                    list_if_large(row, piece, bytes, name);
                }
            }
        }
    }

    /// Adds the figures of `report`, which is newer than the claims.
    pub fn into_rows(mut self, report: &Report) -> Vec<Row> {
        let TagRow(free) = self.tag_row(TagId::HEAP.builtin_name());
        for row in &report.rows {
            let (TagRow(index), usage) = (self.tag_row(row.name()), row.own());
            self.tags[index].usage = Some(usage);
            // A tag cannot have more resident in the arenas than the report says it has committed
            // there. Any excess is the padding of blocks in shared spans, or memory that the tag
            // has freed since the claims were made, and a report counts both under `nmt/heap`.
            let held = usage.committed_bytes.saturating_sub(usage.mapped_committed_bytes);
            let excess = self.in_arenas[index].saturating_sub(held);
            self.tags[index].resident_bytes -= excess;
            self.tags[free].resident_bytes += excess;
        }
        let mut rows = self.tags;
        rows.sort_by(|a, b| crate::report::tree::tree_order(&a.name, &b.name));
        rows.extend(self.others);
        rows
    }
}

fn list_if_large(row: &mut Row, piece: &Piece, bytes: u64, name: &[u8]) {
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
