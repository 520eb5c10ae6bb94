//! Following a holder's figure, without keeping its tag open.

use super::holder::Holder;
use crate::tracker::nodes::{Node, Watch, Watcher};

/// While this exists, its watch is listed whenever the holder's figure or budget changes, and when its
/// tag closes. A watcher has at most one for each holder, and makes and ends them under one lock.
pub(crate) struct Watched {
    node: &'static Node,
    watcher: Watcher,
    watch: &'static Watch,
}

impl Watched {
    pub(crate) fn new(holder: Holder<'_>, watcher: Watcher, watch: &'static Watch) -> Watched {
        holder.0.limits.set_watch(watcher, Some(watch));
        Watched { node: holder.0, watcher, watch }
    }

    /// `None` once the tag has closed. Until then the holder's gauges and limits can be read, but its
    /// exact figure and its overrun need a handle to this tag or to one below it.
    pub(crate) fn holder(&self) -> Option<Holder<'static>> {
        let holder = Holder::from_node(self.node);
        (holder.key(self.watcher) == Some(self.watch.key)).then_some(holder)
    }

    /// The holder's published bytes, or zero if its tag has closed or no limit counts them.
    pub(crate) fn charged(&self) -> u64 {
        let bytes = Holder::from_node(self.node).charged();
        // The check follows the reading, since another tag may get the node once this one has closed.
        self.holder().filter(|_| !self.node.id().is_nmt()).map_or(0, |_| bytes)
    }

    /// Returns the watch, for another holder.
    pub(crate) fn end(self) -> &'static Watch {
        if self.holder().is_some() {
            self.node.limits.set_watch(self.watcher, None);
        }
        self.watch
    }
}
