//! serde_json at work on generated orders.

use std::hint::black_box;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::programs::word;
use crate::tags::{Tags, rotate};

fn item(rng: &mut Rng) -> Value {
    json!({ "sku": word(rng), "count": rng.u32(1..20), "cents": rng.u32(..100_000) })
}

fn order(rng: &mut Rng) -> String {
    let items: Vec<Value> = (0..rng.u32(1..12)).map(|_| item(rng)).collect();
    let note: Vec<String> = (0..rng.u32(..30)).map(|_| word(rng)).collect();
    let order = json!({
        "id": rng.u64(..),
        "customer": { "name": word(rng), "city": word(rng), "member": rng.bool() },
        "items": items,
        "note": note.join(" "),
    });
    order.to_string()
}

/// The texts of `count` orders, each of which parses into about 50 blocks.
pub fn orders(count: usize) -> Vec<String> {
    let mut rng = Rng::with_seed(5);
    (0..count).map(|_| order(&mut rng)).collect()
}

/// Answers one request: parses an order, adds its total and prints it. Returns the answer's length.
#[inline(never)]
pub fn answer(order: &str) -> u64 {
    black_box(totalled(order).to_string()).len() as u64
}

#[inline(never)]
fn totalled(order: &str) -> Value {
    let mut order: Value = serde_json::from_str(order).unwrap();
    let items = order["items"].as_array().unwrap();
    let total: u64 = items.iter().filter_map(|item| item["cents"].as_u64()).sum();
    order["total"] = total.into();
    order
}

/// Each request has a transient tag, and its response is dropped 32 requests later.
pub(crate) fn responses<T: Tags>() -> u64 {
    let (orders, mut tags, mut unsent) = (orders(500), T::default(), vec![Value::Null; 32]);
    let serve = |turn: usize| {
        let response = tags.transient(|| totalled(&orders[turn % orders.len()]));
        let total = response["total"].as_u64().unwrap();
        unsent[turn % 32] = response;
        total
    };
    (0..80_000).map(serve).sum()
}

pub(crate) fn document() -> u64 {
    let text = format!("[{}]", orders(4_000).join(","));
    let round_trip = |_| {
        let document: Value = serde_json::from_str(&text).unwrap();
        black_box(document.to_string()).len() as u64
    };
    (0..10).map(round_trip).sum()
}

pub(crate) fn lines<T: Tags>() -> u64 {
    let mut log = Log::new();
    rotate::<T>(700_000, || log.read_line())
}

/// A stream of records of a few blocks each, of which the latest 10,000 are kept.
struct Log {
    lines: Vec<String>,
    kept: Vec<Value>,
    read: usize,
}

impl Log {
    #[inline(never)]
    fn new() -> Log {
        let mut rng = Rng::with_seed(6);
        Log {
            lines: (0..997).map(|_| item(&mut rng).to_string()).collect(),
            kept: vec![Value::Null; 10_000],
            read: 0,
        }
    }

    #[inline(never)]
    fn read_line(&mut self) -> u64 {
        let record: Value =
            serde_json::from_str(&self.lines[self.read % self.lines.len()]).unwrap();
        let count = record["count"].as_u64().unwrap();
        let slot = self.read % self.kept.len();
        self.kept[slot] = record;
        self.read += 1;
        count
    }
}
