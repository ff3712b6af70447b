//! Before gfx10 the hardware does not check some dependencies, and `s_nop` must keep the instructions apart.

use madcap_amd_isa::{Feature, Flags, Format, Generation, Inst, Modifier, Op as I, Slot, Target};

use super::{Watcher, control, leaves};
use crate::code::{Additions, Item, Note};
use crate::operands::{Operands, Run, is_transcendental, is_vector_memory, keeps_part_of_result};

#[derive(Clone, Copy, PartialEq)]
struct Earlier {
    inst: Inst,
    operands: Operands,
    /// In wait states: how long ago it ran, and the most that anything needs after it.
    age: u8,
    reach: u8,
}

#[derive(Clone, Default)]
pub struct Recent {
    earlier: Vec<Earlier>,
    /// So many ways meet here that it is quicker to wait for anything.
    is_unknown: bool,
}

/// How many passes of four cycles a matrix instruction takes.
fn passes(inst: &Inst, target: &Target) -> u8 {
    let name = inst.op().name();
    let slow = [("_4x4x", 2), ("_16x16x", 8)]
        .into_iter()
        .find(|(shape, _)| name.contains(shape))
        .map_or(16, |(_, passes)| passes);
    let is_narrow =
        !name.ends_with("_f32") && !name.ends_with("_f64") && !name.ends_with("f8f6f4") && !name.contains("b_");
    if target.generation == Generation::Gfx94 && is_narrow { slow / 2 } else { slow }
}

fn is_matrix(inst: &Inst) -> bool {
    matches!(inst.row.format, Format::Mai | Format::MaiScale)
}

fn is_dot(inst: &Inst) -> bool {
    inst.op().name().starts_with("v_dot")
}

fn reach(inst: &Inst, operands: &Operands, target: &Target) -> u8 {
    let format = inst.row.format;
    match () {
        () if is_matrix(inst) && inst.op().name().ends_with("_f64") => 19,
        () if is_matrix(inst) => passes(inst, target) + 3 + u8::from(target.has(Feature::WideMatrix)),
        () if format.is_vector_alu() && operands.scalar_writes() != 0 => 5,
        () if format.is_vector_alu() => 2 + u8::from(is_dot(inst) || inst.op() == I::V_ACCVGPR_WRITE_B32),
        () if is_vector_memory(format) && inst[Slot::DATA].dwords() > 2 => 2,
        () if matches!(inst.op(), I::S_SETREG_B32 | I::S_SETREG_IMM32_B32) => 2,
        () if format.is_scalar_alu() && target.generation == Generation::Gfx6 => 4,
        () => (format.is_scalar_alu() && operands.writes(Run::M0)).into(),
    }
}

impl Earlier {
    /// Another function can take a descriptor only from the scalar registers that pass arguments.
    fn matters_to_other_functions(&self) -> bool {
        let written = self.operands.scalar_writes();
        let passed = crate::abi::ARGUMENT_SGPRS.fold(Run::M0.scalars(), |set, number| set | 1 << number);
        !self.inst.row.format.is_scalar_alu() || written == 0 || written & passed != 0
    }

    /// The wait states that must lie between this instruction and a later one.
    fn distance(&self, inst: &Inst, operands: &Operands, target: &Target) -> u8 {
        let (own, format) = (self.inst.row.format, inst.row.format);
        let touches = |&result: &Run| operands.reads(result) | operands.writes(result);
        if own.is_vector_alu() && own < Format::Vop3p && !self.operands.writes.iter().any(touches) {
            return 0;
        }
        match () {
            () if is_matrix(&self.inst) => self.after_matrix(inst, operands, target),
            () if own.is_vector_alu() => self
                .operands
                .writes
                .iter()
                .map(|&result| self.after_vector(result, inst, operands, target))
                .max()
                .unwrap_or(0),
            () if is_vector_memory(own)
                && format.is_vector_alu()
                && operands.writes(self.operands.source(Slot::DATA)) =>
            {
                1 + u8::from(target.generation == Generation::Gfx94)
            }
            () if !own.is_scalar_alu() => 0,
            () if self.inst.op().name().starts_with("s_setreg") => {
                2 * u8::from(matches!(inst.op(), I::S_SETREG_B32 | I::S_SETREG_IMM32_B32 | I::S_GETREG_B32))
            }
            () if format == Format::Smem => {
                4 * u8::from(inst[Slot::BASE].dwords() == 4 && operands.reads(self.operands.writes[0]))
            }
            () => (self.operands.writes(Run::M0)
                && (inst.row.has(Flags::READS_M0 | Flags::LDS_ONLY)
                    || inst.is_set(Modifier::Lds)
                    || inst.is_set(Modifier::Gds)
                    || matches!(
                        inst.op(),
                        I::S_SENDMSG | I::S_SENDMSGHALT | I::S_TTRACEDATA | I::DS_APPEND | I::DS_CONSUME
                    )))
            .into(),
        }
    }

    fn after_vector(&self, result: Run, inst: &Inst, operands: &Operands, target: &Target) -> u8 {
        if result.is_empty() {
            return 0;
        }
        let (format, is_cdna3, is_read) =
            (inst.row.format, target.generation == Generation::Gfx94, operands.reads(result));
        let selects_lane =
            matches!(inst.op(), I::V_READLANE_B32 | I::V_WRITELANE_B32) && operands.source(Slot::SRC1).overlaps(result);
        // gfx908 moves accumulators through the matrix unit.
        let moves = |inst: &Inst| {
            target.generation == Generation::Gfx9 && matches!(inst.op(), I::V_ACCVGPR_READ_B32 | I::V_ACCVGPR_WRITE_B32)
        };
        match result.is_vector() {
            true if moves(&self.inst) && (is_vector_memory(format) || format == Format::Ds) => 1 + u8::from(is_read),
            true if is_read && (moves(inst) || moves(&self.inst) && is_matrix(inst)) => {
                2 + u8::from(self.inst.op() == I::V_ACCVGPR_WRITE_B32)
            }
            _ if !is_read && !operands.writes(result) => 0,

            true if target.has(Feature::UnifiedAccumulators) && is_dot(&self.inst) => {
                let only_accumulates =
                    inst.op() == self.inst.op() && !operands.reads[..2].iter().any(|factor| factor.overlaps(result));
                if only_accumulates { 0 } else { 3 }
            }
            _ if !is_read => (is_cdna3 && keeps_part_of_result(&self.inst)).into(),
            true if is_matrix(inst) || inst.form().is_dpp() => 2,
            true if !is_cdna3 || !format.is_vector_alu() => 0,
            true if inst.op().name().starts_with("v_permlane") => 2,
            true if keeps_part_of_result(&self.inst) => 1,
            true => (matches!(inst.op(), I::V_READLANE_B32 | I::V_READFIRSTLANE_B32)
                || is_transcendental(&self.inst) && !is_transcendental(inst))
            .into(),
            false if selects_lane || matches!(inst.op(), I::V_DIV_FMAS_F32 | I::V_DIV_FMAS_F64) => 4,
            false if is_vector_memory(format) => 5 * u8::from(target.generation >= Generation::Gfx8),
            false if format == Format::Smem => 4 * u8::from(target.generation == Generation::Gfx6),
            false => {
                2 * u8::from(
                    is_cdna3
                        && format.is_vector_alu()
                        && !matches!(inst.op(), I::V_ADD_CO_CI_U32 | I::V_SUB_CO_CI_U32 | I::V_SUBREV_CO_CI_U32),
                )
            }
        }
    }

    fn after_matrix(&self, inst: &Inst, operands: &Operands, target: &Target) -> u8 {
        // A sparse product adds to its result, and has an index for its third source.
        let addend_of = |inst: &Inst, operands: &Operands| {
            if inst.row.has(Flags::ACCUMULATES) { operands.writes[0] } else { operands.source(Slot::SRC2) }
        };
        let (result, addend) = (self.operands.writes[0], addend_of(&self.inst, &self.operands));
        let is_chained = || {
            inst.op() == self.inst.op()
                && addend_of(inst, operands) == result
                && !operands.reads[..2].iter().any(|factor| factor.overlaps(result))
        };
        match is_matrix(inst) {
            true if is_chained() => {
                if passes(inst, target) == 2 {
                    4
                } else {
                    0
                }
            }
            _ if operands.reads(result) => self.reach,
            true => 0,
            false if operands.writes(result) => self.reach,
            false if operands.writes(addend) => passes(&self.inst, target) - 1,
            false => 2 * u8::from(matches!(inst.op(), I::V_FMA_F64 | I::V_FMAC_F64)),
        }
    }
}

impl Recent {
    fn pass(&mut self, states: u8) {
        self.earlier.retain_mut(|earlier| {
            earlier.age += states;
            earlier.age < earlier.reach
        });
    }
}

impl Watcher for Recent {
    fn step(&mut self, _: &[Item], item: &Item, target: &Target, out: &mut Additions) {
        const LONGEST_NOP: u8 = 8;
        const LONGEST_REACH: u8 = 20;
        let (inst, operands) = (&item.inst, Operands::of(&item.inst));
        let distance = |earlier: &Earlier| {
            if leaves(item) && item.note == Note::None && !earlier.matters_to_other_functions() {
                0
            } else if leaves(item) {
                // The jump is one wait state, and the wait with which a callee begins is another.
                earlier.reach.saturating_sub(u8::from(item.note == Note::None) + u8::from(inst.op() == I::S_SWAPPC_B64))
            } else {
                earlier.distance(inst, &operands, target)
            }
        };
        let needed = self
            .earlier
            .iter()
            .map(|earlier| distance(earlier).saturating_sub(earlier.age))
            .max()
            .unwrap_or(0)
            .max(if std::mem::take(&mut self.is_unknown) { LONGEST_REACH } else { 0 });
        out.extend(
            (0..needed)
                .step_by(LONGEST_NOP.into())
                .map(|done| control(target, I::S_NOP, u32::from(LONGEST_NOP.min(needed - done)) - 1)),
        );
        self.pass(needed + 1);
        // Inline assembly may have ended with a vector instruction that wrote any register.
        let (inst, operands) = match item.note {
            Note::Assembly(_) => {
                (&crate::finish::instruction(target, I::V_MOV_B32), Operands { writes: Run::FILES, ..operands })
            }
            _ => (inst, operands),
        };
        let reach = reach(inst, &operands, target);
        self.earlier.extend((reach > 0).then_some(Earlier { inst: *inst, operands, age: 0, reach }));
    }

    fn merge(&mut self, other: &Self) -> bool {
        const MOST_LISTED: usize = 64;
        let known = self.earlier.len();
        if known > MOST_LISTED || self.is_unknown || other.is_unknown {
            return !std::mem::replace(&mut self.is_unknown, true);
        }
        for new in &other.earlier {
            if !self.earlier.iter().any(|earlier| earlier.age <= new.age && earlier.inst == new.inst) {
                self.earlier.push(*new);
            }
        }
        self.earlier.len() > known
    }
}
