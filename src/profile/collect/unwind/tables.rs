//! One step by an object's `.eh_frame`. Nothing is allocated.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, Encoding, NativeEndian, Operation, Register,
    RegisterRule, UnwindExpression, UnwindSection,
};

use super::objects::{self, Object};
use super::registers::Registers;
use super::row::{Bytes, Row};
use super::rules::{self, Rule};
use super::stack::Stack;

/// What lies beyond a frame.
pub(super) enum Step {
    Caller(Registers),
    /// The tables say that this is the thread's first function.
    Root,
    /// This way of stepping cannot tell.
    Unknown,
}

/// For an object that may be unloaded, whose rules would go stale.
pub(super) fn step(object: &Object, callee: Registers, stack: &mut Stack) -> Step {
    read(object, callee, stack, |_| {}).unwrap_or(Step::Unknown)
}

/// Gives nothing unless the frame is in an object that is never unloaded.
#[inline]
pub(super) fn step_in_lasting(callee: Registers, stack: &mut Stack) -> Option<Step> {
    let pc = callee.call_site();
    let step = match rules::recall(pc) {
        Some(rule) => rule.caller(callee, stack).and_then(|caller| advance(callee, caller, stack)),
        None => read(&objects::lasting_at(pc)?.object()?, callee, stack, |rule| {
            rules::remember(pc, rule)
        }),
    };
    Some(step.unwrap_or(Step::Unknown))
}

fn advance(callee: Registers, caller: Registers, stack: &Stack) -> Option<Step> {
    // From a coroutine's stack, the caller may be on any other.
    (caller.sp > callee.sp || !stack.is_bounded()).then_some(Step::Caller(caller))
}

/// Passes the frame's rule to `learn`, if it is a simple one.
// Out of line, so that only the walks that come here need stack for a table's rows.
#[inline(never)]
fn read(
    object: &Object,
    callee: Registers,
    stack: &mut Stack,
    learn: impl FnOnce(Rule),
) -> Option<Step> {
    let pc = callee.call_site() as u64;
    let bases = BaseAddresses::default()
        .set_eh_frame_hdr(object.eh_frame_hdr.as_ptr().addr() as u64)
        .set_eh_frame(object.eh_frame.as_ptr().addr() as u64);
    let mut eh_frame = EhFrame::new(object.eh_frame, NativeEndian);
    eh_frame.set_vendor(Registers::VENDOR);
    let index = EhFrameHdr::new(object.eh_frame_hdr, NativeEndian).parse(&bases, 8).ok()?;
    let function = index.table()?.fde_for_address(&eh_frame, &bases, pc, EhFrame::cie_from_offset);
    let function = function.as_ref().ok()?;
    let row = Row::at(pc, function, &eh_frame, &bases)?;

    let return_address = match row.return_address {
        None | Some(RegisterRule::Undefined) => return Some(Step::Root),
        Some(rule) => rule,
    };
    let fp =
        row.fp.filter(|rule| !matches!(rule, RegisterRule::Undefined | RegisterRule::SameValue));
    if let Some(rule) = Rule::new(&row.cfa, &return_address, fp.as_ref()) {
        learn(rule);
    }
    let mut frame = Frame { eh_frame, encoding: function.cie().encoding(), callee, stack };
    // The canonical frame address: the caller's stack pointer just before the call.
    let cfa = match &row.cfa {
        CfaRule::RegisterAndOffset { register, offset } => {
            frame.register(*register)?.checked_add_signed(*offset as isize)?
        }
        CfaRule::Expression(expression) => frame.evaluate(expression, None)?,
    };
    let return_address = frame.recover(&return_address, cfa)?;
    let fp = fp.map_or(Some(callee.fp), |rule| frame.recover(&rule, cfa))?;
    advance(callee, Registers::new(return_address, cfa, fp), stack)
}

/// What the rules of one table row are applied to.
struct Frame<'m, 's> {
    eh_frame: EhFrame<Bytes<'m>>,
    encoding: Encoding,
    callee: Registers,
    stack: &'s mut Stack,
}

impl Frame<'_, '_> {
    fn register(&self, register: Register) -> Option<usize> {
        match register {
            Registers::SP => Some(self.callee.sp),
            Registers::FP => Some(self.callee.fp),
            _ => None,
        }
    }

    /// The value that a saved register had in the caller.
    fn recover(&mut self, rule: &RegisterRule<usize>, cfa: usize) -> Option<usize> {
        let slot = match rule {
            RegisterRule::Offset(offset) => cfa.checked_add_signed(*offset as isize)?,
            RegisterRule::Expression(expression) => self.evaluate(expression, Some(cfa))?,
            _ => return None,
        };
        self.stack.read(slot)
    }

    /// Functions that realign or switch the stack, and signal handlers' callers, describe their frames
    /// with expressions. Those only follow pointers from a register, so they need no stack of values,
    /// and gimli's evaluator would be a large part of every program.
    fn evaluate(
        &mut self,
        code: &UnwindExpression<usize>,
        mut value: Option<usize>,
    ) -> Option<usize> {
        let mut operations = code.get(&self.eh_frame).ok()?.operations(self.encoding);
        while let Some(operation) = operations.next().ok()? {
            value = Some(match operation {
                Operation::RegisterOffset { register, offset, .. } => {
                    self.register(register)?.checked_add_signed(offset as isize)?
                }
                Operation::Deref { size: 8, .. } => self.stack.read(value?)?,
                Operation::PlusConstant { value: more } => value?.checked_add(more as usize)?,
                _ => return None,
            });
        }
        value
    }
}
