//! A printable map of the address space.

use std::fmt::{self, Display, Formatter};
use std::ops::Range;

use nmt_model::text::{Bytes, Count, cell, one_line};

#[cfg(feature = "profile")]
use crate::profile::{collect::reservation_edges, reservation_stack};
use crate::ranges::{RangeInfo, ranges};

/// What nmt knew of the address space at one moment. Print it with `{}`, or with `{:#}` for sizes
/// in exact bytes.
///
/// It holds names and no [`Tag`](crate::Tag), so it keeps no transient tag open.
#[derive(Clone, Debug)]
pub struct Map {
    lines: Vec<Line>,
}

#[derive(Clone, Debug)]
struct Line {
    range: Range<usize>,
    committed: bool,
    tag: String,
    /// The functions that reserved it, innermost first, unless the line above shows them.
    stack: Vec<String>,
}

/// Takes a map with a line for each of [`ranges`](crate::vm::ranges): addresses, size, state and tag.
///
/// With the feature `profile`, a region that was reserved while the profiler ran also shows the
/// stack that reserved it.
///
/// ```
/// nmt::vm::record_reserve(0x1000_0000, 1 << 20, &nmt::Tag::named("gpu")?)?;
/// assert!(nmt::vm::map().to_string().contains("1.0 MiB  reserved   gpu"));
/// # Ok::<(), nmt::Error>(())
/// ```
pub fn map() -> Map {
    crate::front::scope::as_reader(|| {
        let (mut previous_end, mut previous_stack) = (0, Vec::new());
        let edges = reservation_edges();
        let ranges = ranges().into_iter().flat_map(|range| cut(range, &edges));
        let lines = ranges.map(|range| {
            let stack = reservation_stack(range.start).unwrap_or_default();
            let continues = range.start == previous_end && stack == previous_stack;
            (previous_end, previous_stack) = (range.start + range.len, stack);
            Line {
                range: range.start..previous_end,
                committed: range.committed,
                tag: range.tag.name().to_owned(),
                stack: if continues { Vec::new() } else { previous_stack.clone() },
            }
        });
        Map { lines: lines.collect() }
    })
}

/// Equal neighbours are one range, but they may have been reserved by different code.
fn cut(range: RangeInfo, edges: &[usize]) -> impl Iterator<Item = RangeInfo> {
    let (mut start, end) = (range.start, range.start + range.len);
    let after = &edges[edges.partition_point(|&edge| edge <= start)..];
    after.iter().copied().take_while(move |&edge| edge < end).chain([end]).map(move |end| {
        let start = std::mem::replace(&mut start, end);
        RangeInfo { start, len: end - start, tag: range.tag.clone(), ..range }
    })
}

#[cfg(not(feature = "profile"))]
fn reservation_edges() -> Vec<usize> {
    Vec::new()
}

#[cfg(not(feature = "profile"))]
fn reservation_stack(_: usize) -> Option<Vec<String>> {
    None
}

impl Display for Map {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let exact = f.alternate();
        let size = |bytes| cell(Bytes(bytes), exact);
        let (mut reserved, mut committed) = (0, 0);
        writeln!(f, "{:25}  {:>12}  {:9}  tag", "addresses", "size", "state")?;
        for line in &self.lines {
            let (Range { start, end }, len) = (&line.range, line.range.len() as u64);
            reserved += len;
            committed += if line.committed { len } else { 0 };
            let state = if line.committed { "committed" } else { "reserved" };
            // Addresses are spelled as in `/proc/self/maps`, so that one can be searched for the other.
            writeln!(f, "{start:012x}-{end:012x}  {:>12}  {state:9}  {}", size(len), line.tag)?;
            for (depth, function) in line.stack.iter().enumerate() {
                let lead = if depth == 0 { "reserved by" } else { "called from" };
                writeln!(f, "    {lead} {}", one_line(function))?;
            }
        }
        let ranges = Count(self.lines.len() as u64);
        write!(
            f,
            "{} reserved, of which {} committed, in {ranges} ranges",
            size(reserved),
            size(committed)
        )
    }
}
