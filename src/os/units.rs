//! Sizes and counts as people read them. Formatting allocates nothing.

use crate::os::Line;
use std::fmt;

/// A size, such as `1.5 GiB`. `{:#}` gives exact bytes. Width and alignment are honoured.
#[derive(Clone, Copy)]
pub(crate) struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Line::<32>::new();
        if f.alternate() {
            text.add(format_args!("{}", self.0));
        } else if self.0 < 1024 {
            text.add(format_args!("{} B", self.0));
        } else {
            let mut units = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"].iter();
            let (mut value, mut unit) = (self.0 as f64, "B");
            // The bound keeps 1023.96 from being rounded to "1024.0".
            while value >= 1023.95
                && let Some(next) = units.next()
            {
                (value, unit) = (value / 1024.0, next);
            }
            text.add(format_args!("{value:.1} {unit}"));
        }
        f.pad(text.as_str())
    }
}

/// A count, such as `1,204`. `{:#}` leaves out the commas.
#[derive(Clone, Copy)]
pub(crate) struct Count(pub u64);

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Line::<32>::new();
        let groups = if f.alternate() { 0 } else { self.0.max(1).ilog10() / 3 };
        text.add(format_args!("{}", self.0 / 1000u64.pow(groups)));
        for group in (0..groups).rev() {
            text.add(format_args!(",{:03}", self.0 / 1000u64.pow(group) % 1000));
        }
        f.pad(text.as_str())
    }
}
