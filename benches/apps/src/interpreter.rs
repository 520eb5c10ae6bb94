//! An interpreter: rhai.

use std::collections::BTreeMap;

use fastrand::Rng;
use rhai::{Array, Dynamic, Engine, Scope};

use crate::words::{popular, vocabulary};

const SCRIPT: &str = include_str!("interpreter.rhai");

pub fn run() -> u64 {
    let mut rng = Rng::with_seed(2);
    let (names, cities) = (vocabulary(5_000, &mut rng), vocabulary(300, &mut rng));
    let mut engine = Engine::new();
    // The defaults depend on the build's profile.
    engine.set_max_expr_depths(64, 64);
    let job = |_| {
        let mut totals = BTreeMap::<&str, (i64, usize)>::new();
        let line = |_| {
            let city = &cities[popular(cities.len(), &mut rng)];
            let (name, cents) = (&names[rng.usize(..names.len())], rng.i64(1..100_000));
            let (sum, count) = totals.entry(city).or_default();
            (*sum, *count) = (*sum + cents, *count + 1);
            Dynamic::from(format!("{name},{city},{cents},gift;express;paid by card"))
        };
        let lines: Array = (0..20_000).map(line).collect();

        let script = engine.compile(SCRIPT).unwrap();
        let report: String =
            engine.call_fn(&mut Scope::new(), &script, "report", (lines,)).unwrap();
        let line = |(city, (sum, count))| format!("{city}: {sum} from {count}\n");
        assert_eq!(report, totals.into_iter().map(line).collect::<String>());
        report.len() as u64
    };
    (0..3).map(job).sum()
}
