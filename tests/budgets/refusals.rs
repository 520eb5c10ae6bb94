//! `last_refusal`, and the last words when a refusal ends in an abort.

use crate::{MIB, NONE, block, limited, try_block};
use nmt::{Limit, last_refusal};

#[test]
fn the_last_refusal_names_the_limit_of_any_kind_of_call_on_this_thread() {
    let tenant = limited("last/tenant", NONE.hard(4 * MIB));
    let query = tenant.transient("query").unwrap();
    let _held = block(&query, MIB);
    assert_eq!(last_refusal(), None);
    assert!(try_block(&query, 4 * MIB).is_none() && try_block(&query, MIB).is_some());
    let why = last_refusal().unwrap();
    assert_eq!((why.tag.as_ref(), why.limit), (Some(&tenant), Limit::Hard));
    assert_eq!((why.limit_bytes, why.charged_bytes), (4 * MIB, MIB));
    assert_eq!(std::thread::spawn(last_refusal).join().unwrap(), None);

    query.set_budget(NONE.hard(2 * MIB));
    let error = query.try_charge(2 * MIB).unwrap_err();
    assert_eq!(last_refusal().as_ref(), error.overrun());
    assert_eq!(last_refusal().unwrap().tag, Some(query));
}

#[test]
fn a_refusal_keeps_no_tag_open_and_is_not_taken_for_a_later_one() {
    let server = crate::tag("last/server");
    let query = server.transient("query").unwrap();
    query.set_budget(NONE.hard(MIB));
    assert!(try_block(&query, 2 * MIB).is_none());
    drop(query);
    assert_eq!(server.transient_children(), []);
    let _later = [(); 40].map(|()| server.transient("query").unwrap());
    assert_eq!(last_refusal(), None);
}

#[test]
fn a_refusal_by_the_system_is_no_overrun() {
    nmt::set_oom_summary(false);
    assert!(try_block(&limited("last/system", NONE.hard(0)), MIB).is_none());
    assert!(last_refusal().is_some());
    assert!(try_block(&crate::tag("last/unlimited"), 1 << 60).is_none());
    assert_eq!(last_refusal(), None);
}

#[cfg(all(target_os = "linux", not(nmt_portable)))]
mod aborts {
    use super::*;
    use crate::child::output_of;
    use std::os::unix::process::ExitStatusExt;

    #[track_caller]
    fn assert_names_the_limit(stderr: Vec<u8>) {
        let stderr = String::from_utf8(stderr).unwrap();
        let lines = Vec::from_iter(stderr.lines().filter(|line| line.starts_with("nmt:")));
        let [line] = lines[..] else { panic!("{stderr}") };
        assert!(
            line.contains("`db/query` holds") && line.contains("hard limit is 1.0 MiB"),
            "{line}"
        );
    }

    fn overdraw() {
        let query = crate::tag("db").transient("query").unwrap();
        query.set_budget(NONE.hard(MIB));
        assert!(try_block(&query, 3 * MIB).is_none());
        nmt::fallible(|| block(&query, 2 * MIB));
    }

    #[test]
    fn an_abort_inside_fallible_names_the_tag_and_the_limit() {
        let output = output_of(overdraw);
        assert_eq!(output.status.signal(), Some(libc::SIGABRT));
        assert_names_the_limit(output.stderr);
    }

    #[test]
    fn the_programs_own_handler_still_runs() {
        extern "C" fn exit(_: libc::c_int) {
            // SAFETY: a handler may call it.
            unsafe { libc::_exit(42) }
        }
        let output = output_of(|| {
            // SAFETY: `exit` has a handler's signature.
            unsafe { libc::signal(libc::SIGABRT, exit as *const () as usize) };
            overdraw();
        });
        assert_eq!(output.status.code(), Some(42));
        assert_names_the_limit(output.stderr);
    }

    #[test]
    fn a_refusal_that_was_taken_is_not_blamed_for_a_later_abort() {
        let output = output_of(|| {
            assert!(try_block(&limited("db", NONE.hard(MIB)), 2 * MIB).is_none());
            std::process::abort();
        });
        assert_eq!(output.status.signal(), Some(libc::SIGABRT));
        assert!(!String::from_utf8(output.stderr).unwrap().contains("nmt:"));
    }
}
