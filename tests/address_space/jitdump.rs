//! The jitdump writer, read by a parser of the tests' own and by perf.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;
use std::{env, fs};

use nmt::ErrorKind;
use nmt::code::{self, JitDump, Kind, Line};
use rustix::fs::{CWD, FileType, Mode, mknodat};
use tempfile::TempDir;

use crate::common::child;
use crate::machine_code::{COUNTDOWN, NOP, call, countdown_after_nop, install, region};
use crate::support::{alone, pages, set_limit, unused_addresses};
use crate::tracers::run;

#[derive(Debug, PartialEq)]
enum Record {
    Load { start: usize, index: u64, name: String, bytes: Vec<u8> },
    Move { from: usize, to: usize, len: usize, index: u64 },
    Lines(Vec<(usize, u32, String)>),
}

struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    fn word(&mut self) -> u32 {
        u32::from_ne_bytes(self.0.split_off(..4).unwrap().try_into().unwrap())
    }

    fn long(&mut self) -> usize {
        usize::from_ne_bytes(self.0.split_off(..8).unwrap().try_into().unwrap())
    }

    fn text(&mut self) -> String {
        let text = std::ffi::CStr::from_bytes_until_nul(self.0).unwrap().to_str().unwrap();
        self.0 = &self.0[text.len() + 1..];
        text.to_owned()
    }
}

/// Each record with its time.
fn records(dump: &JitDump) -> Vec<(usize, Record)> {
    dump.flush().unwrap();
    let bytes = fs::read(dump.path()).unwrap();
    let mut file = Cursor(&bytes);
    let [magic, version, len, _machine, _padding, process] = [(); 6].map(|()| file.word());
    assert_eq!([magic, version, len, process], [0x4a69_5444, 1, 40, std::process::id()]);
    file.0 = &bytes[40..];
    let mut records = Vec::new();
    while !file.0.is_empty() {
        let (id, len, time) = (file.word(), file.word() as usize, file.long());
        let mut body = Cursor(file.0.split_off(..len - 16).unwrap());
        let record = match id {
            0 => {
                let [_threads, _, start, len, index] = [(); 5].map(|()| body.long());
                let name = body.text();
                assert_eq!(body.0.len(), len);
                Record::Load { start, index: index as u64, name, bytes: body.0.to_vec() }
            }
            1 => {
                let [_threads, _, from, to, len, index] = [(); 6].map(|()| body.long());
                Record::Move { from, to, len, index: index as u64 }
            }
            2 => {
                let [start, count] = [(); 2].map(|()| body.long());
                let line = |_| (body.long() - start, (body.word(), body.word()).0, body.text());
                Record::Lines((0..count).map(line).collect())
            }
            _ => panic!("a record of kind {id}"),
        };
        records.push((time, record));
    }
    records
}

fn loads(dump: &JitDump) -> Vec<(String, Vec<u8>)> {
    let load = |(_, record)| match record {
        Record::Load { name, bytes, .. } => Some((name, bytes)),
        _ => None,
    };
    records(dump).into_iter().filter_map(load).collect()
}

fn now() -> usize {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes only to `now`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as usize * 1_000_000_000 + now.tv_nsec as usize
}

#[test]
fn the_dump_has_the_lines_bytes_and_moves_of_machine_code_old_and_new() {
    alone(|| {
        let region = region();
        let (old, new) = (install(&region, 0, b"old code"), install(&region, 1, b"new"));
        let lines = [Line::new(0, "a.js", 7), Line::new(3, "b\0.js", 1)];
        code::add_with_lines(old, 8, "old\0\n", Kind::Builtin, &lines).unwrap();
        let dump = JitDump::start().unwrap();
        code::add(new, 3, "new", Kind::Function).unwrap();
        code::add(0x1000, 3, "interpreted", Kind::Bytecode).unwrap();
        code::relocate(old, 0x2000).unwrap();

        let found: Vec<_> = records(&dump).into_iter().map(|(_, record)| record).collect();
        let mode = fs::metadata(dump.path()).unwrap().permissions().mode();
        fs::remove_file(dump.path()).unwrap();
        let lines = [(0, 7, "a.js"), (3, 1, "b\\u{0}.js"), (8, 1, "b\\u{0}.js")];
        let expected = [
            Record::Lines(lines.map(|(offset, line, file)| (offset, line, file.into())).into()),
            Record::Load {
                start: old,
                index: 1,
                name: "old\\u{0}\\n".into(),
                bytes: b"old code".into(),
            },
            Record::Load { start: new, index: 2, name: "new".into(), bytes: b"new".into() },
            Record::Move { from: old, to: 0x2000, len: 8, index: 1 },
        ];
        assert_eq!(found, expected);
        assert_eq!(dump.path().to_str().unwrap(), format!("/tmp/jit-{}.dump", std::process::id()));
        assert_eq!(mode & 0o077, 0);
    });
}

#[test]
fn the_bytes_are_those_of_the_call_though_the_code_is_changed_and_unmapped_at_once() {
    alone(|| {
        let folder = TempDir::new().unwrap();
        let dump = JitDump::start_in(&folder).unwrap();
        let mut expected = Vec::new();
        for turn in 0..2000_u32 {
            let (region, bytes) = (region(), turn.to_ne_bytes());
            code::add(install(&region, 0, &bytes), 4, "brief", Kind::Function).unwrap();
            install(&region, 0, b"else");
            expected.push(("brief".into(), bytes.into()));
        }
        // Code that cannot be read keeps its name.
        let region = region();
        let end = install(&region, 0, &vec![1; pages(0..1).end]) + pages(0..1).end;
        code::add(end - 2, 4, "half", Kind::Function).unwrap();
        code::add(unused_addresses(), 2, "unmapped", Kind::Function).unwrap();
        expected.extend([("half".into(), vec![1, 1, 0, 0]), ("unmapped".into(), vec![0, 0])]);
        assert_eq!(loads(&dump), expected);
    });
}

#[test]
fn a_burst_that_overflows_the_queue_is_written_once_with_the_times_of_its_calls() {
    alone(|| {
        let folder = TempDir::new().unwrap();
        let dump = JitDump::start_in(&folder).unwrap();
        let base = unused_addresses();
        let mut times = vec![now()];
        for index in 0..100_000 {
            code::add(base + index, 1, "one of many", Kind::Stub).unwrap();
            times.push(now());
        }
        let found = records(&dump);
        assert_eq!(found.len(), 100_000);
        for (index, (time, record)) in found.into_iter().enumerate() {
            assert!(matches!(record, Record::Load { start, .. } if start == base + index));
            // The dump's clock may be early by the time that it takes to read two clocks.
            assert!((times[index] - 10_000..=times[index + 1]).contains(&time), "{index}");
        }
    });
}

#[test]
fn copies_are_freed_with_their_code() {
    alone(|| {
        let folder = TempDir::new().unwrap();
        let dump = JitDump::start_in(&folder).unwrap();
        let readers = || nmt::report().tag("nmt/readers").unwrap().live_bytes;
        let before = readers();
        let region = nmt::vm::Region::reserve(4 << 20, &crate::support::tag("jit")).unwrap();
        code::add(region.as_ptr().addr(), region.len(), "large", Kind::Function).unwrap();
        dump.flush().unwrap();
        assert!(readers() > before + (3 << 20));
        drop(region);
        code::add(0x1000, 1, "next", Kind::Function).unwrap();
        assert!(readers() < before + (1 << 20));
    });
}

#[test]
fn bad_lines_are_refused_and_change_nothing() {
    let (start, long) = (unused_addresses(), "x".repeat(1025));
    let cases = [
        (vec![Line::new(8, "f", 1)], "outside 8 bytes"),
        (vec![Line::new(4, "f", 1), Line::new(2, "f", 2)], "follows one at 4"),
        (vec![Line::new(0, &long, 1)], "at most 1024 bytes"),
        (vec![Line::new(0, "f", 1); 524_289], "at most 524288 lines"),
    ];
    for (lines, cause) in cases {
        let error = code::add_with_lines(start, 8, "f", Kind::Function, &lines).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(code::lookup(start), None);
    }
}

#[test]
fn links_pipes_and_a_dump_in_use_are_refused_and_a_leftover_is_emptied() {
    alone(|| {
        let folder = TempDir::new().unwrap();
        let precious = folder.path().join("precious");
        let path = folder.path().join(format!("jit-{}.dump", std::process::id()));
        let refused = |cause: &str| {
            let message = JitDump::start_in(&folder).unwrap_err().to_string();
            assert!(message.contains("jitdump") && message.contains(cause), "{message}");
        };
        fs::write(&precious, "keep").unwrap();
        symlink(&precious, &path).unwrap();
        refused("symbolic link");
        fs::remove_file(&path).unwrap();
        fs::hard_link(&precious, &path).unwrap();
        refused("hard link");
        fs::remove_file(&path).unwrap();
        mknodat(CWD, &path, FileType::Fifo, Mode::RWXU, 0).unwrap();
        refused("not a regular file");
        fs::remove_file(&path).unwrap();
        assert_eq!(fs::read_to_string(&precious).unwrap(), "keep");

        fs::write(&path, "of an earlier process").unwrap();
        let dump = JitDump::start_in(&folder).unwrap();
        code::add(0x1000, 1, "kept", Kind::Function).unwrap();
        refused("writing it already");
        assert_eq!(loads(&dump), [("kept".into(), vec![0])]);
    });
}

#[test]
fn a_failed_write_is_reported_by_flush() {
    alone(|| {
        let folder = TempDir::new().unwrap();
        let dump = JitDump::start_in(&folder).unwrap();
        // SAFETY: ignoring a signal installs no code.
        unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
        set_limit(rustix::process::Resource::Fsize, Some(50));
        code::add(0x1000, 1, "does not fit", Kind::Function).unwrap();
        let message = dump.flush().unwrap_err().to_string();
        assert!(message.contains("jitdump") && message.contains("too large"), "{message}");
    });
}

/// Runs two functions at one address in turn, and then moves the second. It writes down when each
/// phase ran, and where.
fn reuse_an_address_and_move() {
    let region = region();
    let mut phases = String::new();
    let mut spin = |name: &str, start: usize| {
        let from = now();
        // SAFETY: each call below follows the installing of a countdown at that address.
        unsafe { call(start, 300_000_000) };
        phases += &format!("{name} {start} {from} {}\n", now());
    };
    let first = install(&region, 0, COUNTDOWN);
    code::add(first, COUNTDOWN.len(), "first_tenant", Kind::Function).unwrap();
    let _dump = JitDump::start_in(".").unwrap();
    spin("first_tenant", first);

    let second = countdown_after_nop();
    fs::write("tenant.toy", "do nothing\ncount down to zero\n").unwrap();
    let source = env::current_dir().unwrap().join("tenant.toy");
    let lines = [(0, 1), (NOP.len(), 2)];
    let lines = lines.map(|(offset, line)| Line::new(offset, source.to_str().unwrap(), line));
    assert_eq!(install(&region, 0, &second), first);
    code::add_with_lines(first, second.len(), "second_tenant", Kind::Function, &lines).unwrap();
    spin("second_tenant", first);

    let moved = install(&region, 2, &second);
    code::relocate(first, moved).unwrap();
    spin("second_tenant", moved);
    fs::write("phases", phases).unwrap();
}

#[test]
#[ignore = "needs perf and objdump"]
fn perf_tells_apart_the_tenants_of_an_address_follows_a_move_and_annotates() {
    if child::is_child() {
        child::run_and_exit(reuse_an_address_and_move);
    }
    let folder = TempDir::new().unwrap();
    let perf = |arguments: &str| {
        let mut command = Command::new("perf");
        // perf keeps a copy of each injected file under the home folder.
        command.current_dir(&folder).env("HOME", folder.path()).args(arguments.split(' '));
        command
    };
    let mut record = perf("record -k mono -e cpu-clock:u -F 1000 --no-buildid-cache -o raw.data");
    record.arg(env::current_exe().unwrap());
    run(&mut child::again(record));
    run(&mut perf("inject --jit -i raw.data -o perf.data"));

    let samples = run(&mut perf("script --ns --fields time,ip,sym"));
    let sample = |line: &str| {
        let [time, address, name] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let time = time.replace(['.', ':'], "").parse::<usize>().ok()?;
        Some((time, usize::from_str_radix(address, 16).ok()?, name.to_owned()))
    };
    let phases = fs::read_to_string(folder.path().join("phases")).unwrap();
    assert_eq!(phases.lines().count(), 3);
    for phase in phases.lines() {
        let (name, numbers) = phase.split_once(' ').unwrap();
        let numbers: Vec<usize> = numbers.split(' ').map(|it| it.parse().unwrap()).collect();
        let (page, period) = (numbers[0]..numbers[0] + 64, numbers[1]..numbers[2]);
        let names: Vec<_> = (samples.lines().filter_map(sample))
            .filter(|(time, address, _)| period.contains(time) && page.contains(address))
            .map(|(_, _, name)| name)
            .collect();
        assert!(names.len() > 10 && names.iter().all(|it| it == name), "{phase}: {names:?}");
    }

    let report = run(&mut perf("report --stdio --sort sym,srcline"));
    assert!(report.contains("first_tenant") && report.contains("tenant.toy:2"), "{report}");
    assert!(!report.contains("tenant.toy:1"), "{report}");
    let [first, second] = ["first_tenant", "second_tenant"]
        .map(|name| run(&mut perf(&format!("annotate --stdio --symbol {name}"))));
    let step = if cfg!(target_arch = "x86_64") { "dec " } else { "subs " };
    assert!(first.contains(step) && !first.contains("nop"), "{first}");
    assert!(second.contains(step) && second.contains("nop"), "{second}");
    assert!(second.contains("count down to zero"), "{second}");
}
