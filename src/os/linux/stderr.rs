//! Writing to the standard error stream that the process started with, and to nothing else.
//!
//! A program may close descriptor 2, and the next file that it opens gets that number. So each write
//! first checks which file the number leads to.

#![allow(unsafe_code)]

use super::direct::{self, keeping_errno, mask_signals};
use crate::os::Line;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU64};

/// The lowest number for a descriptor that stays open. Programs use the low ones by number.
const HIGH_DESCRIPTOR: RawFd = 256;

/// The stream's device and inode. Only a constructor writes them, at start-up, so accesses are
/// relaxed.
static ORIGINAL: [AtomicU64; 2] = [const { AtomicU64::new(NOT_SEEN_YET) }; 2];
const NOT_SEEN_YET: u64 = 0;
const CLOSED: u64 = u64::MAX;
/// A second descriptor for the stream, or -1. It is checked before each use, so a stale value is
/// harmless and accesses are relaxed.
static SPARE: AtomicI32 = AtomicI32::new(-1);

/// It uses the C library's `fstat`, since the loader has made that system call and so a sandbox
/// allows it.
fn stat(fd: RawFd) -> Option<libc::stat> {
    // SAFETY: zeroes are a valid `stat`, which the call may write to. It takes any number.
    unsafe {
        let mut stat = std::mem::zeroed();
        (direct::fstat(fd, &mut stat) == 0).then_some(stat)
    }
}

pub(super) fn note_stderr() {
    let identity = stat(2).map_or([CLOSED; 2], |it| [it.st_dev, it.st_ino]);
    ORIGINAL.iter().zip(identity).for_each(|(word, value)| word.store(value, Relaxed));
}

/// The descriptor and its type of file, if it leads to the stream.
fn checked(fd: RawFd) -> Option<(BorrowedFd<'static>, libc::mode_t)> {
    let (now, original) = (stat(fd)?, ORIGINAL.each_ref().map(|word| word.load(Relaxed)));
    let is_stream = original == [now.st_dev, now.st_ino] || original == [NOT_SEEN_YET; 2];
    // SAFETY: it is open, and callers use it at once.
    is_stream.then(|| (unsafe { BorrowedFd::borrow_raw(fd) }, now.st_mode & libc::S_IFMT))
}

pub(crate) fn write_stderr(text: &str) {
    let Some((fd, kind)) = checked(2).or_else(|| checked(SPARE.load(Relaxed))) else { return };
    let write = || match write_all(fd, text) {
        Err(Errno::BADF) => write_all(reopen(fd)?, text),
        outcome => outcome,
    };
    let may_break = matches!(kind, libc::S_IFIFO | libc::S_IFSOCK);
    _ = keeping_errno(|| if may_break { without_sigpipe(write) } else { write() });
}

fn write_all(fd: impl AsFd, text: &str) -> Result<(), Errno> {
    let mut rest = text.as_bytes();
    while !rest.is_empty() {
        match rustix::io::retry_on_intr(|| rustix::io::write(&fd, rest))? {
            0 => break,
            written => rest = &rest[written..],
        }
    }
    Ok(())
}

/// A message that nobody reads must not end the process.
fn without_sigpipe(write: impl FnOnce() -> Result<(), Errno>) -> Result<(), Errno> {
    let (pipe, at_once) = (direct::signal(libc::SIGPIPE), [0u64; 2]);
    let before = mask_signals(libc::SIG_BLOCK, pipe);
    let outcome = write();
    if outcome == Err(Errno::PIPE) {
        let (pipe, at_once) =
            ((&raw const pipe).expose_provenance(), at_once.as_ptr().expose_provenance());
        // SAFETY: the kernel's signal sets are one word, and its time is two. Null asks for nothing back.
        _ = unsafe { direct::syscall(libc::SYS_rt_sigtimedwait, [pipe, 0, at_once, 8, 0, 0]) };
    }
    before.and_then(|before| mask_signals(libc::SIG_SETMASK, before));
    outcome
}

fn open_again(fd: BorrowedFd, flags: OFlags) -> Result<OwnedFd, Errno> {
    let mut path = Line::<40>::new();
    path.add(format_args!("/proc/thread-self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&fd)));
    rustix::fs::open(path.as_str(), flags | OFlags::CLOEXEC, Mode::empty())
}

/// Opens the stream for writing, from an `O_PATH` descriptor. For a pipe it does not wait for a
/// reader.
fn reopen(fd: BorrowedFd) -> Result<OwnedFd, Errno> {
    if !rustix::fs::fcntl_getfl(fd)?.contains(OFlags::PATH) {
        return Err(Errno::BADF);
    }
    let opened = open_again(fd, OFlags::WRONLY | OFlags::NOCTTY | OFlags::NONBLOCK)?;
    rustix::fs::fcntl_setfl(&opened, OFlags::empty()).map(|()| opened)
}

fn keep(fd: impl AsFd) {
    let copy = |least| rustix::io::fcntl_dupfd_cloexec(&fd, least);
    if let Ok(spare) = copy(HIGH_DESCRIPTOR).or_else(|_| copy(3)) {
        SPARE.store(spare.into_raw_fd(), Relaxed);
    }
}

/// Keeps the stream within reach for what is written at exit, even if the program closes it first.
///
/// Whoever reads a pipe or a terminal must see its end when a daemon closes it. So for those the
/// spare is an `O_PATH` descriptor, which holds nothing open, until `exit` is called.
pub(crate) fn keep_stderr() {
    struct AtExit;
    impl Drop for AtExit {
        fn drop(&mut self) {
            checked(2).inspect(|(fd, _)| keep(fd));
        }
    }
    thread_local!(static AT_EXIT: AtExit = const { AtExit });

    match checked(2) {
        Some((fd, libc::S_IFREG)) => return keep(fd),
        Some((fd, libc::S_IFIFO | libc::S_IFCHR)) => _ = open_again(fd, OFlags::PATH).map(keep),
        _ => {}
    }
    // glibc drops the main thread's thread-locals only in `exit`, before any of its handlers.
    if cfg!(target_env = "gnu") && super::thread_id() == u64::from(std::process::id()) {
        AT_EXIT.with(|_| ());
    }
}
