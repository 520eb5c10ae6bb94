//! The list that gdb reads, walked by the tests and by gdb itself.

use std::process::Command;
use std::{env, fs, ptr};

use nmt::ErrorKind;
use nmt::code::{self, GdbJit, Kind};
use tempfile::TempDir;

use crate::common::child;
use crate::common::process::forked;
use crate::machine_code::{CALLER, call, install, region};
use crate::support::{alone, pages, tag};
use crate::tracers::run;

#[repr(C)]
struct Entry {
    next: *mut Entry,
    previous: *mut Entry,
    file: *const u8,
    len: usize,
}

#[repr(C)]
struct Descriptor {
    version: u32,
    action: u32,
    relevant: *mut Entry,
    first: *mut Entry,
}

unsafe extern "C" {
    static mut __jit_debug_descriptor: Descriptor;
}

/// The names in the list that start with `fn_`, sorted. No subscriber is at work meanwhile.
fn registered() -> Vec<String> {
    let (mut names, mut previous) = (Vec::new(), ptr::null_mut());
    // SAFETY: the list is whole and does not change during the walk.
    unsafe {
        let mut entry = __jit_debug_descriptor.first;
        while !entry.is_null() {
            assert_eq!((*entry).previous, previous);
            let strings =
                std::slice::from_raw_parts((*entry).file, (*entry).len).split(|&it| it == 0);
            let found = strings.filter(|text| text.starts_with(b"fn_"));
            names.extend(found.map(|name| String::from_utf8(name.into()).unwrap()));
            (previous, entry) = (entry, (*entry).next);
        }
    }
    names.sort();
    names
}

/// Runs `body` while the list has an entry that was linked as LLVM and wasmtime link theirs.
fn beside_another_runtime(body: impl FnOnce()) {
    let file = b"fn_theirs";
    let none = ptr::null_mut();
    let entry = Entry { next: none, previous: none, file: file.as_ptr(), len: file.len() };
    let entry = Box::into_raw(Box::new(entry));
    // SAFETY: no subscriber is at work during either change, and the entry is freed once unlinked.
    unsafe {
        let next = __jit_debug_descriptor.first;
        (*entry).next = next;
        if !next.is_null() {
            (*next).previous = entry;
        }
        __jit_debug_descriptor.first = entry;
        body();
        let Entry { next, previous, .. } = *Box::from_raw(entry);
        assert!(previous.is_null());
        __jit_debug_descriptor.first = next;
        if !next.is_null() {
            (*next).previous = none;
        }
    }
}

#[test]
fn the_list_has_each_change_when_its_call_returns() {
    alone(|| {
        code::add(0x1000, 16, "fn_older", Kind::Builtin).unwrap();
        let gdb = GdbJit::start().unwrap();
        assert_eq!(registered(), ["fn_older"]);
        assert_eq!(GdbJit::start().unwrap_err().kind(), ErrorKind::LimitReached);
        code::add(0x2000, 16, "fn_a\0b", Kind::Function).unwrap();
        code::add(0x3000, 16, "fn_interpreted", Kind::Bytecode).unwrap();
        assert_eq!(registered(), ["fn_a\\u{0}b", "fn_older"]);
        code::relocate(0x1000, 0x2008).unwrap();
        assert_eq!(registered(), ["fn_older"]);
        code::remove(0x2008).unwrap();
        assert!(registered().is_empty());

        code::add(0x1000, 16, "fn_last", Kind::Stub).unwrap();
        drop(gdb);
        code::add(0x4000, 16, "fn_unwatched", Kind::Stub).unwrap();
        assert!(registered().is_empty());
        let _again = GdbJit::start().unwrap();
        assert_eq!(registered(), ["fn_last", "fn_unwatched"]);
    });
}

#[test]
fn releasing_more_code_than_the_queue_holds_leaves_the_rest() {
    alone(|| {
        let region = nmt::vm::Region::reserve(1 << 20, &tag("jit")).unwrap();
        code::add(0x1000, 16, "fn_survivor", Kind::Function).unwrap();
        for offset in 0..30_000 {
            code::add(region.as_ptr().addr() + offset, 1, "fn_doomed", Kind::Stub).unwrap();
        }
        let gdb = GdbJit::start().unwrap();
        assert_eq!(registered().len(), 30_001);
        drop(region);
        gdb.flush();
        assert_eq!(registered(), ["fn_survivor"]);
    });
}

#[test]
fn another_runtime_shares_the_list_if_it_comes_second() {
    alone(|| {
        beside_another_runtime(|| {
            let error = GdbJit::start().unwrap_err().to_string();
            assert!(error.contains("another runtime"), "{error}");
            assert_eq!(registered(), ["fn_theirs"]);
        });
        let _gdb = GdbJit::start().unwrap();
        code::add(0x1000, 16, "fn_before", Kind::Function).unwrap();
        beside_another_runtime(|| {
            code::add(0x2000, 16, "fn_during", Kind::Function).unwrap();
            code::remove(0x1000).unwrap();
            assert_eq!(registered(), ["fn_during", "fn_theirs"]);
        });
        assert_eq!(registered(), ["fn_during"]);
    });
}

#[test]
fn the_child_of_a_fork_waits_for_no_thread_and_can_start_its_own() {
    alone(|| {
        let _gdb = GdbJit::start().unwrap();
        code::add(0x1000, 16, "fn_parent", Kind::Function).unwrap();
        let status = forked(|| {
            code::add(0x2000, 16, "fn_child", Kind::Function).unwrap();
            let _own = GdbJit::start().unwrap();
            assert_eq!(registered(), ["fn_child", "fn_parent"]);
        });
        assert_eq!(status, 0);
    });
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn called_by_generated_code() {
    std::hint::black_box(1);
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn caller_of_generated_code(start: usize) {
    // SAFETY: `start` is that of a `CALLER`, and it gets a function without arguments.
    unsafe { call(start, called_by_generated_code as *const () as usize) };
    std::hint::black_box(2);
}

/// Runs each function as soon as it is there. The first moves, and later all but the last go.
fn generate_and_run() {
    let mut region = region();
    let gdb = GdbJit::start().unwrap();
    let [first, moved, released, last] = [0, 1, 2, 3].map(|page| install(&region, page, CALLER));
    fs::write("addresses", format!("set $first = {first}\nset $moved = {moved}\n")).unwrap();
    code::add(first, CALLER.len(), "wanderer", Kind::Function).unwrap();
    caller_of_generated_code(first);
    code::relocate(first, moved).unwrap();
    caller_of_generated_code(moved);

    code::add(released, CALLER.len(), "uncommitted", Kind::Function).unwrap();
    region.uncommit(pages(2..3)).unwrap();
    gdb.flush();
    code::remove(moved).unwrap();
    code::add(last, CALLER.len(), "js: last one", Kind::Function).unwrap();
    caller_of_generated_code(last);
}

#[test]
#[ignore = "needs gdb"]
fn gdb_breaks_in_generated_code_and_names_it_live_and_in_a_core() {
    if child::is_child() {
        child::run_and_exit(generate_and_run);
    }
    let folder = TempDir::new().unwrap();
    let gdb = |script: &str| {
        fs::write(folder.path().join("script"), format!("set language c\n{script}")).unwrap();
        let mut gdb = Command::new("gdb");
        gdb.current_dir(&folder).args(["--batch", "--nx", "--command", "script"]);
        gdb
    };
    let mut live = gdb("set breakpoint pending on
        break wanderer
        break -function 'js: last one'
        run
        source addresses
        echo @added\\n
        bt
        continue
        echo @moved\\n
        bt
        info symbol $first
        info symbol $moved
        continue
        break *called_by_generated_code
        continue
        echo @removed\\n
        bt
        info symbol $moved
        info functions ^uncommitted$
        generate-core-file core");
    live.arg("--args").arg(env::current_exe().unwrap());
    let live = run(&mut child::again(live));
    let core = run(gdb("echo @core\\n\nbt\nsource addresses\ninfo symbol $moved")
        .arg(env::current_exe().unwrap())
        .arg("core"));

    let shows = |printed: &str, phase: &str, expected: &[&str]| {
        let mut rest = printed.split('@').find(|part| part.starts_with(phase)).expect(printed);
        for text in expected {
            let after = rest.split_once(text).map(|(_, after)| after);
            rest = after.unwrap_or_else(|| panic!("no `{text}` in {phase}:\n{printed}"));
        }
    };
    let (caller, forgotten) = ("caller_of_generated_code (", "No symbol matches");
    shows(&live, "added", &["#0", " in wanderer ()", caller]);
    shows(&live, "moved", &["#0", " in wanderer ()", caller, forgotten, "wanderer in section"]);
    let through = ["called_by_generated_code ()", " in js: last one ()\n#2", caller, forgotten];
    shows(&live, "removed", &through);
    shows(&core, "core", &through);
    assert!(!live.contains("  uncommitted") && !live.contains("JITed"), "{live}");
}
