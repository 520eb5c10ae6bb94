//! Hello world without nmt.

fn main() {
    println!("Hello, world!");
}
