//! What watches a program over time .

#[cfg(feature = "monitor")]
mod env;
#[cfg(all(target_os = "linux", not(nmt_portable), not(loom)))]
mod fork;
#[cfg(all(feature = "malloc", target_env = "gnu", not(target_feature = "crt-static")))]
#[cfg(all(target_os = "linux", not(nmt_portable)))]
mod ids;
#[cfg(not(loom))]
mod root;
#[cfg(feature = "monitor")]
pub mod sampler;
