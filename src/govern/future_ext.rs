//! The methods that nmt adds to futures.

use super::limited::Limited;
use crate::Tag;
use crate::front::scope::Tagged;

/// Tags for futures, on any executor.
///
/// ```
/// use nmt::FutureExt;
///
/// static HTTP: nmt::Tag = nmt::Tag::new("http");
/// let task = async { vec![0u8; 4096] }.tagged(&HTTP);
/// ```
pub trait FutureExt: Future + Sized {
    /// Makes `tag` current around every poll of this future, and around its drop.
    fn tagged(self, tag: &Tag) -> Tagged<Self> {
        Tagged::new(self, tag.clone())
    }

    /// Like [`tagged`](FutureExt::tagged), with the tag that is current now.
    fn in_current_tag(self) -> Tagged<Self> {
        Tagged::new(self, Tag::current())
    }

    /// Like [`tagged`](FutureExt::tagged), but the future is dropped, and gives `Err`, if a hard limit
    /// on `tag` is passed before or after a poll. That includes the last poll, whose output is dropped.
    ///
    /// Reclaimers under the limit go first. If the limit is an ancestor's or the process's, the futures
    /// whose tags hold most end, as few as bring the figure under it, and are woken for that. If ending
    /// all of them would not, only those that go on growing end.
    ///
    /// ```
    /// # #[global_allocator] static ALLOC: nmt::Nmt = nmt::Nmt::new();
    /// use nmt::FutureExt;
    ///
    /// let query = nmt::Tag::named("queries")?.transient("query")?;
    /// query.set_budget(nmt::Budget::unlimited().hard(1 << 20));
    /// let runaway = async {
    ///     let mut batches = Vec::new();
    ///     while batches.len() < 1000 {
    ///         batches.push(vec![0u8; 256 << 10]);
    ///         tokio::task::yield_now().await;
    ///     }
    /// };
    /// let overrun = tokio::runtime::Runtime::new()?.block_on(runaway.limited(&query)).unwrap_err();
    /// assert_eq!(overrun.tag, Some(query));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    fn limited(self, tag: &Tag) -> Limited<Self> {
        Limited::new(self, tag)
    }
}

impl<F: Future> FutureExt for F {}
