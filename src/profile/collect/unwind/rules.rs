//! Remembers how to step from each call site, so that few steps read a table.
//!
//! An entry is one word, with the call site in it, so threads share the cache without a lock.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use gimli::{CfaRule, RegisterRule};

use super::registers::Registers;
use super::stack::Stack;

const WORD: usize = size_of::<usize>();
/// The low bits of a call site, mixed with the others, choose its entry, which holds only the others.
const INDEX_BITS: u32 = 12;
const RULE_BITS: u32 = 28;

/// No entry leads to other data, so its accesses are relaxed.
static RULES: [AtomicU64; 1 << INDEX_BITS] = [const { AtomicU64::new(0) }; 1 << INDEX_BITS];

/// How nearly all frames are laid out, in words. From the lowest bit up, it holds:
///
/// | Bits | Field |
/// |---|---|
/// | 7 | How far below the caller's stack pointer the return address is. It is never zero. |
/// | 7 | The same for the caller's frame pointer, or zero if the function leaves that alone |
/// | 1 | Whether the last field counts from the frame pointer, and not from the stack pointer |
/// | 13 | How far above that register the caller's stack pointer is |
#[derive(Clone, Copy)]
pub(super) struct Rule(u64);

impl Rule {
    pub(super) fn new(
        cfa: &CfaRule<usize>,
        return_address: &RegisterRule<usize>,
        fp: Option<&RegisterRule<usize>>,
    ) -> Option<Rule> {
        let words = |bytes: i64, bits: u32| {
            let bytes = u64::try_from(bytes).ok().filter(|it| it.is_multiple_of(WORD as u64))?;
            Some(bytes / WORD as u64).filter(|words| (1..1 << bits).contains(words))
        };
        let slot = |rule: &RegisterRule<usize>| match rule {
            RegisterRule::Offset(offset) => words(offset.checked_neg()?, 7),
            _ => None,
        };
        let CfaRule::RegisterAndOffset { register, offset } = cfa else { return None };
        let base = [Registers::SP, Registers::FP].iter().position(|it| it == register)? as u64;
        let fp = fp.map_or(Some(0), slot)?;
        Some(Rule(slot(return_address)? | fp << 7 | base << 14 | words(*offset, 13)? << 15))
    }

    #[inline]
    pub(super) fn caller(self, callee: Registers, stack: &mut Stack) -> Option<Registers> {
        let field = |shift: u32, bits: u32| (self.0 >> shift & ((1 << bits) - 1)) as usize;
        let base = if field(14, 1) == 0 { callee.sp } else { callee.fp };
        let sp = base.checked_add(field(15, 13) * WORD)?;
        let mut saved = |words: usize| stack.read(sp.checked_sub(words * WORD)?);
        let fp = if field(7, 7) == 0 { callee.fp } else { saved(field(7, 7))? };
        Some(Registers::new(saved(field(0, 7))?, sp, fp))
    }
}

/// The entry for a call site, and the bits that tell it from the others that share the entry.
#[inline]
fn place(pc: usize) -> (&'static AtomicU64, u64) {
    let upper = pc >> INDEX_BITS;
    (&RULES[(pc ^ upper) % RULES.len()], upper as u64)
}

#[inline]
pub(super) fn recall(pc: usize) -> Option<Rule> {
    let (entry, upper) = place(pc);
    let word = entry.load(Relaxed);
    (word >> RULE_BITS == upper && word != 0).then_some(Rule(word & ((1 << RULE_BITS) - 1)))
}

/// The call site must be in an object that is never unloaded.
pub(super) fn remember(pc: usize, rule: Rule) {
    let (entry, upper) = place(pc);
    if upper.leading_zeros() >= RULE_BITS {
        entry.store(upper << RULE_BITS | rule.0, Relaxed);
    }
}
