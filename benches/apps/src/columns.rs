//! A columnar query: arrow.
//!
//! ```sql
//! SELECT city, SUM(cents) FROM (
//!     SELECT * FROM sales JOIN customers USING (customer) WHERE day BETWEEN ? AND ? ORDER BY cents
//! ) GROUP BY city
//! ```

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::thread;

use arrow_array::builder::{Int64Builder, StringBuilder, UInt32Builder};
use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, UInt32Type};
use arrow_array::{ArrayRef, BooleanArray, RecordBatch, StringArray, UInt32Array};
use arrow_select::concat::concat_batches;
use arrow_select::filter::filter_record_batch;
use arrow_select::take::{take, take_record_batch};
use fastrand::Rng;

use crate::words::{popular, vocabulary};

const DAYS: u32 = 365;
const CUSTOMERS: u32 = 50_000;

pub fn run() -> u64 {
    let mut rng = Rng::with_seed(4);
    let words = vocabulary(2_000, &mut rng);
    let city = |_| &words[popular(words.len(), &mut rng)];
    let cities = StringArray::from_iter_values((0..CUSTOMERS).map(city));
    let mut daily = [0; DAYS as usize];
    let sales: Vec<_> = (0..128).map(|_| batch(&words, &mut daily, &mut rng)).collect();

    let session = |seed| {
        let mut rng = Rng::with_seed(seed);
        let ask = |_| {
            let length = 1 + popular(120, &mut rng) as u32;
            let first = rng.u32(..DAYS - length);
            let sums = query(&sales, &cities, first..first + length);
            let expected: i64 = daily[first as usize..][..length as usize].iter().sum();
            assert_eq!(sums.values().sum::<i64>(), expected);
            sums.len() as u64
        };
        (0..25).map(ask).sum::<u64>()
    };
    thread::scope(|scope| {
        let sessions = [1, 2].map(|seed| scope.spawn(move || session(seed)));
        sessions.into_iter().map(|session| session.join().unwrap()).sum()
    })
}

/// Makes a batch of sales as a loader would, by appending, and adds each to its day's sum.
fn batch(words: &[String], daily: &mut [i64], rng: &mut Rng) -> RecordBatch {
    let (mut days, mut customers) = (UInt32Builder::new(), UInt32Builder::new());
    let (mut amounts, mut products) = (Int64Builder::new(), StringBuilder::new());
    for _ in 0..8_192 {
        let (day, cents) = (rng.u32(..DAYS), rng.i64(1..100_000));
        daily[day as usize] += cents;
        days.append_value(day);
        customers.append_value(rng.u32(..CUSTOMERS));
        amounts.append_value(cents);
        products.append_option((rng.u32(..20) > 0).then(|| &words[rng.usize(..words.len())]));
    }
    let columns: [(_, ArrayRef, _); 4] = [
        ("day", Arc::new(days.finish()), false),
        ("customer", Arc::new(customers.finish()), false),
        ("cents", Arc::new(amounts.finish()), false),
        ("product", Arc::new(products.finish()), true),
    ];
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

fn query(sales: &[RecordBatch], cities: &StringArray, days: Range<u32>) -> HashMap<String, i64> {
    let scan = |batch: &RecordBatch| {
        let day = batch["day"].as_primitive::<UInt32Type>();
        let is_wanted = BooleanArray::from_unary(day, |day| days.contains(&day));
        filter_record_batch(batch, &is_wanted).unwrap()
    };
    let parts: Vec<_> = sales.iter().map(scan).collect();
    let rows = concat_batches(sales[0].schema_ref(), &parts).unwrap();
    drop(parts);

    let cents = rows["cents"].as_primitive::<Int64Type>().values();
    let mut order: Vec<(i64, u32)> = cents.iter().copied().zip(0..).collect();
    order.sort_unstable();
    let order = UInt32Array::from_iter_values(order.into_iter().map(|(_, row)| row));
    let rows = take_record_batch(&rows, &order).unwrap();

    let joined = take(cities, &rows["customer"], None).unwrap();
    let cents = rows["cents"].as_primitive::<Int64Type>().values();
    let mut sums = HashMap::<&str, i64>::new();
    for (city, cents) in joined.as_string::<i32>().iter().flatten().zip(cents) {
        *sums.entry(city).or_default() += cents;
    }
    sums.into_iter().map(|(city, sum)| (city.to_owned(), sum)).collect()
}
