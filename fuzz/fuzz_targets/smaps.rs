//! Any bytes parse to an error or to ordered, disjoint mappings, and any file name survives.

#![no_main]

use nmt_model::resident::smaps;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Ok(mappings) = smaps::parse(data) {
        assert!(mappings.windows(2).all(|pair| pair[0].range.end <= pair[1].range.start));
        for mapping in mappings {
            assert!(!mapping.range.is_empty());
            let figures =
                [mapping.resident, mapping.swapped, mapping.transparent_huge, mapping.hugetlb];
            assert!(figures.iter().all(|&bytes| bytes <= mapping.range.len() as u64));
        }
    }

    // The kernel escapes newlines in a path, and nothing else.
    let mut path = b"/".to_vec();
    path.extend(data.iter().filter(|&&byte| byte != b'\n'));
    let text = [b"1000-3000 r--p 00000000 fe:00 12     ", &path[..], b"\nRss:  4 kB\n"].concat();
    let mappings = smaps::parse(&text[..]).expect("every path is valid");
    assert_eq!(mappings.len(), 1);
    assert_eq!((&mappings[0].name, mappings[0].resident), (&path, 4096));
});
