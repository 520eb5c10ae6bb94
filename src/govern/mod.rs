//! Acting on limits: ending futures at a hard one, and calling reclaimers before that.
//!
//! Nothing here runs, and no thread exists, until a program limits a future or registers a reclaimer.

mod future_ext;
mod limited;
mod reclaim;
mod table;
mod tree;
mod worker;

pub use future_ext::FutureExt;
pub use limited::Limited;
pub use reclaim::{Reclaimer, reclaiming};
pub(crate) use table::AT_FORK;
