//! The allocators, each of which is a binary.

use crate::cargo::Suite;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contender {
    Mimalloc,
    Nmt,
    Glibc,
    Snmalloc,
    Jemalloc,
    Tracking,
    /// musl's malloc, in a static binary.
    Musl,
    /// nmt, in a static binary with musl.
    NmtMusl,
    NmtBudget,
    /// nmt, with the heap profiler sampling at its default mean.
    NmtSampling,
    /// nmt with the feature `hardened`. It has only the real programs.
    NmtHardened,
    /// The name of a binary with `peers::Floor`.
    Floor(&'static str),
    /// The path of a binary that is already built, such as nmt at another commit.
    Other(&'static str),
}

impl Contender {
    /// Those in the race, baseline first. The others are for scenarios.
    pub const RACED: [Contender; 6] = [
        Contender::Mimalloc,
        Contender::Nmt,
        Contender::Glibc,
        Contender::Snmalloc,
        Contender::Jemalloc,
        Contender::Tracking,
    ];

    /// Those that race only when they are named. Those with musl need its standard library.
    pub const ON_REQUEST: [Contender; 4] =
        [Contender::NmtSampling, Contender::NmtHardened, Contender::NmtMusl, Contender::Musl];

    pub fn name(self) -> &'static str {
        match self {
            Contender::Mimalloc => "mimalloc",
            Contender::Nmt => "nmt",
            Contender::Glibc => "glibc",
            Contender::Snmalloc => "snmalloc",
            Contender::Jemalloc => "jemalloc",
            Contender::Tracking => "tracking",
            Contender::Musl => "musl",
            Contender::NmtMusl => "nmt-musl",
            Contender::NmtBudget => "nmt-budget",
            Contender::NmtSampling => "nmt-sampling",
            Contender::NmtHardened => "nmt-hardened",
            Contender::Floor(name) | Contender::Other(name) => name,
        }
    }

    /// The name of its binary, and the target if that is not the host.
    pub fn binary(self, suite: Suite) -> (String, Option<String>) {
        let musl = || Some(format!("{}-unknown-linux-musl", std::env::consts::ARCH));
        let (name, target) = match self {
            // That binary uses the malloc of whichever C library it is linked with.
            Contender::Musl => (Contender::Glibc.name(), musl()),
            Contender::NmtMusl => (Contender::Nmt.name(), musl()),
            _ => (self.name(), None),
        };
        match suite {
            Suite::Loops => (name.to_owned(), target),
            Suite::Apps => (format!("apps-{name}"), target),
        }
    }

    /// The cargo features that its binary needs. Contenders with equal features are built together.
    pub fn features(self) -> &'static str {
        match self {
            Contender::Snmalloc | Contender::Jemalloc => "peers/snmalloc,peers/jemalloc",
            Contender::NmtHardened => "contenders/hardened",
            _ => "",
        }
    }
}
