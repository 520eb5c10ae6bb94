use std::ops::Range;

use nmt::vm::{
    Map, Protection, RangeInfo, Region, lookup, map, page_size, ranges, record_commit,
    record_release, record_reserve, record_retag, record_uncommit,
};
use nmt::{Error, Tag};

use crate::{Debug, Display, Plain};

fields! { RangeInfo { start: usize, len: usize, committed: bool, tag: Tag } }
implements!(RangeInfo: Plain + Clone + Debug + PartialEq + Eq);
const _: fn(usize) -> Option<RangeInfo> = lookup;
const _: fn() -> Vec<RangeInfo> = ranges;

variants! { Protection { None, Read, ReadWrite, ReadExecute, ReadWriteExecute } }
implements!(Protection: Plain + Clone + Copy + Debug + PartialEq + Eq);

implements!(Map: Plain + Clone + Debug + Display);
const _: fn() -> Map = map;
const _: fn(usize, usize) -> Result<(), Error> = record_commit;
const _: fn(usize, usize) -> Result<(), Error> = record_release;
const _: fn(usize, usize, &Tag) -> Result<(), Error> = record_reserve;
const _: fn(usize, usize, &Tag) -> Result<(), Error> = record_retag;
const _: fn(usize, usize) -> Result<(), Error> = record_uncommit;

const _: fn(usize, &Tag) -> Result<Region, Error> = Region::reserve;
const _: fn(usize, usize, &Tag) -> Result<Region, Error> = Region::reserve_aligned;
const _: fn(&Region, Range<usize>) -> Result<(), Error> = Region::commit;
const _: fn(&mut Region, Range<usize>) -> Result<(), Error> = Region::uncommit;
const _: unsafe fn(&Region, Range<usize>) -> Result<(), Error> = Region::discard;
const _: fn(&Region, Range<usize>, &Tag) -> Result<(), Error> = Region::retag;
const _: fn(&Region, Range<usize>, Protection) -> Result<(), Error> = Region::protect;
const _: fn(&mut Region, usize) -> Result<Region, Error> = Region::split_off;
const _: fn(&Region) -> *mut u8 = Region::as_ptr;
const _: fn(&Region) -> usize = Region::len;
implements!(Region: Plain + Debug);
const _: fn() -> usize = page_size;
