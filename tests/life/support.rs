//! Programs that run from a constructor, before the test harness, and so on their only thread.

use std::ffi::CStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use nmt::sampler::{Config, Recorder, Sampler};
use nmt::{FutureExt, Tag};

use crate::common::{child, process};

const VARIABLE: &CStr = c"LIFE_PROGRAM";

/// Gives a maker of commands that run `$body` and exit.
macro_rules! program {
    ($body:block) => {{
        const NAME: &str = concat!(file!(), ":", line!());
        extern "C" fn constructor() {
            $crate::support::run_if_asked(NAME, || $body);
        }
        #[used]
        #[unsafe(link_section = ".init_array")]
        static CONSTRUCTOR: extern "C" fn() = constructor;
        || $crate::support::command(NAME)
    }};
}

/// System calls, each with its name.
#[allow(unused_macros, reason = "the lists are those of x86-64 and glibc")]
macro_rules! calls {
    ($($name:ident)*) => { &[$((stringify!($name), libc::$name)),*] };
}

pub fn command(name: &str) -> Command {
    let mut command = child::this_binary();
    // If no program took over, the harness fails.
    command.arg("--no-such-option").env(VARIABLE.to_str().unwrap(), name);
    command
}

pub fn run_if_asked(name: &str, body: fn()) {
    // SAFETY: there is one thread, and a value in the environment is a C string.
    let asked = unsafe { libc::getenv(VARIABLE.as_ptr()).as_ref().map(|it| CStr::from_ptr(it)) };
    if asked.is_some_and(|asked| asked.to_bytes() == name.as_bytes()) {
        process::set_limit(rustix::process::Resource::Core, Some(0));
        process::end_after_seconds(60);
        body();
        std::process::exit(0);
    }
}

/// Gives the command's stderr.
#[track_caller]
pub fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}: {}", output.status, child::text_of(&output));
    String::from_utf8_lossy(&output.stderr).into()
}

/// Polls until `is_so` holds. The limit only turns a hang into a failure.
#[track_caller]
pub fn eventually(mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < Duration::from_secs(30), "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn files_in(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    folder.as_ref().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// The `/proc` folders of nmt's threads.
pub fn nmt_threads() -> Vec<PathBuf> {
    let mut threads = files_in("/proc/self/task");
    threads.retain(|it| fs::read(it.join("comm")).is_ok_and(|name| name.starts_with(b"nmt-")));
    threads
}

/// Makes a slow call.
pub fn allocate() {
    drop(std::hint::black_box(vec![0u8; 200_000]));
}

/// Works until the three threads that `NMT_RECORD` asks for are there.
pub fn work_until_recorded() {
    eventually(|| {
        allocate();
        nmt_threads().len() == 3
    });
}

/// Starts one of each of nmt's threads, for good, with a recording in the working folder.
pub fn start_every_thread() -> &'static Sampler {
    let tag = Tag::named("job").unwrap();
    let job = std::pin::pin!(async {}.limited(&tag));
    assert!(job.poll(&mut Context::from_waker(Waker::noop())).is_ready());
    std::mem::forget(tag.on_pressure(|_| ()).unwrap());
    let sampler = Sampler::start(Config::new().record(Recorder::new("own.nmt"))).unwrap();
    eventually(|| nmt_threads().len() == 5);
    Box::leak(Box::new(sampler))
}

/// Runs the command in a new folder, which it gives with the command's stderr.
#[track_caller]
pub fn succeeds_in_folder(command: &mut Command) -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let stderr = succeeds(command.current_dir(&folder));
    (folder, stderr)
}

/// What the command makes of a recording.
#[cfg(feature = "cli")]
#[track_caller]
pub fn summary(path: impl AsRef<Path>) -> serde_json::Value {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nmt"));
    let output = command.arg("summary").arg(path.as_ref()).arg("--json").output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

/// Gives the calling thread a seccomp filter that kills the process for any call that is not `allowed`.
pub fn allow_only(allowed: Option<&[libc::c_long]>) {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter};

    let step = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    let allow = step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0);
    let mut steps = [allow; 400];
    if let Some(allowed) = allowed {
        steps[0] = step(BPF_LD | BPF_W | BPF_ABS, 0, 0);
        for (index, call) in allowed.iter().enumerate() {
            steps[1 + 2 * index] = step(BPF_JMP | BPF_JEQ, *call as u32, 1);
        }
        steps[1 + 2 * allowed.len()] = step(BPF_RET, libc::SECCOMP_RET_KILL_PROCESS, 0);
    }
    add_filter(&mut steps);
}

pub fn add_filter(steps: &mut [libc::sock_filter]) {
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true).unwrap();
    // SAFETY: the kernel copies the filter.
    assert_eq!(unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &filter) }, 0);
}
