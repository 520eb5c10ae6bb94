//! The list of shapes, named `kind/variant`. The first variant of a kind is its usual one, and the
//! others change the sizes, counts and order, so that no allocator passes by fitting one case.

use crate::Allocator;
use crate::blocks::Order::{Newest, Oldest, Random};
use crate::blocks::{GIB, KIB, MIB, Sizes, thin};
use crate::buffers::Filling::{Grown, Late, Reserved, Zeroed};
use crate::buffers::{
    barely_used, barely_used_in_turn, cache, fill_time, filled, searched_tables, zeroed_tables,
};
use crate::forks::{Server, copied, fork_time};
use crate::probe::Probe::{
    AtOnce, Decay, DecayStall, Footprint, Idle, RequestStall, TimeUntil, Trim, TrimStall,
};
use crate::scaling::{allocate_amid_threads, free_in_heap, grow_sampled, serve_tags, spawn_after};
use crate::spikes::{Spike, orphans};
use crate::threads::{Crowd, Freer, sleeper, take_turns, wake_at_once};

/// A name, a description, and the function that prints the figures.
pub type Shape = (&'static str, &'static str, fn());

const SMALL: Sizes = Sizes::SMALL;
const ONE_KIB: Sizes = Sizes::exactly(KIB);

const SPIKE: Spike = Spike { bytes: GIB, sizes: SMALL, order: Oldest, one_in: None, times: 1 };
const PINNED: Spike = Spike { bytes: 2 * GIB, sizes: ONE_KIB, one_in: Some(300), ..SPIKE };
const PINNED_MIXED: Spike =
    Spike { sizes: Sizes(64, 8 * KIB), order: Random, one_in: Some(100), ..SPIKE };
const PINNED_LARGE: Spike =
    Spike { sizes: Sizes(130 * KIB, 600 * KIB), order: Newest, one_in: Some(6), ..PINNED };
const SURVIVORS: Spike = Spike { one_in: Some(1_000), ..SPIKE };
const SURVIVORS_MIXED: Spike =
    Spike { sizes: Sizes(256, 4 * KIB), order: Random, one_in: Some(100), ..SPIKE };
const BESIDE: Spike = Spike { bytes: 240 * MIB, one_in: Some(100), times: 6, ..SPIKE };
const DAEMON: Spike = Spike { bytes: 5 * MIB, one_in: Some(1), ..SPIKE };

const TAGGED: Crowd = Crowd {
    threads: 200,
    tags: 20,
    sizes: SMALL,
    bands: 1,
    burst: 256 * KIB,
    times: 4,
    order: Oldest,
};
const UNTAGGED: Crowd =
    Crowd { tags: 0, sizes: Sizes(16, 32 * KIB), bands: 40, burst: 128 * KIB, times: 1, ..TAGGED };
/// The limit on its RSS is twice what is live if all the threads are at the end of a burst.
const TENANTS: Crowd =
    Crowd { threads: 16, tags: 50, sizes: Sizes(16, 512), burst: 6 * MIB, times: 1, ..TAGGED };
/// Each thread allocates one block under each tag.
const BRIEF: Crowd = Crowd { threads: 1_000, tags: 1_000, burst: 1, times: 1, ..TAGGED };

#[rustfmt::skip]
pub fn all<A: Allocator>() -> Vec<Shape> {
    vec![
        ("trim-stall/1k", "2 GiB of 1 KiB blocks, 1 in 300 survives; one thread trims while another works", || PINNED.then::<A>(TrimStall)),
        ("trim-stall/mixed", "1 GiB of blocks up to 8 KiB, freed at random", || PINNED_MIXED.then::<A>(TrimStall)),
        ("trim-stall/large", "2 GiB of 130 to 600 KiB blocks, freed newest first", || PINNED_LARGE.then::<A>(TrimStall)),
        ("decay-stall/1k", "2 GiB of 1 KiB blocks, 1 in 300 survives; a thread works for 10 s", || PINNED.then::<A>(DecayStall)),
        ("decay-stall/large", "2 GiB of 130 to 600 KiB blocks, freed newest first", || PINNED_LARGE.then::<A>(DecayStall)),
        ("request-stall/small", "1 GiB of small blocks is freed but for 1 in 1,000; ten requests a second follow", || SURVIVORS.then::<A>(RequestStall)),
        ("request-stall/all", "all of it is freed, at random", || Spike { order: Random, ..SPIKE }.then::<A>(RequestStall)),
        ("request-stall/mixed", "blocks up to 8 KiB, freed at random, 1 in 100 survives", || PINNED_MIXED.then::<A>(RequestStall)),
        ("after-threads/1000", "1,000 threads that used 200 tags have ended, and short ones come and go", || Crowd { tags: 200, ..BRIEF }.ended::<A>(|| allocate_amid_threads(SMALL))),
        ("after-threads/100", "100 threads and 3,000 tags; larger blocks", || Crowd { threads: 100, tags: 3_000, ..BRIEF }.ended::<A>(|| allocate_amid_threads(Sizes(KIB, 16 * KIB)))),
        ("spawn/50000", "spawn and join, after one thread has used 50,000 tags", || spawn_after::<A>(Crowd { threads: 1, tags: 50_000, ..BRIEF })),
        ("spawn/5000", "after 16 threads have used 5,000 tags", || spawn_after::<A>(Crowd { threads: 16, tags: 5_000, ..BRIEF })),
        ("fork-time/3000", "a fork after 3,000 threads have ended", || Crowd { threads: 3_000, tags: 0, burst: 4 * KIB, ..BRIEF }.ended::<A>(fork_time)),
        ("fork-time/tags", "after 1,000 threads that used 20 tags", || Crowd { tags: 20, ..BRIEF }.ended::<A>(fork_time)),
        ("many-tags/5000", "one thread serves 5,000 tags at random, 8 blocks at a time", || serve_tags::<A>(5_000, 8)),
        ("many-tags/long", "50 blocks at a time", || serve_tags::<A>(5_000, 50)),
        ("many-tags/500", "500 tags, 4 blocks at a time", || serve_tags::<A>(500, 4)),
        ("sampled-growth/16", "a string grows by reserve_exact(16) to 4 MiB, with the profiler off and on", || grow_sampled::<A>(4 * MIB, 16)),
        ("sampled-growth/100", "by 100 bytes to 16 MiB", || grow_sampled::<A>(16 * MIB, 100)),
        ("free-large/1m", "freeing 1 MiB blocks at random in 100 GiB of untouched heap", || free_in_heap(100 * GIB, MIB, Random)),
        ("free-large/4m", "4 MiB blocks, newest first", || free_in_heap(100 * GIB, 4 * MIB, Newest)),
        ("free-large/8m", "8 MiB blocks, oldest first", || free_in_heap(100 * GIB, 8 * MIB, Oldest)),

        ("barely-used/1m", "1,000 buffers of 1 MiB, 4 KiB written to each", || barely_used(1_000, Sizes::exactly(MIB), 4 * KIB)),
        ("barely-used/256k", "1,500 of 130 to 400 KiB, 100 bytes written", || barely_used(1_500, Sizes(130 * KIB, 400 * KIB), 100)),
        ("barely-used/16m", "120 of 4 to 28 MiB, 64 KiB written", || barely_used(120, Sizes(4 * MIB, 28 * MIB), 64 * KIB)),
        ("barely-used/in-turn", "200,000 of 130 KiB to 4 MiB, each freed before the next", || barely_used_in_turn(200_000, Sizes(130 * KIB, 4 * MIB))),
        ("table/4g", "a zeroed table of 4 GiB, 2,000 scattered writes", || zeroed_tables(1, 4 * GIB)),
        ("table/8m", "128 tables of 8 MiB", || zeroed_tables(128, 8 * MIB)),
        ("searched/16m", "40 zeroed tables of 16 MiB, each written 16 times and read all over", || searched_tables(40, 16 * MIB)),
        ("searched/4m", "160 of 4 MiB", || searched_tables(160, 4 * MIB)),
        ("searched/64m", "10 of 64 MiB", || searched_tables(10, 64 * MIB)),
        ("turns/8m", "200 threads take turns to fill and free 8 MiB buffers, one live at a time", || take_turns(200, Sizes::exactly(8 * MIB), 4)),
        ("turns/1m", "500 threads, and buffers of 1 MiB", || take_turns(500, Sizes::exactly(MIB), 8)),
        ("turns/mixed", "of 256 KiB to 2 MiB", || take_turns(500, Sizes(256 * KIB, 2 * MIB), 4)),
        ("wake/500", "500 threads wake at once, and each holds 64 KiB of blocks up to 1 KiB", || wake_at_once::<A>(500, 64 * KIB, Sizes(16, KIB), Footprint)),
        ("wake/200", "200 threads, and 1 MiB of blocks up to 64 KiB", || wake_at_once::<A>(200, MIB, Sizes(16, 64 * KIB), Footprint)),
        ("copied/child", "220 MiB of small blocks, a quarter freed; after a fork the child serves light requests", || copied(220 * MIB, SMALL, 4, Server::Child)),
        ("copied/parent", "the parent serves them", || copied(220 * MIB, SMALL, 4, Server::Parent)),
        ("copied/mixed", "blocks up to 2 KiB, half of them freed", || copied(220 * MIB, Sizes(64, 2 * KIB), 2, Server::Child)),
        ("filled/128k", "512 MiB of filled blocks of 128 KiB + 16", || filled(512 * MIB, Sizes::exactly(128 * KIB + 16))),
        ("filled/mixed", "of 129 to 600 KiB", || filled(512 * MIB, Sizes(129 * KIB, 600 * KIB))),
        ("filled/2m", "of 2 MiB + 16", || filled(512 * MIB, Sizes::exactly(2 * MIB + 16))),
        ("parked/tags", "200 threads serve 20 tags in bursts of small blocks, keep nothing and park", || TAGGED.parked::<A>(|| Trim(64.0).run::<A>())),
        ("parked/many-tags", "30 threads and 150 tags; shorter bursts, freed at random", || Crowd { threads: 30, tags: 150, sizes: Sizes(48, 128), burst: 64 * KIB, times: 16, order: Random, ..TAGGED }.parked::<A>(|| Trim(64.0).run::<A>())),
        ("parked/sizes", "200 untagged threads use 40 sizes, free all and park", || UNTAGGED.parked::<A>(|| Trim(64.0).run::<A>())),
        ("parked/many-threads", "600 threads and 12 sizes up to 16 KiB, freed newest first", || Crowd { threads: 600, sizes: Sizes(64, 16 * KIB), bands: 12, order: Newest, ..UNTAGGED }.parked::<A>(|| Trim(64.0).run::<A>())),
        ("tenants/6m", "16 threads serve a request of 6 MiB under each of 50 tags, and keep nothing; no trim", || TENANTS.parked::<A>(|| AtOnce(192.0).run::<A>())),
        ("tenants/20m", "requests of 20 MiB in blocks up to 4 KiB, freed at random", || Crowd { sizes: Sizes(16, 4 * KIB), burst: 20 * MIB, order: Random, ..TENANTS }.parked::<A>(|| AtOnce(640.0).run::<A>())),
        ("tenants/500", "4 threads and 500 tags", || Crowd { threads: 4, tags: 500, ..TENANTS }.parked::<A>(|| AtOnce(48.0).run::<A>())),
        ("served/10000", "16 threads have served 10,000 tags, keep nothing and park", || Crowd { threads: 16, tags: 10_000, burst: KIB, ..BRIEF }.parked::<A>(|| Trim(20.0).run::<A>())),
        ("served/2000", "64 threads and 2,000 tags; requests of 24 KiB", || Crowd { threads: 64, tags: 2_000, sizes: Sizes(16, KIB), burst: 24 * KIB, ..BRIEF }.parked::<A>(|| Trim(20.0).run::<A>())),
        ("passing/4m", "500 tags each pass 4 MiB of small blocks, of which 1 in 50 survives; no trim", || Spike { bytes: 4 * MIB, one_in: Some(50), ..SPIKE }.under_tags::<A>(500, Footprint)),
        ("passing/mixed", "2,000 tags each pass 1 MiB three times, in blocks up to 4 KiB, 1 in 100 survives", || Spike { bytes: MIB, times: 3, ..SURVIVORS_MIXED }.under_tags::<A>(2_000, Footprint)),
        ("survivors/small", "1 GiB of 16 to 256 byte blocks, 1 in 1,000 survives", || SURVIVORS.then::<A>(Trim(56.0))),
        ("survivors/mixed", "blocks up to 4 KiB, freed at random, 1 in 100 survives", || SURVIVORS_MIXED.then::<A>(Trim(56.0))),
        ("beside/transient", "a transient tag fills and frees 240 MiB six times, and a lasting tag keeps 1 block in 100", || BESIDE.beside_lasting::<A>(A::transient, Trim(45.0))),
        ("beside/lasting", "the same, with a lasting tag for the transient one", || BESIDE.beside_lasting::<A>(|| A::lasting(1), Trim(45.0))),
        ("beside/often", "30 MiB of blocks up to 2 KiB 24 times, freed at random, 1 in 50 kept", || Spike { bytes: 30 * MIB, sizes: Sizes(64, 2 * KIB), order: Random, one_in: Some(50), times: 24 }.beside_lasting::<A>(A::transient, Trim(45.0))),
        ("sleeper/1k", "a sleeping thread's 1 GiB is half freed by another, which allocates 512 MiB", || sleeper(GIB, ONE_KIB, Freer::Other, 1_150.0)),
        ("sleeper/own", "the thread frees the half itself before it sleeps", || sleeper(GIB, ONE_KIB, Freer::Owner, 1_150.0)),
        ("sleeper/16k", "512 MiB of 16 KiB blocks", || sleeper(512 * MIB, Sizes::exactly(16 * KIB), Freer::Other, 575.0)),
        ("cache/64m", "a 512 MiB cache of 1 to 64 MiB values evicts at random", || cache(512 * MIB, Sizes(MIB, 64 * MIB))),
        ("cache/4m", "256 MiB of 130 KiB to 4 MiB values", || cache(256 * MIB, Sizes(130 * KIB, 4 * MIB))),
        ("ended/1000", "1,000 threads that used 1,000 tags have ended", || BRIEF.ended::<A>(|| Trim(100.0).run::<A>())),
        ("ended/50", "50 threads and 20,000 tags", || Crowd { threads: 50, tags: 20_000, ..BRIEF }.ended::<A>(|| Trim(100.0).run::<A>())),
        ("orphans/3m", "three million transient tags leave one block each, later freed", || orphans::<A>(3_000_000, Sizes::exactly(64), Oldest, Trim(16.0))),
        ("orphans/1m", "a million, with blocks up to 1 KiB, freed at random", || orphans::<A>(1_000_000, Sizes(16, KIB), Random, Trim(16.0))),
        ("respike/second", "a second spike of 1 GiB is freed, and 100 KiB/s of work follows", || Spike { times: 2, sizes: ONE_KIB, ..SPIKE }.then::<A>(TimeUntil(100.0))),
        ("respike/fifth", "a fifth of 512 MiB, in blocks up to 1 MiB, freed at random", || Spike { bytes: 512 * MIB, sizes: Sizes(KIB, MIB), order: Random, times: 5, ..SPIKE }.then::<A>(TimeUntil(100.0))),
        ("idle/second", "a spike of 512 MiB comes twice, and the process falls wholly idle", || Spike { bytes: 512 * MIB, sizes: ONE_KIB, times: 2, ..SPIKE }.then::<A>(Idle(100.0))),
        ("idle/fifth", "five times, in blocks up to 1 MiB, freed at random", || Spike { bytes: 512 * MIB, sizes: Sizes(KIB, MIB), order: Random, times: 5, ..SPIKE }.then::<A>(Idle(100.0))),
        ("decay/parked-tags", "parked/tags, with light work for a trim", || TAGGED.parked::<A>(|| Decay(64.0).run::<A>())),
        ("decay/parked-sizes", "parked/sizes, with light work for a trim", || UNTAGGED.parked::<A>(|| Decay(64.0).run::<A>())),
        ("decay/survivors", "survivors/small, with light work for a trim", || SURVIVORS.then::<A>(Decay(56.0))),
        ("decay/survivors-mixed", "survivors/mixed, with light work for a trim", || SURVIVORS_MIXED.then::<A>(Decay(56.0))),
        ("locked/small", "a daemon locks all its memory, and keeps 5 MiB of small blocks", || DAEMON.locked(32.0)),
        ("locked/churn", "it keeps a tenth of ten rounds of blocks up to 16 KiB", || Spike { sizes: Sizes(16, 16 * KIB), order: Random, one_in: Some(10), times: 10, ..DAEMON }.locked(32.0)),

        ("refill/emptied", "1 GiB is trimmed around survivors, which then go, and is filled again", || Spike { bytes: GIB, ..PINNED }.refill::<A>(|_| Vec::new(), 4_500.0)),
        ("refill/pinned", "blocks up to 8 KiB; a survivor stays in each 40 MiB", || Spike { order: Oldest, ..PINNED_MIXED }.refill::<A>(|survivors| thin(survivors, 100), 25_000.0)),
        ("fill/16m", "32 new buffers of 16 MiB are filled", || fill_time(32, 16 * MIB, Reserved)),
        ("fill/1m", "512 of 1 MiB", || fill_time(512, MIB, Reserved)),
        ("fill/late", "the same, each filled after the next is reserved", || fill_time(512, MIB, Late)),
        ("fill/zeroed", "8 zeroed ones of 64 MiB", || fill_time(8, 64 * MIB, Zeroed)),
        ("fill/grown", "one that grows to 512 MiB", || fill_time(1, 512 * MIB, Grown)),
        ("fill/single", "one of 512 MiB, with nothing before it to learn from", || fill_time(1, 512 * MIB, Reserved)),
    ]
}
