//! A strict reader of Prometheus's text format.

use std::collections::BTreeMap;

use regex::Regex;

/// Each series' value, by its metric and the values of its labels.
pub struct Metrics(pub BTreeMap<(String, Vec<String>), u64>);

impl Metrics {
    pub fn take() -> Metrics {
        Metrics::parse(&nmt::report().prometheus())
    }

    pub fn parse(text: &str) -> Metrics {
        const VALUE: &str = r#""((?:[^"\\]|\\["\\n])+)""#;
        static SERIES: std::sync::LazyLock<Regex> = std::sync::LazyLock::new(|| {
            let labels = format!(r"\{{[a-z]+={VALUE}(?:,[a-z]+={VALUE})?\}}");
            Regex::new(&format!(r"^([a-z_]+)(?:{labels})? ([0-9]+)$")).unwrap()
        });
        assert!(text.ends_with('\n'));
        let (mut series, mut family) = (BTreeMap::new(), "");
        for line in text.lines().filter(|line| !line.starts_with("# HELP ")) {
            if let Some((name, kind)) = line.strip_prefix("# TYPE ").and_then(|l| l.split_once(' '))
            {
                assert_eq!(kind, if name.ends_with("_total") { "counter" } else { "gauge" });
                family = name;
                continue;
            }
            let parts = SERIES.captures(line).expect(line);
            assert_eq!(&parts[1], family);
            let labels =
                [2, 3].iter().filter_map(|&at| parts.get(at)).map(|l| unescape(l.as_str()));
            let key = (family.to_owned(), labels.collect());
            assert_eq!(
                series.insert(key, parts[4].parse().unwrap()),
                None,
                "{line} is there twice"
            );
        }
        Metrics(series)
    }

    pub fn get(&self, metric: &str, labels: &[&str]) -> Option<u64> {
        let labels = labels.iter().map(|&label| label.to_owned()).collect();
        self.0.get(&(metric.to_owned(), labels)).copied()
    }

    /// Over the tags that start with `prefix`.
    pub fn sum(&self, metric: &str, prefix: &str) -> u64 {
        let series = self.0.iter().filter(|((name, _), _)| name == metric);
        series
            .filter(|((_, labels), _)| labels[0].starts_with(prefix))
            .map(|(_, value)| value)
            .sum()
    }
}

fn unescape(label: &str) -> String {
    let mut characters = label.chars();
    std::iter::from_fn(|| match characters.next()? {
        '\\' => characters.next().map(|escaped| if escaped == 'n' { '\n' } else { escaped }),
        plain => Some(plain),
    })
    .collect()
}
