//! The events between one sample and the next.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nmt_model::recording::{Event, Value};

use super::control::lock;
use crate::background::{Name, patiently};
use crate::events::{self, EventKind, Filter, Subscription, Unattended};
use crate::{Error, Tag};

/// A storm of events must not wash the samples out of the history.
const MAX_EVENTS: usize = 200;
const MAX_ALERTS: usize = 50;

type Handler = Box<dyn FnMut(&events::Event) + Send>;

pub(super) struct Journal {
    pending: Arc<Mutex<Pending>>,
    /// It has one of these two, unless no thread could be started.
    unattended: Option<Unattended<Handler>>,
    subscription: Option<Subscription>,
}

#[derive(Default)]
struct Pending {
    events: Batch,
    alerts: Batch,
    /// When events were last lost. The events of the replay that follows carry this same time, and
    /// are left out because they only repeat what exists.
    lost_at: Option<Instant>,
}

/// The first events of a period, and the number of the others.
#[derive(Default)]
pub(super) struct Batch {
    kept: Vec<Event>,
    left_out: u64,
}

impl Batch {
    pub fn len(&self) -> usize {
        self.kept.len()
    }

    pub fn is_empty(&self) -> bool {
        self.kept.is_empty() && self.left_out == 0
    }

    /// The first `count` events, and one at `time` that counts the rest.
    pub fn first(&self, count: usize, time: Duration) -> Vec<Event> {
        let left_out = self.left_out + (self.kept.len() - count) as u64;
        let rest = Event {
            time,
            name: "left_out".into(),
            fields: vec![("events".into(), Value::Count(left_out))],
        };
        self.kept[..count].iter().cloned().chain((left_out > 0).then_some(rest)).collect()
    }
}

impl Journal {
    /// Times count from `started`.
    pub fn subscribe(filter: Filter, started: Instant) -> Result<Journal, Error> {
        let pending = Arc::new(Mutex::new(Pending::default()));
        let shared = Arc::clone(&pending);
        let handler = move |event: &events::Event| patiently(|| lock(&shared).add(event, started));
        let unattended = Some(Unattended::<Handler>::new(filter, Box::new(handler))?);
        Ok(Journal { pending, unattended, subscription: None })
    }

    pub fn start_thread(&mut self) -> Result<(), Error> {
        self.subscription =
            self.unattended.take().map(|it| it.attend(Name::Journal)).transpose()?;
        Ok(())
    }

    /// Waits for the events that have happened by now.
    pub fn catch_up(&mut self) {
        self.unattended.iter_mut().for_each(Unattended::drain);
        self.subscription.iter().for_each(Subscription::flush);
    }

    /// Adds an alert that explains a gap: nmt's threads have waited for memory until about `time`.
    pub fn note_pause(&self, time: Duration) {
        let fields = vec![("cause".into(), Value::Text("the system refused memory".into()))];
        lock(&self.pending).alerts.kept.push(Event { time, name: "paused".into(), fields });
    }

    /// The events and the alerts since the last call.
    pub fn take(&self) -> (Batch, Batch) {
        let pending = &mut *lock(&self.pending);
        (std::mem::take(&mut pending.events), std::mem::take(&mut pending.alerts))
    }
}

impl Pending {
    fn add(&mut self, event: &events::Event, started: Instant) {
        let (batch, room) = match event.kind {
            EventKind::Lost { count } => {
                self.events.left_out += count;
                self.lost_at = Some(event.time);
                return;
            }
            _ if self.lost_at == Some(event.time) => return,
            EventKind::BudgetCrossed { .. } | EventKind::AllocationFailed { .. } => {
                (&mut self.alerts, MAX_ALERTS)
            }
            _ => (&mut self.events, MAX_EVENTS),
        };
        if batch.kept.len() >= room {
            batch.left_out += 1;
            return;
        }
        let (name, fields) = describe(&event.kind);
        let fields = fields.into_iter().map(|(name, value)| (name.into(), value)).collect();
        batch.kept.push(Event {
            time: event.time.saturating_duration_since(started),
            name: name.into(),
            fields,
        });
    }
}

fn describe(kind: &EventKind) -> (&'static str, Vec<(&'static str, Value)>) {
    let address = |address: &usize| Value::Address(*address as u64);
    let bytes = |len: &usize| Value::Bytes(*len as u64);
    let text = |text: &str| Value::Text(text.into());
    let owner = |tag: &Tag| ("tag", text(tag.name()));
    let range = |start, len, tag| vec![owner(tag), ("start", address(start)), ("size", bytes(len))];
    match kind {
        EventKind::Reserved { start, len, tag } => ("reserve", range(start, len, tag)),
        EventKind::Committed { start, len, tag } => ("commit", range(start, len, tag)),
        EventKind::Uncommitted { start, len, tag } => ("uncommit", range(start, len, tag)),
        EventKind::Released { start, len, tag } => ("release", range(start, len, tag)),
        EventKind::Retagged { start, len, tag, .. } => ("retag", range(start, len, tag)),
        EventKind::Remapped { from, old_len, to, new_len, tag } => {
            let before = vec![("from", address(from)), ("old_size", bytes(old_len))];
            ("remap", [range(to, new_len, tag), before].concat())
        }
        EventKind::CodeAdded { start, len, name, .. } => (
            "code_add",
            vec![("name", text(name)), ("start", address(start)), ("size", bytes(len))],
        ),
        EventKind::CodeMoved { from, to, len } => (
            "code_move",
            vec![("start", address(to)), ("size", bytes(len)), ("from", address(from))],
        ),
        EventKind::CodeRemoved { start, len } => {
            ("code_remove", vec![("start", address(start)), ("size", bytes(len))])
        }
        EventKind::Lost { count } => ("left_out", vec![("events", Value::Count(*count))]),
        EventKind::CacheReset { thread, reason, bytes } => {
            let reason = text(&format!("{reason:?}"));
            (
                "cache_reset",
                vec![
                    ("thread", Value::Count(*thread)),
                    ("reason", reason),
                    ("size", Value::Bytes(*bytes)),
                ],
            )
        }
        EventKind::BudgetCrossed { tag, limit, limit_bytes, charged_bytes, over } => {
            let mut fields = Vec::from_iter(tag.as_ref().map(owner));
            fields
                .extend([("kind", text(limit.name())), ("charged", Value::Bytes(*charged_bytes))]);
            // A limit that has just been lifted has no size.
            fields.extend(
                (*limit_bytes != u64::MAX).then_some(("limit", Value::Bytes(*limit_bytes))),
            );
            (if *over { "over_budget" } else { "within_budget" }, fields)
        }
        EventKind::AllocationFailed { size, tag, over_budget } => {
            let cause = text(if *over_budget { "budget" } else { "system" });
            ("allocation_failed", vec![owner(tag), ("size", bytes(size)), ("cause", cause)])
        }
    }
}
