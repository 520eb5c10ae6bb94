//! What the release added to the environment variables.

use crate::common::run;

#[test]
fn every_setting_of_huge_pages_is_accepted() {
    for value in ["auto", "always", "never"] {
        assert!(run(&[("NMT_HUGE_PAGES", value)]).0);
    }
}

#[test]
fn a_limit_on_a_tag_that_was_never_used_is_named_at_exit() {
    let (succeeded, text) = run(&[("NMT_BUDGET_FATAL", "htp/export=1G")]);
    assert!(succeeded && text.contains("htp/export"), "{text}");
}
