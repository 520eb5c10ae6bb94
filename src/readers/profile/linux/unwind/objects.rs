//! Finds the unwind tables of the executable or library that holds an address, without a lock.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::{mem, ptr, slice};

use gimli::{BaseAddresses, EhFrameHdr, NativeEndian, Pointer};
use libc::{Elf64_Ehdr, Elf64_Phdr};

use crate::readers::resident::for_each_loaded;

/// A loaded ELF object. The tables are borrowed from its own mapping.
pub(super) struct Object<'m> {
    pub addresses: Range<usize>,
    pub eh_frame_hdr: &'m [u8],
    /// Runs on to the end of its segment, since no loaded header gives its length.
    pub eh_frame: &'m [u8],
}

impl<'m> Object<'m> {
    /// # Safety
    /// `headers` must be those of an object that is loaded at `bias` for all of `'m`.
    unsafe fn new(bias: usize, headers: &[Elf64_Phdr]) -> Option<Object<'m>> {
        let span = |header: &Elf64_Phdr| {
            let start = bias.wrapping_add(header.p_vaddr as usize);
            start..start.wrapping_add(header.p_memsz as usize)
        };
        let segments = || headers.iter().filter(|h| h.p_type == libc::PT_LOAD);
        let rest_of_segment = |start: usize| {
            let readable = segments().filter(|header| header.p_flags & libc::PF_R != 0);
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
        Some(Object {
            addresses: span(segments().next()?).start..span(segments().next_back()?).end,
            eh_frame_hdr,
            eh_frame: rest_of_segment(eh_frame as usize)?,
        })
    }

    /// Whether this is the object that nmt is linked into.
    pub(super) fn is_ours(&self) -> bool {
        self.addresses.contains(&(Objects::discover as fn() -> Objects as usize))
    }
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

pub(super) struct Objects {
    lasting: Vec<Object<'static>>,
    find_object: Option<FindObject>,
}

impl Objects {
    pub(super) fn discover() -> Objects {
        // SAFETY: the name is terminated. The result is null, or a function of this type.
        let find_object = unsafe {
            let symbol = libc::dlsym(libc::RTLD_DEFAULT, c"_dl_find_object".as_ptr());
            mem::transmute::<*mut c_void, Option<FindObject>>(symbol)
        };
        Objects { lasting: lasting_objects(), find_object }
    }

    pub(super) fn lasting(&self) -> &[Object<'static>] {
        &self.lasting
    }

    pub(super) fn lasting_at(&self, pc: usize) -> Option<&Object<'static>> {
        self.lasting.iter().find(|object| object.addresses.contains(&pc))
    }

    /// Whether the loader has an object at `pc` just now.
    pub(super) fn is_loaded(&self, pc: usize) -> bool {
        self.find(pc).is_some()
    }

    /// Calls `f` on the object that holds `pc`.
    ///
    /// # Safety
    /// This thread is going to return to `pc`.
    pub(super) unsafe fn with_object<R>(
        &self,
        pc: usize,
        f: impl FnOnce(&Object) -> R,
    ) -> Option<R> {
        if let Some(object) = self.lasting_at(pc) {
            return Some(f(object));
        }
        let found = self.find(pc)?;
        // SAFETY: a program cannot unload a library that one of its threads has yet to return into.
        let object = unsafe { Object::new(*found.link_map, program_headers(found.map_start)?)? };
        Some(f(&object))
    }

    fn find(&self, pc: usize) -> Option<Found> {
        let find_object = self.find_object?;
        let mut found = mem::MaybeUninit::<Found>::zeroed();
        // SAFETY: the function accepts any address, and zeroes are a valid `Found`.
        unsafe { (find_object(pc, found.as_mut_ptr()) == 0).then(|| found.assume_init()) }
    }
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

/// The objects that stay loaded for as long as this code does.
fn lasting_objects() -> Vec<Object<'static>> {
    // The loader lists the program first, and whatever `dlopen` added after everything that was
    // loaded at start-up, which includes the loader.
    // SAFETY: no preconditions.
    let loader = unsafe { libc::getauxval(libc::AT_BASE) } as usize;
    let mut biases = Vec::new();
    for_each_loaded(&mut |bias, _| biases.push(bias));
    let last_initial = biases.iter().position(|&bias| bias == loader).unwrap_or(0);

    let (mut position, mut lasting) = (0, Vec::new());
    for_each_loaded(&mut |bias, headers| {
        // SAFETY: the loader's lock keeps the object loaded during this call, and only an object
        // that is never unloaded is kept beyond it.
        let object = unsafe { Object::new(bias, headers) };
        // musl's `dlclose` unloads nothing.
        let stays = position <= last_initial || cfg!(target_env = "musl");
        lasting.extend(object.filter(|object| stays || object.is_ours()));
        position += 1;
    });
    lasting
}
