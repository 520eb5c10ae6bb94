//! The race: a process for each run, a warm-up, rounds in rotating order, and medians.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::cargo::{self, Suite};
use crate::contender::Contender;
use crate::method::{Method, Run};
use crate::preload;

/// Mirrors the `Kind` of the `harness` crate, whose names the binaries print.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Synthetic,
    Program,
    Tagged,
    Spot,
    Preloaded,
    Scenario,
}

impl Kind {
    /// Those whose geometric mean is the race's.
    pub const RACED: [Kind; 3] = [Kind::Synthetic, Kind::Program, Kind::Tagged];
    pub const SPOTS: [Kind; 2] = [Kind::Spot, Kind::Preloaded];
}

#[derive(Clone)]
pub struct Workload {
    pub name: String,
    pub kind: Kind,
    pub about: String,
}

impl Workload {
    fn parse(line: &str) -> Result<Workload> {
        let [name, kind, about] = cargo::columns(line)?;
        let kind = match kind {
            "Synthetic" => Kind::Synthetic,
            "Program" => Kind::Program,
            "Tagged" => Kind::Tagged,
            "Spot" => Kind::Spot,
            "Preloaded" => Kind::Preloaded,
            "Scenario" => Kind::Scenario,
            _ => bail!("unknown kind of workload in {line:?}"),
        };
        Ok(Workload { name: name.to_owned(), kind, about: about.to_owned() })
    }
}

#[derive(Clone, Copy)]
pub enum Metric {
    Time,
    PeakRss,
}

impl Metric {
    pub const ALL: [Metric; 2] = [Metric::Time, Metric::PeakRss];

    pub fn title(self) -> &'static str {
        match self {
            Metric::Time => "Time",
            Metric::PeakRss => "Peak RSS",
        }
    }
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

/// The timed runs of one workload, by contender.
pub struct Heat {
    pub workload: Workload,
    pub runs: Vec<(Contender, Vec<Run>)>,
}

impl Heat {
    fn sorted(&self, contender: Contender, metric: Metric) -> Vec<f64> {
        let runs = self.runs.iter().filter(|(ran, _)| *ran == contender).flat_map(|(_, runs)| runs);
        let value = |run: &Run| match metric {
            Metric::Time => run.seconds,
            Metric::PeakRss => run.peak_rss,
        };
        let mut values: Vec<f64> = runs.map(value).collect();
        values.sort_by(f64::total_cmp);
        values
    }

    /// In seconds or bytes.
    pub fn median(&self, contender: Contender, metric: Metric) -> f64 {
        median(self.sorted(contender, metric))
    }

    /// The contender's median over the baseline's.
    pub fn ratio(&self, contender: Contender, metric: Metric) -> f64 {
        self.median(contender, metric) / self.median(self.runs[0].0, metric)
    }

    /// How far the contender's median time lies above its best, as a share. It shows the noise.
    pub fn noise(&self, contender: Contender) -> f64 {
        self.median(contender, Metric::Time) / self.sorted(contender, Metric::Time)[0] - 1.0
    }
}

pub struct Results {
    /// The baseline comes first.
    pub contenders: Vec<Contender>,
    pub heats: Vec<Heat>,
    pub method: Method,
}

impl Results {
    /// The geometric mean of the contender's ratios to the baseline.
    pub fn mean(&self, contender: Contender, metric: Metric) -> f64 {
        let logs = self.heats.iter().map(|heat| heat.ratio(contender, metric).ln());
        (logs.sum::<f64>() / self.heats.len() as f64).exp()
    }
}

/// Contenders that are built and ready to run.
pub struct Field {
    contenders: Vec<Contender>,
    binaries: HashMap<String, PathBuf>,
    /// If there is one, it runs the workloads, and the binaries are libraries that it preloads.
    host: Option<PathBuf>,
    catalog: Vec<Workload>,
}

impl Field {
    /// The first contender is the baseline.
    pub fn build(suite: Suite, contenders: &[Contender]) -> Result<Field> {
        let mut builds = BTreeMap::<_, Vec<_>>::new();
        let mut binaries = HashMap::new();
        for contender in contenders {
            if let Contender::Other(path) = *contender {
                binaries.insert(path.to_owned(), path.into());
            } else {
                let (binary, target) = contender.binary(suite);
                builds.entry((target, contender.features())).or_default().push((contender, binary));
            }
        }
        for ((target, features), members) in builds {
            let names: Vec<_> = members.iter().map(|(_, binary)| binary.as_str()).collect();
            let built = cargo::build_for(suite, target.as_deref(), &names, features)?;
            for (contender, binary) in members {
                binaries.insert(contender.name().to_owned(), built[&binary].clone());
            }
        }
        let listing = cargo::output(&mut Command::new(&binaries[contenders[0].name()]))?;
        let catalog = listing.lines().map(Workload::parse).collect::<Result<_>>()?;
        Ok(Field { contenders: contenders.to_vec(), binaries, host: None, catalog })
    }

    /// The contenders' libraries, under the workloads on the system allocator.
    pub fn preloaded(contenders: &[Contender]) -> Result<Field> {
        let system = Field::build(Suite::Loops, &[Contender::Glibc])?;
        let library = |&it: &Contender| Ok((it.name().to_owned(), preload::library(it)?));
        Ok(Field {
            contenders: contenders.to_vec(),
            binaries: contenders.iter().map(library).collect::<Result<_>>()?,
            host: Some(system.binary(Contender::Glibc).into()),
            catalog: system.catalog,
        })
    }

    fn command(&self, contender: Contender, workload: &Workload) -> Command {
        let mut command = match &self.host {
            Some(host) => preload::command(self.binary(contender), host),
            None => Command::new(self.binary(contender)),
        };
        command.arg(&workload.name);
        command
    }

    pub fn binary(&self, contender: Contender) -> &Path {
        &self.binaries[contender.name()]
    }

    /// The named workloads, or for no names all that are of these kinds.
    pub fn pick(&self, names: &[String], kinds: &[Kind]) -> Result<Vec<Workload>> {
        if names.is_empty() {
            return Ok(self.of_kinds(kinds));
        }
        let find = |name: &String| {
            let workload = self.catalog.iter().find(|workload| workload.name == *name);
            workload.cloned().with_context(|| format!("no workload is called {name:?}; see `list`"))
        };
        names.iter().map(find).collect()
    }

    pub fn of_kinds(&self, kinds: &[Kind]) -> Vec<Workload> {
        self.catalog.iter().filter(|workload| kinds.contains(&workload.kind)).cloned().collect()
    }

    pub fn race(&self, workloads: Vec<Workload>, method: Method) -> Result<Results> {
        // A tagged workload is compared with its untagged twin, so the two share their rounds.
        let mut groups = Vec::<Vec<Workload>>::new();
        for workload in workloads {
            let family = |workload: &Workload| workload.name.trim_end_matches("-tags").to_owned();
            match groups.iter_mut().find(|group| family(&group[0]) == family(&workload)) {
                Some(group) => group.push(workload),
                None => groups.push(vec![workload]),
            }
        }
        let mut heats = Vec::new();
        let count = groups.len();
        for (index, group) in groups.into_iter().enumerate() {
            eprint!("[{:>2}/{count}] {:<14}", index + 1, group[0].name);
            for (line, heat) in self.run_group(group, method)?.into_iter().enumerate() {
                if line > 0 {
                    eprint!(
                        "{:8}{:<width$}",
                        "",
                        heat.workload.name,
                        width = 15 + method.rounds.get()
                    );
                }
                eprintln!("{}", self.summary(&heat));
                heats.push(heat);
            }
        }
        Ok(Results { contenders: self.contenders.clone(), heats, method })
    }

    fn run_group(&self, group: Vec<Workload>, method: Method) -> Result<Vec<Heat>> {
        let empty = || self.contenders.iter().map(|&contender| (contender, Vec::new())).collect();
        let mut heats: Vec<Heat> =
            group.into_iter().map(|workload| Heat { workload, runs: empty() }).collect();
        let mut checksum = None;
        for round in 0..=method.rounds.get() {
            let mut order: Vec<_> = (0..self.contenders.len())
                .flat_map(|lane| (0..heats.len()).map(move |heat| (lane, heat)))
                .collect();
            let shift = round % order.len();
            order.rotate_left(shift);
            let job = |&(lane, heat): &(usize, usize)| {
                self.command(self.contenders[lane], &heats[heat].workload)
            };
            let round_runs = method.run(order.iter().map(job))?;
            for ((lane, heat), run) in order.into_iter().zip(round_runs) {
                let Heat { workload, runs } = &mut heats[heat];
                let (contender, runs) = &mut runs[lane];
                ensure!(
                    *checksum.get_or_insert(run.checksum) == run.checksum,
                    "{} computed another result on {} than in the runs before",
                    workload.name,
                    contender.name(),
                );
                // Round 0 is the warm-up.
                if round > 0 {
                    runs.push(run);
                }
            }
            eprint!(".");
        }
        Ok(heats)
    }

    fn summary(&self, heat: &Heat) -> String {
        let entry = |&contender: &Contender| {
            let milliseconds = 1e3 * heat.median(contender, Metric::Time);
            format!("  {} {milliseconds:>4.0} ms", contender.name())
        };
        self.contenders.iter().map(entry).collect()
    }
}
