//! Checks an allocation against liveness that is worked out afresh, before any copy is coalesced.

use super::liveness::{Liveness, Scope};
use super::{Allocation, VCC, alignment};
use crate::abi;
use crate::mir::{Bank, Mir, Reg, Traits};

/// Says what is wrong, if anything is.
pub fn check(mir: &Mir, allocation: &Allocation, target: &madcap_amd_isa::Target) -> Result<(), String> {
    let number = |reg: Reg| allocation.numbers[reg as usize];
    let name = |reg: Reg| format!("{:?} register {}", mir.bank(reg), number(reg));
    for instr in mir
        .blocks
        .iter()
        .flat_map(|block| &block.code)
        .map(|&index| &mir.instrs[index as usize])
        .filter(|instr| !instr.has(Traits::MARKER))
    {
        for run in (0..instr.regs.len()).map(|slot| instr.run(slot)).filter(|run| !run.is_empty()) {
            let is_aligned =
                u32::from(number(run.start)).is_multiple_of(alignment(target, mir.bank(run.start), run.len() as u32));
            let is_split = mir.bank(run.start) == Bank::Scalar
                && (number(run.start) + 1..number(run.start) + run.len() as u16).contains(&VCC);
            if !is_aligned
                || is_split
                || !run.clone().zip(number(run.start)..).all(|(reg, wanted)| number(reg) == wanted)
            {
                return Err(format!("the operand that starts at {} is not an aligned run", name(run.start)));
            }
        }
    }
    let liveness = Liveness::of(mir, Scope { has_scalars: true, joins_clauses: false, lingers: false });
    let mut stretches: Vec<_> =
        (0..).zip(&liveness.stretches).flat_map(|(reg, all)| all.iter().map(move |stretch| (reg, *stretch))).collect();
    stretches.sort_unstable_by_key(|&(reg, stretch)| (mir.bank(reg) as u8, number(reg), stretch.start));
    for sharing in stretches.chunk_by(|a, b| (mir.bank(a.0), number(a.0)) == (mir.bank(b.0), number(b.0))) {
        let (mut end, mut holds) = (0, 0);
        for &(reg, stretch) in sharing {
            // Inline assembly may name one register as an input and as an output.
            if stretch.start < end && stretch.holds != holds && mir.group(reg).fixed.is_none() {
                return Err(format!("{} holds two values at point {}", name(reg), stretch.start));
            }
            let next_call = liveness.calls.get(liveness.calls.partition_point(|&call| call < stretch.start));
            if next_call.is_some_and(|&call| call < stretch.end)
                && !abi::is_callee_saved(target, mir.bank(reg), number(reg))
            {
                return Err(format!("{} is live across a call that may overwrite it", name(reg)));
            }
            if stretch.end > end {
                (end, holds) = (stretch.end, stretch.holds);
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use madcap_amd_isa::{Op, Operand, Slot, Target};

    use super::*;
    use crate::mir::{Instr, MachineBlock};

    #[test]
    fn two_live_values_cannot_share_a_register() {
        let (target, mut mir) = (Target::new("gfx900", "").unwrap(), Mir::new(4));
        let regs = [(); 2].map(|()| mir.new_group(Bank::Vector, 1));
        let code =
            [Slot::DST, Slot::SRC0].into_iter().flat_map(|slot| regs.map(|reg| (slot, reg))).map(|(slot, reg)| {
                let mut instr = Instr::new(crate::finish::instruction(&target, Op::V_MOV_B32), Default::default());
                (instr.inst[slot], instr.regs[slot.index()]) = (Operand::vgpr(0), reg);
                mir.add(instr)
            });
        let block = MachineBlock { code: code.collect(), ..MachineBlock::default() };
        mir.blocks.push(block);
        let given =
            |numbers: [u16; 3]| check(&mir, &Allocation { numbers: numbers.into(), ..Allocation::default() }, &target);
        assert_eq!(given([0, 4, 5]), Ok(()));
        assert_eq!(given([0, 4, 4]), Err("Vector register 4 holds two values at point 3".into()));
    }
}
