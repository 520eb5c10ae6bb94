//! The files that `--symbols` names.

use std::fs::File;
use std::path::Path;

use nmt_system::names::Search;
use walkdir::WalkDir;

use crate::terminal::Problem;

/// Each is opened, so a folder such as `/` is refused.
const MAX_FILES: usize = 200_000;

/// Gives the build id of a single file, by which the user can see why it does not match.
pub(super) fn add(search: &mut Search, path: &Path) -> Result<Option<String>, Problem> {
    let refuse = |why: &dyn std::fmt::Display| {
        let advice = "Give --symbols an unstripped copy of the program, its debug file, or a folder that holds such files.";
        Problem::new(format!("cannot take names from {}: {why}", path.display()), advice)
    };
    let metadata = path.metadata().map_err(|error| refuse(&error))?;
    if metadata.is_file() {
        File::open(path).map_err(|error| refuse(&error))?;
    }
    if !metadata.is_dir() {
        let build_id = search.add(path).ok_or_else(|| refuse(&"it is not a 64-bit ELF file"))?;
        return Ok(Some(build_id).filter(|id| !id.is_empty()));
    }
    path.read_dir().map_err(|error| refuse(&error))?;
    let files = Vec::from_iter(WalkDir::new(path).into_iter().flatten().take(MAX_FILES + 1));
    if files.len() > MAX_FILES {
        return Err(refuse(&format!("it holds over {MAX_FILES} files")));
    }
    for file in files.iter().filter(|entry| entry.path().is_file()) {
        search.add(file.path());
    }
    Ok(None)
}
