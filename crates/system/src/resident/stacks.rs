//! Finds the stacks of threads, without signalling or stopping any.
//!
//! To the kernel, only the main thread's stack is more than anonymous memory. But glibc puts each
//! other thread's descriptor at the top of its stack, tells the kernel an address within that
//! descriptor, and notes in it where the stack begins and ends. Failing that, a stack is the
//! memory above a guard that holds the descriptor or the stack pointer.
//!
//! musl's descriptors are in the same place and note the same, but the kernel is not told of them.
//! They form a ring, which is followed from the calling thread's.
//!
//! A guard is an inaccessible mapping, or, from glibc 2.42 on, pages that are marked with
//! `MADV_GUARD_INSTALL`. Those split no mapping, so one mapping may hold many stacks.

use std::ffi::c_int;
use std::io::Error;
use std::ops::Range;

use nmt_model::resident::Owner;
use nmt_model::resident::claims::{Claimant, Claims};
use nmt_model::resident::smaps::Mapping;

use super::libc_calls;
use super::page_reader::PageReader;
use crate::held::Held;
use crate::procfs::{self, Process};

/// More than the size of glibc's thread descriptor.
const DESCRIPTOR: usize = 4096;
/// On some architectures static thread-local storage lies above the descriptor.
const MOST_ABOVE_DESCRIPTOR: usize = 1 << 20;
const SMALLEST_STACK: usize = 16 << 10;
/// Looking for marked guards costs time for absent pages too, so it stops after this much without one.
const LARGEST_STACK: usize = 1 << 30;

/// Unclaimed anonymous memory directly above a guard.
struct Guarded {
    range: Range<usize>,
    /// Where the guard begins, if it is marked pages.
    marked_from: Option<usize>,
}

/// Claims every stack that can be found, and returns the number of threads.
pub(super) fn claim(
    process: Process,
    claims: &mut Claims,
    mappings: &[Mapping],
    pages: &mut PageReader,
) -> Result<usize, Error> {
    let threads = thread_ids(process)?;
    let stacks = Claimant::Other(Owner::ThreadStacks);
    let mut unknown = Vec::new();
    for &thread in &threads {
        let descriptor = libc_calls::robust_list(thread);
        match descriptor.and_then(|descriptor| bounds_in_descriptor(descriptor, pages)) {
            Some(stack) => claims.claim(stack, stacks),
            None => unknown.push((thread, descriptor)),
        }
    }
    if cfg!(target_env = "musl") && process == Process::Own {
        for descriptor in ring_of_descriptors(threads.len(), pages) {
            if let Some(stack) = bounds_in_descriptor(descriptor, pages) {
                claims.claim(stack, stacks);
            }
        }
    }
    let guarded = guarded(claims, mappings, pages);
    for (thread, descriptor) in unknown {
        if let Some(stack) = estimate(process, thread, descriptor, &guarded, pages.size()) {
            claims.claim(stack, stacks);
        }
    }
    // The stack of a thread that has ended stays until it is joined, and then in glibc's cache.
    for stack in guarded.iter().filter_map(|guarded| stack_left_in(guarded, pages)) {
        claims.claim(stack, stacks);
    }
    Ok(threads.len())
}

fn thread_ids(process: Process) -> Result<Vec<c_int>, Error> {
    let path = &process.threads();
    let ids = Held::numbers_in(path).map_err(|cause| procfs::unreadable(path, cause))?;
    // The main thread stays listed until the process ends.
    let ended = process.main_thread_has_ended().then(|| process.id() as c_int);
    Ok(ids.into_iter().filter(|&id| Some(id) != ended).collect())
}

/// The descriptors of musl's running threads. Each begins with its own address, and its third word
/// leads to a neighbour: the previous one or the next, depending on the architecture.
///
/// A thread that ends meanwhile may cut the walk short, or keep it from coming back to the start.
fn ring_of_descriptors(threads: usize, pages: &mut PageReader) -> Vec<usize> {
    let first = libc_calls::own_descriptor();
    let (mut ring, mut at) = (Vec::new(), first);
    // The words are read one by one, since a page may end between them.
    while ring.len() < threads + threads / 8 + 32
        && pages.peek(at) == Some([at])
        && let Some([neighbour]) = pages.peek(at + 2 * size_of::<usize>())
    {
        ring.push(at);
        at = neighbour;
        if at == first {
            break;
        }
    }
    ring
}

/// The stack of a running thread whose descriptor is unknown, or does not state the stack's bounds.
fn estimate(
    process: Process,
    thread: c_int,
    descriptor: Option<usize>,
    guarded: &[Guarded],
    page_size: usize,
) -> Option<Range<usize>> {
    let around = |address| {
        let above = guarded.get(guarded.partition_point(|it| it.range.end <= address))?;
        above.range.contains(&address).then(|| above.range.clone())
    };
    match descriptor {
        None => around(stack_pointer(process, thread)?),
        // The main thread's descriptor is not on its stack.
        Some(_) if u32::try_from(thread) == Ok(process.id()) => None,
        // What lies above the descriptor's page may be a neighbour that the kernel merged in.
        Some(descriptor) => Some(around(descriptor)?.start..descriptor.next_multiple_of(page_size)),
    }
}

/// The stack above a guard, if a thread has left its descriptor there.
fn stack_left_in(guarded: &Guarded, pages: &mut PageReader) -> Option<Range<usize>> {
    let top = guarded.range.end.checked_sub(DESCRIPTOR)?;
    let Some(guard) = guarded.marked_from else { return bounds_in_descriptor(top, pages) };
    // The descriptor is at the top, unless the kernel has merged other memory in above the stack.
    let places = std::iter::once(top)
        .chain((guarded.range.start..top).step_by(DESCRIPTOR).take(LARGEST_STACK / DESCRIPTOR));
    let mut described = places.filter_map(|place| bounds_in_descriptor(place, pages));
    described.find(|stack| (guard..=guarded.range.start).contains(&stack.start))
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
fn stack_pointer(process: Process, thread: c_int) -> Option<usize> {
    let text = procfs::read(&process.threads().join(format!("{thread}/syscall"))).ok()?;
    let text = str::from_utf8(&text).ok()?;
    let field = text.split_ascii_whitespace().nth_back(1)?;
    usize::from_str_radix(field.strip_prefix("0x")?, 16).ok()
}

/// All that might be a stack and is not claimed yet, by address.
fn guarded(claims: &Claims, mappings: &[Mapping], pages: &mut PageReader) -> Vec<Guarded> {
    let mut found = Vec::new();
    for (index, mapping) in mappings.iter().enumerate() {
        if !mapping.accessible || !mapping.name.is_empty() || mapping.resident == 0 {
            continue;
        }
        let below = mappings[..index].last().filter(|below| !below.accessible);
        for gap in claims.gaps(mapping.range.clone()) {
            let gap = gap.start.next_multiple_of(pages.size())..gap.end - gap.end % pages.size();
            let guards = pages.guards(gap.clone(), LARGEST_STACK);
            let up_to_guard = |index: usize| guards.get(index).map_or(gap.end, |guard| guard.start);
            if below.is_some_and(|below| below.range.end == gap.start) {
                found.push(Guarded { range: gap.start..up_to_guard(0), marked_from: None });
            }
            found.extend(guards.iter().enumerate().map(|(index, guard)| Guarded {
                range: guard.end..up_to_guard(index + 1),
                marked_from: Some(guard.start),
            }));
        }
    }
    found.retain(|guarded| !guarded.range.is_empty());
    found
}
