//! The allocators, each of which is a binary of the same name.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contender {
    Mimalloc,
    Nmt,
    Glibc,
    Snmalloc,
    Jemalloc,
    Tracking,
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

    pub fn name(self) -> &'static str {
        match self {
            Contender::Mimalloc => "mimalloc",
            Contender::Nmt => "nmt",
            Contender::Glibc => "glibc",
            Contender::Snmalloc => "snmalloc",
            Contender::Jemalloc => "jemalloc",
            Contender::Tracking => "tracking",
            Contender::NmtBudget => "nmt-budget",
            Contender::NmtProfileStopped => "nmt-profile-stopped",
            Contender::NmtProfileRunning => "nmt-profile-running",
            Contender::Other(path) => path,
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
