//! Memory that nmt cannot see, declared by the program.

use super::error::Error;
use super::nodes::{Counts, TagId};
use super::tags::{self, Tag};
use super::{budget, space};

/// No machine holds more, and the cap keeps sums of charges from wrapping.
const MAX_BYTES: u64 = 1 << 50;

/// Bytes that count as a tag's `external_bytes` until this is dropped.
///
/// A charge is a handle to its tag, so it keeps a transient one open. It counts at most 1 PiB.
#[derive(Debug)]
#[must_use = "the charge ends when it is dropped"]
pub struct Charge {
    tag: Tag,
    bytes: u64,
}

impl Tag {
    /// Declares memory that is held elsewhere, as a C library may report it. No hard limit refuses
    /// it. For a tag of the `nmt` subtree it counts as `untagged`.
    pub fn charge(&self, bytes: u64) -> Charge {
        let id = self.id();
        let mut charge = Charge::empty(if id.is_nmt() { TagId::UNTAGGED } else { id });
        charge.resize(bytes);
        charge
    }

    /// Like [`Tag::charge`], within the hard limits.
    ///
    /// # Errors
    /// If it would pass a hard limit, or the tag is in the `nmt` subtree.
    pub fn try_charge(&self, bytes: u64) -> Result<Charge, Error> {
        let mut charge = Charge::empty(self.users_node()?.id());
        charge.try_resize(bytes)?;
        Ok(charge)
    }
}

impl Charge {
    fn empty(id: TagId) -> Charge {
        // Earlier records must reach the peaks first.
        space::catch_up();
        Charge { tag: Tag::of(id), bytes: 0 }
    }

    /// The size of the charge.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Changes the size. No hard limit refuses it.
    pub fn resize(&mut self, bytes: u64) {
        if bytes > self.bytes {
            budget::enforce_fatal(self.tag.node(), bytes - self.bytes, 0);
        }
        self.set(bytes);
    }

    /// Changes the size, within the hard limits.
    ///
    /// # Errors
    /// If the growth would pass a hard limit. The charge then stays as it was.
    pub fn try_resize(&mut self, bytes: u64) -> Result<(), Error> {
        let growth = bytes.saturating_sub(self.bytes);
        let _claim = (growth > 0)
            .then(|| budget::claim(self.tag.node(), growth, 0))
            .transpose()
            .map_err(|overrun| Error::over_budget(growth, overrun))?;
        self.set(bytes);
        Ok(())
    }

    fn set(&mut self, bytes: u64) {
        let bytes = bytes.min(MAX_BYTES);
        let external = bytes.wrapping_sub(self.bytes);
        tags::apply(self.tag.id(), &Counts { external, ..Counts::ZERO });
        self.bytes = bytes;
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}
