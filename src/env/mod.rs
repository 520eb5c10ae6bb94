//! The `NMT_*` environment variables, which work without a change to the program.
//!
//! A constructor reads them once, before `main`. `docs/environment.md` lists them.

#[cfg(target_os = "linux")]
mod budgets;
#[cfg(target_os = "linux")]
mod constructor;
#[cfg(target_os = "linux")]
mod launch;
#[cfg(target_os = "linux")]
mod misspelling;
#[cfg(target_os = "linux")]
mod settings;
