//! The names of a profile, and whose code a stack's memory counts for.
//!
//! | Part | Its job |
//! |---|---|
//! | `frame`, `path` | demangle a name, and take it apart |
//! | `named` | the names of one profile |
//! | `blame` | chooses a stack's function, and its crate or library |
//! | `origin` | tells the program's own frames from the others |

mod blame;
mod frame;
mod named;
mod origin;
mod path;

pub use frame::Frame;
pub use named::{Call, Found, Symbols};
pub use origin::{Origin, Placed};
