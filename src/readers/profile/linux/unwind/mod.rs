//! Walks the calling thread's stack from inside the allocator.
//!
//! A walk allocates nothing and takes no lock, so it cannot wait for a panic, a backtrace or the
//! dynamic loader on another thread. Each step uses the first of these that applies:
//!
//! 1. [`cached`]: framehop and its rule cache, in objects that are never unloaded.
//! 2. [`tables`]: the object's `.eh_frame`, read afresh. This serves libraries opened with
//!    `dlopen`, which framehop cannot learn of without allocating and whose rules can go stale.
//!    Such a library is read only for a frame that is [`certain`].
//! 3. The frame pointer, in code that has no tables, such as a JIT's.

mod cached;
mod certain;
mod objects;
mod registers;
mod stack;
mod tables;

use std::ops::Range;

use cached::Cached;
use certain::Certain;
use objects::Objects;
use registers::Registers;
use stack::Stack;
use tables::Step;

/// The most frames that a trace holds, the allocator's own included.
pub(super) const MAX_DEPTH: usize = 128;

/// One entry of a call stack: an address within a call instruction, or a marker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Pc(pub usize);

impl Pc {
    /// Stands for the outer frames of a stack that is deeper than [`MAX_DEPTH`].
    pub(super) const TRUNCATED: Pc = Pc(1);
    /// Stands for a whole stack for which the profile had no room.
    pub(super) const NO_ROOM: Pc = Pc(2);
    /// Where code can be. The other values are left to the markers.
    const CODE: Range<usize> = 4096..1 << 63;

    /// Stands for a piece of generated code, by the index of its name.
    pub(super) fn generated(index: u32) -> Pc {
        Pc(Pc::CODE.end + index as usize)
    }

    pub(super) fn as_generated(self) -> Option<u32> {
        self.0.checked_sub(Pc::CODE.end).map(|index| index as u32)
    }

    /// `None` for a marker.
    pub(super) fn address(self) -> Option<usize> {
        Pc::CODE.contains(&self.0).then_some(self.0)
    }
}

/// What a walk needs, all of it allocated in advance.
pub(super) struct Unwinder {
    objects: Objects,
    cached: Cached,
}

impl Unwinder {
    /// Allocates and takes the loader's lock, so it must not run inside the allocator.
    pub(super) fn new() -> Unwinder {
        let objects = Objects::discover();
        let cached = Cached::new(objects.lasting());
        Unwinder { objects, cached }
    }

    /// Whether `pc` is in a file that is never unloaded, and so means the same later on.
    pub(super) fn is_lasting(&self, Pc(pc): Pc) -> bool {
        self.objects.lasting_at(pc).is_some()
    }

    /// Fills `buffer` with the callers of this function, innermost first.
    // The registers describe this function's frame, which has to outlast the walk.
    #[inline(never)]
    pub(super) fn trace<'b>(&self, buffer: &'b mut [Pc; MAX_DEPTH]) -> &'b mut [Pc] {
        let mut certain = Certain::here();
        let mut registers = certain.registers();
        let mut stack = Stack::above(registers.sp);
        // framehop guesses where tables are missing, which is safe only within known bounds.
        let mut cache = stack.is_bounded().then(|| self.cached.claim()).flatten();
        let mut depth = 0;
        loop {
            let step = match cache.as_mut().map(|cache| cache.step(registers, &mut stack)) {
                None | Some(Step::Unknown) => self.step_afresh(registers, &mut certain, &mut stack),
                Some(step) => step,
            };
            let Step::Caller(caller) = step else { break };
            if !Pc::CODE.contains(&caller.call_site()) {
                break;
            }
            if depth == MAX_DEPTH {
                buffer[MAX_DEPTH - 1] = Pc::TRUNCATED;
                break;
            }
            buffer[depth] = Pc(caller.call_site());
            depth += 1;
            registers = caller;
        }
        &mut buffer[..depth]
    }

    // Out of line, so that only the walks that come here need stack for a table's rows.
    #[inline(never)]
    fn step_afresh(&self, callee: Registers, certain: &mut Certain, stack: &mut Stack) -> Step {
        let lasting = self.objects.lasting_at(callee.call_site());
        if lasting.is_none() && self.objects.is_loaded(callee.call_site()) {
            certain.approach(callee, &self.objects, stack);
        }
        let step = if certain.is(callee) {
            certain.step(&self.objects, stack)
        } else {
            lasting.map_or(Step::Unknown, |object| tables::step(object, callee, stack))
        };
        match step {
            Step::Unknown if stack.is_bounded() => {
                follow_frame_pointer(callee, stack).map_or(Step::Unknown, Step::Caller)
            }
            _ => step,
        }
    }
}

/// On both architectures the frame pointer leads to the caller's, followed by the return address.
fn follow_frame_pointer(callee: Registers, stack: &mut Stack) -> Option<Registers> {
    const WORD: usize = size_of::<usize>();
    if callee.fp < callee.sp {
        return None;
    }
    let fp = stack.read(callee.fp)?;
    let return_address = stack.read(callee.fp + WORD)?;
    Some(Registers::new(return_address, callee.fp + 2 * WORD, fp))
}
