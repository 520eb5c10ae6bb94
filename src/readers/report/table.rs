//! Columns of text.

use std::fmt;

/// Rows of figures, aligned right, with a label after them.
///
/// The label comes last, so that no name, however long or wide, disturbs the columns.
pub(crate) struct Table {
    lines: Vec<(Vec<String>, String)>,
}

impl Table {
    pub(crate) fn new(columns: &[&str], label: &str) -> Table {
        Table { lines: vec![(columns.iter().map(|it| it.to_string()).collect(), label.into())] }
    }

    pub(crate) fn add(&mut self, cells: Vec<String>, label: String) {
        self.lines.push((cells, label));
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column: usize| self.lines.iter().map(|(cells, _)| cells[column].len()).max();
        let widths: Vec<usize> = (0..self.lines[0].0.len()).filter_map(width).collect();
        for (cells, label) in &self.lines {
            for (cell, width) in cells.iter().zip(&widths) {
                write!(f, "{cell:>width$}  ")?;
            }
            writeln!(f, "{label}")?;
        }
        Ok(())
    }
}

/// `value` as text, exact or for people.
pub(crate) fn cell(value: impl fmt::Display, exact: bool) -> String {
    if exact { format!("{value:#}") } else { value.to_string() }
}
