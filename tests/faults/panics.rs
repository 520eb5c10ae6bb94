//! A panic's exception is a block of this allocator, which the system's unwinder writes to.

use std::hint::black_box;
use std::panic::{catch_unwind, resume_unwind};

/// The standard library asks for an alignment of 8, but the unwinder of the musl targets relies on 16.
#[test]
fn a_panic_unwinds_wherever_its_exception_lands() {
    let mut neighbours = Vec::new();
    for _ in 0..100 {
        // One more block of each small size shifts where the next one lies.
        neighbours.extend((1..=16).map(|words| black_box(vec![0_u64; words])));
        assert!(catch_unwind(|| resume_unwind(Box::new(()))).is_err());
    }
}
