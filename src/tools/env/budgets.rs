//! The value of a `NMT_BUDGET_*` variable: a list of limits.

use super::units;

/// One limit, of the kind that its variable names.
#[derive(Debug, PartialEq)]
pub(super) enum LimitSetting {
    Process(u64),
    /// Of the cgroup's limit.
    Share(f64),
    Tag(String, u64),
}

pub(super) const ACCEPTS: &str = "a size such as 512M, a share of the cgroup's limit such as 80%, \
    a tag's size such as db/cache=1.5GiB, or several with commas between them";

/// Reads `2G`, `80%`, `db/cache=512M`, or several, each for another owner. No limit may be zero,
/// which people write for "off" as often as for "nothing".
pub(super) fn parse(text: &str) -> Option<Vec<LimitSetting>> {
    let size = |text| units::size(text).filter(|bytes| *bytes > 0);
    // `db=1,5G` would be read as one byte for `db` and 5 GiB for the process.
    if text.as_bytes().windows(3).any(|three| matches!(three, [b'0'..=b'9', b',', b'0'..=b'9'])) {
        return None;
    }
    let (mut entries, mut owners) = (Vec::new(), Vec::new());
    for item in text.split(',').filter(|item| !item.trim().is_empty()) {
        let (owner, entry) = match item.rsplit_once('=') {
            Some((tag, value)) => {
                (Some(tag.trim()), LimitSetting::Tag(tag.trim().into(), size(value)?))
            }
            None => (
                None,
                units::share(item)
                    .map(LimitSetting::Share)
                    .or(size(item).map(LimitSetting::Process))?,
            ),
        };
        if owners.contains(&owner) {
            return None;
        }
        owners.push(owner);
        entries.push(entry);
    }
    Some(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_read_and_ambiguous_ones_refused() {
        let tag = |name: &str, bytes| LimitSetting::Tag(name.into(), bytes);
        assert_eq!(
            parse("80%, db/cache = 1.5 GiB,"),
            Some(vec![LimitSetting::Share(0.8), tag("db/cache", 3 << 29)])
        );
        assert_eq!(
            parse("k=v=1k,2g"),
            Some(vec![tag("k=v", 1024), LimitSetting::Process(2 << 30)])
        );
        for text in ["db=1,5G", "1,024M", "1G,80%", "a=1G,a=2G", "db=50%", "db", "0", "120%"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
