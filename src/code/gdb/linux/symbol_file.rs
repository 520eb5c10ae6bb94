//! The ELF file that describes one piece of code to gdb.

use nmt_model::text::one_line;
use object::write::elf::{FileHeader, SectionHeader, Sym, Writer};
use object::{Endianness, elf};

use crate::code::machine::elf_machine;
use crate::os::Extent;

/// One function in a section without contents, so that gdb reads the code from the process.
pub(super) fn describe(code: Extent, name: &str) -> object::write::Result<Box<[u8]>> {
    let (start, len) = (code.start as u64, code.len() as u64);
    let name = one_line(name);
    let mut file = Vec::new();
    let mut writer = Writer::new(Endianness::default(), true, &mut file);

    writer.reserve_file_header();
    let text_name = writer.add_section_name(b".text");
    let text = writer.reserve_section_index();
    let symbol_name = (!name.is_empty()).then(|| writer.add_string(name.as_bytes()));
    writer.require_strtab();
    writer.reserve_symbol_index(Some(text));
    writer.reserve_symtab_section_index();
    writer.reserve_strtab_section_index();
    writer.reserve_shstrtab_section_index();
    writer.reserve_symtab();
    writer.reserve_strtab()?;
    writer.reserve_shstrtab()?;
    writer.reserve_section_headers();

    writer.write_file_header(&FileHeader {
        e_type: elf::ET_EXEC,
        e_machine: elf::Machine(elf_machine()),
        ..FileHeader::default()
    })?;
    writer.write_null_symbol();
    writer.write_symbol(&Sym {
        section: Some(text.0),
        st_name: writer.string_offset(symbol_name),
        st_info: elf::SymbolInfo::new(elf::STB_GLOBAL, elf::STT_FUNC),
        st_value: start,
        st_size: len,
        st_other: Default::default(),
        st_shndx: Default::default(),
    });
    writer.write_strtab();
    writer.write_shstrtab();
    writer.write_null_section_header();
    writer.write_section_header(&SectionHeader {
        sh_name: writer.section_name_offset(Some(text_name)),
        sh_type: elf::SHT_NOBITS,
        sh_flags: elf::SHF_ALLOC | elf::SHF_EXECINSTR,
        sh_addr: start,
        sh_size: len,
        sh_addralign: 1,
        ..SectionHeader::default()
    });
    let local_symbols = 1;
    writer.write_symtab_section_header(local_symbols);
    writer.write_strtab_section_header();
    writer.write_shstrtab_section_header();
    Ok(file.into())
}
