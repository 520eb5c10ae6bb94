//! An axum service with no tags, a slow leak and a short spike, to try the `nmt` command on.
//! It plays its own customers, on a loopback port, until it is killed.
//!
//! ```sh
//! cargo build --release --example shop
//! target/release/examples/shop &
//! nmt profile $! on
//! sleep 30
//! nmt leaks $!               # `remember_visit`, and neither the catalogue nor the bounded cache
//! nmt summary $! --at peak   # `export_orders`, which holds 96 MiB for a tenth of a second
//! ```

use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, State};
use axum::routing::get;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

// The test that includes this file has an allocator already.
#[cfg(not(test))]
#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

const PRODUCTS: usize = 20_000;
const CACHED_PAGES: usize = 500;
const TIME_BETWEEN_VISITS: Duration = Duration::from_millis(4);
const VISITS_BETWEEN_EXPORTS: usize = 4000;

struct Shop {
    catalogue: Vec<String>,
    pages: Mutex<VecDeque<String>>,
    /// Nothing ever takes a session out.
    sessions: Mutex<HashMap<usize, Vec<u8>>>,
}

#[inline(never)]
fn load_catalogue() -> Vec<String> {
    (0..PRODUCTS).map(|number| format!("Product {number:05} is good. ").repeat(50)).collect()
}

#[inline(never)]
fn remember_visit(shop: &Shop, visitor: usize) {
    shop.sessions.lock().unwrap().insert(visitor, vec![1; 6000]);
}

#[inline(never)]
fn render_page(shop: &Shop, product: usize) -> usize {
    let page = shop.catalogue[product % PRODUCTS].repeat(20);
    let (length, mut pages) = (page.len(), shop.pages.lock().unwrap());
    pages.truncate(CACHED_PAGES - 1);
    pages.push_front(page);
    length
}

#[inline(never)]
fn export_orders() -> Vec<Vec<u8>> {
    let mut orders = Vec::new();
    for _ in 0..96 * 16 {
        orders.push(vec![b','; 64 << 10]);
    }
    orders
}

async fn visit(Path(visitor): Path<usize>, State(shop): State<Arc<Shop>>) -> String {
    remember_visit(&shop, visitor);
    format!("a page of {} bytes\n", render_page(&shop, visitor))
}

async fn export() -> String {
    let orders = export_orders();
    tokio::time::sleep(Duration::from_millis(100)).await;
    format!("{} orders\n", orders.len())
}

async fn request(address: SocketAddr, path: &str) -> io::Result<()> {
    let mut stream = TcpStream::connect(address).await?;
    let head = format!("GET {path} HTTP/1.1\r\nHost: shop\r\nConnection: close\r\n\r\n");
    stream.write_all(head.as_bytes()).await?;
    stream.read_to_end(&mut Vec::new()).await.map(drop)
}

async fn play_customers(address: SocketAddr) -> io::Result<()> {
    let mut clock = tokio::time::interval(TIME_BETWEEN_VISITS);
    for visitor in 0.. {
        clock.tick().await;
        request(address, &format!("/visit/{visitor}")).await?;
        if visitor % VISITS_BETWEEN_EXPORTS == VISITS_BETWEEN_EXPORTS / 2 {
            request(address, "/export").await?;
        }
    }
    Ok(())
}

#[tokio::main]
pub(crate) async fn main() -> io::Result<()> {
    let shop =
        Shop { catalogue: load_catalogue(), pages: Mutex::default(), sessions: Mutex::default() };
    let app = Router::new()
        .route("/visit/{visitor}", get(visit))
        .route("/export", get(export))
        .with_state(Arc::new(shop));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    println!("listening on http://{address}");
    tokio::try_join!(axum::serve(listener, app).into_future(), play_customers(address)).map(drop)
}
