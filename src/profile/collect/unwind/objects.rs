//! Finds the unwind tables of the executable or library that holds an address, without a lock.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::{mem, ptr, slice};

use gimli::{BaseAddresses, EhFrameHdr, NativeEndian, Pointer};
use libc::{Elf64_Ehdr, Elf64_Phdr};

use crate::resident::loader::for_each_loaded;

/// A loaded ELF object. The tables are borrowed from its own mapping.
pub(super) struct Object<'m> {
    pub eh_frame_hdr: &'m [u8],
    /// Runs on to the end of its segment, since no loaded header gives its length.
    pub eh_frame: &'m [u8],
}

impl<'m> Object<'m> {
    /// # Safety
    /// `headers` must be those of an object that is loaded at `bias` for all of `'m`.
    unsafe fn new(bias: usize, headers: &[Elf64_Phdr]) -> Option<Object<'m>> {
        let span = |header| span(bias, header);
        let rest_of_segment = |start: usize| {
            let readable = segments(headers).filter(|header| header.p_flags & libc::PF_R != 0);
            let segment = readable.map(span).find(|span| span.contains(&start))?;
            // SAFETY: the bytes are within a readable segment, which the caller keeps loaded.
            // Parsing stays within the tables, to which nothing writes.
            Some(unsafe {
                slice::from_raw_parts(ptr::with_exposed_provenance(start), segment.end - start)
            })
        };

        let index = span(headers.iter().find(|h| h.p_type == libc::PT_GNU_EH_FRAME)?);
        let eh_frame_hdr: &[u8] = rest_of_segment(index.start)?.get(..index.len())?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(index.start as u64);
        let parsed = EhFrameHdr::new(eh_frame_hdr, NativeEndian).parse(&bases, 8).ok()?;
        let Pointer::Direct(eh_frame) = parsed.eh_frame_ptr() else {
            return None;
        };
        Some(Object { eh_frame_hdr, eh_frame: rest_of_segment(eh_frame as usize)? })
    }
}

fn span(bias: usize, header: &Elf64_Phdr) -> Range<usize> {
    let start = bias.wrapping_add(header.p_vaddr as usize);
    start..start.wrapping_add(header.p_memsz as usize)
}

fn segments(headers: &[Elf64_Phdr]) -> impl DoubleEndedIterator<Item = &Elf64_Phdr> {
    headers.iter().filter(|header| header.p_type == libc::PT_LOAD)
}

/// glibc's `struct dl_find_object`, as it is on 64-bit systems.
#[repr(C)]
struct Found {
    flags: u64,
    map_start: *const Elf64_Ehdr,
    map_end: *const u8,
    /// A `struct link_map`, whose first field is the load bias.
    link_map: *const usize,
    eh_frame_hdr: *const u8,
    reserved: [u64; 7],
}

/// `_dl_find_object`, which glibc has from 2.35 on. It takes no lock.
type FindObject = unsafe extern "C" fn(usize, *mut Found) -> c_int;

/// An object that stays loaded for as long as this code does. Its tables are not touched until a
/// walk needs them, so that a program that is never profiled does not have them in memory.
pub(in crate::profile::collect) struct Lasting {
    pub addresses: Range<usize>,
    pub bias: usize,
    pub is_loader: bool,
    headers: &'static [Elf64_Phdr],
}

impl Lasting {
    pub(super) fn object(&self) -> Option<Object<'static>> {
        // SAFETY: only `discover` makes one, from the loader's word on an object that stays.
        unsafe { Object::new(self.bias, self.headers) }
    }

    /// Whether this is the object that nmt is linked into.
    pub fn is_ours(&self) -> bool {
        self.addresses.contains(&(discover as fn() as usize))
    }
}

/// Filled from the front, and the program is first. Those that do not fit count as opened later.
static LASTING: [OnceLock<Lasting>; 64] = [const { OnceLock::new() }; 64];
/// Null or a [`FindObject`]. It leads to code that was there before, so its accesses are relaxed.
static FIND_OBJECT: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

pub(in crate::profile::collect) fn lasting() -> impl Iterator<Item = &'static Lasting> {
    LASTING.iter().map_while(OnceLock::get)
}

pub(in crate::profile::collect) fn lasting_at(pc: usize) -> Option<&'static Lasting> {
    lasting().find(|object| object.addresses.contains(&pc))
}

/// Calls `f` on the library that holds `pc`, if the loader can say which that is.
///
/// # Safety
/// This thread is going to return to `pc`.
pub(super) unsafe fn with_opened<R>(pc: usize, f: impl FnOnce(&Object) -> R) -> Option<R> {
    // SAFETY: `discover` stores null, or a function of this type.
    let find_object =
        unsafe { mem::transmute::<*mut c_void, Option<FindObject>>(FIND_OBJECT.load(Relaxed)) }?;
    let mut found = mem::MaybeUninit::<Found>::zeroed();
    // SAFETY: the function accepts any address, and zeroes are a valid `Found`.
    let found = unsafe { (find_object(pc, found.as_mut_ptr()) == 0).then(|| found.assume_init()) }?;
    // SAFETY: a program cannot unload a library that one of its threads has yet to return into.
    let object = unsafe { Object::new(*found.link_map, program_headers(found.map_start)?)? };
    Some(f(&object))
}

/// The program headers, if the object starts with them as linkers arrange.
///
/// # Safety
/// `start` must be the first page of an object that is loaded for all of `'m`.
unsafe fn program_headers<'m>(start: *const Elf64_Ehdr) -> Option<&'m [Elf64_Phdr]> {
    // SAFETY: the caller vouches for the page.
    let header = unsafe { &*start };
    let (offset, count) = (header.e_phoff as usize, usize::from(header.e_phnum));
    let usual = header.e_ident.starts_with(b"\x7fELF")
        && offset.is_multiple_of(align_of::<Elf64_Phdr>())
        && offset.saturating_add(count * size_of::<Elf64_Phdr>()) <= 4096;
    // SAFETY: just checked to be aligned and within the same page.
    usual.then(|| unsafe { slice::from_raw_parts(start.byte_add(offset).cast(), count) })
}

/// Adds the lasting objects that are not known yet. It takes the loader's lock, so it must not run
/// inside the allocator.
pub(in crate::profile::collect) fn discover() {
    if lasting().next().is_none() {
        // SAFETY: the name is terminated.
        unsafe {
            let symbol = libc::dlsym(libc::RTLD_DEFAULT, c"_dl_find_object".as_ptr());
            if symbol.is_null() {
                // The program's next `dlerror` must not be about this.
                libc::dlerror();
            }
            FIND_OBJECT.store(symbol, Relaxed);
        }
    }
    // The loader lists the program first, and whatever `dlopen` added after everything that was
    // loaded at start-up, which includes the loader.
    // SAFETY: no preconditions.
    let loader = unsafe { libc::getauxval(libc::AT_BASE) } as usize;
    let (mut positions, mut loader_position) = (0.., None);
    for_each_loaded(&mut |bias, _| {
        loader_position = loader_position.or(positions.next().filter(|_| bias == loader));
    });

    let mut positions = 0..;
    for_each_loaded(&mut |bias, headers| {
        // musl's `dlclose` unloads nothing.
        let stays = positions.next() <= loader_position.or(Some(0)) || cfg!(target_env = "musl");
        let (Some(first), Some(last)) = (segments(headers).next(), segments(headers).next_back())
        else {
            return;
        };
        let addresses = span(bias, first).start..span(bias, last).end;
        let is_ours = addresses.contains(&(discover as fn() as usize));
        // The listing holds a lock, so no other thread fills a place or forks meanwhile.
        if (stays || is_ours)
            && lasting_at(addresses.start).is_none()
            && let Some(place) = LASTING.get(lasting().count())
        {
            // SAFETY: the headers last as long as their object, which outlasts this code.
            let headers = unsafe { slice::from_raw_parts(headers.as_ptr(), headers.len()) };
            _ = place.set(Lasting {
                addresses,
                bias,
                is_loader: loader != 0 && bias == loader,
                headers,
            });
        }
    });
}
