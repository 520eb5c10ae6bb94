//! Handing out runs, and taking them back.
//!
//! A run is the first fit among idle pages if there is one, and otherwise among the free pages of
//! the arenas that suit its [`Fill`]. Free neighbours are one stretch by construction, so splitting
//! and coalescing are bit operations.

use super::arena::{self, Among, Arena, Commit, Effort, Fit, Opening, Zone};
use super::books::{self, Books};
use super::fill::{Cohort, Fill, Forecast, GUESSER};
use super::index::Pick;
use super::{SLICE, huge_pages, page_map, purge};
use crate::os::{self, Errno, Extent, HUGE_PAGE};
use crate::vm::mapping::{Fresh, Purpose};
use crate::vm::run::Run;

/// The first arena is small, so that a program which locks its memory stays within the usual limit.
/// It has room for a buffer of 1 MiB beside a few spans.
const MIN_ARENA: usize = 20 * SLICE;

/// A request for a run.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    /// Whole pages, and with what the alignment may waste at most [`MAX_RUN`](super::MAX_RUN).
    pub len: usize,
    pub align: usize,
    pub forecast: Forecast,
    /// Whether the caller will see to [`Taken::collapsed`].
    pub may_collapse: bool,
}

pub(crate) struct Taken {
    pub run: Run,
    /// Outside this part the run holds zeroes.
    pub stale: Extent,
    /// These addresses were copied into huge pages, which filled any holes in the spans there.
    pub collapsed: Extent,
}

impl Taken {
    /// A run that somebody has used before.
    pub(crate) fn used(run: Run) -> Taken {
        Taken { stale: run.extent(), run, collapsed: Extent::EMPTY }
    }
}

pub(super) fn residency(part: Extent) -> usize {
    os::resident_pages(part) * os::page_size()
}

/// Where one request looks, and how hard it tries for huge pages.
#[derive(Clone, Copy)]
struct Plan {
    fit: Fit,
    fill: Fill,
    effort: Effort,
}

impl Plan {
    fn new(books: &Books, need: Need, fill: Fill) -> Plan {
        let earned = fill == Fill::Dense && books.retention.is_growing(need.len);
        let effort = match huge_pages::are_wanted(earned) {
            false => Effort::None,
            true if need.may_collapse => Effort::Collapse,
            true => Effort::Advise,
        };
        Plan { fit: Fit { len: need.len, align: need.align }, fill, effort }
    }

    fn zone(self) -> Zone {
        if self.effort == Effort::None { Zone::Sparse } else { Zone::Dense }
    }

    fn take(self, books: &mut Books) -> Option<Result<(Run, Extent, Commit), Errno>> {
        let is_sparse = self.zone() == Zone::Sparse && self.fill == Fill::Sparse;
        // The rest of the latest huge page is idle too, and is left for runs that will fill it.
        let may_use_huge = self.fill == Fill::Dense || books.idle_in_arenas() > HUGE_PAGE;
        let places = [
            Some((Zone::Dense, Among::Idle)).filter(|_| may_use_huge && !is_sparse),
            Some((Zone::Sparse, Among::Idle)).filter(|_| !is_sparse),
            Some((self.zone(), Among::All)),
        ];
        places.into_iter().flatten().find_map(|(zone, among)| self.take_in(books, zone, among))
    }

    fn take_in(
        self,
        books: &mut Books,
        zone: Zone,
        among: Among,
    ) -> Option<Result<(Run, Extent, Commit), Errno>> {
        let take = |arena: &mut Arena| Some(arena.take(arena.find(self.fit, among)?, self.effort));
        // Linux hands out falling addresses, so the highest arena is the oldest.
        books.with_arena(Pick::Highest(self.fit.want(zone, among)), take)?
    }

    fn note(self, books: &mut Books, taken: usize, commit: &Commit) {
        books.in_use += taken;
        books.retention.note_commit(commit.fresh.saturating_sub(books.kept.bytes()));
        if self.fill == Fill::Dense {
            books.retention.note_dense(self.fit.len, commit.fresh);
        }
        books.note_level();
    }
}

pub(crate) fn take(need: Need) -> Result<Taken, Errno> {
    let fill = GUESSER.guess(need.forecast, &residency);
    let mut books = books::lock();
    let plan = Plan::new(&books, need, fill);
    let mut found = plan.take(&mut books);
    let room = plan.fit.room().next_multiple_of(SLICE);
    // Each arena doubles its zone.
    let doubling = books.reserved_for(plan.zone()).max(2 * room).clamp(MIN_ARENA, arena::MAX_LEN);
    let unit = if plan.zone() == Zone::Dense { 2 * HUGE_PAGE } else { SLICE };
    let (mut len, mut zone) = (doubling.next_multiple_of(unit), plan.zone());
    let (mut run, mut stale, commit) = loop {
        if let Some(found) = found {
            break found?;
        }
        drop(books);
        let fresh = map_arena(len, zone);
        books = books::lock();
        let added = fresh.and_then(|it| books.add_arena(it, zone));
        // If the address space is short, room in the other zone comes next, and then smaller arenas.
        let zones = [zone, Zone::Dense, Zone::Sparse];
        found = zones.into_iter().find_map(|zone| plan.take_in(&mut books, zone, Among::All));
        match added {
            Err(errno) if found.is_none() && len == room => return Err(errno),
            Err(_) => (len, zone) = (room.max((len / 2).next_multiple_of(SLICE)), Zone::Sparse),
            Ok(()) => {}
        }
    };
    plan.note(&mut books, run.len(), &commit);
    drop(books);
    // A run pays for all of a huge page that it opens, since later runs find the rest resident.
    let mut fresh = commit.fresh;
    if fill == Fill::Sparse && !stale.is_empty() && run.discard(stale).is_ok() {
        fresh = run.len();
        stale = if os::discard_zeroes() { Extent::EMPTY } else { stale };
    }
    GUESSER.note_taken(need.forecast, fill, run.extent(), fresh);
    Ok(Taken { run, stale, collapsed: follow_up(commit, !need.may_collapse) })
}

fn map_arena(len: usize, zone: Zone) -> Result<Fresh, Errno> {
    let huge_pages = zone == Zone::Dense;
    let align = if huge_pages { HUGE_PAGE } else { SLICE };
    let fresh = Fresh::map(len, align, Purpose::Arena { huge_pages })?;
    page_map::cover(fresh.extent())?;
    Ok(fresh)
}

/// Makes the system calls that a commit asks for, and returns what was collapsed.
fn follow_up(commit: Commit, may_split: bool) -> Extent {
    if commit.fresh > 0 {
        purge::make_up_for(commit.fresh, may_split);
    }
    let Some(Opening { close, open, collapse }) = commit.opening else { return Extent::EMPTY };
    let closed = !close.is_empty() && os::use_huge_pages(close, false).is_ok();
    if os::use_huge_pages(open, true).is_ok() {
        (collapse.start..collapse.end).step_by(HUGE_PAGE).for_each(os::collapse_huge_page);
    }
    books::lock().with_arena_of(open, |arena| arena.end_opening(open, closed));
    collapse
}

/// Lengthens a run by `need`, if the pages after it are free and suit.
pub(crate) fn extend(run: &mut Run, need: Need) -> bool {
    let fill = GUESSER.guess(need.forecast, &residency);
    let mut books = books::lock();
    let (plan, next) = (Plan::new(&books, need, fill), Extent::at(run.extent().end, need.len));
    let taken = books.with_arena_of(run.extent(), |arena| {
        // A copy to the right kind of pages costs less than this much of the wrong kind.
        let suits =
            || arena.zone == plan.zone() || next.len() - arena.committed_bytes(next) < HUGE_PAGE;
        (arena.is_free(next) && suits()).then(|| arena.take(next, plan.effort).ok())?
    });
    let Some((next, _, commit)) = taken else { return false };
    plan.note(&mut books, next.len(), &commit);
    drop(books);
    run.append(next);
    GUESSER.note_taken(need.forecast, fill, run.extent(), commit.fresh);
    follow_up(commit, true);
    true
}

/// Commits the holes of a span that is to be filled again, and returns what was collapsed.
pub(crate) fn recommit(span: Extent) -> Result<Extent, Errno> {
    let need =
        Need { len: span.len(), align: SLICE, forecast: Forecast::Filled, may_collapse: true };
    let mut books = books::lock();
    let plan = Plan::new(&books, need, Fill::Dense);
    let commit = books.with_arena_of(span, |arena| arena.commit(span, plan.effort))?;
    plan.note(&mut books, 0, &commit);
    drop(books);
    Ok(follow_up(commit, false))
}

/// Frees a run, or a part of one. It makes no system call: see [`purge::excess`].
pub(crate) fn give_back(run: Run) {
    let mut books = books::lock();
    books.in_use -= run.len();
    books.with_arena_of(run.extent(), |arena| arena.give_back(run));
    books.note_level();
}

/// Lets later blocks of `cohort` learn from one that is about to be freed. It takes no lock.
pub(crate) fn note_free(cohort: Cohort, block: Extent) {
    GUESSER.note_free(cohort, block, &residency);
}
