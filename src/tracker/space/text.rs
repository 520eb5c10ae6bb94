//! Names in the metadata arena, counted and recycled.

#![allow(unsafe_code)]

use super::SPACE;
use super::arena::Plot;
use crate::os::atomic::AtomicU32;
use crate::os::atomic::Ordering::Relaxed;
use crate::os::{Errno, Extent, Link, Solo};
use std::alloc::Layout;

/// Unused texts by the logarithm of their capacity. Written under the space lock.
static SPARE: [Link<Text>; 14] = [const { Link::none() }; 14];

/// A string with a NUL after it. It does not change while it has references.
pub(crate) struct Text {
    buffer: Extent,
    len: Solo<u32>,
    references: AtomicU32,
    next: Link<Text>,
}

impl Text {
    pub(crate) const MAX_LEN: usize = 4096;

    /// Joins `parts`. The text has one reference.
    pub(crate) fn new(parts: &[&str]) -> Option<&'static Text> {
        let mut space = SPACE.lock();
        Text::with(parts, |layout| space.take(layout)).ok()
    }

    /// Like `new`, for a caller that holds the space lock.
    pub(super) fn with(
        parts: &[&str],
        mut take: impl FnMut(Layout) -> Result<Plot, Errno>,
    ) -> Result<&'static Text, Errno> {
        let len: usize = parts.iter().map(|part| part.len()).sum();
        let capacity = (len + 1).next_power_of_two().max(16);
        let spare = SPARE.get(capacity.ilog2() as usize).ok_or(Errno::NO_MEMORY)?;
        let text = match spare.pop(|text| &text.next) {
            Some(text) => text,
            None => {
                let bytes = Layout::array::<u8>(capacity).map_err(|_| Errno::NO_MEMORY)?;
                let buffer = Extent::at(take(bytes)?.address(), capacity);
                let (len, references) = (Solo::<u32>::new(0), AtomicU32::new(0));
                take(Layout::new::<Text>())?.put(Text {
                    buffer,
                    len,
                    references,
                    next: Link::none(),
                })
            }
        };
        // SAFETY: the buffer is this text's own, and nobody reads a text without references.
        let buffer = unsafe { std::slice::from_raw_parts_mut(text.buffer.as_ptr(), capacity) };
        let bytes = parts.iter().flat_map(|part| part.bytes()).chain([0]);
        buffer.iter_mut().zip(bytes).for_each(|(place, byte)| *place = byte);
        text.len.set(len as u32);
        // Whatever hands the text to another thread orders this.
        text.references.store(1, Relaxed);
        Ok(text)
    }

    /// The caller has a reference for as long as it uses the result.
    pub(crate) fn as_str(&self) -> &str {
        // SAFETY: `with` wrote that many bytes of whole strings, which stay until the last release.
        unsafe {
            let bytes = std::slice::from_raw_parts(self.buffer.as_ptr(), self.len.get() as usize);
            str::from_utf8_unchecked(bytes)
        }
    }

    /// Another reference, for a caller that has one.
    pub(crate) fn share(&'static self) -> SharedText {
        // The caller's reference already orders this with the recycling.
        self.references.fetch_add(1, Relaxed);
        SharedText(self)
    }

    /// Drops a reference. The caller does not hold the space lock.
    pub(crate) fn release(&'static self) {
        let _space = SPACE.lock();
        self.release_locked();
    }

    /// Drops a reference. The caller holds the space lock.
    pub(super) fn release_locked(&'static self) {
        // Every release is under the space lock, which puts each holder's reads before the next writes.
        if self.references.fetch_sub(1, Relaxed) == 1 {
            SPARE[self.buffer.len().ilog2() as usize].push(self, |text| &text.next);
        }
    }
}

/// A reference to a [`Text`]. It must not be dropped under the space lock, or any later one.
pub(crate) struct SharedText(&'static Text);

impl SharedText {
    pub(crate) fn as_str(&self) -> &str {
        self.0.as_str()
    }
}

impl Drop for SharedText {
    fn drop(&mut self) {
        self.0.release();
    }
}
