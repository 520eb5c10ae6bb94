//! Finds a new recording its place, at nobody else's cost.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nmt_model::recording::Start;

use super::Options;
use super::folder::{Folder, Held};
use super::predecessors::{Ending, Family, Occupant, inspect, prune};

pub(super) struct Place {
    pub folder: Folder,
    pub family: Family,
    pub name: OsString,
}

/// Makes the empty file that `options` ask for.
pub(super) fn claim(options: &Options, start: &Start) -> io::Result<(Place, Held)> {
    let (folder, wanted) = split(&options.path)?;
    let folder = Folder::open(&folder)?;
    let stem = wanted.as_ref().and_then(|name| Path::new(name).file_stem());
    let family =
        Family::new(&stem.map_or(start.program.as_str().into(), |stem| stem.to_string_lossy()));
    let (name, file) = folder.exclusively(|| {
        let name = match wanted {
            Some(name) if vacate(&folder, &family, &name)? => name,
            _ => family.unused_name(&folder, start, Ending::Recording)?,
        };
        // An old file that cannot be removed is no reason to go without a new one.
        let _ = prune(&folder, &family, options.keep);
        let file = folder.create(&name)?;
        Ok((name, file))
    })?;
    Ok((Place { folder, family, name }, file))
}

/// The folder that `path` means, and the file in it if it names one.
fn split(path: &Path) -> io::Result<(PathBuf, Option<OsString>)> {
    let ends_in_slash = path.as_os_str().as_bytes().ends_with(b"/");
    // Without its trailing slash, a link is seen as a link.
    let path: PathBuf = std::path::absolute(path)?.components().collect();
    let found = path.symlink_metadata().ok();
    if found.as_ref().is_some_and(|found| found.is_symlink()) {
        return Err(io::Error::other("it is a symbolic link; name its target instead"));
    }
    let is_folder = ends_in_slash || found.is_some_and(|found| found.is_dir());
    Ok(match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) if !is_folder => (parent.into(), Some(name.into())),
        _ => (path, None),
    })
}

/// Frees `name`, moving an earlier run's recording aside. Gives false if a live recorder has it.
fn vacate(folder: &Folder, family: &Family, name: &OsString) -> io::Result<bool> {
    match inspect(folder, name)? {
        Occupant::None => {}
        Occupant::Empty => folder.remove(name)?,
        Occupant::Finished(run) => {
            folder.rename(name, &family.unused_name(folder, &run.start, Ending::Recording)?)?;
        }
        Occupant::Live => return Ok(false),
        Occupant::Foreign(why) => return Err(io::Error::other(why)),
    }
    Ok(true)
}
