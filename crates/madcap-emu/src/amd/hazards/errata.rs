//! Faults of particular GPUs, which no number of `s_nop`s cures.
//!
//! Each is a little state machine over the instructions of a wave.

use madcap_amd_isa::{Feature, Format, Generation, Inst, Op, Slot, Target, symbolic};

use super::Traits;
use super::kind::Kind;
use crate::amd::descriptor::Allocation;
use crate::amd::registers::{self, EXEC, FIRST_VGPR, VCC};
use crate::amd::step::{Program, Step, Use};
use crate::amd::waits::{Queue, Wait};
use crate::fault::Fault;

const VCC_BITS: u128 = 3 << VCC;
const EXEC_BITS: u128 = 3 << EXEC;
/// The SGPRs and `vcc`.
const ORDINARY: u128 = (1 << (VCC + 2)) - 1;

/// The scalar registers that an instruction uses, a bit for each.
#[derive(Clone, Copy, Default)]
pub struct Scalars {
    reads: u128,
    mask_reads: u128,
    writes: u128,
}

impl Scalars {
    pub fn of(uses: &[Use]) -> Self {
        let set = |picks: fn(&Use) -> bool| {
            let registers = uses.iter().filter(|used| picks(used)).flat_map(|used| used.registers());
            registers.filter(|&register| register < 128).fold(0, |set, register| set | 1 << register)
        };
        Self {
            reads: set(|used| !used.is_write),
            mask_reads: set(|used| !used.is_write && used.is_mask),
            writes: set(|used| used.is_write),
        }
    }
}

/// Some scalar registers, and the last instruction that added to them.
#[derive(Clone, Copy, Default)]
struct Marked {
    registers: u128,
    pc: u64,
}

impl Marked {
    fn add(&mut self, registers: u128, pc: u64) {
        if registers != 0 {
            *self = Self { registers: self.registers | registers, pc };
        }
    }

    fn clear_if(&mut self, holds: bool) {
        if holds {
            self.registers = 0;
        }
    }

    /// `vcc` has a counter of its own.
    fn clear_parts(&mut self, sgprs: bool, vcc: bool) {
        self.registers &= if sgprs { 0 } else { !VCC_BITS } | if vcc { 0 } else { VCC_BITS };
    }

    /// For registers that the vector unit wrote.
    fn forbid_until_settled(self, registers: u128, why: &'static str) -> Outcome {
        self.forbid(registers & VCC_BITS, why, "depctr_va_vcc(0)")?;
        self.forbid(registers, why, "depctr_va_sdst(0)")
    }

    fn forbid(self, registers: u128, why: &'static str, cure: &'static str) -> Outcome {
        let shared = self.registers & registers;
        if shared == 0 { Ok(()) } else { hazard(Some(shared.trailing_zeros() as usize), self.pc, why, cure) }
    }
}

struct Hazard {
    register: Option<usize>,
    /// Of the earlier instruction.
    pc: u64,
    why: &'static str,
    cure: &'static str,
}

type Outcome = Result<(), Box<Hazard>>;

#[cold]
fn hazard(register: Option<usize>, pc: u64, why: &'static str, cure: &'static str) -> Outcome {
    Err(Box::new(Hazard { register, pc, why, cure }))
}

fn forbid(earlier: Option<u64>, why: &'static str, cure: &'static str) -> Outcome {
    earlier.map_or(Ok(()), |pc| hazard(None, pc, why, cure))
}

/// A vector result that may not have reached its register.
#[derive(Clone, Copy)]
struct Recent {
    results: [Option<Use>; 2],
    kind: Kind,
    pc: u64,
    /// Whether the scalar unit has written `exec` between this and the next.
    precedes_new_exec: bool,
}

impl Recent {
    fn of(step: &Step, pc: u64) -> Self {
        let mut results = step.uses.iter().copied().filter(|used| used.is_write && used.is_vector());
        Self { results: [results.next(), results.next()], kind: step.traits.kind, pc, precedes_new_exec: false }
    }

    fn read_by(&self, step: &Step, picks: impl Fn(&Use) -> bool) -> Option<usize> {
        let mut reads = step.uses.iter().filter(|used| !used.is_write && picks(used));
        reads.find_map(|read| self.results.iter().flatten().find_map(|result| result.shared_half(*read)))
    }
}

#[derive(Clone, Copy, Default)]
struct State {
    stale_vccz: Option<u64>,
    has_scalar_load: bool,

    read_by_vmem: Marked,
    read_by_ds: Marked,
    read_by_smem: Marked,
    exec_read: Marked,
    /// The last LDS or vector memory access, and whether a branch has come since.
    access: Option<(Kind, u64, bool)>,
    /// With the wait states since.
    float_atomic: Option<(u64, u32)>,

    last_cmpx: Option<u64>,
    last_wmma: Option<Recent>,
    /// The last vector instructions since their results were all written, the latest first.
    forwarded: [Option<Recent>; 8],
    /// How many vector instructions from now `forwarded` still matters for.
    forwarding: u8,

    read_by_valu: u128,
    written_by_salu: Marked,
    written_by_valu: Marked,
}

pub struct Errata {
    target: Target,
    state: State,
}

fn is_gfx101(target: &Target) -> bool {
    target.generation == Generation::Gfx10 && !target.has(Feature::Gfx103)
}

/// gfx11 before 11.5.
fn is_gfx110(target: &Target) -> bool {
    target.generation == Generation::Gfx11 && !target.has(Feature::ScalarFloat)
}

/// The faults that one instruction can meet by itself.
pub fn check_alone(inst: &Inst, target: &Target, allocation: Allocation) -> Result<(), Fault> {
    let overlaps_result = |slot| inst[slot].is_vector() && inst[slot].index().wrapping_sub(inst[Slot::DST].index()) < 2;
    let is_last_vgpr =
        |slot| allocation.agprs == 0 && registers::number(inst[slot]) == Some(FIRST_VGPR + allocation.vgprs - 1);
    let why = match inst.op() {
        _ if is_gfx101(target) && Kind::of(inst, target).contains(Kind::BRANCH) && inst.immediate == 0x3F => {
            "gfx10.1 cannot branch by exactly 0x3f dwords"
        }
        _ if is_gfx101(target) && inst.row.format == Format::Flat && inst.immediate != 0 => {
            "gfx10.1 ignores the offset of a flat access"
        }
        Op::V_MAD_U64_U32 | Op::V_MAD_I64_I32
            if is_gfx110(target) && [Slot::SRC0, Slot::SRC1].into_iter().any(overlaps_result) =>
        {
            "on gfx11 the result of a 64-bit multiply-add must not overlap its factors"
        }
        Op::V_LSHLREV_B64 | Op::V_LSHRREV_B64 | Op::V_ASHRREV_I64
            if target.generation == Generation::Gfx90a && is_last_vgpr(Slot::SRC0) =>
        {
            "on gfx90a the amount of a 64-bit shift must not be in the last VGPR"
        }
        _ => return Ok(()),
    };
    Err(Fault::new(format!("hazard: {why}")))
}

impl Errata {
    pub fn new(target: &Target) -> Self {
        Self { target: *target, state: State::default() }
    }

    pub fn reset(&mut self) {
        self.state = State::default();
    }

    #[inline(always)]
    pub fn check(&mut self, step: &Step, pc: u64, program: &Program<'_>) -> Result<(), Fault> {
        let outcome = match self.target.generation {
            Generation::Gfx10 if is_gfx101(&self.target) => {
                self.float_atomics(step, pc).and(self.gfx101(step, pc)).and(self.lanes(step, pc))
            }
            Generation::Gfx10 => self.float_atomics(step, pc),
            Generation::Gfx11 => self.lanes(step, pc).and(self.forwarding(step, pc)).and(self.mask_writes(step, pc)),
            Generation::Gfx12 => self.lanes(step, pc).and(self.scalar_writes(step, pc)),
            _ => self.vccz(step, pc),
        };
        outcome.map_err(|hazard| {
            let Hazard { register, pc, why, cure } = *hazard;
            let subject = register.map_or(String::new(), |register| format!("{} ", registers::name(register)));
            Fault::new(format!("hazard: {subject}{why}, with no {cure} since {}", program.describe(pc)))
        })
    }

    /// Whether the instruction waits for everything in a queue.
    fn drains(&self, step: &Step, queue: Queue) -> bool {
        step.traits.kind.contains(Kind::WAIT)
            && Wait::decode(&step.inst, &self.target).is_some_and(|wait| wait.drains(queue))
    }

    /// Whether the instruction waits until one of the ALU's dependency counters is zero.
    #[inline]
    fn settles(&self, step: &Step, counter: &str) -> bool {
        let is_zero =
            |found: &symbolic::Counter| found.name.ends_with(counter) && found.get(step.inst.immediate as u32) == 0;
        step.inst.op() == Op::S_WAITCNT_DEPCTR && symbolic::dependency_counters(&self.target).iter().any(is_zero)
    }

    /// Before gfx10 only a write of all of `vcc` updates `vccz`, and before gfx8 a scalar load may spoil it.
    #[inline]
    fn vccz(&mut self, step: &Step, pc: u64) -> Outcome {
        let Traits { kind, scalars, .. } = step.traits;
        if self.target.generation < Generation::Gfx8 {
            self.state.has_scalar_load =
                kind.contains(Kind::SMEM) || self.state.has_scalar_load && !self.drains(step, Queue::Scalar);
        }
        let state = &mut self.state;
        if state.has_scalar_load && kind.contains(Kind::SMEM) {
            state.stale_vccz = Some(pc);
        } else if scalars.writes & VCC_BITS != 0 && !state.has_scalar_load {
            state.stale_vccz = (scalars.writes & VCC_BITS != VCC_BITS).then_some(pc);
        }
        let reads_vccz = kind.contains(Kind::BRANCH) && scalars.reads != 0;
        forbid(state.stale_vccz.filter(|_| reads_vccz), "vccz may not match vcc", "write of all of vcc")
    }

    fn float_atomics(&mut self, step: &Step, pc: u64) -> Outcome {
        let (kind, earlier) = (step.traits.kind, self.state.float_atomic);
        self.state.float_atomic = match earlier {
            _ if kind.contains(Kind::FLOAT_ATOMIC) => Some((pc, 0)),
            _ if kind.intersects(Kind::VALU | Kind::WAIT) => None,
            _ => earlier.map(|(pc, states)| (pc, states + step.traits.states)).filter(|&(_, states)| states < 3),
        };
        let earlier = earlier.filter(|_| step.inst.op() == Op::S_DENORM_MODE).map(|(pc, _)| pc);
        forbid(earlier, "the denormal mode changes under a float atomic", "wait")
    }

    fn gfx101(&mut self, step: &Step, pc: u64) -> Outcome {
        let Traits { kind, scalars: Scalars { reads, writes, .. }, .. } = step.traits;
        let (is_valu, has_read_sources) = (kind.contains(Kind::VALU), self.settles(step, "vm_vsrc"));
        let drained = [Queue::Vector, Queue::Lds, Queue::Scalar].map(|queue| self.drains(step, queue));
        let has_written = self.settles(step, "sa_sdst");
        let state = &mut self.state;
        if is_valu {
            state.read_by_smem.forbid(
                writes,
                "is written while a scalar load may still read it",
                "scalar ALU instruction",
            )?;
            state.exec_read.forbid(
                writes,
                "is written while the scalar unit may still read it",
                "depctr_sa_sdst(0)",
            )?;
        } else if kind.intersects(Kind::SALU | Kind::SMEM) {
            let named = step
                .uses
                .iter()
                .any(|used| used.is_write && used.slot.is_some() && usize::from(used.first) & !1 == EXEC);
            for marked in [state.read_by_vmem, state.read_by_ds] {
                let (why, cure) = (
                    "is written while a memory instruction may still read it",
                    "vector instruction or depctr_vm_vsrc(0)",
                );
                marked.forbid(if named { writes } else { writes & !EXEC_BITS }, why, cure)?;
            }
        }
        state.read_by_vmem.clear_if(is_valu || has_read_sources || drained[0]);
        state.read_by_ds.clear_if(is_valu || has_read_sources || drained[1]);
        state.read_by_smem.clear_if(
            drained[2]
                || kind.contains(Kind::SALU) && !kind.contains(Kind::WAIT) && step.inst.row.format != Format::Sopp,
        );
        state.exec_read.clear_if(has_written || is_valu && writes != 0);
        state.read_by_vmem.add(if kind.contains(Kind::VMEM) { reads | EXEC_BITS } else { 0 }, pc);
        state.read_by_ds.add(if kind.contains(Kind::DS) { reads | EXEC_BITS } else { 0 }, pc);
        state.read_by_smem.add(if kind.contains(Kind::SMEM) { reads } else { 0 }, pc);
        state.exec_read.add(if is_valu { 0 } else { reads & EXEC_BITS }, pc);

        let family = kind & (Kind::VMEM | Kind::DS);
        if step.inst.row.format == Format::Flat || step.inst.op() == Op::S_WAITCNT_VSCNT && step.inst.immediate == 0 {
            state.access = None;
        } else if !family.is_empty() {
            let crossed = state
                .access
                .replace((family, pc, false))
                .filter(|&(earlier, _, has_branched)| has_branched && earlier != family);
            return forbid(
                crossed.map(|(_, pc, _)| pc),
                "LDS and vector memory are used on either side of a branch",
                "s_waitcnt_vscnt null, 0",
            );
        } else if let Some((_, _, has_branched)) = &mut state.access {
            *has_branched |= kind.contains(Kind::BRANCH);
        }
        Ok(())
    }

    /// `v_permlane` and WMMA cannot take what the vector instruction just before them gave.
    #[inline(always)]
    fn lanes(&mut self, step: &Step, pc: u64) -> Outcome {
        let is_idle = self.state.last_cmpx.is_none() && self.state.last_wmma.is_none();
        if is_idle && !step.traits.kind.contains(Kind::MATRIX) && step.traits.scalars.writes & EXEC_BITS == 0 {
            Ok(())
        } else {
            self.follow_lanes(step, pc)
        }
    }

    fn follow_lanes(&mut self, step: &Step, pc: u64) -> Outcome {
        let (Traits { kind, scalars, .. }, state) = (&step.traits, &mut self.state);
        if !kind.intersects(Kind::VALU | Kind::MATRIX) {
            return Ok(());
        }
        if kind.contains(Kind::PERMLANE) {
            forbid(state.last_cmpx, "v_permlane follows v_cmpx", "vector instruction other than v_nop")?;
        } else if let Some(earlier) = state.last_wmma.as_ref().filter(|_| kind.contains(Kind::MATRIX))
            && let register @ Some(_) = earlier.read_by(step, |read| matches!(read.slot, Some(Slot::SRC0 | Slot::SRC1)))
        {
            return hazard(register, earlier.pc, "is multiplied just after WMMA wrote it", "v_nop");
        }
        if step.inst.op() != Op::V_NOP {
            state.last_cmpx = (scalars.writes & EXEC_BITS != 0 && step.inst.row.format == Format::Vopc).then_some(pc);
        }
        state.last_wmma = kind.contains(Kind::MATRIX).then(|| Recent::of(step, pc));
        Ok(())
    }

    /// gfx11 forwards some results wrongly.
    #[inline(always)]
    fn forwarding(&mut self, step: &Step, pc: u64) -> Outcome {
        let starts = self.target.wave_size() == 64 || step.traits.kind.contains(Kind::TRANSCENDENTAL);
        if starts || self.state.forwarding > 0 { self.follow_forwarding(step, pc) } else { Ok(()) }
    }

    fn follow_forwarding(&mut self, step: &Step, pc: u64) -> Outcome {
        let (kind, is_wave64) = (step.traits.kind, self.target.wave_size() == 64);
        if kind.intersects(Kind::VMEM | Kind::DS) || self.settles(step, "va_vdst") {
            self.state.forwarding = 0;
        }
        let State { forwarded, forwarding, .. } = &mut self.state;
        if !kind.intersects(Kind::VALU | Kind::MATRIX) {
            if let Some(latest) = forwarded[0].as_mut().filter(|_| step.traits.scalars.writes & EXEC_BITS != 0) {
                latest.precedes_new_exec = true;
            }
            return Ok(());
        } else if *forwarding == 0 {
            *forwarded = [None; 8];
        }
        let cure = "depctr_va_vdst(0)";
        if is_gfx110(&self.target) {
            let near = forwarded[..6].iter().flatten().filter(|earlier| earlier.kind.contains(Kind::TRANSCENDENTAL));
            if let Some((register, pc)) =
                near.take(2).find_map(|earlier| Some((earlier.read_by(step, |_| true)?, earlier.pc)))
            {
                return hazard(Some(register), pc, "is read soon after a transcendental instruction wrote it", cure);
            }
        }
        // Two sources, one from either side of a change of `exec`.
        if let Some(change) = forwarded.iter().flatten().position(|earlier| is_wave64 && earlier.precedes_new_exec) {
            let source = |index: usize| Some((index, forwarded[index]?.read_by(step, |_| true)?));
            let is_rewritten = |register| {
                forwarded[..change]
                    .iter()
                    .flatten()
                    .flat_map(|later| later.results)
                    .flatten()
                    .any(|result| result.registers().contains(&register))
            };
            if let Some((after, _)) = (0..change.min(5)).find_map(source)
                && let Some((before, register)) =
                    (change..(after + 4).min(8)).filter_map(source).find(|&(_, older)| !is_rewritten(older))
            {
                let pc = forwarded[before].map_or(pc, |earlier| earlier.pc);
                return hazard(Some(register), pc, "is forwarded across a change of exec", cure);
            }
        }
        forwarded.copy_within(..7, 1);
        forwarded[0] = Some(Recent::of(step, pc));
        *forwarding = if is_wave64 || kind.contains(Kind::TRANSCENDENTAL) { 8 } else { *forwarding - 1 };
        Ok(())
    }

    /// In wave64, gfx11 may not see a write to a register that a vector instruction has just read as a mask.
    #[inline]
    fn mask_writes(&mut self, step: &Step, pc: u64) -> Outcome {
        if self.target.wave_size() == 32 {
            return Ok(());
        }
        let Traits { kind, scalars: Scalars { reads, mask_reads, writes }, .. } = step.traits;
        if kind.contains(Kind::WAIT) {
            self.state.read_by_valu &= if self.settles(step, "sa_sdst") { 0 } else { u128::MAX };
            self.settle_writes(step);
            return Ok(());
        }
        let State { read_by_valu, written_by_salu, written_by_valu, .. } = &mut self.state;
        if kind.intersects(Kind::SALU | Kind::VALU) {
            let why = "is read after a mask in use was overwritten";
            written_by_salu.forbid(reads, why, "depctr_sa_sdst(0)")?;
            written_by_valu.forbid_until_settled(reads, why)?;
            if kind.contains(Kind::SALU) { written_by_salu } else { written_by_valu }.add(writes & *read_by_valu, pc);
        }
        // Any other use of the scalar operand path flushes the mask.
        if kind.contains(Kind::VALU) && ((reads | writes) & !EXEC_BITS != 0 || step.inst.has_literal()) {
            *read_by_valu = mask_reads & ORDINARY;
        }
        *read_by_valu &= !writes;
        Ok(())
    }

    /// Forgets the scalar writes that an instruction waits for. A memory instruction waits for them all.
    fn settle_writes(&mut self, step: &Step) {
        let settles = |counter| !step.traits.kind.contains(Kind::WAIT) || self.settles(step, counter);
        let [by_salu, sgprs, vcc] = ["sa_sdst", "va_sdst", "va_vcc"].map(settles);
        self.state.written_by_salu.clear_if(by_salu);
        self.state.written_by_valu.clear_parts(sgprs, vcc);
    }

    /// Once a vector instruction has read a pair of SGPRs, gfx12 no longer waits for writes to that pair.
    #[inline]
    fn scalar_writes(&mut self, step: &Step, pc: u64) -> Outcome {
        const EVEN: u128 = u128::MAX / 3;
        let Traits { kind, scalars: Scalars { reads, writes, .. }, .. } = step.traits;
        let (reads, writes) = (reads & ORDINARY, writes & ORDINARY);
        if kind.intersects(Kind::WAIT | Kind::SMEM) || step.inst.row.format.is_buffer() {
            self.settle_writes(step);
            return Ok(());
        } else if reads | writes == 0 || kind.intersects(Kind::VMEM | Kind::DS) {
            return Ok(());
        }
        let State { read_by_valu, written_by_salu, written_by_valu, .. } = &mut self.state;
        written_by_salu.forbid(reads, "is read after the scalar unit wrote it", "depctr_sa_sdst(0)")?;
        if kind.contains(Kind::SALU) {
            // The scalar unit does wait for the vector unit.
            written_by_valu.clear_parts(reads & !VCC_BITS != 0, reads & VCC_BITS != 0);
        } else {
            written_by_valu.forbid_until_settled(reads, "is read after the vector unit wrote it")?;
            *read_by_valu |= ((reads | reads >> 1) & EVEN) * 3;
        }
        let (writer, other) = if kind.contains(Kind::SALU) {
            (written_by_salu, written_by_valu)
        } else {
            (written_by_valu, written_by_salu)
        };
        // A call has written its return address by the time it lands.
        writer.add(if step.inst.op() == Op::S_SWAPPC_B64 { 0 } else { writes & *read_by_valu }, pc);
        other.clear_parts(false, writes & VCC_BITS != 0);
        Ok(())
    }
}
