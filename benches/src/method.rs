//! How the runs of one round are started and timed.

use std::num::NonZeroUsize;
use std::process::Command;
use std::{fs, io, thread};

use anyhow::{Context, Result};

use crate::cargo;

#[derive(Clone, Copy)]
pub struct Method {
    /// Timed rounds, after the warm-up.
    pub rounds: NonZeroUsize,
    /// Whether a round's runs take turns on one core, and are timed by the CPU time that they get.
    /// A busy neighbour of the machine then slows them all alike. But no threads run in parallel.
    pub shared_core: bool,
}

pub struct Run {
    pub seconds: f64,
    pub peak_rss: f64,
    pub checksum: u64,
}

impl Method {
    /// Runs commands that each time one workload.
    pub fn run(self, commands: impl Iterator<Item = Command>) -> Result<Vec<Run>> {
        self.run_with(commands, |command| self.time(command))
    }

    /// Has `time` run each command, of which only the program and the arguments count.
    pub fn run_with(
        self,
        commands: impl Iterator<Item = Command>,
        time: impl Fn(&mut Command) -> Result<Run> + Sync,
    ) -> Result<Vec<Run>> {
        if !self.shared_core {
            return commands.map(|mut command| time(&mut command)).collect();
        }
        lengthen_time_slices()?;
        let (core, time) = (&first_core()?, &time);
        thread::scope(|scope| {
            let start = |command: Command| {
                let mut pinned = Command::new("taskset");
                pinned.args(["-c", core]).arg(command.get_program()).args(command.get_args());
                scope.spawn(move || time(&mut pinned))
            };
            let running: Vec<_> = commands.map(start).collect();
            running.into_iter().map(|run| run.join().expect("timing does not panic")).collect()
        })
    }

    fn time(self, command: &mut Command) -> Result<Run> {
        let line = cargo::output(command)?;
        let [seconds, cpu_seconds, peak_rss, checksum] = cargo::columns(line.trim_end())?;
        Ok(Run {
            seconds: if self.shared_core { cpu_seconds } else { seconds }.parse()?,
            peak_rss: peak_rss.parse()?,
            checksum: checksum.parse()?,
        })
    }

    pub fn describe(self) -> String {
        let timing = if self.shared_core { ", in CPU time on one shared core" } else { "" };
        format!("Medians of {} rounds{timing}", self.rounds)
    }
}

/// Lets this thread, and what it starts, run for 25 ms at a time. With the usual few milliseconds
/// each run would keep finding the caches cold. Linux before 6.12 ignores the request.
fn lengthen_time_slices() -> Result<()> {
    let attributes = libc::sched_attr {
        size: size_of::<libc::sched_attr>() as u32,
        sched_policy: libc::SCHED_BATCH as u32,
        sched_flags: 0,
        sched_nice: 0,
        sched_priority: 0,
        sched_runtime: 25_000_000,
        sched_deadline: 0,
        sched_period: 0,
    };
    // SAFETY: the kernel only reads the attributes, whose size they state.
    if unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) } != 0 {
        return Err(io::Error::last_os_error()).context("cannot ask for longer time slices");
    }
    Ok(())
}

/// The number of a core that this process may use.
fn first_core() -> Result<String> {
    let status = fs::read_to_string("/proc/self/status")?;
    let cores = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"));
    let cores = cores.context("/proc/self/status lists no cores")?;
    Ok(cores.trim().chars().take_while(char::is_ascii_digit).collect())
}
