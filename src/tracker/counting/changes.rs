//! The lists of watched tags whose figures have changed.
//!
//! With them, a watcher keeps ten thousand tags in order of size, and looks only at those that moved.
//! A tag is listed once until its watcher has looked, however often it changes.

use crate::os::Link;
use crate::tracker::nodes::{BUDGETS, Node, Watch, Watcher};
use std::sync::atomic::{Ordering::SeqCst, fence};

/// By [`Watcher`]. They change under [`BUDGETS`].
static CHANGED: [Link<Watch>; Watcher::COUNT] = [const { Link::none() }; Watcher::COUNT];

/// Tells the watchers of `node`, if it has any, that its figure or its budget has changed.
pub(in crate::tracker) fn note(node: &Node) {
    for watcher in Watcher::ALL {
        node.limits.watch(watcher).inspect(|watch| list(watch, watcher));
    }
}

/// Ends the watches of a tag that is closing, and tells their watchers.
pub(in crate::tracker) fn note_closing(node: &Node) {
    for watcher in Watcher::ALL {
        if let Some(watch) = node.limits.watch(watcher) {
            node.limits.set_watch(watcher, None);
            list(watch, watcher);
        }
    }
}

#[inline(never)]
fn list(watch: &'static Watch, watcher: Watcher) {
    // Pairs with the fence in `take`. Either the watcher sees the new figure when it visits the
    // watch, or this thread sees that the watch has left the list, and lists it again.
    fence(SeqCst);
    if watch.is_listed.get() == 0 {
        let _budgets = BUDGETS.lock();
        // Pairs with the store in `take`, which has read `next` by then.
        if watch.is_listed.acquire() == 0 {
            watch.is_listed.set(1);
            CHANGED[watcher as usize].push(watch, |watch| &watch.next);
        }
    }
}

/// Visits the key of each watch whose tag has changed since its last visit. A watcher makes one such
/// call at a time.
pub(crate) fn take(watcher: Watcher, mut visit: impl FnMut(u32)) {
    let changed = &CHANGED[watcher as usize];
    let mut next = changed.get().and_then(|_| {
        let _budgets = BUDGETS.lock();
        changed.get().inspect(|_| changed.set(None))
    });
    while let Some(watch) = next {
        next = watch.next.get();
        // These two pair with the loads and the fence in `list`.
        watch.is_listed.release(0);
        fence(SeqCst);
        visit(watch.key);
    }
}
