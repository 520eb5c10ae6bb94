//! The names that the release added for dashboards and parsers.

use nmt::Tag;

#[test]
fn metrics() {
    let text = nmt::resident().unwrap().prometheus();
    let owners = "tags thread_stacks executable libraries c_heap shared_memory mapped_files \
        unexplained";
    let owners = owners.split(' ').map(|it| format!("resident_owner_bytes{{owner=\"{it}\"}}"));
    let others = r#"resident_tag_bytes{tag="untagged"} transparent_huge_page_bytes swap_bytes hugetlb_bytes"#;
    for series in owners.chain(others.split(' ').map(String::from)) {
        assert!(text.contains(&format!("\nnmt_{series} ")), "no {series} in:\n{text}");
    }
    // It is left out on a machine that has no such figure.
    let has_cgroup = nmt::resident::Cgroup::read().unwrap().is_some();
    assert_eq!(nmt::report().prometheus().contains("\nnmt_cgroup_working_set_bytes "), has_cgroup);
}

#[test]
fn serialized_keys() {
    let request = Tag::named("db").unwrap().transient("request").unwrap();
    let _charge = request.charge(7);
    let report = serde_json::json!(nmt::report());
    let mut rows = report["rows"].as_array().unwrap().iter();
    let row = rows.find(|row| row["name"] == "db/request").unwrap();

    assert!(report["budget_used_bytes"].is_u64() && row["unused_limit"] == false, "{report}");
    let transients = &row["transients"];
    assert!(transients["open"] == 1 && transients["largest_charged_bytes"] == 7, "{row}");
    assert!(transients["largest_budget"].is_object(), "{row}");
}
