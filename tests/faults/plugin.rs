//! A shared library with nmt as its allocator. `library.rs` loads it.

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

static PLUGIN: nmt::Tag = nmt::Tag::new("plugin");
static KEPT: std::sync::Mutex<Vec<u8>> = std::sync::Mutex::new(Vec::new());

/// Replaces the library's one block with one of `size` bytes, and returns its tag's live bytes.
#[unsafe(no_mangle)]
pub extern "C" fn keep(size: usize) -> u64 {
    let mut kept = KEPT.lock().unwrap();
    *kept = PLUGIN.scope(|| vec![1; size]);
    nmt::report().tag("plugin").unwrap().live_bytes
}
