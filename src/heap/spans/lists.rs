//! Moving a heap's spans between roles, under the heap's lock.
//!
//! Any thread may settle a span that is not current, or give back the spares. So a thread that
//! sleeps pins only its current spans, and one that has exited pins none.

#![allow(unsafe_code)]

use super::account::Pool;
use super::list::SpanList;
use super::spares::Spares;
use super::{Account, Class, Heap, Role, Span, roster};
use crate::heap::pages::{Fill, PAGES};
use crate::os::{self, Errno};
use crate::tracker::{Counts, TagId, space, tags};

/// Whoever holds it may also change the pools of the heap's accounts.
pub(crate) struct Lists {
    full: SpanList,
    spares: Spares,
    /// Whether the heap is in the roster's idle list.
    pub(super) idle: bool,
    /// New spans to take before idle heaps are searched again.
    searches_to_skip: u8,
}

/// Counts a span's bytes for `tag`, or no longer. Shared spans stay under `nmt/heap`.
fn lend(tag: TagId, change: Counts) {
    if tag != TagId::NONE {
        tags::apply(tag, &change);
    }
}

/// Ends an empty span that is in no list. The caller holds its heap's lock.
fn retire(span: &'static Span) {
    let class = span.class();
    span.pool().inspect(|pool| pool.spans[class].sub(1));
    span.account.get().inspect(|it| lend(it.shard.tag(), -Counts::lent(class.span_len())));
    let mut pages = PAGES.lock();
    // SAFETY: every block is free, and nothing leads to the span.
    unsafe { pages.give_back(span.close()) };
}

impl Lists {
    pub(super) const fn new() -> Lists {
        Lists { full: SpanList::new(), spares: Spares::new(), idle: false, searches_to_skip: 0 }
    }

    /// Puts a span that was current in the list for `role`.
    fn shelve(&mut self, pool: &Pool, span: &'static Span, role: Role) {
        pool.current[span.class()].set(None);
        span.change_role(role);
        if role == Role::Full { &self.full } else { &pool.partial[span.class()] }.push(span);
        self.settle(span);
    }

    /// Does whatever is due for one of this heap's spans.
    fn settle(&mut self, span: &'static Span) {
        let Some(pool) = span.pool() else { return };
        let class = span.class();
        if span.role() == Role::Full && span.is_due() {
            self.full.remove(span);
            span.change_role(Role::Partial);
            pool.partial[class].push(span);
            if self.idle {
                roster::advertise(class);
            }
        }
        if cfg!(debug_assertions) && span.role() != Role::Current && !span.is_consistent() {
            os::die(format_args!(
                "the span at {:#x} is corrupt: was a block freed twice?",
                span.base()
            ));
        }
        if span.role() == Role::Partial && span.is_due() {
            pool.partial[class].remove(span);
            if self.spares.offer(span) { span.change_role(Role::Spare) } else { retire(span) }
        }
    }

    /// Takes a partial span out of its list, as a current one.
    fn take_partial(&mut self, pool: &Pool, class: Class) -> Option<&'static Span> {
        let span = pool.partial[class].first()?;
        pool.partial[class].remove(span);
        span.change_role(Role::Current);
        Some(span)
    }

    /// Gives back as many spares as a new span of `len` bytes takes, so that other classes reuse them.
    fn make_room(&mut self, len: usize) {
        self.spares.note_need(len);
        let mut room = 0;
        while room < len
            && let Some(span) = self.spares.take_oldest()
        {
            room += span.class().span_len();
            retire(span);
        }
    }

    fn retire_spares(&mut self) {
        self.spares.forfeit();
        std::iter::from_fn(|| self.spares.take_oldest()).for_each(retire);
    }
}

impl Span {
    fn pool(&self) -> Option<&'static Pool> {
        self.account.get()?.pool.get()
    }

    /// For a freer that found the span due. By now it may be gone, or another heap's.
    #[cold]
    #[inline(never)]
    pub(crate) extern "C" fn settle(&'static self) {
        let Some(heap) = self.account.get().map(Account::heap) else { return };
        let mut lists = heap.lists.lock();
        if self.has_come_to(heap) {
            lists.settle(self);
        }
    }
}

impl Heap {
    fn accounts(&'static self) -> impl Iterator<Item = (&'static Account, &'static Pool)> {
        let all = self.lasting.iter(|it| &it.next).chain([&self.shared]);
        all.filter_map(|account| Some((account, account.pool.get()?)))
    }

    /// Replaces the exhausted current span of a class, for a block of `tag`. The calling thread holds
    /// the heap.
    #[cold]
    #[inline(never)]
    pub(super) fn next_span(
        &'static self,
        account: &'static Account,
        class: Class,
        tag: TagId,
    ) -> Result<(), Errno> {
        if account.pool.get().is_none() {
            account.pool.set(space::keep(Pool::new()).map(|pool| &*pool));
        }
        let pool = account.pool.get().ok_or(Errno::NO_MEMORY)?;
        let mut lists = self.lists.lock();
        if let Some(span) = pool.current[class].get() {
            lists.shelve(pool, span, Role::Full);
        }
        let spare = |lists: &mut Lists| {
            lists.spares.take(account, class).inspect(|span| span.change_role(Role::Current))
        };
        if let Some(span) = lists.take_partial(pool, class).or_else(|| spare(&mut lists)) {
            pool.current[class].set(Some(span));
            return Ok(());
        }
        let mut orphan = None;
        if lists.searches_to_skip > 0 {
            lists.searches_to_skip -= 1;
        } else if roster::may_offer(class) {
            drop(lists);
            orphan = roster::find_orphan(account, class);
            lists = self.lists.lock();
            if orphan.is_none() && roster::may_offer(class) {
                // What is on offer is for other tags, and may stay so for long.
                lists.searches_to_skip = 16;
            }
        }
        let span = match orphan {
            Some(span) => span,
            None => {
                // Spares count for their tags, whose figures a reader must not change.
                if !tag.is_nmt() {
                    lists.make_room(class.span_len());
                }
                let fill = if pool.spans[class].get() == 0 { Fill::Sparse } else { Fill::Dense };
                let run = PAGES.lock().take(class.span_len(), fill)?;
                lend(account.shard.tag(), Counts::lent(class.span_len()));
                // SAFETY: the run was taken just now.
                unsafe { Span::open(run, class, account) }
            }
        };
        pool.spans[class].add(1);
        pool.current[class].set(Some(span));
        drop(lists);
        Ok(())
    }

    /// Hands a partial span of this idle heap to `heir`, which is another heap's account.
    pub(super) fn bequeath(
        &'static self,
        heir: &'static Account,
        class: Class,
    ) -> Option<&'static Span> {
        let mut lists = self.lists.lock();
        let tag = heir.shard.tag();
        let pool = if tag == TagId::NONE { &self.shared } else { self.find(tag)? }.pool.get()?;
        let span = lists.take_partial(pool, class)?;
        pool.spans[class].sub(1);
        span.assign(heir);
        Some(span)
    }

    /// Whether any account has a partial span of `class`. A hint, unless the caller holds the lock.
    pub(super) fn has_partial(&'static self, class: Class) -> bool {
        self.accounts().any(|(_, pool)| pool.partial[class].first().is_some())
    }

    /// Lets go of every current span, and returns their size. Classes without spans turn cold.
    ///
    /// # Safety
    /// The calling thread holds this heap.
    pub(crate) unsafe fn reset(&'static self) -> usize {
        let (mut lists, mut bytes) = (self.lists.lock(), 0);
        lists.retire_spares();
        for (account, pool) in self.accounts() {
            for class in Class::all() {
                if let Some(span) = pool.current[class].get() {
                    while let Some(block) = account.bins[class].pop() {
                        // SAFETY: a bin holds blocks of the current span, which is this thread's.
                        unsafe { span.free_local(block) };
                    }
                    bytes += class.span_len();
                    // If it has no room after all, it is found full when its turn comes.
                    lists.shelve(pool, span, Role::Partial);
                }
                let cools = account.shard.tag() != TagId::UNTAGGED;
                if cools && account.is_hot(class) && pool.spans[class].get() == 0 {
                    self.promotion.demote(account, class);
                }
            }
        }
        bytes
    }

    /// Gives back the spare spans. Any thread.
    pub(crate) fn retire_spares(&self) {
        self.lists.lock().retire_spares();
    }

    /// Gives back every empty span, also where frees raced and both missed it. Any thread.
    pub(crate) fn sweep(&'static self) {
        let mut lists = self.lists.lock();
        lists.retire_spares();
        let partial = self.accounts().flat_map(|(_, pool)| pool.partial.0.iter());
        for span in lists.full.iter().chain(partial.flat_map(SpanList::iter)) {
            lists.settle(span);
        }
    }
}
