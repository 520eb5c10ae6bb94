//! A C block counts at its usable size, for the tag that was current.

use crate::c::{self, Owned, with_errno};
use crate::common::{child, process, tag};
use crate::script::{Machine, OPERATION};
use crate::{KIB, MIB, SIZES};
use nmt::{Budget, Tag};
use std::ptr::null_mut;

fn live(tag: &Tag) -> usize {
    tag.usage().live_bytes as usize
}

#[test]
fn a_block_keeps_its_tag_and_contents_from_any_size_to_any_other() {
    let (owner, other) = (tag("c/owner"), tag("c/other"));
    for (from, to) in SIZES.iter().flat_map(|from| SIZES.map(|to| (*from, to.max(1)))) {
        let mut block = owner.scope(|| Owned::new(from));
        let before = block.usable();
        assert_eq!(live(&owner), before);
        block.fill(9);
        assert!(other.scope(|| block.resize(to)));
        assert!(block.usable() >= to && block.holds(before.min(to), 9), "{from} to {to}");
        assert_eq!((live(&owner), live(&other)), (block.usable(), 0), "{from} to {to}");
        std::thread::spawn(|| drop(block)).join().unwrap();
        assert_eq!(live(&owner), 0);
    }
}

#[test]
fn a_buffer_that_grows_and_shrinks_by_steps_counts_once_for_each_change() {
    let tag = tag("c/steps");
    let (mut block, mut changes) = (tag.scope(|| Owned::new(1)), 1);
    let sizes: Vec<_> = (0..930).map(|step| 1.02f64.powi(step) as usize).collect();
    for &size in sizes.iter().chain(sizes.iter().rev()) {
        let before = block.usable();
        assert!(block.resize(size) && block.usable() >= size);
        changes += u64::from(block.usable() != before);
        assert_eq!((live(&tag), tag.usage().allocations), (block.usable(), changes), "{size}");
    }
}

#[test]
fn a_block_that_must_shrink_where_it_is_counts_for_all_that_it_keeps() {
    child::alone(|| {
        nmt::set_oom_summary(false);
        let tag = tag("c/shrunk");
        let mut blocks = [40 * KIB, 5 * MIB, 70 * MIB].map(|size| tag.scope(|| Owned::new(size)));
        let mut filler = Vec::with_capacity(1 << 20);
        process::with_address_space(0, || {
            for size in [MIB, 3000] {
                let next = || Some(c::malloc(size)).filter(|it| !it.is_null()).map(Owned::of);
                filler.extend(std::iter::from_fn(next));
            }
            assert!(blocks.iter_mut().all(|block| block.resize(3000)));
        });
        assert!(blocks[0].usable() >= 40 * KIB, "it had memory to move to");
        assert_eq!(live(&tag), blocks.iter().map(Owned::usable).sum::<usize>());
        drop(blocks);
        assert_eq!(live(&tag), 0);
    });
}

#[test]
fn a_hard_limit_refuses_only_inside_fallible() {
    let tag = tag("c/limited");
    tag.set_budget(Budget::unlimited().hard(MIB as u64));
    let _entered = tag.enter();
    let mut block = nmt::fallible(|| Owned::new(100));
    let refused = with_errno(|| nmt::fallible(|| c::malloc(2 * MIB)));
    assert_eq!(refused, (null_mut(), libc::ENOMEM));
    assert_eq!(with_errno(|| nmt::fallible(|| block.resize(2 * MIB))), (false, libc::ENOMEM));
    assert!(block.resize(2 * MIB));
    assert_eq!(with_errno(|| nmt::fallible(|| c::malloc(8))), (null_mut(), libc::ENOMEM));
}

#[test]
fn random_calls_on_changing_threads_keep_contents_and_figures() {
    let (mut machine, mut rng) = (Machine::new(&tag("c/random")), fastrand::Rng::with_seed(1));
    for _ in 0..30 {
        let mut script = [0; 1000 * OPERATION];
        rng.fill(&mut script);
        std::thread::scope(|scope| scope.spawn(|| machine.run(&script)).join().unwrap());
    }
    machine.empty();
}

#[test]
fn measure_sees_c_blocks() {
    let (_block, cost) = nmt::measure(|| Owned::new(100));
    assert_eq!((cost.allocations, cost.net_bytes), (1, 112));
}

#[cfg(feature = "profile")]
#[test]
fn a_profile_starts_at_the_caller_of_malloc() {
    #[inline(never)]
    fn leak_in_c() -> [*mut std::ffi::c_void; 3] {
        // SAFETY: null is no block.
        [c::malloc(MIB), c::calloc(1, MIB), unsafe { libc::realloc(null_mut(), MIB) }]
    }
    child::alone(|| {
        nmt::profile::start(1).unwrap();
        let _blocks = tag("c/profiled").scope(leak_in_c).map(Owned::of);
        let folded = nmt::profile::folded().unwrap();
        let stacks: Vec<_> = folded.lines().filter(|line| line.contains("leak_in_c")).collect();
        let stacks: Vec<_> = stacks.iter().map(|line| line.rsplit_once(' ').unwrap()).collect();
        assert!(stacks.iter().all(|(stack, _)| stack.ends_with("leak_in_c")), "{folded}");
        let bytes = stacks.iter().map(|(_, bytes)| bytes.parse::<usize>().unwrap());
        assert_eq!(bytes.sum::<usize>(), 3 * MIB);
    });
}
