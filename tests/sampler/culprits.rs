//! The command names what holds the memory, and at the right moment.

use std::path::Path;

use serde_json::Value;

use crate::support::*;

fn json(subcommand: &str, source: &Path, options: &[&str]) -> Value {
    serde_json::from_str(&text(subcommand, source, &[options, &["--json"]].concat())).unwrap()
}

fn named<'a>(rows: &'a Value, name: &str) -> &'a Value {
    rows.as_array().unwrap().iter().find(|row| row["name"] == name).expect(name)
}

/// The line after the one that contains `title`.
fn first_row<'a>(text: &'a str, title: &str) -> &'a str {
    text.lines().skip_while(|line| !line.contains(title)).nth(1).expect(text)
}

#[test]
fn no_list_leaves_out_the_heaviest_subtree_for_lighter_leaves() {
    alone(|| {
        let folder = tempfile::tempdir().unwrap();
        let (sampler, baseline) = (record(folder.path()), nmt::report());
        // There are more leaves than any list has room for, and each outweighs each part of the query.
        let _leaves = Vec::from_iter((0..420).map(|n| hold(&format!("leaf{n}"), 192 << 10)));
        let _parts = Vec::from_iter((0..80).map(|n| hold(&format!("query/{n}"), 128 << 10)));
        sampler.sample_now();

        let report = nmt::report();
        assert!(first_row(&report.to_string(), " total").ends_with(" query"), "{report}");
        let diff = report.diff(&baseline).to_string();
        assert!(first_row(&diff, " total").ends_with(" query"), "{diff}");

        let recorded = summary(folder.path());
        let bytes = named(&recorded["resident"]["tags"], "query/(others)")["bytes"].as_u64();
        assert_eq!(bytes, Some(10 * MIB));
        let shown = text("summary", folder.path(), &[]);
        assert!(first_row(&shown, " total").ends_with(" query"), "{shown}");
        let row = first_row(&shown, "Resident at");
        assert!(row.contains("10.0 MiB") && row.contains("tag query/("), "{shown}");
        let diff = text("diff", folder.path(), &[]);
        let row = first_row(&diff, "without its children");
        assert!(row.contains("+10.0 MiB") && row.ends_with("query/(80 more; see --all)"), "{diff}");
        assert!(text("html", folder.path(), &[]).contains(r#""name":"query""#));
    });
}

#[test]
fn a_spike_between_two_samples_is_the_highest_rss() {
    alone(|| {
        let folder = tempfile::tempdir().unwrap();
        let sampler = record(folder.path());
        drop(hold("spike", 200 * MIB));
        nmt::trim();
        sampler.sample_now();
        sampler.sample_now();
        let samples = sampler.samples();
        assert!(samples.iter().all(|sample| sample.rss_bytes() < Some(100 * MIB)));

        let highest = summary(folder.path())["highest_rss_bytes"].as_u64().unwrap();
        assert!((200 * MIB..260 * MIB).contains(&highest), "{highest}");
        let [from, to] = [0, 1].map(|index| samples[index].elapsed().as_secs_f64());
        let mebibytes = highest as f64 / MIB as f64;
        let expected = format!("highest RSS {mebibytes:.1} MiB between {from:.2}s and {to:.2}s");
        for subcommand in ["summary", "html"] {
            assert!(text(subcommand, folder.path(), &[]).contains(&expected), "{expected}");
        }
        assert_eq!(json("summary", folder.path(), &["--at", "peak"])["seconds"], to);

        let later = folder.path().join("later");
        drop(record(&later));
        assert!(text("summary", later, &[]).contains("MiB before the recording"));
    });
}

#[test]
fn the_highest_rss_of_a_recording_without_the_kernels_mark_is_its_highest_reading() {
    assert_eq!(summary(KEPT)["highest_rss_bytes"], 113 * MIB + 4096);
    assert!(text("summary", KEPT, &[]).contains("highest RSS 113.0 MiB at 1.00s"));
}

#[cfg(feature = "profile")]
#[test]
fn pprof_gives_the_profile_that_describes_the_moment() {
    /// What the profile that `nmt pprof` chooses has in use, and the note about it.
    fn mebibytes_in_use(source: &Path, options: &[&str]) -> (f64, String) {
        let output = nmt("pprof", source, options);
        let note = stderr(&output);
        assert!(output.stdout.starts_with(&[0x1f, 0x8b]), "{note}");
        let (_, rest) = note.split_once("it estimates ").expect(&note);
        (rest.split_once(" MiB in use").expect(&note).0.parse().unwrap(), note)
    }
    alone(|| {
        nmt::profile::start(512 << 10).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let _base = hold("base", 16 * MIB);
        let sampler = record(folder.path());
        sampler.sample_now();
        let spike = hold("spike", 512 * MIB);
        sampler.sample_now();
        drop(spike);
        // The last whole profile is the spike's, so only a brief one describes the end.
        drop(sampler);

        let (at_peak, note) = mebibytes_in_use(folder.path(), &["--at", "peak"]);
        assert!((528.0..534.0).contains(&at_peak) && note.contains("highest point"), "{note}");
        let (at_end, note) = mebibytes_in_use(folder.path(), &[]);
        assert!((16.0..22.0).contains(&at_end) && note.contains("the sample has 16."), "{note}");
        let table = &json("summary", folder.path(), &["--at", "peak"])["resident"];
        assert_eq!(named(&table["tags"], "spike")["bytes"], 512 * MIB);
    });
}

#[test]
fn a_fall_brings_the_resident_table_forward() {
    alone(|| {
        let folder = tempfile::tempdir().unwrap();
        let recorder =
            nmt::sampler::Recorder::new(folder.path()).details_interval(std::time::Duration::MAX);
        let config = by_hand().interval(std::time::Duration::from_millis(20));
        let spike = hold("spike", 64 * MIB);
        let sampler = nmt::sampler::Sampler::start(config.record(recorder)).unwrap();
        sampler.sample_now();
        drop(spike);
        nmt::trim();
        let rss = || summary(folder.path())["resident"]["rss_bytes"].as_u64().unwrap();
        eventually(|| (rss() < 48 * MIB).then_some(()));
    });
}

#[test]
fn a_recording_starts_and_ends_with_a_resident_table() {
    alone(|| {
        // On a busy machine a table can come too late, which costs only that table.
        eventually(|| {
            let folder = tempfile::tempdir().unwrap();
            drop(record(folder.path()));
            let resident = &json("diff", folder.path(), &[])["resident"];
            (resident["from_seconds"].as_f64()? < resident["to_seconds"].as_f64()?).then_some(())
        });
    });
}

#[cfg(target_env = "gnu")]
#[test]
fn diff_and_trace_show_the_c_heap() {
    use std::hint::black_box;

    alone(|| {
        let folder = tempfile::tempdir().unwrap();
        let sampler = record(folder.path());
        sampler.sample_now();
        let _tagged = hold("tagged", 25 * MIB);
        for _ in 0..20 * 256 {
            // SAFETY: the block is checked for null, and has as many bytes as are written.
            unsafe {
                let block = crate::common::c_library_block(4096);
                assert!(!block.is_null());
                black_box(libc::memset(block, 1, 4096));
            }
        }
        sampler.sample_now();
        drop(sampler);

        let resident = &json("diff", folder.path(), &[])["resident"];
        let change = |row: &Value| row["change"].as_i64().unwrap();
        let c_heap = change(named(&resident["others"], "C heap"));
        assert!((20 << 20..23 << 20).contains(&c_heap), "{resident}");
        let others: i64 = resident["others"].as_array().unwrap().iter().map(change).sum();
        assert_eq!(others + change(&resident["tags"]), change(&resident["total"]));
        let diff = text("diff", folder.path(), &[]);
        let row = first_row(&diff, "resident now");
        let size = format!("+{:.1} MiB", c_heap as f64 / MIB as f64);
        assert!(row.contains(&size) && row.ends_with("C heap"), "{diff}");

        let trace: Value = serde_json::from_str(&text("trace", folder.path(), &[])).unwrap();
        let mut entries = trace["traceEvents"].as_array().unwrap().iter();
        let last = entries.rfind(|entry| entry["name"] == "/resident C heap").unwrap();
        assert_eq!(last["args"]["bytes"], named(&resident["others"], "C heap")["after"]);
    });
}

#[test]
fn a_limit_on_a_tag_that_was_never_used_is_marked() {
    let program = program(|| drop(hold("http/export", MIB)));
    let folder = tempfile::tempdir().unwrap();
    let limits = "htp/export=10M, http=20M, http/export=10M";
    succeeds(program().env("NMT_RECORD", folder.path()).env("NMT_BUDGET_FATAL", limits));
    assert_eq!(summary(folder.path())["unused_limits"], serde_json::json!(["htp/export"]));
    for subcommand in ["summary", "html"] {
        assert!(text(subcommand, folder.path(), &[]).contains("never used: `htp/export`"));
    }
}
