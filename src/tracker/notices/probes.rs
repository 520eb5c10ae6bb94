//! USDT probes. Each is a `nop` behind a semaphore, so its arguments cost nothing without a tracer.

#![allow(unsafe_code)]

use super::notice::{Notice, RangeEffect};
use probe::probe_lazy;

/// Names have a NUL after them in metadata, so they are C strings as they are.
#[inline(never)]
pub(super) fn fire(notice: &Notice) {
    match *notice {
        Notice::Range { effect, extent, node } => {
            macro_rules! range {
                ($name:ident) => {
                    probe_lazy!(nmt, $name, extent.start, extent.len(), node.name_ptr())
                };
            }
            match effect {
                RangeEffect::Reserved => range!(reserve),
                RangeEffect::Committed => range!(commit),
                RangeEffect::Uncommitted => range!(uncommit),
                RangeEffect::Released => range!(release),
                RangeEffect::Retagged { .. } => range!(retag),
            }
        }
        Notice::Remap { from, to, node } => {
            probe_lazy!(nmt, remap, from.start, from.len(), to.start, to.len(), node.name_ptr())
        }
        Notice::CodeAdded { extent, code } => probe_lazy!(
            nmt,
            code_add,
            extent.start,
            extent.len(),
            code.name.as_ptr(),
            code.kind as u8
        ),
        Notice::CodeMoved { from, to, code } => {
            probe_lazy!(nmt, code_move, from.start, to, from.len(), code.name.as_ptr())
        }
        Notice::CodeRemoved { extent, code } => {
            probe_lazy!(nmt, code_remove, extent.start, extent.len(), code.name.as_ptr())
        }
        Notice::CacheReset { reason, bytes } => {
            probe_lazy!(nmt, cache_reset, crate::os::thread_id(), reason as u8, bytes)
        }
        Notice::Budget { node, limit, limit_bytes, charged_bytes, over } => probe_lazy!(
            nmt,
            budget_crossed,
            node.name_ptr(),
            limit as u8,
            limit_bytes,
            charged_bytes,
            over
        ),
        Notice::Failure { node, size, over_budget } => {
            probe_lazy!(nmt, allocation_failed, size, node.name_ptr(), over_budget)
        }
    };
}
