//! Register allocation: scalar registers first, since spilling them takes vector ones, and then vector registers.
//!
//! Copies are coalesced into webs, and each web takes the lowest run of registers that is free wherever it is live. If
//! one does not fit, the webs are placed again with the most used first, those that find no room are spilled, and the
//! round is repeated. A spilled web leaves only temporaries that live for an instruction or a few, so this ends.

mod assign;
mod batches;
mod check;
mod files;
mod liveness;
mod occupancy;
mod spill;
mod webs;

use madcap_amd_isa::{Feature, Target};
use madcap_ir::{Fault, Origin};

use self::assign::Assigner;
pub use self::check::check;
use self::files::Files;
use self::liveness::{Liveness, Scope};
use self::spill::Spiller;
pub use self::spill::stack_access;
use self::webs::Webs;
use crate::Context;
use crate::mir::{Bank, Mir};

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

pub fn allocate(mir: &mut Mir, cx: &Context<'_>, origin: Origin) -> Result<Allocation, Fault> {
    const MOST_ROUNDS: usize = 64;
    let mut files = Files::of(mir, cx);
    let mut allocation = Allocation { carrier: files.carrier, ..Allocation::default() };
    let mut spiller = Spiller::new(cx, files.spills_to_accumulators, files.lane_candidates.len());
    // `rounds` counts those that have spilled from the file whose turn it is.
    let (mut scalar, mut rounds) = (true, 0);
    loop {
        let mut liveness = Liveness::of(mir, Scope { has_scalars: scalar, joins_clauses: scalar, lingers: true });
        let webs = Webs::coalesce(mir, cx.target, &mut liveness);
        allocation.numbers.resize(mir.group_of.len(), 0);
        let mut assigner = Assigner::new(mir, cx.target, &liveness, &webs, scalar);
        let mut unplaced = assigner.assign(&files, &mut allocation.numbers);
        if scalar && unplaced.is_empty() {
            (scalar, rounds, allocation.lane_vgprs) = (false, 0, files.reserve_for_lanes(spiller.lane_vgprs()));
            assigner = Assigner::new(mir, cx.target, &liveness, &webs, scalar);
            unplaced = assigner.assign(&files, &mut allocation.numbers);
        }
        webs.share_numbers(&mut allocation.numbers);
        if unplaced.is_empty() {
            spiller.finish(mir, &mut allocation);
            return Ok(allocation);
        }
        if rounds == MOST_ROUNDS || unplaced.iter().all(|&group| mir.groups[group as usize].is_temporary) {
            return Err(cx.unsupported(
                origin,
                format_args!("an instruction that needs more than the {} vector registers allowed", files.vgpr_count),
            ));
        }
        if scalar && files.lane_candidates.is_empty() {
            return Err(cx.unsupported(origin, "inline assembly that leaves no register to spill through"));
        }
        let places = assigner.share_homes(&unplaced);
        spiller.spill(mir, &webs, &places);
        rounds += 1;
    }
}
