//! What goes to stderr on a fatal limit, and when the system refuses memory.

use crate::child::{alone, output_of};
use crate::{KIB, MIB, NONE, SLACK, block, limited, tag, try_block};

/// What `body` wrote to stderr before it aborted its process.
#[track_caller]
fn last_words(body: impl FnOnce()) -> String {
    let output = output_of(body);
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success() && !stderr.contains("panicked"), "{stderr}");
    #[cfg(unix)]
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&output.status), Some(6), "{stderr}");
    stderr
}

fn holders(summary: &str) -> Vec<&str> {
    let (_, list) = summary.split_once("largest holders:\n").unwrap_or_else(|| panic!("{summary}"));
    list.lines().map_while(|line| line.strip_prefix("nmt: ")).map(str::trim).collect()
}

#[test]
fn a_fatal_limit_names_the_request_the_limit_and_the_largest_holders() {
    let summary = last_words(|| {
        limited("db", NONE.fatal(40 * MIB));
        let _held = (block(&tag("db/cache"), 30 * MIB), tag("db/zlib").charge(9 * MIB));
        let _unrelated = block(&tag("http"), 50 * MIB);
        block(&tag("db/last"), 2 * MIB);
    });
    let cause = "`db` holds 39.0 MiB, and its fatal limit is 40.0 MiB; `db/last` asked for 2.0 MiB";
    assert!(summary.contains(cause), "{summary}");
    assert_eq!(holders(&summary), ["30.0 MiB  db/cache", "9.0 MiB  db/zlib"]);
}

#[test]
fn small_blocks_meet_a_fatal_limit_within_the_slack() {
    let summary = last_words(|| {
        let query = limited("query", NONE.fatal(MIB));
        (0..MIB / 64).for_each(|_| std::mem::forget(block(&query, 64)));
        eprintln!("it fits");
        (0..=SLACK / 64).for_each(|_| std::mem::forget(block(&query, 64)));
    });
    assert!(summary.starts_with("it fits\nnmt: aborting"), "{summary}");
}

#[test]
fn the_processs_fatal_limit_covers_charges_and_cannot_be_silenced() {
    let summary = last_words(|| {
        nmt::set_oom_summary(false);
        nmt::set_budget(NONE.fatal(100 * MIB));
        let mut charge = tag("native").charge(50 * MIB);
        charge.resize(200 * MIB);
    });
    assert!(summary.contains("the process holds") && summary.contains("150.0 MiB"), "{summary}");
    assert_eq!(holders(&summary)[0], "50.0 MiB  native");
}

#[test]
fn a_hard_limit_below_a_fatal_one_refuses_first() {
    let query = limited("both", NONE.hard(MIB).fatal(2 * MIB));
    assert!(try_block(&query, 3 * MIB).is_none() && query.try_charge(3 * MIB).is_err());
}

#[test]
fn many_small_requests_that_share_a_row_are_one_large_holder() {
    let summary = last_words(|| {
        let requests: Vec<_> =
            (0..100).map(|_| tag("app/api").transient("request").unwrap()).collect();
        let _small: Vec<_> = requests.iter().map(|it| block(it, 512 * KIB)).collect();
        let _caches: Vec<_> = (0..10).map(|it| block(&tag(&format!("app/{it}")), MIB)).collect();
        block(&limited("app", NONE.fatal(MIB)), MIB);
    });
    assert_eq!(holders(&summary)[0], "50.0 MiB  app/api/request", "{summary}");
}

#[test]
fn the_heaviest_subtree_comes_first_and_the_list_leads_down_into_it() {
    let summary = last_words(|| {
        let query = tag("db").transient("heavy").unwrap();
        let parts = (0..80).map(|it| query.child(&format!("part{it}")).unwrap().charge(10 * MIB));
        let others = (0..8).map(|it| tag(&format!("db/light{it}")).charge(11 * MIB));
        let _held: Vec<_> = parts.chain(others).collect();
        let _sort = query.child("sort").unwrap().child("runs").unwrap().charge(12 * MIB);
        let _http = tag("http").charge(100 * MIB);
        nmt::set_budget(NONE.fatal(MIB));
        block(&tag("last"), MIB);
    });
    let holders = holders(&summary);
    let expected = ["900.0 MiB  db", "812.0 MiB  db/heavy", "12.0 MiB  db/heavy/sort/runs"];
    assert_eq!(holders[..3], expected, "{summary}");
    assert!(holders[3..7].iter().all(|it| it.starts_with("11.0 MiB  db/light")), "{summary}");
    assert_eq!(holders[7..], ["100.0 MiB  http"], "{summary}");
}

#[test]
fn the_limited_tags_own_bytes_are_a_holder_and_the_excess_is_given() {
    let summary = last_words(|| {
        let db = limited("db", NONE.fatal(40 * MIB));
        let _held = (db.charge(30 * MIB), tag("db/zlib").charge(9 * MIB));
        drop(db.charge(MIB + 5));
    });
    assert!(summary.contains("asked for 1.0 MiB more, which passes it by 5 B"), "{summary}");
    assert_eq!(holders(&summary), ["30.0 MiB  db (itself)", "9.0 MiB  db/zlib"]);
}

#[test]
fn an_overrun_shows_a_gap_that_rounding_would_hide() {
    let query = limited("close", NONE.soft(100 * MIB).hard(200 * MIB));
    let mut charge = query.charge(100 * MIB + 4 * KIB);
    let text = "`close` holds 100.0 MiB, and its soft limit is 100.0 MiB (4.0 KiB over)";
    assert_eq!(query.overrun().unwrap().to_string(), text);
    charge.resize(200 * MIB - 10);
    assert!(query.overrun().unwrap().to_string().ends_with("soft limit is 100.0 MiB"));
    let error = query.try_charge(11).unwrap_err().to_string();
    assert!(error.ends_with("hard limit is 200.0 MiB (10 B left)"), "{error}");
}

#[test]
fn the_longest_names_fit_the_summary() {
    let name = |index| format!("{}{index}", "é".repeat(127));
    let summary = last_words(|| {
        let _held: Vec<_> =
            (0..10).map(|index| tag(&name(index)).charge((index + 1) * MIB)).collect();
        nmt::set_budget(NONE.fatal(MIB));
        block(&tag(&name(0)), MIB);
    });
    let expected = (2..10).rev().map(|index| format!("{}.0 MiB  {}", index + 1, name(index)));
    assert_eq!(holders(&summary), expected.collect::<Vec<_>>());
}

#[test]
fn the_systems_first_refusal_is_summed_up_without_allocating() {
    let summary = alone(|| {
        let (_held, last) = (block(&tag("hoard"), 30 * MIB), tag("last"));
        for _ in 0..3 {
            let (refused, cost) = nmt::measure(|| try_block(&last, 1 << 60));
            assert!(refused.is_none() && cost.allocations == 0);
        }
    });
    let cause = "`last` asked for 1.0 EiB, and the operating system refused";
    assert_eq!(summary.matches(cause).count(), 1, "{summary}");
    assert_eq!(holders(&summary)[0], "30.0 MiB  hoard");
}

#[test]
fn that_summary_can_be_switched_off_and_a_hard_limit_writes_none() {
    let stderr = alone(|| {
        assert!(try_block(&limited("capped", NONE.hard(0)), MIB).is_none());
        nmt::set_oom_summary(false);
        assert!(try_block(&tag("greedy"), 1 << 60).is_none());
    });
    assert_eq!(stderr, "");
}

#[test]
#[cfg(all(target_os = "linux", not(nmt_portable)))]
fn under_an_address_space_limit_every_size_is_refused_cleanly_and_recovers() {
    let summary = alone(|| {
        let (filler, mut blocks) = (tag("filler"), Vec::with_capacity(100_000));
        let mut rounds = Vec::with_capacity(5);
        let most = 100 * MIB + nmt::report().total().reserved_bytes;
        crate::common::process::with_address_space(100 << 20, || {
            for size in [4000, 40 * MIB, 112 * KIB, MIB, 4000] {
                blocks.extend(std::iter::from_fn(|| try_block(&filler, size)).take(100_000));
                rounds.push((blocks.len() as u64 * size, filler.usage().live_bytes));
                blocks.clear();
            }
        });
        for (held, counted) in rounds {
            assert!(held == counted && (70 * MIB..most).contains(&held), "{held}, {counted}");
        }
    });
    assert!(holders(&summary)[0].ends_with("MiB  filler"), "{summary}");
}
