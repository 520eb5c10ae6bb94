//! Hello world on nmt.

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

fn main() {
    println!("Hello, world!");
}
