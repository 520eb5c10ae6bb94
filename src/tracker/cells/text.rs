//! Names in metadata, counted and recycled.

#![allow(unsafe_code)]

use crate::os::atomic::AtomicU32;
use crate::os::atomic::Ordering::{AcqRel, Acquire, Release};
use crate::os::{self, Extent, Link, Lock, Solo};
use std::mem::ManuallyDrop;

/// Lists of unused texts, by the base-2 logarithm of their capacity. No other lock is taken under
/// this one.
pub(in crate::tracker) static SPARE: Lock<[Option<&'static Text>; 14]> = Lock::new([None; 14]);

/// A string with a NUL after it. It does not change while it has references.
pub(crate) struct Text {
    buffer: Extent,
    len: Solo<u32>,
    references: AtomicU32,
    next: Link<Text>,
}

impl Text {
    pub(crate) const MAX_LEN: usize = 4096;

    /// An unused text that keeps its strings in `buffer`.
    pub(in crate::tracker) fn blank(buffer: &'static mut [u8]) -> Text {
        Text {
            buffer: Extent::at(buffer.as_mut_ptr().expose_provenance(), buffer.len()),
            len: Solo::<u32>::new(0),
            references: AtomicU32::new(0),
            next: Link::none(),
        }
    }

    /// Another reference. It aborts if the text has none.
    pub(crate) fn share(&'static self) -> SharedText {
        // `Acquire` pairs with the store in `SharedText::join`, which follows the last write.
        if self.references.fetch_add(1, Acquire) == 0 {
            os::die(format_args!("internal error: a name was used after its release"));
        }
        SharedText(self)
    }

    /// The string's address, for a tracer.
    #[cfg(all(feature = "usdt", target_os = "linux", not(loom)))]
    pub(in crate::tracker) fn as_ptr(&self) -> *const u8 {
        self.buffer.as_ptr()
    }

    /// # Safety
    /// The text has a reference for as long as the result is used.
    pub(in crate::tracker) unsafe fn as_str_unchecked(&self) -> &str {
        // SAFETY: `SharedText::join` wrote that many bytes of whole strings into the buffer, and
        // writes there again only after the last reference has gone.
        unsafe {
            let bytes = std::slice::from_raw_parts(self.buffer.as_ptr(), self.len.get() as usize);
            str::from_utf8_unchecked(bytes)
        }
    }
}

super::layout! {
    .with(Key::TextStart, offset_of!(Text, buffer) + offset_of!(Extent, start))
    .with(Key::TextLen, offset_of!(Text, len))
}

/// A reference to a [`Text`].
pub(crate) struct SharedText(&'static Text);

impl SharedText {
    /// Joins `parts` in a spare text, or else in a blank one of the capacity that `make` is given.
    pub(in crate::tracker) fn join(
        parts: &[&str],
        make: impl FnOnce(usize) -> Option<&'static mut Text>,
    ) -> Option<SharedText> {
        let len: usize = parts.iter().map(|part| part.len()).sum();
        let capacity = (len + 1).next_power_of_two().max(16);
        let spare = {
            let mut lists = SPARE.lock();
            let list = lists.get_mut(capacity.ilog2() as usize)?;
            list.take().inspect(|text| *list = text.next.get())
        };
        let text = spare.or_else(|| Some(make(capacity)?))?;
        if text.buffer.len() != capacity {
            os::die(format_args!("internal error: a name does not fit its place"));
        }
        // SAFETY: the buffer is this text's own and has that length. The text is new or was spare, so
        // it has no reference through which to be read, and no other call was given it.
        let buffer = unsafe { std::slice::from_raw_parts_mut(text.buffer.as_ptr(), capacity) };
        let bytes = parts.iter().flat_map(|part| part.bytes()).chain([0]);
        buffer.iter_mut().zip(bytes).for_each(|(place, byte)| *place = byte);
        text.len.set(len as u32);
        // Pairs with the `fetch_add` in `Text::share`.
        text.references.store(1, Release);
        Some(SharedText(text))
    }

    pub(crate) fn as_str(&self) -> &str {
        // SAFETY: `self` is a reference, and the result borrows it.
        unsafe { self.0.as_str_unchecked() }
    }

    /// Keeps the string for ever.
    #[cfg(feature = "sampling")]
    pub(crate) fn leak(self) -> &'static str {
        // SAFETY: the reference is never dropped.
        unsafe { self.into_raw().as_str_unchecked() }
    }

    /// Leaves the reference with the text, for a record that cannot run a destructor.
    pub(in crate::tracker) fn into_raw(self) -> &'static Text {
        ManuallyDrop::new(self).0
    }

    /// # Safety
    /// `text` came from [`SharedText::into_raw`], and that reference is taken back only once.
    pub(in crate::tracker) unsafe fn from_raw(text: &'static Text) -> SharedText {
        SharedText(text)
    }
}

impl Drop for SharedText {
    fn drop(&mut self) {
        // `AcqRel` pairs with itself: every holder's reads come before the text is spare.
        if self.0.references.fetch_sub(1, AcqRel) == 1 {
            let list = &mut SPARE.lock()[self.0.buffer.len().ilog2() as usize];
            self.0.next.set(list.replace(self.0));
        }
    }
}
