//! The list of symbol files that gdb reads, and the function on which it keeps a breakpoint.
//!
//! A program has one such list, which LLVM and wasmtime change under locks of their own. Both insert
//! only at its head, and unlink only their own entries. So nmt puts an *anchor* in the empty list for
//! good, and keeps its entries after that. The others then write to nothing of nmt's but the anchor's
//! `previous`, and nmt touches nothing of theirs.

#![allow(unsafe_code)]

use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, AtomicU32};

// Both symbols are weak, so that they give way to another runtime's. Stable Rust can say that only
// in assembly, which also keeps link-time optimisation from making them local, where gdb would not look.
std::arch::global_asm!(
    ".pushsection .data.nmt_jit_descriptor, \"aw\"",
    ".weak __jit_debug_descriptor",
    ".type __jit_debug_descriptor, %object",
    ".size __jit_debug_descriptor, 24",
    ".balign 8",
    "__jit_debug_descriptor: .4byte 1, 0",
    ".8byte 0, 0",
    ".popsection",
    ".pushsection .text.nmt_jit_register, \"ax\"",
    ".weak __jit_debug_register_code",
    ".type __jit_debug_register_code, %function",
    ".balign 4",
    "__jit_debug_register_code: ret",
    ".size __jit_debug_register_code, . - __jit_debug_register_code",
    ".popsection",
);

// SAFETY: these are the types in gdb's manual, which every definition follows.
unsafe extern "C" {
    safe static __jit_debug_descriptor: Descriptor;
    safe fn __jit_debug_register_code();
}

// gdb can stop the process, or a core be dumped, at any instruction. So every store here is `SeqCst`,
// and the chain of `next` is whole after each.
#[repr(C)]
struct Descriptor {
    version: u32,
    action: AtomicU32,
    relevant: AtomicPtr<Entry>,
    first: AtomicPtr<Entry>,
}

enum Action {
    Register = 1,
    Unregister = 2,
}

#[repr(C)]
struct Entry {
    next: AtomicPtr<Entry>,
    previous: AtomicPtr<Entry>,
    /// With `file_len`, a `Box<[u8]>` that the entry owns.
    file_start: *mut u8,
    file_len: usize,
}

impl Entry {
    fn leak(file: Box<[u8]>) -> NonNull<Entry> {
        let [next, previous] = Default::default();
        let (file_len, file_start) = (file.len(), Box::into_raw(file).cast());
        Box::leak(Box::new(Entry { next, previous, file_start, file_len })).into()
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        // SAFETY: these are the parts of the box that `leak` was given.
        drop(unsafe {
            Box::from_raw(ptr::slice_from_raw_parts_mut(self.file_start, self.file_len))
        });
    }
}

fn tell_gdb(action: Action, entry: NonNull<Entry>) {
    __jit_debug_descriptor.relevant.store(entry.as_ptr(), SeqCst);
    __jit_debug_descriptor.action.store(action as u32, SeqCst);
    __jit_debug_register_code();
}

/// Null until the anchor is in the list.
static ANCHOR: AtomicPtr<Entry> = AtomicPtr::new(ptr::null_mut());

/// The entries after the anchor that one subscriber has made, by the start of their code.
pub(super) struct List {
    anchor: NonNull<Entry>,
    entries: std::collections::HashMap<usize, NonNull<Entry>>,
}

// SAFETY: the list owns its entries, and the anchor's fields that change are atomic.
unsafe impl Send for List {}

impl List {
    /// `None` if another runtime has entries in the list, and nmt has no anchor in it yet.
    ///
    /// # Safety
    /// No other `List` is used or dropped while this one lives.
    pub(super) unsafe fn open(empty_file: Box<[u8]>) -> Option<List> {
        let anchor = NonNull::new(ANCHOR.load(SeqCst)).or_else(|| {
            let anchor = Entry::leak(empty_file);
            let head = &__jit_debug_descriptor.first;
            if head.compare_exchange(ptr::null_mut(), anchor.as_ptr(), SeqCst, SeqCst).is_err() {
                // SAFETY: it was leaked just above, and has not been published.
                drop(unsafe { Box::from_raw(anchor.as_ptr()) });
                return None;
            }
            ANCHOR.store(anchor.as_ptr(), SeqCst);
            tell_gdb(Action::Register, anchor);
            Some(anchor)
        })?;
        // In the child of a fork, the parent's entries are still here, and nothing would remove them.
        // SAFETY: the anchor is never freed.
        unsafe { anchor.as_ref() }.next.store(ptr::null_mut(), SeqCst);
        Some(List { anchor, entries: Default::default() })
    }

    pub(super) fn insert(&mut self, start: usize, file: Box<[u8]>) {
        self.remove(start);
        let entry = Entry::leak(file);
        self.entries.insert(start, entry);
        // SAFETY: the anchor is never freed, and what follows it is in `entries` until it is unlinked.
        unsafe {
            let next = self.anchor.as_ref().next.load(SeqCst);
            entry.as_ref().next.store(next, SeqCst);
            entry.as_ref().previous.store(self.anchor.as_ptr(), SeqCst);
            next.as_ref().inspect(|next| next.previous.store(entry.as_ptr(), SeqCst));
            self.anchor.as_ref().next.store(entry.as_ptr(), SeqCst);
        }
        tell_gdb(Action::Register, entry);
    }

    pub(super) fn remove(&mut self, start: usize) {
        if let Some(entry) = self.entries.remove(&start) {
            // SAFETY: it has just left `entries`.
            unsafe { unlink(entry) };
        }
    }
}

impl Drop for List {
    fn drop(&mut self) {
        // SAFETY: each has just left `entries`.
        self.entries.drain().for_each(|(_, entry)| unsafe { unlink(entry) });
    }
}

/// # Safety
/// `List::insert` linked the entry, and that list has given it up to the caller.
unsafe fn unlink(entry: NonNull<Entry>) {
    // SAFETY: its neighbours are the anchor or that list's entries, since others insert only before
    // the anchor. Once they skip it, and gdb has been told, nothing refers to it.
    unsafe {
        let (next, previous) =
            (entry.as_ref().next.load(SeqCst), entry.as_ref().previous.load(SeqCst));
        (*previous).next.store(next, SeqCst);
        next.as_ref().inspect(|next| next.previous.store(previous, SeqCst));
        tell_gdb(Action::Unregister, entry);
        drop(Box::from_raw(entry.as_ptr()));
    }
}
