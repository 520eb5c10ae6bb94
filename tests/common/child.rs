//! Runs a part of a test in a process of its own, for tests that read or change process-wide state.
//!
//! The child runs the calling test up to the call, runs the body and exits. So a test has one such
//! call, on its own thread, and usually first. `NMT_TEST_RUNNER` may hold a command to start the
//! child with, such as an emulator.

use std::env;
use std::ffi::OsString;
use std::panic::Location;
use std::process::{Command, Output};
use std::sync::LazyLock;

const IS_CHILD: &str = "TEST_IS_CHILD";
const FINISHED: &str = "the child ran to its end";

pub fn is_child() -> bool {
    env::var_os(IS_CHILD).is_some()
}

/// Runs `body` in a new process, where it must run to its end. Returns the child's stderr.
#[track_caller]
pub fn alone(body: impl FnOnce()) -> String {
    let output = output_of(body);
    assert_finished(&output);
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// Runs `body` in a new process, which may end in any way once it has reached `body`.
#[track_caller]
pub fn output_of(body: impl FnOnce()) -> Output {
    let reached = format!("the child reached {}\n", Location::caller());
    let program = program(|| {
        print!("{reached}");
        body();
    });
    let output = program().output().unwrap();
    let text = text_of(&output);
    assert!(text.contains(&reached), "the child never ran the body: {}\n{text}", output.status);
    output
}

/// Returns a maker of commands that run `body`, for tests that set variables or start many children.
pub fn program(body: impl FnOnce()) -> impl Fn() -> Command {
    if is_child() {
        run_and_exit(body);
    }
    || again(this_binary())
}

/// Makes `command`, which starts this binary in some way, run the calling test's [`program`].
pub fn again(mut command: Command) -> Command {
    static TESTS: LazyLock<String> =
        LazyLock::new(|| text_of(&this_binary().arg("--list").output().unwrap()));
    // The harness names each thread after its test, and succeeds if a name matches no test.
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    let exists = TESTS.lines().any(|line| line.strip_suffix(": test") == Some(&test));
    assert!(exists, "the child would run no test, since none is called `{test}`");
    command.args([&test, "--exact", "--nocapture", "--include-ignored"]).env(IS_CHILD, "1");
    without_settings(command)
}

/// A command that starts this test binary.
pub fn this_binary() -> Command {
    let runner = env::var("NMT_TEST_RUNNER").unwrap_or_default();
    let mut words: Vec<OsString> = runner.split_whitespace().map(Into::into).collect();
    words.push(env::current_exe().unwrap().into());
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    without_settings(command)
}

/// Any `NMT_` variable starts the allocator before `main`, so a child gets only the seeds.
fn without_settings(mut command: Command) -> Command {
    for (name, _) in env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"NMT_") && name != "NMT_TEST_SEEDS" {
            command.env_remove(name);
        }
    }
    command
}

/// The child's side. Nothing allocates before `body`.
pub fn run_and_exit(body: impl FnOnce()) -> ! {
    #[cfg(target_os = "linux")]
    {
        // Some children abort on purpose.
        super::process::set_limit(rustix::process::Resource::Core, Some(0));
        super::process::end_after_seconds(600);
    }
    body();
    println!("{FINISHED}");
    std::process::exit(0)
}

/// Checks that the child's body ran to its end, and returns all that the child wrote.
#[track_caller]
pub fn assert_finished(output: &Output) -> String {
    let text = text_of(output);
    let finished = output.status.success() && text.contains(FINISHED);
    assert!(finished, "the child did not finish: {}\n{text}", output.status);
    print!("{text}");
    text
}

/// The stdout and then the stderr.
pub fn text_of(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}
