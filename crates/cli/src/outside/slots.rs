//! Reads the slots of the transient ids: which tags are open, and whom each id counts for after that.

use std::collections::HashMap;

use nmt_model::layout::Key;

use super::image::{Image, MISSING};
use super::memory::Record;

#[derive(Default)]
pub(super) struct Slots {
    /// The addresses of the open tags' nodes.
    pub nodes: Vec<usize>,
    /// The parent of each id that is in use.
    pub parents: HashMap<u32, u32>,
}

pub(super) fn read(image: &Image) -> Slots {
    let root = image.root;
    let (links, count, size) =
        (root[Key::BranchLinks], root[Key::PageSlotCount], root[Key::SlotSize]);
    let mut slots = Slots::default();
    for (book_number, book) in image.links(root[Key::Books], root[Key::BookCount]) {
        for (place, page) in image.links(book.wrapping_add(root[Key::BookPages]), links) {
            let Some(bytes) = image.read(page.wrapping_add(root[Key::PageSlots]), count * size)
            else {
                image.note(MISSING);
                continue;
            };
            let first =
                root[Key::FirstTransientId].wrapping_add((book_number * links + place) * count);
            for (index, slot) in bytes.chunks(size).map(Record).enumerate() {
                let (node, parent) =
                    (slot.address(root[Key::SlotNode]), slot.u32(root[Key::SlotParent]));
                slots.nodes.extend((node != 0).then_some(node));
                slots
                    .parents
                    .extend((parent != 0).then(|| (first.wrapping_add(index) as u32, parent)));
            }
        }
    }
    slots
}
