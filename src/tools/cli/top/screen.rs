//! Draws `nmt top`.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line as Text, Span};
use ratatui::widgets::{Paragraph, Row, Table};

use super::state::{COLUMNS, Column, Line, Top};
use super::trend::POINTS;
use crate::tools::cli::summary::kernel_figures;
use crate::tools::cli::text::{Unit, elapsed, plain};
use crate::tools::cli::view::State;
use crate::tools::cli::view::View;
use crate::tools::recording::sample::Figure;

const KEYS: &str = "q quit  ↑↓ move  ←→ fold  t c g p m l b sort  w trend window  space pause";
/// Columns are dropped from the right until names have this much room.
const NAME_WIDTH: u16 = 18;

pub(super) fn draw(frame: &mut Frame, view: &View, lines: &[Line], top: &mut Top) {
    let heading = heading(view, top);
    let heights =
        [Constraint::Length(heading.len() as u16 + 1), Constraint::Fill(1), Constraint::Length(1)];
    let [heading_area, table_area, keys_area] = Layout::vertical(heights).areas(frame.area());
    frame.render_widget(Paragraph::new(heading), heading_area);
    frame.render_stateful_widget(table(lines, top, table_area.width), table_area, &mut top.table);
    frame.render_widget(KEYS.dim(), keys_area);
}

fn heading(view: &View, top: &Top) -> Vec<Text<'static>> {
    let (sample, unit) = (view.sample, top.unit);
    let state = match view.state {
        _ if top.paused => "paused".yellow(),
        State::Running => view.state.name().green(),
        State::Stopped => view.state.name().into(),
        State::Aborted | State::CutOff => view.state.name().red(),
    };
    let times = format!("  at {}  trends over {}", elapsed(sample.time), elapsed(top.span));
    let [charged, committed] =
        [Figure::Charged, Figure::Committed].map(|figure| unit.size(sample.total[figure]));
    let mut lines = vec![
        Text::from(vec![plain(&view.process()).bold(), "  ".into(), state, times.into()]),
        kernel_figures(sample, unit).into(),
        format!("charged {charged}, committed {committed}").into(),
    ];
    let failure = view
        .recording
        .failures
        .last()
        .map(|failure| (failure.time, failure.text.lines().take(1).collect()));
    if let Some((time, text)) =
        failure.or(view.recording.alerts.last().map(|alert| (alert.time, unit.event(alert))))
    {
        lines.push(plain(&format!("at {}: {text}", elapsed(time))).yellow().into());
    }
    lines
}

fn table(lines: &[Line], top: &Top, width: u16) -> Table<'static> {
    let figure_width = if matches!(top.unit, Unit::Bytes | Unit::Kibi) { 15 } else { 11 };
    let width_of = |column| {
        if column == Column::Growth { figure_width + 1 + POINTS as u16 } else { figure_width }
    };
    let mut columns = COLUMNS.to_vec();
    while columns.len() > 2
        && columns[1..].iter().map(|column| width_of(column.2) + 1).sum::<u16>() + NAME_WIDTH
            > width
    {
        let spare = columns.iter().rposition(|column| column.2 != top.sort);
        columns.remove(spare.unwrap_or(1));
    }

    let titles = columns.iter().map(|&(title, key, column)| {
        let arrow = match (column == top.sort, top.reversed == (column == Column::Name)) {
            (false, _) => "",
            (true, true) => "▼",
            (true, false) => "▲",
        };
        let (before, rest) = title.split_at(title.find(key).unwrap_or(0));
        let text = Text::from(vec![
            arrow.into(),
            before.into(),
            rest[..1].underlined(),
            Span::from(&rest[1..]),
        ]);
        if column == Column::Name { text } else { text.right_aligned() }
    });
    let widths = columns.iter().map(|&(.., column)| match column {
        Column::Name => Constraint::Fill(1),
        _ => Constraint::Length(width_of(column)),
    });
    let rows = lines.iter().map(|line| {
        Row::new(
            columns.iter().map(|&(.., column)| cell(line, column, top.unit, figure_width.into())),
        )
    });
    Table::new(rows, widths)
        .header(Row::new(titles).bold())
        .row_highlight_style(Style::new().reversed())
}

fn cell(line: &Line, column: Column, unit: Unit, width: usize) -> Text<'static> {
    match column {
        Column::Name => {
            let marker = line.is_folded.map_or(' ', |is_folded| if is_folded { '▸' } else { '▾' });
            format!("{}{marker} {}", "  ".repeat(line.depth), plain(&line.label)).into()
        }
        Column::Growth => {
            let (before, after) = line.trend.ends();
            let colour = match after.cmp(&before) {
                std::cmp::Ordering::Greater => Color::Red,
                std::cmp::Ordering::Less => Color::Green,
                std::cmp::Ordering::Equal => Color::Reset,
            };
            let change = format!(" {:>width$}", unit.change(Figure::Charged, before, after));
            Text::from(vec![line.trend.sparkline().cyan(), change.fg(colour)]).right_aligned()
        }
        Column::Figure(figure) => {
            Text::from(unit.figure(figure, line.total[figure])).right_aligned()
        }
    }
}
