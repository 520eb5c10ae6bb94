//! The command line.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use lexopt::prelude::*;

use crate::contender::Contender;
use crate::method::Method;

pub const USAGE: &str = "\
cargo run --release --manifest-path benches/Cargo.toml -- [COMMAND] [OPTIONS] [NAME...]

Commands:
  race        (default) race the allocators on the named workloads, or on all
  scenarios   measure nmt in the named scenarios, or in all
  counts      count the fast paths' instructions; fails if one is past its recorded limit
  list        show the workloads and scenarios

Options:
  -c, --contenders A,B   of nmt, glibc, snmalloc, jemalloc, tracking; mimalloc always runs
  -r, --rounds N         timed runs of each workload and contender, after a warm-up [5]
  -s, --shared-core      run each round at once on one core, and compare CPU time: far less
                         noise, but no threads in parallel
  -o, --out FOLDER       where the tables and the chart go [benches/target/results]

To profile one workload, repeated 10 times:
  perf record -e cpu-clock benches/target/release/nmt json 10
";

#[derive(Clone, Copy)]
pub enum Command {
    Race,
    Scenarios,
    Counts,
    List,
    Help,
}

pub struct Options {
    pub command: Command,
    /// Workloads or scenarios. None means all.
    pub names: Vec<String>,
    /// The baseline comes first.
    pub contenders: Vec<Contender>,
    pub method: Method,
    pub out: PathBuf,
}

impl Options {
    pub fn parse() -> Result<Options> {
        Options::read(lexopt::Parser::from_env()).context("bad arguments; see --help")
    }

    pub fn is_full_race(&self) -> bool {
        self.names.is_empty() && self.contenders == Contender::RACED
    }

    fn read(mut parser: lexopt::Parser) -> Result<Options> {
        let mut options = Options {
            command: Command::Race,
            names: Vec::new(),
            contenders: Contender::RACED.to_vec(),
            method: Method { rounds: const { NonZeroUsize::new(5).unwrap() }, shared_core: false },
            out: Path::new(env!("CARGO_MANIFEST_DIR")).join("target/results"),
        };
        while let Some(arg) = parser.next()? {
            match arg {
                Short('c') | Long("contenders") => {
                    options.contenders = contenders(&parser.value()?.string()?)?;
                }
                Short('r') | Long("rounds") => {
                    let rounds = parser.value()?.parse().ok();
                    options.method.rounds =
                        rounds.context("--rounds takes a whole number from 1 up")?;
                }
                Short('s') | Long("shared-core") => options.method.shared_core = true,
                Short('o') | Long("out") => options.out = parser.value()?.into(),
                Short('h') | Long("help") => {
                    options.command = Command::Help;
                    break;
                }
                Value(word) => match word.string()?.as_str() {
                    "race" => options.command = Command::Race,
                    "scenarios" => options.command = Command::Scenarios,
                    "counts" => options.command = Command::Counts,
                    "list" => options.command = Command::List,
                    names => options.names.extend(names.split(',').map(str::to_owned)),
                },
                _ => return Err(arg.unexpected().into()),
            }
        }
        Ok(options)
    }
}

fn contenders(names: &str) -> Result<Vec<Contender>> {
    let mut picked = vec![Contender::Mimalloc];
    for name in names.split(',') {
        let contender = Contender::RACED.into_iter().find(|known| known.name() == name);
        picked.push(contender.with_context(|| format!("no contender is called {name:?}"))?);
    }
    Ok(Contender::RACED.into_iter().filter(|known| picked.contains(known)).collect())
}
