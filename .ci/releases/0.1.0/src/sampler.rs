use std::path::{Path, PathBuf};
use std::time::Duration;

use nmt::sampler::{CgroupBudget, Config, Recorder, Sample, Sampler};
use nmt::{Error, Usage, events::Filter};

use crate::{Debug, Plain};

const _: fn(&Sample) -> Duration = Sample::elapsed;
const _: fn(&Sample) -> Option<u64> = Sample::rss_bytes;
const _: fn(&Sample) -> Option<u64> = Sample::cgroup_usage_bytes;
const _: fn(&Sample) -> Option<u64> = Sample::cgroup_limit_bytes;
const _: fn(&Sample) -> Usage = Sample::total;
const _: fn(&Sample, &str) -> Option<Usage> = Sample::tag;
implements!(Sample: Plain + Clone + Debug);

const _: fn() -> CgroupBudget = CgroupBudget::new;
const _: fn(CgroupBudget, f64) -> CgroupBudget = CgroupBudget::soft;
const _: fn(CgroupBudget, f64) -> CgroupBudget = CgroupBudget::hard;
const _: fn(CgroupBudget, f64) -> CgroupBudget = CgroupBudget::fatal;
implements!(CgroupBudget: Plain + Clone + Copy + Debug + Default + PartialEq);

const _: fn() -> Config = Config::new;
const _: fn(Config, Duration) -> Config = Config::interval;
const _: fn(Config, u64) -> Config = Config::history_bytes;
const _: fn(Config, Filter) -> Config = Config::events;
const _: fn(Config, CgroupBudget) -> Config = Config::cgroup_budget;
const _: fn(Config, Recorder) -> Config = Config::record;
implements!(Config: Plain + Clone + Debug + Default);

const _: fn(Recorder, u64) -> Recorder = Recorder::max_bytes;
const _: fn(Recorder, usize) -> Recorder = Recorder::keep;
const _: fn(Recorder, Duration) -> Recorder = Recorder::details_interval;
implements!(Recorder: Plain + Clone + Debug);

const _: fn(Config) -> Result<Sampler, Error> = Sampler::start;
const _: fn(&Sampler) = Sampler::sample_now;
const _: fn(&Sampler) -> Vec<Sample> = Sampler::samples;
const _: fn(&Sampler) -> String = Sampler::chrome_trace;
const _: fn(&Sampler) -> Option<&Path> = Sampler::recording_path;
implements!(Sampler: Send + Sync + Unpin + Debug);

const _: CgroupBudget = CgroupBudget::new().soft(0.7).hard(0.8).fatal(0.9);

const fn constant(config: Config, recorder: Recorder, time: Duration) -> (Config, Recorder) {
    let config = config.interval(time).history_bytes(1).cgroup_budget(CgroupBudget::new());
    (config, recorder.max_bytes(1).keep(1).details_interval(time))
}

fn generic(one: impl Into<PathBuf>, other: impl Into<PathBuf>) -> (Config, Recorder) {
    (Config::new().cgroup_under(one), Recorder::new(other))
}

fn tags(sample: &Sample) -> impl Iterator<Item = (&str, Usage)> + Send + Sync {
    sample.tags()
}
