//! nmt writes only to what is its own, whatever the program does with descriptors.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::process::Stdio;

use crate::support::*;

/// Closes every descriptor from 2 on, and gives each number that was in use to a file of the program's.
fn take_over_all_descriptors() -> Vec<i32> {
    let data = File::create("data").unwrap().into_raw_fd();
    let number = |path: &std::path::PathBuf| path.file_name()?.to_str()?.parse().ok();
    let mut taken = Vec::from_iter(files_in("/proc/self/fd").iter().filter_map(number));
    taken.retain(|fd| *fd >= 2);
    // SAFETY: this is what a daemon does to descriptors that it does not know.
    taken.iter().for_each(|fd| assert_eq!(unsafe { libc::dup2(data, *fd) }, *fd));
    taken
}

fn be_refused() {
    assert!(std::hint::black_box(&mut Vec::<u8>::new()).try_reserve(1 << 60).is_err());
}

#[test]
fn no_message_lands_in_a_file_that_got_descriptor_2() {
    let program = program!({
        take_over_all_descriptors();
        be_refused();
    });
    let variables =
        [("NMT_REPORT", "exit"), ("NMT_BUDGET_SOFT", "misspelt=1G"), ("NMT_RECORD", "./")];
    for count in [0, variables.len()] {
        let (folder, _) = succeeds_in_folder(program().envs(variables[..count].iter().copied()));
        assert_eq!(fs::read_to_string(folder.path().join("data")).unwrap(), "");
    }
}

#[test]
fn no_writer_uses_or_closes_a_descriptor_that_the_program_took_over() {
    let program = program!({
        use nmt::code::{self, JitDump, Kind, PerfMap};
        use nmt::sampler::{Config, Recorder, Sampler};

        let recorder = Recorder::new("own.nmt").max_bytes(64 << 10);
        let sampler = Sampler::start(Config::new().record(recorder)).unwrap();
        let (map, dump) = (PerfMap::start_at("perf.map").unwrap(), JitDump::start_in(".").unwrap());
        let taken = take_over_all_descriptors();
        code::add(0x7000_0000, 64, "function", Kind::Function).unwrap();
        assert!(map.flush().is_err() && dump.flush().is_err());
        // The recorder finds its file and its folder again, and so can still thin the file.
        let (mut len, mut has_shrunk) = (0, false);
        while !has_shrunk {
            sampler.sample_now();
            let now = fs::metadata("own.nmt").unwrap().len();
            has_shrunk = now < std::mem::replace(&mut len, now);
        }
        drop((sampler, map, dump));
        assert!(
            taken
                .iter()
                .all(|fd| fs::read_link(format!("/proc/self/fd/{fd}")).unwrap().ends_with("data"))
        );
    });
    let (folder, _) = succeeds_in_folder(&mut program());
    assert_eq!(fs::read(folder.path().join("data")).unwrap(), b"");
}

extern "C" fn close_stderr() {
    // SAFETY: nothing relies on it.
    unsafe { libc::close(2) };
}

#[test]
fn a_program_that_closes_stderr_gets_its_report_in_a_pipe_and_in_a_file() {
    let program = program!({ close_stderr() });
    // It is read only afterwards, as a pipe that a shell holds open would be.
    let (pipe, end) = std::io::pipe().unwrap();
    succeeds(program().env("NMT_REPORT", "exit").stderr(end));
    assert!(std::io::read_to_string(pipe).unwrap().contains(" total\n"));
    let file = tempfile::NamedTempFile::new().unwrap();
    succeeds(program().env("NMT_REPORT", "exit").stderr(file.reopen().unwrap()));
    assert!(fs::read_to_string(&file).unwrap().contains(" total\n"));
}

#[cfg(target_env = "gnu")]
#[test]
fn one_that_closes_it_at_exit_as_ls_does_gets_its_report_in_a_socket_too() {
    use std::os::{fd::OwnedFd, unix::net::UnixStream};

    let program = program!({
        // SAFETY: the handler is a plain function.
        unsafe { libc::atexit(close_stderr) };
    });
    let ((mut ours, theirs), mut report) = (UnixStream::pair().unwrap(), String::new());
    succeeds(program().env("NMT_REPORT", "exit").stderr(OwnedFd::from(theirs)));
    ours.read_to_string(&mut report).unwrap();
    assert!(report.contains(" total\n"), "{report}");
}

#[test]
fn a_daemon_that_closes_stderr_ends_its_parents_pipe_and_survives_the_readers_leaving() {
    let program = program!({
        close_stderr();
        std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
    });
    let mut child = program()
        .env("NMT_REPORT", "exit")
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    assert_eq!(child.stderr.take().unwrap().read(&mut [0]).unwrap(), 0);
    assert!(child.try_wait().unwrap().is_none(), "the pipe ended only with the process");
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_message_that_nobody_reads_raises_no_sigpipe() {
    let program = program!({
        // SAFETY: it restores the default.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        let mut stderr = libc::pollfd { fd: std::io::stderr().as_raw_fd(), events: 0, revents: 0 };
        // SAFETY: it is one valid entry. The call returns once the reader is gone.
        unsafe { libc::poll(&mut stderr, 1, -1) };
        be_refused();
    });
    let mut child = program().stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stderr.take());
    assert!(child.wait().unwrap().success());
}
