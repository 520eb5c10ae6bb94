//! The service shapes on nmt.

use nmt::Tag;

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

static SERVICE: Tag = Tag::new("service");

struct Nmt;

impl shapes::Allocator for Nmt {
    type Tag = Tag;

    fn lasting(number: usize) -> Tag {
        SERVICE.child(&number.to_string()).unwrap()
    }

    fn transient() -> Tag {
        SERVICE.transient("request").unwrap()
    }

    fn scope<R>(tag: &Tag, work: impl FnOnce() -> R) -> R {
        tag.scope(work)
    }

    fn trim() {
        nmt::trim();
    }

    fn start_sampling() {
        nmt::profile::start(512 << 10).unwrap();
    }
}

fn main() -> std::process::ExitCode {
    shapes::main::<Nmt>()
}
