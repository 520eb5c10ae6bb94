//! A `Layout` that travels in two registers.

#![allow(unsafe_code)]

use std::alloc::Layout;

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Request {
    size: usize,
    align: usize,
}

impl From<Layout> for Request {
    #[inline(always)]
    fn from(layout: Layout) -> Request {
        Request { size: layout.size(), align: layout.align() }
    }
}

impl Request {
    #[inline(always)]
    pub(super) fn unaligned(self) -> Request {
        Request { align: 1, ..self }
    }

    #[inline(always)]
    pub(super) fn layout(self) -> Layout {
        // SAFETY: the fields are private, and copied from a layout, or else the alignment is one.
        unsafe { Layout::from_size_align_unchecked(self.size, self.align) }
    }
}
