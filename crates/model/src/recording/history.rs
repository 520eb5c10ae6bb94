//! A history in memory, of bounded size.

use super::codec::decode_into;
use super::frame::{HEAD_LEN, Record};
use super::model::Recording;
use super::retention::{self, largest_record};

#[derive(Clone, Debug)]
pub struct History {
    records: Vec<Record>,
    bytes: u64,
    limit: u64,
}

impl History {
    /// `limit` is on the encoded size of the records.
    pub fn new(limit: u64) -> History {
        History { records: Vec::new(), bytes: 0, limit }
    }

    /// Adds a record, thinning older ones out if need be. One above [`largest_record`] is left out.
    pub fn push(&mut self, record: Record) {
        let len = record.bytes.len() as u64;
        if len > largest_record(self.limit) {
            return;
        }
        if self.bytes + len > self.limit {
            let heads: Vec<_> = self.records.iter().map(|record| record.head).collect();
            let mut stays = retention::choose(&heads, self.limit).into_iter();
            self.records.retain(|_| stays.next() == Some(true));
            self.bytes = self.records.iter().map(|record| record.head.record_len()).sum();
        }
        self.bytes += len;
        self.records.push(record);
    }

    pub fn decode(&self) -> Recording {
        let mut recording = Recording::default();
        for record in &self.records {
            let decoded = decode_into(&mut recording, record.head, &record.bytes[HEAD_LEN..]);
            debug_assert!(decoded.is_some(), "a record that was encoded here must decode");
        }
        recording
    }
}
