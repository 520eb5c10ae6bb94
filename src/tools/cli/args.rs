//! The command line.

use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueEnum};

use super::moment::Moment;
use super::text::Unit;
use crate::tools::recording::sample::Figure;

const HELP: &str = "\
A SOURCE is the pid of a process that is recording, a recording, or a folder (its newest recording).
A TIME is start, end, peak (highest RSS), 90s (after the start), -5m (before the end),
or 2026-03-01T14:05:00Z.

To record a program that has nmt as its allocator:
  NMT_RECORD=/var/tmp/recordings/ ./program";

/// Shows where a process's memory went, from its flight recording.
#[derive(Parser)]
#[command(name = "nmt", version, after_help = HELP)]
pub(super) struct Args {
    #[command(subcommand)]
    pub command: Command,
    /// Read what is intact in a damaged recording
    #[arg(long, global = true, display_order = 100)]
    pub salvage: bool,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Print memory by tag, the RSS breakdown and any failures
    #[command(after_help = HELP)]
    Summary {
        /// A pid, a recording or a folder
        source: PathBuf,
        /// The moment to show
        #[arg(long, value_name = "TIME", default_value = "end", allow_hyphen_values = true)]
        at: Moment,
        #[command(flatten)]
        style: Style,
    },
    /// Print what grew between two times or two recordings, largest growth first
    #[command(after_help = HELP)]
    Diff {
        /// A pid, a recording or a folder
        source: PathBuf,
        /// A second source, to compare with the first
        later: Option<PathBuf>,
        /// The baseline [default: start, or with two sources the end of the first]
        #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
        from: Option<Moment>,
        /// The moment to compare with it
        #[arg(long, value_name = "TIME", default_value = "end", allow_hyphen_values = true)]
        to: Moment,
        /// The figure whose growth orders the rows
        #[arg(long, value_name = "FIGURE", default_value = "charged")]
        by: Order,
        #[command(flatten)]
        style: Style,
    },
    /// Watch the tag tree live, with trends
    Top {
        /// A pid, a recording or a folder
        source: PathBuf,
        /// The unit of sizes
        #[arg(long, short, default_value = "auto", ignore_case = true)]
        unit: Unit,
    },
    /// Write one self-contained page: memory over time, RSS breakdown and flame graph
    Html(Export),
    /// Write a Chrome trace, for Perfetto
    Trace(Export),
    /// Write a heap profile, for pprof
    #[command(after_help = HELP)]
    Pprof {
        #[command(flatten)]
        export: Export,
        /// Take the profile that best describes this moment
        #[arg(long, value_name = "TIME", default_value = "end", allow_hyphen_values = true)]
        at: Moment,
    },
}

#[derive(clap::Args, Default)]
pub(super) struct Style {
    /// Print JSON, with every tag and exact bytes
    #[arg(long, conflicts_with = "unit")]
    pub json: bool,
    /// The unit of sizes
    #[arg(long, short, default_value = "auto", ignore_case = true)]
    pub unit: Unit,
    /// List every tag, however many there are
    #[arg(long, short)]
    pub all: bool,
}

#[derive(clap::Args)]
pub(super) struct Export {
    /// A pid, a recording or a folder
    pub source: PathBuf,
    /// Where to write, or - [default: standard output, or on a terminal a new file nmt-PID.*]
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Order {
    Charged,
    Live,
    Blocks,
    Committed,
    Reserved,
}

impl Order {
    pub fn figure(self) -> Figure {
        match self {
            Order::Charged => Figure::Charged,
            Order::Live => Figure::Live,
            Order::Blocks => Figure::Blocks,
            Order::Committed => Figure::Committed,
            Order::Reserved => Figure::Reserved,
        }
    }
}
