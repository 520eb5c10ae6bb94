//! The key `estimates` of `summary --json` and `diff --json`.

use serde_json::{Value as Json, json};

use super::{Change, Exact, Sites};
use crate::view::{Named, View};

pub(crate) fn summary(view: &View) -> Json {
    let Some(sites) = super::profile_of(view).map(Sites::of) else { return Json::Null };
    let exact = Exact::beside(&sites.profile, view);
    let mut out = lists(&sites, &sites.whole(), |part| json!({ "bytes": part.after() }));
    for tag in out["tags"].as_array_mut().into_iter().flatten() {
        tag["live_bytes"] = exact.live(|name| tag["name"] == name).into();
    }
    out["live_bytes"] = exact.live(|_| true).into();
    out["profile"] = profile(&sites.profile);
    out
}

pub(crate) fn diff(before: &View, after: &View) -> Json {
    let Some((before, after)) = super::pair(before, after) else { return Json::Null };
    let (before, after) = (before.map(Sites::of), Sites::of(after));
    let mut out = lists(&after, &Change::new(before.as_ref(), &after), |part| {
        let change = part.after().wrapping_sub(part.before()).cast_signed();
        json!({ "before": part.before(), "after": part.after(), "change": change })
    });
    out["from"] = before.map(|sites| profile(&sites.profile)).into();
    out["to"] = profile(&after.profile);
    out
}

fn profile(profile: &Named) -> Json {
    json!({
        "seconds": profile.time.as_secs_f64(),
        "is_peak": profile.is_peak,
        "is_brief": profile.is_brief,
        "mean_bytes": profile.samples.sampling.mean,
    })
}

/// Each row starts as its `figures`. Stacks are those of `sites`.
fn lists(sites: &Sites, all: &Change, figures: fn(&Change) -> Json) -> Json {
    let named = |(name, part): &(&str, Change)| {
        let mut row = figures(part);
        row["name"] = (*name).into();
        row
    };
    let site = |((function, tag), part): &((&str, &str), Change)| {
        let (mut row, heaviest) = (figures(part), part.heaviest());
        row["function"] = (*function).into();
        row["tag"] = (*tag).into();
        row["library"] = part.by_library().first().map(|(name, _)| *name).into();
        row["line"] = heaviest.and_then(|holding| holding.line.as_deref()).into();
        row["stack"] = heaviest.map(|holding| sites.stack(holding)).into();
        row
    };
    let tag = |tag: &(&str, Change)| {
        let mut row = named(tag);
        row["libraries"] = tag.1.by_library().iter().map(named).collect();
        row["threads"] = tag.1.by_thread().iter().map(named).collect();
        row
    };
    let mut out = figures(all);
    out["sites"] = all.by_site().iter().map(site).collect();
    out["tags"] = all.by_tag().iter().map(tag).collect();
    out
}
