//! One block: its warps take turns, and meet at barriers.

use super::warp::{Arrival, Warp};
use super::{Machine, Trap};
use crate::collective::WARP_SIZE;
use crate::fault::Fault;
use crate::launch::Check;

/// The warps that have arrived at one barrier.
#[derive(Clone, Default)]
struct Gathering {
    warps: Vec<usize>,
    threads: usize,
    /// The last arrival, with the votes of all.
    votes: Option<Arrival>,
}

pub fn run(machine: &mut Machine<'_>, kernel: usize) -> Result<(), Trap> {
    let first_threads = (0..machine.launch.threads_in_block()).step_by(WARP_SIZE);
    let mut warps = first_threads.map(|first| Warp::start(machine, kernel, first)).collect::<Result<Vec<_>, _>>()?;
    let mut barriers: [Gathering; 16] = Default::default();
    while warps.iter().any(|warp| warp.alive != 0) {
        let mut has_moved = false;
        for index in 0..warps.len() {
            if warps[index].arrival.is_some() {
                continue;
            }
            has_moved |= warps[index].run(machine)?;
            if let Some(arrival) = warps[index].arrival {
                barriers[arrival.id].add(&mut warps[index], index, arrival);
                barriers[arrival.id].open_if_full(machine, &mut warps)?;
                has_moved = true;
            }
        }
        if !has_moved
            && !barriers
                .iter_mut()
                .try_fold(false, |any, barrier| Ok(barrier.open_if_full(machine, &mut warps)? || any))?
        {
            return Err(deadlock(machine, &warps));
        }
    }
    Ok(())
}

impl Gathering {
    fn add(&mut self, warp: &mut Warp<'_>, index: usize, mut arrival: Arrival) {
        if let Some(earlier) = self.votes {
            arrival.true_votes += earlier.true_votes;
            arrival.has_undefined_vote |= earlier.has_undefined_vote;
        }
        self.warps.push(index);
        self.threads += warp.alive.count_ones() as usize;
        self.votes = Some(arrival);
        if !arrival.waits {
            warp.release(arrival, self.threads);
        }
    }

    fn open_if_full(&mut self, machine: &Machine<'_>, warps: &mut [Warp<'_>]) -> Result<bool, Trap> {
        let Some(votes) = self.votes else { return Ok(false) };
        let live_warps = warps.iter().filter(|warp| warp.alive != 0).count();
        if self.warps.len() < votes.threads.map_or(live_warps, |threads| threads as usize / WARP_SIZE) {
            return Ok(false);
        }
        // Newer GPUs count a thread that has exited as arrived, and so hide this.
        if let Some(thread) =
            first_exited(warps).filter(|_| votes.threads.is_none() && machine.launch.checks(Check::Barrier))
        {
            return Err(
                warps[self.warps[0]].trap_at_barrier(Fault::barrier(machine.launch.thread_id(thread), "has exited"))
            );
        }
        for &index in &self.warps {
            if warps[index].arrival.is_some_and(|arrival| arrival.id == votes.id) {
                warps[index].release(votes, self.threads);
            }
        }
        *self = Self::default();
        Ok(true)
    }
}

fn first_exited(warps: &[Warp<'_>]) -> Option<usize> {
    let mut exited = warps.iter().map(|warp| warp.present & !warp.alive).enumerate();
    exited.find(|(_, lanes)| *lanes != 0).map(|(index, lanes)| index * WARP_SIZE + lanes.trailing_zeros() as usize)
}

fn deadlock(machine: &Machine<'_>, warps: &[Warp<'_>]) -> Trap {
    if let Some(trap) = warps.iter().find_map(Warp::stalemate) {
        return trap;
    }
    let id = |warp: &Warp<'_>| warp.arrival.map(|arrival| arrival.id);
    let stuck = warps.iter().find(|warp| warp.arrival.is_some()).unwrap_or(&warps[0]);
    let elsewhere = warps.iter().position(|warp| warp.alive != 0 && id(warp) != id(stuck));
    stuck.trap_at_barrier(match (elsewhere, first_exited(warps)) {
        (Some(index), _) => {
            let thread = index * WARP_SIZE + warps[index].alive.trailing_zeros() as usize;
            Fault::barrier(machine.launch.thread_id(thread), "waits at another")
        }
        (None, Some(thread)) => Fault::barrier(machine.launch.thread_id(thread), "has exited"),
        (None, None) => Fault::new("this barrier waits for more threads than the block has"),
    })
}
