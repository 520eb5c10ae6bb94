//! `--json`. The keys are listed in `docs/cli.md`; figures have the names of [`Usage`].

use std::collections::HashMap;

use nmt_model::figures::{Figure, Usage};
use nmt_model::recording::{Event, Failure, Value};
use nmt_model::report::tree::Subtree;
use nmt_model::report::{BudgetRow, Change, Transients};
use nmt_model::resident::Resident;
use nmt_model::text::escaped;
use serde_json::{Map, Value as Json, json};

use super::diff::Comparison;
use crate::sites;
use crate::terminal::{date, steers_the_terminal};
use crate::view::{Peak, View, owners};

fn with_peaks(figures: &Usage) -> Json {
    Figure::ALL.into_iter().map(|figure| (figure.key(), figures[figure])).collect()
}

fn without_peaks<T: Into<Json>>(value: impl Fn(Figure) -> T) -> Json {
    let figures = Figure::ALL.into_iter().filter(|figure| !figure.is_peak());
    figures.map(|figure| (figure.key(), value(figure))).collect()
}

/// Which process and which sample.
fn moment(view: &View) -> Json {
    let (start, sample) = (&view.recording.start, view.sample);
    json!({
        "program": start.program,
        "pid": start.pid,
        "nmt_version": start.nmt_version,
        "state": view.state.name(),
        "heap_is_counted": start.heap_is_counted,
        "started": date(start.wall_clock),
        "time": view.wall_clock(),
        "seconds": sample.time.as_secs_f64(),
        "rss_bytes": sample.rss,
        "cgroup_usage_bytes": sample.cgroup_usage,
        "cgroup_limit_bytes": sample.cgroup_limit,
        "cgroup_working_set_bytes": sample.cgroup_working_set,
    })
}

fn event(event: &Event) -> Json {
    let fields = event.fields.iter().map(|(name, value)| match value {
        Value::Count(number) | Value::Bytes(number) => (name.to_string(), Json::from(*number)),
        Value::Address(_) | Value::Text(_) => (name.to_string(), value.to_string().into()),
    });
    json!({ "seconds": event.time.as_secs_f64(), "name": event.name, "fields": Map::from_iter(fields) })
}

fn budget(row: &BudgetRow) -> Json {
    let [soft, hard, fatal] = row.budget.limits();
    json!({
        "tag": Some(&row.tag).filter(|tag| !tag.is_empty()),
        "soft_bytes": soft,
        "hard_bytes": hard,
        "fatal_bytes": fatal,
        "used_bytes": row.used,
        "refusals": row.refusals,
    })
}

fn transient((tag, row): &(String, Transients)) -> Json {
    let [soft, hard, fatal] = row.largest_budget.limits();
    json!({
        "tag": tag,
        "open": row.open,
        "largest_charged_bytes": row.largest_charged_bytes,
        "soft_bytes": soft,
        "hard_bytes": hard,
        "fatal_bytes": fatal,
    })
}

pub(super) fn resident(table: &Resident) -> Json {
    let rows = |rows: Vec<(&str, u64)>| -> Json {
        rows.iter().map(|(name, bytes)| json!({ "name": name, "bytes": bytes })).collect()
    };
    json!({
        "seconds": table.time.as_secs_f64(),
        "rss_bytes": table.rss,
        "tags": rows(table.tags()),
        "others": rows(table.others()),
        "notes": rows(table.asides()),
    })
}

pub(super) fn failure(Failure { time, fatal, text }: &Failure) -> Json {
    json!({ "seconds": time.as_secs_f64(), "fatal": fatal, "text": text })
}

/// JSON for a terminal or a file.
pub(super) fn text(json: &Json) -> String {
    escape(&format!("{json:#}\n"), steers_the_terminal)
}

fn add_tags(tags: &mut Vec<Json>, nodes: &[Subtree], own: &HashMap<&str, Usage>) {
    for node in nodes {
        let figures = own.get(node.name).copied().unwrap_or_default();
        let own_figures = without_peaks(|figure| figures[figure]);
        tags.push(
            json!({ "name": node.name, "own": own_figures, "total": with_peaks(&node.total) }),
        );
        add_tags(tags, &node.children, own);
    }
}

pub(super) fn summary(view: &View) -> String {
    let own = view.sample.rows.iter().map(|row| (row.name.as_str(), row.own)).collect();
    let mut tags = Vec::new();
    add_tags(&mut tags, &view.sample.largest_first(), &own);
    let mut out = moment(view);
    out["samples"] = view.recording.samples.len().into();
    out["highest_rss_bytes"] = Peak::of(view.recording).map(|peak| peak.bytes).into();
    out["unused_limits"] = view.sample.unused_limits.clone().into();
    out["budgets"] = view.sample.budgets.iter().map(budget).collect();
    out["transients"] = view.sample.transients.iter().map(transient).collect();
    out["total"] = with_peaks(&view.sample.total);
    out["tags"] = tags.into();
    out["estimates"] = sites::json::summary(view);
    out["resident"] = view.resident().map(resident).into();
    out["alerts"] = view.recording.alerts.iter().map(event).collect();
    out["failures"] = view.recording.failures.iter().map(failure).collect();
    text(&out)
}

fn signed(change: i128) -> i64 {
    change.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

fn resident_change(row: Change<u64>) -> Json {
    let change = signed(row.growth());
    json!({ "name": row.name, "change": change, "before": row.before, "after": row.after })
}

pub(super) fn diff(diff: &Comparison) -> String {
    let change = |row: &Change| {
        let growth = |figure| signed(row.of(figure).growth());
        json!({
            "name": row.name,
            "change": without_peaks(growth),
            "before": without_peaks(|figure| row.before[figure]),
            "after": without_peaks(|figure| row.after[figure]),
        })
    };
    let out = json!({
        "from": moment(&diff.before),
        "to": moment(&diff.after),
        "total": change(&diff.total()),
        "tags": diff.rows.iter().map(change).collect::<Json>(),
        "estimates": sites::json::diff(&diff.before, &diff.after),
        "resident": diff.resident().map(|(before, after)| json!({
            "from_seconds": before.time.as_secs_f64(),
            "to_seconds": after.time.as_secs_f64(),
            "total": resident_change(owners::total(before, after)),
            "tags": resident_change(owners::tags(before, after)),
            "others": owners::others(before, after).into_iter().map(resident_change).collect::<Json>(),
        })),
    });
    text(&out)
}

/// Writes more characters as `\uXXXX` than JSON demands. They must be ones that can only be inside
/// a string, line ends aside, and below U+10000.
pub(super) fn escape(json: &str, is_unwanted: impl Fn(char) -> bool) -> String {
    escaped(json, |c| c != '\n' && is_unwanted(c), |c| format!("\\u{:04x}", u32::from(c)))
}
