//! A future that ends when a hard limit is passed.

#![allow(unsafe_code)]

mod arbiter;
mod ledger;
mod rule;

use crate::{Overrun, Tag};
use arbiter::{Member, Verdict};
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

/// A future that runs under a tag, and ends at a hard limit: see
/// [`limited`](crate::FutureExt::limited).
#[must_use = "futures do nothing unless they are polled"]
pub struct Limited<F> {
    /// Pinned whenever the whole is. Both are `None` once it has ended.
    future: Option<F>,
    member: Option<Member>,
}

impl<F> Limited<F> {
    pub(super) fn new(future: F, tag: &Tag) -> Limited<F> {
        Limited { future: Some(future), member: Some(Member::join(tag)) }
    }
}

impl<F: Future> Future for Limited<F> {
    type Output = Result<F::Output, Overrun>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        // SAFETY: `future` is only ever dropped in place, by `set` below and by the assignment in
        // `drop`. `Limited` is `Unpin` only if `F` is.
        let (mut future, member) = unsafe {
            let this = self.get_unchecked_mut();
            (Pin::new_unchecked(&mut this.future), &mut this.member)
        };
        let (Some(running), Some(me)) = (future.as_mut().as_pin_mut(), member.as_ref()) else {
            panic!("a limited future was polled after it had ended");
        };
        me.set_waker(context.waker());
        let entered = me.tag().enter();
        let outcome = match me.verdict() {
            Verdict::End(overrun) => Err(overrun),
            Verdict::Pause => return Poll::Pending,
            Verdict::Go => match (running.poll(context), me.verdict()) {
                (_, Verdict::End(overrun)) => Err(overrun),
                (Poll::Ready(output), _) => Ok(output),
                (Poll::Pending, _) => return Poll::Pending,
            },
        };
        // The memory goes first, since leaving decides whether another future must end too.
        future.set(None);
        drop(entered);
        *member = None;
        Poll::Ready(outcome)
    }
}

impl<F> Drop for Limited<F> {
    fn drop(&mut self) {
        let _entered = self.member.as_ref().map(|member| member.tag().enter());
        self.future = None;
    }
}

impl<F> fmt::Debug for Limited<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tag = self.member.as_ref().map(Member::tag);
        f.debug_struct("Limited").field("tag", &tag).finish_non_exhaustive()
    }
}
