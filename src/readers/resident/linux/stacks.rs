//! Finds the stacks of threads, without signalling or stopping any.
//!
//! To the kernel, only the main thread's stack is more than anonymous memory. But glibc puts each
//! other thread's descriptor at the top of its stack, tells the kernel an address within that
//! descriptor, and notes in it where the stack begins and ends. Failing that, a stack is the
//! mapping above a guard that holds the descriptor or the stack pointer.

use std::ffi::c_int;
use std::fs;
use std::ops::Range;
use std::path::Path;

use super::claims::{Claimant, Claims};
use super::libc_calls;
use super::page_reader::PageReader;
use crate::Error;
use crate::readers::procfs;
use crate::readers::resident::Owner;
use crate::readers::resident::parse::smaps::Mapping;

/// More than the size of glibc's thread descriptor.
const DESCRIPTOR: usize = 4096;
/// On some architectures static thread-local storage lies above the descriptor.
const MOST_ABOVE_DESCRIPTOR: usize = 1 << 20;
const SMALLEST_STACK: usize = 16 << 10;

/// Claims every stack that can be found, and returns the number of threads.
pub(super) fn claim(
    claims: &mut Claims,
    mappings: &[Mapping],
    pages: &mut PageReader,
) -> Result<usize, Error> {
    let threads = thread_ids()?;
    for &thread in &threads {
        if let Some(stack) = stack_of(thread, mappings, pages) {
            claims.claim(stack, Claimant::Other(Owner::ThreadStacks));
        }
    }
    // The stack of a thread that has ended stays until it is joined, and then in glibc's cache.
    for stack in mappings.windows(2).filter_map(guarded) {
        let top = stack.end - DESCRIPTOR;
        if !claims.gaps(top..stack.end).is_empty()
            && let Some(stack) = bounds_in_descriptor(top, pages)
        {
            claims.claim(stack, Claimant::Other(Owner::ThreadStacks));
        }
    }
    Ok(threads.len())
}

fn thread_ids() -> Result<Vec<c_int>, Error> {
    let path = Path::new("/proc/self/task");
    let entries = fs::read_dir(path).map_err(|cause| procfs::unreadable(path, cause))?;
    let ids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    // The main thread stays listed until the process ends.
    let ended = procfs::main_thread_has_ended(Path::new("/")).then(|| std::process::id() as c_int);
    Ok(ids.filter(|&id| Some(id) != ended).collect())
}

fn stack_of(thread: c_int, mappings: &[Mapping], pages: &mut PageReader) -> Option<Range<usize>> {
    let Some(descriptor) = libc_calls::robust_list(thread) else {
        return guarded_around(stack_pointer(thread)?, mappings);
    };
    bounds_in_descriptor(descriptor, pages).or_else(|| {
        // The main thread's descriptor is not on its stack.
        let is_main = u32::try_from(thread) == Ok(std::process::id());
        let stack = guarded_around(descriptor, mappings).filter(|_| !is_main)?;
        // What lies above the descriptor's page may be a neighbour that the kernel merged in.
        Some(stack.start..descriptor.next_multiple_of(pages.size()))
    })
}

/// Searches the descriptor, from `address` on, for the start of a stack followed by its size.
///
/// Their offset differs between versions of glibc. They are recognised by describing a block that
/// begins on a page and has this very descriptor at its top.
fn bounds_in_descriptor(address: usize, pages: &mut PageReader) -> Option<Range<usize>> {
    const WORD: usize = size_of::<usize>();
    let mut words = [0; DESCRIPTOR / WORD];
    let in_page = (pages.size() - address % pages.size()).min(DESCRIPTOR) / WORD;
    let (head, tail) = words.split_at_mut(in_page);
    pages.peek_into(address, head)?;
    // The descriptor may run on into the next page. If there is none, the words stay zero.
    let _ = pages.peek_into(address + in_page * WORD, tail);
    words.windows(2).find_map(|pair| {
        let (start, size) = (pair[0], pair[1]);
        let above = start.checked_add(size)?.checked_sub(address)?;
        let fits = start % pages.size() == 0
            && start < address
            && (SMALLEST_STACK..start).contains(&size)
            && (1..=MOST_ABOVE_DESCRIPTOR).contains(&above);
        fits.then(|| start..start + size)
    })
}

/// The kernel shows the stack pointer of a thread that is blocked, as the last field but one.
fn stack_pointer(thread: c_int) -> Option<usize> {
    let text = fs::read_to_string(format!("/proc/self/task/{thread}/syscall")).ok()?;
    let field = text.split_ascii_whitespace().nth_back(1)?;
    usize::from_str_radix(field.strip_prefix("0x")?, 16).ok()
}

fn guarded_around(address: usize, mappings: &[Mapping]) -> Option<Range<usize>> {
    let index = mappings.partition_point(|mapping| mapping.range.end <= address);
    guarded(mappings.get(index.checked_sub(1)?..=index)?).filter(|stack| stack.contains(&address))
}

/// The second of two mappings, if it is anonymous memory directly above a guard.
fn guarded(pair: &[Mapping]) -> Option<Range<usize>> {
    let [guard, stack] = pair else { return None };
    let is_guard = !guard.accessible && guard.range.end == stack.range.start;
    (is_guard && stack.accessible && stack.name.is_empty()).then(|| stack.range.clone())
}
