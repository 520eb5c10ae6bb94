//! `nmt pprof` on processes and recordings of this binary.

use std::hint::black_box;
use std::io::Read;
use std::process::Command;
use std::{env, fs};

use crate::common::child::{again, program, text_of};
use crate::service::{Target, copy_program, nmt, pprof};
use crate::support::Profile;

const MIB: u64 = 1 << 20;

#[inline(never)]
fn stays() -> Vec<u8> {
    black_box(Vec::with_capacity(4 << 20))
}

#[inline(never)]
fn spikes() {
    black_box(Vec::<u8>::with_capacity(64 << 20));
}

fn spike_and_stay() -> Vec<u8> {
    let worker = std::thread::Builder::new().name("worker".into());
    let kept = worker.spawn(stays).unwrap().join().unwrap();
    spikes();
    kept
}

fn serve() {
    // SAFETY: the call takes only numbers. It lets a sibling read this process where there is Yama.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::c_ulong::from(libc::getppid() as u32)) };
    let _kept = spike_and_stay();
    if let Some(folder) = env::var_os("TEST_RECORD_TO") {
        let config = nmt::sampler::Config::new().record(nmt::sampler::Recorder::new(folder));
        nmt::sampler::Sampler::start(config).unwrap().sample_now();
    }
    println!("ready");
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
}

fn held(profile: &Profile) -> [u64; 2] {
    ["profile::sources::stays", "profile::sources::spikes"].map(|name| profile.in_use(name))
}

#[test]
fn a_program_has_the_profile_of_its_peak_and_labels_for_the_thread_and_the_age() {
    crate::support::alone(|| {
        nmt::profile::start(4096).unwrap();
        let _kept = spike_and_stay();
        std::thread::sleep(std::time::Duration::from_millis(50));
        let now = Profile::take();
        assert_eq!(held(&now), [4 * MIB, 0]);
        let kept = now.samples.iter().find(|sample| sample.values[3] == 4 * MIB).unwrap();
        assert!(kept.thread == "worker" && kept.age.is_some_and(|ms| ms >= 40), "{kept:?}");
        assert_eq!(
            held(&Profile::decode(&nmt::profile::pprof_peak().unwrap())),
            [4 * MIB, 64 * MIB]
        );
    });
}

#[test]
fn a_process_is_named_after_its_binary_has_been_replaced() {
    let _ = program(serve);
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("server");
    copy_program(&env::current_exe().unwrap(), &file);
    let target = Target::start(&mut again(Command::new(&file)));
    fs::remove_file(&file).unwrap();
    fs::write(&file, "a new version").unwrap();
    assert_eq!(held(&pprof(&target.pid, &[&"--at", &"peak"]).0), [4 * MIB, 64 * MIB]);
}

#[test]
fn a_recording_has_names_of_its_own_for_when_its_binary_is_gone() {
    let _ = program(serve);
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("server");
    copy_program(&env::current_exe().unwrap(), &file);
    drop(Target::start(again(Command::new(&file)).env("TEST_RECORD_TO", folder.path())));
    fs::remove_file(&file).unwrap();
    // Opening this would wait for ever.
    crate::support::run(Command::new("mkfifo").arg(&file));
    let (end, notes) = pprof(folder.path(), &[]);
    assert_eq!(held(&end), [4 * MIB, 0], "{notes}");
    assert_eq!(held(&pprof(folder.path(), &[&"--at", &"peak"]).0), [4 * MIB, 64 * MIB]);
}

#[test]
fn symbols_that_cannot_be_any_are_refused() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let recording = root.join("tests/sampler/version-1.nmt");
    for (name, cause) in [("Cargo.toml", "not a 64-bit ELF file"), ("absent", "No such file")] {
        let output = nmt("summary", &recording, &[&"--symbols", &root.join(name)]);
        let text = text_of(&output);
        assert!(
            output.status.code() == Some(1) && text.contains(name) && text.contains(cause),
            "{text}"
        );
    }
}
