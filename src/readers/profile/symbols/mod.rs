//! Turns addresses into names, and says whose code a stack's memory counts for.
//!
//! | Part | Its job |
//! |---|---|
//! | `frame`, `path` | demangle a name, and take it apart |
//! | `bytes`, `open`, `elf` | read a file that may be anything |
//! | `search` | finds the files that belong to a mapping |
//! | `table`, `dwarf`, `binary` | name an address from a symbol table, from debug information, and from both |
//! | `named` | the names of one profile |
//! | `namer` | makes those, and remembers what it has read |
//! | `blame` | chooses a stack's function, and its crate or library |
//! | `origin` | tells the program's own frames from the others |

#![cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only the command names others"))]

mod binary;
mod blame;
mod bytes;
mod dwarf;
mod elf;
mod frame;
mod named;
mod namer;
mod open;
mod origin;
mod path;
mod search;
mod table;

pub(crate) use binary::Found;
pub(crate) use frame::Frame;
pub(crate) use named::{Call, Symbols};
pub(crate) use namer::Namer;
#[cfg(feature = "cli")]
pub(crate) use origin::{Origin, Placed};
pub(crate) use search::Search;
