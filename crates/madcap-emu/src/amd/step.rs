//! Instructions, decoded once into the form that runs.

use std::cell::{Cell, OnceCell};
use std::ops::Range;

use madcap_amd_isa::{Flags, Form, Format, Generation, Inst, Modifier, Op, Operand, Role, Slot, Target};
use smallvec::SmallVec;

use super::code_object::{CodeObject, Kernel};
use super::control::Control;
use super::cross_lane::CrossLane;
use super::descriptor::Allocation;
use super::hazards::{self, Rules, Traits};
use super::matrix::Multiply;
use super::memory::{ScalarAccess, VectorAccess};
use super::registers::{self, EXEC, FIRST_AGPR, FIRST_VGPR, FLAT_SCRATCH, M0, Uniform, VCC};
use super::scalar::ScalarAlu;
use super::vector::VectorAlu;
use crate::fault::Fault;

pub struct Step {
    pub action: Action,
    pub size: u64,
    /// Reads come before writes. The implicit read of `exec`, and `scc`, are left out.
    pub uses: SmallVec<[Use; 5]>,
    pub traits: Traits,
    pub inst: Inst,
}

pub enum Action {
    Scalar(ScalarAlu),
    Control(Control),
    Vector(VectorAlu),
    CrossLane(CrossLane),
    Matrix(Multiply),
    ScalarAccess(ScalarAccess),
    VectorAccess(VectorAccess),
    /// A move whose registers depend on `m0`.
    Relative,
}

/// Registers that an instruction reads or writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Use {
    pub first: u16,
    pub count: u8,
    /// Bit 0 for the low half of each register, and bit 1 for the high half.
    pub halves: u8,
    pub is_write: bool,
    /// A lane mask, rather than a value.
    pub is_mask: bool,
    /// `None` where the operand is implicit.
    pub slot: Option<Slot>,
}

impl Use {
    #[inline]
    pub fn registers(self) -> Range<usize> {
        self.first.into()..usize::from(self.first) + usize::from(self.count)
    }

    #[inline]
    pub fn is_vector(self) -> bool {
        usize::from(self.first) >= FIRST_VGPR
    }

    /// The first register of which both touch the same half.
    pub fn shared_half(self, other: Self) -> Option<usize> {
        self.overlap(other).filter(|_| self.halves & other.halves != 0)
    }

    /// The first register that both touch.
    #[inline]
    pub fn overlap(self, other: Self) -> Option<usize> {
        let first = self.first.max(other.first).into();
        (first < self.registers().end.min(other.registers().end)).then_some(first)
    }
}

/// An operand that is not a vector.
pub fn uniform(inst: &Inst, slot: Slot) -> Uniform {
    let dwords = inst.row.operand(slot).map_or(1, |spec| spec.ty.dwords).min(2);
    match inst.constant(slot) {
        Some(_) if inst[slot].is(Operand::LITERAL) && dwords == 2 && inst.op().name().contains("_i64") => {
            Uniform::Constant(i64::from(inst.literal as i32) as u64)
        }
        Some(bits) => Uniform::Constant(if dwords == 2 { bits } else { bits & 0xFFFF_FFFF }),
        None => Uniform::of(inst[slot], dwords),
    }
}

/// The code of a module, as one kernel runs it.
pub struct Program<'a> {
    object: &'a CodeObject<'a>,
    target: Target,
    allocation: Allocation,
    pub rules: Rules,
    checks_hazards: bool,
    start: u64,
    /// For each dword of the segment that holds the kernel.
    steps: Vec<OnceCell<Box<Step>>>,
    /// The most numbered SGPRs, and the most taken from the top by `vcc` and its kin, that any step has needed.
    sgprs_seen: Cell<(usize, usize)>,
}

impl<'a> Program<'a> {
    pub fn new(object: &'a CodeObject<'a>, kernel: &Kernel<'_>, checks_hazards: bool) -> Self {
        let code = object.segments.iter().rfind(|segment| segment.is_code && segment.address <= kernel.entry);
        let (start, dwords) = code.map_or((0, 0), |segment| (segment.address, segment.bytes.len() / 4));
        let steps = std::iter::repeat_with(OnceCell::new).take(dwords).collect();
        let allocation = kernel.descriptor.allocation(&kernel.target);
        Self {
            object,
            target: kernel.target,
            allocation,
            rules: Rules::new(&kernel.target),
            checks_hazards,
            start,
            steps,
            sgprs_seen: Cell::default(),
        }
    }

    #[inline]
    fn cell(&self, address: u64) -> Option<&OnceCell<Box<Step>>> {
        // A misaligned address rotates out of range.
        self.steps.get(address.wrapping_sub(self.start).rotate_right(2) as usize)
    }

    pub fn holds(&self, address: u64) -> bool {
        self.cell(address).is_some()
    }

    #[inline]
    pub fn step(&self, address: u64) -> Result<&Step, Fault> {
        match self.cell(address).and_then(OnceCell::get) {
            Some(step) => Ok(step),
            None => self.first_visit(address),
        }
    }

    #[cold]
    fn first_visit(&self, address: u64) -> Result<&Step, Fault> {
        let cell = self.cell(address).ok_or_else(|| Fault::new("the kernel has run off the end of its code"))?;
        let (inst, size) = self
            .inst(address)
            .ok_or_else(|| Fault::new(format!("{} has no such instruction", self.target.gpu.name)))?;
        inst.check(&self.target).map_err(|fault| Fault::new(format!("illegal instruction: {}", fault.message)))?;
        let step = self.prepare(inst, size as u64)?;
        Ok(cell.get_or_init(|| Box::new(step)))
    }

    fn inst(&self, address: u64) -> Option<(Inst, usize)> {
        Inst::decode(&self.target, self.object.bytes_at(address)?)
    }

    pub fn text(&self, address: u64) -> String {
        match (self.inst(address), self.object.bytes_at(address).and_then(<[u8]>::first_chunk)) {
            (Some((inst, _)), _) => inst.display(&self.target).to_string(),
            (None, Some(&dword)) => format!(".long {:#010x}", u32::from_le_bytes(dword)),
            (None, None) => "missing".to_owned(),
        }
    }

    /// An earlier instruction and its place, for a fault that takes two.
    pub fn describe(&self, address: u64) -> String {
        format!("'{}' at {}", self.text(address), self.object.place(address))
    }

    pub fn prepare(&self, inst: Inst, size: u64) -> Result<Step, Fault> {
        let uses = uses(&inst, &self.target);
        uses.iter().try_for_each(|used| self.check_allocation(used.registers().end - 1))?;
        let action = action(&inst, &self.target).ok_or_else(|| Fault::not_emulated(inst.row.name()))?;
        if self.checks_hazards {
            hazards::check_alone(&inst, &self.target, self.allocation)?;
        }
        Ok(Step { action, size, traits: Traits::of(&inst, &uses, &self.target, &self.rules), uses, inst })
    }

    fn check_allocation(&self, register: usize) -> Result<(), Fault> {
        let Allocation { sgprs, vgprs, agprs } = self.allocation;
        let beyond = |count: usize, file: &str| {
            let name = registers::name(register);
            Err(Fault::new(format!("{name} is beyond the {count} {file} that the kernel's descriptor allocates")))
        };
        let (mut numbered, mut reserved) = self.sgprs_seen.get();
        match register {
            FIRST_AGPR.. if register - FIRST_AGPR >= agprs => return beyond(agprs, "AGPRs"),
            FIRST_VGPR..FIRST_AGPR if register - FIRST_VGPR >= vgprs => return beyond(vgprs, "VGPRs"),
            ..VCC => numbered = numbered.max(register + 1),
            _ if register & !1 == VCC => reserved = reserved.max(2),
            _ if register & !1 == FLAT_SCRATCH => {
                reserved = if self.target.generation < Generation::Gfx8 { 4 } else { 6 }
            }
            _ => {}
        }
        self.sgprs_seen.set((numbered, reserved));
        match sgprs {
            Some(sgprs) if numbered > sgprs => beyond(sgprs, "SGPRs"),
            Some(sgprs) if numbered + reserved > sgprs => Err(Fault::new(format!(
                "s{} is beyond the {sgprs} SGPRs that the kernel's descriptor allocates, of which vcc and its kin take \
                 {reserved}",
                numbered - 1
            ))),
            _ => Ok(()),
        }
    }
}

fn action(inst: &Inst, target: &Target) -> Option<Action> {
    let format = inst.row.format;
    if inst.operands.iter().any(|operand| operand.is(Operand::LDS_DIRECT)) {
        return None;
    } else if inst.op().name().contains("_movrel") {
        return (!inst.form().is_dpp() && inst.form() != Form::Sdwa).then_some(Action::Relative);
    } else if let Some(control) = Control::decode(inst, target) {
        return Some(Action::Control(control));
    } else if let Some(cross_lane) = CrossLane::decode(inst, target) {
        return Some(Action::CrossLane(cross_lane));
    }
    match format {
        Format::Smem => ScalarAccess::decode(inst, target).map(Action::ScalarAccess),
        _ if is_matrix(inst) => Multiply::decode(inst, target).map(Action::Matrix),
        _ if format.is_scalar_alu() || format.is_vector_alu() => {
            let scalar = format.is_scalar_alu().then(|| ScalarAlu::decode(inst)).flatten();
            scalar.map(Action::Scalar).or_else(|| VectorAlu::decode(inst, target).map(Action::Vector))
        }
        _ => VectorAccess::decode(inst, target).map(Action::VectorAccess),
    }
}

pub fn is_matrix(inst: &Inst) -> bool {
    inst.row.has(Flags::WMMA) || matches!(inst.row.format, Format::Mai | Format::MaiScale)
}

fn uses(inst: &Inst, target: &Target) -> SmallVec<[Use; 5]> {
    let mut uses = SmallVec::new();
    match inst.unpair() {
        Some(halves) => halves.iter().for_each(|half| add_uses(half, target, &mut uses)),
        None => add_uses(inst, target, &mut uses),
    }
    uses.sort_by_key(|used| used.is_write);
    uses
}

fn add_uses(inst: &Inst, target: &Target, uses: &mut SmallVec<[Use; 5]>) {
    let (row, name) = (inst.row, inst.op().name());
    let swaps = row.format.is_vector_alu() && name.contains("_swap");
    let merges = inst.form() == Form::Sdwa && inst.get(Modifier::DstUnused) == 2 && inst.get(Modifier::DstSel) != 6;
    for spec in row.operands().iter().filter(|spec| spec.role <= Role::Barrier) {
        let operand = inst[spec.slot];
        let Some(first) = registers::number(operand).filter(|_| !operand.is(Operand::SCC)) else { continue };
        let is_result = !spec.slot.is_source();
        let halves = match () {
            () if inst.addresses_halves(target, spec) => 1 + u8::from(operand.has(Operand::HIGH)),
            () if inst.form() != Form::Plain || !operand.is_vector() || spec.slot == Slot::ADDR => 3,
            () if name.contains("d16_hi") => 2,
            () if name.contains("d16") || name.ends_with("store_b8") || name.ends_with("store_b16") => 1,
            () => 3,
        };
        let (is_mask, slot) = (spec.role == Role::Mask, Some(spec.slot));
        let read = Use { first: first as u16, count: operand.dwords().max(1), halves, is_write: false, is_mask, slot };
        if !is_result || swaps || spec.slot == Slot::DST && (row.has(Flags::ACCUMULATES) || merges) {
            uses.push(read);
        }
        if is_result || swaps {
            uses.push(Use { is_write: true, ..read });
        } else if spec.slot == Slot::DATA
            && row.has(Flags::ATOMIC)
            && inst.returns()
            && row.operand(Slot::DST).is_none()
        {
            uses.push(Use { is_write: true, count: read.count >> u8::from(name.contains("cmpswap")), ..read });
        }
    }
    let mut implicit = |first: usize, is_write| {
        let (count, is_mask) = if first == M0 { (1, false) } else { (target.mask_dwords(), true) };
        uses.push(Use { first: first as u16, count, halves: 3, is_write, is_mask, slot: None });
    };
    if row.has(Flags::READS_VCC) || matches!(inst.op(), Op::S_CBRANCH_VCCZ | Op::S_CBRANCH_VCCNZ) {
        implicit(VCC, false);
    }
    let loads_to_lds = row.format != Format::Ds && (row.has(Flags::LDS_ONLY) || inst.is_set(Modifier::Lds));
    let is_clamped = row.format == Format::Ds && target.generation < Generation::Gfx9;
    if name.contains("_movrel") || name.starts_with("ds_") && name.contains("addtid") || loads_to_lds || is_clamped {
        implicit(M0, false);
    }
    if name.contains("_saveexec") || name.contains("_wrexec") {
        implicit(EXEC, false);
    }
    if name.starts_with("v_cmpx") || name.contains("_saveexec") || name.contains("_wrexec") {
        implicit(EXEC, true);
    }
}
