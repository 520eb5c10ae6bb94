//! What DataFusion believes that a query holds.

use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryPool, MemoryReservation, UnboundedMemoryPool};
use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// DataFusion's default pool, and the most that was ever reserved in it.
#[derive(Debug, Default)]
pub struct PeakPool {
    pool: UnboundedMemoryPool,
    peak: AtomicU64,
}

impl PeakPool {
    pub fn peak(&self) -> u64 {
        self.peak.load(Relaxed)
    }
}

impl MemoryPool for PeakPool {
    fn name(&self) -> &str {
        "peak"
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.pool.grow(reservation, bytes);
        self.peak.fetch_max(self.pool.reserved() as u64, Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        self.grow(reservation, bytes);
        Ok(())
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.pool.shrink(reservation, bytes);
    }

    fn reserved(&self) -> usize {
        self.pool.reserved()
    }
}

impl fmt::Display for PeakPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, at most {} bytes", self.pool, self.peak())
    }
}
