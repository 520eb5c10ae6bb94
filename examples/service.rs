//! A tokio service with a tag for each tenant and for each request.
//!
//! A request is a line such as `acme 100000`: find the median of that many numbers, for that tenant.
//! The service refuses one that is too large for its budget, logs each one's peak, and keeps serving.
//! `cargo run --example service` starts it on a loopback port, plays a client, and prints the report.

use nmt::{Budget, FutureExt, Tag};
use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

// The test that includes this file has an allocator already.
#[cfg(not(test))]
#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

static CONNECTIONS: Tag = Tag::new("connections");
static TENANTS: Tag = Tag::new("tenants");

const TENANT_BUDGET: Budget = Budget::unlimited().soft(48 << 20).hard(64 << 20);
const REQUEST_BUDGET: Budget = Budget::unlimited().hard(16 << 20);
const LONGEST_LINE: u64 = 200;

/// A named tag lasts for the process, so names come from the configuration, never from a client.
type Tenants = HashMap<&'static str, Tag>;
type Failure = Box<dyn std::error::Error + Send + Sync>;

/// The work. It knows nothing of tags, but asks for its one large buffer in a way that can fail.
async fn median(count: usize) -> Result<u64, Failure> {
    let mut numbers: Vec<u64> = Vec::new();
    nmt::fallible(|| numbers.try_reserve_exact(count))
        .map_err(|_| "the request needs more memory than its budget allows")?;
    while numbers.len() < count {
        let batch = numbers.len()..count.min(numbers.len() + 50_000);
        numbers.extend(batch.map(|index| (index as u64).pow(2) % 1_000_003));
        tokio::task::yield_now().await;
    }
    let select = move || *numbers.select_nth_unstable(count / 2).1;
    Ok(tokio::task::spawn_blocking(nmt::in_current_tag(select)).await?)
}

async fn answer(line: &str, tenants: &Tenants) -> Result<String, Failure> {
    let (name, count) = line.split_once(' ').ok_or("expected a tenant and a count")?;
    let tenant = tenants.get(name).ok_or("unknown tenant")?;
    let count: std::num::NonZeroUsize = count.parse()?;
    if let Some(overrun) = tenant.overrun() {
        return Ok(format!("busy: {overrun}"));
    }

    let request = tenant.transient("request")?;
    request.set_budget(REQUEST_BUDGET);
    let reply = match median(count.get()).tagged(&request).await {
        Ok(median) => format!("ok: {median}"),
        Err(error) => format!("refused: {error}"),
    };
    println!("{name} {count}: {reply}; peak {} KiB", request.usage().peak_charged_bytes >> 10);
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
    for line in ["acme 100000", "globex 500000", "acme 900000000", "initech 5", "acme 200000"] {
        client.write_all(format!("{line}\n").as_bytes()).await?;
        let mut reply = String::new();
        client.read_line(&mut reply).await?;
        print!("  the client reads {reply}");
    }
    println!("\n{}", nmt::report());
    Ok(())
}
