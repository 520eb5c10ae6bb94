//! Keeps a walk out of libraries that the thread may not be running in.
//!
//! A library cannot be unloaded while a thread has yet to return into it. But a frame pointer is a
//! guess. It can lead to a stale address, in a library that another thread is closing.

#![allow(unsafe_code)]

use super::objects::{self, Object};
use super::registers::Registers;
use super::stack::Stack;
use super::tables::{self, Step};

/// A frame that tables alone lead to, which the thread is therefore going to return to.
pub(super) struct Certain(Registers);

impl Certain {
    /// The calling function's frame, which has to outlast the walk.
    #[inline(always)]
    pub(super) fn here() -> Certain {
        Certain(Registers::here())
    }

    pub(super) fn registers(&self) -> Registers {
        self.0
    }

    /// Moves on to the caller, if tables name one.
    pub(super) fn step(&mut self, stack: &mut Stack) -> Step {
        let callee = self.0;
        let step = tables::step_in_lasting(callee, stack).or_else(|| {
            let step = |object: &Object| tables::step(object, callee, stack);
            // SAFETY: the thread is going to return to this frame.
            unsafe { objects::with_opened(callee.call_site(), step) }
        });
        if let Some(Step::Caller(caller)) = step {
            self.0 = caller;
        }
        step.unwrap_or(Step::Unknown)
    }
}
