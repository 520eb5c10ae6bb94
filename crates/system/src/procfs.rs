//! Reads the kernel's files in `/proc` and the cgroup tree, with errors that name the file and the cause.

use std::io::{Error, Read};
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::held::Held;

/// The unit of the kernel's counts of pages.
pub fn page_size() -> usize {
    // SAFETY: `getauxval` has no preconditions. rustix's own `page_size` may allocate.
    #[cfg(target_os = "linux")]
    #[allow(unsafe_code)]
    return unsafe { libc::getauxval(libc::AT_PAGESZ) as usize };
    #[cfg(not(target_os = "linux"))]
    4096
}

/// Fails where there is no `/proc` to ask.
pub fn require_linux(what: &str) -> Result<(), Error> {
    if cfg!(all(target_os = "linux", not(nmt_portable))) {
        return Ok(());
    }
    Err(needs_linux(what))
}

pub fn needs_linux(what: &str) -> Error {
    Error::new(io::ErrorKind::Unsupported, format!("reading {what} needs Linux"))
}

/// The process that a reader asks the kernel about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Process {
    Own,
    Other(u32),
}

impl Process {
    pub fn id(self) -> u32 {
        match self {
            Process::Own => std::process::id(),
            Process::Other(pid) => pid,
        }
    }

    /// The folder that has one for each thread. The main thread's stays until the process ends.
    pub fn threads(self) -> PathBuf {
        match self {
            Process::Own => "/proc/self/task".into(),
            Process::Other(pid) => format!("/proc/{pid}/task").into(),
        }
    }

    pub fn main_thread_has_ended(self) -> bool {
        match self {
            Process::Own => main_thread_has_ended(Path::new("/")),
            Process::Other(pid) => matches!(fs::exists(format!("/proc/{pid}/exe")), Ok(false)),
        }
    }

    /// The folder that describes it. That of the main thread is empty once this thread has ended.
    pub fn folder(self) -> PathBuf {
        let Process::Other(pid) = self else { return own_folder(Path::new("/")) };
        let threads = self.main_thread_has_ended().then(|| fs::read_dir(self.threads()));
        let threads = threads.into_iter().flatten().flatten().flatten().map(|entry| entry.path());
        let live = threads.into_iter().find(|thread| thread.join("exe").exists());
        live.unwrap_or_else(|| format!("/proc/{pid}").into())
    }

    /// What follows `key` on a line of its `status`.
    pub fn status(self, key: &str) -> Option<String> {
        let status = read_whole(&self.entry("status")).ok()?;
        String::from_utf8_lossy(&status)
            .lines()
            .find_map(|it| Some(it.strip_prefix(key)?.trim().into()))
    }

    pub fn entry(self, name: &str) -> PathBuf {
        self.folder().join(name)
    }
}

/// The path of one of this process's entries in `/proc`.
pub fn own(name: &str) -> PathBuf {
    Process::Own.entry(name)
}

/// The folder in `proc` that describes this process.
///
/// `proc/self` is the main thread's, so its entries are empty once that thread has ended. Until then
/// it is preferred to `proc/thread-self`, for which an emulator would describe itself.
pub fn own_folder(root: &Path) -> PathBuf {
    root.join(if main_thread_has_ended(root) { "proc/thread-self" } else { "proc/self" })
}

fn main_thread_has_ended(root: &Path) -> bool {
    matches!(root.join("proc/self/exe").try_exists(), Ok(false))
        && root.join("proc/thread-self/exe").exists()
}

fn read_whole(path: &Path) -> io::Result<Vec<u8>> {
    let mut text = Vec::with_capacity(2048);
    Held::open(path)?.read_to_end(&mut text).map(|_| text)
}

pub fn read(path: &Path) -> Result<Vec<u8>, Error> {
    read_whole(path).map_err(|cause| unreadable(path, cause))
}

/// Reads a file that need not exist.
pub fn read_optional(path: &Path) -> Result<Option<Vec<u8>>, Error> {
    match read_whole(path) {
        Ok(text) => Ok(Some(text)),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(unreadable(path, cause)),
    }
}

pub fn unreadable(path: &Path, cause: io::Error) -> Error {
    let in_proc = path.iter().any(|part| part == "proc");
    let hint = match cause.kind() {
        io::ErrorKind::NotFound if in_proc => " (is /proc mounted?)",
        _ => "",
    };
    Error::other(format!("cannot read {}{hint}: {cause}", path.display()))
}

pub fn not_a_number(path: &Path, text: &[u8]) -> Error {
    let shown = text[..text.len().min(80)].trim_ascii().escape_ascii();
    let message = format!("expected a number, found \"{shown}\"");
    unreadable(path, io::Error::new(io::ErrorKind::InvalidData, message))
}

/// The very file that this process has mapped, if it can still be reached.
#[cfg(feature = "sampling")]
pub fn open_own(mapping: &nmt_model::profile::CodeMapping) -> Option<fs::File> {
    if mapping.is_program {
        return fs::File::open(own("exe")).ok();
    }
    (!mapping.is_replaced).then(|| fs::File::open(&mapping.path).ok())?
}
