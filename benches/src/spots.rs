//! Races the weak spots.

use anyhow::Result;

use crate::cargo::Suite;
use crate::contender::Contender::{Glibc, Mimalloc, Nmt};
use crate::options::Options;
use crate::race::{Field, Kind};
use crate::table;

/// mimalloc copies these `Vec`s so often that a run takes it over 20 s, so glibc is the baseline.
const AGAINST_GLIBC: &str = "two-vecs";

pub fn command(options: &Options) -> Result<()> {
    let mut contenders = options.raced(&[Nmt, Glibc]);
    let field = Field::build(Suite::Loops, &contenders)?;
    let (apart, spots): (Vec<_>, Vec<_>) = field
        .pick(&options.names, &[Kind::Spot])?
        .into_iter()
        .partition(|spot| spot.name == AGAINST_GLIBC);

    let mut tables = Vec::new();
    if !spots.is_empty() {
        tables.push(table::render(&field.race(spots, options.method)?));
    }
    if !apart.is_empty() {
        contenders.retain(|contender| ![Mimalloc, Glibc].contains(contender));
        contenders.insert(0, Glibc);
        tables.push(table::render(
            &Field::build(Suite::Loops, &contenders)?.race(apart, options.method)?,
        ));
    }
    let page = tables.join("\n");
    print!("\n{page}");
    crate::save(options, "spots.md", &page)
}
