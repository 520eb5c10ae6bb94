//! Sizes and counts as people read them. Formatting allocates nothing.

use std::fmt;

use super::Line;

const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];

/// A size, such as `1.5 GiB`. `{:#}` gives exact bytes. Width and alignment are honoured.
#[derive(Clone, Copy)]
pub struct Bytes(pub u64);

impl Bytes {
    /// The power of 1024 in which the size reads best.
    pub fn power(self) -> usize {
        // The bound keeps 1023.96 KiB from being rounded to "1024.0 KiB".
        (0..UNITS.len()).find(|power| self.over(*power) < 1023.95).unwrap_or(UNITS.len() - 1)
    }

    /// The size in units of 1024 to that `power`, which is at most 6. Bytes have no decimals.
    pub fn scaled(self, power: usize, decimals: usize) -> Line<32> {
        let mut text = Line::new();
        match power {
            0 => text.add(format_args!("{} B", self.0)),
            _ => text.add(format_args!("{:.decimals$} {}", self.over(power), UNITS[power])),
        }
        text
    }

    fn over(self, power: usize) -> f64 {
        self.0 as f64 / (1u64 << (10 * power)) as f64
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if f.alternate() {
            return Count(self.0).fmt(f);
        }
        f.pad(self.scaled(self.power(), 1).as_str())
    }
}

/// A count, such as `1,204`. `{:#}` leaves out the commas.
#[derive(Clone, Copy)]
pub struct Count(pub u64);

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
