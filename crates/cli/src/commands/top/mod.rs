//! `nmt top`: the tag tree of a process or a recording, followed as it changes.

mod screen;
mod sites;
mod state;
mod trend;

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use ratatui::backend::TestBackend;
use ratatui::crossterm::event::{self, Event, KeyEventKind};
use ratatui::{DefaultTerminal, Terminal};

use crate::source::Source;
use crate::terminal::{Problem, Unit};
use crate::view::{Moment, View};
use sites::SitesPane;
use state::{Flow, Top};

const REFRESH: Duration = Duration::from_millis(500);

pub(super) fn run(source: Source, unit: Unit) -> Result<(), Problem> {
    let advice = "Run it in a terminal, or use `nmt summary` in a script.";
    if !io::stdout().is_terminal() {
        return Err(Problem::new("`nmt top` needs a terminal", advice));
    }
    let result =
        ratatui::try_init().and_then(|mut terminal| follow(&mut terminal, source, Top::new(unit)));
    let _ = ratatui::try_restore();
    result.map_err(|error| Problem::new(format!("cannot use the terminal: {error}"), advice))
}

fn follow(terminal: &mut DefaultTerminal, mut source: Source, mut top: Top) -> io::Result<()> {
    let (mut refreshed, mut sites) = (Instant::now(), SitesPane::default());
    loop {
        let view = source.view(Moment::End).map_err(|problem| io::Error::other(problem.what))?;
        let rows = top.rows(&view);
        terminal.draw(|frame| screen::draw(frame, &view, &rows, &mut top, &mut sites))?;
        if event::poll(REFRESH)?
            && let Event::Key(key) = event::read()?
            && key.kind != KeyEventKind::Release
            && top.press(key, &rows) == Flow::Quit
        {
            return Ok(());
        }
        if !top.paused && refreshed.elapsed() >= REFRESH {
            source.refresh();
            refreshed = Instant::now();
        }
    }
}

/// The first screen, as text.
pub(super) fn picture(view: &View) -> String {
    let (mut top, mut sites) = (Top::new(Unit::Auto), SitesPane::default());
    let rows = top.rows(view);
    let Ok(mut terminal) = Terminal::new(TestBackend::new(100, 20));
    let Ok(frame) = terminal.draw(|frame| screen::draw(frame, view, &rows, &mut top, &mut sites));
    frame.buffer.content.iter().map(|cell| cell.symbol()).collect()
}
