//! A tokio service with a tag for each tenant and for each request.
//!
//! A request is a line such as `acme 100000`: find the median of that many numbers, for that tenant.
//! The service refuses one that is too large for its budget, logs each one's peak, and keeps serving.
//! Results move to a cache without a copy, and the cache shrinks when it passes its soft limit.
//! `cargo run --example service` starts it on a loopback port, plays a client, and prints the report.

use nmt::{Budget, FutureExt, Tag};
use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

// The test that includes this file has an allocator already.
#[cfg(not(test))]
#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

static CONNECTIONS: Tag = Tag::new("connections");
static TENANTS: Tag = Tag::new("tenants");
static CACHE: Tag = Tag::new("cache");

/// Each list has its median in the middle. The oldest comes first.
static RESULTS: Mutex<VecDeque<Vec<u64>>> = Mutex::new(VecDeque::new());

const PROCESS_BUDGET: Budget = Budget::unlimited().hard(256 << 20);
const CACHE_BUDGET: Budget = Budget::unlimited().soft(6 << 20);
const TENANT_BUDGET: Budget = Budget::unlimited().soft(48 << 20).hard(64 << 20);
const REQUEST_BUDGET: Budget = Budget::unlimited().hard(16 << 20);
const LONGEST_LINE: u64 = 200;

/// A named tag lasts for the process, so names come from the configuration, never from a client.
type Tenants = HashMap<&'static str, Tag>;
type Failure = Box<dyn std::error::Error + Send + Sync>;

/// The work. It knows nothing of tags, but asks for its one large buffer in a way that can fail.
async fn partition(count: usize) -> Result<Vec<u64>, Failure> {
    let mut numbers: Vec<u64> = Vec::new();
    nmt::reclaiming(|| numbers.try_reserve_exact(count))
        .map_err(|error| nmt::last_refusal().map_or(Failure::from(error), Failure::from))?;
    while numbers.len() < count {
        let batch = numbers.len()..count.min(numbers.len() + 50_000);
        numbers.extend(batch.map(|index| (index as u64).pow(2) % 1_000_003));
        tokio::task::yield_now().await;
    }
    let select = move || {
        numbers.select_nth_unstable(count / 2);
        numbers
    };
    Ok(tokio::task::spawn_blocking(nmt::in_current_tag(select)).await?)
}

fn cached_median(count: usize) -> Option<u64> {
    let results = RESULTS.lock().unwrap();
    results.iter().find(|numbers| numbers.len() == count).map(|numbers| numbers[count / 2])
}

/// The cache's reclaimer.
fn evict(mut bytes: u64) {
    let mut results = RESULTS.lock().unwrap();
    while bytes > 0
        && let Some(oldest) = results.pop_front()
    {
        println!("the cache evicts the result for {}", oldest.len());
        bytes = bytes.saturating_sub(size_of_val(&oldest[..]) as u64);
    }
}

async fn answer(line: &str, tenants: &Tenants) -> Result<String, Failure> {
    let (name, count) = line.split_once(' ').ok_or("expected a tenant and a count")?;
    let tenant = tenants.get(name).ok_or("unknown tenant")?;
    let count: std::num::NonZeroUsize = count.parse()?;
    if let Some(median) = cached_median(count.get()) {
        return Ok(format!("cached: {median}"));
    }
    if let Some(overrun) = tenant.overrun() {
        return Ok(format!("busy: {overrun}"));
    }

    let request = tenant.transient("request")?;
    request.set_budget(REQUEST_BUDGET);
    let outcome = partition(count.get()).limited(&request).await;
    let peak = request.usage().peak_charged_bytes;
    let reply = match outcome.unwrap_or_else(|overrun| Err(overrun.into())) {
        Ok(numbers) => {
            let median = numbers[numbers.len() / 2];
            CACHE.scope(|| RESULTS.lock().unwrap().push_back(numbers));
            request.close_into(&CACHE)?;
            format!("ok: {median}")
        }
        Err(error) => format!("refused: {error}"),
    };
    println!("{name} {count}: {reply}; peak {} KiB", peak >> 10);
    Ok(reply)
}

async fn converse(stream: TcpStream, tenants: Arc<Tenants>) -> io::Result<()> {
    let (mut stream, mut line) = (BufReader::new(stream), String::new());
    loop {
        line.clear();
        (&mut stream).take(LONGEST_LINE).read_line(&mut line).await?;
        if !line.ends_with('\n') {
            return Ok(());
        }
        let reply = answer(line.trim(), &tenants).await;
        let reply = reply.unwrap_or_else(|error| format!("error: {error}"));
        stream.write_all(format!("{reply}\n").as_bytes()).await?;
    }
}

async fn serve(listener: TcpListener, tenants: Arc<Tenants>) -> io::Result<()> {
    loop {
        let (stream, _) = listener.accept().await?;
        tokio::spawn(converse(stream, tenants.clone()).tagged(&CONNECTIONS));
    }
}

#[tokio::main]
pub(crate) async fn main() -> Result<(), Failure> {
    nmt::set_budget(PROCESS_BUDGET);
    CACHE.set_budget(CACHE_BUDGET);
    let _reclaimer = CACHE.on_pressure(evict)?;
    let mut tenants = Tenants::new();
    for name in ["acme", "globex"] {
        let tenant = TENANTS.child(name)?;
        tenant.set_budget(TENANT_BUDGET);
        tenants.insert(name, tenant);
    }
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(serve(listener, Arc::new(tenants)));

    let mut client = BufReader::new(TcpStream::connect(address).await?);
    let lines = ["acme 100000", "globex 500000", "acme 900000000", "initech 5", "acme 200000"];
    for line in lines.into_iter().chain(["globex 200000"]) {
        client.write_all(format!("{line}\n").as_bytes()).await?;
        let mut reply = String::new();
        client.read_line(&mut reply).await?;
        print!("  the client reads {reply}");
    }
    while CACHE.over_budget() {
        tokio::time::sleep(std::time::Duration::from_millis(1)).await;
    }
    println!("\n{}", nmt::report());
    Ok(())
}
