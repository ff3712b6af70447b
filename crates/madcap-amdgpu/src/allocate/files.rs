//! Which registers a function may be given.

use madcap_amd_isa::Feature;

use super::occupancy::RegSet;
use super::{TEMPORARIES, VCC};
use crate::mir::{Bank, Mir};
use crate::{Context, abi};

pub struct Files {
    banks: [RegSet; 3],
    /// How many VGPRs there are, with the accumulators if those only take spills.
    pub vgpr_count: u32,
    pub spills_to_accumulators: bool,
    /// See [`super::Allocation::carrier`].
    pub carrier: Option<u16>,
    /// The VGPRs in whose lanes scalar registers could be kept, the best first.
    pub lane_candidates: Vec<u16>,
}

impl Files {
    pub fn of(mir: &Mir, cx: &Context<'_>) -> Self {
        let (target, limit) = (cx.target, cx.vgpr_limit());
        let is_unified = target.has(Feature::UnifiedAccumulators);
        let names_accumulators =
            target.has(Feature::Matrix) && mir.groups.iter().any(|group| group.bank == Bank::Accumulator);
        let spills_to_accumulators = is_unified && !mir.has_calls && cx.is_kernel() && limit > abi::NUMBERED_VGPRS;
        let (vgpr_count, agprs) = match is_unified {
            true if names_accumulators => {
                let half = (limit / 2).next_multiple_of(4);
                (half, limit - half)
            }
            true => (limit, if spills_to_accumulators { limit - abi::NUMBERED_VGPRS } else { 0 }),
            false => (limit, limit),
        };
        let end = vgpr_count.min(abi::NUMBERED_VGPRS) as u16;
        let carrier = (names_accumulators && !is_unified).then_some(abi::SPARE_VGPRS.start.min(end - 1));
        let keeps_last_free = mir.instrs.iter().any(|instr| abi::reads_past_shift_amount(&instr.inst, target));
        let is_free = |number: &u16| {
            !TEMPORARIES.contains(number) && !abi::leads_to_stack(target, *number, mir.has_calls || !cx.is_kernel())
        };
        let banks = [
            RegSet::of((0..abi::sgpr_limit(target) as u16).filter(is_free).chain([VCC, VCC + 1])),
            RegSet::below(end - u16::from(keeps_last_free)) & !RegSet::of(mir.whole_wave_vgprs.clone().chain(carrier)),
            RegSet::below(agprs as u16),
        ];
        let lane_candidates = lane_candidates(mir, cx, end, carrier).take(vgpr_count as usize / 4).collect();
        Self { banks, vgpr_count, spills_to_accumulators, carrier, lane_candidates }
    }

    /// The registers of which a run may be made. VCC follows the last numbered one, but no instruction takes a run of both.
    #[inline]
    pub fn for_run(&self, bank: Bank, len: u8) -> RegSet {
        let file = self.banks[bank as usize];
        if bank == Bank::Scalar && len > 2 { file & RegSet::below(VCC) } else { file }
    }

    /// Takes so many of the candidates out of the file, and gives them.
    pub fn reserve_for_lanes(&mut self, count: usize) -> Vec<u16> {
        let (file, taken) = (&mut self.banks[Bank::Vector as usize], &self.lane_candidates[..count]);
        *file = *file & !RegSet::of(taken.iter().copied());
        taken.into()
    }
}

fn lane_candidates(mir: &Mir, cx: &Context<'_>, end: u16, carrier: Option<u16>) -> impl Iterator<Item = u16> {
    /// A kernel keeps so many for its inputs and its instructions' operands.
    const KERNEL_OWN: u16 = 8;
    let fixed = mir
        .groups
        .iter()
        .filter(|group| group.bank == Bank::Vector)
        .filter_map(|group| group.fixed.map(|first| first..first + u16::from(group.len)));
    let named = RegSet::of(fixed.flatten().chain(carrier));
    let first = if cx.is_kernel() { KERNEL_OWN } else { abi::SPARE_VGPRS.end };
    let least_end = KERNEL_OWN + if mir.has_calls || !cx.is_kernel() { abi::SPARE_VGPRS.end } else { KERNEL_OWN };
    // Across a call, only a register that the callee saves keeps its active lanes.
    (first..end.max(least_end)).rev().filter(move |&number| {
        !named.contains(number) && (!mir.has_calls || abi::is_callee_saved(cx.target, Bank::Vector, number))
    })
}
