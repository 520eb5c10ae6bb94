//! The list of workloads.

use harness::{Kind, Workload};

use crate::spots::Table;
use crate::{NoTags, Tags, json, large, preloaded, programs, small, spots, threads};

#[rustfmt::skip]
pub fn all<T: Tags>() -> [Workload; 35] {
    use Kind::{Preloaded, Program, Scenario, Spot, Synthetic, Tagged};
    let row = |name, kind, run, about| Workload { name, kind, run, about };
    [
        row("single", Synthetic, small::single, "one small block allocated and freed"),
        row("batch-lifo", Synthetic, small::batch_lifo, "10,000 small blocks, freed newest first"),
        row("batch-fifo", Synthetic, small::batch_fifo, "10,000 small blocks, freed oldest first"),
        row("random", Synthetic, small::random::<NoTags>, "50,000 blocks of mixed sizes, replaced at random"),
        row("pipeline", Synthetic, threads::pipeline::<NoTags>, "2 producers whose blocks 2 consumers free"),
        row("relay", Synthetic, threads::relay, "short-lived threads free their predecessors' blocks"),
        row("threads-64", Synthetic, threads::crowd, "64 threads replace blocks and swap some"),
        row("false-sharing", Synthetic, threads::false_sharing, "4 threads write to tiny blocks"),
        row("vec-growth", Synthetic, large::vec_growth, "a Vec pushed to 320 MB"),
        row("buffers", Synthetic, large::buffers, "buffers of 32 KiB to 16 MiB, filled and replaced"),
        row("zeroed", Synthetic, large::zeroed, "zeroed blocks of 1 to 64 MiB, used wholly or in part"),
        row("json", Program, json::document, "serde_json parses and prints a large document"),
        row("json-lines", Program, json::lines::<NoTags>, "serde_json parses small records and keeps the latest"),
        row("rust-source", Program, programs::rust_source, "syn parses Rust files"),
        row("regex", Program, programs::regexes, "regex compiles patterns and tries them"),
        row("map", Program, programs::map::<NoTags>, "a string-keyed HashMap under updates"),
        row("tokio", Program, programs::tokio_tasks, "small tokio tasks on 4 workers"),
        row("rayon", Program, programs::rayon_index, "rayon builds an inverted index on 4 threads"),
        row("random-tags", Tagged, small::random::<T>, "random, with the next of 16 tags every 4 blocks"),
        row("pipeline-tags", Tagged, threads::pipeline::<T>, "pipeline, with the next of 16 tags every 4 blocks"),
        row("json-lines-tags", Tagged, json::lines::<T>, "json-lines, with the next of 16 tags every record"),
        row("map-tags", Tagged, programs::map::<T>, "map, with the next of 16 tags every 4 updates"),
        row("one-size", Spot, spots::one_size, "1,000 blocks of one size known at run time, freed in order"),
        row("two-tables", Spot, spots::two_tables, "2 threads replace blocks of 8 B to 1 KiB, each in its own table"),
        row("tagged-table", Spot, spots::tagged_table::<T>, "1 thread does so, with the next of 12 tags every 8 blocks"),
        row("aged-table", Spot, || spots::aged(Table::replace), "1 thread does so untagged, and is timed after 10 s of it"),
        row("aged-half", Spot, || spots::aged(Table::toggle), "the same in a table that is half empty"),
        row("heirs", Spot, spots::heirs, "short-lived threads inherit such tables, and replace part of them"),
        row("btree", Spot, spots::btree, "a BTreeMap of strings and vectors under replacement"),
        row("responses", Spot, json::responses::<T>, "a transient tag for each JSON request, whose response goes 32 requests later"),
        row("two-vecs", Spot, spots::two_vecs, "2 Vecs grow in turn by reserve_exact(1), to 48 MB each"),
        row("c-handoff", Preloaded, preloaded::handoff, "2 threads allocate 64 B blocks for 2 others to free"),
        row("c-servers", Preloaded, preloaded::servers, "server threads take over each other's blocks"),
        row("c-bignum", Preloaded, preloaded::bignum, "arithmetic on big numbers, in tiny, short-lived blocks"),
        row("barely", Scenario, small::barely, "a few dozen strings"),
    ]
}
