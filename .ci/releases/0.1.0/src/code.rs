use std::{path::Path, sync::Arc};

use nmt::Error;
use nmt::code::{CodeInfo, Kind, PerfMap, add, lookup, relocate, remove};

use crate::{Debug, Hash, Plain};

variants! { Kind { Function, Stub, Builtin, Bytecode } }
implements!(Kind: Plain + Clone + Copy + Debug + PartialEq + Eq + Hash);

const _: fn() -> Result<PerfMap, Error> = PerfMap::start;
const _: fn(&PerfMap) -> &Path = PerfMap::path;
const _: fn(&PerfMap) -> Result<(), Error> = PerfMap::flush;
implements!(PerfMap: Send + Sync + Unpin + Debug);

fields! { CodeInfo { start: usize, len: usize, name: Arc<str>, kind: Kind } }
implements!(CodeInfo: Plain + Clone + Debug + PartialEq + Eq);
const _: fn(usize, usize, &str, Kind) -> Result<(), Error> = add;
const _: fn(usize, usize) -> Result<(), Error> = relocate;
const _: fn(usize) -> Result<(), Error> = remove;
const _: fn(usize) -> Option<CodeInfo> = lookup;

fn generic(path: impl AsRef<Path>) -> Result<PerfMap, Error> {
    PerfMap::start_at(path)
}
