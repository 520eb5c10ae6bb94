//! Runs examples/service.rs.

use crate::child::output_of;

#[path = "../../examples/service.rs"]
mod example;

#[test]
fn the_service_refuses_an_oversized_request_logs_peaks_caches_and_keeps_serving() {
    let output = output_of(|| example::main().unwrap());
    assert!(output.status.success(), "{output:?}");
    let log = String::from_utf8(output.stdout).unwrap();
    let requests: Vec<_> = log.lines().filter_map(|line| line.split_once("; peak ")).collect();
    let expected = [
        ("acme 100000: ok", 781),
        ("globex 500000: ok", 3906),
        ("acme 900000000: refused", 0),
        ("acme 200000: ok", 1562),
    ];
    assert_eq!(requests.len(), expected.len(), "{log}");
    for ((outcome, peak), (expected, kib)) in requests.into_iter().zip(expected) {
        assert!(outcome.contains(expected), "{log}");
        let peak: u64 = peak.strip_suffix(" KiB").unwrap().parse().unwrap();
        assert!(peak.abs_diff(kib) <= 128, "{log}");
    }
    assert!(log.contains("refused: `tenants/acme/request` holds"), "{log}");
    let evicted = Vec::from_iter(log.lines().filter(|line| line.contains("evicts")));
    assert!(matches!(evicted[..], [line] if line.ends_with(" 100000")), "{log}");
    let cache = log.lines().find(|line| line.ends_with("   cache")).unwrap();
    assert!(log.contains("reads cached: ") && cache.trim().starts_with("5.3 MiB"), "{log}");
    assert!(log.contains("unknown tenant") && log.contains("    globex\n"), "{log}");
}
