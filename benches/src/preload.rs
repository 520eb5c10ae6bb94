//! The allocators as libraries for `LD_PRELOAD`.

use std::env::{self, consts::ARCH};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::cargo;
use crate::contender::Contender::{self, Glibc, Jemalloc, Mimalloc, Nmt};

/// A path in the preload library's folder.
pub fn path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../preload").join(path)
}

/// The peers are Debian's. glibc is preloaded too, since Debian's Redis is linked to jemalloc.
pub fn library(contender: Contender) -> Result<PathBuf> {
    let system = |name| PathBuf::from(format!("/usr/lib/{ARCH}-linux-gnu/{name}"));
    let library = match contender {
        Mimalloc => system("libmimalloc.so.2"),
        Jemalloc => system("libjemalloc.so.2"),
        Glibc => system("libc.so.6"),
        Contender::Other(path) => path.into(),
        Nmt => {
            let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
            cargo.current_dir(path("")).args(["build", "--release", "--target-dir", "target"]);
            cargo::output(&mut cargo)?;
            path("target/release/libnmt_preload.so")
        }
        _ => anyhow::bail!("{} has no library to preload", contender.name()),
    };
    library.canonicalize().with_context(|| format!("cannot find {}", library.display()))
}

/// Runs `program` with `library` preloaded. The variable is an argument, since a method keeps only those.
pub fn command(library: &Path, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("env");
    command.arg(format!("LD_PRELOAD={}", library.display())).arg(program);
    command
}
