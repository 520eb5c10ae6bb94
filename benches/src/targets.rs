//! What nmt must achieve in the race, and in the real programs.

use crate::contender::Contender::{Glibc, Mimalloc, Nmt, NmtHardened, NmtSampling};
use crate::race::Metric::{PeakRss, Time};
use crate::race::{Heat, Kind, Results, Workload};
use crate::verdict::Verdict;

/// The most time that a workload may take against the baseline.
fn limit(workload: &Workload) -> f64 {
    match workload.kind {
        Kind::Preloaded => 1.1,
        _ if workload.name == "responses" => 1.3,
        _ if has_tags(workload) => 1.5,
        _ => 1.2,
    }
}

fn has_tags(workload: &Workload) -> bool {
    workload.kind == Kind::Tagged || ["tagged-table", "responses"].contains(&&*workload.name)
}

/// Judges the targets that the workloads and contenders which ran can speak to. Of single workloads
/// it lists only those that miss.
pub fn judge(results: &Results) -> Vec<Verdict> {
    if !results.contenders.contains(&Nmt) {
        return Vec::new();
    }
    let (baseline, time) = (results.contenders[0].name(), |heat: &Heat| heat.ratio(Nmt, Time));
    let is_plain = |it: &&Heat| !has_tags(&it.workload) && it.workload.kind != Kind::Preloaded;
    let logs: Vec<f64> = results.heats.iter().filter(is_plain).map(|it| time(it).ln()).collect();
    let mean = (logs.len() > 1).then(|| {
        let what = format!("time against {baseline} without tags, geometric mean");
        Verdict::at_most(what, (logs.iter().sum::<f64>() / logs.len() as f64).exp(), 0.9, "×")
    });
    let each = results.heats.iter().map(|heat| {
        let what = format!("time against {baseline} in {}", heat.workload.name);
        Verdict::at_most(what, time(heat), limit(&heat.workload), "×")
    });
    mean.into_iter().chain(each.filter(Verdict::is_missed)).collect()
}

/// The same for the real programs.
pub fn judge_apps(results: &Results) -> Vec<Verdict> {
    let targets = [
        (Time, Nmt, Mimalloc, 0.95),
        (PeakRss, Nmt, Glibc, 1.08),
        (Time, NmtHardened, Nmt, 1.15),
        (Time, NmtSampling, Nmt, 1.03),
    ];
    let ran = |contender| results.contenders.contains(&contender);
    let judged = targets.into_iter().filter(|&(_, subject, base, _)| ran(subject) && ran(base));
    let verdicts = judged.map(|(metric, subject, base, limit)| {
        let ratio = results.mean(subject, metric) / results.mean(base, metric);
        let (title, subject, base) = (metric.title(), subject.name(), base.name());
        let what = format!("{title} of {subject} against {base}, geometric mean");
        Verdict::at_most(what, ratio, limit, "×")
    });
    verdicts.collect()
}
