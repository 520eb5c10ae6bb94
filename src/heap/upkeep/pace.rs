//! How often a thread looks at the clock, and how much time decay may take. This is policy alone.

use std::time::Duration;

/// A thread that has been away for this long is not busy, and can afford slow calls.
const PAUSE_MS: u32 = 16;
/// A burst of a few KiB must make a slow call.
const LEAST_CREDIT: u32 = 1 << 9;
const MOST_CREDIT: u32 = crate::tracker::MAX_LAG as u32;

/// One call spends about this long on decay.
pub(super) const STEP: Duration = Duration::from_micros(500);
/// Decay takes at most this share of one core. Time that it has not used is not saved, so a short
/// request meets one step at most.
const SHARE: u32 = 4;

/// The bytes that a thread may allocate before its next slow call, given its last credit and the time
/// since then. Only slow calls do decay, so a thread that allocates little must make them sooner.
pub(super) fn next_credit(last: u32, elapsed_ms: u32, has_decayed: bool) -> u32 {
    if elapsed_ms >= PAUSE_MS {
        LEAST_CREDIT
    } else {
        (if has_decayed { last } else { 2 * last }).clamp(LEAST_CREDIT, MOST_CREDIT)
    }
}

/// The time from which decay may go on, after a step that ran from `start` to `end`.
pub(super) fn next_step(start: Duration, end: Duration) -> Duration {
    // A thread that was preempted has not worked for all that time.
    end + end.saturating_sub(start).min(4 * STEP) * (SHARE - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_thread_soon_has_all_its_credit_and_a_slow_one_looks_in_each_burst() {
        let mut credit = next_credit(MOST_CREDIT, PAUSE_MS, false);
        assert_eq!((credit, next_credit(credit, 0, true)), (LEAST_CREDIT, LEAST_CREDIT));
        (0..9).for_each(|_| credit = next_credit(credit, 0, false));
        assert_eq!((credit, next_credit(credit, 0, true)), (MOST_CREDIT, MOST_CREDIT));
    }

    #[test]
    fn decay_takes_a_quarter_of_the_time_and_never_two_steps_in_a_row() {
        let start = Duration::from_secs(1000);
        let (mut allowed, mut spent) = (Duration::ZERO, Duration::ZERO);
        for now in (0..8000)
            .map(|turn| start + STEP * turn)
            .filter(|now| *now < start + Duration::from_secs(4))
        {
            if now >= allowed {
                (allowed, spent) = (next_step(now, now + STEP), spent + STEP);
                assert!(allowed > now + 2 * STEP);
            }
        }
        assert_eq!(spent.as_millis(), 1000);
    }
}
