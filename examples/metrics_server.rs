//! Serves nmt's metrics and heap profiles on loopback, beside a small cache that gives them
//! something to show.
//!
//! ```sh
//! cargo run --release --features profile --example metrics_server [PORT]
//! curl http://127.0.0.1:9464/page/1
//! curl http://127.0.0.1:9464/metrics
//! go tool pprof -top http://127.0.0.1:9464/debug/pprof/heap
//! ```

use std::collections::VecDeque;
use std::error::Error;
use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use nmt::{Budget, Tag};

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

static CACHE: Tag = Tag::new("app/cache");
static REQUESTS: Tag = Tag::new("app/requests");

const DEFAULT_PORT: u16 = 9464;
const PAGE_BYTES: usize = 1 << 20;

type Cache = Arc<Mutex<VecDeque<(u64, Vec<u8>)>>>;

#[tokio::main]
async fn main() -> ExitCode {
    if let Err(error) = serve().await {
        eprintln!("metrics_server: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

async fn serve() -> Result<(), Box<dyn Error>> {
    let port = match std::env::args().nth(1) {
        Some(port) => port
            .parse()
            .map_err(|_| format!("{port:?} is not a port: give 1 to 65535, or 0 for any"))?,
        None => DEFAULT_PORT,
    };
    CACHE.set_budget(Budget::unlimited().soft(64 << 20));
    if let Err(error) = nmt::profile::start(512 << 10) {
        eprintln!("metrics_server: serving metrics only: {error}");
    }

    let app = Router::new()
        .route("/metrics", get(metrics))
        .route("/debug/pprof/heap", get(|| profile(nmt::profile::pprof)))
        .route("/debug/pprof/allocs", get(|| profile(nmt::profile::pprof_allocs)))
        .route("/page/{number}", get(page))
        .with_state(Cache::default());
    // Profiles show paths and addresses, and these routes ask for no password.
    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await
        .map_err(|error| format!("cannot listen on port {port}: {error}"))?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app).await?)
}

async fn metrics() -> impl IntoResponse {
    let kind = [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
    (kind, nmt::report().prometheus())
}

/// Writing a profile reads the program's symbols from disk, so it stays off the async workers.
async fn profile(write: fn() -> Result<Vec<u8>, nmt::Error>) -> Response {
    match tokio::task::spawn_blocking(write).await {
        Ok(Ok(file)) => {
            ([(header::CONTENT_TYPE, "application/octet-stream")], file).into_response()
        }
        Ok(Err(error)) => failure(&error),
        Err(error) => failure(&error),
    }
}

/// Counts the lines of a page, which stays in the cache for as long as the budget allows.
async fn page(Path(number): Path<u64>, State(cache): State<Cache>) -> Response {
    let request = match REQUESTS.transient("page") {
        Ok(tag) => tag,
        Err(error) => return failure(&error),
    };
    let mut cache = cache.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let known = cache.iter().position(|(cached, _)| *cached == number);
    let entry = known.and_then(|position| cache.remove(position));
    let (_, text) = entry.unwrap_or_else(|| (number, CACHE.scope(|| load_page(number))));
    let lines = request.scope(|| split_lines(&text).len());

    cache.push_back((number, text));
    while CACHE.over_budget() && cache.pop_front().is_some() {}
    format!("page {number} has {lines} lines\n").into_response()
}

#[inline(never)]
fn load_page(number: u64) -> Vec<u8> {
    let line = format!("This is a line of page {number}, in a cache that is under a budget.\n");
    line.as_bytes().repeat(PAGE_BYTES / line.len())
}

#[inline(never)]
fn split_lines(text: &[u8]) -> Vec<Vec<u8>> {
    let mut lines = Vec::new();
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        lines.push(line.to_vec());
    }
    lines
}

fn failure(error: &dyn Error) -> Response {
    (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")).into_response()
}
