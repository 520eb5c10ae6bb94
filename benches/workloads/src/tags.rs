//! How a workload switches tags without knowing the allocator.

/// How many tags a tagged workload rotates through.
pub const TAG_COUNT: usize = 16;

/// One thread's handles on a contender's tags. Each thread makes its own.
pub trait Tags: Default + 'static {
    /// Runs `work` under tag number `turn % TAG_COUNT`.
    fn scope<R>(&mut self, turn: usize, work: impl FnOnce() -> R) -> R;

    /// Runs `work` under a tag that is opened for it and closed after it, if there are such tags.
    #[inline]
    fn transient<R>(&mut self, work: impl FnOnce() -> R) -> R {
        work()
    }
}

/// The tags of an allocator that has none.
#[derive(Default)]
pub struct NoTags;

impl Tags for NoTags {
    #[inline]
    fn scope<R>(&mut self, _turn: usize, work: impl FnOnce() -> R) -> R {
        work()
    }
}

/// Takes `turns` steps, each under the next tag, and sums what they return.
///
/// This is compiled into each contender, so `step` should only call an `#[inline(never)]` function.
pub(crate) fn rotate<T: Tags>(turns: usize, mut step: impl FnMut() -> u64) -> u64 {
    let mut tags = T::default();
    (0..turns).map(|turn| tags.scope(turn, &mut step)).sum()
}
