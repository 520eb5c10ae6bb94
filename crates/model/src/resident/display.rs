//! Prints a [`Resident`] as a table.

use std::fmt::{self, Display, Formatter};

use super::{Cgroup, CgroupVersion, Owner, Resident, Row};
use crate::text::Bytes;

// Names come last on each line, so that no name, however long or wide, can shift a column.
impl Display for Resident {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        line(f, ["resident", "live", "committed", "reserved"], "tag, without its children")?;
        for row in self.rows_of(Owner::Tag) {
            let usage = row.usage.unwrap_or_default();
            let figures =
                [row.resident_bytes, usage.live_bytes, usage.committed_bytes, usage.reserved_bytes];
            if figures != [0; 4] {
                line(f, figures.map(size), &row.name)?;
            }
        }
        writeln!(f)?;
        for row in self.rows.iter().filter(|row| row.owner != Owner::Tag) {
            self.other_row(f, row)?;
        }
        writeln!(f, "{:>10}  total (RSS)\n", size(self.rss))?;

        writeln!(f, "swap: {}", size(self.swap_bytes))?;
        let (transparent, hugetlb) = (size(self.transparent_huge_bytes), size(self.hugetlb_bytes));
        writeln!(
            f,
            "huge pages: {transparent} transparent (in RSS), {hugetlb} hugetlb (not in RSS)"
        )?;
        match &self.cgroup {
            Some(cgroup) => write!(f, "{cgroup}")?,
            None => write!(f, "cgroup: none found")?,
        }
        self.notes.iter().try_for_each(|note| write!(f, "\nnote: {note}"))
    }
}

impl Resident {
    fn other_row(&self, f: &mut Formatter<'_>, row: &Row) -> fmt::Result {
        write!(f, "{:>10}  {}", size(row.resident_bytes), row.name)?;
        if row.owner == Owner::ThreadStacks {
            write!(f, " ({})", self.threads)?;
        }
        writeln!(f)?;
        for mapping in &row.largest {
            let (resident, len) = (size(mapping.resident_bytes), size(mapping.len as u64));
            write!(f, "{:14}{resident} of {len} at {:#x}", "", mapping.start)?;
            let gap = if mapping.name.is_empty() { "" } else { "  " };
            writeln!(f, "{gap}{}", mapping.name)?;
        }
        Ok(())
    }
}

impl Display for Cgroup {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let version = match self.version {
            CgroupVersion::V1 => 1,
            CgroupVersion::V2 => 2,
        };
        write!(f, "cgroup v{version}: {} used", size(self.usage_bytes))?;
        let parts = [
            (self.anonymous_bytes, "anonymous"),
            (self.file_bytes, "page cache"),
            (self.kernel_bytes, "kernel"),
        ];
        let parts: Vec<_> = parts
            .into_iter()
            .filter_map(|(bytes, what)| Some(format!("{} {what}", size(bytes?))))
            .collect();
        if !parts.is_empty() {
            write!(f, " ({})", parts.join(", "))?;
        }
        match self.limit_bytes {
            Some(limit) => write!(f, ", limit {}", size(limit))?,
            None => write!(f, ", no limit")?,
        }
        if self.limited_usage_bytes != self.usage_bytes {
            write!(f, " on an ancestor that uses {}", size(self.limited_usage_bytes))?;
        }
        if let Some(room) = self.room_bytes() {
            write!(f, ", room for {}", size(room))?;
        }
        match self.high_bytes {
            Some(high) => write!(f, ", throttled above {}", size(high)),
            None => Ok(()),
        }
    }
}

fn line(f: &mut Formatter<'_>, cells: [impl Display; 4], name: &str) -> fmt::Result {
    cells.iter().try_for_each(|cell| write!(f, "{cell:>10}  "))?;
    writeln!(f, "{name}")
}

fn size(bytes: u64) -> String {
    Bytes(bytes).to_string()
}
