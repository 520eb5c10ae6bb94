//! A figure beside its target.

use anyhow::Result;

use crate::{cargo, table};

pub struct Verdict {
    what: String,
    figure: String,
    target: String,
    /// `None` for a figure that is only there to explain another.
    met: Option<bool>,
}

impl Verdict {
    pub fn at_most(what: impl Into<String>, value: f64, limit: f64, unit: &str) -> Verdict {
        Verdict {
            target: format!("≤ {}", amount(limit, unit)),
            met: Some(value <= limit),
            ..Verdict::note(what, value, unit)
        }
    }

    pub fn note(what: impl Into<String>, value: f64, unit: &str) -> Verdict {
        Verdict { what: what.into(), figure: amount(value, unit), target: String::new(), met: None }
    }

    /// Reads a line of the `scenarios` binary.
    pub fn parse(line: &str) -> Result<Verdict> {
        Ok(match cargo::columns(line)? {
            [what, value, unit, "-"] => Verdict::note(what, value.parse()?, unit),
            [what, value, unit, limit] => {
                Verdict::at_most(what, value.parse()?, limit.parse()?, unit)
            }
        })
    }

    pub fn within(self, scenario: &str) -> Verdict {
        Verdict { what: format!("{scenario}: {}", self.what), ..self }
    }

    pub fn is_missed(&self) -> bool {
        self.met == Some(false)
    }

    pub fn cells(&self) -> [String; 4] {
        let result = match self.met {
            Some(true) => "met",
            Some(false) => "MISSED",
            None => "",
        };
        [self.what.clone(), self.figure.clone(), self.target.clone(), result.to_owned()]
    }
}

fn amount(value: f64, unit: &str) -> String {
    let digits = if unit == "×" { format!("{value:.3}") } else { format!("{value:.1}") };
    let digits = digits.trim_end_matches('0').trim_end_matches('.');
    match unit {
        "×" | "%" | "" => format!("{digits}{unit}"),
        _ => format!("{digits} {unit}"),
    }
}

/// A Markdown table, or nothing for no verdicts.
pub fn render(verdicts: &[Verdict]) -> String {
    if verdicts.is_empty() {
        return String::new();
    }
    let header = ["What", "Measured", "Target", "Result"].map(str::to_owned).to_vec();
    table::markdown(header, verdicts.iter().map(|verdict| verdict.cells().to_vec()).collect())
}
