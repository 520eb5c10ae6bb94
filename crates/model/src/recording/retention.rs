//! Decides which records stay when a history is full.
//!
//! A slow leak shows only over a long time, and a crash is explained by its last seconds. So half
//! of the room keeps the newest records, and the other half keeps older ones, evenly spaced from
//! the very first.

use super::frame::{Head, Kind};

/// The most that each kind may take, in sixteenths of the room. Samples get what is left.
const SHARES: [(Kind, u64); 8] = [
    (Kind::FAILURE, 2),
    (Kind::ALERTS, 1),
    (Kind::EVENTS, 1),
    (Kind::RESIDENT, 1),
    (Kind::BRIEF_STACKS, 1),
    (Kind::CODE, 1),
    (Kind::STACKS, 3),
    (Kind::PROFILE, 4),
];

/// The size of the largest record that a history of `limit` bytes accepts.
pub fn largest_record(limit: u64) -> u64 {
    (limit / 8).min(u32::MAX.into())
}

/// Says for each record whether it stays. Those that do take at most half of `limit`.
pub fn choose(heads: &[Head], limit: u64) -> Vec<bool> {
    let room = limit / 2;
    let mut choice = Choice { heads, stays: vec![false; heads.len()] };
    let mut left = room - choice.keep_newest(&choice.of_kind(Kind::START), room).0;
    for (kind, sixteenths) in SHARES {
        left -= choice.thin(kind, (room / 16 * sixteenths).min(left), left / 2);
    }
    choice.thin(Kind::SAMPLE, left, left);
    choice.stays
}

struct Choice<'a> {
    heads: &'a [Head],
    stays: Vec<bool>,
}

impl Choice<'_> {
    fn of_kind(&self, kind: Kind) -> Vec<usize> {
        (0..self.heads.len()).filter(|index| self.heads[*index].kind == kind).collect()
    }

    fn len(&self, index: usize) -> u64 {
        self.heads[index].record_len()
    }

    /// Keeps `share` bytes of one kind, or up to `most` if that is what its newest record takes.
    /// Gives the bytes kept.
    fn thin(&mut self, kind: Kind, share: u64, most: u64) -> u64 {
        let all = self.of_kind(kind);
        let newest = all.last().map_or(0, |index| self.len(*index)).min(most);
        let share = share.max(newest);
        // A stretch of address events means little without those around it.
        let recent = if kind == Kind::EVENTS { share } else { (share / 2).max(newest) };
        let (kept, older) = self.keep_newest(&all, recent);
        kept + self.keep_spaced(&all[..older], share - kept)
    }

    /// Gives the bytes kept, and how many records are older than those.
    fn keep_newest(&mut self, records: &[usize], room: u64) -> (u64, usize) {
        let mut kept = 0;
        for (position, &index) in records.iter().enumerate().rev() {
            if kept + self.len(index) > room {
                return (kept, position + 1);
            }
            kept += self.len(index);
            self.stays[index] = true;
        }
        (kept, 0)
    }

    /// Keeps the first record of each period, for the shortest period at which they fit. Periods
    /// are powers of two, so that what one pass keeps is what a later pass would choose from.
    fn keep_spaced(&mut self, records: &[usize], room: u64) -> u64 {
        for shift in 0..=u64::BITS {
            let mut chosen = records.to_vec();
            chosen.dedup_by_key(|index| self.heads[*index].time.as_nanos() >> shift);
            let bytes = chosen.iter().map(|index| self.len(*index)).sum();
            if bytes <= room {
                chosen.into_iter().for_each(|index| self.stays[index] = true);
                return bytes;
            }
        }
        0
    }
}
