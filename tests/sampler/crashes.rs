//! What a recording holds after its process has died.

use std::os::unix::process::ExitStatusExt;

use nmt::sampler::{Recorder, Sampler};
use rustix::process::Resource;

use crate::support::*;

#[test]
fn it_is_readable_while_running_by_pid_and_after_sigkill() {
    let program = program(|| {
        let _pages = hold("db/cache", 8 * MIB);
        stand_by();
    });
    let folder = tempfile::tempdir().unwrap();
    let variables = [("NMT_INTERVAL", "1ms"), ("NMT_RECORD_SIZE", "64k")];
    let child = Standing::start(program().env("NMT_RECORD", folder.path()).envs(variables));
    let pid = child.0.id().to_string();
    eventually(|| live(&summary(&pid), "db").filter(|bytes| *bytes == 8 * MIB));
    // The file is thinned again and again meanwhile.
    for _ in 0..20 {
        for running in [summary(&pid), summary(folder.path())] {
            assert_eq!(
                (running["state"].as_str(), live(&running, "db")),
                (Some("running"), Some(8 * MIB))
            );
        }
    }
    drop(child);
    let killed = summary(folder.path());
    assert_eq!((killed["state"].as_str(), live(&killed, "db")), (Some("cut off"), Some(8 * MIB)));
    assert_eq!(killed["pid"].to_string(), pid);
    assert!(killed["resident"]["rss_bytes"].as_u64() > Some(0));
}

#[test]
fn a_fatal_budget_is_written_before_the_abort() {
    let program = program(|| drop([hold("hoarder", 24 * MIB), hold("last straw", 16 * MIB)]));
    let folder = tempfile::tempdir().unwrap();
    let output = program()
        .env("NMT_RECORD", folder.path())
        .env("NMT_BUDGET_FATAL", "32 MiB")
        .output()
        .unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGABRT));
    let aborted = summary(folder.path());
    assert_eq!(
        (&aborted["state"], &aborted["failures"][0]["fatal"]),
        (&"aborted".into(), &true.into())
    );
    assert_eq!(aborted["failures"][0]["text"], stderr(&output));
    assert!(text("summary", folder.path(), &[]).contains("24.0 MiB  hoarder"));
}

#[test]
fn the_failed_allocation_that_aborts_is_written_even_after_a_flood_of_others() {
    let program = program(|| {
        let recorder = Recorder::new(std::env::var_os("FOLDER").unwrap()).max_bytes(64 << 10);
        let _sampler = Sampler::start(by_hand().record(recorder)).unwrap();
        nmt::set_oom_summary(false);
        set_limit(Resource::As, Some(16 << 30));
        for _ in 0..1000 {
            let mut block = Vec::<u8>::new();
            assert!(std::hint::black_box(&mut block).try_reserve(32 << 30).is_err());
            std::hint::black_box(block);
        }
        hold("the last", 32 << 30);
    });
    let folder = tempfile::tempdir().unwrap();
    let output = program().env("FOLDER", folder.path()).output().unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGABRT));
    let failures = summary(folder.path())["failures"].take();
    let last = failures.as_array().unwrap().last().unwrap()["text"].as_str().unwrap();
    assert!(last.contains("`the last` asked for 32.0 GiB"), "{last}");
}

#[test]
fn exit_writes_a_last_sample_and_a_forked_child_does_not() {
    let program = program(|| {
        assert_eq!(forked(|| std::mem::forget(hold("child", MIB))), 0);
        std::mem::forget(hold("leak", MIB));
    });
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(succeeds(program().env("NMT_RECORD", folder.path()).env("NMT_INTERVAL", "1h")), "");
    let ended = summary(folder.path());
    assert_eq!((ended["state"].as_str(), ended["samples"].as_u64()), (Some("stopped"), Some(2)));
    assert_eq!((live(&ended, "leak"), live(&ended, "child")), (Some(MIB), None));
}

#[test]
fn growth_brings_the_resident_table_forward() {
    let program = program(|| {
        let folder = std::env::var_os("FOLDER").unwrap();
        let recorder = Recorder::new(folder).details_interval(std::time::Duration::MAX);
        let config = by_hand().interval(std::time::Duration::from_millis(10));
        let sampler = Sampler::start(config.record(recorder)).unwrap();
        sampler.sample_now();
        let _pages = hold("grown", 64 * MIB);
        stand_by();
    });
    let folder = tempfile::tempdir().unwrap();
    let _child = Standing::start(program().env("FOLDER", folder.path()));
    eventually(|| {
        (summary(folder.path())["resident"]["rss_bytes"].as_u64() > Some(48 * MIB)).then_some(())
    });
}
