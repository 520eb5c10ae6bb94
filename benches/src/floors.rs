//! What is left to gain. The floors are toy allocators that do the least that a design allows.

use anyhow::Result;

use crate::cargo::Suite;
use crate::contender::Contender::{self, Floor, Nmt};
use crate::options::Options;
use crate::race::Field;
use crate::table;

const CONTENDERS: [Contender; 6] = [
    Nmt,
    Floor("floor"),
    Floor("floor-stacks"),
    Floor("floor-labels"),
    Floor("floor-runs"),
    Floor("floor-spans"),
];

/// The workloads that use small blocks on one thread, which is all that a floor is fit for.
const WORKLOADS: [&str; 13] = [
    "single",
    "batch-lifo",
    "batch-fifo",
    "one-size",
    "random",
    "json",
    "json-lines",
    "rust-source",
    "regex",
    "map",
    "random-tags",
    "json-lines-tags",
    "map-tags",
];

pub fn command(options: &Options) -> Result<()> {
    let field = Field::build(Suite::Loops, &options.raced(&CONTENDERS))?;
    let all = WORKLOADS.map(str::to_owned);
    let names = if options.names.is_empty() { &all[..] } else { &options.names };
    let page = table::render(&field.race(field.pick(names, &[])?, options.method)?);
    print!("\n{page}");
    crate::save(options, "floors.md", &page)
}
