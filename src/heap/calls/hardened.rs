//! The checks that the `hardened` feature makes before a block is freed or reallocated.

use super::placement::{self, Placement};
use crate::heap::pages::SLICE;
use crate::heap::spans::{Content, Label, Live, Small};
use crate::heap::threads::thread;
use crate::os::{self, Solo};
use crate::tracker::Tag;
use std::alloc::Layout;

/// Set once a block has had to shrink where it was, after which a layout may be smaller than its place.
/// Whatever hands that block to another thread orders this.
static ANY_OVERSIZED: Solo<u8> = Solo::<u8>::new(0);

pub(super) fn note_oversized() {
    ANY_OVERSIZED.set(1);
}

/// Whether this build checks blocks.
pub(super) const IS_ON: bool = cfg!(feature = "hardened") && os::NATIVE;

/// Whether [`check`] would let the block pass, as far as that can be told without a call.
#[inline(always)]
pub(super) fn passes_at_once(block: &Live, align: usize) -> bool {
    // A block of the layout's class has its alignment too.
    !IS_ON || Small::class_of(block.size(), align).is_some_and(|class| block.is_in_use_as(class))
}

/// Aborts unless the block is in use, and was allocated with its size and `align`.
#[inline(always)]
pub(super) fn check(block: &Live, align: usize) {
    if !passes_at_once(block, align) {
        check_fully(block, align);
    }
}

#[inline(never)]
fn check_fully(block: &Live, align: usize) {
    if super::lifeboat::takes(block.address()) {
        return;
    }
    let (address, content) = (block.address(), Content::at(block.address()));
    let Some((start, label)) = block.look_up() else {
        let what = match content {
            Content::Free => "free of a pointer that is not nmt's, or was freed already",
            _ => "free of a pointer that was never allocated",
        };
        fail(what, address, Label::FREE)
    };
    let layout = Layout::from_size_align(block.size(), align).ok();
    if start != address {
        fail("free of a pointer into the middle of a block", address, label);
    } else if label == Label::FREE {
        fail("free of a pointer that was never allocated, or was freed already", address, label);
    } else if !label.is_in_use() {
        fail("double free", address, label);
    } else if !layout.is_some_and(|layout| suits(block, content, layout)) {
        fail("free with the wrong layout", address, label);
    }
}

fn suits(block: &Live, content: Content, layout: Layout) -> bool {
    let (page, capacity) = (os::page_size(), block.capacity());
    let is_snug = match (content, Placement::of(layout, page)) {
        (Content::Span(span), Placement::Span(class)) => span.class() == class,
        (Content::Large(_), Placement::Large(len)) => capacity <= placement::ample(len),
        (Content::Huge(_), _) => capacity == layout.size().next_multiple_of(SLICE),
        _ => false,
    };
    let fits = layout.size() <= capacity && block.address().is_multiple_of(layout.align());
    fits && (is_snug || ANY_OVERSIZED.get() != 0)
}

#[cold]
fn fail(what: &str, address: usize, label: Label) -> ! {
    let (whose, tag) = match label.is_in_use() {
        false => ("current tag", thread().current_tag()),
        true => ("block's tag", Tag::of(label.tag())),
    };
    os::die(format_args!("{what} at {address:#x} ({whose}: `{tag}`)"))
}
