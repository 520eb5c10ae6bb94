//! The root: what another process looks for, to read this one's figures. docs/outside.md specifies it.
//!
//! It has no symbol and no section of its own. It lies among the program's writable statics, which
//! neither `strip` nor a core dump leaves out, and is found by its first bytes.

#![allow(unsafe_code)]

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use nmt_model::layout::{Header, MAGIC, VERSION};

use crate::tracker::{self, Key, Layout};
use crate::{heap, os};

#[repr(C)]
struct Root {
    header: Header,
    layout: Layout,
}

#[cfg(feature = "sampling")]
const PROFILE: Layout = crate::profile::collect::LAYOUT;
#[cfg(not(feature = "sampling"))]
const PROFILE: Layout = Layout::EMPTY;

static ROOT: Root = Root {
    header: Header {
        magic: MAGIC,
        address: AtomicUsize::new(0),
        version: VERSION,
        entries: Key::COUNT as u32,
        release: {
            let (mut release, text) = ([0; 32], env!("CARGO_PKG_VERSION").as_bytes());
            release.split_at_mut(text.len()).0.copy_from_slice(text);
            release
        },
    },
    layout: if os::NATIVE {
        tracker::LAYOUT.and(heap::LAYOUT).and(PROFILE)
    } else {
        tracker::LAYOUT
    },
};

/// Its store keeps the linker from dropping the root. It also makes the root's page the process's
/// own, so that a core has it, and a search can pass over all pages that are not in memory.
// SAFETY: the loader calls each entry of this section as a C function, and ignores that this one
// takes none of its arguments.
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[used]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn sign() {
        // No thread of this process reads it.
        ROOT.header.address.store((&raw const ROOT).expose_provenance(), Relaxed);
    }
    sign
};
