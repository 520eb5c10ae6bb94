//! A tag's own figures, as metadata keeps them.

use nmt_model::figures::Counts;

use crate::tracker::cells::zeroable;

macro_rules! cell {
    ($($field:ident)*) => {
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
    };
}

cell! {
    allocated_bytes allocations freed_bytes frees lent own_reserved own_committed mapped_reserved
    mapped_committed external
}

crate::tracker::cells::layout! {
    .with(Key::CountsAllocatedBytes, offset_of!(CountsCell, allocated_bytes))
    .with(Key::CountsAllocations, offset_of!(CountsCell, allocations))
    .with(Key::CountsFreedBytes, offset_of!(CountsCell, freed_bytes))
    .with(Key::CountsFrees, offset_of!(CountsCell, frees))
    .with(Key::CountsLent, offset_of!(CountsCell, lent))
    .with(Key::CountsOwnReserved, offset_of!(CountsCell, own_reserved))
    .with(Key::CountsOwnCommitted, offset_of!(CountsCell, own_committed))
    .with(Key::CountsMappedReserved, offset_of!(CountsCell, mapped_reserved))
    .with(Key::CountsMappedCommitted, offset_of!(CountsCell, mapped_committed))
    .with(Key::CountsExternal, offset_of!(CountsCell, external))
}
