//! Keeps a walk out of libraries that the thread may not be running in.
//!
//! A library cannot be unloaded while a thread has yet to return into it. But a frame pointer is a
//! guess, which framehop too makes where tables fail it. It can lead to a stale address, in a
//! library that another thread is closing.

#![allow(unsafe_code)]

use super::objects::{Object, Objects};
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

    pub(super) fn is(&self, frame: Registers) -> bool {
        (self.0.return_address, self.0.sp) == (frame.return_address, frame.sp)
    }

    /// Goes as far towards `frame` as tables lead.
    pub(super) fn approach(&mut self, frame: Registers, objects: &Objects, stack: &mut Stack) {
        // Only on a bounded stack can a walk get ahead, and there every step goes upwards.
        while self.0.sp < frame.sp && matches!(self.step(objects, stack), Step::Caller(_)) {}
    }

    /// Moves on to the caller, if tables name one.
    pub(super) fn step(&mut self, objects: &Objects, stack: &mut Stack) -> Step {
        let callee = self.0;
        let step = |object: &Object| tables::step(object, callee, stack);
        // SAFETY: the thread is going to return to this frame.
        let step = unsafe { objects.with_object(callee.call_site(), step) };
        if let Some(Step::Caller(caller)) = step {
            self.0 = caller;
        }
        step.unwrap_or(Step::Unknown)
    }
}
