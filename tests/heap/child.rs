//! Running a test in a process of its own, for those that read or change process-wide state.

use std::process::{Command, Output};

const IS_CHILD: &str = "TEST_IS_CHILD";

pub fn is_child() -> bool {
    std::env::var_os(IS_CHILD).is_some()
}

/// Runs the calling test again in a new process, where this call runs `body` and returns `None`.
///
/// `NMT_TEST_RUNNER` may hold a command to start the process with, such as an emulator.
pub fn output_of(body: impl FnOnce()) -> Option<Output> {
    if is_child() {
        #[cfg(target_os = "linux")]
        // SAFETY: neither call keeps a pointer. A deadlock ends in a signal, and leaves no core file.
        unsafe {
            libc::alarm(300);
            libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        }
        body();
        return None;
    }
    let runner = std::env::var("NMT_TEST_RUNNER").unwrap_or_default();
    let mut words: Vec<std::ffi::OsString> = runner.split_whitespace().map(Into::into).collect();
    words.push(std::env::current_exe().unwrap().into());
    let thread = std::thread::current();
    let test = thread.name().expect("the harness names the thread after the test");
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).args([test, "--exact", "--nocapture"]).env(IS_CHILD, "1");
    // Any `NMT_` variable starts the allocator before `main`.
    Some(command.env_remove("NMT_TEST_RUNNER").output().unwrap())
}

/// Runs `body` in a new process, which must succeed. In the parent it returns the child's stderr.
pub fn isolated(body: impl FnOnce()) -> Option<String> {
    let Output { status, stdout, stderr } = output_of(body)?;
    let (stdout, stderr) = (String::from_utf8_lossy(&stdout), String::from_utf8_lossy(&stderr));
    assert!(status.success() && stdout.contains(" 1 passed"), "{status}\n{stdout}\n{stderr}");
    Some(stderr.into_owned())
}

/// Runs `body` while the process may map only `room` bytes more than it has.
#[cfg(all(target_os = "linux", not(nmt_portable)))]
#[allow(dead_code, reason = "several test binaries share this file")]
pub fn with_address_space<R>(room: usize, body: impl FnOnce() -> R) -> R {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let statm = std::fs::read_to_string("/proc/self/statm").unwrap();
    let pages: usize = statm.split(' ').next().unwrap().parse().unwrap();
    let before = getrlimit(Resource::As);
    let current = Some((pages * nmt::vm::page_size() + room) as u64);
    setrlimit(Resource::As, Rlimit { current, ..before }).unwrap();
    let result = body();
    setrlimit(Resource::As, before).unwrap();
    result
}
