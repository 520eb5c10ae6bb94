//! The service shapes on mimalloc.

#[global_allocator]
static ALLOC: mimalloc::MiMalloc = mimalloc::MiMalloc;

// SAFETY: This is the signature in mimalloc.h, and any thread may make the call at any time.
unsafe extern "C" {
    safe fn mi_collect(force: bool);
}

struct Mimalloc;

impl shapes::Peer for Mimalloc {
    fn trim() {
        mi_collect(true);
    }
}

fn main() -> std::process::ExitCode {
    shapes::main::<Mimalloc>()
}
