//! A profile as a gzipped pprof file, laid out as Go's heap profiles are.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::time::SystemTime;

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use crate::readers::pprof as proto;
use crate::readers::profile::model::{Estimate, Pc, Samples};
use crate::readers::profile::symbols::{Call, Frame, Symbols};

/// For a stripped program, whose frames get their names later: the viewer then hides the allocator.
const ALLOCATOR_FRAMES: &str = "(.*::)?__rust_(alloc|alloc_zeroed|realloc)|nmt::heap::.*";

/// Which figure a viewer shows until it is asked for another.
#[derive(Clone, Copy)]
pub(in crate::readers::profile) enum Opening {
    InUse,
    Allocated,
}

pub(in crate::readers::profile) fn encode(
    samples: &Samples,
    symbols: &Symbols,
    opening: Opening,
) -> io::Result<Vec<u8>> {
    let mut builder = Builder::default();
    builder.text("");
    builder.describe(samples, opening);
    builder.add_mappings(symbols);
    for site in &samples.sites {
        let calls = symbols.calls(&site.stack);
        let location_id: Vec<_> = calls.into_iter().map(|call| builder.location(call)).collect();
        let mut tags = BTreeMap::from([(&site.tag, [site.allocated, Estimate::ZERO])]);
        for generation in &site.generations {
            tags.entry(generation.tag.as_ref().unwrap_or(&site.tag)).or_default()[1] +=
                generation.live;
        }
        for (tag, [allocated, live]) in tags {
            let values = [allocated.blocks(), allocated.bytes, live.blocks(), live.bytes];
            let sample = proto::Sample {
                location_id: location_id.clone(),
                value: values.map(|value| value as i64).to_vec(),
                label: vec![proto::Label { key: builder.text("tag"), text: builder.text(tag) }],
            };
            builder.profile.sample.push(sample);
        }
    }
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    gzip.write_all(&builder.profile.encode_to_vec())?;
    gzip.finish()
}

/// What a reader of the profile should know about its figures.
fn caveats(Samples { sampling, .. }: &Samples) -> Vec<String> {
    let mut caveats = Vec::new();
    if sampling.mean == 0 {
        caveats.push("Profiling was never started: call nmt::profile::start.".to_owned());
    }
    if sampling.lost > 0 {
        caveats.push(format!("{} samples were lost for lack of memory.", sampling.lost));
    }
    caveats
}

/// Adds each string, function and location once.
#[derive(Default)]
struct Builder {
    profile: proto::Profile,
    strings: HashMap<String, i64>,
    functions: HashMap<[i64; 3], u64>,
    /// One address can appear with more or fewer of its inlined frames hidden.
    locations: HashMap<(Pc, usize), u64>,
}

impl Builder {
    fn describe(&mut self, samples: &Samples, opening: Opening) {
        self.profile.sample_type = vec![
            self.value_type("alloc_objects", "count"),
            self.value_type("alloc_space", "bytes"),
            self.value_type("inuse_objects", "count"),
            self.value_type("inuse_space", "bytes"),
        ];
        self.profile.default_sample_type = self.text(match opening {
            Opening::InUse => "inuse_space",
            Opening::Allocated => "alloc_space",
        });
        self.profile.period_type = Some(self.value_type("space", "bytes"));
        self.profile.period = samples.sampling.mean.try_into().unwrap_or(i64::MAX);
        self.profile.drop_frames = self.text(ALLOCATOR_FRAMES);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.profile.time_nanos = now.as_nanos() as i64;
        self.profile.comment = caveats(samples).iter().map(|text| self.text(text)).collect();
    }

    fn add_mappings(&mut self, symbols: &Symbols) {
        for ((mapping, has_names), id) in symbols.mappings.iter().zip(&symbols.has_names).zip(1..) {
            let mapping = proto::Mapping {
                id,
                memory_start: mapping.addresses.start as u64,
                memory_limit: mapping.addresses.end as u64,
                file_offset: mapping.file_offset,
                filename: self.text(&mapping.path.to_string_lossy()),
                build_id: self.text(&mapping.build_id),
                has_functions: *has_names,
                ..Default::default()
            };
            self.profile.mapping.push(mapping);
        }
    }

    fn location(&mut self, Call { pc, mapping, frames }: Call) -> u64 {
        let next = self.profile.location.len() as u64 + 1;
        let id = *self.locations.entry((pc, frames.len())).or_insert(next);
        if id == next {
            if let Some(index) = mapping.filter(|_| frames.iter().any(|frame| frame.line != 0)) {
                let mapping = &mut self.profile.mapping[index];
                mapping.has_filenames = true;
                mapping.has_line_numbers = true;
                mapping.has_inline_frames = true;
            }
            let line = |frame: &Frame| proto::Line {
                function_id: self.function(frame),
                line: frame.line.into(),
            };
            let location = proto::Location {
                id,
                mapping_id: mapping.map_or(0, |index| index as u64 + 1),
                address: pc.address().unwrap_or(0) as u64,
                line: frames.iter().map(line).collect(),
            };
            self.profile.location.push(location);
        }
        id
    }

    fn function(&mut self, frame: &Frame) -> u64 {
        let key = [&frame.name, &frame.symbol, &frame.file].map(|text| self.text(text));
        let next = self.profile.function.len() as u64 + 1;
        let id = *self.functions.entry(key).or_insert(next);
        if id == next {
            let [name, system_name, filename] = key;
            self.profile.function.push(proto::Function { id, name, system_name, filename });
        }
        id
    }

    fn value_type(&mut self, kind: &str, unit: &str) -> proto::ValueType {
        proto::ValueType { kind: self.text(kind), unit: self.text(unit) }
    }

    fn text(&mut self, text: &str) -> i64 {
        if let Some(&index) = self.strings.get(text) {
            return index;
        }
        let index = self.profile.string_table.len() as i64;
        self.profile.string_table.push(text.to_owned());
        self.strings.insert(text.to_owned(), index);
        index
    }
}
