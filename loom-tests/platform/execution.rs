//! One run of a model: its state, and the race in it.

use super::{Footprint, atomic, lock, memory, threads};
use crate::os::Extent;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::rc::Rc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

/// In words.
const STACK: usize = 1 << 15;
/// Far more uses of atomics than any execution with a race makes.
const MAX_STEPS: usize = 1 << 22;

/// What a process would lose at its end.
#[derive(Default)]
pub(super) struct Execution {
    pub atomics: atomic::Changes,
    pub locks: lock::Originals,
    pub mappings: memory::Mappings,
    pub threads: threads::Locals,
    pub advice: memory::Advice,
    extra_atomics: usize,
    /// How many more uses of atomics the execution may make, if that is limited.
    steps_left: Option<usize>,
    pub footprint: Option<Footprint>,
    race: Option<Race>,
}

/// Loom's objects, while threads race.
pub(super) struct Race {
    pub atomics: Pool<atomic::Racing>,
    pub locks: Pool<loom::sync::Mutex<()>>,
    pub states: ByAddress<Rc<Cell<lock::State>>>,
    pub sleepers: Pool<loom::sync::Condvar>,
    pub contents: Pool<loom::cell::UnsafeCell<()>>,
    /// What has gone back to the kernel. Each one's index is an address in `contents`.
    pub discarded: Vec<Extent>,
}

// Loom's threads are coroutines on the thread that called `check`.
std::thread_local!(static CURRENT: RefCell<Execution> = RefCell::default());

/// `f` must not let another thread run.
pub(super) fn with<R>(f: impl FnOnce(&mut Execution) -> R) -> R {
    CURRENT.with_borrow_mut(f)
}

impl Execution {
    /// Fails a model that loops for ever outside its race, as in a list that has become a circle.
    pub(super) fn step(&mut self) {
        let Some(left) = self.steps_left.take() else { return };
        self.steps_left = Some(left.checked_sub(1).expect("the execution does not end"));
    }

    /// Loom cannot be called while a failed model unwinds, so that ends the race.
    pub(super) fn race(&mut self) -> Option<&mut Race> {
        self.race.as_mut().filter(|_| !std::thread::panicking())
    }
}

/// Objects that go to addresses on first use. They are made before the race, since loom takes it
/// for a fault if a thread uses an object whose making it has not synchronised with.
pub(super) struct Pool<T> {
    spare: Vec<Rc<T>>,
    pub used: ByAddress<Rc<T>>,
}

impl<T: Default> Pool<T> {
    fn new(capacity: usize) -> Pool<T> {
        Pool { spare: (0..capacity).map(|_| Rc::default()).collect(), used: ByAddress::default() }
    }

    pub(super) fn at(&mut self, address: usize) -> Rc<T> {
        let spare = || self.spare.pop().expect("a pool in `Race` is too small for this model");
        Rc::clone(self.used.entry(address).or_insert_with(spare))
    }
}

pub(super) type ByAddress<T> = HashMap<usize, T, BuildHasherDefault<AddressHasher>>;

/// The standard hasher would take most of a model's time.
#[derive(Default)]
pub(super) struct AddressHasher(u64);

impl Hasher for AddressHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|byte| self.write_usize(usize::from(*byte)));
    }

    fn write_usize(&mut self, address: usize) {
        self.0 = (self.0 ^ address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// Runs `model` in each way that loom finds with at most `preemptions` forced switches of thread.
/// `LOOM_MAX_PREEMPTIONS` overrides the bound.
pub fn check(preemptions: usize, model: fn()) {
    let executions = explore(preemptions, Some(MAX_STEPS), model);
    println!("{executions} executions");
    assert!(executions > 1, "the model's threads share nothing");
}

/// Runs a scene that has no race, as a new process would.
pub fn alone(scene: fn()) {
    assert_eq!(explore(0, None, scene), 1, "the scene has a race");
}

/// Returns the number of executions.
fn explore(preemptions: usize, max_steps: Option<usize>, model: fn()) -> usize {
    // Every model uses nmt's statics.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 30_000;
    let executions = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&executions);
    let _after_a_failure = Reset;
    builder.check(move || {
        counter.fetch_add(1, Relaxed);
        with(|it| it.steps_left = max_steps);
        // The first thread's stack is too small.
        spawn(model)();
        drop(Reset);
    });
    executions.load(Relaxed)
}

struct Reset;

impl Drop for Reset {
    fn drop(&mut self) {
        drop(CURRENT.take());
    }
}

/// Starts a thread, and returns the function that joins it. The caller must call that before what
/// `job` borrows is gone, unless the model fails, after which no thread runs again.
fn spawn<'a, R: 'a>(job: impl FnOnce() -> R + 'a) -> impl FnOnce() -> R {
    struct Job(Box<dyn FnOnce()>);
    // SAFETY: it stays on this thread of the system's.
    unsafe impl Send for Job {}

    let result = Rc::new(Cell::new(None));
    let place = Rc::clone(&result);
    let job: Box<dyn FnOnce() + 'a> = Box::new(move || place.set(Some(job())));
    // SAFETY: every caller, all in this file, joins in time.
    let job = Job(unsafe { std::mem::transmute::<Box<dyn FnOnce() + 'a>, Box<dyn FnOnce()>>(job) });
    let thread = loom::thread::Builder::new().stack_size(STACK).spawn(|| { job }.0());
    move || {
        thread.expect("loom starts a thread").join().expect("a panic ends the model");
        result.take().expect("the job has run")
    }
}

/// Makes room for this many more atomics in the race. Each costs time in every execution.
pub fn expect_more_atomics(count: usize) {
    with(|it| it.extra_atomics = count);
}

fn racing<R>(threads: impl FnOnce() -> R) -> R {
    let race = Race {
        atomics: Pool::new(512 + with(|it| it.extra_atomics)),
        locks: Pool::new(32),
        states: ByAddress::default(),
        sleepers: Pool::new(2),
        contents: Pool::new(32),
        discarded: Vec::new(),
    };
    assert!(with(|it| it.race.replace(race)).is_none(), "races do not nest");
    let result = threads();
    with(|it| it.race = None);
    result
}

/// Runs two closures at once, each as a new thread unless it uses [`Thread::run`](super::Thread).
///
/// Put a thread that writes before one that only reads. Loom remembers one access to each atomic,
/// so a writer's own load can hide from it that an earlier reader's depends on the store.
pub fn race<A, B>(a: impl FnOnce() -> A, b: impl FnOnce() -> B) -> (A, B) {
    racing(|| {
        let (a, b) = (threads::as_new(a), spawn(threads::as_new(b)));
        (a(), b())
    })
}

/// Like [`race`], for three.
pub fn race3<A, B, C>(
    a: impl FnOnce() -> A,
    b: impl FnOnce() -> B,
    c: impl FnOnce() -> C,
) -> (A, B, C) {
    racing(|| {
        let (a, b, c) = (threads::as_new(a), spawn(threads::as_new(b)), spawn(threads::as_new(c)));
        (a(), b(), c())
    })
}
