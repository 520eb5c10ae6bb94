//! Stackful coroutines that any thread may resume, on stacks with a guard page.

use std::ptr::null_mut;

const GUARD: usize = 4096;
const STACK: usize = 256 << 10;

pub struct Coroutine(Box<State>);

// SAFETY: none, as in the libraries that move coroutines: what is on its stack goes along.
unsafe impl Send for Coroutine {}

type Body = Box<dyn FnOnce(&Yielder)>;

struct State {
    own: libc::ucontext_t,
    caller: libc::ucontext_t,
    body: Option<Body>,
}

pub struct Yielder(*mut State);

impl Yielder {
    pub fn pause(&self) {
        // SAFETY: this runs on the coroutine, so `caller` is waiting in `resume`.
        unsafe { libc::swapcontext(&raw mut (*self.0).own, &raw const (*self.0).caller) };
    }
}

impl Coroutine {
    /// Its stack is never unmapped.
    pub fn new(body: impl FnOnce(&Yielder) + 'static) -> Coroutine {
        extern "C" fn enter(state: *mut State) {
            // SAFETY: the state outlives the coroutine, and only this thread uses it now.
            unsafe { (*state).body.take().unwrap()(&Yielder(state)) };
        }
        // SAFETY: zeroes are valid contexts, the stack is a new mapping, and the box does not move.
        // glibc passes whole pointers as arguments on x86-64.
        unsafe {
            let (own, caller) = std::mem::zeroed();
            let mut state = Box::new(State { own, caller, body: Some(Box::new(body)) });
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let stack = libc::mmap(null_mut(), GUARD + STACK, 0, flags, -1, 0).byte_add(GUARD);
            assert_eq!(libc::mprotect(stack, STACK, libc::PROT_READ | libc::PROT_WRITE), 0);
            libc::getcontext(&mut state.own);
            state.own.uc_stack = libc::stack_t { ss_sp: stack, ss_flags: 0, ss_size: STACK };
            state.own.uc_link = &mut state.caller;
            let enter = std::mem::transmute::<extern "C" fn(*mut State), extern "C" fn()>(enter);
            libc::makecontext(&raw mut state.own, enter, 1, &raw mut *state);
            Coroutine(state)
        }
    }

    /// Runs it until it pauses or ends.
    pub fn resume(&mut self) {
        // SAFETY: `own` is a context that has not ended.
        unsafe { libc::swapcontext(&mut self.0.caller, &self.0.own) };
    }
}
