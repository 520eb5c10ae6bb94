//! What a sampler does to its process, and what it must not.

use std::fs;
use std::time::Duration;

use nmt::sampler::Sampler;

use crate::support::*;

/// The `/proc` folders of the threads whose names start with `nmt`.
fn nmt_threads() -> Vec<std::path::PathBuf> {
    let mut threads = files_in("/proc/self/task");
    threads
        .retain(|thread| fs::read(thread.join("comm")).is_ok_and(|name| name.starts_with(b"nmt")));
    threads
}

#[test]
fn a_freed_spike_decays_while_the_program_sleeps() {
    alone(|| {
        let rss = || nmt::resident::rss_bytes().unwrap();
        let _sampler = Sampler::start(by_hand()).unwrap();
        let mut blocks = Vec::with_capacity(1 << 18);
        let before = rss();
        blocks.extend((0..1 << 18).map(|_| std::hint::black_box(vec![1u8; 4096])));
        assert!(rss() > before + 1000 * MIB);
        drop(blocks);
        std::thread::sleep(Duration::from_secs(5));
        let after = rss();
        assert!(after < before + 16 * MIB, "from {before} to {after}");
    });
}

#[test]
fn a_drop_ends_the_threads_without_waiting_for_the_interval() {
    alone(|| {
        let folder = tempfile::tempdir().unwrap();
        let sampler = record(folder.path());
        eventually(|| (nmt_threads().len() == 3).then_some(()));
        drop(sampler);
        eventually(|| nmt_threads().is_empty().then_some(()));
    });
}

#[test]
fn exit_does_not_wait_for_a_running_sampler() {
    assert_eq!(alone(|| std::mem::forget(Sampler::start(by_hand()).unwrap())), "");
}

#[test]
fn its_threads_take_none_of_the_programs_signals() {
    alone(|| {
        let blocks_sigterm = |thread: &std::path::Path| {
            let status = fs::read_to_string(thread.join("status")).unwrap();
            let mask = status.lines().find_map(|line| line.strip_prefix("SigBlk:")).unwrap();
            u64::from_str_radix(mask.trim(), 16).unwrap() >> (libc::SIGTERM - 1) & 1 == 1
        };
        let folder = tempfile::tempdir().unwrap();
        let _sampler = record(folder.path());
        let threads = eventually(|| Some(nmt_threads()).filter(|threads| threads.len() == 3));
        assert!(threads.iter().all(|thread| blocks_sigterm(thread)));
        assert!(!blocks_sigterm("/proc/thread-self".as_ref()));
    });
}

#[test]
fn a_busy_sampler_is_inert_in_a_forked_child() {
    alone(|| {
        let folder = tempfile::tempdir().unwrap();
        let mut sampler = Some(record_busily(folder.path()));
        for _ in 0..40 {
            let status = forked(|| {
                let inherited = sampler.take().unwrap();
                inherited.sample_now();
                assert!(inherited.samples().is_empty() && inherited.recording_path().is_none());
                drop(inherited);
                let own = record(folder.path().join("children/"));
                assert_eq!(own.samples().len(), 1);
            });
            assert_eq!(status, 0);
        }
        sampler.unwrap().sample_now();
    });
}
