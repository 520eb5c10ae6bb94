//! Reads the profiles of the first release, which recorded them as pprof files with names.

use std::collections::HashMap;
use std::io::Read;
use std::rc::Rc;

use nmt_model::profile::export::proto::{Location, Profile, Sample};
use nmt_model::profile::symbols::{Frame, Symbols};
use nmt_model::profile::{Code, CodeMapping, Estimate, Pc, Samples, Site};
use nmt_system::names::Namer;
use prost::Message;

/// A small file can unpack to any size,
const MAX_UNPACKED_BYTES: u64 = 32 << 20;
/// and repeat a deep location or a long name any number of times. This bounds the text of all stacks.
const MAX_TEXT_BYTES: usize = 1 << 29;
/// What a frame or a site counts for besides its text.
const ITEM_BYTES: usize = 64;

/// A profile that cannot be read is empty.
fn decode(pprof: &[u8]) -> Profile {
    let mut unpacked = Vec::new();
    let read =
        flate2::read::GzDecoder::new(pprof).take(MAX_UNPACKED_BYTES).read_to_end(&mut unpacked);
    read.ok().and_then(|_| Profile::decode(&unpacked[..]).ok()).unwrap_or_default()
}

fn text(profile: &Profile, index: i64) -> &str {
    usize::try_from(index)
        .ok()
        .and_then(|index| profile.string_table.get(index))
        .map_or("", |it| it)
}

/// Reads the value with this name from any sample.
fn column(profile: &Profile, name: &str) -> impl Fn(&Sample) -> u64 + use<> {
    let column = profile.sample_type.iter().position(|kind| text(profile, kind.kind) == name);
    move |sample| column.and_then(|at| u64::try_from(*sample.value.get(at)?).ok()).unwrap_or(0)
}

/// The index of the name of the sample's tag among the profile's strings.
fn tag_of(profile: &Profile, sample: &Sample) -> i64 {
    sample
        .label
        .iter()
        .find(|label| text(profile, label.key) == "tag")
        .map_or(0, |label| label.text)
}

pub(super) fn in_use_by_tag(pprof: &[u8]) -> Vec<(String, u64)> {
    let profile = decode(pprof);
    let (in_use, mut sums) = (column(&profile, "inuse_space"), HashMap::<i64, u64>::new());
    for sample in &profile.sample {
        let sum = sums.entry(tag_of(&profile, sample)).or_default();
        *sum = sum.saturating_add(in_use(sample));
    }
    sums.into_iter().map(|(tag, bytes)| (text(&profile, tag).to_owned(), bytes)).collect()
}

/// A profile that is too large to show has no sites.
pub(super) fn read(pprof: &[u8], namer: &mut Namer) -> (Samples, Symbols) {
    convert(&decode(pprof), namer).unwrap_or_default()
}

fn convert(profile: &Profile, namer: &mut Namer) -> Option<(Samples, Symbols)> {
    let mut left = MAX_TEXT_BYTES;
    let mut spend = |bytes: usize| left.checked_sub(bytes + ITEM_BYTES).map(|rest| left = rest);

    let mut code = Code::default();
    for mapping in &profile.mapping {
        let (path, build_id) = (text(profile, mapping.filename), text(profile, mapping.build_id));
        spend(path.len() + build_id.len())?;
        code.mappings.push(CodeMapping {
            addresses: mapping.memory_start as usize..mapping.memory_limit as usize,
            file_offset: mapping.file_offset,
            path: path.into(),
            build_id: build_id.into(),
            is_replaced: false,
            is_program: code.mappings.is_empty(),
        });
    }

    // One address can have several locations, so those with names are numbered as generated code is.
    let functions: HashMap<_, _> = profile.function.iter().map(|it| (it.id, it)).collect();
    let (mut pcs, mut named) = (HashMap::new(), Vec::new());
    for Location { id, mapping_id, address, line } in &profile.location {
        let (mut frames, mut bytes) = (Vec::new(), 0);
        for (line, function) in
            line.iter().filter_map(|it| Some((it.line, functions.get(&it.function_id)?)))
        {
            let texts = [function.name, function.system_name, function.filename]
                .map(|it| text(profile, it));
            spend(texts.iter().map(|text| text.len()).sum())?;
            let [name, symbol, file] = texts;
            let mut frame = Frame::of_symbol(symbol);
            (frame.name, frame.file, frame.line) = (name.into(), file.into(), line as u32);
            bytes += name.len() + ITEM_BYTES;
            frames.push(frame);
        }
        let pc = if frames.is_empty() {
            Pc(*address as usize)
        } else {
            Pc::generated(named.len() as u32)
        };
        if !frames.is_empty() {
            named.push((pc, (*mapping_id as usize).checked_sub(1), Rc::from(frames)));
        }
        pcs.insert(*id, (pc, bytes));
    }

    let columns = [["alloc_objects", "alloc_space"], ["inuse_objects", "inuse_space"]];
    let columns = columns.map(|names| names.map(|name| column(profile, name)));
    let mut samples = Samples::default();
    samples.sampling.mean = profile.period.try_into().unwrap_or(0);
    for sample in &profile.sample {
        let [allocated, live] = columns.each_ref().map(|[blocks, bytes]| Estimate {
            // The file does not say, and this is how many to expect.
            samples: bytes(sample).div_ceil(samples.sampling.mean.max(1)).min(blocks(sample)),
            block_parts: blocks(sample).saturating_mul(Estimate::PARTS_PER_BLOCK),
            bytes: bytes(sample),
        });
        let tag = text(profile, tag_of(profile, sample));
        spend(tag.len())?;
        let stack = sample.location_id.iter().filter_map(|id| pcs.get(id));
        let stack = stack.map(|(pc, bytes)| spend(*bytes).map(|()| *pc)).collect::<Option<_>>()?;
        samples.sites.push(Site { stack, tag: tag.into(), allocated, live, ..Site::default() });
    }
    let mut symbols = namer.resolve(&samples, &code);
    named.into_iter().for_each(|(pc, mapping, frames)| symbols.insert(pc, mapping, frames));
    Some((samples, symbols))
}
