//! The manual's rule for who ends, as a model, against nmt in seeded mixes of queries and caches.
//!
//! Memory is in charges, which are published at once, so the two must agree to the byte.

use crate::parked::Parked;
use crate::{NONE, child, eventually, limited};
use fastrand::Rng;
use nmt::{Charge, Reclaimer, Tag};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::sync::{Arc, Mutex};
use std::time::Instant;

const LIMIT: u64 = 1 << 40;

#[derive(Clone, Copy, Debug)]
enum Step {
    Start {
        id: usize,
        has_task: bool,
    },
    Resize {
        id: usize,
        bytes: u64,
    },
    Finish {
        id: usize,
    },
    /// The tasks of all ended queries let go.
    Join,
    /// Memory that nothing can free.
    Fixed(u64),
    Insert(u64),
}

#[derive(Clone, Copy, Debug)]
struct Query {
    bytes: u64,
    /// What it held when the limit was last met.
    start: u64,
    /// Its memory outlives it.
    has_task: bool,
}

#[derive(Default, Debug)]
struct Model {
    queries: BTreeMap<usize, Query>,
    fixed: u64,
    cache: u64,
    leaving: u64,
    /// How many were ended as the largest, and how many for their growth.
    ended: [usize; 2],
}

impl Model {
    fn held(&self) -> u64 {
        self.queries.values().map(|query| query.bytes).sum()
    }

    /// Without what is leaving.
    fn excess(&self) -> u64 {
        (self.fixed + self.cache + self.held()).saturating_sub(LIMIT)
    }

    fn take(&mut self, step: Step) {
        let was_passed = self.excess() > 0;
        match step {
            Step::Start { id, has_task } => {
                _ = self.queries.insert(id, Query { bytes: 0, start: 0, has_task })
            }
            Step::Resize { id, bytes } => self.queries.get_mut(&id).unwrap().bytes = bytes,
            Step::Finish { id } => _ = self.queries.remove(&id),
            Step::Join => self.leaving = 0,
            Step::Fixed(bytes) => self.fixed = bytes,
            Step::Insert(bytes) => self.cache += bytes,
        }
        self.cache = self.cache.min(LIMIT.saturating_sub(self.fixed + self.held() + self.leaving));
        if !was_passed {
            self.queries.values_mut().for_each(|query| query.start = query.bytes);
        }
        while self.excess() > 0 {
            let helps = self.excess() <= self.held();
            let weight =
                |it: &Query| if helps { it.bytes } else { it.bytes.saturating_sub(it.start) };
            if !helps && self.queries.values().map(weight).sum::<u64>() <= LIMIT / 16 {
                break;
            }
            let (&id, &query) = self.queries.iter().max_by_key(|(_, it)| weight(it)).unwrap();
            self.queries.remove(&id);
            self.leaving += if query.has_task { query.bytes } else { 0 };
            self.ended[usize::from(!helps)] += 1;
        }
    }

    /// Sizes spread over a factor of a thousand, and are too fine for two to be equal.
    fn pick(&self, id: usize, has_cache: bool, rng: &mut Rng) -> Step {
        let bytes = rng.u64(1..=LIMIT) >> rng.u32(..10);
        match (rng.u32(..20), rng.choice(self.queries.keys())) {
            (0, _) => Step::Join,
            (1, _) => Step::Fixed(rng.u64(..LIMIT * 3 / 2)),
            (2..=4, _) if has_cache => Step::Insert(bytes),
            (5, Some(&id)) => Step::Finish { id },
            (6..=14, Some(&id)) => Step::Resize { id, bytes },
            _ => Step::Start { id, has_task: rng.u32(..4) == 0 },
        }
    }
}

type Memory = RefCell<Charge>;

struct Service {
    group: Tag,
    /// The future owns the memory, and so does its task if it has one.
    queries: BTreeMap<usize, (Parked, Weak<Memory>)>,
    tasks: BTreeMap<usize, Rc<Memory>>,
    fixed: Charge,
    cache: Arc<Mutex<Charge>>,
    _reclaimer: Option<Reclaimer>,
}

impl Service {
    fn new(name: &str, has_cache: bool) -> Service {
        let group = limited(name, NONE.hard(LIMIT));
        let tag = group.child("cache").unwrap();
        let cache = Arc::new(Mutex::new(tag.charge(0)));
        let (shared, above) = (Arc::clone(&cache), group.clone());
        let reclaim = move |bytes: u64| {
            let mut cache = shared.lock().unwrap();
            // A call may have been on its way since an earlier step.
            let excess = above.usage().charged_bytes.saturating_sub(LIMIT);
            let left = cache.bytes().saturating_sub(bytes.min(excess));
            cache.resize(left);
        };
        let _reclaimer = has_cache.then(|| tag.on_pressure(reclaim).unwrap());
        let (queries, tasks, fixed) = (BTreeMap::new(), BTreeMap::new(), group.charge(0));
        Service { group, queries, tasks, fixed, cache, _reclaimer }
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Start { id, has_task } => {
                let tenant = self.group.child(["a", "b", "c"][id % 3]).unwrap();
                let tag = tenant.transient("query").unwrap();
                let memory = Rc::new(RefCell::new(tag.charge(0)));
                self.tasks.extend(has_task.then(|| (id, Rc::clone(&memory))));
                let weak = Rc::downgrade(&memory);
                let hold = async move {
                    let _memory = memory;
                    std::future::pending().await
                };
                self.queries.insert(id, (Parked::on(tag, hold), weak));
            }
            Step::Resize { id, bytes } => {
                self.queries[&id].1.upgrade().unwrap().borrow_mut().resize(bytes)
            }
            Step::Finish { id } => drop((self.tasks.remove(&id), self.queries.remove(&id))),
            Step::Join => self.tasks.retain(|id, _| self.queries.contains_key(id)),
            Step::Fixed(bytes) => self.fixed.resize(bytes),
            Step::Insert(bytes) => {
                let mut cache = self.cache.lock().unwrap();
                let sum = cache.bytes() + bytes;
                cache.resize(sum);
            }
        }
    }

    /// Polls every query, in any order.
    fn poll(&mut self, rng: &mut Rng) {
        let mut ids = Vec::from_iter(self.queries.keys().copied());
        rng.shuffle(&mut ids);
        for id in ids {
            if self.queries.get_mut(&id).unwrap().0.poll().is_some() {
                self.queries.remove(&id);
            }
        }
    }
}

/// It runs alone, so that no other test's reclaimer holds up these.
#[test]
fn nmt_ends_the_futures_that_the_rule_names_and_no_others() {
    child::alone(|| {
        let mut ended = [0, 0];
        for seed in 0..60 {
            let (mut rng, has_cache) = (Rng::with_seed(seed), seed % 2 == 0);
            let (mut model, mut service) =
                (Model::default(), Service::new(&seed.to_string(), has_cache));
            for id in 0..100 {
                let step = model.pick(id, has_cache, &mut rng);
                model.take(step);
                service.take(step);
                let start = Instant::now();
                eventually(|| {
                    service.poll(&mut rng);
                    let lost = model.queries.keys().find(|id| !service.queries.contains_key(id));
                    assert_eq!(lost, None, "seed {seed}, step {id}: {step:?} leads to {model:?}");
                    let found = (service.queries.len(), service.cache.lock().unwrap().bytes());
                    assert!(
                        start.elapsed().as_secs() < 20,
                        "seed {seed}, step {id}: {step:?}: {found:?}, {model:?}"
                    );
                    found == (model.queries.len(), model.cache)
                });
                service.poll(&mut rng);
                assert!(service.queries.keys().eq(model.queries.keys()), "seed {seed}, step {id}");
            }
            ended = [0, 1].map(|kind| ended[kind] + model.ended[kind]);
        }
        assert!(ended.iter().all(|count| *count > 20), "the mixes miss a case: {ended:?}");
    });
}
