//! Holds memory of every kind, and prints its own report when it is asked to.

#[path = "../../../../tests/outside/scene.rs"]
mod scene;

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

fn main() {
    scene::play();
}
