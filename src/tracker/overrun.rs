//! A limit that is passed, how that is put in words, and each thread's latest refusal.

use std::cell::Cell;
use std::fmt;

use nmt_model::text::Bytes;

use super::nodes::Limit;
use super::tags::{Tag, WeakTag};
use crate::os;

/// A limit that is passed, or that a request would have passed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Overrun {
    /// Whose limit it is. `None` is the process.
    pub tag: Option<Tag>,
    /// Which of its limits.
    pub limit: Limit,
    /// Where the limit is.
    pub limit_bytes: u64,
    /// What was charged, without a request that was refused.
    pub charged_bytes: u64,
}

impl fmt::Display for Overrun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.tag {
            Some(tag) => write!(f, "`{tag}`")?,
            None => f.write_str("the process")?,
        }
        let (charged, limit) = (Bytes(self.charged_bytes), Bytes(self.limit_bytes));
        write!(f, " holds {charged}, and its {} limit is {limit}", self.limit.name())?;
        let rounded = |bytes: Bytes| bytes.scaled(bytes.power(), 1);
        let gap = Bytes(charged.0.abs_diff(limit.0));
        // Two sizes that are rounded to the same text would not show which is the larger.
        if gap.0 > 0 && rounded(charged).as_str() == rounded(limit).as_str() {
            let side = if charged.0 > limit.0 { "over" } else { "left" };
            write!(f, " ({gap} {side})")?;
        }
        Ok(())
    }
}

impl std::error::Error for Overrun {}

/// A request that a hard limit refused. It keeps no tag open, and has no destructor.
#[derive(Clone, Copy)]
pub(crate) struct Refusal {
    tag: Option<WeakTag>,
    limit_bytes: u64,
    charged_bytes: u64,
    /// How many more bytes were asked for.
    pub asked: u64,
}

os::thread_local! {
    static LATEST: Cell<Option<Refusal>> = const { Cell::new(None) };
}

impl Refusal {
    pub(super) fn new(why: &Overrun, asked: u64) -> Refusal {
        let Overrun { limit_bytes, charged_bytes, .. } = *why;
        Refusal { tag: why.tag.as_ref().map(WeakTag::new), limit_bytes, charged_bytes, asked }
    }

    /// The calling thread's. It is `None` if the system has refused a call since.
    // Not inlined, since a coroutine's next call may be on another thread.
    #[inline(never)]
    pub(crate) fn latest() -> Option<Refusal> {
        LATEST.with(Cell::get)
    }

    #[inline(never)]
    pub(crate) fn set_latest(refusal: Option<Refusal>) {
        LATEST.with(|latest| latest.set(refusal));
    }

    /// `None` if the limit has ended with its tag. It may take the registry's lock.
    pub(crate) fn overrun(self) -> Option<Overrun> {
        let Refusal { limit_bytes, charged_bytes, .. } = self;
        let tag = match self.tag {
            Some(tag) => Some(tag.upgrade()?),
            None => None,
        };
        Some(Overrun { tag, limit: Limit::Hard, limit_bytes, charged_bytes })
    }
}
