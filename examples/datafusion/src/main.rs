//! Concurrent DataFusion queries under one limit for the process.
//!
//! Each query runs under a transient tag, with the tasks that DataFusion spawns for it. The one that
//! runs away ends with an error, and the others finish. `.ci/datafusion.sh` builds and runs this.

mod pool;
mod tasks;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::error::Result;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::functions_aggregate::expr_fn::{count, sum};
use datafusion::functions_table::generate_series::{GenSeriesArgs, GenerateSeriesTable};
use datafusion::prelude::{DataFrame, JoinType, SessionConfig, SessionContext, col, lit};
use nmt::{Budget, FutureExt, Overrun, Tag};
use pool::PeakPool;
use std::sync::Arc;

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

static QUERIES: Tag = Tag::new("queries");

const PROCESS_LIMIT: u64 = 256 << 20;

struct Query {
    name: &'static str,
    plan: fn(&SessionContext) -> Result<DataFrame>,
    /// How many rows it should give, or `None` if it should be ended.
    rows: Option<usize>,
}

const WORKLOAD: [Query; 4] = [
    Query { name: "group", plan: group, rows: Some(500_000) },
    Query { name: "sort", plan: sort, rows: Some(1_500_000) },
    Query { name: "join", plan: join, rows: Some(1) },
    Query { name: "runaway", plan: runaway, rows: None },
];

/// One column, `name`, with the numbers below `end`.
fn numbers(session: &SessionContext, name: &str, end: i64) -> Result<DataFrame> {
    let schema = Arc::new(Schema::new(vec![Field::new(name, DataType::Int64, false)]));
    let series =
        GenSeriesArgs::Int64Args { start: 0, end, step: 1, include_end: false, name: "range" };
    session.read_table(Arc::new(GenerateSeriesTable::new(schema, series)))
}

fn group(session: &SessionContext) -> Result<DataFrame> {
    numbers(session, "a", 4_000_000)?.aggregate(vec![col("a") % lit(500_000)], vec![sum(col("a"))])
}

fn sort(session: &SessionContext) -> Result<DataFrame> {
    numbers(session, "a", 1_500_000)?.sort_by(vec![col("a") * lit(7919) % lit(1_000_003)])
}

fn join(session: &SessionContext) -> Result<DataFrame> {
    let (left, right) = (numbers(session, "a", 500_000)?, numbers(session, "b", 6_000_000)?);
    left.join(right, JoinType::Inner, &["a"], &["b"], None)?
        .aggregate(vec![], vec![count(col("a"))])
}

/// A join whose condition was forgotten. It would give 6 GiB of rows, for which no operator reserves.
fn runaway(session: &SessionContext) -> Result<DataFrame> {
    let (left, right) = (numbers(session, "a", 20_000)?, numbers(session, "b", 20_000)?);
    left.join_on(right, JoinType::Inner, [])
}

struct Outcome {
    rows: Result<Result<usize>, Overrun>,
    true_peak: u64,
    pool_peak: u64,
}

async fn run(query: &Query) -> Result<Outcome, Box<dyn std::error::Error + Send + Sync>> {
    let (tag, pool) = (QUERIES.transient("query")?, Arc::new(PeakPool::default()));
    let work = async {
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool.clone()).build_arc()?;
        let config = SessionConfig::new().with_target_partitions(4);
        let session = SessionContext::new_with_config_rt(config, runtime);
        let batches = (query.plan)(&session)?.collect().await?;
        Ok(batches.iter().map(|batch| batch.num_rows()).sum())
    };
    let rows = work.limited(&tag).await;
    Ok(Outcome { rows, true_peak: tag.usage().peak_charged_bytes, pool_peak: pool.peak() })
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    tasks::inherit_tags()?;
    // Futures end only between polls. The fatal limit is for whatever one poll might do.
    nmt::set_budget(Budget::unlimited().hard(PROCESS_LIMIT).fatal(4 * PROCESS_LIMIT));

    let mib = |bytes: u64| format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20));
    let running = WORKLOAD.each_ref().map(|query| (query, tokio::spawn(run(query))));
    let mut is_as_expected = true;
    println!("{:8} {:>10} {:>12}  outcome", "query", "true peak", "pool's peak");
    for (query, task) in running {
        let Outcome { rows, true_peak, pool_peak } = task.await??;
        let (rows, outcome) = match rows {
            Ok(rows) => rows.map(|rows| (Some(rows), format!("rows: {rows}")))?,
            Err(overrun) => (None, format!("ended: {overrun}")),
        };
        println!("{:8} {:>10} {:>12}  {outcome}", query.name, mib(true_peak), mib(pool_peak));
        is_as_expected &= rows == query.rows;
    }
    let total = nmt::report().total();
    println!("the process peaked at {}", mib(total.peak_charged_bytes));
    if is_as_expected { Ok(()) } else { Err("a query did not end as it should".into()) }
}
