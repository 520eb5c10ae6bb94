//! A Rust program that links SQLite, zstd and Snappy, which is C++. Run it with `--release`: what an
//! optimiser makes of calls to `malloc` is a part of the test.

#[path = "../../../tests/common/mod.rs"]
mod common;

use common::child::alone;
use nmt::resident::Owner;
use nmt::{Budget, Tag};
use rusqlite::{Connection, ErrorCode, ffi};
use std::hint::black_box;

#[global_allocator]
static ALLOC: nmt::Nmt = nmt::Nmt::new();

static SQLITE: Tag = Tag::new("db/sqlite");
const MIB: u64 = 1 << 20;

const FILL: &str = "CREATE TABLE t AS
    WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 100000)
    SELECT i, printf('%.*c', 100 + i % 200, 'x') AS text FROM n";

fn sqlite_says() -> u64 {
    // SAFETY: it has no preconditions.
    unsafe { ffi::sqlite3_memory_used() as u64 }
}

fn open() -> Connection {
    Connection::open_in_memory().unwrap()
}

#[test]
fn the_tag_agrees_with_sqlite_and_returns_to_its_baseline() {
    alone(|| {
        // SQLite and the C library keep a little from their first use.
        SQLITE.scope(|| open().execute_batch(FILL)).unwrap();
        let baseline = SQLITE.usage().live_bytes;
        let db = SQLITE.scope(open);
        SQLITE.scope(|| db.execute_batch(FILL)).unwrap();

        let (counted, own) = (SQLITE.usage(), sqlite_says());
        eprintln!("nmt counts {} bytes, and SQLite {own}", counted.live_bytes);
        // SQLite counts the sizes that it asks for, less a header. A class adds at most a quarter.
        let most = own + own / 4 + 24 * counted.live_blocks + baseline;
        assert!(own > 16 * MIB && (own..=most).contains(&counted.live_bytes));

        let table = nmt::resident().unwrap();
        assert!(table.tag("db/sqlite").unwrap() >= own, "{table}");
        assert!(table.bytes(Owner::CHeap) < 64 << 10, "{table}");

        drop(db);
        assert_eq!(SQLITE.usage().live_bytes, baseline);
    });
}

#[test]
fn at_a_hard_limit_sqlite_reports_no_memory_and_lives_on() {
    alone(|| {
        SQLITE.set_budget(Budget::unlimited().hard(4 * MIB));
        let _entered = SQLITE.enter();
        let db = open();
        let fill = std::ffi::CString::new(FILL).unwrap();
        // rusqlite would allocate for its error, which cannot take a refusal.
        // SAFETY: the connection is open, and the text is terminated.
        let code = nmt::fallible(|| unsafe {
            let null = std::ptr::null_mut();
            ffi::sqlite3_exec(db.handle(), fill.as_ptr(), None, null, null.cast())
        });
        assert_eq!(ffi::Error::new(code).code, ErrorCode::OutOfMemory);
        assert!(SQLITE.usage().peak_live_bytes <= 4 * MIB + (128 << 10));
        db.execute_batch(FILL).unwrap();
        assert_eq!(db.query_row("SELECT count(*) FROM t", [], |row| row.get(0)), Ok(100_000));
    });
}

/// The bytes of the profile's stacks that have all of `names`, from the outermost inwards.
fn bytes_under(folded: &str, names: &[&str]) -> u64 {
    let has_names = |stack: &str| {
        let mut frames = stack.split(';');
        names.iter().all(|name| frames.any(|frame| frame.contains(name)))
    };
    let lines = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
    lines.filter(|(stack, _)| has_names(stack)).map(|(_, it)| it.parse::<u64>().unwrap()).sum()
}

#[test]
fn the_profile_of_a_leak_names_the_rust_caller_and_the_c_function() {
    #[inline(never)]
    fn forget_to_finalise(db: &Connection) {
        for number in 0..5000 {
            std::mem::forget(db.prepare(&format!("SELECT {number}, 'text'")).unwrap());
        }
    }
    alone(|| {
        nmt::profile::start(4096).unwrap();
        let db = SQLITE.scope(open);
        SQLITE.scope(|| forget_to_finalise(&db));
        let folded = nmt::profile::folded().unwrap();
        let named = bytes_under(&folded, &["forget_to_finalise", "sqlite3_prepare"]);
        let live = SQLITE.usage().live_bytes;
        assert!(live > 4 * MIB && named.abs_diff(live) < live / 5, "{named} of {live}\n{folded}");
        std::mem::forget(db);
    });
}

#[test]
fn a_zstd_context_counts_for_its_tag() {
    let (tag, text) = (Tag::named("zstd").unwrap(), b"squeeze me ".repeat(200_000));
    let mut packed = Vec::with_capacity(text.len());
    let mut context = tag.scope(zstd::zstd_safe::CCtx::create);
    tag.scope(|| context.compress(&mut packed, &text, 9)).unwrap();
    let (counted, own) = (tag.usage().live_bytes, context.sizeof() as u64);
    assert!(own > MIB && (own..own + (16 << 10)).contains(&counted), "{counted} for {own}");
    drop(context);
    assert_eq!(tag.usage().live_bytes, 0);
    assert_eq!(zstd::bulk::decompress(&packed, text.len()).unwrap(), text);
}

#[test]
fn operator_new_counts_and_its_profile_has_cpp_names() {
    #[link(name = "snappy")]
    unsafe extern "C" {
        fn snappy_compress(text: *const u8, len: usize, out: *mut u8, room: &mut usize) -> i32;
    }
    alone(|| {
        let (tag, text) = (Tag::named("snappy").unwrap(), vec![7u8; 1 << 20]);
        let (mut packed, mut room) = (vec![0u8; 2 << 20], 2 << 20);
        nmt::profile::start(1).unwrap();
        // SAFETY: both buffers have the lengths that are given.
        let status = tag.scope(|| unsafe {
            snappy_compress(text.as_ptr(), text.len(), packed.as_mut_ptr(), &mut room)
        });
        let usage = tag.usage();
        assert_eq!((status, usage.live_bytes), (0, 0));
        assert!(usage.allocated_bytes > 64 << 10, "{usage:?}");

        let mut names = Vec::new();
        let profile = nmt::profile::pprof_allocs().unwrap();
        std::io::copy(&mut flate2::read::GzDecoder::new(&profile[..]), &mut names).unwrap();
        let names = String::from_utf8_lossy(&names);
        assert!(names.contains("snappy::Compress") && !names.contains("operator new"), "{names}");
    });
}

#[test]
fn an_optimiser_keeps_a_direct_call_inside_its_scopes() {
    let tag = Tag::named("direct").unwrap();
    tag.set_budget(Budget::unlimited().hard(MIB));
    // SAFETY: `malloc` has no preconditions.
    let malloc = |size| unsafe { libc::malloc(size) };
    let (small, cost) = nmt::measure(|| tag.scope(|| malloc(100)));
    let large = tag.scope(|| nmt::fallible(|| malloc(2 << 20)));
    assert!(!black_box(small).is_null() && black_box(large).is_null());
    assert_eq!((tag.usage().live_bytes, cost.net_bytes), (112, 112));
}
