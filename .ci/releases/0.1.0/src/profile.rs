use nmt::Error;
use nmt::profile::{folded, pprof, pprof_allocs, start, stop};

const _: fn(usize) -> Result<(), Error> = start;
const _: fn() = stop;
const _: fn() -> Result<Vec<u8>, Error> = pprof;
const _: fn() -> Result<Vec<u8>, Error> = pprof_allocs;
const _: fn() -> Result<String, Error> = folded;
