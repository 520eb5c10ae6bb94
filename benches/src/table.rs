//! The results as Markdown that also reads well in a terminal.

use std::{fs, iter, thread};

use crate::race::{Heat, Metric, Results};

pub const MIB: f64 = (1 << 20) as f64;

pub fn render(results: &Results) -> String {
    let mut page = format!("{}. {}; lower is better.\n", machine(), results.method.describe());
    for metric in Metric::ALL {
        let baseline = results.contenders[0].name();
        page += &format!("\n{}, as a ratio to {baseline}:\n\n", metric.title());
        page += &ratios(results, metric);
    }
    let noise = |heat: &Heat| results.contenders.iter().map(|&ran| heat.noise(ran)).sum::<f64>();
    let cells = results.heats.len() * results.contenders.len();
    let noise = 100.0 * results.heats.iter().map(noise).sum::<f64>() / cells as f64;
    page + &format!("\nNoise: on average a median time lies {noise:.1}% above the best round.\n")
}

fn ratios(results: &Results, metric: Metric) -> String {
    let (baseline, others) = (results.contenders[0], &results.contenders[1..]);
    let row = |heat: &Heat| {
        let median = heat.median(baseline, metric);
        let absolute = match metric {
            Metric::Time => format!("{:.0} ms", median * 1e3),
            Metric::PeakRss => format!("{:.1} MiB", median / MIB),
        };
        let ratios = others.iter().map(|&other| format!("{:.2}", heat.ratio(other, metric)));
        [heat.workload.name.clone(), absolute].into_iter().chain(ratios).collect()
    };
    let means = others.iter().map(|&other| format!("{:.2}", results.mean(other, metric)));
    let means = ["**geometric mean**".to_owned(), String::new()].into_iter().chain(means).collect();
    let header = iter::once("Workload").chain(results.contenders.iter().map(|ran| ran.name()));
    markdown(
        header.map(str::to_owned).collect(),
        results.heats.iter().map(row).chain([means]).collect(),
    )
}

/// A padded table whose first column is aligned left and whose others are aligned right.
pub fn markdown(header: Vec<String>, rows: Vec<Vec<String>>) -> String {
    let width = |column: usize| {
        let cells = iter::once(&header).chain(&rows).map(|row| row[column].chars().count());
        cells.fold(3, usize::max)
    };
    let widths: Vec<usize> = (0..header.len()).map(width).collect();
    let rule = widths.iter().enumerate().map(|(column, &width)| match column {
        0 => "-".repeat(width),
        _ => format!("{:->width$}", ":"),
    });
    let line = |row: &Vec<String>| {
        let cells =
            iter::zip(row, &widths).enumerate().map(|(column, (cell, &width))| match column {
                0 => format!("| {cell:<width$} "),
                _ => format!("| {cell:>width$} "),
            });
        cells.collect::<String>() + "|\n"
    };
    [&header, &rule.collect()].into_iter().chain(&rows).map(line).collect()
}

/// The hardware and the kernel settings that the figures depend on.
pub fn machine() -> String {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let between = |text: String, start: &str, end: char| {
        let value = text.split_once(start).and_then(|(_, rest)| rest.split(end).next());
        value.unwrap_or("unknown").to_owned()
    };
    format!(
        "{}, {} cores, Linux {}, transparent huge pages: {}",
        between(read("/proc/cpuinfo"), "model name\t: ", '\n'),
        thread::available_parallelism().map_or(1, usize::from),
        read("/proc/sys/kernel/osrelease").trim(),
        between(read("/sys/kernel/mm/transparent_hugepage/enabled"), "[", ']'),
    )
}
