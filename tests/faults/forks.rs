//! Forking while other threads hold every kind of lock.

use crate::block::Block;
use crate::common::process::forked;
use crate::{KIB, MIB, SIZES, sums};
use fastrand::Rng;
use nmt::events::{self, Filter};
use nmt::sampler::{Config, Sampler};
use nmt::vm::Region;
use nmt::{Budget, Tag};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

static BUSY: Tag = Tag::new("busy");
static INHERITED: Tag = Tag::new("inherited");
static CHILD: Tag = Tag::new("child");

/// Blocks from a running thread's spans. The forking thread holds the lock across the fork.
static ESTATE: Mutex<Vec<Block>> = Mutex::new(Vec::new());

fn any_block(rng: &mut Rng) -> Block {
    let size = rng.usize(..=SIZES[rng.clone().usize(..4)]);
    Block::new(size, 8, rng.bool(), rng.u8(..)).unwrap()
}

fn allocate(rng: &mut Rng) {
    let blocks: [Block; 20] = BUSY.scope(|| std::array::from_fn(|_| any_block(rng)));
    let mut estate = ESTATE.lock().unwrap();
    if estate.len() == estate.capacity() {
        estate.swap_remove(rng.usize(..64));
    }
    estate.push(INHERITED.scope(|| any_block(rng)));
    drop((estate, blocks));
}

fn map_and_trim(rng: &mut Rng) {
    let mut block = Block::new(rng.usize(..40 * MIB), 8, false, 1).unwrap();
    assert!(block.resize(rng.usize(..80 * MIB)));
    Region::reserve(MIB, &BUSY).unwrap().commit(0..64 * KIB).unwrap();
    nmt::trim();
}

fn make_tags(rng: &mut Rng) {
    let request = BUSY.child(&rng.u8(..100).to_string()).unwrap().transient("request").unwrap();
    request.set_budget(Budget::unlimited().soft(KIB as u64).hard(MIB as u64));
    let _charge = request.try_charge(2 * KIB as u64).unwrap();
    request.scope(|| nmt::fallible(|| any_block(rng)));
}

fn report(_: &mut Rng) {
    sums::check(&nmt::report());
}

/// It also starts and ends a thread.
fn subscribe(_: &mut Rng) {
    events::subscribe(Filter::all().with_existing(), |_| ()).unwrap().flush();
}

#[cfg(feature = "profile")]
fn profile(rng: &mut Rng) {
    nmt::profile::start(rng.usize(64 * KIB..MIB)).unwrap();
    assert!(!nmt::profile::pprof().unwrap().is_empty());
}

fn in_child(estate: &mut Vec<Block>, rng: &mut Rng) {
    let blocks = CHILD.scope(|| SIZES.map(|size| Block::new(size.min(MIB), 8, true, 5).unwrap()));
    let bytes: usize = blocks.iter().map(Block::size).sum();
    estate.iter_mut().take(4).for_each(|block| assert!(block.resize(block.size() * 2)));
    estate.clear();
    make_tags(rng);
    nmt::trim();
    let report = nmt::report();
    sums::check(&report);
    assert_eq!(report.tag("child").unwrap().live_bytes, bytes as u64);
    // No call for these was under way at the fork.
    assert_eq!(report.tag("inherited").unwrap().live_bytes, 0);
}

scenario! {
    #[ignore = "keeps two cores busy for half a minute"]
    fn a_thousand_children_of_a_busy_process_all_work() {
        let (done, mut rng) = (AtomicBool::new(false), Rng::with_seed(1));
        ESTATE.lock().unwrap().reserve_exact(64);
        ESTATE.lock().unwrap().push(INHERITED.scope(|| any_block(&mut rng)));
        let jobs = [
            allocate,
            allocate,
            map_and_trim,
            make_tags,
            report,
            subscribe,
            #[cfg(feature = "profile")]
            profile,
        ];
        let config = Config::new().interval(Duration::from_millis(20));
        let mut sampler = Some(Sampler::start(config).unwrap());
        let mut subscription = Some(events::subscribe(Filter::all(), |_| ()).unwrap());
        let failure = std::thread::scope(|scope| {
            for job in jobs {
                let (done, mut rng) = (&done, rng.fork());
                scope.spawn(move || {
                    while !done.load(Relaxed) {
                        job(&mut rng);
                        std::thread::yield_now();
                    }
                });
            }
            let mut fork = |number| {
                let (mut estate, mut rng) = (ESTATE.lock().unwrap(), rng.fork());
                forked(|| {
                    subscription.take().unwrap().flush();
                    sampler.take().unwrap().sample_now();
                    in_child(&mut estate, &mut rng);
                    if number % 50 == 0 {
                        assert_eq!(forked(|| in_child(&mut estate, &mut rng)), 0);
                    }
                })
            };
            let failure = (0..1000).map(|number| (number, fork(number))).find(|it| it.1 != 0);
            done.store(true, Relaxed);
            failure
        });
        assert_eq!(failure, None, "(fork, wait status)");
        ESTATE.lock().unwrap().clear();
        assert_eq!((BUSY.usage().charged_bytes, INHERITED.usage().live_bytes), (0, 0));
    }
}

scenario! {
    fn other_fork_handlers_may_allocate() {
        extern "C" fn handler() {
            BUSY.scope(|| Block::new(MIB, 8, false, 1)).unwrap();
        }
        // SAFETY: the handler is a plain function.
        unsafe { libc::pthread_atfork(Some(handler), Some(handler), Some(handler)) };
        assert_eq!(forked(|| assert_eq!(BUSY.usage().allocations, 2)), 0);
        assert_eq!(BUSY.usage().allocations, 2);
    }
}

#[cfg(feature = "profile")]
scenario! {
    fn a_child_samples_though_the_profiler_started_in_the_midst_of_its_fork() {
        use std::os::unix::thread::JoinHandleExt;
        use std::thread::{sleep, spawn};

        static STALLED: AtomicBool = AtomicBool::new(false);
        extern "C" fn stall(_: libc::c_int) {
            STALLED.store(true, Relaxed);
            sleep(Duration::from_millis(600));
        }
        fn after_the_stall_began(millis: u64) {
            while !STALLED.load(Relaxed) {
                std::thread::yield_now();
            }
            sleep(Duration::from_millis(millis));
        }
        fn sample() {
            nmt::profile::start(1).unwrap();
            let _block = CHILD.scope(|| Block::new(4 * KIB, 8, false, 1)).unwrap();
            assert!(nmt::profile::folded().unwrap().contains("[child];"));
        }

        // A reader of many tags nearly always holds the registry's lock. While it is stalled, first
        // the fork and then the start queue up for that lock.
        (0..2000).for_each(|number| drop(BUSY.child(&number.to_string()).unwrap()));
        let starter = spawn(|| {
            after_the_stall_began(200);
            sample();
        });
        let reader = spawn(|| {
            while !STALLED.load(Relaxed) {
                std::hint::black_box(BUSY.usage());
            }
        });
        sleep(Duration::from_millis(300));
        // SAFETY: the handler only sleeps, and the thread runs until it has been called.
        unsafe {
            libc::signal(libc::SIGUSR1, stall as extern "C" fn(_) as usize);
            assert_eq!(libc::pthread_kill(reader.as_pthread_t() as _, libc::SIGUSR1), 0);
        }
        after_the_stall_began(0);
        let status = forked(|| {
            // SAFETY: it has no preconditions.
            unsafe { libc::alarm(20) };
            sample();
        });
        assert_eq!(status, 0);
        [starter, reader].into_iter().for_each(|thread| thread.join().unwrap());
    }
}
