//! Names, sizes and times for a terminal.

use std::time::Duration;

use clap::ValueEnum;
use jiff::Timestamp;
use nmt_model::figures::Figure;
use nmt_model::recording::{Event, Value};
use nmt_model::text::{Bytes, escaped};

/// Whether `c` could move the cursor, start an escape sequence or reorder the line.
pub(crate) fn steers_the_terminal(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with such characters written out as escapes.
pub(crate) fn plain(text: &str) -> String {
    escaped(text, steers_the_terminal, char::escape_default)
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum Unit {
    #[default]
    Auto,
    #[value(name = "B", aliases = ["byte", "bytes"])]
    Bytes,
    #[value(name = "KiB", aliases = ["K", "KB", "Ki"])]
    Kibi,
    #[value(name = "MiB", aliases = ["M", "MB", "Mi"])]
    Mebi,
    #[value(name = "GiB", aliases = ["G", "GB", "Gi"])]
    Gibi,
}

impl Unit {
    pub fn size(self, bytes: u64) -> String {
        let power = match self {
            Unit::Auto => Bytes(bytes).power(),
            Unit::Bytes => 0,
            Unit::Kibi => 1,
            Unit::Mebi => 2,
            Unit::Gibi => 3,
        };
        // A tenth of a gibibyte is too coarse to follow growth by.
        Bytes(bytes).scaled(power, if power < 3 { 1 } else { 2 }).as_str().into()
    }

    /// A size, or for a figure that counts blocks, a number.
    pub fn figure(self, figure: Figure, value: u64) -> String {
        if figure.is_count() { value.to_string() } else { self.size(value) }
    }

    /// How a figure changed, with its sign.
    pub fn change(self, figure: Figure, before: u64, after: u64) -> String {
        let sign = if after < before { '-' } else { '+' };
        match after.abs_diff(before) {
            0 => "0".into(),
            by => format!("{sign}{}", self.figure(figure, by)),
        }
    }

    /// An event on one line. It is not yet [`plain`].
    pub fn event(self, event: &Event) -> String {
        let fields = event.fields.iter().map(|(name, value)| match value {
            Value::Bytes(bytes) => format!("{name} {}", self.size(*bytes)),
            _ => format!("{name} {value}"),
        });
        format!("{}: {}", event.name, fields.collect::<Vec<_>>().join(", "))
    }
}

/// A time since the Unix epoch as a date in UTC, to the second, in a form that `--at` reads.
pub(crate) fn date(since_epoch: Duration) -> String {
    let time = Timestamp::UNIX_EPOCH.checked_add(since_epoch).unwrap_or(Timestamp::MAX);
    format!("{time:.0}")
}

/// A length of time, in a form that `--at` reads.
pub(crate) fn elapsed(time: Duration) -> String {
    match time.as_secs() {
        ..60 => format!("{:.2}s", time.as_secs_f64()),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m{:02}s", seconds / 3600, seconds / 60 % 60, seconds % 60),
    }
}
