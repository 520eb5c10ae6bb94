//! Which frames a sample has, and what they are called.

use std::hint::black_box;

use nmt::profile;

use crate::common::process::forked;
use crate::support::{BLOCK, Plugin, Profile, allocate, alone, assert_stack, callback, tag};

#[inline(never)]
fn outer<R>(f: impl FnOnce() -> R) -> R {
    black_box(inner(f))
}

#[inline(never)]
fn inner<R>(f: impl FnOnce() -> R) -> R {
    black_box(f())
}

#[inline(never)]
fn recurse(depth: usize) -> Vec<u8> {
    black_box(if depth == 0 { allocate(BLOCK) } else { recurse(depth - 1) })
}

#[test]
fn the_function_that_asked_is_on_top_and_the_stack_reaches_the_threads_start() {
    alone(|| {
        profile::start(1).unwrap();
        let work = tag("work");
        let thread = std::thread::spawn(move || work.scope(|| outer(|| allocate(BLOCK))));
        let _block = thread.join().unwrap();
        let expected = ["support::allocate", "stacks::inner", "stacks::outer", "thread_start"];
        assert_stack(Profile::take().stack("work"), &expected);
    });
}

#[test]
fn collections_and_formatting_are_charged_to_their_caller() {
    #[inline(never)]
    fn uses_the_library() {
        let mut map = std::collections::HashMap::new();
        let mut tree = std::collections::BTreeMap::new();
        for key in 0..100 {
            map.insert(key, format!("{key:100}").to_uppercase());
            tree.insert(key, std::sync::Arc::new([0_u8; 100]));
        }
        black_box((map.clone(), tree, vec![0_u8; BLOCK], Box::new([1_u8; 100])));
    }
    alone(|| {
        profile::start(1).unwrap();
        tag("work").scope(uses_the_library);
        let profile = Profile::take();
        assert!(profile.under("work").count() >= 6);
        for sample in profile.under("work") {
            assert_stack(&sample.stack, &["uses_the_library"]);
        }
    });
}

#[test]
fn frames_too_large_for_a_cached_rule_are_unwound() {
    #[inline(never)]
    fn spacious() -> Vec<u8> {
        let mut room = std::mem::MaybeUninit::<[u8; 1200 << 10]>::uninit();
        black_box(&mut room);
        black_box(allocate(BLOCK))
    }
    alone(|| {
        profile::start(1).unwrap();
        let _block = tag("work").scope(|| outer(spacious));
        assert_stack(Profile::take().stack("work"), &["allocate", "spacious", "stacks::outer"]);
    });
}

#[test]
fn a_deep_stack_keeps_its_inner_frames_and_says_that_it_was_cut() {
    alone(|| {
        profile::start(1).unwrap();
        let _deep = tag("deep").scope(|| recurse(1_000));
        let _shallow = tag("shallow").scope(|| recurse(40));
        let profile = Profile::take();
        let depth = |name| profile.stack(name).iter().filter(|f| f.ends_with("recurse")).count();
        assert_eq!(depth("shallow"), 41);
        assert!((90..128).contains(&depth("deep")));
        assert_stack(profile.stack("deep"), &["allocate", "recurse", "[truncated]"]);
    });
}

#[test]
#[cfg_attr(target_feature = "crt-static", ignore = "a static program opens no libraries")]
fn a_library_opened_after_the_start_is_unwound_and_named() {
    alone(|| {
        profile::start(1).unwrap();
        let plugin = Plugin::build(&[]);
        let opened = plugin.open();
        outer(|| opened.call("plugin_plain", callback));
        let expected = ["allocate", "callback", "plugin_private", "plugin_plain", "stacks::outer"];
        assert_stack(Profile::take().stack("callback"), &expected);
    });
}

#[test]
#[cfg_attr(target_feature = "crt-static", ignore = "a static program opens no libraries")]
fn a_library_that_takes_anothers_place_is_unwound_by_its_own_tables() {
    alone(|| {
        let plugins = ["-DPADDING=256", "-DPADDING=400"].map(|flag| Plugin::build(&[flag]));
        let first = plugins[0].open();
        profile::start(1).unwrap();
        outer(|| first.call("plugin_plain", callback));
        drop(first);
        let second = plugins[1].open();
        second_caller(|| second.call("plugin_plain", callback));
        let profile = Profile::take();
        let is_second = |stack: &[String]| stack.iter().any(|f| f.ends_with("second_caller"));
        let sample = profile.under("callback").find(|sample| is_second(&sample.stack)).unwrap();
        assert_stack(&sample.stack, &["allocate", "plugin_private", "plugin_plain"]);
    });

    #[inline(never)]
    fn second_caller(f: impl FnOnce()) {
        black_box(f)();
        black_box(());
    }
}

#[test]
#[cfg_attr(target_feature = "crt-static", ignore = "a static program opens no libraries")]
fn a_realigned_frame_with_compressed_debug_information_is_unwound_and_named() {
    alone(|| {
        profile::start(1).unwrap();
        let plugin = Plugin::build(&["-g", "-gz"]);
        let opened = plugin.open();
        outer(|| opened.call("plugin_realigned", callback));
        let expected = ["allocate", "plugin_realigned", "Opened::call", "stacks::outer"];
        assert_stack(Profile::take().stack("callback"), &expected);
        let mut text = Vec::new();
        let file = profile::pprof().unwrap();
        std::io::copy(&mut flate2::read::GzDecoder::new(&file[..]), &mut text).unwrap();
        assert!(String::from_utf8_lossy(&text).contains("fixtures/plugin.c"));
    });
}

#[test]
#[cfg_attr(target_feature = "crt-static", ignore = "a static program opens no libraries")]
fn a_coroutine_has_the_frames_on_its_own_stack() {
    alone(|| {
        profile::start(1).unwrap();
        let plugin = Plugin::build(&[]);
        let opened = plugin.open();
        opened.call("plugin_coroutine", callback);
        let _block = tag("after").scope(|| outer(|| allocate(BLOCK)));
        let profile = Profile::take();
        assert_stack(profile.stack("callback"), &["allocate", "callback"]);
        assert_stack(profile.stack("after"), &["allocate", "stacks::outer", "support::alone"]);
    });
}

#[test]
#[cfg_attr(target_feature = "crt-static", ignore = "a static program opens no libraries")]
fn a_replaced_library_keeps_its_build_id_and_gets_no_names_from_its_successor() {
    alone(|| {
        profile::start(1).unwrap();
        let (plugin, successor) = (Plugin::build(&[]), Plugin::build(&["-O0"]));
        let opened = plugin.open();
        outer(|| opened.call("plugin_plain", callback));
        std::fs::rename(&successor.path, &plugin.path).unwrap();
        let profile = Profile::take();
        assert_stack(profile.stack("callback"), &["allocate", "?", "?", "stacks::outer"]);
        let mapping = (plugin.path.display().to_string(), Plugin::BUILD_ID.to_owned());
        assert!(profile.mappings.contains(&mapping), "{:?}", profile.mappings);
        assert!(profile::folded().unwrap().contains(";my plugin.so+0x"));
    });
}

/// Machine code for `fn(callback, frame_pointer)`. It makes the usual frame record, and if
/// `frame_pointer` is not zero, it calls with that in the register instead.
#[cfg(target_arch = "x86_64")]
const GENERATED: &[u8] = &[
    0x55, // push rbp
    0x48, 0x89, 0xe5, // mov rbp, rsp
    0x48, 0x85, 0xf6, // test rsi, rsi
    0x48, 0x0f, 0x45, 0xee, // cmovne rbp, rsi
    0xff, 0xd7, // call rdi
    0x5d, // pop rbp
    0xc3, // ret
];
#[cfg(target_arch = "aarch64")]
const GENERATED: &[u8] = &[
    0xfd, 0x7b, 0xbf, 0xa9, // stp x29, x30, [sp, #-16]!
    0xfd, 0x03, 0x00, 0x91, // mov x29, sp
    0x3f, 0x00, 0x00, 0xf1, // cmp x1, #0
    0x3d, 0x10, 0x9d, 0x9a, // csel x29, x1, x29, ne
    0x00, 0x00, 0x3f, 0xd6, // blr x0
    0xfd, 0x7b, 0xc1, 0xa8, // ldp x29, x30, [sp], #16
    0xc0, 0x03, 0x5f, 0xd6, // ret
];

type Generated = extern "C" fn(extern "C" fn(), usize);

fn generate(name: &str) -> Generated {
    let len = nmt::vm::page_size();
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: a fresh page gets the code above, which has this type, and is never unmapped.
    let function = unsafe {
        let page = libc::mmap(std::ptr::null_mut(), len, libc::PROT_WRITE, flags, -1, 0);
        assert_ne!(page, libc::MAP_FAILED);
        page.cast::<u8>().copy_from(GENERATED.as_ptr(), GENERATED.len());
        assert_eq!(libc::mprotect(page, len, libc::PROT_READ | libc::PROT_EXEC), 0);
        std::mem::transmute::<*mut libc::c_void, Generated>(page)
    };
    nmt::code::add(function as usize, GENERATED.len(), name, nmt::code::Kind::Function).unwrap();
    function
}

#[test]
fn generated_code_is_named_and_unwound_by_its_frame_pointer() {
    alone(|| {
        profile::start(1).unwrap();
        let function = generate("JS:render<T>(a; b) app.js:12");
        outer(|| function(callback, 0));
        // The name is the one that the code had when it ran.
        nmt::code::add(function as usize, 4096, "successor", nmt::code::Kind::Stub).unwrap();
        let expected = ["allocate", "JS:render<T>(a; b) app.js:12", "stacks::outer", "alone"];
        assert_stack(Profile::take().stack("callback"), &expected);
        assert!(profile::folded().unwrap().contains(";JS:render<T>(a, b) app.js:12;"));
    });
}

#[test]
fn a_frame_pointer_that_leads_off_the_stack_ends_the_walk() {
    alone(|| {
        profile::start(1).unwrap();
        let function = generate("wild");
        // If it were read, this would pass for a frame record that leads back into `wild`.
        static DECOY: std::sync::OnceLock<[usize; 2]> = std::sync::OnceLock::new();
        let decoy = DECOY.get_or_init(|| [0, function as usize + 4]).as_ptr().addr();
        let on_main_stack = {
            // SAFETY: no preconditions.
            unsafe { libc::getauxval(libc::AT_RANDOM) as usize & !15 }
        };
        let wild = [1, 4096, decoy, on_main_stack, 1 << 46, usize::MAX - 15, usize::MAX - 7];
        for frame_pointer in wild {
            function(callback, frame_pointer);
        }
        let profile = Profile::take();
        assert_eq!(profile.totals("callback")[0], wild.len() as u64);
        let stack = profile.stack("callback");
        assert!(
            stack.ends_with(&["profile::support::callback".into(), "wild".into()]),
            "{stack:#?}"
        );
    });
}

#[test]
#[cfg_attr(target_feature = "crt-static", ignore = "a static program opens no libraries")]
fn a_frame_pointer_that_leads_into_a_library_does_not_have_it_read() {
    alone(|| {
        profile::start(1).unwrap();
        let (function, plugin) = (generate("wild"), Plugin::build(&[]));
        let opened = plugin.open();
        let stale = opened.function("plugin_plain") as usize + 4;
        let record = black_box([0, stale]);
        // SAFETY: `Dl_info` is plain data, and valid for a write.
        let first_page = unsafe {
            let mut library: libc::Dl_info = std::mem::zeroed();
            assert_ne!(libc::dladdr(stale as *const _, &mut library), 0);
            library.dli_fbase
        };
        // SAFETY: nothing calls or looks up the library while it is out of reach.
        let protect = |access| assert_eq!(unsafe { libc::mprotect(first_page, 1, access) }, 0);
        // This is how a walk finds a library that another thread has begun to close.
        protect(libc::PROT_NONE);
        function(callback, record.as_ptr().expose_provenance());
        protect(libc::PROT_READ | libc::PROT_EXEC);
        assert_stack(Profile::take().stack("callback"), &["allocate", "wild", "plugin_plain"]);
    });
}

#[test]
fn the_child_of_any_thread_unwinds_generated_code() {
    alone(|| {
        let function = generate("generated");
        let in_child = move || {
            profile::start(1).unwrap();
            outer(|| function(callback, 0));
            let expected = ["allocate", "generated", "stacks::outer"];
            assert_stack(Profile::take().stack("callback"), &expected);
        };
        let fork = move || forked(in_child);
        assert_eq!(std::thread::spawn(fork).join().unwrap(), 0);
    });
}
