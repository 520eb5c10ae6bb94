//! Makes nmt's fork handlers the oldest, so that all others run while its locks are free.
//!
//! A library's constructor runs before nmt's, and the handlers that it registers may call `malloc`.
//! glibc's `pthread_atfork` is a stub in each object that calls the function below.

use crate::front::malloc::next::Next;
use std::ffi::{c_int, c_void};

type Handler = Option<unsafe extern "C" fn()>;
type Register = unsafe extern "C" fn(Handler, Handler, Handler, *mut c_void) -> c_int;

static REGISTER: Next = Next::named(c"__register_atfork");

/// # Safety
/// The handlers can be called until `object`, the handle of a loaded object, is unloaded.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn __register_atfork(
    prepare: Handler,
    parent: Handler,
    child: Handler,
    object: *mut c_void,
) -> c_int {
    super::register();
    // SAFETY: the address is null or that of glibc's function, which has this type and these conditions.
    unsafe {
        let register = std::mem::transmute::<*mut c_void, Option<Register>>(REGISTER.address());
        register.map_or(libc::ENOSYS, |register| register(prepare, parent, child, object))
    }
}
