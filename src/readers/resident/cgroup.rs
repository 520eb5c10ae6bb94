//! The memory cgroup of the process: what the kernel charges it, and where it draws the line.

use std::path::{Path, PathBuf};

use super::parse::cgroup::{self as parse, CgroupVersion};
use crate::Error;
use crate::readers::procfs;

/// The figures of the process's memory cgroup, which count every process in it.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Cgroup {
    /// The interface that the figures came from.
    pub version: CgroupVersion,
    /// The folder that they were read from.
    pub path: PathBuf,
    /// What the kernel charges the cgroup: anonymous memory, page cache and kernel memory.
    pub usage_bytes: u64,
    /// The effective limit: the lowest of the cgroup's own and its ancestors'.
    pub limit_bytes: Option<u64>,
    /// The usage that the kernel holds against `limit_bytes`. If an ancestor sets the limit this
    /// is the ancestor's, siblings included, as long as it can be seen. Otherwise `usage_bytes`.
    pub limited_usage_bytes: u64,
    /// The lowest `memory.high`, past which the kernel throttles. Only v2 has it.
    pub high_bytes: Option<u64>,
    /// The anonymous memory in `usage_bytes`.
    pub anonymous_bytes: Option<u64>,
    /// The page cache in `usage_bytes`, mapped or not, with shared memory and tmpfs.
    pub file_bytes: Option<u64>,
    /// The part of `file_bytes` that the kernel reclaims first.
    pub inactive_file_bytes: Option<u64>,
    /// The kernel's own memory in `usage_bytes`, such as page tables and directory entries.
    pub kernel_bytes: Option<u64>,
}

impl Cgroup {
    /// Reads the process's memory cgroup. The cost is that of a few small files.
    ///
    /// Returns `None` if the process is in no cgroup that accounts for memory, or if that cgroup
    /// is not mounted where the process can see it.
    ///
    /// # Errors
    ///
    /// If the system is not Linux, `/proc` is missing, or a file is unreadable or malformed.
    pub fn read() -> Result<Option<Cgroup>, Error> {
        procfs::require_linux("the cgroup")?;
        Cgroup::read_under("/")
    }

    /// Does what [`read`](Cgroup::read) does, on a copy of `proc/self/{mountinfo,cgroup}` and the
    /// cgroup's files under the folder `root`.
    ///
    /// # Errors
    ///
    /// If `proc/self/mountinfo` is missing, or a file is unreadable or malformed.
    pub fn read_under(root: impl AsRef<Path>) -> Result<Option<Cgroup>, Error> {
        let root = root.as_ref();
        let own = procfs::own_folder(root);
        let mounts = procfs::read(&own.join("mountinfo"))?;
        // A kernel that was built without cgroups has no such file.
        let groups = procfs::read_optional(&own.join("cgroup"))?.unwrap_or_default();
        let Some(member) = parse::membership(&groups) else {
            return Ok(None);
        };
        let Some(location) = parse::locate(&mounts, &member) else {
            return Ok(None);
        };
        let mut folder = root.to_path_buf();
        folder.extend(location.mount.iter().chain(&location.below).map(|part| path_of(part)));
        let lineage = folder.ancestors().take(location.below.len() + 1);
        Cgroup::read_lineage(member.version, lineage)
    }

    /// Reads the folders from the process's cgroup upwards.
    fn read_lineage<'a>(
        version: CgroupVersion,
        lineage: impl Iterator<Item = &'a Path>,
    ) -> Result<Option<Cgroup>, Error> {
        let (usage_file, limit_file) = match version {
            CgroupVersion::V1 => ("memory.usage_in_bytes", "memory.limit_in_bytes"),
            CgroupVersion::V2 => ("memory.current", "memory.max"),
        };
        let mut found: Option<Cgroup> = None;
        for folder in lineage {
            // Where the controller is off, memory is charged to the nearest ancestor that has it.
            let Some(usage) = figure(folder, usage_file, parse::number)? else {
                continue;
            };
            let cgroup = match &mut found {
                None => found.insert(Cgroup::read_own(version, folder, usage)?),
                Some(_) if !covers_children(version, folder)? => break,
                Some(cgroup) => cgroup,
            };
            // Of two equal limits the ancestor's is reached first, since it counts siblings too.
            if let Some(limit) = limit(folder, limit_file)?
                && cgroup.limit_bytes.is_none_or(|lowest| limit <= lowest)
            {
                cgroup.limit_bytes = Some(limit);
                cgroup.limited_usage_bytes = usage;
            }
            let high = limit(folder, "memory.high")?;
            cgroup.high_bytes = cgroup.high_bytes.into_iter().chain(high).min();
        }
        Ok(found)
    }

    fn read_own(version: CgroupVersion, folder: &Path, usage: u64) -> Result<Cgroup, Error> {
        let stat = procfs::read_optional(&folder.join("memory.stat"))?.unwrap_or_default();
        let number = |key| parse::stat(&stat, key).and_then(parse::number);
        let ([anonymous, file, inactive_file], kernel_bytes) = match version {
            CgroupVersion::V1 => (
                ["total_rss", "total_cache", "total_inactive_file"],
                // Some kernels keep this deprecated file and refuse to read it.
                figure(folder, "memory.kmem.usage_in_bytes", parse::number).unwrap_or(None),
            ),
            CgroupVersion::V2 => (["anon", "file", "inactive_file"], number("kernel")),
        };
        Ok(Cgroup {
            version,
            path: folder.to_path_buf(),
            usage_bytes: usage,
            // With this figure v1 tells even of ancestors that a container cannot see.
            limit_bytes: parse::stat(&stat, "hierarchical_memory_limit")
                .and_then(parse::limit)
                .filter(|&limit| limit != u64::MAX),
            limited_usage_bytes: usage,
            high_bytes: None,
            anonymous_bytes: number(anonymous),
            file_bytes: number(file),
            inactive_file_bytes: number(inactive_file),
            kernel_bytes,
        })
    }
}

/// Before Linux 5.11, a v1 cgroup could opt out of counting and limiting its children.
fn covers_children(version: CgroupVersion, folder: &Path) -> Result<bool, Error> {
    Ok(version == CgroupVersion::V2
        || figure(folder, "memory.use_hierarchy", parse::number)? != Some(0))
}

fn limit(folder: &Path, name: &str) -> Result<Option<u64>, Error> {
    Ok(figure(folder, name, parse::limit)?.filter(|&limit| limit != u64::MAX))
}

fn figure(
    folder: &Path,
    name: &str,
    parse: fn(&[u8]) -> Option<u64>,
) -> Result<Option<u64>, Error> {
    let path = folder.join(name);
    procfs::read_optional(&path)?
        .map(|text| parse(&text).ok_or_else(|| procfs::not_a_number(&path, &text)))
        .transpose()
}

#[cfg(unix)]
fn path_of(part: &[u8]) -> PathBuf {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(part).into()
}

#[cfg(not(unix))]
fn path_of(part: &[u8]) -> PathBuf {
    String::from_utf8_lossy(part).into_owned().into()
}
