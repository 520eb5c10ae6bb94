//! What a thread may do, as `/proc` tells it. Reading that allocates nothing.

use std::io::{self, Read};
use std::path::Path;

use nmt_system::held::Held;

use super::super::Name;

/// The privileges that Linux keeps for each thread. The sets are of capabilities.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Privileges {
    pub permitted: u64,
    pub inheritable: u64,
    pub ambient: u64,
    pub bounding: u64,
    pub may_gain: bool,
    /// How many seccomp filters it has. Before Linux 5.9 that is one at most.
    pub filters: u64,
    /// Whether any of its user ids is root's.
    pub is_root: bool,
}

impl Privileges {
    /// What either of the two may do.
    pub fn or(self, other: Privileges) -> Privileges {
        Privileges {
            permitted: self.permitted | other.permitted,
            inheritable: self.inheritable | other.inheritable,
            ambient: self.ambient | other.ambient,
            bounding: self.bounding | other.bounding,
            may_gain: self.may_gain | other.may_gain,
            filters: self.filters.min(other.filters),
            is_root: self.is_root | other.is_root,
        }
    }

    pub fn covers(self, other: Privileges) -> bool {
        self.or(other) == self
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Standing {
    pub privileges: Privileges,
    pub has_ended: bool,
    /// It goes by the name, so that the threads of another copy of nmt count too.
    pub is_nmts: bool,
    /// How many the process has.
    pub threads: u64,
}

impl Standing {
    pub fn own() -> io::Result<Standing> {
        Standing::read(Path::new("/proc/thread-self/status"))
    }

    pub fn read(path: &Path) -> io::Result<Standing> {
        let (mut file, mut standing) = (Held::open(path)?, Standing::default());
        // This may run on a small stack. No line that matters is longer than `line`.
        let (mut chunk, mut line, mut len) = ([0; 512], [0; 64], 0);
        loop {
            let count @ 1.. = file.read(&mut chunk)? else { return Ok(standing) };
            for &byte in &chunk[..count] {
                if byte == b'\n' {
                    standing.note(&line[..std::mem::take(&mut len)]);
                } else if len < line.len() {
                    line[len] = byte;
                    len += 1;
                }
            }
        }
    }

    fn note(&mut self, line: &[u8]) -> Option<()> {
        let (key, value) = str::from_utf8(line).ok()?.split_once(":\t")?;
        let (it, number) = (&mut self.privileges, |radix| u64::from_str_radix(value, radix).ok());
        match key {
            "Name" => self.is_nmts = Name::TEXTS.iter().any(|it| it.to_bytes() == value.as_bytes()),
            "State" => self.has_ended = value.starts_with(['Z', 'X']),
            "Threads" => self.threads = number(10)?,
            "Uid" => it.is_root = value.split('\t').any(|id| id == "0"),
            "CapPrm" => it.permitted = number(16)?,
            "CapInh" => it.inheritable = number(16)?,
            "CapAmb" => it.ambient = number(16)?,
            "CapBnd" => it.bounding = number(16)?,
            "NoNewPrivs" => it.may_gain = value == "0",
            "Seccomp" => it.filters = number(10)?.min(1),
            "Seccomp_filters" => it.filters = it.filters.max(number(10)?),
            _ => {}
        }
        Some(())
    }
}

/// How many seccomp filters the calling thread has, if that can be told.
///
/// A filter may kill for any call, and those that read a file are the likeliest to be let through.
pub(in crate::background) fn filters() -> Option<u64> {
    match Standing::own() {
        Ok(standing) => Some(standing.privileges.filters),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let mode = rustix::thread::secure_computing_mode().ok()?;
            Some((mode != rustix::thread::SecureComputingMode::Disabled).into())
        }
        Err(_) => None,
    }
}

/// Whether the calling thread has a seccomp filter, or may have.
pub(crate) fn is_filtered() -> bool {
    filters() != Some(0)
}
