//! Finds the recording of a running process among the files that it has open. That needs no
//! socket or registry, and reaches into containers and deleted files.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nmt_model::recording::codec::decode_start;
use nmt_model::recording::frame::{HEAD_LEN, MAGIC, SIGNATURE_LEN};
use nmt_model::units;
use nmt_system::procfs::Process;
use nmt_system::recorder::PARTIAL;

/// `O_APPEND`, as `fdinfo` shows it.
#[cfg(target_os = "linux")]
const APPEND: u32 = libc::O_APPEND as u32;
#[cfg(not(target_os = "linux"))]
const APPEND: u32 = u32::MAX;

/// A process younger than this may still be a shell that is about to run the program.
const STARTING: Duration = Duration::from_secs(3);
/// A process that has been told to record gets longer, since a large program loads slowly.
const STARTING_TO_RECORD: Duration = Duration::from_secs(10);
/// The unit of times in `/proc/PID/stat`.
const TICK: Duration = Duration::from_millis(10);

/// Whether the process is young enough to start recording yet, `waited` after this command began.
pub(super) fn may_be_starting(pid: u32, waited: Duration) -> bool {
    let process = PathBuf::from(format!("/proc/{pid}"));
    // The two starts are on one clock, which `/proc/uptime` in a container need not be.
    let starts = start_time(Path::new("/proc/self")).zip(start_time(&process));
    let patience = if is_told_to_record(pid) { STARTING_TO_RECORD } else { STARTING };
    starts.is_some_and(|(own, its)| own.saturating_sub(its) + waited < patience)
}

/// The time from boot to the start of a process that has not ended.
fn start_time(process: &Path) -> Option<Duration> {
    let stat = fs::read(process.join("stat")).ok()?;
    // The fields follow the process's name, which may itself hold spaces and brackets.
    let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
    let mut fields = fields.split_whitespace();
    fields.next().filter(|state| *state != "Z")?;
    Some(TICK.mul_f64(fields.nth(18)?.parse::<u64>().ok()? as f64))
}

pub(super) fn is_told_to_record(pid: u32) -> bool {
    let environment = fs::read(Process::Other(pid).entry("environ")).unwrap_or_default();
    let mut variables = environment.split(|byte| *byte == 0);
    variables.find_map(|it| it.strip_prefix(b"NMT_RECORD=")).is_some_and(|value| {
        let value = String::from_utf8_lossy(value);
        let value = units::unquote(&value);
        !value.is_empty() && !units::is_off(value)
    })
}

/// The file that the process records to. If it cannot be looked into, it has none.
pub(super) fn find_recording(pid: u32) -> Option<File> {
    // A recorder that thins its file changes descriptors, and one pass could miss both.
    (0..2).find_map(|_| search(Process::Other(pid)).ok()?)
}

fn search(process: Process) -> io::Result<Option<File>> {
    let own_pid =
        process.status("NStgid:").and_then(|it| it.split_whitespace().next_back()?.parse().ok());
    let process = process.folder();
    for entry in fs::read_dir(process.join("fd"))?.flatten() {
        let path = entry.path();
        let info =
            fs::read_to_string(process.join("fdinfo").join(entry.file_name())).unwrap_or_default();
        let flags = info
            .lines()
            .find_map(|it| u32::from_str_radix(it.strip_prefix("flags:")?.trim(), 8).ok());
        // Opening a pipe or a device, let alone reading it, could disturb the process.
        if flags.is_none_or(|flags| flags & APPEND == 0)
            || !fs::metadata(&path).is_ok_and(|metadata| metadata.is_file())
            || fs::read_link(&path).is_ok_and(|name| name.to_string_lossy().ends_with(PARTIAL))
        {
            continue;
        }
        let Ok(file) = File::open(&path) else {
            continue;
        };
        let mut first = Vec::new();
        if (&file).take(1024).read_to_end(&mut first).is_err() || !first.starts_with(&MAGIC) {
            continue;
        }
        // A forked child can hold its parent's file. A start that does not decode is for the reader to explain.
        let start = first.get(SIGNATURE_LEN + HEAD_LEN..).and_then(decode_start);
        if start.zip(own_pid).is_none_or(|(start, pid): (_, u32)| start.pid == pid) {
            return Ok(Some(file));
        }
    }
    Ok(None)
}
