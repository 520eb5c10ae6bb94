//! No contents of `/proc/self/{cgroup,mountinfo}` lead out of the mount, and no figure panics.
//!
//! The input is the two files, with a zero byte between them.

#![no_main]

use nmt_model::resident::cgroup;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut files = data.splitn(2, |&byte| byte == 0);
    let (groups, mounts) = (files.next().unwrap_or_default(), files.next().unwrap_or_default());
    if let Some(member) = cgroup::membership(groups)
        && let Some(location) = cgroup::locate(mounts, &member)
    {
        for part in location.mount.iter().chain(&location.below) {
            assert!(!matches!(&part[..], b"" | b"." | b"..") && !part.contains(&b'/'));
        }
    }

    let value = cgroup::stat(data, "anon").unwrap_or(data);
    if let Some(number) = cgroup::number(value) {
        assert!([Some(number), Some(u64::MAX)].contains(&cgroup::limit(value)));
    }
});
