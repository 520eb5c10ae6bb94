//! nmt in a shared library that is opened, used from threads, and closed while they live.

use crate::SIZES;
use crate::common::process::forked;
use std::ffi::CString;
use std::os::unix::ffi::OsStringExt;
use std::sync::Barrier;

/// The example `test-plugin`, which a plain `cargo test` builds.
fn path() -> CString {
    let tests = std::env::current_exe().unwrap();
    let path = tests.ancestors().nth(2).unwrap().join("examples/libtest_plugin.so");
    assert!(path.exists(), "run `cargo build --example test-plugin` first");
    CString::new(path.into_os_string().into_vec()).unwrap()
}

scenario! {
    fn threads_outlive_the_library_that_they_used() {
        for _ in 0..20 {
            // SAFETY: the library is the fixture, whose `keep` has this type.
            let (library, keep) = unsafe {
                let library = libc::dlopen(path().as_ptr(), libc::RTLD_NOW);
                assert!(!library.is_null());
                let keep: Option<extern "C" fn(usize) -> u64> =
                    std::mem::transmute(libc::dlsym(library, c"keep".as_ptr()));
                (library, keep.unwrap())
            };
            let gate = Barrier::new(5);
            let work = || {
                let live = SIZES.map(|size| keep(size.min(1 << 20)) as usize);
                gate.wait();
                gate.wait();
                assert_eq!(live, SIZES.map(|size| size.min(1 << 20)));
            };
            std::thread::scope(|scope| {
                let threads = [(); 4].map(|()| scope.spawn(work));
                gate.wait();
                // SAFETY: nothing calls `keep` again.
                assert_eq!(unsafe { libc::dlclose(library) }, 0);
                gate.wait();
                // Their exit hooks run now, and the library's fork hooks next.
                threads.into_iter().for_each(|thread| thread.join().unwrap());
            });
            assert_eq!(forked(|| ()), 0);
        }
    }
}
