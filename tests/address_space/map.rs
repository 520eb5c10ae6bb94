//! The printable map of the address space.

use nmt::vm;

use crate::support::{MIB, alone, tag};

#[test]
fn each_range_has_a_line_with_its_addresses_size_state_and_tag() {
    alone(|| {
        vm::record_reserve(0x1000_0000_0000, 3 * MIB, &tag("gpu/größe")).unwrap();
        vm::record_commit(0x1000_0000_0000, MIB + 1).unwrap();
        let map = vm::map();
        println!("{map}");
        let expected = "100000000000-100000100001       1.0 MiB  committed  gpu/größe\n\
                        100000100001-100000300000       2.0 MiB  reserved   gpu/größe\n";
        assert!(
            map.to_string().contains(expected) && map.to_string().contains("committed  nmt/heap\n")
        );

        let exact = format!("{map:#}");
        let sizes = exact
            .lines()
            .filter(|line| line.contains('-'))
            .map(|line| line.split_whitespace().nth(1).unwrap());
        let sum: usize = sizes.map(|size| size.parse::<usize>().unwrap()).sum();
        assert!(exact.lines().last().unwrap().starts_with(&format!("{sum} reserved")));
    });
}

#[cfg(feature = "profile")]
#[test]
fn a_region_shows_once_the_stack_that_reserved_it() {
    #[inline(never)]
    fn make_the_pool() -> vm::Region {
        std::hint::black_box(vm::Region::reserve(4 * MIB, &tag("pool")).unwrap())
    }
    alone(|| {
        nmt::profile::start(MIB).unwrap();
        let region = make_the_pool();
        region.commit(MIB..2 * MIB).unwrap();
        let text = vm::map().to_string();
        assert_eq!(text.matches("make_the_pool").count(), 1, "{text}");
    });
}
