//! Threads that run operations on `Nmt`, and a plain ledger that says what it must report.
//!
//! Any bytes are a valid script, so the seeded test and the fuzz target share all of this. It needs a
//! process in which nothing else uses `Nmt`.

mod ledger;
mod worker;

pub use worker::OPERATION;

use ledger::Ledger;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use worker::{Shared, Worker};

pub const THREADS: usize = 4;

/// What one thread does next.
pub struct Turn {
    pub thread: usize,
    pub script: Vec<u8>,
    /// Otherwise it is parked, with its caches full and its tags entered.
    pub then_exit: bool,
}

struct Thread {
    turns: Sender<Turn>,
    done: Receiver<()>,
    handle: JoinHandle<()>,
}

pub struct Model {
    shared: Arc<Shared>,
    threads: [Option<Thread>; THREADS],
}

impl Model {
    pub fn new() -> Model {
        let (ledger, lasting) = Ledger::new();
        let shared = Shared {
            ledger: Mutex::new(ledger),
            lasting,
            transients: Mutex::default(),
            mailbox: Mutex::default(),
        };
        Model { shared: Arc::new(shared), threads: Default::default() }
    }

    fn spawn(shared: Arc<Shared>) -> Thread {
        let ((turns, inbox), (finished, done)) = (channel::<Turn>(), channel());
        let handle = std::thread::spawn(move || {
            let mut worker = Worker::new(&shared);
            for turn in inbox {
                worker.run(&turn.script);
                if turn.then_exit {
                    break;
                }
                finished.send(()).unwrap();
            }
            worker.leave();
        });
        Thread { turns, done, handle }
    }

    /// Runs turns of distinct threads at the same time, and then checks every figure.
    pub fn run(&mut self, turns: Vec<Turn>) {
        let busy: Vec<usize> = turns.iter().map(|turn| turn.thread).collect();
        for turn in turns {
            let spawn = || Model::spawn(self.shared.clone());
            self.threads[turn.thread].get_or_insert_with(spawn).turns.send(turn).unwrap();
        }
        for index in busy {
            if let Some(gone) = self.threads[index].take_if(|it| it.done.recv().is_err()) {
                gone.handle.join().unwrap();
            }
        }
        self.shared.ledger.lock().unwrap().check();
    }

    /// Ends every thread, frees every block, and checks that no tag keeps a page.
    pub fn finish(mut self) {
        self.run(
            (0..THREADS).map(|thread| Turn { thread, script: vec![], then_exit: true }).collect(),
        );
        self.shared.transients.lock().unwrap().clear();
        self.shared.ledger.lock().unwrap().check();
        Worker::new(&self.shared).free_the_mail();
        nmt::trim();
        self.shared.ledger.lock().unwrap().check();
        for row in nmt::report().rows().iter().filter(|row| !row.name().starts_with("nmt")) {
            assert_eq!((row.own().live_bytes, row.own().reserved_bytes), (0, 0), "{row:?}");
        }
    }
}
