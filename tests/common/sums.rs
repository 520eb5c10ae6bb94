//! What holds in every report.

use nmt::{Report, Usage};

/// Every figure but the peaks.
pub fn additive(it: Usage) -> [u64; 10] {
    [
        it.live_bytes,
        it.live_blocks,
        it.allocated_bytes,
        it.allocations,
        it.reserved_bytes,
        it.committed_bytes,
        it.mapped_reserved_bytes,
        it.mapped_committed_bytes,
        it.external_bytes,
        it.charged_bytes,
    ]
}

/// The rows add up to the total, and no figure has wrapped.
pub fn check(report: &Report) {
    let mut sums = [0; 10];
    for row in report.rows() {
        for (sum, figure) in sums.iter_mut().zip(additive(row.own())) {
            assert!(figure < 1 << 60, "`{}` has wrapped\n{report:#}", row.name());
            *sum += figure;
        }
    }
    assert_eq!(sums, additive(report.total()), "\n{report:#}");
}

/// Also what holds when no call is under way.
pub fn check_at_rest(report: &Report) {
    check(report);
    for row in report.rows() {
        let Usage { live_bytes, committed_bytes, reserved_bytes, .. } = row.own();
        let ordered = live_bytes <= committed_bytes && committed_bytes <= reserved_bytes;
        assert!(ordered, "`{}` is out of order\n{report:#}", row.name());
    }
}
