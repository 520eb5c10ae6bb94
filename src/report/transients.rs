//! The open transient tags below a tag.

use std::cmp::Reverse;

use crate::front::scope::as_reader;
use crate::ranges::with_margin;
use crate::tracker::{census, space};
use crate::{Tag, Usage};

impl Tag {
    /// This tag's open transient children with their figures, by charged bytes, largest first.
    ///
    /// Each handle keeps its tag open, so drop the list soon. It costs as much as [`Tag::usage`].
    ///
    /// ```
    /// # #[global_allocator] static ALLOC: nmt::Nmt = nmt::Nmt::new();
    /// let queries = nmt::Tag::named("queries")?;
    /// let (small, large) = (queries.transient("query")?, queries.transient("query")?);
    /// let _rows = (small.scope(|| vec![0u8; 100]), large.scope(|| vec![0u8; 900]));
    ///
    /// let (largest, usage) = queries.transient_children().remove(0);
    /// assert_eq!((largest, usage.charged_bytes), (large, 900));
    /// # Ok::<(), nmt::Error>(())
    /// ```
    pub fn transient_children(&self) -> Vec<(Tag, Usage)> {
        space::catch_up();
        let node = self.node();
        as_reader(|| {
            // Nothing may allocate under the registry's lock, so the room is made first.
            let mut found = Vec::new();
            loop {
                let count = census::transient_children(node, &mut found);
                if count <= found.capacity() {
                    found.sort_by_key(|(_, usage)| Reverse(usage.charged_bytes));
                    return found;
                }
                found.reserve(with_margin(count));
            }
        })
    }
}
