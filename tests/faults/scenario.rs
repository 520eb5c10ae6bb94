//! Scenarios, each in a process of its own.
//!
//! A scenario runs from a constructor, before the test harness. So the process has one thread, and
//! the allocator has not started.

use std::ffi::CStr;
use std::process::Output;

use crate::common::child;

/// Defines a test that runs `$body` in a child, and hands the child's output to `$judge`.
macro_rules! scenario {
    ($(#[$attribute:meta])* fn $name:ident() $body:block) => {
        scenario!($(#[$attribute])* fn $name() $body then $crate::scenario::succeeds);
    };
    ($(#[$attribute:meta])* fn $name:ident() $body:block then $judge:expr) => {
        #[test]
        $(#[$attribute])*
        fn $name() {
            const NAME: &str = concat!(module_path!(), "::", stringify!($name));
            extern "C" fn constructor() {
                $crate::scenario::run_if_asked(NAME, || $body);
            }
            #[used]
            #[unsafe(link_section = ".init_array")]
            static CONSTRUCTOR: extern "C" fn() = constructor;
            $judge($crate::scenario::start(NAME));
        }
    };
}

const VARIABLE: &CStr = c"FAULTS_SCENARIO";

pub fn start(name: &str) -> Output {
    // If no scenario took over, the harness must not start more children.
    child::this_binary().arg("--list").env(VARIABLE.to_str().unwrap(), name).output().unwrap()
}

pub fn run_if_asked(name: &str, body: fn()) {
    // SAFETY: there is one thread, and a value in the environment is a C string.
    let asked = unsafe { libc::getenv(VARIABLE.as_ptr()).as_ref().map(|it| CStr::from_ptr(it)) };
    if asked.is_some_and(|asked| asked.to_bytes() == name.as_bytes()) {
        child::run_and_exit(body);
    }
}

/// Returns the child's stdout and stderr.
pub fn succeeds(output: Output) -> String {
    child::assert_finished(&output)
}

/// Runs `body` on a new thread, for which the Rust allocator is not called.
pub fn on_bare_thread(mut body: impl FnMut() + Send) {
    extern "C" fn enter(body: *mut libc::c_void) -> *mut libc::c_void {
        // SAFETY: it is the reference below, which outlives the thread.
        unsafe { (*body.cast::<&mut dyn FnMut()>())() };
        std::ptr::null_mut()
    }
    let (mut body, mut thread): (&mut dyn FnMut(), _) = (&mut body, 0 as libc::pthread_t);
    // SAFETY: the thread is joined before `body` ends.
    unsafe {
        let argument = (&raw mut body).cast();
        assert_eq!(libc::pthread_create(&mut thread, std::ptr::null(), enter, argument), 0);
        assert_eq!(libc::pthread_join(thread, std::ptr::null_mut()), 0);
    }
}
