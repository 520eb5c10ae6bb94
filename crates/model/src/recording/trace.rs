//! A history as a Chrome trace: the JSON that Perfetto opens.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use super::model::{Event, Recording, Value};
use super::sample::Sample;
use crate::figures::Figure;
use crate::resident::Resident;
use crate::text::escaped;

/// The threads that instants are shown on. They are tracks, not real threads.
const EVENTS_TRACK: u32 = 1;
const ALERTS_TRACK: u32 = 2;

/// Displays as the trace.
pub struct ChromeTrace<'a>(pub &'a Recording);

impl Display for ChromeTrace<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let recording = self.0;
        let pid = recording.start.pid;
        write!(
            f,
            r#"{{"displayTimeUnit":"ms","traceEvents":[
{{"ph":"M","name":"process_name","pid":{pid},"args":{{"name":{}}}}}"#,
            Json(&recording.start.program)
        )?;
        let mut out = Entries { f, pid };
        out.track_name(EVENTS_TRACK, "nmt events")?;
        out.track_name(ALERTS_TRACK, "nmt alerts")?;
        out.counters(&recording.samples, |sample| (sample.time, tracks(sample)))?;
        out.counters(&recording.resident, |table| (table.time, owner_tracks(table)))?;
        for event in &recording.events {
            out.instant(EVENTS_TRACK, event)?;
        }
        for event in &recording.alerts {
            out.instant(ALERTS_TRACK, event)?;
        }
        for failure in &recording.failures {
            let name = if failure.fatal { "abort" } else { "out of memory" };
            let fields = vec![("summary".into(), Value::Text(failure.text.clone()))];
            out.instant(ALERTS_TRACK, &Event { time: failure.time, name: name.into(), fields })?;
        }
        f.write_str("\n]}\n")
    }
}

/// The value of each counter track, by its name.
type Tracks<'a> = BTreeMap<Cow<'a, str>, u64>;

fn tracks(sample: &Sample) -> Tracks<'_> {
    // No tag's name starts with a slash, so these names cannot clash with one, and they sort to the top.
    let process = [
        ("/rss", sample.rss),
        ("/rss high-water mark", sample.peak_rss),
        ("/cgroup working set", sample.cgroup_working_set),
        ("/cgroup usage", sample.cgroup_usage),
        ("/cgroup limit", sample.cgroup_limit),
        ("/total committed", Some(sample.total[Figure::Committed])),
        ("/total charged", Some(sample.total[Figure::Charged])),
    ];
    let process = process.into_iter().filter_map(|(name, value)| Some((name, value?)));
    let tags = sample.subtrees().into_iter();
    tags.map(|(name, total)| (name, total[Figure::Charged]))
        .chain(process)
        .map(|(name, value)| (name.into(), value))
        .collect()
}

/// The resident memory that no tag holds.
fn owner_tracks(table: &Resident) -> Tracks<'_> {
    table
        .others()
        .into_iter()
        .map(|(name, bytes)| (format!("/resident {name}").into(), bytes))
        .collect()
}

/// Writes the entries after the first.
struct Entries<'a, 'f> {
    f: &'a mut Formatter<'f>,
    pid: u32,
}

impl Entries<'_, '_> {
    /// Leaves the entry open, with its arguments to come.
    fn begin(&mut self, phase: char, name: &str, time: Duration) -> fmt::Result {
        let (pid, name, micros) = (self.pid, Json(name), time.as_micros());
        write!(self.f, ",\n{{\"ph\":\"{phase}\",\"name\":{name},\"pid\":{pid},\"ts\":{micros},")
    }

    fn track_name(&mut self, track: u32, name: &str) -> fmt::Result {
        self.begin('M', "thread_name", Duration::ZERO)?;
        write!(self.f, r#""tid":{track},"args":{{"name":{}}}}}"#, Json(name))
    }

    /// A counter holds its value, so only changes are written, and the last value of each.
    fn counters<T>(
        &mut self,
        records: &[T],
        read: fn(&T) -> (Duration, Tracks<'_>),
    ) -> fmt::Result {
        let mut before = BTreeMap::new();
        for (index, record) in records.iter().enumerate() {
            let (time, now) = read(record);
            let is_last = index + 1 == records.len();
            let changed =
                now.iter().filter(|(name, value)| is_last || before.get(*name) != Some(*value));
            let gone = before.keys().filter(|name| !now.contains_key(*name)).map(|name| (name, &0));
            for (name, value) in changed.chain(gone) {
                self.begin('C', name, time)?;
                write!(self.f, r#""args":{{"bytes":{value}}}}}"#)?;
            }
            before = now;
        }
        Ok(())
    }

    fn instant(&mut self, track: u32, event: &Event) -> fmt::Result {
        self.begin('i', &event.name, event.time)?;
        write!(self.f, r#""tid":{track},"s":"t","args":{{"#)?;
        for (index, (name, value)) in event.fields.iter().enumerate() {
            write!(self.f, "{}{}:", if index == 0 { "" } else { "," }, Json(name))?;
            match value {
                Value::Count(_) | Value::Bytes(_) => write!(self.f, "{value}")?,
                Value::Address(_) | Value::Text(_) => Json(&value.to_string()).fmt(self.f)?,
            }
        }
        self.f.write_str("}}")
    }
}

/// Displays as a JSON string.
struct Json<'a>(&'a str);

impl Display for Json<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let escape = |c| match c {
            '"' | '\\' => format!("\\{c}"),
            _ => format!("\\u{:04x}", u32::from(c)),
        };
        write!(f, "\"{}\"", escaped(self.0, |c| c.is_control() || "\"\\".contains(c), escape))
    }
}
