//! The faults of gfx10 and later, which particular waits cure.

use madcap_amd_isa::{Feature, Flags, Format, Generation, Op as I, Operand, Role, Target, symbolic};

use super::{Watcher, control, leaves, unite};
use crate::code::{Additions, Item, Note};
use crate::finish::with_operands;
use crate::operands::{Operands, Run, is_transcendental, is_vector_memory};

/// The SGPRs and VCC.
const ORDINARY: u128 = (1 << 108) - 1;

/// Sets of scalar registers, and vector results, that a next instruction could trip over.
#[derive(Clone, Default, PartialEq)]
pub struct Exposure {
    read_by_vector_memory: u128,
    read_by_scalar_memory: u128,
    read_by_valu: u128,
    written_by_salu: u128,
    written_by_valu: u128,
    /// Each with the vector instructions since.
    transcendental_results: Vec<(Run, u8)>,
    wmma_results: Vec<Run>,
    has_recent_valu: bool,
    has_recent_atomic: bool,
    /// Whether LDS and vector memory were used, before the last branch and since.
    accesses: [[bool; 2]; 2],
}

/// A wait until these dependency counters of the ALU are zero.
fn settle(target: &Target, names: &[&str]) -> Item {
    let counters = symbolic::dependency_counters(target);
    let chosen = counters.iter().filter(|counter| names.iter().any(|name| counter.name.ends_with(name)));
    control(
        target,
        I::S_WAITCNT_DEPCTR,
        chosen.fold(symbolic::Counter::idle(counters), |operand, counter| counter.set(operand, 0)),
    )
}

impl Exposure {
    pub fn on_entry(is_kernel: bool) -> Self {
        let unknown = if is_kernel { 0 } else { ORDINARY };
        Self { read_by_valu: unknown, accesses: [[!is_kernel; 2], [false; 2]], ..Self::default() }
    }

    fn gfx101(&mut self, item: &Item, operands: &Operands, target: &Target, out: &mut Additions) {
        let (format, writes) = (item.inst.row.format, if leaves(item) { u128::MAX } else { operands.scalar_writes() });
        if (format.is_vector_alu() || leaves(item)) && self.read_by_scalar_memory & writes != 0 {
            out.push(with_operands(target, I::S_MOV_B32, &[Operand::NULL, Operand::NULL]).into());
            self.read_by_scalar_memory = 0;
        }
        if format.is_vector_alu() {
            self.read_by_vector_memory = 0;
        } else if self.read_by_vector_memory & writes != 0 {
            out.push(settle(target, &["vm_vsrc"]));
            self.read_by_vector_memory = 0;
        }
        if format == Format::Smem {
            self.read_by_scalar_memory |= operands.scalar_reads();
        } else if format == Format::Ds || is_vector_memory(format) {
            self.read_by_vector_memory |= operands.scalar_reads() | Run::EXEC.scalars();
            let kind = usize::from(format == Format::Ds);
            if self.accesses[0][1 - kind] {
                out.push(control(target, I::S_WAITCNT_VSCNT, 0));
                self.accesses = Default::default();
            }
            self.accesses[1][kind] = true;
        } else if leaves(item) {
            self.accesses[0] = [true; 2];
        } else if let Note::Branch(_) = item.note {
            self.accesses[0] = [0, 1].map(|kind| self.accesses[0][kind] || self.accesses[1][kind]);
        }
    }

    /// gfx11 forwards a result wrongly from a transcendental instruction, and in wave64 across a change of EXEC.
    fn forwarding(&mut self, item: &Item, operands: &Operands, target: &Target, out: &mut Additions) {
        const REACH: u8 = 6;
        let (inst, format) = (&item.inst, item.inst.row.format);
        let is_too_soon = |&(result, _): &(Run, u8)| leaves(item) || format.is_vector_alu() && operands.reads(result);
        let changes_lanes = self.has_recent_valu && (operands.changes_lanes(inst) || leaves(item));
        let must_wait = changes_lanes || self.transcendental_results.iter().any(is_too_soon);
        out.extend(must_wait.then(|| settle(target, &["va_vdst"])));
        if must_wait || format == Format::Ds || is_vector_memory(format) {
            self.transcendental_results.clear();
            self.has_recent_valu = false;
        }
        if format.is_vector_alu() {
            self.has_recent_valu = target.wave_size() == 64;
            self.transcendental_results.retain_mut(|(_, since)| (*since += 1, *since < REACH).1);
            self.transcendental_results.extend(
                (!target.has(Feature::ScalarFloat) && is_transcendental(inst)).then_some((operands.writes[0], 0)),
            );
        }
    }

    /// Once a vector instruction has read a scalar register, a write to that may not be waited for: on gfx11 where it was
    /// a wave64 mask, and on gfx12 always, and for both of a pair.
    fn scalar_writes(&mut self, item: &Item, operands: &Operands, target: &Target, out: &mut Additions) {
        const EVEN: u128 = u128::MAX / 3;
        let (inst, format, is_gfx12) = (&item.inst, item.inst.row.format, target.generation == Generation::Gfx12);
        let is_vector = format.is_vector_alu();
        if !is_vector && !format.is_scalar_alu() {
            return;
        }
        let reads = if leaves(item) { ORDINARY } else { operands.scalar_reads() & ORDINARY };
        let after_valu = if is_vector || !is_gfx12 || leaves(item) { reads & self.written_by_valu } else { 0 };
        if reads & self.written_by_salu != 0 || after_valu != 0 {
            out.push(settle(target, if after_valu == 0 { &["sa_sdst"] } else { &["sa_sdst", "va_sdst", "va_vcc"] }));
            self.written_by_salu = 0;
            self.written_by_valu &= if after_valu == 0 { ORDINARY } else { 0 };
        }
        if leaves(item) {
            self.read_by_valu = ORDINARY;
            // A function settles its own writes before it returns, and inline assembly does not.
            if let Note::Assembly(_) = item.note {
                (self.written_by_salu, self.written_by_valu) = (ORDINARY, ORDINARY);
            }
            return;
        }
        if is_vector && is_gfx12 {
            self.read_by_valu |= ((reads | reads >> 1) & EVEN) * 3;
        } else if is_vector
            && (inst.row.has(Flags::READS_VCC) || inst.row.operands().iter().any(|spec| spec.role == Role::Mask))
        {
            self.read_by_valu |= reads;
        }
        let exposed = operands.scalar_writes() & self.read_by_valu;
        if !is_vector {
            self.written_by_salu |= exposed;
        } else {
            self.written_by_valu |= exposed;
        }
    }

    fn wmma(&mut self, item: &Item, operands: &Operands, target: &Target, out: &mut Additions) {
        let is_wmma = item.inst.row.has(Flags::WMMA);
        let is_factor = |&result: &Run| {
            leaves(item)
                || is_wmma
                    && operands.reads[..2 + usize::from(item.inst.row.has(Flags::ACCUMULATES))]
                        .iter()
                        .any(|factor| factor.overlaps(result))
        };
        out.extend(self.wmma_results.iter().any(is_factor).then(|| Item::from(with_operands(target, I::V_NOP, &[]))));
        if item.inst.row.format.is_vector_alu() || leaves(item) {
            self.wmma_results.clear();
            self.wmma_results.extend(is_wmma.then_some(operands.writes[0]));
        }
    }
}

impl Watcher for Exposure {
    fn step(&mut self, _: &[Item], item: &Item, target: &Target, out: &mut Additions) {
        let (inst, mut operands) = (&item.inst, Operands::of(&item.inst));
        if target.generation == Generation::Gfx10 {
            // The denormal mode must not change under a float atomic.
            out.extend((self.has_recent_atomic && inst.op() == I::S_DENORM_MODE).then(|| control(target, I::S_NOP, 2)));
            self.has_recent_atomic =
                inst.row.has(Flags::ATOMIC) || self.has_recent_atomic && !inst.row.format.is_vector_alu();
            if !target.has(Feature::Gfx103) {
                if operands.changes_lanes(inst) {
                    operands.writes[1] = Run::EXEC;
                }
                self.gfx101(item, &operands, target, out);
            }
            return;
        }
        self.wmma(item, &operands, target, out);
        if target.generation == Generation::Gfx11 {
            self.forwarding(item, &operands, target, out);
        }
        if target.generation == Generation::Gfx12 || target.wave_size() == 64 {
            self.scalar_writes(item, &operands, target, out);
        }
    }

    fn merge(&mut self, other: &Self) -> bool {
        let before = self.clone();
        self.read_by_vector_memory |= other.read_by_vector_memory;
        self.read_by_scalar_memory |= other.read_by_scalar_memory;
        self.read_by_valu |= other.read_by_valu;
        self.written_by_salu |= other.written_by_salu;
        self.written_by_valu |= other.written_by_valu;
        self.has_recent_valu |= other.has_recent_valu;
        self.has_recent_atomic |= other.has_recent_atomic;
        self.accesses
            .as_flattened_mut()
            .iter_mut()
            .zip(other.accesses.as_flattened())
            .for_each(|(known, new)| *known |= new);
        unite(&mut self.transcendental_results, &other.transcendental_results);
        unite(&mut self.wmma_results, &other.wmma_results);
        *self != before
    }
}
