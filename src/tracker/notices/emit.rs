//! What the tracker and the heap call when something has happened.

use super::inbox::{self, Audience};
use super::notice::{Notice, RangeEffect};
use crate::os::Extent;
use crate::tracker::nodes::directory::with_node;
use crate::tracker::nodes::{Node, TagId};

pub(crate) fn emit(notice: Notice) {
    emit_also_to(notice, Audience::NOBODY);
}

fn emit_also_to(notice: Notice, audience: Audience) {
    #[cfg(all(feature = "usdt", target_os = "linux", not(loom)))]
    super::probes::fire(&notice);
    inbox::offer(&notice, audience);
}

/// Emits a notice about the open tag that `id` counts for. It takes a stripe.
pub(in crate::tracker) fn emit_for(id: TagId, notice: impl FnOnce(&'static Node) -> Notice) {
    with_node(id, |node| emit(notice(node)));
}

/// Tells those who follow the old tag or the new one. It looks at one after the other, under the
/// space lock, which keeps anybody from subscribing in between.
pub(in crate::tracker) fn emit_retag(extent: Extent, from: TagId, to: TagId, committed: bool) {
    let (from, audience) = with_node(from, |node| (node.id(), inbox::followers(node)));
    let effect = RangeEffect::Retagged { committed };
    with_node(to, |node| {
        // A closed tag's memory counted for its heir already.
        if node.id() != from {
            emit_also_to(Notice::Range { effect, extent, node }, audience);
        }
    });
}
