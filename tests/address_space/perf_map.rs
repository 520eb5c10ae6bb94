//! The perf map writer.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};

use nmt::code::{self, Kind, PerfMap};
use rustix::fs::{CWD, FileType, Mode, mknodat};
use tempfile::TempDir;

use crate::support::{alone, set_limit};

#[test]
fn the_map_has_a_line_for_existing_added_and_moved_code() {
    alone(|| {
        code::add(0x1000, 0x10, "earlier", Kind::Builtin).unwrap();
        let map = PerfMap::start().unwrap();
        let path = map.path().to_owned();
        code::add(0x2000, 0xab, "fn later(x: u8)", Kind::Function).unwrap();
        code::relocate(0x1000, 0x3000).unwrap();
        code::remove(0x2000).unwrap();
        code::add(0x4000, 1, "f", Kind::Stub).unwrap();
        drop(map);
        code::add(0x5000, 1, "too late", Kind::Stub).unwrap();

        let (text, mode) =
            (fs::read_to_string(&path), fs::metadata(&path).unwrap().permissions().mode());
        fs::remove_file(&path).unwrap();
        assert_eq!(path.to_str().unwrap(), format!("/tmp/perf-{}.map", std::process::id()));
        assert_eq!(
            text.unwrap(),
            "1000 10 earlier\n2000 ab fn later(x: u8)\n3000 10 earlier\n4000 1 f  \n"
        );
        assert_eq!(mode & 0o077, 0);
    });
}

#[test]
fn no_name_forges_a_line() {
    alone(|| {
        let folder = TempDir::new().unwrap();
        let map = PerfMap::start_at(folder.path().join("map")).unwrap();
        code::add(0x1000, 1, "a\n2000 1 forged\r\0\u{85}\u{2028}é", Kind::Function).unwrap();
        map.flush().unwrap();
        let expected = "1000 1 a\\n2000 1 forged\\r\\u{0}\\u{85}\\u{2028}é\n";
        assert_eq!(fs::read_to_string(map.path()).unwrap(), expected);
    });
}

#[test]
fn links_and_pipes_are_refused_and_left_alone() {
    let folder = TempDir::new().unwrap();
    let path = |name| folder.path().join(name);
    fs::write(path("precious"), "keep").unwrap();
    symlink(path("precious"), path("link")).unwrap();
    symlink(path("absent"), path("dangling")).unwrap();
    fs::hard_link(path("precious"), path("twin")).unwrap();
    mknodat(CWD, path("pipe"), FileType::Fifo, Mode::RWXU, 0).unwrap();

    let causes = [
        ("link", "symbolic link"),
        ("dangling", "symbolic link"),
        ("twin", "hard link"),
        ("pipe", "not a regular file"),
    ];
    for (name, cause) in causes {
        let message = PerfMap::start_at(path(name)).unwrap_err().to_string();
        assert!(message.contains(name) && message.contains(cause), "{message}");
    }
    assert_eq!(fs::read_to_string(path("precious")).unwrap(), "keep");
    assert!(!path("absent").exists());
}

#[test]
fn a_leftover_is_emptied_but_another_compilers_open_map_is_shared() {
    alone(|| {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("map");
        code::add(0x1000, 1, "ours", Kind::Function).unwrap();
        fs::write(&path, "9000 1 of an earlier process\n").unwrap();
        drop(PerfMap::start_at(&path).unwrap());
        assert_eq!(fs::read_to_string(&path).unwrap(), "1000 1 ours\n");

        let mut other = File::create(&path).unwrap();
        other.write_all(b"8000 1 theirs\n").unwrap();
        drop(PerfMap::start_at(&path).unwrap());
        assert_eq!(fs::read_to_string(&path).unwrap(), "8000 1 theirs\n1000 1 ours\n");
    });
}

#[test]
fn a_failed_write_is_reported_by_flush() {
    alone(|| {
        let folder = TempDir::new().unwrap();
        let map = PerfMap::start_at(folder.path().join("map")).unwrap();
        // SAFETY: ignoring a signal installs no code.
        unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
        set_limit(rustix::process::Resource::Fsize, Some(4));
        code::add(0x1000, 1, "does not fit", Kind::Function).unwrap();
        let message = map.flush().unwrap_err().to_string();
        assert!(message.contains("perf map") && message.contains("too large"), "{message}");
    });
}
