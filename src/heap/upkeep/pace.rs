//! How often a thread looks at the clock, and how much time decay may take. This is policy alone.

use std::time::Duration;

/// A thread that has been away for this long is not busy, and can afford slow calls.
const PAUSE_MS: u32 = 16;
/// A burst of 10 KiB must make enough slow calls to spend all the savings.
const LEAST_CREDIT: u32 = 1 << 7;
const MOST_CREDIT: u32 = 1 << 16;

/// One call spends about this long on decay.
pub(super) const STEP: Duration = Duration::from_micros(400);
/// Decay takes at most this share of one core.
const SHARE: u32 = 4;
/// A thread that works in rare bursts may spend this much of its saved time in one of them.
const SAVINGS: Duration = Duration::from_millis(16);

/// The bytes that a thread may allocate before its next slow call, given its last credit and the time
/// since then. Only slow calls do decay, so a thread that allocates little must make them sooner.
pub(super) fn next_credit(last: u32, elapsed_ms: u32, has_decayed: bool) -> u32 {
    if elapsed_ms >= PAUSE_MS {
        LEAST_CREDIT
    } else {
        (if has_decayed { last } else { 2 * last }).clamp(LEAST_CREDIT, MOST_CREDIT)
    }
}

/// The time from which decay may go on, after a step that ran from `start` to `end` and was allowed
/// from `allowed`.
pub(super) fn next_step(allowed: Duration, start: Duration, end: Duration) -> Duration {
    // A thread that was preempted has not worked for all that time.
    let spent = end.saturating_sub(start).min(4 * STEP);
    allowed.max(start.saturating_sub(SAVINGS * SHARE)) + spent * SHARE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_thread_soon_has_all_its_credit_and_a_slow_one_looks_in_each_burst() {
        let mut credit = next_credit(MOST_CREDIT, PAUSE_MS, false);
        assert_eq!((credit, next_credit(credit, 0, true)), (1 << 7, 1 << 7));
        (0..9).for_each(|_| credit = next_credit(credit, 0, false));
        assert_eq!((credit, next_credit(credit, 0, true)), (MOST_CREDIT, MOST_CREDIT));
    }

    #[test]
    fn decay_takes_a_quarter_of_the_time_and_saves_up_only_a_little() {
        let start = Duration::from_secs(1000);
        let (mut now, mut allowed, mut spent, mut burst) =
            (start, Duration::ZERO, Duration::ZERO, None);
        while now < start + Duration::from_secs(4) {
            if now >= allowed {
                (allowed, spent) = (next_step(allowed, now, now + STEP), spent + STEP);
            } else {
                burst = burst.or(Some(spent));
            }
            now += STEP;
        }
        assert!((1000..1020).contains(&spent.as_millis()), "{spent:?}");
        assert!((SAVINGS..2 * SAVINGS).contains(&burst.unwrap()), "{burst:?}");
    }
}
