//! A test cannot pass because its child did nothing. These are here so that they also run emulated.

use crate::child::{alone, output_of, program};

#[test]
#[should_panic(expected = "the child would run no test")]
fn a_child_that_would_run_no_test_is_refused() {
    let other = std::thread::Builder::new().name("no such test".into());
    let outcome = other.spawn(|| drop(program(|| ())())).unwrap().join();
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

#[test]
#[should_panic(expected = "the child never ran the body")]
fn a_body_that_the_child_does_not_reach_fails() {
    alone(|| ());
    output_of(|| ());
}

#[test]
#[should_panic(expected = "the child did not finish")]
fn a_body_that_exits_early_fails() {
    alone(|| std::process::exit(0));
}

#[test]
#[should_panic(expected = "the reason")]
fn a_body_that_panics_fails_with_its_message() {
    alone(|| panic!("the reason"));
}
