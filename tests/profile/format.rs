//! What the files hold, and what writing them costs.

use nmt::profile;

use crate::support::{BLOCK, Profile, allocate, alone, tag};

#[test]
fn a_profile_has_gos_sample_types_and_the_program_as_its_first_mapping() {
    alone(|| {
        profile::start(512 << 10).unwrap();
        let heap = Profile::take();
        let types = [
            "alloc_objects/count",
            "alloc_space/bytes",
            "inuse_objects/count",
            "inuse_space/bytes",
        ];
        assert_eq!(heap.types, types);
        assert_eq!((heap.period, heap.default_type.as_str()), (512 << 10, "inuse_space"));
        assert_eq!(heap.comments, [""; 0]);
        let (path, build_id) = &heap.mappings[0];
        assert_eq!(*path, std::env::current_exe().unwrap().display().to_string());
        assert!(build_id.len() >= 16 && build_id.bytes().all(|digit| digit.is_ascii_hexdigit()));

        let allocs = Profile::decode(&profile::pprof_allocs().unwrap());
        assert_eq!((allocs.types, allocs.default_type.as_str()), (heap.types, "alloc_space"));
    });
}

#[test]
fn before_a_start_the_profile_is_empty_and_says_why() {
    alone(|| {
        profile::stop();
        let error = profile::start(0).unwrap_err();
        assert!(error.to_string().contains("at least 1 byte"), "{error}");
        let _block = allocate(64 << 20);
        let profile = Profile::take();
        assert!(profile.samples.is_empty());
        assert!(profile.comments[0].contains("nmt::profile::start"));
        assert_eq!(profile::folded().unwrap(), "");
    });
}

#[test]
fn the_largest_mean_is_accepted_and_samples_nothing() {
    alone(|| {
        profile::start(usize::MAX).unwrap();
        (0..1_000).for_each(|_| drop(allocate(1 << 20)));
        let profile = Profile::take();
        assert_eq!((profile.samples.len(), profile.period), (0, i64::MAX as u64));
    });
}

#[test]
fn folded_stacks_have_one_line_for_each_stack_in_use() {
    alone(|| {
        profile::start(1).unwrap();
        let odd = tag("a;b \"c\" 7/é");
        let _blocks = odd.scope(|| [allocate(BLOCK), allocate(BLOCK), allocate(BLOCK)]);
        tag("freed").scope(|| drop(allocate(BLOCK)));

        let folded = profile::folded().unwrap();
        let lines: Vec<_> = folded.lines().filter(|l| l.starts_with("[a,b \"c\" 7/é];")).collect();
        assert_eq!(lines.len(), 1, "{folded}");
        assert!(lines[0].ends_with(&format!(";profile::support::allocate {}", 3 * BLOCK)));
        assert!(!folded.contains("[freed]"));
        for line in folded.lines() {
            assert!(line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap() > 0);
        }
        assert_eq!(Profile::take().totals(odd.name())[3], 3 * BLOCK as u64);
    });
}

#[test]
fn symbolisation_is_charged_to_nmt_and_given_back() {
    alone(|| {
        profile::start(1).unwrap();
        let _block = allocate(BLOCK);
        profile::stop();
        let caller = tag("caller");
        let own = || nmt::report().tag("nmt/readers").unwrap_or_default();
        let mappings = || std::fs::read_to_string("/proc/self/maps").unwrap();
        let program = std::env::current_exe().unwrap().display().to_string();
        nmt::trim();
        let (before, mapped_before) = (own(), mappings().matches(&program).count());

        let file = caller.scope(|| profile::pprof().unwrap());
        let text = caller.scope(|| profile::folded().unwrap());

        let (after, returned) = (own(), (file.capacity() + text.capacity()) as u64);
        assert_eq!(
            (caller.usage().allocated_bytes, caller.usage().live_bytes),
            (returned, returned)
        );
        assert!(after.allocated_bytes > before.allocated_bytes + returned);
        assert_eq!(after.live_bytes, before.live_bytes);
        assert_eq!(after.mapped_reserved_bytes, before.mapped_reserved_bytes);
        assert!(after.committed_bytes <= before.committed_bytes + (256 << 10), "{after:?}");
        assert_eq!(mappings().matches(&program).count(), mapped_before);
    });
}

#[test]
fn the_profilers_own_allocations_are_never_sampled() {
    alone(|| {
        profile::start(1).unwrap();
        let _block = allocate(BLOCK);
        let _earlier = (profile::folded().unwrap(), nmt::report());
        let profile = Profile::take();
        assert!(!profile.samples.is_empty());
        assert!(profile.samples.iter().all(|sample| !sample.tag.starts_with("nmt")));
    });
}

#[test]
fn a_region_remembers_who_reserved_it_while_profiling_was_on() {
    #[inline(never)]
    fn reserve_for_the_jit(name: &str) -> nmt::vm::Region {
        std::hint::black_box(nmt::vm::Region::reserve(1 << 20, &tag(name)).unwrap())
    }
    alone(|| {
        let mentions = || nmt::vm::map().to_string().matches("reserve_for_the_jit").count();
        let _before = reserve_for_the_jit("before");
        profile::start(512 << 10).unwrap();
        assert_eq!(mentions(), 0);
        let mut during = reserve_for_the_jit("during");
        profile::stop();
        let _after = reserve_for_the_jit("after");
        assert_eq!(mentions(), 1, "{}", nmt::vm::map());
        let tail = during.split_off(512 << 10).unwrap();
        drop(during);
        assert_eq!(mentions(), 1, "a part that was split off keeps the stack");
        drop(tail);
        let _in_its_place = reserve_for_the_jit("in_its_place");
        assert_eq!(mentions(), 0);
    });
}

#[test]
fn neighbouring_regions_under_one_tag_each_show_their_own_stack() {
    #[inline(never)]
    fn reserve_one() -> nmt::vm::Region {
        std::hint::black_box(nmt::vm::Region::reserve(1 << 20, &tag("jit")).unwrap())
    }
    alone(|| {
        profile::start(512 << 10).unwrap();
        let reserve_other = || nmt::vm::Region::reserve(1 << 20, &tag("jit")).unwrap();
        let _regions = [(); 8].map(|()| (reserve_one(), reserve_other()));
        let map = nmt::vm::map().to_string();
        assert_eq!(map.matches("reserve_one").count(), 8, "{map}");
    });
}
