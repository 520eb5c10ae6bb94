//! Reports as Prometheus text and through serde.

#[path = "../common/mod.rs"]
mod common;

mod exposition;
#[cfg(feature = "serde")]
mod serialize;
mod text;
#[cfg(all(feature = "profile", target_os = "linux", not(nmt_portable)))]
mod tools;

use common::tag;

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

fn allocate(tag: &nmt::Tag, size: usize) -> Vec<u8> {
    tag.scope(|| std::hint::black_box(Vec::with_capacity(size)))
}

/// Breaks out of a label, a JSON string and an HTML attribute, unless it is escaped.
const ODD_NAME: &str = r#"odd/"} 1 # \n\\",x="<é>🦀\"#;
