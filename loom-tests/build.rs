//! Sets `cfg(loom)` for this package alone, wherever nmt runs on its own mappings.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let linux = env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux");
    if linux && env::var_os("CARGO_CFG_NMT_PORTABLE").is_none() {
        println!("cargo::rustc-cfg=loom");
    }
}
