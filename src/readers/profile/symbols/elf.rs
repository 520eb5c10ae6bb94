//! Names addresses from an ELF file's symbols and, where it has any, its debug information.

use std::borrow::Cow;
use std::io::Read;

use gimli::{DwarfSections, EndianSlice, NativeEndian};
use object::read::elf::ElfFile64;
use object::{CompressionFormat, Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};

use super::frame::Frame;

type Dwarf<'d> = addr2line::Context<EndianSlice<'d, NativeEndian>>;

pub(super) struct Elf<'d>(ElfFile64<'d>);

impl<'d> Elf<'d> {
    pub(super) fn parse(data: &'d [u8]) -> Option<Elf<'d>> {
        ElfFile64::parse(data).ok().map(Elf)
    }

    /// A stripped file names only the functions that it exports.
    pub(super) fn is_stripped(&self) -> bool {
        self.0.symbol_table().is_none()
    }

    /// The address that the file's symbols use for the byte at `file_offset`.
    pub(super) fn address_of(&self, file_offset: u64) -> Option<u64> {
        self.0.segments().find_map(|segment| {
            let (start, len) = segment.file_range();
            let within = file_offset.checked_sub(start).filter(|&within| within < len)?;
            segment.address().checked_add(within)
        })
    }

    /// The symbol that covers each of the ascending `addresses`.
    pub(super) fn symbols(&self, addresses: &[u64]) -> Vec<Option<Cow<'d, str>>> {
        let mut names = vec![None; addresses.len()];
        // One pass over the symbols and no index of them: they far outnumber the addresses.
        // Of several names for one function the last wins, and tables end with the public ones.
        for symbol in self.0.symbols().chain(self.0.dynamic_symbols()) {
            if symbol.kind() == SymbolKind::Text {
                let position = |address| addresses.partition_point(|&other| other < address);
                let end = symbol.address().saturating_add(symbol.size());
                for name in &mut names[position(symbol.address())..position(end)] {
                    *name = symbol.name_bytes().ok().map(String::from_utf8_lossy);
                }
            }
        }
        names
    }

    /// The frames at each address, innermost first; none where debug information is missing.
    pub(super) fn inlined_frames(&self, addresses: &[u64]) -> Vec<Vec<Frame>> {
        let load = |id: gimli::SectionId| Ok::<_, ()>(self.section(id.name()).unwrap_or_default());
        let sections = DwarfSections::load(load).unwrap_or_default();
        let dwarf = Dwarf::from_dwarf(sections.borrow(|data| EndianSlice::new(data, NativeEndian)));
        let frames = |&address| frames_at(dwarf.as_ref().ok()?, address).ok();
        addresses.iter().map(|address| frames(address).unwrap_or_default()).collect()
    }

    fn section(&self, name: &str) -> Option<Cow<'d, [u8]>> {
        let section = self.0.section_by_name(name)?.compressed_data().ok()?;
        match section.format {
            CompressionFormat::None => Some(Cow::Borrowed(section.data)),
            CompressionFormat::Zlib => {
                let mut data = Vec::new();
                let decoder = flate2::bufread::ZlibDecoder::new(section.data);
                decoder.take(section.uncompressed_size).read_to_end(&mut data).ok()?;
                Some(Cow::Owned(data))
            }
            _ => None,
        }
    }
}

fn frames_at(dwarf: &Dwarf, address: u64) -> gimli::Result<Vec<Frame>> {
    let mut found = dwarf.find_frames(address).skip_all_loads()?;
    let mut frames = Vec::new();
    while let Some(next) = found.next()? {
        let mut frame = match &next.function {
            Some(function) => Frame::of_symbol(&function.raw_name()?),
            None => Frame::default(),
        };
        if let Some(location) = next.location {
            frame.file = location.file.unwrap_or_default().to_owned();
            frame.line = location.line.unwrap_or_default();
        }
        frames.push(frame);
    }
    Ok(frames)
}
