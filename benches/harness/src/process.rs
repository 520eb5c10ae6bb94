//! What the kernel says about this process. Linux only.

use std::fs::File;
use std::io::Read;

/// Resident bytes now, counted from the page tables. `VmRSS` is only an estimate.
pub fn rss() -> u64 {
    field("/proc/self/smaps_rollup", "Rss:") << 10
}

/// The most bytes that were ever resident. Unlike `ru_maxrss`, it is not inherited from the parent.
pub fn peak_rss() -> u64 {
    field("/proc/self/status", "VmHWM:") << 10
}

/// Resident bytes that the kernel cannot take back: all but those that were freed lazily.
pub fn firm_rss() -> u64 {
    rss() - (field("/proc/self/smaps_rollup", "LazyFree:") << 10)
}

/// Written bytes that no other process shares. After a fork, they are what has been copied.
pub fn private_bytes() -> u64 {
    field("/proc/self/smaps_rollup", "Private_Dirty:") << 10
}

/// The bytes that are mapped.
pub fn address_space() -> u64 {
    field("/proc/self/status", "VmSize:") << 10
}

/// How often the calling thread has gone to sleep.
pub fn thread_sleeps() -> u64 {
    field("/proc/thread-self/status", "voluntary_ctxt_switches:")
}

/// Page faults that needed no disk.
pub fn page_faults() -> u64 {
    number("/proc/self/stat", |text| {
        let (_, after_name) = text.rsplit_once(')')?;
        after_name.split_whitespace().nth(7)
    })
}

fn field(path: &str, key: &str) -> u64 {
    number(path, |text| {
        let value = text.lines().find_map(|line| line.strip_prefix(key))?;
        value.split_whitespace().next()
    })
}

/// Reads onto the stack, because a call to the allocator could set off the purge being waited for.
fn number(path: &str, find: impl FnOnce(&str) -> Option<&str>) -> u64 {
    let mut buffer = [0; 8192];
    let len = File::open(path)
        .and_then(|mut file| file.read(&mut buffer))
        .unwrap_or_else(|error| panic!("cannot read {path}: {error}"));
    str::from_utf8(&buffer[..len])
        .ok()
        .and_then(find)
        .and_then(|word| word.parse().ok())
        .unwrap_or_else(|| panic!("{path} has an unknown format"))
}
