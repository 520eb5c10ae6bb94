//! Hello world on nmt, with a tag, a budget and a report.

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

static GREETING: nmt::Tag = nmt::Tag::new("greeting");

fn main() {
    GREETING.set_budget(nmt::Budget::unlimited().hard(1 << 20));
    GREETING.scope(|| println!("Hello, world!"));
    println!("{}", nmt::report());
}
