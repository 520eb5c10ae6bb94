//! `nmt::resident()`. Each test has a process to itself.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::hint::black_box;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Barrier};
use std::thread;

use nmt::resident::{Owner, Resident};
use nmt::vm;
use tempfile::TempDir;

use crate::common::process::keep_files_resident;
use crate::support::{Foreign, MIB, alone, kernel_figure, pages, tag, touch, touched_region};

fn measure() -> Resident {
    let resident = nmt::resident().unwrap();
    println!("{resident}\n");
    resident
}

#[track_caller]
fn assert_within_2_percent(actual: u64, expected: usize) {
    assert!(
        actual.abs_diff(expected as u64) <= expected as u64 / 50,
        "{actual} is not about {expected}"
    );
}

fn mapped_file(path: &Path, len: usize) -> Foreign {
    let file = File::create_new(path).unwrap();
    file.set_len(len as u64).unwrap();
    let mapping = Foreign::map(len, libc::MAP_SHARED, file.as_raw_fd());
    keep_files_resident();
    mapping.read(0..len);
    mapping
}

/// Leaks touched blocks of `size` from the C library, `total` bytes in all.
fn malloc(total: usize, size: usize) {
    for _ in 0..total / size {
        let block = crate::common::c_library_block(size);
        assert!(!block.is_null());
        // SAFETY: the block has `size` bytes.
        unsafe { touch(block.cast(), size) };
    }
}

/// Starts threads that each touch 10 MiB of stack and stay for good. The first never blocks.
fn deep_threads(count: usize) {
    let ready = Arc::new(Barrier::new(count + 1));
    for index in 0..count {
        let ready = Arc::clone(&ready);
        let body = move || {
            let mut frame = [1_u8; 10 * MIB];
            black_box(&mut frame);
            ready.wait();
            loop {
                if index == 0 { thread::yield_now() } else { thread::park() }
            }
        };
        thread::Builder::new().stack_size(32 * MIB).spawn(body).unwrap();
    }
    ready.wait();
}

#[test]
fn a_hundred_mib_of_each_kind_lands_in_its_row() {
    alone(|| {
        const EACH: usize = 100 * MIB;
        let folder = TempDir::new().unwrap();
        let before = nmt::resident().unwrap();

        let _vec = black_box(tag("six/vec").scope(|| vec![1_u8; EACH]));
        let _region = touched_region(EACH, &tag("six/region"));
        let file = mapped_file(&folder.path().join("table"), EACH);
        vm::record_reserve(file.address(), EACH, &tag("six/file")).unwrap();
        malloc(EACH, EACH);
        deep_threads(10);
        let unrecorded = Foreign::anonymous(EACH);
        unrecorded.write(0..EACH);

        // Any allocation may bring in a huge page, so the kernel is asked just before and just after.
        let kernel_rss = || kernel_figure("/proc/self/smaps_rollup", "Rss:");
        let (earlier, after, kernel) = (kernel_rss(), nmt::resident().unwrap(), kernel_rss());
        println!("{after}");
        for name in ["six/vec", "six/region", "six/file"] {
            assert_within_2_percent(after.tag(name).unwrap(), EACH);
        }
        assert_within_2_percent(after.tag("six").unwrap(), 3 * EACH);
        assert_eq!((after.tag("si"), after.tag("six/"), after.tag("")), (None, None, None));
        for owner in [Owner::CHeap, Owner::ThreadStacks, Owner::Unexplained] {
            assert_within_2_percent(after.bytes(owner), EACH);
        }
        assert_eq!(after.threads(), before.threads() + 10);
        assert!(before.unexplained_bytes() < 256 << 10, "{before}");

        let largest = &after.rows().last().unwrap().largest[0];
        assert!((largest.start..largest.start + largest.len).contains(&unrecorded.address()));
        let near = |figure: u64| after.rss_bytes().abs_diff(figure) < MIB as u64;
        assert!(near(earlier) || near(kernel), "the kernel says {earlier}, then {kernel}");
        assert_within_2_percent(nmt::resident::rss_bytes().unwrap(), kernel as usize);
    });
}

#[test]
fn the_c_heap_is_found_in_thread_arenas_and_between_unrecorded_mappings() {
    alone(|| {
        // More than one of glibc's 64 MiB heaps holds.
        thread::spawn(|| malloc(80 * MIB, 2028)).join().unwrap();
        let mut neighbours = Vec::new();
        for _ in 0..10 {
            malloc(2 * MIB, 2 * MIB);
            // The same flags as malloc's, so that the kernel merges the two.
            let len = 3 * MIB + vm::page_size();
            // SAFETY: the kernel chooses an address that is not in use.
            let start = unsafe {
                libc::mmap(
                    std::ptr::null_mut(),
                    len,
                    3,
                    libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
                    -1,
                    0,
                )
            };
            assert_ne!(start, libc::MAP_FAILED);
            // SAFETY: the mapping has `len` writable bytes.
            unsafe { touch(start.cast(), len) };
            neighbours.push(len);
        }
        let resident = measure();
        assert_within_2_percent(resident.bytes(Owner::CHeap), 100 * MIB);
        assert_within_2_percent(resident.unexplained_bytes(), neighbours.iter().sum());
    });
}

#[test]
fn owners_within_one_mapping_get_exactly_their_own_pages() {
    alone(|| {
        let page = vm::page_size();
        let mapping = Foreign::anonymous(300 * page);
        let record = |range: std::ops::Range<usize>, name| {
            vm::record_reserve(mapping.address() + range.start, range.len(), &tag(name)).unwrap();
        };
        record(pages(0..100), "merged/written");
        record(pages(100..200), "merged/only read");
        record(200 * page..200 * page + 1000, "merged/part of a page");
        mapping.write(pages(30..100));
        mapping.read(pages(100..200));
        mapping.write(pages(200..300));

        let resident = measure();
        assert_eq!(resident.tag("merged/written"), Some(70 * page as u64));
        assert_eq!(resident.tag("merged/only read"), Some(0));
        assert_eq!(resident.tag("merged/part of a page"), Some(1000));
    });
}

#[test]
fn a_vast_mapping_with_little_in_it_is_divided_exactly_while_a_part_of_it_changes() {
    alone(|| {
        const GIB: usize = 1 << 30;
        const RESTLESS: usize = 16 * MIB;
        let mapping = Foreign::anonymous(64 * GIB);
        let owners = [
            ("vast/a", RESTLESS..RESTLESS + MIB, 1),
            ("vast/b", RESTLESS + MIB..2 * GIB, 2),
            ("vast/c", 2 * GIB..64 * GIB - 100, 3),
        ];
        for (name, range, touched) in owners.clone() {
            vm::record_reserve(mapping.address() + range.start, range.len(), &tag(name)).unwrap();
            let start = range.start + (range.len() - touched * MIB) / (2 * MIB) * MIB;
            mapping.write(start..start + touched * MIB);
        }
        thread::scope(|scope| {
            let reader = scope.spawn(|| {
                for resident in (0..10).map(|_| measure()) {
                    for (name, _, touched) in &owners {
                        assert_eq!(resident.tag(name), Some((touched * MIB) as u64));
                    }
                }
            });
            while !reader.is_finished() {
                mapping.write(0..RESTLESS);
                // SAFETY: those pages are the mapping's, and nothing refers to their contents.
                unsafe { libc::madvise(mapping.address() as _, RESTLESS, libc::MADV_DONTNEED) };
            }
        });
    });
}

#[test]
fn rows_show_pinned_pages_and_untouched_reservations() {
    alone(|| {
        let mut blocks = Vec::with_capacity(400_000);
        tag("sparse").scope(|| blocks.extend((0..400_000).map(|_| Some(Box::new([1_u8; 256])))));
        let keep_one_in_ten =
            |(index, block): (usize, &mut Option<_>)| drop(block.take_if(|_| index % 10 != 0));
        blocks.iter_mut().enumerate().for_each(keep_one_in_ten);
        let idle = vm::Region::reserve(1024 * MIB, &tag("idle")).unwrap();
        idle.commit(0..64 * MIB).unwrap();

        let resident = measure();
        let row = |name| resident.rows().iter().find(|row| row.name == name).unwrap();
        assert_eq!(row("sparse").usage.unwrap().live_bytes, 10_240_000);
        // A tag's first blocks are in shared pages, whose holes are the heap's. It pins the rest.
        let (pinned, committed) =
            (row("sparse").resident_bytes, row("sparse").usage.unwrap().committed_bytes);
        assert_within_2_percent(pinned, committed as usize);
        assert!(pinned + row("nmt/heap").resident_bytes >= 102_400_000);
        if cfg!(feature = "hardened") {
            // There every page is shared.
            assert_within_2_percent(pinned, 10_240_000);
        } else {
            assert!(pinned > 102_400_000 * 3 / 4);
        }
        assert_eq!(row("idle").resident_bytes, 0);
        let text = resident.to_string();
        let line = text.lines().find(|line| line.ends_with(" idle")).unwrap();
        assert_eq!(
            line.split_whitespace().collect::<Vec<_>>().join(" "),
            "0 B 0 B 64.0 MiB 1.0 GiB idle"
        );
        black_box(blocks);
    });
}

#[test]
fn tags_that_share_pages_get_the_bytes_of_their_blocks() {
    alone(|| {
        let tags: Vec<_> = (0..200).map(|index| tag(&format!("cold/{index}"))).collect();
        let _blocks: Vec<_> =
            black_box(tags.iter().map(|tag| tag.scope(|| vec![1_u8; 100])).collect());
        let resident = nmt::resident().unwrap();
        assert!(tags.iter().all(|tag| resident.tag(tag.name()) == Some(100)), "{resident}");
    });
}

#[test]
fn free_pages_and_metadata_are_nmts_until_trimmed() {
    alone(|| {
        drop(black_box(tag("spike").scope(|| vec![vec![1_u8; 1000]; 4000])));
        let before = measure();
        assert!(before.tag("nmt/metadata").unwrap() > 0);
        assert!(before.tag("nmt/heap").unwrap() > MIB as u64);
        nmt::trim();
        let after = measure();
        assert!(after.tag("nmt/heap").unwrap() + after.tag("spike").unwrap() < MIB as u64);
    });
}

#[test]
fn files_with_odd_names_are_listed_as_text() {
    alone(|| {
        let folder = TempDir::new().unwrap();
        let names: [(&[u8], &str); 4] = [
            (b"with  spaces kB", "/with  spaces kB"),
            (b"odd\xff\x1b[2J", "/odd\\xff\\u{1b}[2J"),
            (b"two\nRss: 9 kB", "/two\\012Rss: 9 kB"),
            (b"gone", "/gone (deleted)"),
        ];
        let map = |(name, _): (&[u8], _)| {
            mapped_file(&folder.path().join(OsStr::from_bytes(name)), 4 * MIB)
        };
        let _mappings = names.map(map);
        fs::remove_file(folder.path().join("gone")).unwrap();

        let resident = measure();
        assert_within_2_percent(resident.bytes(Owner::MappedFiles), 16 * MIB);
        let text = resident.to_string();
        for (_, shown) in names {
            assert!(
                text.lines()
                    .any(|line| line.ends_with(shown) && line.contains("4.0 MiB of 4.0 MiB"))
            );
        }
    });
}

#[test]
fn shared_memory_statics_and_libraries_have_rows() {
    alone(|| {
        static mut ZEROED: [u8; 16 * MIB] = [0; 16 * MIB];
        keep_files_resident();
        let before = nmt::resident().unwrap().bytes(Owner::Executable);
        // SAFETY: nothing else uses the static.
        unsafe { touch((&raw mut ZEROED).cast(), 16 * MIB) };
        let anonymous = Foreign::map(4 * MIB, libc::MAP_SHARED | libc::MAP_ANONYMOUS, -1);
        anonymous.write(0..4 * MIB);
        let file = File::from(
            rustix::fs::memfd_create("frames", rustix::fs::MemfdFlags::CLOEXEC).unwrap(),
        );
        file.set_len(2 * MIB as u64).unwrap();
        let memfd = Foreign::map(2 * MIB, libc::MAP_SHARED, file.as_raw_fd());
        memfd.write(0..2 * MIB);

        let resident = measure();
        assert_eq!(resident.bytes(Owner::SharedMemory), 6 * MIB as u64);
        assert!(resident.bytes(Owner::Executable) - before >= 15 * MIB as u64);
        // A static program has only the few pages of the vDSO.
        assert_eq!(
            resident.bytes(Owner::Libraries) < 64 << 10,
            cfg!(target_feature = "crt-static")
        );
        assert!(resident.unexplained_bytes() < 256 << 10);
    });
}

#[test]
fn swap_huge_pages_and_the_cgroup_are_the_kernels() {
    alone(|| {
        let mapping = Foreign::anonymous(16 * MIB);
        mapping.advise(libc::MADV_HUGEPAGE);
        mapping.write(0..16 * MIB);
        let kernel = |key| kernel_figure("/proc/self/smaps_rollup", key);
        let huge =
            || kernel("AnonHugePages:") + kernel("ShmemPmdMapped:") + kernel("FilePmdMapped:");
        // Measuring can itself bring a huge page of the executable in.
        let (before, resident, after) = (huge(), measure(), huge());
        assert!((before..=after).contains(&resident.transparent_huge_page_bytes()));
        assert_eq!(resident.swap_bytes(), kernel("Swap:"));
        let cgroup = nmt::resident::Cgroup::read().unwrap();
        assert_eq!(
            resident.cgroup().map(|cgroup| &cgroup.path),
            cgroup.as_ref().map(|cgroup| &cgroup.path)
        );
        let text = resident.to_string();
        assert!(["\nswap: ", "\nhuge pages: ", "\ncgroup"].iter().all(|line| text.contains(line)));
    });
}

#[test]
fn a_process_that_may_not_read_its_pagemap_still_gets_a_table() {
    alone(|| {
        let mapping = Foreign::anonymous(16 * MIB);
        vm::record_reserve(mapping.address(), 8 * MIB, &tag("dropped")).unwrap();
        mapping.write(6 * MIB..16 * MIB);
        deep_threads(3);
        malloc(40 * MIB, 4 * MIB);
        // As a server does that gives up root. For other users, the second call has that effect.
        // SAFETY: neither call touches memory.
        unsafe {
            libc::setuid(65534);
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
        }
        let resident = measure();
        assert!(resident.to_string().contains("note: cannot read /proc/self/pagemap"));
        assert_within_2_percent(resident.tag("dropped").unwrap(), 2 * MIB);
        assert_within_2_percent(resident.bytes(Owner::ThreadStacks), 30 * MIB);
        assert_within_2_percent(resident.bytes(Owner::CHeap), 40 * MIB);
    });
}

#[test]
fn an_unreadable_proc_is_an_error_that_names_the_file() {
    alone(|| {
        crate::support::set_limit(rustix::process::Resource::Nofile, Some(0));
        assert!(nmt::resident().unwrap_err().to_string().contains("/proc/self/smaps"));
        assert!(nmt::resident::rss_bytes().unwrap_err().to_string().contains("/proc/self/statm"));
    });
}

#[test]
#[ignore = "needs root, to enter an empty folder with chroot"]
fn a_missing_proc_is_a_clear_error() {
    alone(|| {
        let empty = Path::new(env!("CARGO_TARGET_TMPDIR")).join("empty");
        fs::create_dir_all(&empty).unwrap();
        std::os::unix::fs::chroot(empty).unwrap();
        let message = nmt::resident().unwrap_err().to_string();
        assert!(
            message.starts_with("cannot read /proc/self/smaps (is /proc mounted?)"),
            "{message}"
        );
    });
}

#[test]
fn measuring_charges_nothing_to_the_caller() {
    let caller = tag("observer");
    let _kept = caller.scope(|| (nmt::resident().unwrap(), vm::map()));
    assert_eq!(caller.usage().allocations, 0);
}

#[test]
fn measuring_survives_threads_and_mappings_that_come_and_go() {
    alone(|| {
        let done = AtomicBool::new(false);
        let _steady = touched_region(8 * MIB, &tag("steady"));
        thread::scope(|scope| {
            scope.spawn(|| {
                // Relaxed: the flag publishes nothing.
                while !done.load(Ordering::Relaxed) {
                    let _region = touched_region(MIB, &tag("churn"));
                    let work =
                        || drop(black_box(tag("churn").scope(|| vec![vec![1_u8; 5000]; 100])));
                    thread::spawn(work).join().unwrap();
                }
            });
            let seen: Vec<_> =
                (0..50).map(|_| nmt::resident().map(|resident| resident.tag("steady"))).collect();
            done.store(true, Ordering::Relaxed);
            for steady in seen {
                assert_eq!(steady.unwrap(), Some(8 * MIB as u64));
            }
        });
    });
}

/// Lays stacks out as glibc 2.42 does: side by side in one mapping, each above a marked page.
#[test]
#[ignore = "needs Linux 6.15"]
fn stacks_above_marked_guards_are_found_while_their_threads_run_and_after() {
    const MADV_GUARD_INSTALL: i32 = 102;
    const STACK: usize = 8 * MIB;
    static STEP: Barrier = Barrier::new(4);
    extern "C" fn body(_: *mut libc::c_void) -> *mut libc::c_void {
        black_box(&mut [1_u8; 4 * MIB]);
        STEP.wait();
        STEP.wait();
        std::ptr::null_mut()
    }
    alone(|| {
        // Other memory lies below the stacks, between two of them, and above them.
        let mapping = Foreign::anonymous(3 * STACK + 6 * MIB);
        for start in [0, 2 * MIB + 2 * STACK, 4 * MIB + 3 * STACK] {
            mapping.write(start..start + 2 * MIB);
        }
        let before = measure();
        let threads = [2 * MIB, 2 * MIB + STACK, 4 * MIB + 2 * STACK].map(|offset| {
            let stack = std::ptr::with_exposed_provenance_mut(mapping.address() + offset);
            // SAFETY: the stack is a part of the mapping that nothing else uses, and the mapping
            // outlives the thread. Zeroes are valid for both outputs, which the calls fill in.
            unsafe {
                assert_eq!(libc::madvise(stack, vm::page_size(), MADV_GUARD_INSTALL), 0);
                let (mut thread, mut settings) = (std::mem::zeroed(), std::mem::zeroed());
                libc::pthread_attr_init(&mut settings);
                assert_eq!(libc::pthread_attr_setstack(&mut settings, stack, STACK), 0);
                assert_eq!(
                    libc::pthread_create(&mut thread, &settings, body, std::ptr::null_mut()),
                    0
                );
                thread
            }
        });
        STEP.wait();
        let running = measure();
        STEP.wait();
        for thread in threads {
            // SAFETY: the thread is joinable, and is joined once.
            assert_eq!(unsafe { libc::pthread_join(thread, std::ptr::null_mut()) }, 0);
        }
        for now in [running, measure()] {
            let growth = now.bytes(Owner::ThreadStacks) - before.bytes(Owner::ThreadStacks);
            assert_within_2_percent(growth, 12 * MIB);
            assert_within_2_percent(now.unexplained_bytes(), 6 * MIB);
        }
    });
}
