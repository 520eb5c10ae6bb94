//! `libnmt_preload.so`: nmt's `malloc` family, and the functions behind `nmt.h`.
//!
//! It names no global allocator, so its own blocks come from whichever `malloc` the process has. That
//! is how nmt notices when a program's own `malloc` has precedence, and then ignores its variables.

#![cfg(target_os = "linux")]

#[cfg(target_arch = "x86_64")]
mod tls;

use nmt::{Entered, ErrorKind, Tag};
use std::ffi::{CStr, c_char, c_int};
use std::fs::File;
use std::io::Write;
use std::mem::{ManuallyDrop, transmute};
use std::os::fd::FromRawFd;

static UNTAGGED: Tag = Tag::new("untagged");

/// `nmt_scope`: an [`Entered`], or zeroes.
#[repr(C)]
#[derive(Default, PartialEq)]
struct Scope([usize; 2]);

fn set_errno(code: c_int) {
    // SAFETY: it is the calling thread's.
    unsafe { *libc::__errno_location() = code };
}

/// # Safety
/// `name` is null or a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn nmt_preload_tag_new(name: *const c_char) -> Option<Box<Tag>> {
    // SAFETY: it is not null, so it is a C string.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_str().ok());
    // The handle is not a part of what the caller's tag holds.
    let made = UNTAGGED.scope(|| match Tag::named(name.flatten().unwrap_or_default()) {
        Ok(tag) => Ok(Box::new(tag)),
        Err(error) if matches!(error.kind(), ErrorKind::InvalidName | ErrorKind::ReservedTag) => {
            Err(libc::EINVAL)
        }
        Err(_) => Err(libc::ENOMEM),
    });
    made.map_err(set_errno).ok()
}

#[unsafe(no_mangle)]
extern "C" fn nmt_preload_tag_free(tag: Option<Box<Tag>>) {
    drop(tag);
}

#[unsafe(no_mangle)]
extern "C" fn nmt_preload_live_bytes(tag: Option<&Tag>) -> u64 {
    tag.map_or(0, |tag| tag.usage().live_bytes)
}

#[unsafe(no_mangle)]
extern "C" fn nmt_preload_enter(tag: Option<&Tag>) -> Scope {
    // SAFETY: a guard is a pointer that is never null and a number, so it has no padding.
    tag.map_or_else(Scope::default, |tag| unsafe { transmute::<Entered, Scope>(tag.enter()) })
}

/// # Safety
/// `scope` came from [`nmt_preload_enter`] on this thread, and no copy of it is left again.
#[unsafe(no_mangle)]
unsafe extern "C" fn nmt_preload_leave(scope: Option<&mut Scope>) {
    if let Some(scope) = scope.map(std::mem::take).filter(|scope| *scope != Scope::default()) {
        // SAFETY: it is not zeroes, so it is a guard of this thread's, and zeroes took its place.
        drop(unsafe { transmute::<Scope, Entered>(scope) });
    }
}

/// # Safety
/// The caller may write to `descriptor`.
#[unsafe(no_mangle)]
unsafe extern "C" fn nmt_preload_print_report(descriptor: c_int) -> c_int {
    if descriptor < 0 {
        set_errno(libc::EBADF);
        return -1;
    }
    // SAFETY: it is only written to, and never closed.
    let mut file = ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) });
    let written = UNTAGGED.scope(|| file.write_all(format!("{}\n", nmt::report()).as_bytes()));
    written.map_err(|error| set_errno(error.raw_os_error().unwrap_or(libc::EIO))).map_or(-1, |()| 0)
}
