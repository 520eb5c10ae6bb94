//! A tag's own figures, as metadata keeps them.

use nmt_model::figures::Counts;

use crate::tracker::cells::zeroable;

macro_rules! cell {
    ($($(#[$doc:meta])* $field:ident: $key:ident,)*) => {
        /// [`Counts`] in metadata, written under a lock.
        pub(crate) struct CountsCell {$($field: crate::os::Solo<u64>,)*}

        zeroable!(CountsCell {$($field,)*});

        impl CountsCell {
            pub(crate) const fn new() -> CountsCell {
                CountsCell {$($field: crate::os::Solo::<u64>::new(0),)*}
            }

            pub(crate) fn get(&self) -> Counts {
                Counts {$($field: self.$field.get(),)*}
            }

            #[inline]
            pub(crate) fn add(&self, change: &Counts) {
                $(self.$field.add(change.$field);)*
            }
        }

        crate::tracker::cells::layout! {$(.with(Key::$key, offset_of!(CountsCell, $field)))*}
    };
}

nmt_model::with_counts!(cell);
