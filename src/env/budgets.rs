//! The value of a `NMT_BUDGET_*` variable: a list of limits.
//!
//! A tag's name may hold nearly anything, so a mistyped list could be read as a limit on one odd tag,
//! which would protect nothing. What looks like that is refused instead.

use std::collections::HashSet;

use nmt_model::units::{self, unquote};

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

/// Reads `2G`, `80%`, `db/cache=512M`, or several, each for another owner. The error is the cause.
pub(super) fn parse(text: &str) -> Result<Vec<LimitSetting>, String> {
    // People write 0 for "nothing" as often as for "off".
    if (units::is_off(text) && text != "0") || text.eq_ignore_ascii_case("unlimited") {
        return Ok(Vec::new());
    }
    // `db=1,5G` would be read as one byte for `db` and 5 GiB for the process.
    if text.as_bytes().windows(3).any(|three| matches!(three, [b'0'..=b'9', b',', b'0'..=b'9'])) {
        return Err("a comma between digits can mean several things".into());
    }
    let (mut limits, mut owners) = (Vec::new(), HashSet::new());
    for part in text.split([',', ';', '\n']) {
        let items = split_at_spaces(part);
        for item in &items {
            let (owner, limit) = parse_one(item, items.len() > 1)?;
            if !owners.insert(owner) {
                let owner = owner.map_or("the process".into(), |name| format!("{name:?}"));
                return Err(format!("there are two limits for {owner}"));
            }
            limits.push(limit);
        }
    }
    Ok(limits)
}

/// Spaces also occur in names and before units, so they end a limit only once it has its unit.
fn split_at_spaces(text: &str) -> Vec<&str> {
    let (mut items, mut start) = (Vec::new(), 0);
    for (end, _) in text.match_indices(char::is_whitespace) {
        let value = text[start..end].rsplit('=').next().unwrap_or_default();
        // In `4k = 1G`, what looks like an amount is a name.
        if is_amount_with_unit(unquote(value)) && !text[end..].trim_start().starts_with('=') {
            items.push(text[start..end].trim());
            start = end;
        }
    }
    items.extend(Some(text[start..].trim()).filter(|last| !last.is_empty()));
    items
}

fn is_amount_with_unit(text: &str) -> bool {
    units::share(text).is_some()
        || (units::size(text).is_some() && text.ends_with(char::is_alphabetic))
}

/// Also gives the tag's name.
fn parse_one(item: &str, is_among_spaces: bool) -> Result<(Option<&str>, LimitSetting), String> {
    let size = |text: &str| match units::size(text) {
        Some(0) => Err("no limit may be 0".to_owned()),
        Some(bytes) => Ok(bytes),
        None if units::share(text).is_some() => Err("a tag's limit cannot be a share".into()),
        None => Err(format!("{text:?} is not a limit")),
    };
    let Some((name, value)) = item.rsplit_once('=') else {
        let item = unquote(item);
        return Ok(match units::share(item) {
            Some(share) => (None, LimitSetting::Share(share)),
            None => (None, LimitSetting::Process(size(item)?)),
        });
    };
    let name = unquote(name);
    if name.is_empty() || hides_a_limit(name) || (is_among_spaces && has_space(name)) {
        return Err(format!("{item:?} is not one limit on one tag"));
    }
    Ok((Some(name), LimitSetting::Tag(name.into(), size(unquote(value))?)))
}

fn has_space(text: &str) -> bool {
    text.contains(char::is_whitespace)
}

/// Whether `name` is rather an earlier limit and a separator that is not known, with the real name.
fn hides_a_limit(name: &str) -> bool {
    let starts_with_digit = |text: &str| unquote(text).starts_with(|c: char| c.is_ascii_digit());
    let words = || name.split(|c: char| !c.is_alphanumeric() && !"./_-%".contains(c));
    name.split('=')
        .skip(1)
        .any(|after| after.is_empty() || starts_with_digit(after) || has_space(after))
        || (words().count() > 1 && (starts_with_digit(name) || words().any(is_amount_with_unit)))
        || name.contains(['"', '\''])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tag(name: &str, bytes: u64) -> LimitSetting {
        LimitSetting::Tag(name.into(), bytes)
    }

    #[test]
    fn every_separator_and_spacing_gives_the_same_limits() {
        let expected = [LimitSetting::Process(10 << 20), tag("db/cache", 3 << 29), tag("x", 1024)];
        for between in [",", ", ", " , ", ";", "; ", " ", "  ", "\t", "\n", "\r\n", ",\n", "\u{a0}"]
        {
            for items in [
                ["10M", "db/cache=1.5G", "x=1k"],
                ["10 MiB", "db/cache = 1.5 GiB", "x= 1024"],
                ["'10mb'", "\"db/cache\"=\"1.5Gi\"", "x='1 K'"],
            ] {
                for text in [items.join(between), items.join(between) + between] {
                    assert_eq!(parse(&text).as_deref(), Ok(&expected[..]), "{text:?}");
                }
            }
        }
        assert_eq!(parse("db=1k 80 %"), Ok(vec![tag("db", 1024), LimitSetting::Share(0.8)]));
    }

    #[test]
    fn unusual_names_stay_whole() {
        for name in ["k=v", "tenant 42", "4k/pages", "2024-q1", "app::db", "größe", "a|b", "4k"] {
            assert_eq!(parse(&format!("{name}=1k")), Ok(vec![tag(name, 1024)]));
            assert_eq!(parse(&format!("{name} = 1k")), Ok(vec![tag(name, 1024)]));
        }
    }

    #[test]
    fn no_other_separator_makes_two_limits_one_odd_name() {
        for between in ["|", ":", "&", "+", " and ", " | ", "\\n", "/", "-", ""] {
            for first in ["a=10M", "a=4096", "a = 10 M"] {
                let text = format!("{first}{between}db=1G");
                assert!(parse(&text).is_err(), "{text:?}: {:?}", parse(&text));
            }
        }
        for text in ["10M|db=1G", "80%:db=1G", "4096 db=1G", "10X db=1G", "a:10M db=1G"] {
            assert!(parse(text).is_err(), "{text:?}: {:?}", parse(text));
        }
    }

    #[test]
    fn a_refusal_names_its_cause() {
        for (text, cause) in [
            ("db=1,5G", "comma between digits"),
            ("1,024M", "comma between digits"),
            ("1G,80%", "two limits for the process"),
            ("a=1G a=2G", "two limits for \"a\""),
            ("db=50%", "cannot be a share"),
            ("db", "\"db\" is not a limit"),
            ("db:1G", "\"db:1G\" is not a limit"),
            ("db=1 024", "\"1 024\" is not a limit"),
            ("db=10 Gigs x=1G", "not one limit"),
            ("db==1G", "not one limit"),
            ("=1G", "not one limit"),
            ("0", "may be 0"),
            ("120%", "\"120%\" is not a limit"),
        ] {
            assert!(parse(text).is_err_and(|it| it.contains(cause)), "{text}: {:?}", parse(text));
        }
    }
}
