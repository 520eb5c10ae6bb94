//! Moving a heap's spans between their lists, under the heap's lock.

use super::account::{Account, Pool, Tenant};
use super::promotion::BUSY;
use super::proof::Locked;
use super::{offers, sweep};
use crate::heap::pages::{self, Allowance, Cohort, RunCache};
use crate::heap::spans::{ByAge, Class, Role, Span};
use crate::os::{self, Link};
use crate::tracker::TagId;

/// The most that a heap keeps in spare spans. Their blocks stay linked, which makes them quicker to
/// use again than the runs in its cache.
const MAX_SPARE_BYTES: usize = 2 << 20;
/// At most this many of a heap's accounts have credit, so that revoking all of it takes bounded time.
const MAX_CREDITED: usize = 1024;

/// What a heap's lock covers, together with the pools of its accounts.
pub(crate) struct Lists {
    by_role: [ByAge; Role::ALL.len()],
    counts: [usize; Role::ALL.len()],
    spares: Allowance,
    pub cache: RunCache,
    pub(super) credited: Credited,
    /// The epoch in which its thread ended, while it has none.
    pub(super) idle_since: Option<u8>,
    /// Whether it is among the offers.
    pub(super) is_offered: bool,
}

impl Lists {
    pub(super) const fn new() -> Lists {
        Lists {
            by_role: [const { ByAge::new() }; Role::ALL.len()],
            counts: [0; Role::ALL.len()],
            spares: Allowance::NONE,
            cache: RunCache::new(),
            credited: Credited { first: Link::none(), last: None, len: 0 },
            idle_since: None,
            is_offered: false,
        }
    }

    pub(super) fn oldest(&self, role: Role) -> Option<Span> {
        self.by_role[role as usize].last()
    }

    pub(super) fn count(&self, role: Role) -> usize {
        self.counts[role as usize]
    }

    pub(super) fn span_count(&self) -> usize {
        self.counts.iter().sum()
    }
}

/// The accounts that may have credit, from the oldest to the latest.
pub(super) struct Credited {
    first: Link<Account>,
    last: Option<&'static Account>,
    len: usize,
}

impl Credited {
    pub(super) fn iter(&self) -> impl Iterator<Item = &'static Account> {
        self.first.iter(|account| &account.next_credited)
    }

    /// For the heap's thread, as is `evict`.
    pub(super) fn add(&mut self, account: &'static Account) {
        if self.len == MAX_CREDITED {
            self.evict();
        }
        account.next_credited.set(None);
        self.last.map_or(&self.first, |last| &last.next_credited).set(Some(account));
        (self.last, self.len) = (Some(account), self.len + 1);
        account.is_credited.set(1);
    }

    /// Takes the credit from the oldest account and publishes its counts, if there is one.
    pub(super) fn evict(&mut self) -> bool {
        let Some(account) = self.first.pop(|account| &account.next_credited) else { return false };
        self.len -= 1;
        self.last = self.last.filter(|_| self.len > 0);
        account.is_credited.set(0);
        account.shard.revoke_all();
        account.shard.publish();
        true
    }
}

impl Locked {
    #[inline(always)]
    fn pool(&self, span: Span) -> &'static Pool {
        // An account gets its pool before its first span.
        let pool = self.account(span).pool.get();
        pool.unwrap_or_else(|| os::die(format_args!("internal error: a span has no pool")))
    }

    pub(super) fn tenant(&self, span: Span) -> Tenant {
        let sharing = self.heap().sharing(self.account(span));
        sharing.map_or_else(|| Tenant::Tag(span.label().get().tag()), Tenant::Shared)
    }

    /// Whether the span counts against the limit on dedicated spans while it is current.
    fn is_promoted(&self, span: Span) -> bool {
        !span.is_shared() && span.label().get().tag() != TagId::UNTAGGED
    }

    fn promoted_bytes(&self, span: Span) -> u64 {
        if self.is_promoted(span) { span.class().span_len() as u64 } else { 0 }
    }

    /// Counts a span that has just come to this heap, in transit.
    pub(super) fn admit(&mut self, span: Span) {
        self.pool(span).spans[span.class()].add(1);
    }

    /// Forgets a span in no list that is about to leave this heap.
    pub(super) fn dismiss(&mut self, span: Span) {
        self.pool(span).spans[span.class()].sub(1);
    }

    /// Gives a span that is in no list a role, and then does whatever is due for it.
    #[inline(always)]
    pub(super) fn enlist(&mut self, span: Span, role: Role) {
        let (pool, class) = (self.pool(span), span.class());
        self.span(span).set_role(role, sweep::epoch());
        self.by_role[role as usize].push_front(span);
        self.counts[role as usize] += 1;
        match role {
            Role::Current => {
                pool.current[class].set(Some(span.descriptor()));
                self.account(span).keeps[class].set(1);
                self.heap().dedicated.add(self.promoted_bytes(span));
            }
            Role::Partial => pool.with_room[class].push_front(span),
            // Its free pages are not resident, so it is the last choice.
            Role::Purged => pool.with_room[class].push_back(span),
            Role::Full | Role::Spare | Role::InTransit => {}
        }
        if role != Role::Current && self.span(span).is_due() {
            self.review(span);
        }
        if role == Role::Partial {
            offers::consider(self);
        }
    }

    /// Takes a span out of its lists. It keeps its role until it is given another.
    #[inline(always)]
    fn unlist(&mut self, span: Span) {
        let (pool, class, role) = (self.pool(span), span.class(), span.role());
        self.by_role[role as usize].remove(span);
        self.counts[role as usize] -= 1;
        match role {
            Role::Current => {
                pool.current[class].set(None);
                self.account(span).keeps[class].set(0);
                self.heap().dedicated.sub(self.promoted_bytes(span));
            }
            Role::Partial | Role::Purged => pool.with_room[class].remove(span),
            Role::Spare => self.spares.note_taken(class.span_len()),
            Role::Full | Role::InTransit => {}
        }
    }

    /// Takes a span out of its lists, so that no other thread moves or ends it.
    pub(super) fn check_out(&mut self, span: Span) {
        self.unlist(span);
        self.span(span).set_role(Role::InTransit, sweep::epoch());
    }

    /// Gives a span another role. A current span's bin must be empty.
    #[inline]
    pub(super) fn relist(&mut self, span: Span, role: Role) {
        self.unlist(span);
        self.enlist(span, role);
    }

    /// Sends the class of a current span that is about to be let go back to shared spans. If it is
    /// still busy, its next slow call promotes it again.
    pub(super) fn demote(&self, span: Span) {
        if self.is_promoted(span) {
            self.account(span).share(span.class(), BUSY - 1);
        }
    }

    /// Does whatever is due for one of this heap's spans.
    #[inline(never)]
    pub(crate) fn review(&mut self, span: Span) {
        if !self.span(span).is_due() {
            return;
        }
        if let Some(role) = span.role().when_due() {
            return self.relist(span, role);
        }
        self.unlist(span);
        if self.spares.admit(span.class().span_len()) {
            self.enlist(span, Role::Spare);
        } else {
            self.retire(span);
        }
    }

    /// Ends an empty span that is in no list.
    fn retire(&mut self, span: Span) {
        let (class, purged) = (span.class(), span.purged_bytes());
        self.dismiss(span);
        self.lend(span, purged as isize - class.span_len() as isize);
        let Some(run) = self.span(span).close() else {
            os::die(format_args!(
                "a span that is in use was found empty: was a block freed twice?"
            ));
        };
        if !class.is_small() {
            pages::note_free(Cohort::of(class.size(), false), run.extent());
        }
        // The cache holds only runs that are wholly committed.
        let cached = if purged == 0 { self.cache.put(run, true) } else { Err(run) };
        if let Err(run) = cached {
            self.note_given_back(run.len());
            pages::give_back(run);
        }
    }

    /// Checks out the best span with room that `account` has for `class`.
    pub(super) fn take_with_room(&mut self, account: &Account, class: Class) -> Option<Span> {
        let suits = |span: &Span| span.class() == class && span.account() == account.address();
        let spare = || self.by_role[Role::Spare as usize].iter().find(suits);
        let span = account.pool.get()?.with_room[class].first().or_else(spare)?;
        self.check_out(span);
        Some(span)
    }

    /// Retires as many spares as a new span of `len` bytes takes, so that other classes reuse them.
    pub(super) fn make_room(&mut self, len: usize) {
        self.spares.note_missed(len, MAX_SPARE_BYTES);
        self.retire_spares_of(len);
    }

    /// Retires every spare, and makes the heap earn them anew.
    pub(super) fn retire_spares(&mut self) {
        self.retire_spares_of(usize::MAX);
        self.spares.forfeit();
    }

    fn retire_spares_of(&mut self, mut bytes: usize) {
        while bytes > 0
            && let Some(span) = self.oldest(Role::Spare)
        {
            bytes = bytes.saturating_sub(span.class().span_len());
            self.unlist(span);
            self.retire(span);
        }
    }
}
