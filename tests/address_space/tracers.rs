//! What outside tools see: gdb and readelf the probes, perf the generated code.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use tempfile::TempDir;

use crate::support::text_of;

pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", text_of(&output));
    text_of(&output)
}

/// Builds the example `jit`, and returns a copy in `folder` that no other build replaces.
fn jit_example(folder: &TempDir, flags: &[&str]) -> PathBuf {
    static BUILDING: Mutex<()> = Mutex::new(());
    let _building = BUILDING.lock();
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR")).args(["build", "--example", "jit"]).args(flags);
    run(cargo.arg("--target-dir").arg(target));
    let copy = folder.path().join("jit");
    std::fs::copy(target.join("debug/examples/jit"), &copy).unwrap();
    copy
}

/// Each probe, and a gdb format for its arguments.
const PROBES: [(&str, &str); 12] = [
    ("reserve", "%lu %lu %s"),
    ("commit", "%lu %lu %s"),
    ("uncommit", "%lu %lu %s"),
    ("release", "%lu %lu %s"),
    ("retag", "%lu %lu %s"),
    ("remap", "%lu %lu %lu %lu %s"),
    ("code_add", "%lu %lu %s %lu"),
    ("code_move", "%lu %lu %lu %s"),
    ("code_remove", "%lu %lu %s"),
    ("cache_reset", "%lu %lu %lu"),
    ("budget_crossed", "%s %lu %lu %lu %lu"),
    ("allocation_failed", "%lu %s %lu"),
];

#[test]
#[ignore = "needs readelf, and builds an example twice"]
fn the_probes_are_there_by_default_and_gone_without_the_feature() {
    let folder = TempDir::new().unwrap();
    let probes = |binary: PathBuf| {
        let notes = run(Command::new("readelf").arg("--notes").arg(binary));
        let after_provider = notes.split("Provider: nmt").skip(1);
        let mut names: Vec<_> =
            after_provider.map(|note| note.split_whitespace().nth(1).unwrap().to_owned()).collect();
        names.sort();
        names.dedup();
        (names, notes.contains("stapsdt"))
    };
    let mut expected = PROBES.map(|(name, _)| name.to_owned()).to_vec();
    expected.sort();
    assert_eq!(probes(jit_example(&folder, &[])), (expected, true));
    assert_eq!(probes(jit_example(&folder, &["--no-default-features"])), (vec![], false));
}

#[test]
fn the_docs_list_every_probe() {
    let docs = include_str!("../../docs/probes.md");
    for (name, _) in PROBES {
        assert!(docs.contains(&format!("\n| `{name}` |")), "{name}");
    }
}

#[test]
#[ignore = "needs perf, and builds an example"]
fn perf_and_the_examples_own_sampler_name_generated_code_before_and_after_a_move() {
    let folder = TempDir::new().unwrap();
    let perf = |arguments: &[&str]| {
        let mut command = Command::new("perf");
        command.current_dir(&folder).args(arguments);
        command
    };
    let printed =
        run(perf(&["record", "-e", "cpu-clock:u", "--no-buildid-cache", "-o", "perf.data"])
            .arg(jit_example(&folder, &[])));
    let report = run(&mut perf(&["report", "--stdio"]));
    let samples = run(&mut perf(&["script", "--fields", "ip,sym"]));
    std::fs::remove_file(printed.lines().find_map(|line| line.strip_prefix("perf map: ")).unwrap())
        .unwrap();

    let phases: Vec<_> = printed.split(" the move, at 0x").skip(1).collect();
    assert_eq!(phases.len(), 2, "{printed}");
    for phase in phases {
        let page = usize::from_str_radix(phase.split(':').next().unwrap(), 16).unwrap();
        let [long, short] = ["jit_long_loop", "jit_short_loop"].map(|name| {
            assert!(report.contains(name), "{report}");
            let addresses = samples.lines().filter_map(|line| line.strip_suffix(name));
            let mut addresses =
                addresses.map(|address| usize::from_str_radix(address.trim(), 16).unwrap());
            assert!(
                addresses.any(|address| (page..page + 128).contains(&address)),
                "{name} at {page:x}"
            );
            phase
                .lines()
                .find_map(|line| line.strip_suffix(name))
                .unwrap()
                .trim()
                .parse::<u32>()
                .unwrap()
        });
        assert!(long > short && long + short > 200, "{printed}");
    }
}

#[cfg(feature = "usdt")]
mod gdb {
    use std::hint::black_box;
    use std::{env, fs, thread};

    use nmt::code::{self, Kind};
    use nmt::events::{EventKind, Filter, Topic};
    use nmt::{Budget, vm};

    use super::*;
    use crate::support::{Log, MIB, tag};

    /// Fires every probe, and returns what a tracer should have seen, in order.
    fn fire_every_probe() -> Vec<String> {
        let request = tag("traced").transient("größe 1").unwrap();
        vm::record_reserve(1000, 900, &request).unwrap();
        vm::record_commit(1100, 800).unwrap();
        vm::record_uncommit(1200, 700).unwrap();
        vm::record_retag(1300, 600, &tag("traced/heir")).unwrap();
        vm::record_release(1400, 500).unwrap();
        vm::record_commit(5000, 1).unwrap();
        code::add(7000, 40, "a function with a long name", Kind::Bytecode).unwrap();
        code::remove(7000).unwrap();
        code::add(7000, 30, "shorter, in the same place", Kind::Stub).unwrap();
        code::relocate(7000, 8000).unwrap();
        let mut expected = [
            "reserve 1000 900 traced/größe 1",
            "commit 1100 800 traced/größe 1",
            "uncommit 1200 700 traced/größe 1",
            "retag 1300 600 traced/heir",
            "release 1400 500 traced/heir",
            "commit 5000 1 untagged",
            "code_add 7000 40 a function with a long name 3",
            "code_remove 7000 40 a function with a long name",
            "code_add 7000 30 shorter, in the same place 1",
            "code_move 7000 8000 30 shorter, in the same place",
        ]
        .map(String::from)
        .to_vec();

        let mut block = black_box(tag("traced/huge").scope(|| Vec::<u8>::with_capacity(256 * MIB)));
        let from = block.as_ptr().addr();
        block.reserve_exact(512 * MIB);
        let to = black_box(block.as_ptr()).addr();
        expected.push(format!("remap {from} {} {to} {} traced/huge", 256 * MIB, 512 * MIB));

        let limited = tag("traced/limited");
        limited.set_budget(Budget::unlimited().hard(1_000_000));
        drop(limited.charge(3_000_000));
        expected.push("budget_crossed traced/limited 1 1000000 3000000 1".into());
        expected.push("budget_crossed traced/limited 1 1000000 0 0".into());
        let attempt = |size| black_box(&mut Vec::<u8>::new()).try_reserve_exact(size).unwrap_err();
        limited.scope(|| nmt::fallible(|| attempt(9_000_000)));
        tag("traced").scope(|| attempt(1 << 60));
        expected.push("allocation_failed 9000000 traced/limited 1".into());
        expected.push(format!("allocation_failed {} traced 0", 1_u64 << 60));

        // How much a cache holds is the heap's business, so a subscriber is the witness.
        let log = Log::new(Filter::all().topics(&[Topic::CacheReset]));
        let work = || {
            drop(black_box(vec![vec![1_u8; 64]; 1000]));
            nmt::trim();
            drop(black_box(vec![vec![1_u8; 64]; 1000]));
            rustix::thread::gettid().as_raw_nonzero().get()
        };
        let worker = thread::spawn(work).join().unwrap();
        let bytes = log.take().into_iter().filter_map(|event| match event {
            EventKind::CacheReset { thread, bytes, .. } if thread == worker as u64 => Some(bytes),
            _ => None,
        });
        expected.extend(
            bytes
                .zip([1, 0])
                .map(|(bytes, reason)| format!("cache_reset {worker} {reason} {bytes}")),
        );
        expected
    }

    #[test]
    #[ignore = "needs gdb"]
    fn gdb_reads_every_argument_of_every_probe() {
        if let Some(path) = env::var_os("EXPECTED_PROBES") {
            return fs::write(path, fire_every_probe().join("\n")).unwrap();
        }
        let folder = TempDir::new().unwrap();
        let mut script = String::from("set language c\nset charset UTF-8\n");
        for (name, format) in PROBES {
            let count = format.split(' ').count();
            let arguments: String =
                (0..count).map(|index| format!(", $_probe_arg{index}")).collect();
            script += &format!("break -probe-stap nmt:{name}\ncommands\nsilent\n");
            script += &format!("printf \"\\nargc {name} %d\\n\", $_probe_argc\n");
            script +=
                &format!("printf \"\\nprobe {name} {format}\\n\"{arguments}\ncontinue\nend\n");
        }
        let (script_path, expected_path) =
            (folder.path().join("script"), folder.path().join("expected"));
        fs::write(&script_path, script + "run\n").unwrap();

        let mut gdb = Command::new("gdb");
        gdb.env("EXPECTED_PROBES", &expected_path)
            .args(["--batch", "--nx", "--readnever", "--command"])
            .arg(script_path);
        gdb.arg("--args").arg(env::current_exe().unwrap());
        let printed = run(gdb.args(["--ignored", "gdb_reads_every_argument_of_every_probe"]));
        let expected = fs::read_to_string(expected_path).unwrap_or_else(|_| panic!("{printed}"));

        let mut seen = printed.lines().filter_map(|line| line.strip_prefix("probe "));
        for line in expected.lines() {
            assert!(seen.any(|probe| probe == line), "no `{line}` in:\n{printed}");
        }
        for (name, format) in PROBES {
            assert!(
                expected.lines().any(|line| line.split(' ').next() == Some(name)),
                "{name} is not tested"
            );
            assert!(
                printed.contains(&format!("argc {name} {}\n", format.split(' ').count())),
                "{name}"
            );
        }
    }
}
