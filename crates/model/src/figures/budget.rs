//! The limits on a tag or on the process.

const UNLIMITED: u64 = u64::MAX;

/// Limits on the `charged_bytes` of a tag with its descendants, or of the process.
///
/// They act to within 128 KiB for each thread, however many tags it uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget([u64; 3]);

/// The kinds of limit in a [`Budget`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Limit {
    /// See [`Budget::soft`].
    Soft,
    /// See [`Budget::hard`].
    Hard,
    /// See [`Budget::fatal`].
    Fatal,
}

impl Limit {
    #[doc(hidden)]
    pub const ALL: [Limit; 3] = [Limit::Soft, Limit::Hard, Limit::Fatal];

    #[doc(hidden)]
    pub fn name(self) -> &'static str {
        ["soft", "hard", "fatal"][self as usize]
    }
}

impl Budget {
    /// No limit of any kind.
    pub const fn unlimited() -> Budget {
        Budget([UNLIMITED; 3])
    }

    /// Past `bytes`, `Tag::over_budget` is true, and reclaimers are called.
    pub const fn soft(self, bytes: u64) -> Budget {
        self.with(Limit::Soft, bytes)
    }

    /// Also refuses the callers that can take a refusal: allocations inside
    /// `fallible`, `Region::commit` and
    /// `Tag::try_charge`.
    pub const fn hard(self, bytes: u64) -> Budget {
        self.with(Limit::Hard, bytes)
    }

    /// Past `bytes`, prints the largest holders and aborts the process.
    pub const fn fatal(self, bytes: u64) -> Budget {
        self.with(Limit::Fatal, bytes)
    }

    /// The limit of that kind, if there is one.
    pub const fn limit(&self, kind: Limit) -> Option<u64> {
        match self.0[kind as usize] {
            UNLIMITED => None,
            bytes => Some(bytes),
        }
    }

    /// The soft, the hard and the fatal limit.
    #[doc(hidden)]
    pub fn limits(&self) -> [Option<u64>; 3] {
        Limit::ALL.map(|kind| self.limit(kind))
    }

    #[doc(hidden)]
    pub const fn with(mut self, kind: Limit, bytes: u64) -> Budget {
        self.0[kind as usize] = bytes;
        self
    }
}

impl Default for Budget {
    fn default() -> Budget {
        Budget::unlimited()
    }
}
