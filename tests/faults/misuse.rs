//! Programs that break the allocator's rules, and the builds that catch them.
#![cfg(any(feature = "hardened", debug_assertions))]

use crate::ALLOC;
use nmt::Tag;
use std::alloc::{GlobalAlloc, Layout};
use std::os::unix::process::ExitStatusExt;
use std::process::Output;

static CULPRIT: Tag = Tag::new("culprit");

fn layout(size: usize) -> Layout {
    Layout::from_size_align(size, 8).unwrap()
}

fn allocate(size: usize) -> *mut u8 {
    // SAFETY: no size here is zero.
    CULPRIT.scope(|| unsafe { ALLOC.alloc(layout(size)) })
}

/// Unsound on purpose, in a child that is about to abort.
fn free(pointer: *mut u8, size: usize) {
    // SAFETY: none; see above.
    unsafe { ALLOC.dealloc(pointer, layout(size)) }
}

fn last_words(output: &Output) -> String {
    let words = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.signal(), Some(libc::SIGABRT), "{}\n{words}", output.status);
    words
}

#[cfg(not(feature = "hardened"))]
scenario! {
    fn a_debug_build_notices_a_span_with_too_many_frees() {
        let block = allocate(256);
        (0..1000).for_each(|_| free(block, 256));
        nmt::trim();
    } then |output| assert!(last_words(&output).contains("freed twice"))
}

#[cfg(feature = "hardened")]
mod hardened {
    use super::*;
    use crate::{KIB, MIB, scenario};

    /// Says which address the message must name.
    fn blame(pointer: *mut u8) -> *mut u8 {
        eprintln!("{pointer:p}");
        pointer
    }

    fn aborts(cause: &str, output: Output) {
        let words = last_words(&output);
        let (address, message) = words.split_once('\n').unwrap();
        assert!([cause, address, "`culprit`"].iter().all(|it| message.contains(it)), "{words}");
    }

    macro_rules! caught {
        ($($name:ident: $cause:literal, $body:expr;)*) => {$(
            scenario!(fn $name() { $body } then |output| aborts($cause, output));
        )*};
    }

    /// Where the block is gone, the message names the tag that frees it.
    fn free_twice(size: usize) {
        let (_neighbour, block) = (allocate(size), blame(allocate(size)));
        free(block, size);
        CULPRIT.scope(|| free(block, size));
    }

    fn write_after_free(size: usize, word: fn(*mut u8) -> usize) {
        let (live, block) = (allocate(size), blame(allocate(size)));
        free(block, size);
        // SAFETY: none: it is a write after free, on purpose.
        unsafe { block.cast::<usize>().write_volatile(word(live)) };
        (0..2 * MIB / size).for_each(|_| assert!(!allocate(size).is_null()));
    }

    /// Gives the thread credit and a bin of blocks, so that what follows meets the fast paths.
    fn busy<R>(misuse: impl FnOnce() -> R) -> R {
        (0..3000).for_each(|_| free(allocate(64), 64));
        misuse()
    }

    /// Where a 64-byte block would be in a part of the span that has not been used.
    fn unused_place(live: *mut u8) -> *mut u8 {
        live.map_addr(|it| it / (64 * KIB) * (64 * KIB) + 56 * KIB)
    }

    caught! {
        a_small_block_freed_twice: "double free", free_twice(24);
        a_medium_block_freed_twice: "double free", free_twice(40 * KIB);
        a_large_block_freed_twice: "freed already", free_twice(MIB);
        a_huge_block_freed_twice: "freed already", free_twice(70 * MIB);
        a_block_freed_again_by_another_thread: "double free", {
            // The neighbour keeps the span, which a thread that ends would otherwise give back.
            let (_neighbour, block) = (allocate(24), blame(allocate(24)).expose_provenance());
            let free = || CULPRIT.scope(|| free(block as *mut u8, 24));
            scenario::on_bare_thread(free);
            scenario::on_bare_thread(free);
        };
        a_realloc_after_free: "double free", {
            let block = blame(allocate(24));
            free(block, 24);
            // SAFETY: none, on purpose.
            CULPRIT.scope(|| unsafe { ALLOC.realloc(block, layout(24), 30) });
        };

        a_pointer_to_the_stack: "not nmt's", CULPRIT.scope(|| free(blame([0; 8].as_mut_ptr()), 8));
        a_pointer_from_malloc: "not nmt's", {
            CULPRIT.scope(|| free(blame(crate::common::c_library_block(64).cast()), 64));
        };
        a_wild_pointer: "not nmt's", CULPRIT.scope(|| free(blame(!7usize as *mut u8), 8));
        a_pointer_into_a_small_block: "middle", free(blame(allocate(64).wrapping_add(8)), 64);
        a_pointer_into_a_large_block: "middle", free(blame(allocate(MIB).wrapping_add(8)), MIB);

        a_small_block_with_another_size: "wrong layout", free(blame(allocate(64)), 128);
        a_small_block_with_a_large_size: "wrong layout", free(blame(allocate(64)), MIB);
        a_large_block_with_another_size: "wrong layout", free(blame(allocate(MIB)), 2 * MIB);
        a_huge_block_with_a_small_size: "wrong layout", free(blame(allocate(70 * MIB)), 8);

        text_in_a_free_block: "was written to", write_after_free(64, |_| 0x4141_4141_4141_4141);
        a_pointer_in_a_free_block: "was written to", write_after_free(64, |live| live.addr());
        a_free_blocks_own_address_in_it: "was written to", write_after_free(64, |live| live.addr() + 64);
        a_write_to_a_free_medium_block: "was written to", write_after_free(40 * KIB, |live| live.addr());

        a_busy_threads_double_free: "double free", busy(|| free_twice(64));
        a_busy_threads_inner_pointer: "middle", busy(|| free(blame(allocate(64).wrapping_add(8)), 64));
        a_busy_threads_wrong_size: "wrong layout", busy(|| free(blame(allocate(64)), 56));
        a_busy_threads_write_after_free: "was written to", busy(|| write_after_free(64, |live| live.addr()));
        a_busy_threads_unused_place: "never allocated", {
            busy(|| CULPRIT.scope(|| free(blame(unused_place(allocate(64))), 64)));
        };
    }
}
