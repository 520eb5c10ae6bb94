//! `nmt html`: one page that holds its data, its style and its script.
//!
//! Whatever came from the recording is in one block of JSON without a `<` in it, and the script
//! shows it through `textContent` and the canvas only.

mod data;
mod profile;

use super::json::escape;
use crate::view::View;

pub(super) fn render(view: &View) -> String {
    page(&escape(&data::collect(view).to_string(), |c| c == '<'))
}

pub(super) fn page(data: &str) -> String {
    let script = [
        include_str!("common.js"),
        include_str!("timeline.js"),
        include_str!("resident.js"),
        include_str!("flame.js"),
        include_str!("sites.js"),
        include_str!("leaks.js"),
        include_str!("main.js"),
    ];
    format!(
        include_str!("page.html"),
        style = include_str!("page.css"),
        data = data,
        script = script.join("\n"),
    )
}
