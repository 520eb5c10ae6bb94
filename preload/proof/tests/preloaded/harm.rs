//! What the preloaded allocator asks of the system, of other libraries and of the loader.
#![cfg(target_arch = "x86_64")]

use crate::library::{compile, scratch};
use crate::{built, preloaded, run};
use std::path::PathBuf;
use std::process::Command;

/// A program that allocates, linked with a library that watches it.
fn watched(name: &str) -> PathBuf {
    let library =
        compile("gcc -shared -fPIC -fno-builtin", "interposer.c", &format!("lib{name}.so"));
    let words = format!("gcc -fno-builtin -pthread -Wl,--no-as-needed {}", library.display());
    compile(&words, "busy.c", name)
}

#[test]
fn a_program_with_one_thread_runs_under_glibcs_own_calls() {
    let sandbox = compile("gcc -O1", "sandbox.c", "sandbox");
    for program in ["/bin/true".into(), watched("confined")] {
        run(Command::new(&sandbox).arg(&program));
        run(preloaded(&sandbox).arg(&program));
    }
}

#[test]
fn no_allocation_calls_a_function_that_another_library_has_replaced() {
    let program = watched("interposed");
    for profile in ["off", "4K"] {
        let (_, errors) = run(preloaded(&program).arg("4").env("NMT_PROFILE", profile));
        assert!(errors.contains("the operating system refused"), "{errors}");
    }
}

/// Binding a function at its first call takes kilobytes of the caller's stack.
#[test]
fn it_is_bound_when_it_is_loaded() {
    let (flags, _) = run(Command::new("readelf").arg("-d").arg(built("libnmt_preload.so")));
    assert!(flags.contains("BIND_NOW"), "{flags}");
}

#[test]
fn no_thread_starts_from_within_the_loader() {
    let plugin = compile("gcc -shared -fPIC", "plugin.c", "liblate.so");
    let copy = |index| {
        let path = scratch(&format!("liblate{index}.so"));
        std::fs::copy(&plugin, &path).map(|_| path).unwrap()
    };
    let mut command = preloaded(compile("gcc -fno-builtin", "late.c", "late"));
    command.args((0..100).map(copy)).env("NMT_RECORD", scratch("late.nmt"));
    assert_eq!(run(&mut command).0, "0 1\n");
}
