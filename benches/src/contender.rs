//! The allocators, each of which is a binary.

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
    NmtProfileStopped,
    NmtProfileRunning,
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

    /// Those that race only when they are named, since they need another target's standard library.
    pub const ON_REQUEST: [Contender; 2] = [Contender::NmtMusl, Contender::Musl];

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
            Contender::NmtProfileStopped => "nmt-profile-stopped",
            Contender::NmtProfileRunning => "nmt-profile-running",
            Contender::Other(path) => path,
        }
    }

    /// The name of its binary, and the target if that is not the host.
    pub fn binary(self) -> (&'static str, Option<String>) {
        let musl = || Some(format!("{}-unknown-linux-musl", std::env::consts::ARCH));
        match self {
            // That binary uses the malloc of whichever C library it is linked with.
            Contender::Musl => (Contender::Glibc.name(), musl()),
            Contender::NmtMusl => (Contender::Nmt.name(), musl()),
            _ => (self.name(), None),
        }
    }

    /// The cargo features that its binary needs. Contenders with equal features are built together.
    pub fn features(self) -> &'static str {
        match self {
            Contender::Snmalloc | Contender::Jemalloc => "peers/snmalloc,peers/jemalloc",
            Contender::NmtProfileStopped | Contender::NmtProfileRunning => "subject/profile",
            _ => "",
        }
    }
}
