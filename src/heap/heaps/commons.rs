//! The commons: a heap that no thread holds, for the spans that other heaps have abandoned.
//!
//! Any thread adopts from it before it takes new pages. All frees into it are remote, so its spans'
//! free lists can be walked, and the free pages between their survivors purged.

use super::Heap;
use super::account::{Account, Lifetime, Tenant};
use super::proof::{Held, Locked};
use crate::heap::pages::SLICE;
use crate::heap::spans::{Class, Content, Role, Span};
use crate::os::Extent;

pub(super) static COMMONS: Heap = Heap::new();

/// Moves a span that is not current to the commons. Returns false if there is no metadata for that.
pub(super) fn abandon(from: &mut Held, commons: &mut Held, span: Span) -> bool {
    let account = match from.tenant(span) {
        Tenant::Tag(tag) => {
            COMMONS.directory.find_or_add(tag, || Account::take(&COMMONS, Lifetime::Lasting))
        }
        shared => COMMONS.account_of(shared),
    };
    let Some(account) = account.filter(|it| it.make_pool().is_some()) else { return false };
    let role = span.role();
    from.transfer(span, commons, account);
    commons.enlist(span, role);
    true
}

/// Moves a span with room to `account` of the heap `to`, where it is then in transit.
pub(super) fn adopt(to: &mut Held, account: &'static Account, class: Class) -> Option<Span> {
    let tenant =
        to.heap().sharing(account).map_or(Tenant::Tag(account.shard.tag()), Tenant::Shared);
    let with_room = &COMMONS.account_of(tenant)?.pool.get()?.with_room[class];
    // Without this hint, threads that find nothing here would still meet at the lock.
    with_room.first()?;
    let mut commons = Held::commons();
    let span = with_room.first()?;
    commons.transfer(span, to, account);
    Some(span)
}

/// Purges the free pages of one span that `is_ripe` picks, and says whether there was one.
pub(super) fn purge_next(is_ripe: impl FnOnce(Span) -> bool) -> bool {
    let commons = Held::commons();
    let Some(span) = commons.oldest(Role::Partial).filter(|span| is_ripe(*span)) else {
        return false;
    };
    let before = span.purged_bytes();
    let mut commons = commons.with_unlocked(span, |span| span.purge_holes());
    commons.lend(span, before as isize - span.purged_bytes() as isize);
    commons.enlist(span, Role::Purged);
    true
}

/// The holes in `extent` are resident again. So its spans become the first choice, and are purged
/// again unless they are adopted.
pub(super) fn note_collapsed(extent: Extent) {
    if extent.is_empty() {
        return;
    }
    let mut commons = Locked::new(&COMMONS);
    for address in (extent.start..extent.end).step_by(SLICE) {
        if let Content::Dedicated(span) | Content::Shared(span) = Content::at(address)
            && commons.has(span)
            && span.role() == Role::Purged
        {
            commons.relist(span, Role::Partial);
        }
    }
}
