//! The list of the largest holders, with which the last words end. Making it allocates nothing.
//!
//! A holder is a row of the report, with everything below it. So many small tags show as the heavy
//! subtree that they make up, and the lines that follow lead down into it.

use nmt_model::text::Bytes;

use super::census;
use super::nodes::{Node, builtin};
use super::tags::registry::{self, Registry};
use crate::os::Line;

const HOLDERS: usize = 8;
/// A flag in a row's scratch word, whose lower bits hold its bytes. It says that one child holds all
/// of them, so that the child is listed and the row is not.
const ONE_CHILD: u64 = 1 << 63;

pub(super) type Summary = Line<3072>;

#[derive(Clone, Copy)]
struct Holder {
    row: &'static Node,
    bytes: u64,
}

/// Lists the heaviest subtrees under `top`. Those of `nmt` are left out unless `with_nmt` is set.
pub(super) fn list(summary: &mut Summary, top: &'static Node, with_nmt: bool) {
    registry::locked(|registry| {
        let (mut own, mut left_out) = (0, 0);
        let total = census::take(registry, top, &mut |entry| {
            let (node, bytes) = (entry.node, entry.total.charged_bytes);
            if node.is(top) {
                own = entry.own.charged_bytes;
            } else if with_nmt || !node.id().is_nmt() {
                let scratch = &node.row().scratch;
                scratch.set(scratch.get().saturating_add(bytes).min(ONE_CHILD - 1));
            } else if node.is(&builtin::NMT) {
                left_out = bytes;
            }
        });
        let charged = Bytes(total.charged_bytes.saturating_sub(left_out));
        let committed = Bytes(total.committed_bytes);
        summary.add(format_args!(
            "\nnmt: {charged} charged, {committed} committed; largest holders:\n"
        ));
        let largest = select(registry, top, own);
        write_below(summary, registry, &largest, top, None);
    });
}

/// The rows with the most bytes in their scratch words, heaviest first. It clears those words. `top`
/// takes part too, with only its `own` bytes.
fn select(registry: &Registry, top: &'static Node, own: u64) -> [Holder; HOLDERS] {
    let bytes = |row: &Node| row.scratch.get() & !ONE_CHILD;
    for_each_below(registry, top, &mut |parent, child| {
        if !parent.is(top) && bytes(parent.row()) == bytes(child.row()) {
            parent.row().scratch.set(bytes(parent.row()) | ONE_CHILD);
        }
    });
    let mut largest = [Holder { row: top, bytes: 0 }; HOLDERS];
    largest[0].bytes = own;
    for_each_below(registry, top, &mut |_, node| {
        let (row, bytes) = (node.row(), node.row().scratch.get());
        row.scratch.set(0);
        if bytes & ONE_CHILD == 0 && bytes > largest[HOLDERS - 1].bytes {
            largest[HOLDERS - 1] = Holder { row, bytes };
            largest.sort_unstable_by_key(|it| (!it.bytes, registry.name(it.row)));
        }
    });
    largest
}

/// Calls `visit` with the parent of each descendant of `node`, and that descendant.
fn for_each_below(
    registry: &Registry,
    node: &'static Node,
    visit: &mut dyn FnMut(&'static Node, &'static Node),
) {
    for child in registry.children(node) {
        visit(node, child);
        for_each_below(registry, child, visit);
    }
}

/// Writes the holders whose nearest listed ancestor is `above`, each followed by those below it.
fn write_below(
    summary: &mut Summary,
    registry: &Registry,
    holders: &[Holder],
    top: &Node,
    above: Option<&Node>,
) {
    let is_listed = |row: &&Node| !row.is(top) && holders.iter().any(|it| it.row.is(row));
    let listed = || holders.iter().filter(|holder| holder.bytes > 0);
    for Holder { row, bytes } in listed() {
        let nearest = row.lineage().skip(1).find(is_listed);
        if nearest.map(std::ptr::from_ref) == above.map(std::ptr::from_ref) {
            let itself = if row.is(top) && listed().count() > 1 { " (itself)" } else { "" };
            let name = registry.name(row);
            summary.add(format_args!("nmt: {:>12}  {name}{itself}\n", Bytes(*bytes)));
            write_below(summary, registry, holders, top, Some(row));
        }
    }
}
