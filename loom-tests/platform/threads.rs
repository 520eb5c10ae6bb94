//! Threads as nmt knows them: their locals, their exit, and sleeping.

use super::atomic::AtomicU32;
use super::atomic::Ordering::{AcqRel, Relaxed};
use super::execution::{self, ByAddress};
use std::any::Any;
use std::cell::Cell;
use std::ffi::c_void;
use std::ops::Range;
use std::ptr;
use std::rc::Rc;

/// A thread's identity. It can set the scene, take part in the race and go on afterwards.
#[derive(Clone, Copy)]
pub struct Thread(usize);

#[derive(Default)]
pub(super) struct Locals(Vec<Local>);

#[derive(Default)]
struct Local {
    values: ByAddress<Rc<dyn Any>>,
    exit_hook: Option<extern "C" fn(*mut c_void)>,
}

loom::thread_local!(static RUNNING: Cell<Option<Thread>> = Cell::new(None));

impl Thread {
    /// A thread that has done nothing yet.
    pub fn start() -> Thread {
        execution::with(|it| {
            it.threads.0.push(Local::default());
            Thread(it.threads.0.len() - 1)
        })
    }

    /// Runs `f` as this thread. In a race, only one closure may be this thread.
    pub fn run<R>(self, f: impl FnOnce() -> R) -> R {
        let outer = RUNNING.with(|running| running.replace(Some(self)));
        let result = f();
        RUNNING.with(|running| running.set(outer));
        result
    }

    fn current() -> Thread {
        RUNNING.with(|running| {
            let thread = running.get().unwrap_or_else(Thread::start);
            running.set(Some(thread));
            thread
        })
    }

    fn with<R>(self, f: impl FnOnce(&mut Local) -> R) -> R {
        execution::with(|it| f(&mut it.threads.0[self.0]))
    }
}

pub(super) fn as_new<R>(job: impl FnOnce() -> R) -> impl FnOnce() -> R {
    let thread = Thread::start();
    move || thread.run(job)
}

/// Runs the calling thread's exit hook. Later calls are like those from other destructors.
pub fn exit_thread() {
    let hook = Thread::current().with(|local| local.exit_hook.take());
    hook.expect("the thread has used the heap")(ptr::null_mut());
}

pub(crate) fn on_thread_exit(hook: extern "C" fn(*mut c_void)) -> bool {
    Thread::current().with(|local| local.exit_hook = Some(hook));
    true
}

pub(crate) fn thread_id() -> u64 {
    Thread::current().0 as u64 + 1
}

pub(crate) struct LocalKey<T>(pub fn() -> T);

impl<T: 'static> LocalKey<T> {
    pub(crate) fn with<R>(&'static self, f: impl FnOnce(&T) -> R) -> R {
        let value = Thread::current().with(|local| {
            let entry = local.values.entry(ptr::from_ref(self).addr());
            Rc::clone(entry.or_insert_with(|| Rc::new(self.0())))
        });
        f(value.downcast_ref().expect("a key has one type"))
    }
}

macro_rules! model_thread_local {
    (static $name:ident: $type:ty = const $initial:block;) => {
        static $name: $crate::os::model::LocalKey<$type> = $crate::os::model::LocalKey(|| $initial);
    };
}
pub(crate) use model_thread_local;

/// The kernel's lock over a futex and its sleepers, if there is a race.
fn futex(word: &AtomicU32) -> Option<(Rc<loom::sync::Mutex<()>>, Rc<loom::sync::Condvar>)> {
    let address = ptr::from_ref(word).addr();
    execution::with(|it| it.race().map(|race| (race.locks.at(address), race.sleepers.at(address))))
}

/// It never returns early, so a lost wake-up is a deadlock, which loom reports.
pub(crate) fn wait(word: &AtomicU32, expected: u32) {
    let (lock, sleepers) = futex(word).expect("outside a race nobody can wake a sleeper");
    let guard = lock.lock().expect("a panic ends the model");
    if word.load(Relaxed) == expected {
        drop(sleepers.wait(guard));
    }
}

pub(crate) fn wake_one(word: &AtomicU32) {
    if let Some((lock, sleepers)) = futex(word) {
        let _guard = lock.lock();
        sleepers.notify_one();
    }
}

pub(crate) fn yield_now() {
    loom::thread::yield_now();
}

/// In a race it lets the thread that is waited for go on.
pub(crate) fn pause() {
    if execution::with(|it| it.race().is_some()) {
        yield_now();
    }
}

pub(crate) fn sleep(_: std::time::Duration) {}

/// Loom has no asymmetric fence, and its full ones would order two light barriers too, which hides
/// faults. So each thread has a word that its own barriers write, and a heavy one writes them all.
static BARRIERS: [AtomicU32; 16] = [const { AtomicU32::new(0) }; 16];

fn pass_barriers(threads: Range<usize>) {
    if execution::with(|it| it.race().is_some()) {
        BARRIERS[threads].iter().for_each(|word| _ = word.fetch_add(1, AcqRel));
    }
}

pub(crate) fn light_barrier() {
    let Thread(thread) = Thread::current();
    pass_barriers(thread..thread + 1);
}

pub(crate) fn heavy_barrier() -> bool {
    pass_barriers(0..execution::with(|it| it.threads.0.len()));
    true
}
