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
        // Rounding comes first, so that 1023.96 KiB does not read "1024.0 KiB".
        (0..UNITS.len()).find(|power| self.over(*power, 10) < 10_240).unwrap_or(UNITS.len() - 1)
    }

    /// The size in units of 1024 to that `power`, which is at most 6, with 1 to 3 decimals. Bytes have none.
    pub fn scaled(self, power: usize, decimals: usize) -> Line<32> {
        let (mut text, parts) = (Line::new(), 10u64.pow(decimals as u32));
        let (size, unit) = (self.over(power, parts), UNITS[power]);
        match power {
            0 => text.add(format_args!("{} B", self.0)),
            _ => text.add(format_args!("{}.{:0decimals$} {unit}", size / parts, size % parts)),
        }
        text
    }

    /// The size in `parts` of that unit, with a tie rounded to even. Floats would give the same, but
    /// printing one adds much code to a program.
    fn over(self, power: usize, parts: u64) -> u64 {
        let (exact, shift) = (u128::from(self.0) * u128::from(parts), 10 * power);
        let rounded = (2 * exact + (1 << shift) - 1 + (exact >> shift & 1)) >> (shift + 1);
        rounded.try_into().unwrap_or(u64::MAX)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_rounded_as_floats_are() {
        let mut random = fastrand::Rng::with_seed(1);
        let large = std::iter::repeat_with(|| random.u64(..1 << 53) >> random.u32(..40));
        for bytes in (0..5000).chain(1_048_400..1_048_700).chain(large.take(5000)) {
            for (power, decimals) in [(1, 1), (2, 1), (3, 2)] {
                let float = bytes as f64 / (1u64 << (10 * power)) as f64;
                let expected = format!("{float:.decimals$} {}", UNITS[power]);
                assert_eq!(Bytes(bytes).scaled(power, decimals).as_str(), expected);
            }
        }
        let shown = [1023, 1_048_524, 1_048_525, u64::MAX].map(|bytes| Bytes(bytes).to_string());
        assert_eq!(shown, ["1023 B", "1023.9 KiB", "1.0 MiB", "16.0 EiB"]);
    }
}
