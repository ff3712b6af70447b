//! Register allocation: scalar registers first, since spilling them takes vector ones, and then vector registers.
//!
//! Copies are coalesced into webs, and each web takes the lowest run of registers that is free wherever it is live. If
//! one does not fit, the webs are placed again with the most used first, those that find no room are spilled, and the
//! round is repeated. A spilled web leaves only temporaries that live for an instruction or a few, so this ends.

mod batches;
mod check;
mod liveness;
mod occupancy;
mod spill;
mod webs;

use madcap_amd_isa::{Feature, Target};
use madcap_ir::{Fault, Origin};

pub use self::check::check;
use self::liveness::Liveness;
use self::occupancy::{Occupancy, RegSet};
use self::spill::Spiller;
pub use self::spill::stack_access;
use self::webs::Webs;
use crate::mir::{Bank, Mir, Reg};
use crate::{Context, abi};

/// VCC's number among the scalar registers.
pub const VCC: u16 = 106;
/// Kept free for far branches, and for stack offsets that an instruction has no room for.
pub const TEMPORARIES: std::ops::Range<u16> = 88..90;

/// The multiple at which a run of registers must start.
pub fn alignment(target: &Target, bank: Bank, len: u32) -> u32 {
    match bank {
        Bank::Scalar => len.next_power_of_two().min(4),
        _ if len > 1 && target.has(Feature::AlignedVgprTuples) => 2,
        _ => 1,
    }
}

#[derive(Default)]
pub struct Allocation {
    /// By virtual register.
    pub numbers: Vec<u16>,
    /// The vector registers in whose lanes scalar ones are kept. Their inactive lanes matter too.
    pub lane_vgprs: Vec<u16>,
    /// gfx908 has no move between accumulators, so those go through this VGPR.
    pub carrier: Option<u16>,
    pub spilled_sgprs: u32,
    pub spilled_vgprs: u32,
}

/// The registers that each bank may use.
struct Files([RegSet; 3]);

struct Round<'a> {
    mir: &'a Mir,
    target: &'a Target,
    liveness: Liveness,
    webs: Webs,
}

pub fn allocate(mir: &mut Mir, cx: &Context<'_>, origin: Origin) -> Result<Allocation, Fault> {
    const MOST_ROUNDS: usize = 64;
    let target = cx.target;
    let is_reserved = |&number: &u16| {
        number < 4 && !abi::has_flat_scratch(target)
            || TEMPORARIES.contains(&number)
            || (abi::STACK_POINTER..=abi::FRAME_POINTER).contains(&number) && (mir.has_calls || !cx.is_kernel())
    };
    let sgprs = (0..crate::finish::sgpr_limit(target) as u16).filter(|number| !is_reserved(number));
    let (limit, is_unified) = (cx.vgpr_limit(), target.has(Feature::UnifiedAccumulators));
    let names_accumulators = mir.groups.iter().any(|group| group.bank == Bank::Accumulator);
    let spills_to_accumulators = is_unified && !mir.has_calls && cx.is_kernel() && limit > 256;
    let (total, agprs) = match is_unified {
        true if names_accumulators => {
            let half = (limit / 2).next_multiple_of(4);
            (half, limit - half)
        }
        true => (limit, if spills_to_accumulators { limit - 256 } else { 0 }),
        false => (limit, limit),
    };
    let carrier = (names_accumulators && !is_unified).then_some(abi::SPARE_VGPRS.start.min(total as u16 - 1));
    let keeps_last_free = mir.instrs.iter().any(|instr| crate::finish::reads_past_shift_amount(&instr.inst, target));

    let mut files = Files([
        RegSet::of(sgprs.chain([VCC, VCC + 1])),
        RegSet::of(0..total.min(256) as u16 - u16::from(keeps_last_free))
            & !RegSet::of(mir.whole_wave_vgprs.clone().chain(carrier)),
        RegSet::of(0..agprs as u16),
    ]);
    let fixed = mir
        .groups
        .iter()
        .filter(|group| group.bank == Bank::Vector)
        .filter_map(|group| group.fixed.map(|first| first..first + u16::from(group.len)));
    let named = RegSet::of(fixed.flatten());
    // Across a call, only a register that the callee saves keeps its active lanes.
    let suits = |&number: &u16| {
        (!mir.has_calls || abi::is_callee_saved(target, Bank::Vector, number))
            && Some(number) != carrier
            && !named.contains(number)
    };
    let candidates: Vec<_> = (if cx.is_kernel() { 8 } else { abi::SPARE_VGPRS.end }
        ..(total.min(256) as u16).max(if mir.has_calls || !cx.is_kernel() { 48 } else { 16 }))
        .rev()
        .filter(suits)
        .take(total as usize / 4)
        .collect();
    let (mut allocation, mut spiller) =
        (Allocation { carrier, ..Allocation::default() }, Spiller::new(cx, spills_to_accumulators, candidates.len()));
    for scalar in [true, false] {
        if !scalar {
            allocation.lane_vgprs = candidates[..spiller.lane_vgprs()].into();
            files.0[Bank::Vector as usize] =
                files.0[Bank::Vector as usize] & !RegSet::of(allocation.lane_vgprs.iter().copied());
        }
        for round_number in 0.. {
            let mut liveness = Liveness::of(mir, scalar, scalar || round_number == 0);
            let round = Round { mir, target, webs: Webs::coalesce(mir, target, &mut liveness), liveness };
            allocation.numbers.resize(mir.group_of.len(), 0);
            if round.assign(&files, false, &mut allocation.numbers).is_empty() {
                break;
            }
            let unplaced = round.assign(&files, true, &mut allocation.numbers);
            if unplaced.is_empty() {
                break;
            }
            let places = round.share_homes(&unplaced);
            let webs = round.webs;
            if round_number == MOST_ROUNDS || unplaced.iter().all(|&group| mir.groups[group as usize].is_temporary) {
                return Err(cx.unsupported(
                    origin,
                    format_args!("an instruction that needs more than the {total} vector registers allowed"),
                ));
            }
            if scalar && candidates.is_empty() {
                return Err(cx.unsupported(origin, "inline assembly that leaves no register to spill through"));
            }
            spiller.spill(mir, &webs, &places);
        }
    }

    spiller.finish(mir, &mut allocation);
    Ok(allocation)
}

impl Round<'_> {
    /// Gives a number to every live register, and returns the webs, by their first group, that found no room.
    fn assign(&self, files: &Files, by_weight: bool, numbers: &mut [u16]) -> Vec<u32> {
        let mir = self.mir;
        let mut hints = vec![None; mir.groups.len()];
        for &(reg, number) in self.webs.hints.iter().rev() {
            let leader = self.webs.leader(reg);
            hints[mir.group_of[leader as usize] as usize] =
                number.checked_sub((leader - mir.group(leader).first) as u16);
        }
        let key = |index: u32| {
            let group = &mir.groups[index as usize];
            let start =
                self.members(index).iter().filter_map(|member| member.first()).map(|stretch| stretch.start).min()?;
            let rank = match () {
                _ if group.fixed.is_some() => 0,
                _ if by_weight && !group.is_temporary => u32::MAX - self.density(group.first, group.len).to_bits(),
                _ if hints[index as usize].is_some() => 1,
                _ => 258 - u32::from(group.len),
            };
            Some((rank, start, index))
        };
        let mut order: Vec<_> = (1..mir.groups.len() as u32).filter_map(key).collect();
        order.sort_unstable();

        let mut occupancies = [None, None, None];
        let mut unplaced = Vec::new();
        for (.., index) in order {
            let group = &mir.groups[index as usize];
            let occupancy = occupancies[group.bank as usize].get_or_insert_with(|| self.clobbered_by_calls(group.bank));
            let (file, align) = (files.0[group.bank as usize], self.webs.alignments[index as usize]);
            // VCC follows the last numbered register, but no instruction takes a run of both.
            let file =
                if group.bank == Bank::Scalar && group.len > 2 { file & !RegSet::of([VCC, VCC + 1]) } else { file };
            let number = group.fixed.or_else(|| {
                let free = occupancy.free_for(self.members(index), file);
                let preferred = hints[index as usize].or(group.is_mask.then_some(VCC));
                preferred
                    .filter(|&number| free.contains(number) && number.is_multiple_of(align.into()))
                    .or_else(|| free.first_aligned(align))
            });
            let Some(number) = number else {
                unplaced.push(index);
                if by_weight { continue } else { return unplaced }
            };
            occupancy.give(self.members(index), number);
            numbers[group.first as usize..]
                .iter_mut()
                .zip(number..number + u16::from(group.len))
                .for_each(|(place, number)| *place = number);
        }
        for reg in (0..numbers.len() as Reg).filter(|&reg| self.webs.leader(reg) != reg) {
            numbers[reg as usize] = numbers[self.webs.leader(reg) as usize];
        }
        unplaced
    }

    fn members(&self, group: u32) -> &[liveness::Stretches] {
        let group = &self.mir.groups[group as usize];
        &self.liveness.stretches[group.first as usize..][..group.len.into()]
    }

    /// Gives each web that is to be spilled a run of places, which it shares with webs that are live elsewhere.
    fn share_homes(&self, unplaced: &[u32]) -> Vec<(u32, u32)> {
        /// Each has 256 places. Earlier ones are taken to be full.
        const OPEN_PAGES: usize = 4;
        let mut pages: Vec<Occupancy> = Vec::new();
        let place = |&group: &u32| {
            let members = self.members(group);
            let fits = |(page, occupancy): (usize, &Occupancy)| {
                Some((page, occupancy.free_for(members, !RegSet::default()).first_aligned(1)?))
            };
            let (page, number) = pages
                .iter()
                .enumerate()
                .skip(pages.len().saturating_sub(OPEN_PAGES))
                .find_map(fits)
                .unwrap_or((pages.len(), 0));
            pages.resize_with(pages.len().max(page + 1), || Occupancy::new(self.liveness.end));
            pages[page].give(members, number);
            if let Some(closed) = page.checked_sub(OPEN_PAGES) {
                pages[closed] = Occupancy::new(0);
            }
            (group, 256 * page as u32 + u32::from(number))
        };
        unplaced.iter().filter(|&&group| !self.mir.groups[group as usize].is_temporary).map(place).collect()
    }

    /// How much a web is used for the room that it takes.
    fn density(&self, first: Reg, len: u8) -> f32 {
        let regs = first as usize..first as usize + usize::from(len);
        let length: u32 =
            self.liveness.stretches[regs.clone()].iter().flatten().map(|stretch| stretch.end - stretch.start).sum();
        self.liveness.weights[regs].iter().sum::<f32>() / length as f32
    }

    fn clobbered_by_calls(&self, bank: Bank) -> Occupancy {
        let mut occupancy = Occupancy::new(self.liveness.end);
        if !self.liveness.calls.is_empty() {
            let clobbered = RegSet::of((0..256).filter(|&number| !abi::is_callee_saved(self.target, bank, number)));
            self.liveness.calls.iter().for_each(|&point| occupancy.take_at(point, clobbered));
        }
        occupancy
    }
}
