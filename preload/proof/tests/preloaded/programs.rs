//! Real programs give the same results with the library as without it.

use crate::{in_repository, preloaded, run};
use std::process::Command;

/// Returns the result.
fn same_result(name: &str) -> String {
    let script = in_repository(&format!("preload/programs/{name}.sh"));
    let ((plain, _), (ours, errors)) = std::thread::scope(|scope| {
        let plain = scope.spawn(|| run(Command::new("bash").arg(&script)));
        let ours = run(preloaded("bash").arg(&script));
        (plain.join().unwrap(), ours)
    });
    // The loader only warns of a library that it cannot preload.
    assert!(!errors.contains("LD_PRELOAD"), "{errors}");
    let first = plain.lines().zip(ours.lines()).find(|(plain, ours)| plain != ours);
    assert!(plain == ours, "the results differ, first in {first:?}\n{errors}");
    assert!(!ours.is_empty());
    ours
}

fn passed(results: &str) -> usize {
    let count = results.lines().filter(|line| line.ends_with(" passed")).count();
    println!("{count} of {} tests passed", results.lines().count());
    count
}

#[test]
fn python() {
    assert!(passed(&same_result("python")) > 2000);
}

#[test]
fn python_with_threads_and_processes() {
    assert!(passed(&same_result("python-processes")) > 1000);
}

#[test]
fn the_sqlite_shell() {
    same_result("sqlite");
}

#[test]
fn git() {
    same_result("git");
}

#[test]
fn a_cpp_compile() {
    same_result("compile");
}

#[test]
fn redis_with_a_background_save() {
    same_result("redis");
}
