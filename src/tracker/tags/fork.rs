//! The locks that `fork` takes after the space lock: the stripes, and the leaves over metadata.

use crate::os::ForkLock;
use crate::tracker::cells::text;
use crate::tracker::nodes::{slots, stripe};
use crate::tracker::space::slab;

pub(crate) fn locks() -> impl Iterator<Item = &'static dyn ForkLock> {
    stripe::all_locks().chain([&slots::FREE as _, &text::SPARE as _]).chain(slab::all_locks())
}
