//! `nmt profile`: switches sampling on or off in a running process.

use std::time::{Duration, Instant};

use super::output;
use crate::args::Profile;
use crate::source::Specimen;
use crate::terminal::{Problem, Unit};

const POLL: Duration = Duration::from_millis(5);

pub(super) fn run(specimen: &Specimen, options: &Profile) -> Result<(), Problem> {
    let (switch, name) = (specimen.switch()?, &specimen.subject.name);
    let mut setting = switch.setting()?;
    if let Some(mean) =
        options.setting.filter(|mean| *mean != setting.mean || setting.pending.is_some())
    {
        switch.request(mean)?;
        let began = Instant::now();
        setting = switch.setting()?;
        while setting.pending.is_some() && began.elapsed() < options.wait {
            std::thread::sleep(POLL);
            setting = switch.setting()?;
        }
    }
    let describe = |mean| match mean {
        0 => "off".to_owned(),
        mean => format!("on, with one sample for each {}", Unit::Auto.size(mean)),
    };
    let (pid, now) = (options.pid, describe(setting.mean));
    output::print(&match setting.pending {
        _ if options.json => {
            let json = serde_json::json!({
                "pid": pid,
                "mean_bytes": setting.mean,
                "taken_up": setting.pending.is_none(),
                "requested_mean_bytes": setting.pending,
            });
            format!("{json:#}\n")
        }
        Some(mean) => format!(
            "The request is not taken up yet: sampling in {name} is still {now}.\n\
             It will be {} once the process has allocated up to 64 KiB more. `nmt profile {pid}` shows when.\n",
            describe(mean)
        ),
        None => {
            let taken = if options.setting.is_some() {
                "The request is taken up: sampling"
            } else {
                "Sampling"
            };
            let next = match setting.mean {
                0 => String::new(),
                _ => format!(
                    "Let it run for a while, and then ask `nmt leaks {pid}` or `nmt summary {pid}`.\n"
                ),
            };
            format!("{taken} in {name} is {now}.\n{next}")
        }
    })
}
