//! The header, the variables and the command, and the library's dealings with the loader.

use crate::{built, in_repository, preloaded, run};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// Compiles a fixture. The first word is the compiler.
pub fn compile(words: &str, source: &str, name: &str) -> PathBuf {
    let (compiler, flags) = words.split_once(' ').unwrap();
    let source = in_repository("preload/proof/tests/preloaded/fixtures").join(source);
    let mut command = Command::new(compiler);
    command.args(flags.split(' ')).args(["-g", "-Wall", "-Wextra", "-Werror", "-I"]);
    run(command.arg(in_repository("preload")).arg(source).arg("-o").arg(scratch(name)));
    scratch(name)
}

fn has_row(report: &str, live: &str, tag: &str) -> bool {
    report.lines().any(|line| line.trim_start().starts_with(live) && line.ends_with(tag))
}

#[test]
fn c_and_cpp_make_and_enter_tags_and_run_without_the_library_too() {
    for (words, name) in [("gcc -std=c99 -pedantic -O2", "tags-c"), ("g++ -xc++ -O2", "tags-cpp")] {
        let program = compile(words, "tags.c", name);
        let (report, errors) = run(&mut preloaded(&program));
        assert!(has_row(&report, "1.0 MiB", " cache") && errors.is_empty(), "{report}{errors}");
        assert_eq!(run(&mut Command::new(program)).0, "no library\n");
    }
}

#[test]
fn the_variables_and_the_command_work() {
    let (program, recording) = (compile("gcc -O1", "tags.c", "tags-recorded"), scratch("tags.nmt"));
    let _ = std::fs::remove_file(&recording);
    let settings = [("NMT_REPORT", "exit"), ("NMT_PROFILE", "1K")];
    let (_, report) = run(preloaded(&program).envs(settings).env("NMT_RECORD", &recording));
    assert!(has_row(&report, "1.0 MiB", " cache"), "{report}");

    let nmt = || Command::new(in_repository("target/debug/nmt"));
    assert!(run(nmt().arg("summary").arg(&recording)).0.contains("cache"));
    run(nmt().arg("pprof").arg(&recording).arg("--output").arg(scratch("tags.pb.gz")));
    let profile = Command::new("zcat").arg(scratch("tags.pb.gz")).output().unwrap().stdout;
    assert!(String::from_utf8_lossy(&profile).contains("leak_a_mebibyte"));

    let output = preloaded(&program).env("NMT_BUDGET_FATAL", "db=512K").output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && errors.contains("nmt: aborting"), "{errors}");
}

#[test]
fn it_never_calls_the_loader_for_a_thread_local() {
    let (imports, _) = run(Command::new("nm").arg("-Du").arg(built("libnmt_preload.so")));
    assert!(imports.contains("pthread_key_create") && !imports.contains("__tls_get_addr"));
}

#[cfg(target_arch = "x86_64")]
#[test]
fn its_fast_paths_make_no_call() {
    for name in ["malloc", "free"] {
        let mut objdump = Command::new("objdump");
        objdump.arg(format!("--disassemble={name}")).arg(built("libnmt_preload.so"));
        let (code, _) = run(&mut objdump);
        assert!(code.contains("%fs:") && !code.contains("\tcall"), "{code}");
    }
}

#[test]
fn early_fork_handlers_late_keys_and_growing_tls_tables_may_all_allocate() {
    let early = compile("gcc -shared -fPIC", "early.c", "libearly.so");
    let words = format!("gcc -pthread -Wl,--no-as-needed {}", early.display());
    let program = compile(&words, "loader.c", "loader");
    let plugin = compile("gcc -shared -fPIC", "plugin.c", "libplugin.so");
    let copy = |index| {
        let path = scratch(&format!("libplugin{index}.so"));
        std::fs::copy(&plugin, &path).map(|_| path).unwrap()
    };
    let plugins: Vec<_> = (0..60).map(copy).collect();
    // A profile of every block has the unwinder run inside each of the loader's calls.
    for profile in ["off", "1B"] {
        let output = run(preloaded(&program).args(&plugins).env("NMT_PROFILE", profile));
        assert_eq!(output, ("done\n".into(), String::new()));
    }
}

#[test]
fn a_program_with_a_malloc_of_its_own_keeps_all_its_blocks() {
    let program = compile("gcc -fno-builtin -rdynamic", "own.c", "own");
    assert_eq!(run(&mut preloaded(program)), ("done\n".into(), String::new()));
}

#[test]
fn a_program_that_wraps_glibcs_malloc_runs_on_nmts() {
    let program = compile("gcc -fno-builtin", "wrapper.c", "wrapper");
    assert_eq!(run(&mut Command::new(&program)).0, "done\n");
    let (output, report) = run(preloaded(program).env("NMT_REPORT", "exit"));
    assert!(output == "done\n" && has_row(&report, "5.0 MiB", " untagged"), "{output}{report}");
}

/// A function that is missing would be glibc's, which would get nmt's blocks or describe an empty heap.
#[test]
fn it_has_every_function_of_glibcs_allocator() {
    let exports = |library: &Path| -> BTreeSet<String> {
        let (list, _) = run(Command::new("nm").args(["-Dj", "--defined-only"]).arg(library));
        let functions = list.lines().filter(|line| !line.ends_with("GLIBC_PRIVATE"));
        functions.map(|line| line.split('@').next().unwrap().to_owned()).collect()
    };
    let is_of_the_family = |name: &&String| {
        let name = name.trim_start_matches("__libc_").trim_start_matches("posix_");
        let starts = "mall calloc realloc valloc pvalloc memalign aligned_alloc cfree free_";
        name == "free" || starts.split(' ').any(|start| name.starts_with(start))
    };
    let (glibc, _) = run(Command::new("gcc").arg("-print-file-name=libc.so.6"));
    let [glibcs, ours] = [Path::new(glibc.trim()), &built("libnmt_preload.so")].map(exports);
    let missing = Vec::from_iter(glibcs.difference(&ours).filter(is_of_the_family));
    // nmt asks the first about glibc's own heap, the second sets that heap up, and the third is a variable.
    assert_eq!(missing, ["__libc_mallinfo", "__libc_mallopt", "mallwatch"]);
}

#[test]
fn a_program_with_nmts_malloc_has_precedence_and_reports_once() {
    let (_, errors) = run(preloaded(built("examples/own-malloc")).env("NMT_REPORT", "exit"));
    assert_eq!(errors.matches(" total\n").count(), 1, "{errors}");
    assert!(has_row(&errors, "3.0 MiB", " own"), "{errors}");
}

#[test]
fn a_program_with_only_nmts_global_allocator_has_two_heaps() {
    let mut program = preloaded(in_repository("target/debug/examples/index"));
    let (_, errors) = run(program.current_dir(in_repository("docs")).env("NMT_REPORT", "exit"));
    assert_eq!(errors.matches(" total\n").count(), 2, "{errors}");
}
