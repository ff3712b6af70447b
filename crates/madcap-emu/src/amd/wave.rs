//! One wave, and the loop that runs it.

use madcap_amd_isa::{Generation, Inst, Op, Operand, Slot, Value};

use super::hazards::History;
use super::memory::Scratch;
use super::registers::{EXEC, M0, Registers};
use super::step::{Action, Program, Step};
use super::vector::vectorised;
use super::waits::Waits;
use super::{Checks, Machine, Trap};
use crate::bits::low_bits;
use crate::fault::Fault;
use crate::float::{Format, Rounding};

/// How many instructions a wave runs before the next has a turn, so that one can spin on another.
const TURN: u64 = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Running,
    /// It runs the barrier's instruction again when that opens.
    AtBarrier,
    Ended,
}

/// The `MODE` register.
#[derive(Clone, Copy)]
pub struct Mode {
    pub bits: u32,
    /// gfx12 has dropped the IEEE and DX10 clamp bits.
    has_legacy_bits: bool,
}

impl Mode {
    /// Doubles and halves share the upper of each pair of fields.
    fn field(self, shift: u32, format: Format) -> u32 {
        self.bits >> (shift + if format == Format::F32 { 0 } else { 2 }) & 3
    }

    #[inline]
    pub fn rounding(self, format: Format) -> Rounding {
        if self.bits & 0xF == 0 {
            return Rounding::NearestEven;
        }
        [Rounding::NearestEven, Rounding::Up, Rounding::Down, Rounding::TowardZero][self.field(0, format) as usize]
    }

    pub fn flushes_inputs(self, format: Format) -> bool {
        self.field(4, format) & 1 == 0
    }

    pub fn flushes_results(self, format: Format) -> bool {
        self.field(4, format) & 2 == 0
    }

    /// In every format, on the way in and out.
    pub fn keeps_subnormals(self) -> bool {
        self.bits & 0xF0 == 0xF0
    }

    pub fn clamps_nan_to_zero(self) -> bool {
        !self.has_legacy_bits || self.bits >> 8 & 1 == 1
    }

    pub fn is_ieee(self) -> bool {
        self.has_legacy_bits && self.bits >> 9 & 1 == 1
    }

    /// Whether a narrow float that overflows becomes the largest finite one.
    pub fn saturates(self) -> bool {
        self.bits >> 23 & 1 == 1
    }
}

pub struct Wave {
    pub pc: u64,
    pub state: State,
    pub first_thread: usize,
    /// The lanes that hold a thread.
    pub present: u64,
    pub registers: Registers,
    pub mode: Mode,
    /// After `s_set_gpr_idx_on`, `m0` offsets the operands of vector instructions.
    pub indexes_vgprs: bool,
    pub has_signalled: bool,
    /// The barrier has opened since the wave last waited at it.
    pub may_pass: bool,
    pub scratch: Scratch,
    pub waits: Waits,
    history: History,
}

impl Wave {
    pub fn new(index: usize, machine: &Machine<'_>) -> Self {
        let Machine { target, descriptor, launch, dispatch, .. } = machine;
        let lanes = target.wave_size() as usize;
        Self {
            pc: 0,
            state: State::Ended,
            first_thread: index * lanes,
            present: low_bits((launch.threads_in_block() - index * lanes).min(lanes) as u32),
            registers: Registers::new(lanes, descriptor.allocation(target)),
            mode: Mode { bits: 0, has_legacy_bits: target.generation < Generation::Gfx12 },
            indexes_vgprs: false,
            has_signalled: false,
            may_pass: false,
            scratch: Scratch::new(index, lanes, dispatch.scratch_bytes),
            waits: Waits::new(target),
            history: History::new(target),
        }
    }

    pub fn reset(&mut self, entry: u64, mode: u32) {
        (self.pc, self.state, self.mode.bits) = (entry, State::Running, mode);
        (self.indexes_vgprs, self.has_signalled, self.may_pass) = (false, false, false);
        self.registers.reset();
        self.scratch.reset();
        self.waits.reset();
        self.history.reset();
    }

    /// The active lanes.
    #[inline(always)]
    pub fn exec(&self, checks: Checks) -> Result<u64, Trap> {
        let exec = self.registers.mask(EXEC);
        checks.require_defined(exec.undefined, "a branch")?;
        Ok(exec.bits)
    }

    /// Runs one turn.
    pub fn run(&mut self, machine: &mut Machine<'_>, program: &Program<'_>) -> Result<(), Trap> {
        vectorised(
            #[inline(always)]
            || self.take_turn(machine, program),
        )
    }

    #[inline(always)]
    fn take_turn(&mut self, machine: &mut Machine<'_>, program: &Program<'_>) -> Result<(), Trap> {
        let end = machine.last_step.min(machine.steps.saturating_add(TURN));
        while machine.steps < end {
            let mut step = program.step(self.pc)?;
            if machine.checks.hazards {
                self.history.check(step, self.pc, program)?;
            }
            let resolved;
            if matches!(step.action, Action::Relative) || self.indexes_vgprs && matches!(step.action, Action::Vector(_))
            {
                resolved = self.resolve_registers(step, machine, program)?;
                step = &resolved;
            }
            if machine.checks.waits {
                self.waits.check(step, self.registers.mask(EXEC).bits, program)?;
            }

            machine.steps += 1;
            match &step.action {
                Action::Vector(alu) => alu.run(self, machine)?,
                Action::Scalar(alu) => alu.run(&mut self.registers),
                Action::CrossLane(operation) => operation.run(step, self, machine.checks)?,
                Action::Matrix(multiply) => multiply.run(self)?,
                Action::ScalarAccess(access) => access.run(step, self, machine)?,
                Action::VectorAccess(access) => access.run(step, self, machine)?,
                Action::Control(control) => {
                    self.pc = control.run(step, self, machine, program)?;
                    if self.state != State::Running {
                        return Ok(());
                    }
                    continue;
                }
                Action::Relative => return Err(Fault::not_emulated(step.inst.row.name()).into()),
            }
            self.pc += step.size;
        }
        if machine.steps < machine.last_step { Ok(()) } else { Err(Fault::runaway(machine.launch.step_limit).into()) }
    }

    /// The plain instruction that an indexed one amounts to, given `m0`.
    #[cold]
    fn resolve_registers(&self, step: &Step, machine: &Machine<'_>, program: &Program<'_>) -> Result<Step, Trap> {
        let m0 = self.registers.scalar(M0, 1);
        let (name, index) = (step.inst.op().name(), m0.bits as u32);
        let used_bits = if name.contains("movrel") { u64::MAX } else { 0xF0FF };
        machine.checks.require_defined((m0.undefined & used_bits != 0).into(), "a register index")?;
        let offsets = match name[2..].rsplit_once('_').map_or("", |(stem, _)| stem) {
            "movrels" => [index, 0, 0, 0],
            "movreld" => [0, 0, 0, index],
            "movrelsd" => [index, 0, 0, index],
            "movrelsd_2" => [index & 0x3FF, 0, 0, index >> 16 & 0x3FF],
            _ => [12, 13, 14, 15].map(|bit| (index >> bit & 1) * (index & 0xFF)),
        };
        let mut inst = step.inst;
        if matches!(step.action, Action::Relative) {
            let scalar = if name.ends_with("b64") { Op::S_MOV_B64 } else { Op::S_MOV_B32 };
            let op = if name.starts_with("v_") { Op::V_MOV_B32 } else { scalar };
            inst = Inst::new(&machine.target, op).ok_or_else(|| Fault::not_emulated(name))?;
            (inst.operands, inst.literal) = (step.inst.operands, step.inst.literal);
        }
        for (slot, offset) in [Slot::SRC0, Slot::SRC1, Slot::SRC2, Slot::DST].into_iter().zip(offsets) {
            let operand = inst[slot];
            let (make, count): (fn(u8) -> Operand, u32) = match operand.value() {
                Value::Vgpr(_) => (Operand::vgpr, 256),
                Value::Scalar(_) if offset != 0 && name.starts_with("s_") => (Operand::sgpr, 106),
                _ => continue,
            };
            let first = u32::from(operand.index()).wrapping_add(offset);
            if first > count - u32::from(operand.dwords()) {
                return Err(Fault::new(format!("the register index {} is out of range", offset as i32)).into());
            }
            inst[slot] = make(first as u8).sized(operand.dwords()).with(operand.flags());
        }
        let mut resolved = program.prepare(inst, step.size)?;
        resolved.uses.insert_many(0, step.uses.iter().copied().filter(|used| used.slot.is_none() && !used.is_write));
        Ok(resolved)
    }
}
