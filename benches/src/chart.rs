//! The results as an SVG dot plot: a row for each workload and a panel for each metric.

use crate::contender::Contender;
use crate::race::{Metric, Results};
use crate::table;

const LABEL_WIDTH: f64 = 130.0;
const PANEL_WIDTH: f64 = 340.0;
const GAP: f64 = 45.0;
const TOP: f64 = 80.0;
const ROW_HEIGHT: f64 = 21.0;
/// The logarithmic axis runs from 2^-OCTAVES to 2^OCTAVES. Dots beyond it are drawn hollow at its end.
const OCTAVES: i32 = 2;

pub fn render(results: &Results) -> String {
    let names = results.heats.iter().map(|heat| heat.workload.name.as_str());
    let width = LABEL_WIDTH + 2.0 * (PANEL_WIDTH + GAP);
    let bottom = row_middle(results.heats.len()) + ROW_HEIGHT / 2.0;
    let height = bottom + 48.0;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' width='{width}' \
         font-family='sans-serif' font-size='12' fill='#222'>\n\
         <rect width='{width}' height='{height}' fill='#fff'/>\n"
    );
    for (row, name) in names.chain(["geometric mean"]).enumerate() {
        let is_mean = row == results.heats.len();
        if is_mean || row % 2 == 0 {
            let y = row_middle(row) - ROW_HEIGHT / 2.0;
            let fill = if is_mean { "#e2e6ec" } else { "#f5f6f8" };
            svg +=
                &format!("<rect y='{y}' width='{width}' height='{ROW_HEIGHT}' fill='{fill}'/>\n");
        }
        svg += &text(LABEL_WIDTH - 12.0, row_middle(row) + 4.0, "end", name);
    }
    for (index, &contender) in results.contenders[1..].iter().enumerate() {
        let x = LABEL_WIDTH + 100.0 * index as f64;
        svg += &dot(x, 22.0, contender, true);
        svg += &text(x + 10.0, 26.0, "start", contender.name());
    }
    for (index, metric) in Metric::ALL.into_iter().enumerate() {
        let left = LABEL_WIDTH + 8.0 + index as f64 * (PANEL_WIDTH + GAP);
        svg += &panel(results, metric, left, bottom);
    }
    let caption =
        format!("Further left is better; hollow dots are off the scale. {}.", table::machine());
    svg + &text(width / 2.0, height - 10.0, "middle", &caption) + "</svg>\n"
}

fn panel(results: &Results, metric: Metric, left: f64, bottom: f64) -> String {
    let reach = f64::from(OCTAVES);
    let x = |octave: f64| left + PANEL_WIDTH * (octave.clamp(-reach, reach) / reach + 1.0) / 2.0;
    let title = format!("{}, as a ratio to {}", metric.title(), results.contenders[0].name());
    let mut svg =
        format!("<g font-weight='bold'>{}</g>\n", text(x(0.0), TOP - 14.0, "middle", &title));
    for octave in (-OCTAVES..=OCTAVES).map(f64::from) {
        let stroke = if octave == 0.0 { "#222" } else { "#ccc" };
        svg += &format!("<path d='M{} {TOP}V{bottom}' stroke='{stroke}'/>\n", x(octave));
        svg += &text(x(octave), bottom + 16.0, "middle", &format!("{}×", octave.exp2()));
    }
    // In reverse, so that nmt is drawn on top.
    for &contender in results.contenders[1..].iter().rev() {
        let ratios = results.heats.iter().map(|heat| heat.ratio(contender, metric));
        for (row, ratio) in ratios.chain([results.mean(contender, metric)]).enumerate() {
            svg += &dot(x(ratio.log2()), row_middle(row), contender, ratio.log2().abs() <= reach);
        }
    }
    svg
}

fn row_middle(row: usize) -> f64 {
    TOP + ROW_HEIGHT * (row as f64 + 0.5)
}

/// The colours stay apart for colour-blind readers.
fn dot(x: f64, y: f64, contender: Contender, filled: bool) -> String {
    let (colour, radius) = match contender {
        Contender::Glibc => ("#888", 3.5),
        Contender::Snmalloc => ("#009e73", 3.5),
        Contender::Jemalloc => ("#0072b2", 3.5),
        Contender::Tracking => ("#cc79a7", 3.5),
        Contender::Other(_) => ("#e69f00", 3.5),
        _ => ("#d55e00", 5.5),
    };
    let fill = if filled { colour } else { "none" };
    format!("<circle cx='{x:.1}' cy='{y}' r='{radius}' fill='{fill}' stroke='{colour}'/>\n")
}

fn text(x: f64, y: f64, anchor: &str, content: &str) -> String {
    let content = content.replace('&', "&amp;").replace('<', "&lt;");
    format!("<text x='{x}' y='{y}' text-anchor='{anchor}'>{content}</text>\n")
}
