//! The few mappings of freed huge blocks that are kept for a program that cycles through them.

use super::SLICE;
use crate::os::Extent;
use crate::tracker::TagId;
use crate::vm::mapping;
use crate::vm::run::Run;

/// They are committed, and count under `nmt/heap`. An empty run is an unused place.
pub(super) struct Kept([Run; 8]);

impl Kept {
    pub(super) const fn new() -> Kept {
        Kept([const { Run::EMPTY }; 8])
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.iter().map(Run::len).sum()
    }

    /// Hands `tag` the first `len` bytes of the smallest mapping whose start suits.
    pub(super) fn take(
        &mut self,
        len: usize,
        tag: TagId,
        suits: impl Fn(usize) -> bool,
    ) -> Option<Run> {
        let fitting = self.0.iter_mut().filter(|it| it.len() >= len && suits(it.extent().start));
        let kept = fitting.min_by_key(|kept| kept.len())?;
        mapping::hand_over(Extent::at(kept.extent().start, len), tag).ok()?;
        let rest = kept.split_off(len);
        Some(std::mem::replace(kept, rest))
    }

    /// Gives the mapping back if there is no place for it.
    pub(super) fn keep(&mut self, mut run: Run) -> Result<(), Run> {
        let follows = |kept: &Run| kept.len() > 0 && kept.extent().start == run.extent().end;
        let place = self.0.iter().position(follows);
        let Some(place) = place.or_else(|| self.0.iter().position(|kept| kept.len() == 0)) else {
            return Err(run);
        };
        if mapping::hand_over(run.extent(), TagId::HEAP).is_err() {
            return Err(run);
        }
        if self.0[place].len() > 0 {
            run.append(std::mem::replace(&mut self.0[place], Run::EMPTY));
        }
        self.0[place] = run;
        Ok(())
    }

    /// Cuts about `goal` bytes off a mapping, as a mapping of their own for the caller to release.
    pub(super) fn shed(&mut self, goal: usize) -> Option<Run> {
        let kept = self.0.iter_mut().find(|kept| kept.len() > 0)?;
        let rest = kept.len().saturating_sub(goal.max(1).next_multiple_of(SLICE));
        let tail = kept.split_off(rest);
        if rest > 0 && mapping::hand_over(tail.extent(), TagId::HEAP).is_err() {
            // Without metadata for another record, the mapping can go only whole.
            kept.append(tail);
            return Some(kept.split_off(0));
        }
        Some(tail)
    }
}
