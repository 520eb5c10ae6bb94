//! The checks that the `hardened` feature makes before a block is freed or reallocated.

#![allow(unsafe_code)]

use crate::heap::pages::SLICE;
use crate::heap::spans::{Class, Owner, Role, Span};
use crate::heap::thread;
use crate::os;
use crate::tracker::Tag;
use std::alloc::Layout;

/// Aborts unless a block that is in use starts at `address` and suits `layout`.
pub(super) fn check(address: usize, layout: Layout) {
    let Some(span) = Span::find(address) else {
        fail("free of a pointer that is not nmt's, or was freed already", address, Owner::NOBODY)
    };
    let (start, owner, suits) = if let Role::Large | Role::Huge = span.role() {
        let len = layout.size().next_multiple_of(SLICE);
        (span.base(), span.owner(), len == span.extent().len() && Class::of(layout).is_none())
    } else {
        // SAFETY: a valid block keeps its span. Without one this races with the span's end, which
        // is the kind of fault that is being looked for.
        let Some((start, label)) = (unsafe { span.label_at(address) }) else {
            fail("free of a pointer that was never allocated", address, Owner::NOBODY)
        };
        (start, label.get(), Class::of(layout) == Some(span.class()))
    };
    if start != address {
        fail("free of a pointer into the middle of a block", address, owner);
    } else if owner == Owner::NOBODY {
        fail("double free", address, owner);
    } else if !suits || !address.is_multiple_of(layout.align()) {
        fail("free with the wrong layout", address, owner);
    }
}

#[cold]
fn fail(what: &str, address: usize, owner: Owner) -> ! {
    let (whose, tag) = match owner {
        Owner::NOBODY => ("current tag", thread().current_tag()),
        _ => ("block's tag", Tag::of(owner.tag())),
    };
    os::die(format_args!("{what} at {address:#x} ({whose}: `{tag}`)"))
}
