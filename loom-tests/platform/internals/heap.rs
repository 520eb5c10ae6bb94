//! Single steps of the heap's upkeep, since a race with the whole of `trim` is too long to explore.
//!
//! It is compiled as a child of `src/heap`, and so sees what that folder keeps to itself.

use super::heaps::{self, sweep};
use super::pages::purge;
use super::threads::thread;
use crate::os::model::Thread;
use sweep::{Progress, Reach};

/// A heap, as the threads that do not hold it see it.
#[derive(Clone, Copy)]
pub struct Heap(&'static heaps::Heap);

impl Heap {
    /// The heap that `holder` has now.
    pub fn of(holder: Thread) -> Heap {
        Heap(holder.run(|| thread().home()).expect("the thread has a heap").get())
    }

    /// Takes one step of a trim, and says whether the heap's thread let it.
    pub fn sweep(self) -> bool {
        sweep::step(self.0, None, Reach::Everything) != Progress::Refused
    }

    /// The same for decay. It takes the spares, and moves each expired span on by one role.
    pub fn decay(self) -> bool {
        sweep::step(self.0, None, Reach::Expired) != Progress::Refused
    }
}

/// Lets every span expire in the role that it has now.
pub fn expire_spans() {
    sweep::end_epochs(u32::MAX);
}

/// Purges the holes of one span in the commons, and says whether there was one.
pub fn purge_holes() -> bool {
    sweep::purge_step(Reach::Everything)
}

/// Gives the system the idle pages, and the arenas that are empty.
pub fn purge_idle_pages() {
    purge::trim();
}

/// Gives the current account as much credit as that of a busy thread has.
pub fn give_credit() {
    let account = thread().current();
    account.grant(|| account.shard.allow(account.shard.renew()));
}

/// Takes the current account's credit away, as if it were spent.
pub fn spend_credit() {
    thread().current().shard.revoke_all();
}

/// Runs `work` off the fast paths, as `measure` does where nmt is the global allocator.
pub fn diverted(work: impl FnOnce()) {
    let outer = thread().swap_meter(Some(Default::default()));
    work();
    thread().swap_meter(outer);
}
