//! The load generator. It is a process of its own, and once its buffers have grown it allocates
//! nothing, so its allocator has no part in the figures.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};

use super::plan::{Plan, Request, Step};
use crate::words::vocabulary;

const CONNECTIONS: usize = 8;

/// Follows the plan, and prints the number of requests and three percentiles of their latency in
/// microseconds: the 50th, 99th and 99.9th.
pub fn main(plan: &str, port: &str) {
    let plan = Plan::ALL.into_iter().find(|known| known.name() == plan).expect("a plan's name");
    let port = port.parse().expect("a port's number");
    let mut rng = Rng::with_seed(7);
    let words = vocabulary(500, &mut rng);
    let carts: Vec<Cart> = (0..101).map(|_| Cart::new(&words, &mut rng)).collect();
    let requests = plan.requests();

    let start = Instant::now() + Duration::from_millis(if plan == Plan::Flood { 0 } else { 50 });
    let client = |lane| {
        let mut connection = Connection::open(port);
        let mut latencies = Vec::with_capacity(requests.len());
        for request in requests.iter().filter(|request| request.visitor % CONNECTIONS == lane) {
            // Latency counts from when a request was due, so a stall shows in all that it delays.
            let due = if plan == Plan::Flood { Instant::now() } else { start + request.due };
            thread::sleep(due.saturating_duration_since(Instant::now()));
            connection.ask(request, &carts[request.visitor % carts.len()]);
            latencies.push(due.elapsed());
        }
        latencies
    };
    let mut latencies: Vec<Duration> = thread::scope(|scope| {
        let clients: Vec<_> = (0..CONNECTIONS).map(|n| scope.spawn(move || client(n))).collect();
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    latencies.sort_unstable();
    let count = latencies.len();
    let [p50, p99, p999] = [500, 990, 999].map(|rank| latencies[count * rank / 1_000].as_micros());
    println!("{count} {p50} {p99} {p999}");
}

struct Cart {
    json: String,
    total: String,
}

impl Cart {
    fn new(words: &[String], rng: &mut Rng) -> Cart {
        let prices: Vec<u64> = (0..rng.u32(1..60)).map(|_| rng.u64(..100_000)).collect();
        let mut phrase = |longest| {
            let words = (0..rng.u32(1..longest)).map(|_| &*words[rng.usize(..words.len())]);
            words.collect::<Vec<_>>().join(" ")
        };
        let item = |cents| json!({ "sku": phrase(2), "title": phrase(10), "cents": cents });
        let items: Vec<Value> = prices.iter().map(item).collect();
        let cart = json!({ "customer": phrase(3), "items": items, "note": phrase(200) });
        Cart { json: cart.to_string(), total: prices.iter().sum::<u64>().to_string() }
    }
}

struct Connection {
    stream: BufReader<TcpStream>,
    buffer: Vec<u8>,
    line: String,
}

impl Connection {
    fn open(port: u16) -> Connection {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
        stream.set_nodelay(true).unwrap();
        Connection { stream: BufReader::new(stream), buffer: Vec::new(), line: String::new() }
    }

    /// Sends the request, and checks the answer.
    fn ask(&mut self, request: &Request, cart: &Cart) {
        let (method, body, expected) = match request.step {
            Step::Put => ("PUT", &*cart.json, &cart.total),
            Step::Get => ("GET", "", &cart.json),
            Step::Delete => ("DELETE", "", &cart.total),
        };
        let (visitor, length) = (request.visitor, body.len());
        self.buffer.clear();
        write!(
            self.buffer,
            "{method} /carts/{visitor} HTTP/1.1\r\nhost: localhost\r\naccept: application/json\r\n\
             cookie: session={visitor}\r\ncontent-length: {length}\r\n\r\n{body}"
        )
        .unwrap();
        self.stream.get_mut().write_all(&self.buffer).unwrap();

        assert_eq!(self.read_line(), "HTTP/1.1 200 OK");
        while !self.read_line().is_empty() {
            if let Some(length) = self.line.strip_prefix("content-length: ") {
                self.buffer.resize(length.trim_end().parse().unwrap(), 0);
            }
        }
        self.stream.read_exact(&mut self.buffer).unwrap();
        assert!(self.buffer == expected.as_bytes(), "{method} /carts/{visitor}: a wrong answer");
    }

    fn read_line(&mut self) -> &str {
        self.line.clear();
        self.stream.read_line(&mut self.line).unwrap();
        self.line.trim_end()
    }
}
