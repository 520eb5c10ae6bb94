//! Asking the budgets before a commit.

use super::range_lock::RangeLock;
use crate::os::{Errno, Extent};
use crate::tracker::budget::{self, Claim};
use crate::tracker::space::SPACE;
use crate::tracker::{Error, Tag};

/// A commit that adds to several tags claims room for one after the other. Two such commits could
/// each be refused for the other's first claim, so they take turns, by locking this range that no
/// region has.
const SEVERAL_TAGS: Extent = Extent::at(0, 1);

/// Room under the hard limits of each tag that a commit adds to. Each claim is dropped before the
/// handle that keeps its tag open.
pub(super) struct Admission {
    first: Option<(Claim, Tag)>,
    others: Vec<(Claim, Tag)>,
}

impl Admission {
    pub(super) fn to_commit(mut rest: Extent) -> Result<Admission, Error> {
        let (first, second) = (next_run(&mut rest), next_run(&mut rest));
        let _lock = second.is_some().then(|| RangeLock::take(SEVERAL_TAGS));
        let mut admission = Admission { first: None, others: Vec::new() };
        let later = std::iter::from_fn(|| next_run(&mut rest));
        for (tag, bytes) in first.into_iter().chain(second).chain(later) {
            let claim = budget::claim(tag.node(), bytes, 0);
            let entry = (claim.map_err(|overrun| Error::over_budget(bytes, overrun))?, tag);
            if admission.first.is_none() {
                admission.first = Some(entry);
            } else if admission.others.try_reserve(1).is_ok() {
                admission.others.push(entry);
            } else {
                return Err(Error::refused("cannot commit", Errno::NO_MEMORY));
            }
        }
        Ok(admission)
    }
}

/// Takes the leading uncommitted pieces of one tag off `rest`, and returns the tag and their size.
fn next_run(rest: &mut Extent) -> Option<(Tag, u64)> {
    let space = SPACE.lock();
    let mut holes = space.pieces(*rest).filter(|(_, state)| !state.committed).peekable();
    let Some(id) = holes.peek().map(|(_, state)| state.tag) else {
        rest.start = rest.end;
        return None;
    };
    let mut bytes = 0;
    for (hole, _) in holes.take_while(|(_, state)| state.tag == id) {
        bytes += hole.len() as u64;
        rest.start = hole.end;
    }
    Some((Tag::of(id), bytes))
}
