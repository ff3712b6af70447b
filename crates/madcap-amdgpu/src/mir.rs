//! The machine IR: real instructions over virtual registers.
//!
//! Every virtual register is one dword. An operand of several is a run of registers from one [`Group`], which will be
//! neighbours in the register file, so a part of a wide value is a register like any other. It is not SSA: a phi is a
//! register that each predecessor writes, and a lane mask may be built up in place.
//!
//! There are two control flow graphs. A lane follows the *logical* one, and vector registers live along it. The wave
//! follows the *linear* one, which runs both sides of a divergent branch, and scalar registers live along that.

use bitflags::bitflags;
use madcap_amd_isa::{Inst, Operand, Slot};
use madcap_ir::Origin;
use smallvec::SmallVec;

use crate::code::Note;

/// Zero stands for none.
pub type Reg = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bank {
    Scalar,
    Vector,
    Accumulator,
}

impl Bank {
    pub fn operand(self, number: u16, dwords: u8) -> Operand {
        let register = match self {
            Self::Scalar => Operand::sgpr,
            Self::Vector => Operand::vgpr,
            Self::Accumulator => Operand::agpr,
        };
        register(number as u8).sized(dwords)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Group {
    pub first: Reg,
    pub len: u8,
    pub bank: Bank,
    /// The register that the hardware or the calling convention prescribes.
    pub fixed: Option<u16>,
    /// A lane mask, for which VCC gives shorter encodings.
    pub is_mask: bool,
    /// Made by spilling, so that spilling it would gain nothing.
    pub is_temporary: bool,
}

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Traits: u32 {
        /// A move of one register to another, which goes if they get the same number.
        const COPY = 1;
        /// Only reads or defines its registers, and is not emitted.
        const MARKER = 1 << 1;
        /// Stays right after the instruction before it, which has left something for it in SCC, M0 or a mode.
        const GLUED = 1 << 2;
        /// Also reads its destination.
        const UPDATES = 1 << 3;
        /// Also writes its data operand, as a buffer atomic does.
        const RETURNS_IN_DATA = 1 << 4;
        /// Its destination may not share a register with a source.
        const EARLY = 1 << 5;
        /// Has a shorter form if its destination is its last source.
        const ACCUMULATES = 1 << 6;
        /// Destroys the registers that a callee need not save.
        const CALL = 1 << 7;
        /// Nothing moves past it, and it is never removed.
        const BARRIER = 1 << 8;
        const READS_LDS = 1 << 9;
        const WRITES_LDS = 1 << 10;
        const READS_MEMORY = 1 << 11;
        const WRITES_MEMORY = 1 << 12;
        /// Its result takes long to arrive.
        const LOAD = 1 << 13;
        /// Leaves the function, so the epilogue goes before it.
        const RETURN = 1 << 14;
        /// Also writes its first source.
        const SWAPS = 1 << 15;
        /// A load or a store that is neither volatile nor atomic.
        const PLAIN = 1 << 16;
        /// There are registers to spare for its result to differ from what the accesses just before it read. XNACK
        /// would otherwise need an instruction between them.
        const JOINS_CLAUSE = 1 << 17;
    }
}

#[derive(Clone, Copy)]
pub struct Instr {
    /// An operand with a virtual register has the right size and modifiers, and number zero.
    pub inst: Inst,
    pub regs: [Reg; Slot::COUNT],
    pub traits: Traits,
    pub note: Note,
    pub origin: Origin,
}

/// A byte for each slot, which is one if the slot is in the set. Vector instructions can make that.
pub type Slots = u64;

#[inline]
fn slot_if(slot: Slot, is_included: bool) -> Slots {
    Slots::from(is_included) << (8 * slot.index())
}

impl Instr {
    pub fn new(inst: Inst, origin: Origin) -> Self {
        Self { inst, regs: [0; Slot::COUNT], traits: Traits::empty(), note: Note::None, origin }
    }

    #[inline]
    pub fn has(&self, traits: Traits) -> bool {
        self.traits.intersects(traits)
    }

    #[inline]
    pub fn written_slots(&self) -> Slots {
        slot_if(Slot::DST, true)
            | slot_if(Slot::DST1, true)
            | slot_if(Slot::SRC0, self.has(Traits::SWAPS))
            | slot_if(Slot::DATA, self.has(Traits::RETURNS_IN_DATA))
    }

    #[inline]
    pub fn read_slots(&self) -> Slots {
        Slots::from_le_bytes([0, 0, 1, 1, 1, 1, 1, 1]) | slot_if(Slot::DST, self.has(Traits::UPDATES))
    }

    /// The slots that have a virtual register and pass a test.
    #[inline]
    pub fn slots(&self, test: impl Fn(Operand) -> bool) -> Slots {
        Slots::from_le_bytes(std::array::from_fn(|slot| {
            u8::from((self.regs[slot] != 0) & test(self.inst.operands[slot]))
        }))
    }

    #[inline]
    pub fn writes_slot(&self, slot: usize) -> bool {
        self.written_slots().to_le_bytes()[slot] != 0
    }

    #[inline]
    pub fn reads_slot(&self, slot: usize) -> bool {
        self.read_slots().to_le_bytes()[slot] != 0
    }

    #[inline]
    pub fn run(&self, slot: usize) -> std::ops::Range<Reg> {
        let first = self.regs[slot];
        first..if first == 0 { 0 } else { first + Reg::from(self.inst.operands[slot].dwords()) }
    }

    /// Visits the registers of some slots, which must all have virtual ones.
    #[inline]
    pub fn each_in(&self, mut slots: Slots, mut visit: impl FnMut(Reg)) {
        while slots != 0 {
            let slot = slots.trailing_zeros() as usize / 8;
            slots &= slots - 1;
            let first = self.regs[slot];
            for reg in first..first + Reg::from(self.inst.operands[slot].dwords()) {
                visit(reg);
            }
        }
    }

    #[inline]
    pub fn each_read(&self, visit: impl FnMut(Reg)) {
        self.each_in(self.slots(|_| true) & self.read_slots(), visit)
    }

    #[inline]
    pub fn each_write(&self, visit: impl FnMut(Reg)) {
        self.each_in(self.slots(|_| true) & self.written_slots(), visit)
    }

    /// Whether two plain accesses go from the same registers to different bytes.
    pub fn is_apart_from(&self, other: &Self) -> bool {
        let extent = |access: &Self| {
            let dwords = access.inst[Slot::DST].dwords().max(access.inst[Slot::DATA].dwords());
            let is_simple = access.has(Traits::PLAIN) && !access.inst.row.has(madcap_amd_isa::Flags::TWO_OFFSETS);
            is_simple.then(|| access.inst.immediate..access.inst.immediate + 4 * i32::from(dwords))
        };
        let is_same =
            |slot: Slot| (self.regs[slot.index()], self.inst[slot]) == (other.regs[slot.index()], other.inst[slot]);
        self.inst.row.format == other.inst.row.format
            && [Slot::ADDR, Slot::BASE, Slot::SOFFSET].into_iter().all(is_same)
            && extent(self).zip(extent(other)).is_some_and(|(a, b)| a.end <= b.start || b.end <= a.start)
    }

    pub fn is_required(&self) -> bool {
        self.has(Traits::BARRIER | Traits::WRITES_LDS | Traits::WRITES_MEMORY)
    }
}

#[derive(Clone, Default)]
pub struct MachineBlock {
    /// Indices into [`Mir::instrs`].
    pub code: Vec<u32>,
    pub logical_preds: SmallVec<[u32; 2]>,
    pub linear_preds: SmallVec<[u32; 2]>,
    /// An earlier block from whose end every way leads here, through just the blocks between the two.
    pub reached_from: Option<u32>,
    pub loop_depth: u32,
}

/// Inline assembly, whose operands are the registers of the markers around it.
pub struct Assembly {
    pub text: Box<[u8]>,
    pub operands: Vec<AssemblyOperand>,
    pub origin: madcap_ir::Origin,
}

pub enum AssemblyOperand {
    /// The index of a marker, and the slot that has the register.
    Register(u32, Slot),
    /// A number, a symbol, or a register that is not allocated.
    Text(String),
}

pub struct Mir {
    pub instrs: Vec<Instr>,
    /// In the order of the code.
    pub blocks: Vec<MachineBlock>,
    pub groups: Vec<Group>,
    /// By register: an index into `groups`.
    pub group_of: Vec<u32>,
    pub assembly: Vec<Assembly>,
    /// The bytes of each lane's stack that are in use, and those of the arguments that it passes above them.
    pub frame_bytes: u32,
    pub outgoing_bytes: u32,
    /// Whether the stack pointer is above the frame, for calls or for slots of a dynamic size.
    pub has_calls: bool,
    /// Set aside, since their inactive lanes are written too.
    pub whole_wave_vgprs: std::ops::Range<u16>,
}

impl Mir {
    pub fn new(expected_instrs: usize) -> Self {
        let mut mir = Self {
            instrs: Vec::with_capacity(expected_instrs),
            blocks: Vec::new(),
            groups: Vec::with_capacity(expected_instrs),
            group_of: Vec::with_capacity(expected_instrs),
            assembly: Vec::new(),
            frame_bytes: 0,
            outgoing_bytes: 0,
            has_calls: false,
            whole_wave_vgprs: 0..0,
        };
        mir.new_group(Bank::Scalar, 1);
        mir
    }

    #[inline]
    pub fn new_group(&mut self, bank: Bank, len: u8) -> Reg {
        let first = self.group_of.len() as Reg;
        self.group_of.extend(std::iter::repeat_n(self.groups.len() as u32, len.into()));
        self.groups.push(Group { first, len, bank, fixed: None, is_mask: false, is_temporary: false });
        first
    }

    #[inline]
    pub fn group(&self, reg: Reg) -> &Group {
        &self.groups[self.group_of[reg as usize] as usize]
    }

    pub fn group_mut(&mut self, reg: Reg) -> &mut Group {
        &mut self.groups[self.group_of[reg as usize] as usize]
    }

    #[inline]
    pub fn bank(&self, reg: Reg) -> Bank {
        self.group(reg).bank
    }

    /// Adds an instruction that is in no block yet.
    #[inline]
    pub fn add(&mut self, instr: Instr) -> u32 {
        self.instrs.push(instr);
        self.instrs.len() as u32 - 1
    }
}
