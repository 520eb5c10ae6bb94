//! Races the weak spots.

use anyhow::Result;

use crate::cargo::Suite;
use crate::contender::Contender::{self, Glibc, Mimalloc, Nmt, Other};
use crate::options::Options;
use crate::race::{Field, Kind, Results};
use crate::{table, targets, verdict};

/// mimalloc copies these `Vec`s so often that a run takes it over 20 s, so glibc is the baseline.
const AGAINST_GLIBC: &str = "two-vecs";

fn render(results: &Results) -> String {
    format!("{}\n{}", table::render(results), verdict::render(&targets::judge(results)))
}

pub fn command(options: &Options) -> Result<()> {
    let mut contenders = options.raced(&[Nmt, Glibc]);
    let is_library = |it: &Contender| matches!(it, Other(path) if path.contains(".so"));
    let has_library = |it: &Contender| [Mimalloc, Nmt, Glibc].contains(it) || is_library(it);
    let libraries: Vec<_> = contenders.iter().copied().filter(has_library).collect();
    contenders.retain(|it| !is_library(it));
    let field = Field::build(Suite::Loops, &contenders)?;
    let picked = field.pick(&options.names, &Kind::SPOTS)?.into_iter();
    let (preloaded, linked): (Vec<_>, Vec<_>) = picked.partition(|it| it.kind == Kind::Preloaded);
    let (apart, spots): (Vec<_>, Vec<_>) =
        linked.into_iter().partition(|it| it.name == AGAINST_GLIBC);

    let mut tables = Vec::new();
    if !spots.is_empty() {
        tables.push(render(&field.race(spots, options.method)?));
    }
    if !preloaded.is_empty() {
        tables.push(render(&Field::preloaded(&libraries)?.race(preloaded, options.method)?));
    }
    if !apart.is_empty() {
        contenders.retain(|contender| ![Mimalloc, Glibc].contains(contender));
        contenders.insert(0, Glibc);
        tables.push(render(&Field::build(Suite::Loops, &contenders)?.race(apart, options.method)?));
    }
    let page = tables.join("\n");
    print!("\n{page}");
    crate::save(options, "spots.md", &page)
}
