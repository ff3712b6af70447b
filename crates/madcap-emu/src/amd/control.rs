//! Branches, calls, waits, barriers and hardware registers.

use madcap_amd_isa::{Generation, Inst, Op, Slot, Target};

use super::registers::{self, EXEC, FLAT_SCRATCH, M0, SCC, Uniform, VCC};
use super::step::{Program, Step, uniform};
use super::waits::{Queue, Wait};
use super::wave::{State, Wave};
use super::{Machine, Trap};
use crate::bits::low_bits;
use crate::fault::Fault;
use crate::memory::Word;

pub enum Control {
    Nothing,
    Wait(Wait),
    /// A cache operation, which only takes a place in a queue.
    Counted(Queue),
    Branch {
        condition: Uniform,
        taken_if: bool,
    },
    /// Saves the address of the next instruction if there is a result, and goes to `to`, or by the label, or on.
    Jump {
        to: Option<Uniform>,
    },
    Barrier {
        signals: bool,
        waits: bool,
    },
    End,
    Trap,
    GetField(Field),
    SetField(Field, Uniform),
    Clock,
    /// Sets the index in `m0` if there is one, the operands that it applies to likewise, and switches indexing.
    Indexing {
        index: Option<Uniform>,
        operands: Option<u64>,
        is_on: Option<bool>,
    },
}

/// Some bits of a hardware register.
#[derive(Clone, Copy)]
pub struct Field {
    pub register: u32,
    offset: u32,
    width: u32,
}

impl Field {
    pub const MODE: u32 = 1;

    fn decode(operand: u32) -> Self {
        Self { register: operand & 63, offset: operand >> 6 & 31, width: (operand >> 11 & 31) + 1 }
    }

    /// The half of `flat_scratch` that this is, on the GPUs that have it as a hardware register.
    fn flat_scratch(self, target: &Target) -> Option<usize> {
        let is_half = target.generation == Generation::Gfx10 && matches!(self.register, 20 | 21);
        is_half.then(|| FLAT_SCRATCH + self.register as usize - 20)
    }
}

impl Control {
    pub fn decode(inst: &Inst, target: &Target) -> Option<Self> {
        const WORKGROUP_BARRIER: u64 = 0xFFFF_FFFF;
        const DEBUG_TRAP: u32 = 3;
        let immediate = inst.immediate as u32;
        let branch = |condition, taken_if| Self::Branch { condition, taken_if };
        let set_mode = |offset| {
            Self::SetField(Field { register: Field::MODE, offset, width: 4 }, Uniform::Constant(immediate.into()))
        };
        let source = || uniform(inst, Slot::SRC0);
        let indexing = |index, operands, is_on| Self::Indexing { index, operands, is_on };
        if let Some(wait) = Wait::decode(inst, target) {
            return Some(Self::Wait(wait));
        }
        Some(match inst.op().name() {
            "s_branch" => branch(Uniform::Constant(1), true),
            "s_cbranch_scc0" => branch(Uniform::register(SCC, 1), false),
            "s_cbranch_scc1" => branch(Uniform::register(SCC, 1), true),
            "s_cbranch_vccz" => branch(Uniform::IsZero(VCC as u8), true),
            "s_cbranch_vccnz" => branch(Uniform::IsZero(VCC as u8), false),
            "s_cbranch_execz" => branch(Uniform::IsZero(EXEC as u8), true),
            "s_cbranch_execnz" => branch(Uniform::IsZero(EXEC as u8), false),
            "s_getpc_b64" | "s_call_b64" => Self::Jump { to: None },
            "s_setpc_b64" | "s_swappc_b64" => Self::Jump { to: Some(source()) },
            "s_barrier" => Self::Barrier { signals: true, waits: true },
            "s_barrier_signal" if matches!(source(), Uniform::Constant(WORKGROUP_BARRIER)) => {
                Self::Barrier { signals: true, waits: false }
            }
            "s_barrier_wait" if immediate as i16 == -1 => Self::Barrier { signals: false, waits: true },
            "s_endpgm" | "s_endpgm_saved" => Self::End,
            "s_trap" if immediate == DEBUG_TRAP => Self::Nothing,
            "s_trap" | "s_sethalt" | "s_code_end" | "v_illegal" => Self::Trap,
            "s_getreg_b32" => Self::GetField(Field::decode(immediate)),
            "s_setreg_b32" | "s_setreg_imm32_b32" => {
                let slot = inst.row.operands().iter().map(|spec| spec.slot).find(|slot| slot.is_source())?;
                Self::SetField(Field::decode(immediate), uniform(inst, slot))
            }
            "s_round_mode" => set_mode(0),
            "s_denorm_mode" => set_mode(4),
            "s_memtime" | "s_memrealtime" => Self::Clock,
            // The message that asks for the time.
            "s_sendmsg_rtn_b32" | "s_sendmsg_rtn_b64" if immediate == 0x83 => Self::Clock,
            "s_set_gpr_idx_on" => indexing(Some(source()), Some(immediate.into()), Some(true)),
            "s_set_gpr_idx_idx" => indexing(Some(source()), None, None),
            "s_set_gpr_idx_mode" => indexing(None, Some(immediate.into()), None),
            "s_set_gpr_idx_off" => indexing(None, None, Some(false)),
            "global_inv" | "buffer_inv" | "buffer_invl2" | "buffer_wbl2" => Self::Counted(Queue::Vector),
            name if name.starts_with("buffer_wbinvl1") => Self::Counted(Queue::Vector),
            "ds_nop" => Self::Counted(Queue::Lds),
            name if has_no_effect(name) => Self::Nothing,
            _ => return None,
        })
    }

    /// Gives the address of the next instruction.
    #[inline]
    pub fn run(&self, step: &Step, wave: &mut Wave, machine: &Machine<'_>, program: &Program<'_>) -> Result<u64, Trap> {
        let (next, checks) = (wave.pc + step.size, machine.checks);
        let label = next.wrapping_add_signed(4 * i64::from(step.inst.immediate));
        let go_to = |address: u64| match program.holds(address) {
            true => Ok(address),
            false => Err(Fault::new(format!("a jump to {address:#x}, where there is no instruction")).into()),
        };
        let set_result = |wave: &mut Wave, value: Word| {
            let result = step.inst[Slot::DST];
            registers::number(result).inspect(|&first| wave.registers.set_scalar(first, result.dwords(), value));
        };
        match *self {
            Self::Nothing => {}
            Self::Wait(wait) => wave.waits.wait(wait),
            Self::Counted(queue) => wave.waits.issue(queue, step, 0, wave.pc),
            Self::Branch { condition, taken_if } => {
                let condition = wave.registers.uniform(condition);
                checks.require_defined(condition.undefined, "a branch")?;
                if (condition.bits != 0) == taken_if {
                    return go_to(label);
                }
            }
            Self::Jump { to } => {
                let own = if step.inst.op() == Op::S_CALL_B64 { label } else { next };
                let address = to.map_or(own.into(), |to| wave.registers.uniform(to));
                checks.require_defined((address.undefined != 0).into(), "the address of a jump")?;
                set_result(wave, next.into());
                return go_to(address.bits);
            }
            Self::Barrier { signals, waits } => {
                if signals && !(waits && wave.may_pass) {
                    let absent = wave.present & !wave.exec(checks)?;
                    if absent != 0 && checks.barrier {
                        let thread = machine.launch.thread_id(wave.first_thread + absent.trailing_zeros() as usize);
                        return Err(Trap::first_of(Fault::barrier(thread, "is inactive"), !absent));
                    }
                    wave.has_signalled = true;
                }
                if waits && !std::mem::take(&mut wave.may_pass) {
                    wave.state = State::AtBarrier;
                    return Ok(wave.pc);
                }
            }
            Self::End => {
                wave.state = State::Ended;
                return Ok(wave.pc);
            }
            Self::Trap => return Err(Trap::first_of(Fault::new("the kernel trapped"), wave.registers.mask(EXEC).bits)),
            Self::GetField(field) => {
                let value = read_hardware_register(field, wave, machine)?;
                set_result(wave, value.rearranged(|bits| bits >> field.offset & low_bits(field.width)));
            }
            Self::SetField(field, source) => {
                let mask = low_bits(field.width) << field.offset;
                let value = read_hardware_register(field, wave, machine)?.rearranged(|bits| bits & !mask)
                    | wave.registers.uniform(source).rearranged(|bits| bits << field.offset & mask);
                match field.flat_scratch(&machine.target) {
                    Some(register) => wave.registers.set_scalar(register, 1, value),
                    None if field.register == Field::MODE => {
                        checks.require_defined((value.undefined != 0).into(), "the float mode")?;
                        wave.mode.bits = value.bits as u32;
                    }
                    None => {}
                }
            }
            Self::Clock => {
                set_result(wave, machine.steps.into());
                wave.waits.issue(Queue::Scalar, step, u64::MAX, wave.pc);
            }
            Self::Indexing { index, operands, is_on } => {
                let mut m0 = wave.registers.scalar(M0, 1);
                let mut insert = |value: Word, mask: u64| {
                    m0 = m0.rearranged(|bits| bits & !mask) | value.rearranged(|bits| bits & mask);
                };
                index.inspect(|&index| insert(wave.registers.uniform(index), 0xFF));
                operands.inspect(|&operands| insert((operands << 12).into(), 0xF000));
                wave.registers.set_scalar(M0, 1, m0);
                wave.indexes_vgprs = is_on.unwrap_or(wave.indexes_vgprs);
            }
        }
        Ok(next)
    }
}

/// Hints, cache control and waits that own no register.
fn has_no_effect(name: &str) -> bool {
    const PREFIXES: &str = "s_nop v_nop s_wait s_delay_alu s_clause s_sleep s_setprio s_set_inst_prefetch s_version \
        s_wakeup s_icache_inv s_dcache_ s_gl1_inv s_prefetch s_buffer_prefetch s_atc_probe s_incperflevel s_decperflevel \
        s_ttracedata s_cbranch_cdbg buffer_gl global_wb v_pipeflush v_clrexcp";
    name == "s_sendmsg" || PREFIXES.split(' ').any(|prefix| name.starts_with(prefix))
}

fn read_hardware_register(field: Field, wave: &Wave, machine: &Machine<'_>) -> Result<Word, Fault> {
    let target = &machine.target;
    if let Some(register) = field.flat_scratch(target) {
        return Ok(wave.registers.scalar(register, 1));
    }
    let name = madcap_amd_isa::symbolic::HARDWARE_REGISTERS.name(target, field.register).unwrap_or("?");
    Ok(Word::from(match name.trim_start_matches("WAVE_") {
        "MODE" => wave.mode.bits.into(),
        "SH_MEM_BASES" => super::memory::SHARED_APERTURE >> 32 | super::memory::PRIVATE_APERTURE >> 48,
        "SHADER_CYCLES" | "SHADER_CYCLES_LO" => machine.steps,
        "SHADER_CYCLES_HI" => machine.steps >> 32,
        // Every block runs on the first compute unit, and raises no exception.
        "HW_ID" | "HW_ID1" | "HW_ID2" | "XCC_ID" | "TRAPSTS" | "EXCP_FLAG_USER" => 0,
        _ => return Err(Fault::not_emulated(&format!("HW_REG_{name}"))),
    }))
}
