//! Scenarios, each in a process of its own.
//!
//! A scenario runs from a constructor, before the test harness. So the process has one thread, and
//! the allocator has not started.

use std::ffi::CStr;
use std::process::{Command, Output};

/// Defines a test that runs `$body` in a child, and hands the child's output to `$judge`.
macro_rules! scenario {
    ($(#[$attribute:meta])* fn $name:ident() $body:block) => {
        scenario!($(#[$attribute])* fn $name() $body then $crate::child::succeeds);
    };
    ($(#[$attribute:meta])* fn $name:ident() $body:block then $judge:expr) => {
        #[test]
        $(#[$attribute])*
        fn $name() {
            const NAME: &str = concat!(module_path!(), "::", stringify!($name));
            extern "C" fn constructor() {
                $crate::child::run_if_asked(NAME, || $body);
            }
            #[used]
            #[unsafe(link_section = ".init_array")]
            static CONSTRUCTOR: extern "C" fn() = constructor;
            $judge($crate::child::start(NAME));
        }
    };
}

const VARIABLE: &CStr = c"FAULTS_SCENARIO";
const FINISHED: &str = "the scenario ran to its end";
/// A deadlock ends in a signal after this many seconds.
const PATIENCE: u32 = 600;

pub fn start(name: &str) -> Output {
    let mut command = Command::new(std::env::current_exe().unwrap());
    // If no scenario took over, the harness must not start more children.
    command.arg("--list").env(VARIABLE.to_str().unwrap(), name).output().unwrap()
}

pub fn run_if_asked(name: &str, body: fn()) {
    // SAFETY: there is one thread, and a value in the environment is a C string.
    let asked = unsafe { libc::getenv(VARIABLE.as_ptr()).as_ref().map(|it| CStr::from_ptr(it)) };
    if asked.is_some_and(|asked| asked.to_bytes() == name.as_bytes()) {
        limit(libc::RLIMIT_CORE as _, 0);
        // SAFETY: it has no preconditions.
        unsafe { libc::alarm(PATIENCE) };
        body();
        println!("{FINISHED}");
        std::process::exit(0);
    }
}

/// Lowers one of this process's resource limits.
pub fn limit(resource: i32, bytes: usize) {
    let limit = libc::rlimit { rlim_cur: bytes as _, rlim_max: bytes as _ };
    // SAFETY: the pointer is valid for the call.
    assert_eq!(unsafe { libc::setrlimit(resource as _, &limit) }, 0);
}

/// Returns the child's stdout and stderr.
pub fn succeeds(output: Output) -> String {
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains(FINISHED), "{}\n{text}", output.status);
    print!("{text}");
    text
}

/// Runs `body` in a forked process, without allocating, and returns the wait status: zero for
/// success. The process ends through `exit`, so its destructors and `atexit` handlers run.
pub fn forked(body: impl FnOnce()) -> i32 {
    let mut status = 0;
    // SAFETY: the child runs `body` and never returns. The status is valid for a write.
    unsafe {
        let pid = libc::fork();
        assert!(pid >= 0, "cannot fork");
        if pid == 0 {
            libc::alarm(PATIENCE / 5);
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body));
            libc::exit(outcome.is_err().into());
        }
        assert_eq!(libc::waitpid(pid, &mut status, 0), pid);
    }
    status
}

/// Runs `body` on a new thread, for which the Rust allocator is not called.
pub fn on_bare_thread(mut body: impl FnMut() + Send) {
    extern "C" fn enter(body: *mut libc::c_void) -> *mut libc::c_void {
        // SAFETY: it is the reference below, which outlives the thread.
        unsafe { (*body.cast::<&mut dyn FnMut()>())() };
        std::ptr::null_mut()
    }
    let (mut body, mut thread): (&mut dyn FnMut(), _) = (&mut body, 0);
    // SAFETY: the thread is joined before `body` ends.
    unsafe {
        let argument = (&raw mut body).cast();
        assert_eq!(libc::pthread_create(&mut thread, std::ptr::null(), enter, argument), 0);
        assert_eq!(libc::pthread_join(thread, std::ptr::null_mut()), 0);
    }
}
