//! The suspected leaks of the page.

use nmt_model::profile::callers::{is_intermediary, is_launcher};
use nmt_model::profile::leaks::Leak;
use serde_json::{Value as Json, json};

use crate::commands::leaks;
use crate::view::View;

const MAX_LEAKS: usize = 20;
const CALLERS: usize = 3;

pub(super) fn all(view: &View) -> Option<Json> {
    let found = leaks::find(view)?;
    let rows = |leaks: &[Leak]| leaks.iter().take(MAX_LEAKS).map(row).collect::<Json>();
    Some(json!({
        "verdict": found.verdict(),
        "sure": rows(&found.leaks),
        "undecided": rows(&found.undecided),
    }))
}

fn row(leak: &Leak) -> Json {
    let outwards = leak.stack.iter().skip(1);
    let callers = outwards.filter(|name| !is_intermediary(name, false) && !is_launcher(name));
    json!({
        "name": leak.function,
        "callers": Vec::from_iter(callers.take(CALLERS)),
        "tag": leak.tag,
        "bytes": leak.bytes,
        "rate": leak.bytes_per_second,
        "limit": leak.limit.as_ref().map(|limit| {
            json!({ "name": limit.name, "bytes": limit.bytes, "seconds": limit.reached_in.as_secs() })
        }),
    })
}
