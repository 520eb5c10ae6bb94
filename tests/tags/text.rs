//! Reports and diffs as people read them.

use crate::child::alone;
use crate::{KIB, MIB, block, tag};

/// The last column of a table, with its indentation.
fn labels(text: &str) -> Vec<&str> {
    let column = text.lines().next().unwrap().rfind("tag").unwrap();
    let rows = text.lines().skip(1).take(text.lines().count() - 2);
    rows.map(|line| &line[column..]).collect()
}

fn cells<'a>(text: &'a str, label: &str) -> Vec<&'a str> {
    let line = text.lines().find(|line| line.ends_with(&format!("  {label}")));
    let line = line.unwrap_or_else(|| panic!("no {label} in\n{text}"));
    line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect()
}

#[test]
fn a_report_is_the_total_then_the_tree_largest_first_then_nmt() {
    alone(|| {
        let sizes =
            [("db/log", MIB), ("db/cache", 3 * MIB), ("http", 5 * MIB), ("db-x/日本語", 2 * MIB)];
        let _blocks = sizes.map(|(name, size)| tag(name).scope(|| block(size)));
        let report = nmt::report();
        let (text, exact) = (format!("{report}"), format!("{report:#}"));
        let expected = [
            "total",
            "  http",
            "  db",
            "    cache",
            "    log",
            "  db-x",
            "    日本語",
            "  untagged",
            "  nmt",
        ];
        assert_eq!(labels(&text)[..expected.len()], expected, "{text}");
        assert_eq!(labels(&exact), labels(&text));
        assert_eq!(cells(&text, "db"), ["4.0 MiB", "4.0 MiB", "2", "4.0 MiB", "4.0 MiB", "db"]);
        assert_eq!(cells(&exact, "log"), ["1048576", "1048576", "1", "1048576", "1048576", "log"]);
    });
}

#[test]
fn sizes_are_rounded_into_the_next_unit() {
    alone(|| {
        let cases =
            [(1023, "1023 B"), (1024, "1.0 KiB"), ((1 << 20) - 1, "1.0 MiB"), (3 << 39, "1.5 TiB")];
        for (bytes, shown) in cases {
            let _charge = tag("declared").charge(bytes);
            let text = nmt::report().to_string();
            assert_eq!(cells(&text, "tag")[5], "external");
            assert_eq!(cells(&text, "declared")[5], shown);
        }
    });
}

#[test]
fn thousands_of_tags_show_the_largest_and_sum_up_the_rest() {
    alone(|| {
        let baseline = nmt::report();
        let size = |index| if index == 1234 { 9 * MIB } else { KIB };
        let fill = |index| tag(&format!("tenant/t{index}/rows")).scope(|| block(size(index)));
        let _blocks: Vec<_> = (0..5000).map(fill).collect();
        let report = nmt::report();
        let text = report.to_string();
        let labels = labels(&text);
        assert!(labels.len() <= 100, "{text}");
        assert_eq!(labels[1..4], ["  tenant", "    t1234", "      rows"]);
        let shown = labels.iter().filter(|label| label.starts_with("    t")).count();
        let hidden = format!("4,{:03}", 1000 - shown);
        assert_eq!(cells(&text, &format!("({hidden} more)"))[..2], ["4.8 MiB", &hidden], "{text}");
        assert!(format!("{report:#}").lines().count() > 10_000);

        let diff = report.diff(&baseline);
        let text = diff.to_string();
        assert!(
            text.lines().count() <= 50 && text.contains("smaller changes are left out"),
            "{text}"
        );
        assert_eq!(cells(&text, "tenant/t1234/rows")[..2], ["+9.0 MiB", "+1"]);
        assert_eq!(cells(&format!("{diff:#}"), "tenant/t7/rows")[..2], ["+1024", "+1"]);
        assert_eq!(cells(&baseline.diff(&report).to_string(), "tenant/t1234")[0], "-9.0 MiB");
    });
}

#[test]
fn a_child_of_the_overflow_row_is_shown_under_it() {
    alone(|| {
        tag("untagged/overflow/mine");
        let text = nmt::report().to_string();
        assert_eq!(labels(&text)[1..4], ["  untagged", "    overflow", "      mine"]);
    });
}
