//! Divides the resident bytes of one mapping among its pieces.

use nmt_model::resident::claims::Piece;

use super::page_reader::{Count, PageReader};

/// The resident bytes of each of `pieces`, which make up a mapping for which smaps gave `rss`.
///
/// Where the pages have changed since smaps was read, the fresher count stands.
pub(super) fn resident_bytes(rss: u64, pieces: &[Piece], pages: &mut PageReader) -> Vec<u64> {
    let [_, .., last] = pieces else {
        return vec![rss];
    };
    let counts: Vec<_> =
        pieces.iter().map(|piece| pages.count(piece.range.clone(), last.range.end)).collect();
    let found = total(&counts);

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
