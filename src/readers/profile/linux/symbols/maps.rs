//! The executable mappings of this process, as the kernel lists them. Asking the dynamic loader
//! instead would hang in a child that was forked while another thread held the loader's lock.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::elf;
use crate::readers::procfs;
use crate::readers::resident::smaps;

pub(super) const MAPS: &str = "maps";
const PROGRAM: &str = "exe";
const DELETED: &[u8] = b" (deleted)";

/// Machine code that is mapped from a file.
#[derive(Debug, PartialEq)]
pub(in crate::readers::profile) struct CodeMapping {
    pub addresses: Range<usize>,
    pub file_offset: u64,
    pub path: PathBuf,
    /// In hexadecimal; empty if the file has none.
    pub build_id: String,
    /// Whether the file has a full symbol table, so that no tool could add names.
    pub has_names: bool,
    /// The path no longer leads to this file, as after an upgrade.
    replaced: bool,
    is_program: bool,
    /// Where the start of the file is mapped.
    header: Option<usize>,
}

impl CodeMapping {
    /// Where in the file the byte at a mapped address is.
    pub(super) fn offset_of(&self, address: usize) -> u64 {
        (address - self.addresses.start) as u64 + self.file_offset
    }

    /// The very file that is mapped, if it can still be reached.
    pub(super) fn open(&self) -> Option<File> {
        if self.is_program {
            File::open(procfs::own(PROGRAM)).ok()
        } else if self.replaced {
            None
        } else {
            File::open(&self.path).ok()
        }
    }

    /// For a file that cannot be opened. The kernel does the reading, so a `dlclose` on another
    /// thread does no harm.
    pub(super) fn build_id_from_memory(&self) -> Option<String> {
        let mut first_page = vec![0; 4096];
        let memory = File::open(procfs::own("mem")).ok()?;
        memory.read_exact_at(&mut first_page, self.header? as u64).ok()?;
        elf::build_id(&first_page)
    }
}

/// The program comes first, as pprof expects.
pub(super) fn executable() -> io::Result<Vec<CodeMapping>> {
    let program = fs::read_link(procfs::own(PROGRAM)).unwrap_or_default();
    parse(&fs::read(procfs::own(MAPS))?, &program)
}

fn parse(maps: &[u8], program: &Path) -> io::Result<Vec<CodeMapping>> {
    let mut mappings = Vec::new();
    let mut header = None;
    for listed in smaps::parse(maps)?.iter().filter(|listed| listed.name.starts_with(b"/")) {
        let name = &listed.name[..];
        if listed.file_offset == 0 {
            header = Some((name, listed.range.start));
        }
        if listed.executable {
            let path = name.strip_suffix(DELETED);
            mappings.push(CodeMapping {
                addresses: listed.range.clone(),
                file_offset: listed.file_offset,
                path: OsStr::from_bytes(path.unwrap_or(name)).into(),
                build_id: String::new(),
                has_names: false,
                replaced: path.is_some(),
                is_program: name == program.as_os_str().as_bytes(),
                header: header.filter(|(of, _)| *of == name).map(|(_, start)| start),
            });
        }
    }
    mappings.sort_by_key(|mapping| !mapping.is_program);
    Ok(mappings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_paths_and_replaced_files_are_understood() {
        let maps = b"1000-2000 r--p 00000000 fe:00 7      /my libs/\xff.so (deleted)\n\
            2000-3000 r-xp 00001000 fe:00 7      /my libs/\xff.so (deleted)\n\
            3000-4000 rwxp 00000000 00:00 0 \n\
            4000-5000 r-xp 00000000 00:00 0      [vdso]\n\
            5000-6000 r-xp 00002000 fe:00 8      /app\n";
        let [program, library] = &parse(maps, Path::new("/app")).unwrap()[..] else {
            panic!("expected two mappings");
        };
        assert_eq!((program.file_offset, program.header), (0x2000, None));
        assert!(program.is_program && !program.replaced);
        assert_eq!(library.path.as_os_str().as_bytes(), b"/my libs/\xff.so");
        assert_eq!((&library.addresses, library.header), (&(0x2000..0x3000), Some(0x1000)));
        assert!(library.replaced && library.open().is_none());
    }
}
