//! What reports say of limits and of open transient tags.

use crate::{MIB, block, child, row, tag};
use nmt::Budget;

#[test]
fn a_row_shows_its_limits_how_many_are_open_and_the_largest() {
    child::alone(|| {
        let queries = tag("queries");
        let header = || nmt::report().to_string().lines().next().unwrap().to_owned();
        assert!(header().ends_with("reserved  tag"));
        nmt::set_budget(Budget::unlimited().hard(1 << 30));
        queries.set_budget(Budget::unlimited().soft(200 << 20));
        let open = [20, 60, 40].map(|mib| {
            let query = queries.transient("query").unwrap();
            query.set_budget(Budget::unlimited().hard((mib as u64 + 4) << 20));
            (query.scope(|| block(mib * MIB)), query)
        });
        let transients = row("queries/query").unwrap().transients().unwrap();
        assert_eq!((transients.open, transients.largest_charged_bytes), (3, 60 << 20));
        assert_eq!(transients.largest_budget, Budget::unlimited().hard(64 << 20));
        assert_eq!(row("queries").unwrap().budget(), Budget::unlimited().soft(200 << 20));
        assert_eq!(row("queries").unwrap().transients(), None);
        assert_eq!(nmt::report().budget(), Budget::unlimited().hard(1 << 30));

        let text = nmt::report().to_string();
        let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let cells = ["open largest soft hard tag", "1.0 GiB total", "200.0 MiB queries"];
        assert!(cells.iter().all(|cells| words.contains(cells)), "{text}");
        assert!(words.contains(" 3 60.0 MiB 64.0 MiB query "), "{text}");

        let _lasting = queries.child("planner").unwrap();
        let listed = queries.transient_children();
        let expected = [1, 2, 0].map(|at| (open[at].1.clone(), open[at].1.usage()));
        assert_eq!(listed, expected);
        drop((listed, expected, open));
        assert_eq!(queries.transient_children(), []);
    });
}
