//! What nmt must achieve in the race, and in the real programs.

use crate::contender::Contender::{Glibc, Mimalloc, Nmt, NmtHardened, NmtSampling};
use crate::race::Metric::{PeakRss, Time};
use crate::race::{Heat, Kind, Results};
use crate::verdict::Verdict;

/// Judges the targets that the workloads and contenders which ran can speak to.
pub fn judge(results: &Results) -> Vec<Verdict> {
    if !results.contenders.contains(&Nmt) {
        return Vec::new();
    }
    let mean = results.mean(Nmt, Time);
    let mut verdicts =
        vec![Verdict::at_most("time against mimalloc, geometric mean", mean, 0.80, "×")];

    for &peer in results.contenders[1..].iter().filter(|&&peer| peer != Nmt) {
        let what = format!("time against {}, geometric mean", peer.name());
        verdicts.push(Verdict::at_most(what, mean / results.mean(peer, Time), 1.0, "×"));
    }

    let time = |heat: &Heat| heat.ratio(Nmt, Time);
    if let Some(worst) = results.heats.iter().max_by(|a, b| time(a).total_cmp(&time(b))) {
        let what = format!("time against mimalloc, worst workload ({})", worst.workload.name);
        verdicts.push(Verdict::at_most(what, time(worst), 1.05, "×"));
    }

    let rss = results.mean(Nmt, PeakRss);
    verdicts.push(Verdict::at_most("peak RSS against mimalloc, geometric mean", rss, 0.80, "×"));

    verdicts.extend(results.heats.iter().filter_map(|tagged| {
        let name = tagged.workload.name.strip_suffix("-tags")?;
        let plain = results.heats.iter().find(|heat| heat.workload.name == name)?;
        let ratio = tagged.median(Nmt, Time) / plain.median(Nmt, Time);
        let limit = if plain.workload.kind == Kind::Program { 1.03 } else { 1.12 };
        Some(Verdict::at_most(
            format!("time with 16 tags against none ({name})"),
            ratio,
            limit,
            "×",
        ))
    }));
    verdicts
}

/// The same for the real programs.
pub fn judge_apps(results: &Results) -> Vec<Verdict> {
    let targets = [
        (Time, Nmt, Mimalloc, 0.95),
        (PeakRss, Nmt, Glibc, 1.0),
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
