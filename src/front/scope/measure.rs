//! What one closure allocates, for tests.

use super::entered::{Fence, is_global};
use crate::heap::{Meter, thread};
use crate::os;

/// What [`measure`] found. Every figure is exact, in the sizes that were asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Measurement {
    /// Blocks allocated. A realloc counts as one.
    pub allocations: u64,
    /// Their bytes. A realloc counts its whole new size.
    pub allocated_bytes: u64,
    /// The most by which the bytes allocated were ahead of the bytes freed.
    pub peak_bytes: u64,
    /// Bytes allocated less bytes freed. It is negative if older blocks were freed.
    pub net_bytes: i64,
    /// Blocks allocated less blocks freed.
    pub net_blocks: i64,
}

/// Runs `f`, and counts what it allocates and frees on the calling thread, under any tag.
///
/// Other threads do not disturb it, and measurements nest. Allocation is slower meanwhile.
///
/// ```
/// # #[global_allocator] static ALLOC: nmt::Nmt = nmt::Nmt::new();
/// let (_text, cost) = nmt::measure(|| String::from("hello"));
/// assert_eq!((cost.allocations, cost.net_bytes), (1, 5));
/// ```
///
/// # Panics
/// If [`Nmt`](crate::Nmt) is not the global allocator: zeroes would pass for a result.
pub fn measure<R>(f: impl FnOnce() -> R) -> (R, Measurement) {
    struct Running<'a> {
        thread: u64,
        outer: Option<Meter>,
        result: &'a mut Meter,
    }
    impl Drop for Running<'_> {
        fn drop(&mut self) {
            // If a coroutine has moved to another thread, the meter there is not this call's.
            if self.thread == os::thread_id() {
                *self.result = swap_meter(None).unwrap_or_default();
                swap_meter(self.outer.map(|outer| outer.followed_by(*self.result)));
            }
        }
    }
    assert!(is_global(), "nmt::measure needs nmt::Nmt as the #[global_allocator]");
    let mut meter = Meter::default();
    let running =
        Running { thread: os::thread_id(), outer: swap_meter(Some(meter)), result: &mut meter };
    let fence = Fence::new();
    let value = f();
    drop((fence, running));
    let measurement = Measurement {
        allocations: meter.allocations,
        allocated_bytes: meter.allocated_bytes,
        peak_bytes: meter.peak_bytes as u64,
        net_bytes: meter.live_bytes,
        net_blocks: meter.live_blocks,
    };
    (value, measurement)
}

// Not inlined, since a coroutine's next call may be on another thread.
#[inline(never)]
fn swap_meter(meter: Option<Meter>) -> Option<Meter> {
    thread().swap_meter(meter)
}
