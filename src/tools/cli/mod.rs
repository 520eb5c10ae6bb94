//! The `nmt` command, which reads recordings. It lives in the library so that the types of the
//! format can stay private; nothing here is part of the public API.

mod args;
mod details;
mod diff;
mod fuzz;
mod html;
mod json;
mod moment;
mod output;
mod owners;
mod peak;
mod problem;
mod source;
mod stacks;
mod summary;
mod text;
mod top;
mod tree;
mod view;

use std::process::ExitCode;

use clap::Parser;

use crate::tools::recording::trace::ChromeTrace;
use args::{Args, Command};
use moment::Moment;
use problem::{Problem, note};
use source::Source;
use view::State;

pub use fuzz::exercise;

/// Runs the command that the process's arguments ask for.
pub fn main() -> ExitCode {
    match run(Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(problem) => {
            problem.print();
            ExitCode::FAILURE
        }
    }
}

fn run(args: Args) -> Result<(), Problem> {
    let open = |target| Source::open(target, args.salvage);
    match &args.command {
        Command::Summary { source, at, style } => {
            let source = open(source)?;
            let view = source.view(*at)?;
            output::print(&match style.json {
                true => json::summary(&view),
                false => summary::render(&view, style),
            })
        }
        Command::Diff { source, later, from, to, by, style } => {
            let (first, second) = (open(source)?, later.as_deref().map(open).transpose()?);
            let from = from.unwrap_or(if second.is_some() { Moment::End } else { Moment::Start });
            let (before, after) = (first.view(from)?, second.as_ref().unwrap_or(&first).view(*to)?);
            let diff = diff::Comparison::new(before, after, by.figure());
            output::print(&if style.json { json::diff(&diff) } else { diff.render(style) })
        }
        Command::Top { source, unit } => top::run(open(source)?, *unit),
        Command::Html(export) => {
            let source = open(&export.source)?;
            let page = html::render(&source.view(Moment::End)?);
            output::save(export, &source, "html", page.as_bytes())
        }
        Command::Trace(export) => {
            let source = open(&export.source)?;
            let trace = ChromeTrace(source.recording()).to_string();
            output::save(export, &source, "trace.json", trace.as_bytes())
        }
        Command::Pprof { export, at } => {
            let source = open(&export.source)?;
            let view = source.view(*at)?;
            let profile = view.profile().ok_or_else(|| no_profile(view.state))?;
            note(&details::describe_distance(profile, view.sample));
            output::save(export, &source, "pb.gz", &profile.pprof)
        }
    }
}

fn no_profile(state: State) -> Problem {
    let advice = "Build the program with nmt's `profile` feature, and run it with NMT_PROFILE=on.";
    let later = match state {
        State::Running => {
            " If that was done, the first profile comes one NMT_INTERVAL after the start."
        }
        _ => "",
    };
    Problem::new("this recording holds no heap profile", format!("{advice}{later}"))
}
