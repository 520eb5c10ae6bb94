//! A point in a recording, as the user names it.

use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::strtime;
use nmt_model::units;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Moment {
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
        let text = units::unquote(text).to_ascii_lowercase();
        let back = text.strip_prefix('-').or(text.strip_suffix(" ago"));
        let moment = match (text.as_str(), back) {
            ("start", _) => Some(Moment::Start),
            ("end" | "now", _) => Some(Moment::End),
            ("peak", _) => Some(Moment::Peak),
            (_, Some(back)) => units::duration(back).map(Moment::BeforeEnd),
            (text, None) => (since_epoch(text).map(Moment::At))
                .or(units::duration(text.trim_start_matches('+')).map(Moment::AfterStart)),
        };
        moment.ok_or_else(|| {
            // A recording may be from a machine in another zone, and a name such as CST has several meanings.
            let unzoned = text.trim_end_matches(char::is_alphabetic);
            match since_epoch(&format!("{unzoned} utc")) {
                Some(_) => "its time zone is not known: end it in UTC, or in an offset like +01:00",
                None => "expected start, end, peak, 90s, -5m, or a time in UTC like 2026-03-01T14:05:00Z",
            }
        })
    }
}

/// Reads a date and time with its zone, as logs, dashboards and `date` print them. `text` is in lower case.
fn since_epoch(text: &str) -> Option<Duration> {
    // Go prints both an offset and a name.
    let text = text.replace("+0000 utc", "utc").replace('/', "-").replace("gmt", "utc");
    let text = text.replace("utc+", "+").replace("utc-", "-").replace("utc", "+0000");
    let text = text.strip_suffix('z').map_or(text.clone(), |rest| format!("{rest}+0000"));
    // A space in a format stands for any number of them.
    let clocks = ["%T%.f", "%R"].into_iter();
    let zoned = clocks.flat_map(|clock| ["%z", "%:z"].map(|zone| format!("{clock} {zone}")));
    let mut formats = zoned.flat_map(|time| {
        ["%Ft{}", "%F {}", "%a %F {}", "%a %b %e {} %Y", "%a, %e %b %Y {}"]
            .map(|it| it.replace("{}", &time))
    });
    let time = match text.strip_prefix('@') {
        Some(seconds) => Timestamp::from_second(seconds.parse().ok()?).ok(),
        None => formats.find_map(|format| strtime::parse(format, &text).ok()?.to_timestamp().ok()),
    };
    time.or(text.parse().ok())?.as_duration().try_into().ok()
}
