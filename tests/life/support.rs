//! Programs that run from a constructor, before the test harness, and so on their only thread.

use std::ffi::CStr;
use std::process::Command;

use crate::common::{child, process};

const VARIABLE: &CStr = c"LIFE_PROGRAM";

/// Gives a maker of commands that run `$body` and exit.
macro_rules! program {
    ($body:block) => {{
        const NAME: &str = concat!(file!(), ":", line!());
        extern "C" fn constructor() {
            $crate::support::run_if_asked(NAME, || $body);
        }
        #[used]
        #[unsafe(link_section = ".init_array")]
        static CONSTRUCTOR: extern "C" fn() = constructor;
        || $crate::support::command(NAME)
    }};
}

pub fn command(name: &str) -> Command {
    let mut command = child::this_binary();
    // If no program took over, the harness fails.
    command.arg("--no-such-option").env(VARIABLE.to_str().unwrap(), name);
    command
}

pub fn run_if_asked(name: &str, body: fn()) {
    // SAFETY: there is one thread, and a value in the environment is a C string.
    let asked = unsafe { libc::getenv(VARIABLE.as_ptr()).as_ref().map(|it| CStr::from_ptr(it)) };
    if asked.is_some_and(|asked| asked.to_bytes() == name.as_bytes()) {
        process::set_limit(rustix::process::Resource::Core, Some(0));
        process::end_after_seconds(60);
        body();
        std::process::exit(0);
    }
}

/// Gives the command's stderr.
#[track_caller]
pub fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}: {}", output.status, child::text_of(&output));
    String::from_utf8_lossy(&output.stderr).into()
}
