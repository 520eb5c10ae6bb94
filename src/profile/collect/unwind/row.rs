//! Finds the row of a function's table for one address.
//!
//! gimli's own rows hold every register, and take kilobytes of the stack of the thread that is
//! allocating. A walk needs three columns.

use gimli::{
    BaseAddresses, CallFrameInstruction as Instruction, CfaRule, EhFrame, FrameDescriptionEntry,
    Register, RegisterRule,
};

use super::registers::Registers;

pub(super) type Bytes<'m> = gimli::EndianSlice<'m, gimli::NativeEndian>;

/// How many rows can be remembered at once. Compilers need one.
const REMEMBERED: usize = 3;

#[derive(Clone, Default)]
pub(super) struct Row {
    pub cfa: CfaRule<usize>,
    pub return_address: Option<RegisterRule<usize>>,
    pub fp: Option<RegisterRule<usize>>,
}

impl Row {
    // Out of line, so that its frame does not add to those of the search for the function.
    #[inline(never)]
    pub(super) fn at<'m>(
        pc: u64,
        function: &FrameDescriptionEntry<Bytes<'m>>,
        eh_frame: &EhFrame<Bytes<'m>>,
        bases: &BaseAddresses,
    ) -> Option<Row> {
        let common = function.cie();
        let scaled = |offset: i64| offset.wrapping_mul(common.data_alignment_factor());
        let link = common.return_address_register();
        let (mut row, mut initial, mut address) =
            (Row::default(), Row::default(), function.initial_address());
        let (mut remembered, mut depth) = (<[Row; REMEMBERED]>::default(), 0usize);
        let (mut instructions, mut is_common) = (common.instructions(eh_frame, bases), true);
        while address <= pc {
            let Some(instruction) = instructions.next().ok()? else {
                if !std::mem::take(&mut is_common) {
                    break;
                }
                (initial, instructions) = (row.clone(), function.instructions(eh_frame, bases));
                continue;
            };
            let mut set = |register, rule| row.set(register, link, Some(rule));
            match instruction {
                Instruction::SetLoc { address: next } => address = next,
                Instruction::AdvanceLoc { delta } => {
                    address = address.checked_add(
                        u64::from(delta).wrapping_mul(common.code_alignment_factor()),
                    )?;
                }
                Instruction::DefCfa { register, offset } => {
                    row.cfa = CfaRule::RegisterAndOffset { register, offset: offset as i64 };
                }
                Instruction::DefCfaSf { register, factored_offset } => {
                    row.cfa =
                        CfaRule::RegisterAndOffset { register, offset: scaled(factored_offset) };
                }
                Instruction::DefCfaRegister { register } => *row.cfa_parts()?.0 = register,
                Instruction::DefCfaOffset { offset } => *row.cfa_parts()?.1 = offset as i64,
                Instruction::DefCfaOffsetSf { factored_offset } => {
                    *row.cfa_parts()?.1 = scaled(factored_offset)
                }
                Instruction::DefCfaExpression { expression } => {
                    row.cfa = CfaRule::Expression(expression)
                }
                Instruction::Undefined { register } => set(register, RegisterRule::Undefined),
                Instruction::SameValue { register } => set(register, RegisterRule::SameValue),
                Instruction::Offset { register, factored_offset } => {
                    set(register, RegisterRule::Offset(scaled(factored_offset as i64)));
                }
                Instruction::OffsetExtendedSf { register, factored_offset } => {
                    set(register, RegisterRule::Offset(scaled(factored_offset)));
                }
                Instruction::Expression { register, expression } => {
                    set(register, RegisterRule::Expression(expression))
                }
                // A walk follows none of these.
                Instruction::ValOffset { register, .. }
                | Instruction::ValOffsetSf { register, .. }
                | Instruction::ValExpression { register, .. }
                | Instruction::Register { dest_register: register, .. } => {
                    set(register, RegisterRule::Architectural)
                }
                Instruction::Restore { register } => {
                    let rule = if register == link { &initial.return_address } else { &initial.fp };
                    row.set(register, link, rule.clone());
                }
                Instruction::RememberState => {
                    *remembered.get_mut(depth)? = row.clone();
                    depth += 1;
                }
                Instruction::RestoreState => {
                    depth = depth.checked_sub(1)?;
                    row = remembered[depth].clone();
                }
                Instruction::ArgsSize { .. } | Instruction::NegateRaState | Instruction::Nop => {}
            }
        }
        Some(row)
    }

    /// `link` is the column of the return address.
    fn set(&mut self, register: Register, link: Register, rule: Option<RegisterRule<usize>>) {
        if register == link {
            self.return_address = rule;
        } else if register == Registers::FP {
            self.fp = rule;
        }
    }

    fn cfa_parts(&mut self) -> Option<(&mut Register, &mut i64)> {
        match &mut self.cfa {
            CfaRule::RegisterAndOffset { register, offset } => Some((register, offset)),
            CfaRule::Expression(_) => None,
        }
    }
}
