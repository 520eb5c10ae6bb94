//! The `allocator-api2` handle.

use crate::{MIB, live, row, tag};
use allocator_api2::alloc::{Allocator, Layout};
use allocator_api2::vec::Vec;

#[test]
fn a_collection_is_charged_to_its_tag_wherever_it_grows() {
    let (index, other) = (tag("handle/index"), tag("handle/other"));
    let mut keys = Vec::new_in(index.allocator());
    let grow = || other.scope(|| (0..100_000u64).for_each(|key| keys.push(key)));
    std::thread::scope(|scope| scope.spawn(grow).join().unwrap());
    assert_eq!((live(&index), other.usage().allocations), (8 * keys.capacity(), 0));
    assert!(keys.iter().copied().eq(0..100_000));
    for len in [10, 0] {
        keys.truncate(len);
        keys.shrink_to_fit();
        assert_eq!(live(&index), 8 * len);
    }
}

#[test]
fn it_keeps_a_transient_tag_open_and_obeys_its_budget() {
    let query = tag("handle-owner").transient("query").unwrap();
    query.set_budget(nmt::Budget::unlimited().hard(1 << 20));
    let mut rows = Vec::<u8, _>::with_capacity_in(100, query.allocator());
    drop(query);
    assert!(nmt::fallible(|| rows.try_reserve(2 * MIB)).is_err());
    assert_eq!(row("handle-owner/query").unwrap().own().live_bytes, 100);
    drop(rows);
    assert!(row("handle-owner/query").is_none());
}

#[test]
fn blocks_grow_from_nothing_change_alignment_and_shrink_to_nothing() {
    let raw = tag("handle/raw");
    let allocator = raw.allocator();
    let layouts = [(0, 64), (10, 2), (5000, 4096), (MIB, 4096), (5, 1 << 17), (0, 8)];
    let layouts = layouts.map(|(size, align)| Layout::from_size_align(size, align).unwrap());
    let mut block = allocator.allocate_zeroed(layouts[0]).unwrap();
    for (&old, &new) in layouts.iter().zip(&layouts[1..]) {
        // SAFETY: the block is this allocator's, with the layout `old`, and all of it is written.
        unsafe {
            block = match new.size() > old.size() {
                true => allocator.grow_zeroed(block.cast(), old, new).unwrap(),
                false => allocator.shrink(block.cast(), old, new).unwrap(),
            };
            let (kept, added) = block.as_ref().split_at(old.size().min(new.size()));
            assert!(kept.iter().all(|it| *it == 9) && added.iter().all(|it| *it == 0));
            block.as_mut().fill(9);
        }
        assert_eq!((block.addr().get() % new.align(), live(&raw)), (0, new.size()));
    }
}

#[test]
fn hashbrown_takes_the_handle() {
    let (index, other) = (tag("hashbrown/index"), tag("hashbrown/other"));
    let mut map = hashbrown::HashMap::new_in(index.allocator());
    other.scope(|| (0..10_000u64).for_each(|key| _ = map.insert(key, 2 * key)));
    assert_eq!((live(&index), other.usage().allocations), (map.allocation_size(), 0));
    assert!(live(&index) >= 160_000 && map[&77] == 154);
    drop(map);
    assert_eq!(live(&index), 0);
}

#[test]
fn code_that_takes_a_bump_takes_the_handle_too() {
    use allocator_api2_02::vec::Vec;
    fn squares<A: allocator_api2_02::alloc::Allocator>(allocator: A) -> Vec<u64, A> {
        let mut squares = Vec::new_in(allocator);
        (0..1000).for_each(|number| squares.push(number * number));
        squares.shrink_to_fit();
        squares
    }
    let (direct, arena, bump) = (tag("bumpalo/direct"), tag("bumpalo/arena"), bumpalo::Bump::new());
    let (in_tag, in_bump) = arena.scope(|| (squares(direct.allocator()), squares(&bump)));
    assert_eq!(in_tag[..], in_bump[..]);
    assert_eq!((live(&direct), live(&arena)), (8000, bump.allocated_bytes_including_metadata()));
}
