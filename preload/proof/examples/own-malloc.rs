//! A program that has nmt's `malloc` and names no global allocator, so Rust's blocks are C's too.

fn main() {
    nmt::Tag::named("own").unwrap().scope(|| std::hint::black_box(vec![1u8; 3 << 20]).leak());
}
