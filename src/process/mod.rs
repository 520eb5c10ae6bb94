//! What nmt sets up in a process before `main`: its fork handlers, its stand-ins for calls of the C
//! library, and the root by which the command finds it.

#[cfg(all(target_os = "linux", not(nmt_portable), not(loom)))]
mod fork;
#[cfg(all(feature = "malloc", target_env = "gnu", not(target_feature = "crt-static")))]
#[cfg(all(target_os = "linux", not(nmt_portable)))]
mod ids;
#[cfg(not(loom))]
mod root;
