//! Reads the variables. A bad value costs one line on stderr, and counts as not set.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::budgets::{self, LimitSetting};
use super::units::{self, is_off, is_on};
use crate::tools::sampler::{INTERVALS, MIN_BYTES, warn};
use crate::{HugePages, Limit};

const BUDGETS: [(&str, Limit); 3] = [
    ("NMT_BUDGET_SOFT", Limit::Soft),
    ("NMT_BUDGET_HARD", Limit::Hard),
    ("NMT_BUDGET_FATAL", Limit::Fatal),
];

pub(super) struct Settings {
    pub report: Option<ReportStyle>,
    pub huge_pages: Option<HugePages>,
    pub record: Option<PathBuf>,
    pub record_size: Option<u64>,
    pub record_keep: Option<usize>,
    pub interval: Option<Duration>,
    pub profile_mean: Option<usize>,
    /// With the name of the variable that each came from.
    pub budgets: Vec<(&'static str, Limit, LimitSetting)>,
}

#[derive(Clone, Copy)]
pub(super) enum ReportStyle {
    Rounded,
    Exact,
}

impl Settings {
    pub fn read() -> Settings {
        let mut variables = Variables(Vec::new());
        let settings =
            Settings {
                report: variables
                    .parse("NMT_REPORT", "exit, exit-exact or off", |text| {
                        match text.to_ascii_lowercase().as_str() {
                            "exit" => Some(Some(ReportStyle::Rounded)),
                            "exit-exact" => Some(Some(ReportStyle::Exact)),
                            text => is_off(text).then_some(None),
                        }
                    })
                    .flatten(),
                huge_pages: variables.parse("NMT_HUGE_PAGES", "auto, always or never", |text| {
                    match text.to_ascii_lowercase().as_str() {
                        "auto" => Some(HugePages::Auto),
                        "always" => Some(HugePages::Always),
                        text => (text == "never" || is_off(text)).then_some(HugePages::Never),
                    }
                }),
                record: variables.path("NMT_RECORD"),
                record_size: variables.parse(
                    "NMT_RECORD_SIZE",
                    "a size of 64K or more, such as 16M",
                    |text| units::size(text).filter(|bytes| *bytes >= MIN_BYTES),
                ),
                record_keep: variables.parse(
                    "NMT_RECORD_KEEP",
                    "a number of recordings, such as 8",
                    |text| text.parse().ok(),
                ),
                interval: variables.parse(
                    "NMT_INTERVAL",
                    "a time from 1ms to 24h, such as 250ms or 5s",
                    |text| units::duration(text).filter(|interval| INTERVALS.contains(interval)),
                ),
                profile_mean: variables
                    .parse(
                        "NMT_PROFILE",
                        "on, off, or the mean bytes between samples, such as 512K",
                        |text| Some(units::mean(text)?.try_into().ok().filter(|mean| *mean > 0)),
                    )
                    .flatten(),
                budgets: BUDGETS
                    .into_iter()
                    .flat_map(|(name, kind)| {
                        let parse = |text: &str| {
                            if text.eq_ignore_ascii_case("off") {
                                Some(Vec::new())
                            } else {
                                budgets::parse(text)
                            }
                        };
                        let entries =
                            variables.parse(name, budgets::ACCEPTS, parse).unwrap_or_default();
                        entries.into_iter().map(move |entry| (name, kind, entry))
                    })
                    .collect(),
            };
        variables.warn_of_misspellings();
        settings
    }
}

/// Spaces, a carriage return and quotes are what an env file leaves around a value.
fn trim(text: &str) -> &str {
    let text = text.trim();
    let unquoted =
        ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote));
    unquoted.unwrap_or(text).trim()
}

/// The environment, and the names that were looked up in it.
struct Variables(Vec<&'static str>);

impl Variables {
    /// An empty value is none.
    fn get(&mut self, name: &'static str) -> Option<OsString> {
        self.0.push(name);
        let value = std::env::var_os(name)?;
        Some(value.to_str().map(|text| trim(text).into()).unwrap_or(value))
            .filter(|value| !value.is_empty())
    }

    fn parse<T>(
        &mut self,
        name: &'static str,
        accepts: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let value = self.get(name)?;
        let parsed = value.to_str().and_then(parse);
        if parsed.is_none() {
            warn(format_args!("{name}={value:?} is ignored: it accepts {accepts}"));
        }
        parsed
    }

    fn path(&mut self, name: &'static str) -> Option<PathBuf> {
        let value = self.get(name)?;
        match value.to_str() {
            Some(text) if is_off(text) => None,
            Some(text) if is_on(text) || text.starts_with("~/") => {
                warn(format_args!(
                    "{name}={text:?} is ignored: it accepts the path of a file or a folder, without `~`"
                ));
                None
            }
            _ => Some(value.into()),
        }
    }

    /// Other software uses `NMT_` too, so only names that begin as one of ours does are suspect.
    fn warn_of_misspellings(&self) {
        for (name, _) in std::env::vars_os() {
            let name = name.to_string_lossy();
            let alike: Vec<_> =
                self.0.iter().copied().filter(|known| known.get(..9) == name.get(..9)).collect();
            if !alike.is_empty() && !alike.contains(&&*name) {
                warn(format_args!(
                    "{} is ignored: nmt reads {}",
                    name.escape_debug(),
                    alike.join(", ")
                ));
            }
        }
    }
}
