//! What the binaries that run on nmt share. Each declares the allocator itself, as a program does.

use nmt::Tag;
use workloads::{TAG_COUNT, Tags};

/// The tags of the tagged workloads: four components of four parts each.
pub static TAGS: [Tag; TAG_COUNT] = [
    Tag::new("db/cache"),
    Tag::new("db/index"),
    Tag::new("db/log"),
    Tag::new("db/rows"),
    Tag::new("http/body"),
    Tag::new("http/headers"),
    Tag::new("http/routes"),
    Tag::new("http/tls"),
    Tag::new("jobs/mail"),
    Tag::new("jobs/queue"),
    Tag::new("jobs/retry"),
    Tag::new("jobs/timers"),
    Tag::new("query/join"),
    Tag::new("query/parse"),
    Tag::new("query/plan"),
    Tag::new("query/sort"),
];

/// Switches among [`TAGS`].
#[derive(Default)]
pub struct NmtTags;

impl Tags for NmtTags {
    #[inline]
    fn scope<R>(&mut self, turn: usize, work: impl FnOnce() -> R) -> R {
        TAGS[turn % TAG_COUNT].scope(work)
    }

    #[inline]
    fn transient<R>(&mut self, work: impl FnOnce() -> R) -> R {
        static SERVER: Tag = Tag::new("server");
        SERVER.transient("request").unwrap().scope(work)
    }
}
