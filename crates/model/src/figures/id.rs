//! The number that says whose a block, span or range is.

/// What blocks, spans and ranges carry to say whose they are.
///
/// Lasting tags have small ids, for ever. A transient tag keeps its id after it has closed, until
/// nothing carries it. The top bit is never used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct TagId(u32);

impl TagId {
    /// The id that no tag has, for a word that has no room for an `Option`.
    pub const NONE: TagId = TagId(0);
    pub const UNTAGGED: TagId = TagId(1);
    pub const OVERFLOW: TagId = TagId(2);
    pub const NMT: TagId = TagId(3);
    pub const HEAP: TagId = TagId(4);
    pub const METADATA: TagId = TagId(5);
    pub const READERS: TagId = TagId(6);
    pub const FIRST_USER: u32 = 7;
    pub const FIRST_TRANSIENT: u32 = 1 << 16;

    #[inline(always)]
    pub const fn from_bits(bits: u32) -> TagId {
        TagId(bits)
    }

    #[inline(always)]
    pub const fn bits(self) -> u32 {
        self.0
    }

    #[inline(always)]
    pub const fn is_transient(self) -> bool {
        self.0 >= TagId::FIRST_TRANSIENT
    }

    /// Whether it is in the `nmt` subtree.
    #[inline]
    pub const fn is_nmt(self) -> bool {
        self.0 >= TagId::NMT.0 && self.0 < TagId::FIRST_USER
    }

    /// The name of a built-in tag, which a NUL follows in memory. For any other id it is empty.
    pub fn builtin_name(self) -> &'static str {
        let name = NAMES.get(self.0 as usize).unwrap_or(&NAMES[0]);
        &name[..name.len() - 1]
    }
}

/// The built-in tags' names by id, each with the NUL that probes need.
const NAMES: [&str; TagId::FIRST_USER as usize] = [
    "\0",
    "untagged\0",
    "untagged/overflow\0",
    "nmt\0",
    "nmt/heap\0",
    "nmt/metadata\0",
    "nmt/readers\0",
];
