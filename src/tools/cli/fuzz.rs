//! What the fuzz target and the tests run on arbitrary bytes.

use super::args::Style;
use super::diff::Comparison;
use super::moment::Moment;
use super::text::steers_the_terminal;
use super::view::State;
use super::view::View;
use super::{html, json, summary, top};
use crate::tools::recording::frame::SIGNATURE_LEN;
use crate::tools::recording::reader::{Reader, check_signature};
use crate::tools::recording::sample::Figure;
use crate::tools::recording::trace::ChromeTrace;

/// Reads `bytes` as a recording and makes every output from it.
///
/// # Panics
///
/// If an output is malformed, or lets a name be anything but text.
pub fn exercise(bytes: &[u8]) {
    if check_signature(bytes).is_err() {
        return;
    }
    let mut reader = Reader::new();
    reader.feed(&bytes[SIGNATURE_LEN..]);
    let recording = &reader.recording;
    let view = |moment| View::new(recording, State::of(recording, false), moment);
    let (Ok(start), Ok(peak), Ok(end)) =
        (view(Moment::Start), view(Moment::Peak), view(Moment::End))
    else {
        return;
    };

    let diff = Comparison::new(start, peak, Figure::Charged);
    let style = Style::default();
    let (summary_json, diff_json) = (json::summary(&end), json::diff(&diff));
    for text in [
        &summary::render(&end, &style),
        &diff.render(&style),
        &top::picture(&end),
        &summary_json,
        &diff_json,
    ] {
        assert!(!text.chars().any(|c| c != '\n' && steers_the_terminal(c)), "{text:?}");
    }
    for text in [summary_json, diff_json, ChromeTrace(recording).to_string()] {
        assert!(serde_json::from_str::<serde_json::Value>(&text).is_ok(), "{text}");
    }
    let markup = |page: &str| page.matches('<').count();
    assert_eq!(markup(&html::render(&end)), markup(&html::page("")));
}
