//! When visitors come, and what they ask.

use std::f64::consts::PI;
use std::time::Duration;

use fastrand::Rng;

/// The seconds from one tide to the next. Visitors crowd in during the first third, the last of
/// them leave during the second, and the third is nearly idle.
pub const TIDE: f64 = 24.0;
pub const TIDES: usize = 5;

/// A pattern of load.
#[derive(Clone, Copy, PartialEq)]
pub enum Plan {
    /// Each request follows as soon as the last on its connection is answered.
    Flood,
    /// 2,000 visitors a second, which makes up to 6,000 requests.
    Steady,
    /// From 20 visitors a second to 1,000 and back, again and again.
    Tides,
}

/// What a visitor does with their cart, in this order.
#[derive(Clone, Copy)]
pub enum Step {
    Put,
    Get,
    Delete,
}

pub struct Request {
    pub due: Duration,
    pub visitor: usize,
    pub step: Step,
}

impl Plan {
    pub const ALL: [Plan; 3] = [Plan::Flood, Plan::Steady, Plan::Tides];

    pub fn name(self) -> &'static str {
        match self {
            Plan::Flood => "flood",
            Plan::Steady => "steady",
            Plan::Tides => "tides",
        }
    }

    /// All its requests, in the order in which they are due.
    pub fn requests(self) -> Vec<Request> {
        let (length, longest_stay) = match self {
            Plan::Flood => (5.0, 2.0),
            Plan::Steady => (3.0, 2.0),
            Plan::Tides => (TIDE * TIDES as f64, TIDE / 3.0),
        };
        let mut rng = Rng::with_seed(6);
        let (mut requests, mut now, mut visitor) = (Vec::new(), 0.0, 0);
        while now < length {
            // One cart in a hundred outlasts its tide, and pins the memory around it.
            let stay = if rng.u32(..100) == 0 { TIDE } else { longest_stay * rng.f64() };
            for (step, share) in [(Step::Put, 0.0), (Step::Get, 0.5), (Step::Delete, 1.0)] {
                let due = now + share * stay;
                if due < length {
                    requests.push(Request { due: Duration::from_secs_f64(due), visitor, step });
                }
            }
            now += 2.0 * rng.f64() / self.visitors_per_second(now);
            visitor += 1;
        }
        requests.sort_by_key(|request| request.due);
        requests
    }

    fn visitors_per_second(self, now: f64) -> f64 {
        match self {
            Plan::Flood | Plan::Steady => 2_000.0,
            Plan::Tides => 20.0 + 980.0 * (PI * (3.0 * (now % TIDE) / TIDE).min(1.0)).sin(),
        }
    }
}
