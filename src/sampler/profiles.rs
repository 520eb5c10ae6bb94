//! The recorder's heap profiles. They hold addresses, which the command names, so that writing one
//! takes little memory and time, however large the program is.

use std::time::Duration;

use nmt_model::profile::{Pc, Samples};
use nmt_model::recording::codec::fit;
use nmt_model::recording::frame::Record;
use nmt_model::recording::stacks;

use crate::profile::collect;
use crate::tracker::tags::Node;

/// These bound the memory that a whole profile takes.
const MAX_SITES: usize = 512;
const MAX_NAMED_ADDRESSES: usize = 4096;
const MAX_SYMBOL_BYTES: usize = 384 << 10;

/// The most bytes that the samples have stood for, once the profiler has started.
pub(super) fn peak_bytes() -> Option<u64> {
    collect::progress().map(|(_, bytes)| bytes)
}

/// Where the code is mapped from. A recording starts with it, since sampling can begin at any time.
pub(super) fn mappings(time: Duration) -> Option<Record> {
    Some(stacks::code(time, &collect::code().ok()?.mappings, &[]))
}

/// Gives a whole profile and its code, each of at most `room` bytes, once the profiler has started.
pub(super) fn whole(time: Duration, room: u64, mut give: impl FnMut(Record)) {
    if peak_bytes().is_none() {
        return;
    }
    let mut samples = Samples::default();
    let profile = fit(MAX_SITES, room, |sites| {
        // The last try's copy goes first, so that the two do not add up.
        drop(std::mem::take(&mut samples));
        samples = collect::samples(Some(sites));
        stacks::whole(time, &samples)
    });
    let pcs = heaviest_addresses(samples);
    // With the linker's names, the recording is of use without the program.
    if let Ok(code) = collect::code() {
        let symbols = collect::symbols(&code.mappings, &pcs, MAX_SYMBOL_BYTES);
        give(fit(symbols.len(), room, |count| {
            stacks::code(time, &code.mappings, &symbols[..count])
        }));
    }
    give(profile);
}

/// They are in ascending order.
fn heaviest_addresses(samples: Samples) -> Vec<Pc> {
    let mut pcs = Vec::new();
    for pc in samples.pcs() {
        if let Err(place) = pcs.binary_search(&pc)
            && pcs.len() < MAX_NAMED_ADDRESSES
        {
            pcs.insert(place, pc);
        }
    }
    pcs
}

/// Frames a brief profile in `buffer`, with the heaviest sites `within` a tag first. It does not allocate.
pub(super) fn brief<'a>(
    buffer: &'a mut [u8],
    time: Duration,
    within: &'static Node,
) -> Option<&'a [u8]> {
    let (sampling, _) = collect::progress()?;
    stacks::brief(buffer, time, &sampling, |keep| collect::brief(within, keep))
}
