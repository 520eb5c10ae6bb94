//! Huge blocks, each of which is a mapping of its own.

use super::fill::{Fill, Forecast, GUESSER};
use super::supply::{Taken, is_written};
use super::{SLICE, huge_pages, page_map, purge};
use super::{books, retention};
use crate::os::{self, Errno, Extent, HUGE_PAGE};
use crate::tracker::TagId;
use crate::tracker::space::Origin;
use crate::vm::mapping::{Fresh, Purpose};
use crate::vm::run::Run;

/// A request for a mapping.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    pub size: usize,
    pub align: usize,
    pub tag: TagId,
    pub forecast: Forecast,
}

impl Need {
    fn len(self) -> Result<usize, Errno> {
        self.size.checked_next_multiple_of(SLICE).ok_or(Errno::NO_MEMORY)
    }

    fn map(self, huge_pages: bool) -> Result<Fresh, Errno> {
        // A block on small pages is aligned too, since it may earn huge ones by growing.
        let fresh =
            Fresh::map(self.len()?, self.align.max(HUGE_PAGE), Purpose::Block { huge_pages })?;
        page_map::cover(Extent::at(fresh.extent().start, SLICE))?;
        Ok(fresh)
    }

    /// The block is now `block`, for which `taken` more bytes are out, `fresh` of them newly mapped.
    #[inline(never)]
    fn note(self, fill: Fill, block: Extent, taken: usize, fresh: usize, may_learn: bool) {
        let mut books = books::lock();
        books.in_use += taken;
        let missed = if may_learn { fresh.saturating_sub(books.kept.bytes()) } else { 0 };
        books.retention.note_commit(missed);
        books.note_level();
        drop(books);
        GUESSER.note_taken(self.forecast, fill, block, fresh);
        if fresh > 0 {
            purge::make_up_for(fresh);
            if matches!(self.forecast, Forecast::Grown(..)) {
                purge::after_growth(fresh);
            }
        }
    }
}

/// With `zeroed` the mapping is a new one, since writing zeroes would make all of it resident.
pub(crate) fn take(need: Need, zeroed: bool) -> Result<Taken, Errno> {
    let (len, fill) = (need.len()?, GUESSER.guess(need.forecast, &is_written));
    let usable = |start| start % need.align == 0;
    let kept =
        (!zeroed && fill != Fill::Sparse).then(|| books::lock().kept.take(len, need.tag, usable));
    if let Some(run) = kept.flatten() {
        need.note(fill, run.extent(), len, 0, true);
        if let Err(errno) = page_map::cover(Extent::at(run.extent().start, SLICE)) {
            give_back(run);
            return Err(errno);
        }
        return Ok(Taken::used(run));
    }
    let fresh = need.map(huge_pages::are_wanted(fill == Fill::Dense))?;
    let run = Run::record(fresh, need.tag, Origin::Private)?;
    need.note(fill, run.extent(), len, len, !zeroed);
    Ok(Taken { run, stale: Extent::EMPTY })
}

pub(crate) fn give_back(mut mapping: Run) {
    let level_after = |books: &books::Books, len| {
        let level = books.level();
        retention::Level { in_use: level.in_use.saturating_sub(len), idle: level.idle + len }
    };
    let mut books = books::lock();
    let level = level_after(&books, mapping.len());
    if books.retention.excess(level) == 0 && level.idle > retention::withheld(level.in_use) {
        drop(books);
        mapping.discard_lazily();
        books = books::lock();
    }
    let level = level_after(&books, mapping.len());
    books.in_use -= mapping.len();
    let kept =
        if books.retention.excess(level) == 0 { books.kept.keep(mapping) } else { Err(mapping) };
    books.note_level();
    if let Err(mapping) = kept {
        books.retention.note_purge(mapping.len());
        drop(books);
        mapping.release();
    }
}

/// Makes the mapping hold `need` without copying, and says whether it does. It may move.
pub(crate) fn resize(mapping: &mut Run, need: Need) -> bool {
    let (Ok(len), before) = (need.len(), mapping.len()) else { return false };
    if len <= before {
        // A mapping that cannot be cut still holds the block.
        if len < before && mapping.shrink(len).is_ok() {
            books::lock().in_use -= before - len;
        }
        return true;
    }
    let (growth, fill) = (len - before, GUESSER.guess(need.forecast, &is_written));
    let end = mapping.extent().end;
    let kept = books::lock().kept.take(growth, need.tag, |start| start == end);
    if let Some(next) = kept {
        mapping.append(next);
        need.note(fill, mapping.extent(), growth, 0, true);
        return true;
    }
    let huge_pages = huge_pages::are_wanted(fill == Fill::Dense);
    let grown = match mapping.grow(len) {
        // After any other error, such as for several mappings or locked ones, a move would fail too.
        Err(Errno::NO_MEMORY) => need.map(huge_pages).and_then(|target| mapping.relocate(target)),
        grown => grown,
    };
    if grown.is_ok() {
        // The mapping has brought its old advice along. New advice that fails changes nothing.
        let _ = os::use_huge_pages(mapping.extent(), huge_pages);
        need.note(fill, mapping.extent(), growth, growth, true);
    }
    grown.is_ok()
}
