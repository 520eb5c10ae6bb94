//! Runs the service shapes on each allocator, and sets the figures side by side.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail, ensure};

use crate::contender::Contender::{self, Glibc, Mimalloc, Nmt, Other};
use crate::options::Options;
use crate::verdict::Verdict;
use crate::{cargo, table};

/// Builds the contender's binary, unless it was given by path.
fn binary(contender: Contender) -> Result<Box<Path>> {
    let name = format!("shapes-{}", contender.name());
    Ok(match contender {
        Nmt | Mimalloc | Glibc => cargo::build(&[&name], "")?[&name].as_path().into(),
        Other(path) => Path::new(path).into(),
        _ => bail!("the shapes run on nmt, mimalloc and glibc, and not on {}", contender.name()),
    })
}

/// Each shape's name and description.
pub fn list() -> Result<Vec<(String, String)>> {
    let listing = cargo::output(&mut Command::new(&*binary(Glibc)?))?;
    let entry = |line| cargo::columns(line).map(|[name, about]| (name.into(), about.into()));
    listing.lines().map(entry).collect()
}

/// The shapes that have one of the names, or are of a kind that has. No names pick all.
fn pick(names: &[String]) -> Result<Vec<String>> {
    let is_called =
        |shape: &str, name: &str| shape == name || shape.split('/').next() == Some(name);
    let mut shapes: Vec<String> = list()?.into_iter().map(|(shape, _)| shape).collect();
    for name in names {
        let is_known = shapes.iter().any(|shape| is_called(shape, name));
        ensure!(is_known, "no shape is called {name:?}; see `list`");
    }
    shapes.retain(|shape| names.is_empty() || names.iter().any(|name| is_called(shape, name)));
    Ok(shapes)
}

pub fn command(options: &Options) -> Result<()> {
    let shapes = pick(&options.names)?;
    let mut contenders = options.contenders.clone().unwrap_or_else(|| vec![Mimalloc, Glibc]);
    contenders.retain(|&contender| contender != Nmt);
    contenders.insert(0, Nmt);
    let binaries: Vec<_> = contenders.iter().copied().map(binary).collect::<Result<_>>()?;

    let (mut rows, mut failures) = (Vec::new(), 0);
    for (index, shape) in shapes.iter().enumerate() {
        eprintln!("shape {} of {}: {shape}", index + 1, shapes.len());
        // One allocator may well die in a shape, which is no reason to lose the other figures.
        let run_or_report = |binary: &Path| {
            let output = cargo::output(Command::new(binary).arg(shape));
            output.inspect_err(|error| eprintln!("    {error:#}")).unwrap_or_default()
        };
        let outputs: Vec<_> = binaries.iter().map(|binary| run_or_report(binary)).collect();
        let is_peer = |(it, _): &(&Contender, _)| [Mimalloc, Glibc].contains(it);
        let peers: Vec<_> =
            contenders.iter().zip(&outputs).filter(is_peer).map(|it| &**it.1).collect();
        let runs: Vec<_> = outputs.iter().map(|it| verdicts(it, &peers)).collect::<Result<_>>()?;
        failures += usize::from(runs[0].is_empty());
        for row in side_by_side(shape, &runs) {
            eprintln!("    {}", row[1..].join("  ").trim_end());
            rows.push(row);
        }
    }

    let names = contenders.iter().map(|contender| contender.name());
    let header = ["Shape", "Figure"].into_iter().chain(names).chain(["Target", "Result"]);
    let table = table::markdown(header.map(str::to_owned).collect(), rows);
    let page = format!("{}.\n\n{table}", table::machine());
    print!("\n{page}");
    crate::save(options, "shapes.md", &page)?;
    ensure!(failures == 0, "nmt did not finish {failures} of the shapes");
    Ok(())
}

/// The figures that one run printed. A target such as `2×` is so many times the lowest of the peers.
fn verdicts(output: &str, peers: &[&str]) -> Result<Vec<Verdict>> {
    let verdict = |(index, line)| {
        let [what, value, unit, limit] = cargo::columns(line)?;
        let Some(times) = limit.strip_suffix('×') else { return Verdict::parse(line) };
        let figure = |peer: &&str| peer.lines().nth(index)?.split('\t').nth(1)?.parse().ok();
        Ok(match peers.iter().filter_map(figure).reduce(f64::min) {
            Some(peer) => {
                Verdict::at_most(what, value.parse()?, times.parse::<f64>()? * peer, unit)
            }
            None => Verdict::note(what, value.parse()?, unit),
        })
    };
    output.lines().enumerate().map(verdict).collect()
}

/// A row for each figure, judged by the first run. A run that failed has no figures.
fn side_by_side(shape: &str, runs: &[Vec<Verdict>]) -> Vec<Vec<String>> {
    let finished = runs.iter().find(|run| !run.is_empty()).map_or(&[][..], Vec::as_slice);
    let row = |(index, verdict): (usize, &Verdict)| {
        let [what, _, target, _] = verdict.cells();
        let cell = |run: &[Verdict], column: usize| {
            run.get(index).map_or("failed".to_owned(), |verdict| verdict.cells()[column].clone())
        };
        let figures = runs.iter().map(|run| cell(run, 1));
        let shape = if index == 0 { shape } else { "" }.to_owned();
        [shape, what].into_iter().chain(figures).chain([target, cell(&runs[0], 3)]).collect()
    };
    finished.iter().enumerate().map(row).collect()
}
