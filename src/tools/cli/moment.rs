//! A point in a recording, as the user names it.

use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::DateTime;

use crate::tools::env::units;

#[derive(Clone, Copy, Debug)]
pub(super) enum Moment {
    Start,
    End,
    Peak,
    AfterStart(Duration),
    BeforeEnd(Duration),
    /// Since the Unix epoch.
    At(Duration),
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Moment, Self::Err> {
        let text = text.trim().to_ascii_lowercase();
        let moment = match (text.as_str(), text.strip_prefix('-')) {
            ("start", _) => Some(Moment::Start),
            ("end" | "now", _) => Some(Moment::End),
            ("peak", _) => Some(Moment::Peak),
            (_, Some(rest)) => units::duration(rest).map(Moment::BeforeEnd),
            (text, None) => (since_epoch(text).map(Moment::At))
                .or(units::duration(text.trim_start_matches('+')).map(Moment::AfterStart)),
        };
        moment.ok_or(
            "expected start, end, peak, 90s, -5m, or a time in UTC like 2026-03-01T14:05:00Z",
        )
    }
}

/// Reads a date and time with `z` or an offset. In UTC, leading zeros may be left out.
fn since_epoch(text: &str) -> Option<Duration> {
    let text = text.replacen(' ', "t", 1);
    let in_utc = |format| {
        let time = DateTime::strptime(format, &text).ok()?;
        jiff::tz::Offset::UTC.to_timestamp(time).ok()
    };
    let time = ["%Ft%Tz", "%Ft%Rz"].into_iter().find_map(in_utc);
    time.or(text.parse::<Timestamp>().ok())?.as_duration().try_into().ok()
}
