//! A limit that is passed, and how that is put in words.

use super::nodes::Limit;
use super::tags::Tag;
use crate::os::units::Bytes;
use std::fmt;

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
