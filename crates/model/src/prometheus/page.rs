//! Writes series in Prometheus's text format.

use std::fmt::Write;

/// The text that `fill` writes.
pub(super) fn write(fill: impl FnOnce(&mut Page)) -> String {
    let mut page = Page::default();
    fill(&mut page);
    page.text
}

/// The text so far, and the metric that is being written.
#[derive(Default)]
pub(super) struct Page {
    text: String,
    name: &'static str,
    /// It is held back until the metric's first series, so that a metric without any is left out.
    help: Option<&'static str>,
}

impl Page {
    pub fn begin(&mut self, name: &'static str, help: &'static str) {
        (self.name, self.help) = (name, Some(help));
    }

    pub fn single(&mut self, name: &'static str, help: &'static str, value: Option<u64>) {
        if let Some(value) = value {
            self.begin(name, help);
            self.series(&[], value);
        }
    }

    pub fn series(&mut self, labels: &[(&str, &str)], value: u64) {
        let Page { text, name, help } = self;
        if let Some(help) = help.take() {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            _ = writeln!(text, "# HELP nmt_{name} {help}\n# TYPE nmt_{name} {kind}");
        }
        _ = write!(text, "nmt_{name}");
        for (index, (label, value)) in labels.iter().enumerate() {
            _ = write!(text, "{}{label}=\"", if index == 0 { '{' } else { ',' });
            // The format also escapes line feeds, which no tag's name can hold.
            for character in value.chars() {
                if matches!(character, '"' | '\\') {
                    text.push('\\');
                }
                text.push(character);
            }
            text.push('"');
        }
        _ = writeln!(text, "{} {value}", if labels.is_empty() { "" } else { "}" });
    }
}
