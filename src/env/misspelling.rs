//! Tells a misspelt variable of nmt's from one of other software, which uses `NMT_` too.

/// How a word that is meant for nmt may start, and a part of the names that it is then meant for.
const HINTS: [(&str, &str); 7] = [
    ("PROF SAMPL HEAP LEAK", "PROFILE"),
    ("REC", "RECORD"),
    ("REPORT STATS SUMMARY", "REPORT"),
    ("HUGE THP", "HUGE"),
    ("INTERV PERIOD", "INTERVAL"),
    ("BUDG LIMIT MEM", "BUDGET"),
    ("SOFT HARD FATAL", "BUDGET"),
];

/// Those of the `known` names that `name` may be meant for. There are none if it is known itself.
pub(super) fn meant_by<'a>(name: &str, known: &[&'a str]) -> Vec<&'a str> {
    let upper = name.to_ascii_uppercase();
    let Some(rest) = upper.trim().strip_prefix("NMT").filter(|_| !known.contains(&name)) else {
        return Vec::new();
    };
    let those = |is_meant: &dyn Fn(&str) -> bool| -> Vec<&'a str> {
        known.iter().copied().filter(|known| is_meant(known)).collect()
    };
    let close = those(&|known| lacks(known, &upper) <= 1 && lacks(&upper, known) <= 1);
    if !close.is_empty() {
        return close;
    }
    let words = || rest.split(|c: char| !c.is_ascii_alphabetic());
    let has_word = |start| words().any(|word| word.starts_with(start));
    those(&|known| {
        HINTS.iter().any(|(starts, part)| known.contains(part) && starts.split(' ').any(has_word))
    })
}

/// How many of the letters of `whole` are not in `text`, in any order.
fn lacks(text: &str, whole: &str) -> usize {
    let count = |text: &str, letter| text.matches(letter).count();
    ('A'..='Z').map(|letter| count(whole, letter).saturating_sub(count(text, letter))).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    const KNOWN: [&str; 5] =
        ["NMT_REPORT", "NMT_HUGE_PAGES", "NMT_RECORD", "NMT_PROFILE", "NMT_BUDGET_HARD"];

    #[test]
    fn a_slip_or_another_word_leads_to_the_known_name() {
        for (meant, names) in KNOWN.into_iter().zip([
            "nmt_report NMT-REPORT NMTREPORT NMT_REPROT NMT_REPORTS NMT_EXIT_REPORT NMT_STATS",
            "NMT_HUGEPAGES NMT_HUGE_PAGE NMT_HUGE NMT_THP NMT_HUGH_PAGES",
            "NMT_REC NMT_RECORDING NMT_RECORD_DIR NMT_RCORD NMT_FLIGHT_RECORDER",
            "NMT_PROF NMT_PROFILING NMT_PORFILE NMT_HEAP_PROFILE NMT_SAMPLING",
            "NMT_BUDGET NMT_HARD_BUDGET NMT_BUGDET_HARD NMT_LIMIT NMT_MAX_MEMORY NMT_HARD",
        ]) {
            names.split(' ').for_each(|name| assert_eq!(meant_by(name, &KNOWN), [meant], "{name}"));
        }
    }

    #[test]
    fn known_names_and_other_softwares_are_left_alone() {
        let others =
            "NMT NMT_MODEL NMT_PORT NMT_SERVICE_HOST NMT_ROOT NMT_BEAM_SIZE REPORT PROFILE";
        for name in others.split(' ').chain(KNOWN) {
            assert_eq!(meant_by(name, &KNOWN), [""; 0], "{name}");
        }
    }
}
