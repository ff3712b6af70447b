//! Partial linearisation (Moll and Hack, 2018): the wave keeps its uniform branches, and runs the sides of a divergent
//! one in turn.
//!
//! Each block has the set of later blocks at which lanes may be waiting when it starts. The wave always goes to the
//! earliest block that may have lanes, so it passes none by.

use madcap_ir::Op;
use madcap_opt::Editor;
use smallvec::SmallVec;

use super::Divergence;
use super::layout::{Layout, Position};

/// Where a block gets its active lanes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Entry {
    /// They are those of the block that jumps to it.
    #[default]
    Inherited,
    /// The block just before it, its one predecessor, has set them.
    Preset,
    /// They are those of its parent in the layout, which saves them.
    Restored,
    /// Each predecessor adds its share to a mask, which the parent starts.
    Gathered,
}

#[derive(Clone, Default)]
pub struct Step {
    pub entry: Entry,
    /// Where the wave goes if the block turns out to have no lanes.
    pub skip: Option<Position>,
    /// Where the wave goes afterwards. With two, the condition chooses.
    pub next: SmallVec<[Position; 2]>,
}

type Waiting = SmallVec<[Position; 4]>;

pub fn linearize(e: &Editor<'_>, layout: &Layout, divergence: &Divergence) -> Vec<Step> {
    let mut steps = vec![Step::default(); layout.places.len()];
    let mut waiting = vec![Waiting::new(); layout.places.len()];
    let mut is_masked = vec![false; layout.places.len()];
    for (place, position) in layout.places.iter().zip(0..) {
        let mut here = std::mem::take(&mut waiting[position as usize]);
        let step = &mut steps[position as usize];
        if is_masked[position as usize] {
            let follows_its_predecessor = e.f[place.block].preds[..] == [layout.at(position - 1).block];
            step.entry = match place.is_complete {
                true => Entry::Restored,
                false if follows_its_predecessor && place.parent == position - 1 => Entry::Preset,
                false => Entry::Gathered,
            };
        }
        let mut go = |here: &[Position], targets: &[Position]| {
            let next = here.iter().chain(targets).copied().min()?;
            let later = here.iter().chain(targets).copied().filter(|&other| other != next);
            waiting[next as usize].extend(later.inspect(|&other| is_masked[other as usize] = true));
            is_masked[next as usize] |= targets != [next];
            Some(next)
        };
        if layout.is_header(position) && divergence.is_divergent_loop(position) {
            // Lanes from earlier rounds may be waiting at any exit.
            here.extend(layout.exits(position));
        }
        here.sort_unstable();
        here.dedup();
        if matches!(step.entry, Entry::Preset | Entry::Gathered) {
            step.skip = go(&here, &[]);
        }
        let terminator = e.f.terminator(place.block);
        step.next = match e.f[place.block].succs[..] {
            [header] if place.succs.is_empty() => [layout.position(header)].as_slice().into(),
            _ if e[terminator].op == Op::Branch && divergence.is_divergent(terminator) => {
                go(&here, &place.succs).into_iter().collect()
            }
            _ => place.succs.iter().filter_map(|&succ| go(&here, &[succ])).collect(),
        };
        here.iter().for_each(|&other| is_masked[other as usize] = true);
    }
    steps
}
