//! The subscribers' bounded inboxes.
//!
//! Emitters push into room that the subscriber allocated. When an inbox is full they only count, until
//! the subscriber has drained it and taken a snapshot under the space lock.

#![allow(unsafe_code)]

use super::interest::Interest;
use super::notice::Notice;
use crate::os::atomic::Ordering::Relaxed;
use crate::os::atomic::{AtomicU32, AtomicU64};
use crate::os::{self, Lock};
use crate::tracker::cells::text::SharedText;
use crate::tracker::code::Placement;
use crate::tracker::nodes::Node;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

pub(crate) const MAX_SUBSCRIPTIONS: usize = 64;

/// A notice in an inbox. It holds a reference to its tag, which the subscriber must take over.
pub(crate) struct Kept {
    pub time: Instant,
    pub notice: Notice,
    /// The thread whose cache was reset. Its id costs a system call, so only a kept notice has it.
    pub thread: u64,
    /// The name of code that was added.
    pub name: Option<SharedText>,
    /// Set for code that was added or moved.
    pub placement: Option<Placement>,
}

impl Kept {
    /// `None` for a crossing of a tag that is about to close. Other notices then name the tag that
    /// gets its memory, but that tag does not have this limit.
    fn new(time: Instant, notice: &Notice) -> Option<Kept> {
        let (mut notice, mut name) = (*notice, None);
        match &mut notice {
            Notice::Range { node, .. }
            | Notice::Remap { node, .. }
            | Notice::Failure { node, .. } => {
                *node = node.retain_nearest();
            }
            Notice::Budget { node, .. } if node.id().is_transient() => {
                node.try_retain().then_some(())?;
            }
            Notice::CodeAdded { code, .. } => name = Some(code.name.share()),
            _ => {}
        }
        let placement = match notice {
            // SAFETY: `Space` emits these two, under its lock, for an entry that it has just inserted.
            Notice::CodeAdded { code, .. } | Notice::CodeMoved { code, .. } => unsafe {
                Some(code.placement())
            },
            _ => None,
        };
        let thread =
            if let Notice::CacheReset { .. } = notice { crate::os::thread_id() } else { 0 };
        Some(Kept { time, notice, thread, name, placement })
    }
}

/// One subscriber's notices. It is made and dropped outside every lock.
pub(in crate::tracker) struct Inbox {
    pub interest: Interest,
    pub waiting: VecDeque<Kept>,
    /// Notices that were of interest, lost ones included.
    offered: u64,
    lost: u64,
    asleep: bool,
    closing: bool,
}

impl Inbox {
    pub(crate) fn new(interest: Interest, capacity: usize) -> Inbox {
        let waiting = VecDeque::with_capacity(capacity);
        Inbox { interest, waiting, offered: 0, lost: 0, asleep: false, closing: false }
    }
}

/// What a subscriber does next.
pub(crate) enum Step {
    Deliver(Kept),
    /// The inbox is drained, and events were lost: take a snapshot and `resume`.
    Recover,
    /// The inbox was empty.
    LookAgain,
    Stop,
}

/// A place in the table of subscribers, from `join` until `leave`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Seat(usize);

/// A set of places.
#[derive(Clone, Copy)]
pub(super) struct Audience(u64);

impl Audience {
    pub(super) const NOBODY: Audience = Audience(0);
}

static INBOXES: Lock<[Option<Inbox>; MAX_SUBSCRIPTIONS]> =
    Lock::new([const { None }; MAX_SUBSCRIPTIONS]);
/// One bit for each place in use. It changes under `INBOXES`, and `Seat::join` holds the space lock too. So
/// a relaxed load is right under either lock. Any other event may come just before or after a
/// subscription.
static TAKEN: AtomicU64 = AtomicU64::new(0);
/// The futex word that each subscriber sleeps on. The data is under `INBOXES`, so accesses are
/// relaxed.
static BELLS: [AtomicU32; MAX_SUBSCRIPTIONS] = [const { AtomicU32::new(0) }; MAX_SUBSCRIPTIONS];

pub(super) fn offer(notice: &Notice, also: Audience) {
    if TAKEN.load(Relaxed) != 0 {
        offer_to_each(notice, also);
    }
}

// Out of line, so that a program without subscribers needs no stack for it.
#[inline(never)]
fn offer_to_each(notice: &Notice, also: Audience) {
    let mut inboxes = INBOXES.lock();
    let time = os::now();
    for (place, inbox) in inboxes.iter_mut().enumerate() {
        let Some(inbox) = inbox else { continue };
        if inbox.closing || !inbox.interest.passes(notice, also.0 >> place & 1 == 1) {
            continue;
        }
        if inbox.lost > 0 || inbox.waiting.len() == inbox.waiting.capacity() {
            inbox.lost += 1;
        } else {
            let Some(event) = Kept::new(time, notice) else { continue };
            inbox.waiting.push_back(event);
            Seat(place).ring(inbox);
        }
        inbox.offered += 1;
    }
}

pub(super) fn followers(node: &'static Node) -> Audience {
    if TAKEN.load(Relaxed) == 0 {
        return Audience::NOBODY;
    }
    let inboxes = INBOXES.lock();
    let follows =
        |inbox: &Option<Inbox>| inbox.as_ref().is_some_and(|it| it.interest.follows(node));
    Audience(inboxes.iter().rfold(0, |set, inbox| set << 1 | u64::from(follows(inbox))))
}

impl Seat {
    /// Takes the inbox out of `inbox` if there is a place.
    pub(in crate::tracker) fn occupy(inbox: &mut Option<Inbox>) -> Option<Seat> {
        let mut inboxes = INBOXES.lock();
        let place = inboxes.iter().position(Option::is_none)?;
        inboxes[place] = inbox.take();
        TAKEN.store(TAKEN.load(Relaxed) | 1 << place, Relaxed);
        Some(Seat(place))
    }

    pub(in crate::tracker) fn vacate(self) -> Option<Inbox> {
        let mut inboxes = INBOXES.lock();
        TAKEN.store(TAKEN.load(Relaxed) & !(1 << self.0), Relaxed);
        inboxes[self.0].take()
    }

    fn with<R>(self, f: impl FnOnce(&mut Inbox) -> R) -> Option<R> {
        INBOXES.lock()[self.0].as_mut().map(f)
    }

    fn ring(self, inbox: &mut Inbox) {
        if std::mem::take(&mut inbox.asleep) {
            BELLS[self.0].fetch_add(1, Relaxed);
            os::wake_one(&BELLS[self.0]);
        }
    }

    /// What there is to do. If there is nothing, it waits for that for `patience` at most.
    pub(crate) fn next(self, patience: Duration) -> Step {
        let step = self.with(|inbox| match inbox.waiting.pop_front() {
            Some(event) => Ok(Step::Deliver(event)),
            None if inbox.lost > 0 => Ok(Step::Recover),
            None if inbox.closing => Ok(Step::Stop),
            None => {
                inbox.asleep = true;
                Err(BELLS[self.0].load(Relaxed))
            }
        });
        step.unwrap_or(Ok(Step::Stop)).unwrap_or_else(|silent| {
            os::wait_for(&BELLS[self.0], silent, patience);
            Step::LookAgain
        })
    }

    pub(in crate::tracker) fn take_lost(self) -> u64 {
        self.with(|inbox| std::mem::take(&mut inbox.lost)).unwrap_or(0)
    }

    /// How many events have passed the filter.
    pub(crate) fn offered(self) -> u64 {
        self.with(|inbox| inbox.offered).unwrap_or(0)
    }

    /// Lets no more events in, and makes `next` say `Stop` after the inbox and any recovery.
    pub(crate) fn close(self) {
        self.with(|inbox| {
            inbox.closing = true;
            self.ring(inbox);
        });
    }
}

pub(crate) fn before_fork() {
    INBOXES.hold_for_fork();
}

/// # Safety
/// It follows [`before_fork`] on the same thread.
pub(crate) unsafe fn after_fork(in_child: bool) {
    // SAFETY: `before_fork` took it on this thread.
    unsafe { INBOXES.release_after_fork() };
    if in_child {
        // Nobody reads these inboxes here, and dropping them would call the allocator.
        INBOXES.lock().iter_mut().for_each(|inbox| std::mem::forget(inbox.take()));
        TAKEN.store(0, Relaxed);
    }
}
