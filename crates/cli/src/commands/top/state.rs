//! What the user has chosen, and the rows that follow from it.

use std::collections::HashSet;
use std::time::Duration;

use nmt_model::figures::{Figure, Usage};
use nmt_model::report::tree::{self, Subtree, parent};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::widgets::TableState;

use super::trend::{Trend, Trends};
use crate::terminal::Unit;
use crate::view::View;

/// How far back trends look, by turns.
const WINDOWS: [Duration; 4] =
    [Duration::from_secs(60), Duration::from_secs(600), Duration::from_secs(3600), Duration::MAX];
const PAGE: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Column {
    Name,
    Growth,
    Figure(Figure),
}

/// Each column's title, and the key that sorts by it, from left to right.
pub(super) const COLUMNS: [(&str, char, Column); 7] = [
    ("tag", 't', Column::Name),
    ("charged", 'c', Column::Figure(Figure::Charged)),
    ("growth", 'g', Column::Growth),
    ("peak", 'p', Column::Figure(Figure::PeakCharged)),
    ("committed", 'm', Column::Figure(Figure::Committed)),
    ("live", 'l', Column::Figure(Figure::Live)),
    ("blocks", 'b', Column::Figure(Figure::Blocks)),
];

/// What the samples of the tag under the cursor are summed by.
#[derive(Clone, Copy)]
pub(super) enum Split {
    Function,
    Library,
    Thread,
}

#[derive(PartialEq, Eq)]
pub(super) enum Flow {
    Continue,
    Quit,
}

pub(super) struct Top {
    pub unit: Unit,
    pub sort: Column,
    pub reversed: bool,
    pub split: Split,
    pub paused: bool,
    pub table: TableState,
    /// The time that the trends of the last rows cover.
    pub span: Duration,
    window: usize,
    folded: HashSet<String>,
    /// By name, so that the cursor follows its tag when the order changes.
    selected: Option<String>,
}

pub(super) struct Line {
    pub name: String,
    pub label: String,
    pub depth: usize,
    /// `None` for a tag without children.
    pub is_folded: Option<bool>,
    pub total: Usage,
    pub trend: Trend,
}

impl Top {
    pub fn new(unit: Unit) -> Top {
        Top {
            unit,
            sort: Column::Figure(Figure::Charged),
            reversed: false,
            split: Split::Function,
            paused: false,
            table: TableState::default(),
            span: Duration::ZERO,
            window: 0,
            folded: HashSet::from(["nmt".into()]),
            selected: None,
        }
    }

    pub fn rows(&mut self, view: &View) -> Vec<Line> {
        let trends = Trends::new(&view.recording.samples, WINDOWS[self.window]);
        let roots = tree::build(view.sample.subtrees(), |node| {
            let size = match self.sort {
                Column::Name => 0,
                Column::Growth => trends.of(node.name).growth(),
                Column::Figure(figure) => node.total[figure].into(),
            };
            let backwards = self.reversed.then(|| std::cmp::Reverse(node.name.to_owned()));
            (if self.reversed { size } else { -size }, backwards)
        });
        let mut lines = Vec::new();
        self.add_lines(&mut lines, &roots, 0, &trends);
        let found = lines.iter().position(|line| Some(&line.name) == self.selected.as_ref());
        self.table.select(found.or(self.table.selected()).or(Some(0)));
        self.span = trends.span;
        lines
    }

    fn add_lines(&self, lines: &mut Vec<Line>, nodes: &[Subtree], depth: usize, trends: &Trends) {
        for node in nodes {
            let is_folded = self.folded.contains(node.name);
            lines.push(Line {
                name: node.name.into(),
                label: node.label().into(),
                depth,
                is_folded: (!node.children.is_empty()).then_some(is_folded),
                total: node.total,
                trend: trends.of(node.name),
            });
            if !is_folded {
                self.add_lines(lines, &node.children, depth + 1, trends);
            }
        }
    }

    pub fn press(&mut self, key: KeyEvent, lines: &[Line]) -> Flow {
        let at = self.table.selected().unwrap_or(0);
        let mut select = |index: usize| {
            self.selected = lines.get(index).or(lines.last()).map(|line| line.name.clone());
        };
        match key.code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => {
                return Flow::Quit;
            }
            KeyCode::Char('q') | KeyCode::Esc => return Flow::Quit,
            KeyCode::Up | KeyCode::Char('k') => select(at.saturating_sub(1)),
            KeyCode::Down | KeyCode::Char('j') => select(at + 1),
            KeyCode::PageUp => select(at.saturating_sub(PAGE)),
            KeyCode::PageDown => select(at + PAGE),
            KeyCode::Home => select(0),
            KeyCode::End => select(usize::MAX),
            KeyCode::Left | KeyCode::Right | KeyCode::Enter => {
                if let Some(line) = lines.get(at) {
                    self.fold(key.code, line);
                }
            }
            KeyCode::Char(' ') => self.paused = !self.paused,
            KeyCode::Char('w') => self.window = (self.window + 1) % WINDOWS.len(),
            KeyCode::Char('s') => {
                self.split = match self.split {
                    Split::Function => Split::Library,
                    Split::Library => Split::Thread,
                    Split::Thread => Split::Function,
                }
            }
            KeyCode::Char(pressed) => {
                if let Some((.., column)) = COLUMNS.into_iter().find(|(_, key, _)| *key == pressed)
                {
                    self.reversed = column == self.sort && !self.reversed;
                    self.sort = column;
                }
            }
            _ => {}
        }
        Flow::Continue
    }

    fn fold(&mut self, key: KeyCode, line: &Line) {
        self.selected = Some(line.name.clone());
        match (key, line.is_folded) {
            (KeyCode::Left | KeyCode::Enter, Some(false)) => {
                _ = self.folded.insert(line.name.clone())
            }
            (KeyCode::Right | KeyCode::Enter, Some(true)) => _ = self.folded.remove(&line.name),
            (KeyCode::Left, _) => {
                self.selected = Some(parent(&line.name).unwrap_or(&line.name).into())
            }
            _ => {}
        }
    }
}
