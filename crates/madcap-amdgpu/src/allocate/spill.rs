//! Moves webs out of their file: scalar registers to the lanes of vector ones, vector registers to accumulators while
//! there are any, and else to the stack.

use madcap_amd_isa::{Class, Feature, Format, Inst, Op as I, Operand, Slot, Target};
use madcap_ir::Origin;
use rustc_hash::FxHashMap;

use super::batches::{Fetches, Place, Saves};
use super::webs::Webs;
use super::{Allocation, TEMPORARIES};
use crate::finish::{instruction, with_operands};
use crate::mir::{Bank, Instr, Mir, Reg, Traits};
use crate::select::Family;
use crate::{Context, abi};

/// A value that has been fetched serves this many instructions more.
const REUSE_DISTANCE: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Home {
    /// A lane, counted through all the vector registers that are set aside.
    Lane(u32),
    Accumulator(Reg),
    /// An offset in the frame.
    Stack(u32),
    /// The same for a scalar register, once the lanes have run out.
    ScalarStack(u32),
}

impl Home {
    fn on_stack(self, len: usize) -> Option<Place> {
        if let Self::Stack(offset) = self { Some(offset / 4..offset / 4 + len as u32) } else { None }
    }

    fn advanced(self, dwords: u32) -> Self {
        match self {
            Self::Lane(lane) => Self::Lane(lane + dwords),
            Self::Accumulator(reg) => Self::Accumulator(reg + dwords),
            Self::Stack(offset) => Self::Stack(offset + 4 * dwords),
            Self::ScalarStack(offset) => Self::ScalarStack(offset + 4 * dwords),
        }
    }
}

pub struct Spiller<'a> {
    target: &'a Target,
    is_kernel: bool,
    has_accumulators: bool,
    has_room_for_batches: bool,
    lanes: u32,
    /// How many lanes there can be. One more vector register takes scalars to and from the stack.
    most_lanes: u32,
    has_scalars_on_stack: bool,
    stack_dwords: u32,
    /// How many there have been for vector registers and for scalar ones, and the number of this one among its kind.
    rounds: [usize; 2],
    round: usize,
    /// Whether temporaries may live longer than they must, to hide the time that the stack takes.
    has_slack: bool,
    /// Loaded values that are saved later, so as not to wait for each load in turn.
    unsaved: Saves,
    /// Each instruction that names a vector register with lanes, the slot, and which of those registers it is.
    lane_operands: Vec<(u32, Slot, u32)>,
    /// The block that is being rewritten.
    code: Vec<u32>,
    origin: Origin,
    fetches: Fetches,
}

/// The instructions that load or store up to four registers at an offset from a stack register, or from the start of the stack.
pub fn stack_access(
    target: &Target,
    is_store: bool,
    base: Option<u16>,
    offset: u32,
    dwords: u32,
) -> (Option<Inst>, Inst) {
    let is_flat = abi::has_flat_scratch(target);
    let family = if is_flat { Family::Scratch } else { Family::Buffer };
    let op = if is_store { family.store((4 * dwords).into()) } else { family.load((4 * dwords).into(), false) };
    let mut access = instruction(target, op.unwrap_or(I::S_NOP));
    let (mut base, mut setup) = (base.map(|number| Operand::sgpr(number as u8)), None);
    access.immediate = (i64::from(offset) % (access.offset_range(target).end() + 1)) as i32;
    if offset != access.immediate as u32 {
        let mut add = instruction(target, if base.is_some() { I::S_ADD_U32 } else { I::S_MOV_B32 });
        add[Slot::DST] = Operand::sgpr(TEMPORARIES.start as u8);
        add.set_constant(target, Slot::SRC0, ((offset - access.immediate as u32) * abi::stack_scale(target)).into());
        add[Slot::SRC1] = base.replace(add[Slot::DST]).unwrap_or(Operand::OFF);
        setup = Some(add);
    }
    if is_flat {
        access[Slot::BASE] = base.unwrap_or(Operand::OFF);
    } else {
        (access[Slot::BASE], access[Slot::SOFFSET]) =
            (Operand::sgpr(0).sized(4), base.unwrap_or(abi::no_offset(target)));
    }
    (setup, access)
}

impl<'a> Spiller<'a> {
    pub fn new(cx: &Context<'a>, has_accumulators: bool, most_lane_vgprs: usize) -> Self {
        let (lane_operands, code, origin, fetches) = Default::default();
        Self {
            target: cx.target,
            is_kernel: cx.is_kernel(),
            has_accumulators,
            lanes: 0,
            most_lanes: (most_lane_vgprs as u32).saturating_sub(1) * cx.target.wave_size(),
            has_scalars_on_stack: false,
            stack_dwords: 0,
            rounds: [0; 2],
            round: 0,
            has_slack: false,
            unsaved: Saves::default(),
            lane_operands,
            code,
            origin,
            fetches,
            has_room_for_batches: cx.vgpr_limit() >= 64,
        }
    }

    pub fn lane_vgprs(&self) -> usize {
        let lanes = if self.has_scalars_on_stack { self.most_lanes + 1 } else { self.lanes };
        lanes.div_ceil(self.target.wave_size()) as usize
    }

    /// `places` has the first group of each web, and where it goes among the homes of this round.
    pub fn spill(&mut self, mir: &mut Mir, webs: &Webs, places: &[(u32, u32)]) {
        let mut homes = vec![None; mir.group_of.len()];
        let (first_lane, first_byte) = (self.lanes, mir.frame_bytes.next_multiple_of(4));
        for &(group, place) in places {
            let group = mir.groups[group as usize];
            let len = u32::from(group.len);
            let first = match group.bank {
                Bank::Scalar if first_lane + place + len <= self.most_lanes => {
                    self.lanes = self.lanes.max(first_lane + place + len);
                    Home::Lane(first_lane + place)
                }
                Bank::Vector if self.has_accumulators => Home::Accumulator(mir.new_group(Bank::Accumulator, group.len)),
                _ => {
                    mir.frame_bytes = mir.frame_bytes.max(first_byte + 4 * (place + len));
                    let is_scalar = group.bank == Bank::Scalar;
                    self.has_scalars_on_stack |= is_scalar;
                    self.stack_dwords += len;
                    (if is_scalar { Home::ScalarStack } else { Home::Stack })(first_byte + 4 * place)
                }
            };
            (0..len).for_each(|index| homes[(group.first + index) as usize] = Some(first.advanced(index)));
        }
        let homes: Vec<_> = (0..homes.len() as Reg).map(|reg| homes[webs.leader(reg) as usize]).collect();
        let is_scalar = places.iter().any(|&(group, _)| mir.groups[group as usize].bank == Bank::Scalar);
        self.rounds[usize::from(is_scalar)] += 1;
        (self.round, self.has_slack) =
            (self.rounds[usize::from(is_scalar)], self.has_room_for_batches && self.rounds[0] <= 2);
        for block in 0..mir.blocks.len() {
            let old = std::mem::take(&mut mir.blocks[block].code);
            self.code.reserve(old.len());
            // The temporaries that hold each run of registers, and where they were filled.
            let mut fetched = FxHashMap::default();
            let mut rest = &old[..];
            self.fetches = Fetches::default();
            while !rest.is_empty() {
                let len =
                    1 + rest[1..].iter().take_while(|&&index| mir.instrs[index as usize].has(Traits::GLUED)).count();
                self.rewrite(mir, rest.split_off(..len).unwrap_or_default(), &homes, &mut fetched);
            }
            self.save_loaded(mir);
            mir.blocks[block].code = std::mem::take(&mut self.code);
        }
    }

    /// Rewrites a run of glued instructions, fetching before it and saving after it.
    fn rewrite(
        &mut self,
        mir: &mut Mir,
        unit: &[u32],
        homes: &[Option<Home>],
        fetched: &mut FxHashMap<(Reg, usize), (Reg, usize)>,
    ) {
        let home_of = |reg: Reg| homes.get(reg as usize).copied().flatten();
        self.origin = mir.instrs[unit[0] as usize].origin;
        if !self.unsaved.is_empty()
            && (self.unsaved.is_full(self.code.len())
                || unit.iter().any(|&index| self.needs_saves(mir, index, &home_of)))
        {
            self.save_loaded(mir);
        }
        let has_barrier = unit.iter().any(|&index| mir.instrs[index as usize].has(Traits::BARRIER));
        let names_spilled = |&index: &u32| {
            let instr = &mir.instrs[index as usize];
            instr.regs.iter().any(|&reg| reg != 0 && home_of(reg).is_some())
        };
        if !has_barrier && !unit.iter().any(names_spilled) {
            return unit.iter().for_each(|&index| self.code.push(index));
        }
        let first = mir.instrs[unit[0] as usize];
        if unit.len() == 1 && self.rewrite_move(mir, &first, &home_of) {
            first.each_write(|_| fetched.clear());
            return;
        }
        // Within the unit, each group that it touches has one temporary.
        let (mut temporaries, mut saves) = (Vec::<(std::ops::Range<Reg>, Reg)>::new(), Vec::new());
        for &index in unit {
            for slot in (0..Slot::COUNT).rev() {
                let Some(home) = home_of(mir.instrs[index as usize].regs[slot]) else { continue };
                let instr = mir.instrs[index as usize];
                let run = instr.run(slot);
                if let Home::Accumulator(accumulator) = home
                    && self.takes_accumulators(&instr, slot)
                {
                    self.retarget(mir, index, slot, accumulator);
                    continue;
                }
                let covering =
                    temporaries.iter().find(|(covered, _)| covered.start <= run.start && run.end <= covered.end);
                let temporary = match covering {
                    Some((covered, temporary)) => temporary + (run.start - covered.start),
                    None if let Some(holder) =
                        home.on_stack(run.len()).and_then(|place| self.unsaved.holder_of(&place)) =>
                    {
                        holder
                    }
                    None => {
                        let is_recent =
                            |&&(_, at): &&(Reg, usize)| self.code.len() - at <= REUSE_DISTANCE && self.round < 4;
                        let recent = fetched.get(&(run.start, run.len())).filter(is_recent).filter(|_| {
                            unit.len() == 1 && !instr.writes_slot(slot) && mir.bank(run.start) != Bank::Accumulator
                        });
                        let temporary = recent.map(|&(temporary, _)| temporary).unwrap_or_else(|| {
                            // Any instruction but these can take an accumulator's value from a VGPR.
                            let keeps_bank = instr.has(Traits::MARKER) || instr.inst.row.format == Format::Mai;
                            let bank = Some(mir.bank(run.start))
                                .filter(|&bank| bank != Bank::Accumulator || keeps_bank)
                                .unwrap_or(Bank::Vector);
                            let temporary = Self::temporary(mir, bank, run.len());
                            if instr.reads_slot(slot) {
                                self.fetch(mir, temporary, home, run.len() as u32);
                                fetched.insert((run.start, run.len()), (temporary, self.code.len()));
                            }
                            temporary
                        });
                        temporaries.push((run.clone(), temporary));
                        temporary
                    }
                };
                self.retarget(mir, index, slot, temporary);
                // A marker's value is undefined, unless an instruction that it is glued to has made it.
                if instr.writes_slot(slot) && (unit.len() > 1 || !instr.has(Traits::MARKER)) {
                    saves.push((temporary, home, run.len() as u32));
                }
            }
        }
        self.code.extend(unit);
        if has_barrier {
            self.fetches = Fetches::default();
        }
        if !saves.is_empty() || has_barrier {
            fetched.clear();
        }
        for (temporary, home, len) in saves {
            match home.on_stack(len as usize) {
                Some(place) if self.unsaved.holder_of(&place) == Some(temporary) => {}
                Some(place) if self.has_slack && unit.len() == 1 && first.has(Traits::LOAD) && !has_barrier => {
                    self.unsaved.add(temporary, place, self.code.len())
                }
                _ => self.transfer_run(mir, temporary, home, len, true),
            }
        }
    }

    /// Whether an instruction must find the waiting values on the stack, and cannot just use their temporaries.
    fn needs_saves(&self, mir: &Mir, index: u32, home_of: &impl Fn(Reg) -> Option<Home>) -> bool {
        let instr = &mir.instrs[index as usize];
        let takes_any_vgpr = !instr.has(Traits::COPY) && instr.inst.row.format != Format::Mai;
        let mut places = (0..Slot::COUNT).filter_map(|slot| home_of(instr.regs[slot])?.on_stack(instr.run(slot).len()));
        instr.has(Traits::BARRIER)
            || places.any(|place| {
                self.unsaved.touches(&place) && !(takes_any_vgpr && self.unsaved.holder_of(&place).is_some())
            })
    }

    fn save_loaded(&mut self, mir: &mut Mir) {
        for (temporary, place) in self.unsaved.take() {
            self.transfer_run(mir, temporary, Home::Stack(4 * place.start), place.len() as u32, true);
        }
    }

    /// A copy between a home and a register of the bank that it serves is just the transfer, and one within a home is
    /// nothing.
    fn rewrite_move(&mut self, mir: &mut Mir, instr: &Instr, home_of: &impl Fn(Reg) -> Option<Home>) -> bool {
        let (to, from) = (instr.regs[Slot::DST.index()], instr.regs[Slot::SRC0.index()]);
        match (home_of(to), home_of(from)) {
            _ if !instr.has(Traits::COPY) => return false,
            (Some(a), Some(b)) if a == b => {}
            (Some(home), None) => self.transfer(mir, from, home, true),
            (None, Some(home)) => self.transfer(mir, to, home, false),
            _ => return false,
        }
        true
    }

    /// Where a matrix instruction's result is an accumulator, so must its addend be, and that is the same register.
    fn takes_accumulators(&self, instr: &Instr, slot: usize) -> bool {
        let row = instr.inst.row;
        let is_data = slot == Slot::DST.index() || slot == Slot::DATA.index();
        match row.format {
            _ if instr.has(Traits::MARKER) => false,
            Format::Mai => row.operands().iter().any(|spec| spec.slot.index() == slot && spec.class.takes(Class::AGPR)),
            Format::Ds | Format::Global | Format::Mubuf => {
                is_data
                    && (instr.regs[Slot::DST.index()] == 0 || instr.regs[Slot::DATA.index()] == 0)
                    && row.operand(Slot::DATA1).is_none()
            }
            _ => false,
        }
    }

    fn retarget(&self, mir: &mut Mir, index: u32, slot: usize, reg: Reg) {
        let (bank, instr) = (mir.bank(reg), &mut mir.instrs[index as usize]);
        let operand = instr.inst.operands[slot];
        (instr.inst.operands[slot], instr.regs[slot]) = (bank.operand(0, operand.dwords()).with(operand.flags()), reg);
    }

    fn temporary(mir: &mut Mir, bank: Bank, len: usize) -> Reg {
        let first = mir.new_group(bank, len as u8);
        mir.group_mut(first).is_temporary = true;
        first
    }

    fn emit(&mut self, mir: &mut Mir, inst: Inst, operands: &[(Slot, Reg)], traits: Traits) -> u32 {
        let mut instr = Instr { traits, ..Instr::new(inst, self.origin) };
        for &(slot, reg) in operands {
            (instr.inst[slot], instr.regs[slot.index()]) = (mir.bank(reg).operand(0, 1), reg);
        }
        let index = mir.add(instr);
        self.code.push(index);
        index
    }

    fn fetch(&mut self, mir: &mut Mir, first: Reg, home: Home, len: u32) {
        let start = self.code.len();
        self.transfer_run(mir, first, home, len, false);
        if let Some(place) = home.on_stack(len as usize).filter(|_| self.has_slack) {
            self.fetches.add(&mut self.code, start, place);
        }
    }

    fn transfer_run(&mut self, mir: &mut Mir, first: Reg, home: Home, len: u32, saves: bool) {
        let is_even = (first - mir.group(first).first).is_multiple_of(2);
        match home {
            Home::Stack(offset) if abi::has_flat_scratch(self.target) && is_even => {
                (0..len).step_by(4).for_each(|done| {
                    self.transfer_on_stack(mir, first + done, offset + 4 * done, 4.min(len - done), saves);
                })
            }
            _ => (0..len).for_each(|done| self.transfer(mir, first + done, home.advanced(done), saves)),
        }
    }

    /// Gives the access. With no register, its data is left open.
    fn transfer_on_stack(&mut self, mir: &mut Mir, first: Reg, offset: u32, len: u32, saves: bool) -> (u32, Slot) {
        if saves {
            self.fetches.note_write(offset / 4..offset / 4 + len);
        }
        let base = if mir.has_calls { abi::FRAME_POINTER } else { abi::STACK_POINTER };
        let (setup, access) = stack_access(self.target, saves, (!self.is_kernel).then_some(base), offset, len);
        let glue =
            setup.map_or(Traits::empty(), |setup| (self.emit(mir, setup, &[], Traits::empty()), Traits::GLUED).1);
        let slot = if saves { Slot::DATA } else { Slot::DST };
        let index = self.emit(mir, access, &[(slot, first)], glue);
        let operand = &mut mir.instrs[index as usize].inst[slot];
        *operand = operand.sized(len as u8);
        (index, slot)
    }

    /// Saves a register in a home, or fetches it from there.
    fn transfer(&mut self, mir: &mut Mir, reg: Reg, home: Home, saves: bool) {
        let (own, other) = if saves { (Slot::SRC0, Slot::DST) } else { (Slot::DST, Slot::SRC0) };
        match home {
            Home::Lane(lane) => {
                let mut inst = instruction(self.target, if saves { I::V_WRITELANE_B32 } else { I::V_READLANE_B32 });
                inst.set_constant(self.target, Slot::SRC1, (lane % self.target.wave_size()).into());
                let index = self.emit(mir, inst, &[(own, reg)], Traits::empty());
                self.lane_operands.push((index, other, lane / self.target.wave_size()));
            }
            // This becomes the right kind of move once both banks are settled.
            Home::Accumulator(accumulator) => drop(self.emit(
                mir,
                instruction(self.target, I::V_MOV_B32),
                &[(own, reg), (other, accumulator)],
                Traits::COPY,
            )),
            // gfx908 has no accumulators in its memory instructions.
            Home::Stack(_) if mir.bank(reg) == Bank::Accumulator && !self.target.has(Feature::UnifiedAccumulators) => {
                let carrier = Self::temporary(mir, Bank::Vector, 1);
                let steps = if saves { [Home::Accumulator(reg), home] } else { [home, Home::Accumulator(reg)] };
                steps.into_iter().zip([false, true]).for_each(|(home, saves)| self.transfer(mir, carrier, home, saves));
            }
            Home::Stack(offset) => drop(self.transfer_on_stack(mir, reg, offset, 1, saves)),
            Home::ScalarStack(offset) => {
                let lane = Home::Lane(self.most_lanes);
                if saves {
                    self.transfer(mir, reg, lane, true);
                }
                // Its lane is either active or not, so one of two accesses with opposite masks moves it.
                for _ in 0..2 {
                    let (index, slot) = self.transfer_on_stack(mir, 0, offset, 1, saves);
                    self.lane_operands.push((index, slot, self.most_lanes / self.target.wave_size()));
                    let exec = Operand::EXEC.sized(self.target.mask_dwords());
                    let invert = with_operands(
                        self.target,
                        if exec.dwords() == 1 { I::S_NOT_B32 } else { I::S_NOT_B64 },
                        &[exec, exec],
                    );
                    self.emit(mir, invert, &[], Traits::empty());
                }
                if !saves {
                    self.transfer(mir, reg, lane, false);
                }
            }
        }
    }

    /// Moves the registers with lanes down to just above the others, and names them in the instructions.
    pub fn finish(self, mir: &mut Mir, allocation: &mut Allocation) {
        let is_vector = |&(reg, _): &(usize, &u16)| mir.bank(reg as Reg) == Bank::Vector;
        let lowest = allocation.lane_vgprs.iter().copied().min().unwrap_or(0);
        let above = || {
            allocation
                .numbers
                .iter()
                .enumerate()
                .filter(is_vector)
                .map(|(_, &number)| number + 1)
                .max()
                .unwrap_or(0)
                .max(allocation.carrier.map_or(0, |carrier| carrier + 1))
        };
        if lowest > 0
            && let above = above()
            && above < lowest
        {
            let free = (above.max(if self.is_kernel { 3 } else { abi::SPARE_VGPRS.end })..)
                .filter(|&number| !mir.has_calls || abi::is_callee_saved(self.target, Bank::Vector, number));
            allocation.lane_vgprs = free.take(allocation.lane_vgprs.len()).collect();
        }
        for (index, slot, which) in self.lane_operands {
            mir.instrs[index as usize].inst[slot] = Operand::vgpr(allocation.lane_vgprs[which as usize] as u8);
        }
        (allocation.spilled_sgprs, allocation.spilled_vgprs) = (self.lanes, self.stack_dwords);
    }
}
