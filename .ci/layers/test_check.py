"""Plants each kind of wrong import in a small crate."""

import tempfile
import unittest
from pathlib import Path

from check import problems

LAYERS = ["os", "tracker", "vm", "heap", "front", "readers"]
CRATE = {
    "lib.rs": """pub mod vm { mod region; pub use crate::readers::inspect::lookup; pub use region::Region; }
        pub use {front::scope::*, heap::Nmt, readers::report::report, tracker::Tag};""",
    "os/mod.rs": "use libc::mmap; pub struct Lock;",
    "tracker/mod.rs": "pub struct Tag;",
    "vm/region.rs": "pub struct Region;",
    "heap/mod.rs": "pub use calls::Nmt; pub use crate::os::Lock;",
    "heap/calls/mod.rs": "use crate::{Tag, vm::Region}; use super::spans::Span; pub struct Nmt;",
    "heap/spans/mod.rs": "use crate::heap::pages::Run; pub struct Span;",
    "heap/pages/mod.rs": "pub struct Run;",
    "front/mod.rs": "mod scope; use scope::fallible; pub struct Guard;",
    "front/scope.rs": "use super::{Guard, meter::Meter}; pub fn fallible() {}",
    "front/meter.rs": "use super::a::Probe; pub struct Meter;",
    "front/a.rs": "pub struct Probe;",
    "readers/mod.rs": "",
    "readers/inspect.rs": "pub fn lookup() {}",
    "readers/report/mod.rs": "use crate::readers::resident::Row; pub fn report() {}",
    "readers/resident/mod.rs": "use rustix::fs; pub struct Row;",
}

PLANTED = [
    ("os/a.rs", "use crate::tracker::Tag;", "is in tracker"),
    ("tracker/a.rs", "use crate::Nmt;", "is in heap"),
    ("tracker/a.rs", "use crate::heap::Lock;", "is in heap"),
    ("tracker/a.rs", "use crate::vm::Region;", "is in vm"),
    ("tracker/a.rs", "use super::super::heap;", "is in heap"),
    ("tracker/a.rs", "mod inner { use super::super::super::Nmt; }", "is in heap"),
    ("tracker/a.rs", "use crate::{Tag, os::{self, Lock}, Nmt as Other,};", "is in heap"),
    ("tracker/a.rs", "use {std::fmt, crate::Nmt};", "is in heap"),
    ("tracker/a.rs", "use crate::*;", "every layer"),
    ("heap/a.rs", "fn f<'a>() { g('\"', \"//\"); crate::report(); }", "is in readers"),
    ("heap/a.rs", "fn f() { crate::vm::lookup::<u8>(); }", "is in readers"),
    ("heap/a.rs", "use crate::vm; fn f() { vm::lookup(); }", "is in readers"),
    ("heap/a.rs", "macro_rules! m { () => { $crate::fallible() } }", "is in front"),
    ("heap/a.rs", "fn f() { ::libc::abort() }", "only through os"),
    ("vm/a.rs", "use rustix::{mm, process};", "only through os"),
    ("tracker/a.rs", "use libc as c;", "only through os"),
    ("readers/resident/a.rs", "use crate::report;", "circle"),
    ("heap/pages/a.rs", "use crate::heap::Nmt;", "circle"),
    ("front/a.rs", "use super::meter::Meter; pub struct Probe;", "circle"),
    ("front/a.rs", "pub struct Probe; fn f() { crate::fallible() }", "circle"),
    ("heap/a.rs", "use nmt_system::procfs;", "only through os"),
    ("readers/a.rs", "use std::sync::{Mutex, Once};", "half-run"),
    ("readers/a.rs", "fn f() { libc::pthread_atfork(a, b, c); }", "list of fork handlers"),
    ("other/mod.rs", "", "no layer"),
]


def check(files):
    with tempfile.TemporaryDirectory() as src:
        for name, text in (CRATE | files).items():
            Path(src, name).parent.mkdir(parents=True, exist_ok=True)
            Path(src, name).write_text(text)
        return list(problems(Path(src), LAYERS))


class Layers(unittest.TestCase):
    def test_comments_and_strings_are_no_imports(self):
        text = '/// [`crate::Nmt`]\n/* libc::abort */ const A: &str = r#"" crate::report"#;'
        self.assertEqual(check({"tracker/a.rs": text}), [])

    def test_each_planted_import_is_found(self):
        for file, text, expected in PLANTED:
            with self.subTest(text):
                found = check({file: text})
                self.assertTrue([it for it in found if it.startswith(file) and expected in it], found)
