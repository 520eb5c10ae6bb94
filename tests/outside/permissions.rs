//! The kernel decides who may read, and the command says why it has refused.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use crate::scene::{play, serve};
use crate::support::*;

const NOBODY: [&str; 3] = ["--reuid=65534", "--regid=65534", "--clear-groups"];

/// Runs `nmt summary` through `setpriv`, from a folder that any user can reach.
fn summary_with(privileges: &[&str], child: &Served) -> std::process::Output {
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).unwrap();
    let nmt = folder.path().join("nmt");
    copy(Path::new(NMT), &nmt);
    Command::new("setpriv")
        .args(privileges)
        .arg(nmt)
        .args(["summary", &child.pid])
        .output()
        .unwrap()
}

#[test]
#[ignore = "needs root and setpriv"]
fn another_user_is_refused_and_told_what_to_do() {
    let child = Served::running(play);
    assert_fails(summary_with(&NOBODY, &child), &["another user (uid 0)", "as that user"]);
}

#[test]
#[ignore = "needs root and setpriv"]
fn root_without_sys_ptrace_is_told_of_the_capability() {
    let child = Served::running(play);
    let output = summary_with(&["--bounding-set=-sys_ptrace", "--inh-caps=-sys_ptrace"], &child);
    assert_fails(output, &["container", "--cap-add SYS_PTRACE"]);
}

#[test]
#[ignore = "needs root and setpriv"]
fn its_own_user_reads_a_process_only_while_it_is_dumpable() {
    let mut child = Served::running(|| {
        // SAFETY: these calls take only numbers.
        unsafe {
            assert_eq!((libc::setgid(65534), libc::setuid(65534)), (0, 0));
            libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong);
            serve(|| _ = libc::prctl(libc::PR_SET_DUMPABLE, 1 as libc::c_ulong));
        }
    });
    assert_fails(summary_with(&NOBODY, &child), &["not dumpable", "root"]);
    child.ask(b'a');
    let output = summary_with(&NOBODY, &child);
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn a_process_that_has_ended_is_said_to_have() {
    let mut child = Served::running(play);
    child.child.kill().unwrap();
    child.wait_until_in("Z");
    assert_fails(nmt(&["summary", &child.pid]), &["has ended"]);
    assert_fails(nmt(&["map", "99999999"]), &["no process 99999999"]);
}
