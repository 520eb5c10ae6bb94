//! Divides the resident bytes of one mapping among its pieces.

use super::claims::Piece;
use super::page_reader::{Count, PageReader};

/// Counting costs time for absent pages too, so a piece longer than this is counted last, if at all.
const VAST: usize = 1 << 30;
/// A piece longer than this may get what the others leave of the mapping's figure. That is off by
/// what they have gained or lost since smaps was read, so a shorter one is counted.
const BOUNDLESS: usize = 16 << 30;

/// The resident bytes of each of `pieces`, which make up a mapping for which smaps gave `rss`.
///
/// Where the pages have changed since smaps was read, the fresher count stands.
pub(super) fn resident_bytes(rss: u64, pieces: &[Piece], pages: &mut PageReader) -> Vec<u64> {
    let [_, .., last] = pieces else {
        return vec![rss];
    };
    let mut count = |index: usize| pages.count(pieces[index].range.clone(), last.range.end);
    let (mut vast, ordinary): (Vec<_>, Vec<_>) =
        (0..pieces.len()).partition(|&index| pieces[index].range.len() > VAST);

    let mut counts = vec![Count::default(); pieces.len()];
    for index in ordinary {
        counts[index] = count(index);
    }
    let mut found = total(&counts);
    vast.sort_by_key(|&index| pieces[index].range.len());
    for &index in &vast {
        let missing = rss.saturating_sub(found.exclusive);
        // The last piece needs no counting if all that smaps counted elsewhere is known exactly.
        let takes_the_rest = Some(&index) == vast.last() && pieces[index].range.len() > BOUNDLESS;
        if missing == 0 || found.doubtful == 0 && takes_the_rest {
            counts[index].exclusive = missing;
        } else {
            counts[index] = count(index);
        }
        found = total(&[found, counts[index]]);
    }

    // What smaps counted beyond the exclusive pages must lie in doubtful ones. Nothing tells in
    // which, so each piece gets a part in proportion to its doubtful pages.
    let real = rss.saturating_sub(found.exclusive).min(found.doubtful);
    let shares = apportion(real, found.doubtful, counts.iter().map(|count| count.doubtful));
    counts.iter().zip(shares).map(|(count, share)| count.exclusive + share).collect()
}

/// Gives each weight its part of `amount`. If the weights add up to `whole`, nothing is lost to
/// rounding.
fn apportion(
    amount: u64,
    whole: u64,
    weights: impl Iterator<Item = u64>,
) -> impl Iterator<Item = u64> {
    let (mut weighed, mut given) = (0, 0);
    weights.map(move |weight| {
        weighed += u128::from(weight);
        let due = (u128::from(amount) * weighed / u128::from(whole.max(1))) as u64;
        due - std::mem::replace(&mut given, due)
    })
}

fn total(counts: &[Count]) -> Count {
    Count {
        exclusive: counts.iter().map(|count| count.exclusive).sum(),
        doubtful: counts.iter().map(|count| count.doubtful).sum(),
    }
}
