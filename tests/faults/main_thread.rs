//! A process that runs on after its main thread has ended, which empties most of `/proc/self`.

use crate::MIB;
use crate::common::process::forked;
use nmt::resident::Cgroup;
use std::fs;
use std::hint::black_box;
use std::time::Duration;

fn without_main_thread(body: impl FnOnce() + Send + 'static) {
    let status = forked(|| {
        std::thread::spawn(|| {
            while !fs::read_to_string("/proc/self/status").unwrap().contains("zombie") {
                std::thread::sleep(Duration::from_millis(1));
            }
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body));
            std::process::exit(outcome.is_err().into());
        });
        // SAFETY: it ends this thread alone, which holds no lock and has lent nothing.
        unsafe { libc::syscall(libc::SYS_exit, 0) };
    });
    assert_eq!(status, 0);
}

scenario! {
    fn resident_memory_and_the_cgroup_are_still_read() {
        let cgroup = || Cgroup::read().unwrap().map(|cgroup| cgroup.path);
        let before = cgroup();
        without_main_thread(move || {
            let _held = nmt::Tag::named("held").unwrap().scope(|| black_box(vec![1u8; 8 * MIB]));
            assert!(nmt::resident::rss_bytes().unwrap() >= 4 * MIB as u64);
            let resident = nmt::resident().unwrap();
            assert_eq!(resident.tag("held"), Some(8 * MIB as u64));
            assert_eq!(resident.threads(), 1);
            assert_eq!(cgroup(), before);
        });
    }
}

scenario! {
    fn a_leftover_perf_map_is_still_emptied() {
        without_main_thread(|| {
            let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
            fs::write(&path, "1000 10 stale\n").unwrap();
            let _map = nmt::code::PerfMap::start_at(&path).unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), "");
        });
    }
}

scenario! {
    #[cfg(all(feature = "profile", any(target_arch = "x86_64", target_arch = "aarch64")))]
    fn a_profile_still_has_names() {
        without_main_thread(|| {
            nmt::profile::start(1).unwrap();
            let _held = black_box(vec![1u8; MIB]);
            let folded = nmt::profile::folded().unwrap();
            assert!(folded.contains("a_profile_still_has_names"), "{folded}");
        });
    }
}

scenario! {
    #[cfg(feature = "cli")]
    fn the_command_still_finds_the_recording() {
        use nmt::sampler::{Config, Recorder, Sampler};
        without_main_thread(|| {
            let folder = tempfile::tempdir().unwrap();
            let config = Config::new().record(Recorder::new(folder.path().join("run.nmt")));
            let _sampler = Sampler::start(config).unwrap();
            let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_nmt"));
            let output = command.args(["summary", &std::process::id().to_string()]).output().unwrap();
            assert!(output.status.success(), "{output:?}");
            assert!(String::from_utf8_lossy(&output.stdout).contains("faults"), "{output:?}");
        });
    }
}
