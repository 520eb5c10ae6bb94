//! Tags that follow a future or a stream from poll to poll.

#![allow(unsafe_code)]

use crate::Tag;
use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::task::{Context, Poll};

/// Tags for streams.
#[cfg(feature = "stream")]
pub trait StreamExt: futures_core::Stream + Sized {
    /// Makes `tag` current around every poll of this stream, and around its drop.
    fn tagged(self, tag: &Tag) -> Tagged<Self> {
        Tagged::new(self, tag.clone())
    }

    /// Like [`tagged`](StreamExt::tagged), with the tag that is current now.
    fn in_current_tag(self) -> Tagged<Self> {
        Tagged::new(self, Tag::current())
    }
}

#[cfg(feature = "stream")]
impl<S: futures_core::Stream> StreamExt for S {}

/// A future or stream that runs under a tag.
#[derive(Debug)]
#[must_use = "futures and streams do nothing unless they are polled"]
pub struct Tagged<T> {
    /// Pinned whenever the whole is. It is dropped by hand, under the tag.
    inner: ManuallyDrop<T>,
    tag: Tag,
}

impl<T> Tagged<T> {
    pub(crate) fn new(inner: T, tag: Tag) -> Tagged<T> {
        Tagged { inner: ManuallyDrop::new(inner), tag }
    }

    fn under_tag<R>(self: Pin<&mut Self>, f: impl FnOnce(Pin<&mut T>) -> R) -> R {
        let _entered = self.tag.enter();
        // SAFETY: `inner` is never moved, and is dropped in place. `Tagged` is `Unpin` only if it is.
        f(unsafe { self.map_unchecked_mut(|tagged| &mut *tagged.inner) })
    }
}

impl<T> Drop for Tagged<T> {
    fn drop(&mut self) {
        let _entered = self.tag.enter();
        // SAFETY: this is its only drop, and nothing uses it afterwards.
        unsafe { ManuallyDrop::drop(&mut self.inner) }
    }
}

impl<F: Future> Future for Tagged<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        self.under_tag(|future| future.poll(context))
    }
}

#[cfg(feature = "stream")]
impl<S: futures_core::Stream> futures_core::Stream for Tagged<S> {
    type Item = S::Item;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<S::Item>> {
        self.under_tag(|stream| stream.poll_next(context))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.inner.size_hint()
    }
}
