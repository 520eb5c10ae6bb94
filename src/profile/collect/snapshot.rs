//! Copies the store a little at a time, so that naming and encoding hold up no allocation.

use nmt_model::profile::gather::{Tables, gather};
use nmt_model::profile::stored::history::Totals;
use nmt_model::profile::stored::{Log, SiteRef, StackRef, StoredBlock, ThreadRef, Tick};
use nmt_model::profile::{Pc, Samples};

use super::store::{self, BATCH, STORE, Site, Store, Table, has_started};
use crate::Tag;
use crate::tracker::TagId;

/// The profile so far. With a `limit`, only that many sites keep their stacks.
pub(crate) fn samples(limit: Option<usize>) -> Samples {
    if has_started() { gather(&Own, limit) } else { Samples::default() }
}

pub(super) struct Own;

impl Tables for Own {
    type Id = TagId;

    fn log(&self) -> Log {
        STORE.lock().log
    }

    fn now(&self) -> Tick {
        store::now()
    }

    fn totals(&self) -> Totals {
        STORE.lock().totals
    }

    fn each_site(&self, visit: &mut dyn FnMut(SiteRef, &Site)) {
        each(|store| &store.sites, |site| *site, |index, site| visit(SiteRef(index), &site));
    }

    fn each_block(&self, visit: &mut dyn FnMut(&StoredBlock<TagId>, Option<&str>)) {
        // While the lock is held no sampled block is freed, so no tag's id can pass to another.
        let copy = |block: &store::Block| {
            (block.stored, block.stored.tag.is_transient().then(|| Tag::of(block.stored.tag)))
        };
        each(
            |store| &store.blocks,
            copy,
            |_, (block, tag)| visit(&block, tag.as_ref().map(Tag::name)),
        );
    }

    fn frames(&self, stack: StackRef) -> Vec<Pc> {
        let mut frames = Vec::with_capacity(stack.len.max(1) as usize);
        frames.extend(STORE.lock().stacks.frames(stack));
        frames
    }

    fn lasting_tag(&self, id: TagId) -> String {
        Tag::of(id).name().into()
    }

    fn thread(&self, thread: ThreadRef) -> String {
        let name = STORE.lock().threads.name(thread);
        name.as_str().into()
    }

    fn generated_name(&self, index: u32) -> Option<String> {
        let name = STORE.lock().stacks.generated_name(index);
        name.map(String::from)
    }
}

/// Calls `copy` under the lock, and `visit` without it.
fn each<T: Copy, C>(
    table: fn(&Store) -> &Table<T>,
    copy: impl Fn(&T) -> C,
    mut visit: impl FnMut(u32, C),
) {
    let extent = table(&STORE.lock()).extent();
    // The room is reserved now, so that nothing allocates under the lock.
    let mut batch = Vec::with_capacity(BATCH);
    for first in (0..extent).step_by(BATCH) {
        let store = STORE.lock();
        let entry = |index| Some((index, copy(table(&store).get(index)?)));
        batch.extend((first..extent).take(BATCH).filter_map(entry));
        drop(store);
        batch.drain(..).for_each(|(index, entry)| visit(index, entry));
    }
}
