//! What glibc's manual pages promise.

use crate::c::{self, Owned, with_errno};
use crate::common::{child, tag};
use crate::{KIB, MIB, SIZES};
use libc::{EDOM, EINVAL, ENOMEM};
use std::hint::black_box;
use std::ptr::null_mut;

#[test]
fn every_block_is_aligned_distinct_and_usable_to_its_end() {
    for size in (0..600).chain(SIZES) {
        let mut blocks = [Owned::new(size), Owned::of(c::calloc(size, 1))];
        assert!(blocks[1].holds(blocks[1].usable(), 0), "{size}");
        blocks[0].fill(1);
        blocks[1].fill(2);
        for (block, byte) in blocks.iter().zip(1..) {
            assert_eq!(block.address() % 16, 0, "{size}");
            assert!((size.max(1)..=size + size / 4 + 16).contains(&block.usable()), "{size}");
            assert!(block.holds(block.usable(), byte), "{size}");
        }
    }
}

#[test]
fn each_aligned_call_gives_its_alignment() {
    let (tag, page) = (tag("c/aligned"), nmt::vm::page_size());
    for (align, size) in (3..27).flat_map(|log| SIZES.map(|size| (1 << log, size))) {
        let _entered = tag.enter();
        let mut out = null_mut();
        assert_eq!(c::posix_memalign(&mut out, align, size), 0);
        let pointers = [out, c::aligned_alloc(align, size), c::memalign(align - 1, size)];
        let mut blocks = pointers.map(Owned::of);
        assert!(blocks.iter().all(|it| it.address() % align == 0 && it.usable() >= size));
        assert!(blocks[0].resize(size + 70 * KIB) && blocks[1].resize(size / 2 + 1));
        let usable: usize = blocks.iter().map(Owned::usable).sum();
        assert_eq!(tag.usage().live_bytes, usable as u64, "{size} at {align}");
    }
    for size in SIZES {
        let blocks = [c::valloc(size), c::pvalloc(size)].map(Owned::of);
        assert!(blocks.iter().all(|block| block.address() % page == 0));
        assert!(blocks[1].usable() >= size.next_multiple_of(page).max(page));
    }
    assert_eq!(tag.usage().live_bytes, 0);
}

#[test]
fn a_bad_alignment_is_refused() {
    for align in [0, 3, 24, usize::MAX] {
        assert_eq!(with_errno(|| c::aligned_alloc(black_box(align), 48)), (null_mut(), EINVAL));
    }
    assert_eq!(with_errno(|| c::memalign(black_box(usize::MAX), 1)), (null_mut(), EINVAL));
    let mut out = std::ptr::dangling_mut();
    for align in [0, 1, 4, 24] {
        assert_eq!(with_errno(|| c::posix_memalign(&mut out, align, 8)), (EINVAL, EDOM));
    }
    assert_eq!(out, std::ptr::dangling_mut());
}

#[test]
fn an_impossible_size_fails_and_changes_nothing() {
    nmt::set_oom_summary(false);
    let mut block = Owned::new(100);
    block.fill(7);
    let near_limits =
        [usize::MAX, isize::MAX as usize].map(|it| [it, it - 15, it - 5000, it - MIB]);
    for size in near_limits.into_iter().flatten().chain([1 << 62]).map(black_box) {
        let calls: [fn(usize) -> _; 6] = [
            |size| c::malloc(size),
            |size| c::calloc(1, size),
            |size| c::calloc(size, 4),
            |size| c::aligned_alloc(64, size),
            |size| c::valloc(size),
            |size| c::pvalloc(size),
        ];
        for call in calls {
            assert_eq!(with_errno(|| call(size)), (null_mut(), ENOMEM), "{size:#x}");
        }
        assert_eq!(with_errno(|| c::posix_memalign(&mut null_mut(), 64, size)), (ENOMEM, EDOM));
        assert_eq!(with_errno(|| block.resize(size)), (false, ENOMEM));
    }
    assert_eq!(with_errno(|| c::memalign(black_box(1 << 63), 1)), (null_mut(), ENOMEM));
    let pointer = block.into_raw();
    // SAFETY: it is a block, which the call does not take since the product overflows to 2.
    let overflow = with_errno(|| unsafe { c::reallocarray(pointer, (1 << 63) + 1, 2) });
    assert_eq!(overflow, (null_mut(), ENOMEM));
    assert!(Owned::of(pointer).holds(100, 7));
}

#[test]
fn null_and_zero_mean_what_the_c_library_says() {
    let tag = tag("c/zero");
    let _entered = tag.enter();
    // SAFETY: each call gets null or a block, which it is the last to use.
    unsafe {
        libc::free(black_box(null_mut()));
        assert_eq!(libc::malloc_usable_size(null_mut()), 0);
        let block = Owned::of(c::reallocarray(null_mut(), 10, 10));
        assert_eq!(block.usable(), 112);
        let (emptied, errno) = with_errno(|| libc::realloc(block.into_raw(), 0));
        assert_eq!((emptied.is_null(), errno), (cfg!(target_env = "gnu"), EDOM));
        libc::free(emptied);
        c::free_sized(Owned::new(100).into_raw(), 100);
        c::free_aligned_sized(c::aligned_alloc(256, 512), 256, 512);
        c::free_sized(null_mut(), 0);
    }
    assert_eq!(tag.usage().live_blocks, 0);
}

#[test]
fn free_keeps_errno() {
    for size in SIZES {
        let blocks: Vec<_> =
            (0..(64 * MIB / (size + 2000)).max(1)).map(|_| Owned::new(size)).collect();
        assert_eq!(with_errno(|| drop(blocks)).1, EDOM);
    }
}

#[test]
fn trim_and_mallinfo_follow_the_heap() {
    // The figures are the process's, so no thread of the harness may be left.
    let status = crate::common::process::forked(|| {
        let before = c::mallinfo2();
        let mut blocks: [_; 4000] = std::array::from_fn(|_| Owned::new(KIB));
        blocks.iter_mut().for_each(|block| block.fill(1));
        let full = c::mallinfo2();
        assert_eq!(full.uordblks - before.uordblks, 4000 * KIB);
        assert_eq!(full.arena, full.uordblks + full.fordblks);
        drop(blocks);
        assert_eq!([c::malloc_trim(0), c::malloc_trim(0)], [1, 0]);
        assert!(c::mallinfo2().arena < full.arena - 3 * MIB);
    });
    assert_eq!(status, 0);
}

#[test]
fn malloc_stats_and_malloc_info_give_the_heaps_figures_as_glibc_lays_them_out() {
    let text = child::text_of(&child::output_of(|| {
        let _held = Vec::from_iter((0..10 * KIB).map(|_| Owned::new(KIB)));
        c::malloc_stats();
        // SAFETY: the descriptor is open, and so is the stream.
        unsafe {
            let stream = libc::fdopen(2, c"w".as_ptr());
            assert_eq!([c::malloc_info(1, stream), c::malloc_info(0, stream)], [EINVAL, 0]);
            libc::fflush(stream);
        }
    }));
    let last = |before: &str| -> usize {
        let (_, after) = text.rsplit_once(before).unwrap_or_else(|| panic!("{before} in {text}"));
        after.trim_start().split(['"', '\n']).next().unwrap().parse().unwrap()
    };
    let (current, free) = (last(r#""current" size=""#), last(r#""rest" count="0" size=""#));
    for in_use in [last("in use bytes     ="), current - free] {
        assert!((10 * MIB..11 * MIB).contains(&in_use), "{text}");
    }
    assert!(last("system bytes     =") > 10 * MIB && last(r#""max" size=""#) >= current, "{text}");
    assert_eq!(text.matches("</malloc>").count(), 1, "{text}");
}

#[test]
fn a_second_free_of_a_large_block_aborts() {
    let output = child::output_of(|| {
        let pointer = Owned::new(5 * MIB).into_raw();
        (0..2).for_each(|_| drop(Owned::of(pointer)));
    });
    assert!(!output.status.success());
    assert!(child::text_of(&output).contains("was it freed twice?"), "{output:?}");
}
