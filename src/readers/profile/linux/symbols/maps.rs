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
use crate::readers::resident::own_proc_entry;

pub(super) const MAPS: &str = "maps";
const PROGRAM: &str = "exe";
const DELETED: &[u8] = b" (deleted)";

/// Machine code that is mapped from a file.
#[derive(Debug, PartialEq)]
pub(in crate::readers::profile) struct Mapping {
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

impl Mapping {
    /// Where in the file the byte at a mapped address is.
    pub(super) fn offset_of(&self, address: usize) -> u64 {
        (address - self.addresses.start) as u64 + self.file_offset
    }

    /// The very file that is mapped, if it can still be reached.
    pub(super) fn open(&self) -> Option<File> {
        if self.is_program {
            File::open(own_proc_entry(PROGRAM)).ok()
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
        let memory = File::open(own_proc_entry("mem")).ok()?;
        memory.read_exact_at(&mut first_page, self.header? as u64).ok()?;
        elf::build_id(&first_page)
    }
}

/// The program comes first, as pprof expects.
pub(super) fn executable() -> io::Result<Vec<Mapping>> {
    let program = fs::read_link(own_proc_entry(PROGRAM)).unwrap_or_default();
    Ok(parse(&fs::read(own_proc_entry(MAPS))?, &program))
}

fn parse(maps: &[u8], program: &Path) -> Vec<Mapping> {
    let mut mappings = Vec::new();
    let mut header = None;
    for line in maps.split(|&byte| byte == b'\n').filter_map(Line::parse) {
        if line.file_offset == 0 {
            header = Some((line.path, line.addresses.start));
        }
        if line.executable {
            let path = line.path.strip_suffix(DELETED);
            mappings.push(Mapping {
                addresses: line.addresses,
                file_offset: line.file_offset,
                path: OsStr::from_bytes(path.unwrap_or(line.path)).into(),
                build_id: String::new(),
                has_names: false,
                replaced: path.is_some(),
                is_program: line.path == program.as_os_str().as_bytes(),
                header: header.filter(|(of, _)| *of == line.path).map(|(_, start)| start),
            });
        }
    }
    mappings.sort_by_key(|mapping| !mapping.is_program);
    mappings
}

/// A line that describes a file: `start-end perms offset device inode path`.
struct Line<'t> {
    addresses: Range<usize>,
    executable: bool,
    file_offset: u64,
    path: &'t [u8],
}

impl Line<'_> {
    fn parse(line: &[u8]) -> Option<Line<'_>> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let (start, end) = text()?.split_once('-')?;
        let hex = |digits| usize::from_str_radix(digits, 16).ok();
        Some(Line {
            addresses: hex(start)?..hex(end)?,
            executable: text()?.contains('x'),
            file_offset: hex(text()?)? as u64,
            path: fields.nth(2).map(<[u8]>::trim_ascii_start).filter(|p| p.starts_with(b"/"))?,
        })
    }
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
        let [program, library] = &parse(maps, Path::new("/app"))[..] else {
            panic!("expected two mappings");
        };
        assert_eq!((program.file_offset, program.header), (0x2000, None));
        assert!(program.is_program && !program.replaced);
        assert_eq!(library.path.as_os_str().as_bytes(), b"/my libs/\xff.so");
        assert_eq!((&library.addresses, library.header), (&(0x2000..0x3000), Some(0x1000)));
        assert!(library.replaced && library.open().is_none());
    }
}
