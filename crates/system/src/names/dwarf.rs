//! Inlined functions, files and lines, from debug information that is whole or split.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::sync::Arc;

use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{DwarfPackage, Reader, SectionId};
use nmt_model::profile::CodeMapping;
use nmt_model::profile::symbols::Frame;

use super::bytes::{self, Part};
use super::elf::Elf;
use super::search::Search;

/// More functions than this are not inlined at one address.
const MAX_INLINED: usize = 256;

pub(super) struct Dwarf {
    context: Context<Part>,
    /// Looked for when the first split unit is needed.
    package: OnceCell<Option<DwarfPackage<Part>>>,
}

impl Dwarf {
    pub fn read(elf: &Elf) -> Option<Dwarf> {
        elf.has(".debug_info").then_some(())?;
        let sections = gimli::Dwarf::load(|id| section(elf, id, Some(id.name()))).ok()?;
        Some(Dwarf { context: Context::from_dwarf(sections).ok()?, package: OnceCell::new() })
    }

    /// Innermost first.
    pub fn frames_at(
        &self,
        address: u64,
        mapping: &CodeMapping,
        search: &Search,
    ) -> gimli::Result<Vec<Frame>> {
        let mut lookup = self.context.find_frames(address);
        let mut found = loop {
            lookup = match lookup {
                LookupResult::Output(found) => break found?,
                LookupResult::Load { load, continuation } =>
                {
                    #[allow(clippy::arc_with_non_send_sync, reason = "addr2line takes an `Arc`")]
                    continuation.resume(self.split_unit(&load, mapping, search).map(Arc::new))
                }
            };
        };
        let mut frames = Vec::new();
        while let Some(next) = found.next()?.filter(|_| frames.len() < MAX_INLINED) {
            let mut frame = match next.function.filter(|it| it.name.len() < Frame::MAX_TEXT) {
                Some(function) => Frame::of_symbol(&function.raw_name()?),
                None => Frame::default(),
            };
            if let Some(location) = next.location {
                let file = location.file.filter(|file| file.len() < Frame::MAX_TEXT);
                frame.file = file.unwrap_or_default().to_owned();
                frame.line = location.line.unwrap_or_default();
            }
            frames.push(frame);
        }
        Ok(frames)
    }

    /// A split unit has an id, which its skeleton in the program repeats.
    fn split_unit(
        &self,
        load: &SplitDwarfLoad<Part>,
        mapping: &CodeMapping,
        search: &Search,
    ) -> Option<gimli::Dwarf<Part>> {
        let find =
            |package: &DwarfPackage<Part>| package.find_cu(load.dwo_id, &load.parent).ok()?;
        let package = self.package.get_or_init(|| {
            let read = |elf: Elf| {
                DwarfPackage::load(|id| section(&elf, id, id.dwo_name()), bytes::copied(Vec::new()))
            };
            search.packages(mapping).flat_map(read).find(|package| find(package).is_some())
        });
        package.as_ref().and_then(find).or_else(|| {
            let parts = load.comp_dir.iter().chain(&load.path);
            let path: PathBuf =
                parts.map(|part| str::from_utf8(part.bytes()).ok()).collect::<Option<_>>()?;
            search.units(&path).find_map(|elf| {
                let mut unit = gimli::Dwarf::load(|id| section(&elf, id, id.dwo_name())).ok()?;
                unit.make_dwo(&load.parent);
                let id = unit.unit(unit.units().next().ok()??).ok()?.dwo_id;
                (id == Some(load.dwo_id)).then_some(unit)
            })
        })
    }
}

/// A section that is missing reads as empty, and so does one that says nothing of functions. A
/// package's index checks the sizes of all of its sections, though.
fn section(elf: &Elf, id: SectionId, name: Option<&str>) -> gimli::Result<Part> {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames, DebugTypes};
    let is_needed = elf.has(".debug_cu_index")
        || !matches!(
            id,
            DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugNames | DebugTypes
        );
    let part = name.filter(|_| is_needed).and_then(|name| elf.section(name));
    Ok(part.unwrap_or_else(|| bytes::copied(Vec::new())))
}
