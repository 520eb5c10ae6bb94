//! Calendar time in UTC, for the names of files and for people.

use std::fmt;
use std::time::Duration;

/// A moment, to the second. `{}` gives RFC 3339, and `{:#}` the same without `-` and `:`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Utc(pub Duration);

const DAY: u64 = 24 * 60 * 60;

fn month_lengths(year: u64) -> [u64; 12] {
    let leap = year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
    [31, 28 + u64::from(leap), 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]
}

/// Each month since the epoch, as its year, its number and its length in days.
fn months() -> impl Iterator<Item = (u64, u64, u64)> {
    (1970..=9999)
        .flat_map(|year| (1..).zip(month_lengths(year)).map(move |(month, len)| (year, month, len)))
}

impl Utc {
    /// Reads `2026-03-01T14:05:00Z`. A space may stand for the `T`, and the seconds may be left out.
    #[cfg(feature = "cli")]
    pub fn parse(text: &str) -> Option<Utc> {
        let (date, time) = text.strip_suffix(['Z', 'z'])?.split_once(['T', 't', ' '])?;
        let numbers = |text: &str, separator| -> Option<Vec<u64>> {
            text.split(separator).map(|part| part.parse().ok()).collect()
        };
        let [year, month, day] = numbers(date, '-')?[..] else {
            return None;
        };
        let (hour, minute, second) = match numbers(time, ':')?[..] {
            [hour @ ..24, minute @ ..60] => (hour, minute, 0),
            [hour @ ..24, minute @ ..60, second @ ..60] => (hour, minute, second),
            _ => return None,
        };
        let mut days = 0;
        for (this_year, this_month, len) in months() {
            if (this_year, this_month) == (year, month) && (1..=len).contains(&day) {
                let seconds = (days + day - 1) * DAY + hour * 3600 + minute * 60 + second;
                return Some(Utc(Duration::from_secs(seconds)));
            }
            days += len;
        }
        None
    }
}

impl fmt::Display for Utc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut days, seconds) = (self.0.as_secs() / DAY, self.0.as_secs() % DAY);
        let mut date = (9999, 12, 31);
        for (year, month, len) in months() {
            if days < len {
                date = (year, month, days + 1);
                break;
            }
            days -= len;
        }
        let (year, month, day) = date;
        let (hour, minute, second) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
        let (dash, colon) = if f.alternate() { ("", "") } else { ("-", ":") };
        write!(
            f,
            "{year}{dash}{month:02}{dash}{day:02}T{hour:02}{colon}{minute:02}{colon}{second:02}Z"
        )
    }
}
