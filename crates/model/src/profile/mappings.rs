//! Finds a process's code among its mappings, as the kernel lists them. Asking the dynamic loader
//! instead would hang in a child that was forked while another thread held the loader's lock.

use std::fmt::Write;

use object::Endianness;
use object::elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::{FileHeader, ProgramHeader};

use super::CodeMapping;
use crate::resident::smaps::Mapping;
use crate::text::path_of;

const DELETED: &[u8] = b" (deleted)";

/// The program comes first, as pprof expects. `first_page` reads the start of a mapping's file,
/// and is told where that is mapped.
pub fn code_among(
    listed: &[Mapping],
    program: &[u8],
    first_page: impl Fn(&CodeMapping, Option<usize>, &mut [u8]) -> bool,
) -> Vec<CodeMapping> {
    let (mut mappings, mut header) = (Vec::new(), None);
    for listed in listed.iter().filter(|listed| listed.name.starts_with(b"/")) {
        let name = &listed.name[..];
        if listed.file_offset == 0 {
            header = Some((name, listed.range.start));
        }
        if listed.executable {
            let path = name.strip_suffix(DELETED);
            let mut mapping = CodeMapping {
                addresses: listed.range.clone(),
                file_offset: listed.file_offset,
                path: path_of(path.unwrap_or(name)),
                build_id: String::new(),
                is_replaced: path.is_some(),
                is_program: name == program,
            };
            let header = header.filter(|(of, _)| *of == name).map(|(_, start)| start);
            let mut words = [0u64; 512];
            let page = object::pod::bytes_of_slice_mut(&mut words);
            if first_page(&mapping, header, page) {
                mapping.build_id = build_id(page).unwrap_or_default();
            }
            let programs = mappings.partition_point(|it: &CodeMapping| it.is_program);
            mappings.insert(if mapping.is_program { programs } else { mappings.len() }, mapping);
        }
    }
    mappings
}

/// Reads only the program headers and notes, so the first page of a file is normally enough.
pub fn build_id(data: &[u8]) -> Option<String> {
    let header = FileHeader64::<Endianness>::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, data).ok()?;
    let id = segments
        .iter()
        .filter_map(|segment| segment.notes(endian, data).ok()?)
        .flat_map(|notes| notes.map_while(Result::ok))
        .find(|note| note.name() == ELF_NOTE_GNU && note.n_type(endian) == NT_GNU_BUILD_ID)?;
    Some(id.desc().iter().fold(String::new(), |mut hex, byte| {
        _ = write!(hex, "{byte:02x}");
        hex
    }))
}

#[cfg(all(test, unix))]
mod tests {
    use std::cell::RefCell;

    use super::*;
    use crate::resident::smaps;

    #[test]
    fn odd_paths_and_replaced_files_are_understood() {
        let maps = b"1000-2000 r--p 00000000 fe:00 7      /my libs/\xff.so (deleted)\n\
            2000-3000 r-xp 00001000 fe:00 7      /my libs/\xff.so (deleted)\n\
            3000-4000 rwxp 00000000 00:00 0 \n\
            4000-5000 r-xp 00000000 00:00 0      [vdso]\n\
            5000-6000 r-xp 00002000 fe:00 8      /app\n";
        let headers = RefCell::new(Vec::new());
        let found = code_among(&smaps::parse(&maps[..]).unwrap(), b"/app", |_, header, _| {
            headers.borrow_mut().push(header);
            false
        });
        let [program, library] = &found[..] else { panic!("expected two mappings") };
        assert_eq!(headers.into_inner(), [Some(0x1000), None]);
        assert!(program.is_program && !program.is_replaced && program.file_offset == 0x2000);
        assert_eq!(library.path.as_os_str().as_encoded_bytes(), b"/my libs/\xff.so");
        assert!(library.is_replaced && library.addresses == (0x2000..0x3000));
    }
}
