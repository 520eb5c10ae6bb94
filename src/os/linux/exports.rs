//! Finds a function in the C library's own table of symbols.
//!
//! `dlsym` would need a handle from `dlopen`, which allocates, and both change what `dlerror` says.

#![allow(unsafe_code)]

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym};
use std::ffi::{CStr, c_void};

const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const STT_FUNC: u8 = 2;

/// It takes the loader's lock.
pub(super) fn of_c_library(name: &CStr) -> Option<*mut c_void> {
    if cfg!(target_feature = "crt-static") {
        return None;
    }
    let hash = name
        .to_bytes()
        .iter()
        .fold(5381u32, |hash, byte| hash.wrapping_mul(33).wrapping_add((*byte).into()));
    // SAFETY: `Dl_info` is plain data. The C library stays loaded, its first page has its headers, and
    // the tables that they lead to are those by which the loader has linked this program.
    unsafe {
        let mut library: libc::Dl_info = std::mem::zeroed();
        // No library replaces this function.
        libc::dladdr(libc::__errno_location as *const c_void, &mut library);
        let base = library.dli_fbase;
        let header = base.cast::<Elf64_Ehdr>().as_ref().filter(|it| it.e_type == libc::ET_DYN)?;
        let segments = base.byte_add(header.e_phoff as usize).cast::<Elf64_Phdr>();
        let segments = std::slice::from_raw_parts(segments, header.e_phnum.into());
        let dynamic = segments.iter().find(|it| it.p_type == libc::PT_DYNAMIC)?;
        let entries = base.byte_add(dynamic.p_vaddr as usize).cast::<[usize; 2]>();
        let table = |kind| {
            let mut entries = (0..).map(|index| *entries.add(index)).take_while(|it| it[0] != 0);
            let [_, place] = entries.find(|it| it[0] == kind)?;
            // glibc has added the base to it, and musl has not.
            Some(base.byte_add(place.checked_sub(base.addr()).unwrap_or(place)))
        };
        let (names, symbols) = (table(DT_STRTAB)?, table(DT_SYMTAB)?.cast::<Elf64_Sym>());

        // Four words, a Bloom filter and the buckets come before the chains, each of which ends in an odd word.
        let words = table(DT_GNU_HASH)?.cast::<u32>();
        let [bucket_count, first, filter_len, _] = *words.cast::<[u32; 4]>();
        let buckets = words.add(4 + 2 * filter_len as usize);
        let chains = buckets.add(bucket_count as usize);
        for index in *buckets.add(hash.checked_rem(bucket_count)? as usize).. {
            let (link, symbol) =
                (*chains.add(index.checked_sub(first)? as usize), &*symbols.add(index as usize));
            let is_function = symbol.st_info & 0xf == STT_FUNC && symbol.st_shndx != 0;
            if is_function && CStr::from_ptr(names.byte_add(symbol.st_name as usize).cast()) == name
            {
                return Some(base.byte_add(symbol.st_value as usize));
            }
            if link & 1 == 1 {
                break;
            }
        }
    }
    None
}
