//! Replacing an exhausted span. The sources are tried from the nearest to the furthest: the heap's own
//! spans, the commons, the heap's cache of runs, the spans of sleeping threads, and the page heap.

use super::account::{Account, Tenant};
use super::proof::{Held, MyAccount, MyHeap};
use super::{commons, offers};
use crate::heap::pages::{self, Cohort, Forecast, Need, SLICE, Taken};
use crate::heap::spans::{AnyClass, Class, Label, Live, Role, Span};
use crate::os::Errno;

/// A block from a span, which is not counted yet.
pub(crate) struct Uncounted {
    pub block: Live,
    /// Whether it is zeroes after its first word.
    pub is_pristine: bool,
}

/// Takes a block whatever the credit. `account`, if any, is the one for the label's tag.
pub(crate) fn take(
    heap: MyHeap,
    account: Option<MyAccount>,
    size: AnyClass,
    label: Label,
) -> Result<Uncounted, Errno> {
    let class = size.class();
    // Only a label of its own can say that a block is a sample.
    let source = match account {
        Some(account) if account.is_dedicated(class) && !label.is_sampled() => account,
        _ => heap.shared_for(label.tag()),
    };
    loop {
        let fresh = stock(heap, source, class, label.tag().is_nmt())?.pop(source, size, label);
        if let Some(fresh) = fresh {
            if let Some(account) = account.filter(|it| !it.is_dedicated(class)) {
                account.note_shared(class);
            }
            return Ok(fresh);
        }
    }
}

/// Gives `account` a span with room for `class`, for a caller that then takes a turn again.
#[cold]
pub(crate) fn replace_span(account: MyAccount, class: Class) -> Result<(), Errno> {
    stock(account.heap(), account.source(class), class, account.shard.tag().is_nmt()).map(drop)
}

/// Makes the bin of `source` for `class` hold a block. A reader changes no tag's committed bytes.
fn stock(heap: MyHeap, source: MyAccount, class: Class, is_reader: bool) -> Result<Held, Errno> {
    let (mut held, account) = (heap.hold(), source.get());
    while !held.fill_bin(source, class) {
        account.make_pool().ok_or(Errno::NO_MEMORY)?;
        let exhausted = account.current(class);
        if let Some(span) = exhausted {
            held.own(span).begin_keeping();
            held.relist(span, Role::Full);
        }
        let found = held.take_with_room(account, class);
        let span;
        (held, span) = match found.or_else(|| commons::adopt(&mut held, account, class)) {
            Some(span) => (held, span),
            None => make_span(heap, held, account, class, is_reader)?,
        };
        if span.purged_bytes() > 0 {
            held = recommit(heap, held, span)?;
        }
        if exhausted.is_some() {
            held.own(span).begin_keeping();
        }
        held.enlist(span, Role::Current);
    }
    Ok(held)
}

/// Gets a span, in transit, when neither the heap nor the commons has one.
fn make_span(
    heap: MyHeap,
    mut held: Held,
    account: &'static Account,
    class: Class,
    is_reader: bool,
) -> Result<(Held, Span), Errno> {
    let len = class.span_len();
    if !is_reader {
        held.make_room(len);
    }
    let taken = match held.cache.take(len, true) {
        Some(run) => Taken::used(run),
        None => {
            if offers::any() && !is_reader {
                drop(held);
                offers::take_up(heap);
                held = heap.hold();
                if let Some(span) = commons::adopt(&mut held, account, class) {
                    return Ok((held, span));
                }
            }
            drop(held);
            let forecast = forecast(account, class);
            let taken = pages::take(Need { len, align: SLICE, forecast, may_collapse: true })?;
            commons::note_collapsed(taken.collapsed);
            held = heap.hold();
            taken
        }
    };
    let tenant = heap.sharing(account).map_or(Tenant::Tag(account.shard.tag()), Tenant::Shared);
    let span = held.open(taken, class, account, tenant);
    held.lend(span, len as isize);
    Ok((held, span))
}

fn forecast(account: &Account, class: Class) -> Forecast {
    if account.pool.get().is_none_or(|pool| pool.spans[class].get() == 0) {
        Forecast::Started
    } else if class.is_small() {
        // Linking the blocks alone touches nearly every page.
        Forecast::Filled
    } else {
        Forecast::Like(Cohort::of(class.size(), false))
    }
}

/// Commits the holes of a span in transit. After a failure the span is back in its heap's lists.
fn recommit(heap: MyHeap, held: Held, span: Span) -> Result<Held, Errno> {
    drop(held);
    let committed = pages::recommit(span.extent()).map(commons::note_collapsed);
    let mut held = heap.hold();
    if let Err(errno) = committed {
        held.enlist(span, Role::Partial);
        return Err(errno);
    }
    held.lend(span, span.purged_bytes() as isize);
    held.own(span).forget_holes();
    Ok(held)
}
