//! Columns of text.

use std::fmt;

/// Rows of figures, aligned right, each with a label after them.
///
/// The label comes last, so that no name, however long or wide, disturbs the columns.
#[derive(Default)]
pub struct Table {
    lines: Vec<(Vec<String>, String)>,
}

impl Table {
    /// A table that starts with these titles.
    pub fn new(columns: &[&str], label: &str) -> Table {
        let mut table = Table::default();
        table.add(columns.iter().copied(), label);
        table
    }

    /// The label is printed as it is, so one that was read from a file must be escaped first.
    pub fn add(
        &mut self,
        cells: impl IntoIterator<Item = impl Into<String>>,
        label: impl Into<String>,
    ) {
        self.lines.push((cells.into_iter().map(Into::into).collect(), label.into()));
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column: usize| {
            self.lines.iter().filter_map(|(cells, _)| Some(cells.get(column)?.len())).max()
        };
        let widths: Vec<usize> = (0..).map_while(width).collect();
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
pub fn cell(value: impl fmt::Display, exact: bool) -> String {
    if exact { format!("{value:#}") } else { value.to_string() }
}
