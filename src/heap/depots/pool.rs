//! A pool lists the spans of one tenant that have free blocks, by depot and class.

use crate::heap::spans::{ByClass, Class, Lifetime, PerClass, Tenant};
use crate::os;
use crate::tracker::{Branch, TagId, space, zeroable};

pub(super) const DEPOTS: usize = 16;

/// One depot's part of a pool. It changes under that depot's lock.
#[repr(align(64))]
pub(super) struct Shelves {
    /// Blocks are taken from the first span. A span that gets its first free block comes last, so that
    /// it can gather more.
    pub resident: PerClass<ByClass>,
    /// Spans that have had pages purged, which are the last choice.
    pub purged: PerClass<ByClass>,
}

pub(super) struct Pool(pub [Shelves; DEPOTS]);

zeroable!(Shelves { resident, purged });
zeroable!(Pool { 0 });

/// Those of the lasting and the transient tags that share spans, and that of `untagged`.
static FIXED: [Pool; 3] = [const {
    const fn lists() -> PerClass<ByClass> {
        PerClass([const { ByClass::new() }; Class::COUNT])
    }
    Pool([const { Shelves { resident: lists(), purged: lists() } }; DEPOTS])
}; 3];

/// By tag. A pool stays for ever, as its tag does.
static DEDICATED: Branch<Branch<Pool>> = Branch::new();

/// Lets `tag` have dedicated spans. Returns false if there is no metadata for that.
pub(crate) fn prepare(tag: TagId) -> bool {
    let index = tag.bits() as usize;
    let make = || space::get_or_make(space::get_or_make(DEDICATED.link(index >> 8))?.link(index));
    tag == TagId::UNTAGGED || make().is_some()
}

impl Pool {
    #[inline]
    pub(super) fn of(tenant: Tenant) -> &'static Pool {
        let index = match tenant {
            Tenant::Shared(Lifetime::Lasting) => return &FIXED[0],
            Tenant::Shared(Lifetime::Transient) => return &FIXED[1],
            Tenant::Tag(TagId::UNTAGGED) => return &FIXED[2],
            Tenant::Tag(tag) => tag.bits() as usize,
        };
        let found = DEDICATED.get(index >> 8).and_then(|branch| branch.get(index));
        found
            .unwrap_or_else(|| os::die(format_args!("internal error: a tag has spans but no pool")))
    }
}
