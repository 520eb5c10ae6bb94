//! The real programs in `apps`: their race, and the service's latency and memory.

use std::process::Command;
use std::{iter, thread};

use anyhow::Result;

use crate::cargo::{self, Suite};
use crate::contender::Contender::{self, Glibc, Nmt, NmtHardened, NmtSampling};
use crate::options::Options;
use crate::race::{Field, Kind, median};
use crate::{table, targets, verdict};

/// One run's figures, each with its name.
type Figures = Vec<(String, f64)>;

pub fn race(options: &Options) -> Result<()> {
    let field = Field::build(Suite::Apps, &options.raced(&[Nmt, Glibc, NmtSampling, NmtHardened]))?;
    let results = field.race(field.pick(&options.names, &[Kind::Program])?, options.method)?;
    let verdicts = verdict::render(&targets::judge_apps(&results));
    let page = format!("{}\n{verdicts}", table::render(&results));
    print!("\n{page}");
    crate::save(options, "apps.md", &page)
}

pub fn latency(options: &Options) -> Result<()> {
    let contenders = options.raced(&[Nmt, Glibc, NmtHardened]);
    let field = Field::build(Suite::Apps, &contenders)?;
    let mut runs = vec![Vec::new(); contenders.len()];
    for round in 0..options.method.rounds.get() {
        for lane in (0..contenders.len()).map(|turn| (round + turn) % contenders.len()) {
            runs[lane].push(measure(&field, contenders[lane], "latency")?);
        }
    }
    let method = format!("Medians of {} rounds", options.method.rounds);
    publish(options, "latency.md", &method, &contenders, &runs)
}

/// The contenders run at once, since the load is paced and nothing is timed.
pub fn tides(options: &Options) -> Result<()> {
    let contenders = options.raced(&[Nmt, Glibc, NmtHardened]);
    let field = &Field::build(Suite::Apps, &contenders)?;
    let runs = thread::scope(|scope| {
        let start = |&contender| scope.spawn(move || measure(field, contender, "tides"));
        let running: Vec<_> = contenders.iter().map(start).collect();
        let runs = running.into_iter().map(|run| run.join().expect("measuring does not panic"));
        runs.map(|figures| Ok(vec![figures?])).collect::<Result<Vec<_>>>()
    })?;
    publish(options, "tides.md", "One run", &contenders, &runs)
}

fn measure(field: &Field, contender: Contender, what: &str) -> Result<Figures> {
    let figure = |line| {
        let [name, value] = cargo::columns(line)?;
        Ok((name.to_owned(), value.parse()?))
    };
    cargo::output(Command::new(field.binary(contender)).arg(what))?.lines().map(figure).collect()
}

/// Prints and saves a row for each figure, with the median of each contender's runs.
fn publish(
    options: &Options,
    file: &str,
    method: &str,
    contenders: &[Contender],
    runs: &[Vec<Figures>],
) -> Result<()> {
    let row = |(index, (name, _)): (usize, &(String, f64))| {
        let values = |runs: &Vec<Figures>| runs.iter().map(|figures| figures[index].1).collect();
        let cells = runs.iter().map(|runs| format!("{:.0}", median(values(runs))));
        iter::once(name.clone()).chain(cells).collect()
    };
    let header = iter::once("Figure").chain(contenders.iter().map(|contender| contender.name()));
    let rows = runs[0][0].iter().enumerate().map(row).collect();
    let table = table::markdown(header.map(str::to_owned).collect(), rows);
    let page = format!("{}. {method}.\n\n{table}", table::machine());
    print!("\n{page}");
    crate::save(options, file, &page)
}
