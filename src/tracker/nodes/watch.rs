//! The record through which those who act on limits hear that a tag's figure has changed.

use crate::os::{Link, Solo};
use std::sync::atomic::{AtomicBool, Ordering::AcqRel};
use std::thread::Thread;

/// Who listens. Each has watches and a list of changes of its own.
#[derive(Clone, Copy)]
pub(crate) enum Watcher {
    Futures,
    Reclaimers,
}

impl Watcher {
    pub(in crate::tracker) const ALL: [Watcher; 2] = [Watcher::Futures, Watcher::Reclaimers];
    pub(in crate::tracker) const COUNT: usize = Watcher::ALL.len();

    pub(crate) fn bell(self) -> &'static Bell {
        static BELLS: [Bell; Watcher::COUNT] =
            [const { Bell { thread: Link::none(), is_rung: AtomicBool::new(false) } };
                Watcher::COUNT];
        &BELLS[self as usize]
    }
}

/// Wakes a watcher's thread, which parks until a limit is passed.
pub(crate) struct Bell {
    pub thread: Link<Thread>,
    /// A reclaimer that parks may use up the thread's token, so unparking alone could go unnoticed.
    pub is_rung: AtomicBool,
}

impl Bell {
    /// It neither allocates nor waits, so it may be called under any lock.
    pub(crate) fn ring(&self) {
        // Pairs with the swap by which the thread clears the flag: either its next step sees what
        // led to this call, or this call finds the thread.
        self.is_rung.swap(true, AcqRel);
        self.thread.get().inspect(|thread| thread.unpark());
    }
}

/// A watcher's entry for one tag. It is never freed, and is used again for other tags. So a thread
/// that has a stale reference to it causes only a needless look at another tag.
pub(crate) struct Watch {
    /// What its watcher knows the tag by.
    pub key: u32,
    /// These two are set under the budgets' lock, while it is not listed.
    pub(in crate::tracker) is_listed: Solo<u8>,
    pub(in crate::tracker) next: Link<Watch>,
}

impl Watch {
    pub(crate) fn new(key: u32) -> Watch {
        Watch { key, is_listed: Solo::<u8>::new(0), next: Link::none() }
    }
}
