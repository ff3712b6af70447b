//! One block: its threads take turns, and meet in waves and at barriers.

use super::Machine;
use super::intrinsic::{Intrinsic, WaveOperation};
use super::thread::{Status, Thread};
use crate::bits::lanes_of;
use crate::collective::Collective;
use crate::fault::Fault;
use crate::launch::Check;
use crate::memory::Word;

/// How many steps a thread takes before the next has a turn.
const TURN: u64 = 1 << 14;

/// A fault, and the number of its thread.
pub type Trap = (Fault, usize);

pub fn run<'a>(machine: &mut Machine<'a>, threads: &mut [Thread<'a>]) -> Result<(), Trap> {
    let last_step = machine.steps.saturating_add(machine.launch.step_limit);
    while threads.iter().any(|thread| thread.status != Status::Exited) {
        for wave in threads.chunks_mut(machine.target.wave_size) {
            for thread in wave.iter_mut().filter(|thread| thread.status == Status::Ready) {
                if machine.steps > last_step {
                    return Err((Fault::runaway(machine.launch.step_limit), thread.number));
                }
                thread.run(machine, machine.steps + TURN).map_err(|fault| (fault, thread.number))?;
            }
            meet_named_members(machine, wave)?;
            if wave.iter().all(|thread| thread.status != Status::Ready) {
                advance_earliest(wave, machine.target.wave_size);
            }
        }
        if threads.iter().all(|thread| thread.status != Status::Ready) {
            pass_barrier(machine, threads)?;
        }
    }
    Ok(())
}

impl<'a> Thread<'a> {
    fn waits_at(&self) -> Option<&'a Intrinsic> {
        self.frame.intrinsic().filter(|_| self.status == Status::Waiting)
    }

    fn argument(&self, index: usize) -> Word {
        self.frame.arguments().get(index).map(|&arg| self.frame.first(arg)).unwrap_or_default()
    }

    fn resume(&mut self, result: impl IntoIterator<Item = Word>) {
        if self.status == Status::Waiting {
            self.frame.set(self.frame.current(), result);
            self.frame.index += 1;
        }
        self.status = Status::Ready;
    }

    /// How far the thread is in each of its calls, where it waits for the lanes that are active with it.
    fn progress(&self) -> Option<Vec<(usize, usize)>> {
        let order = self.frame.plan.order.as_ref()?;
        let own = match self.status {
            Status::Lapping => order.of_back_edge(self.frame.block),
            _ if self.waits_at()?.needs_lanes_in_step() => order.of_instruction(self.frame.block, self.frame.index),
            _ => return None,
        };
        let calls = self
            .callers
            .iter()
            .filter_map(|frame| Some(frame.plan.order.as_ref()?.of_instruction(frame.block, frame.index)));
        Some(calls.chain([own]).collect())
    }
}

fn lanes_where(wave: &[Thread<'_>], test: impl Fn(usize, &Thread<'_>) -> bool) -> u64 {
    wave.iter().enumerate().filter(|(lane, thread)| test(*lane, thread)).fold(0, |lanes, (lane, _)| lanes | 1 << lane)
}

/// Completes each of NVIDIA's exchanges whose members are all waiting.
fn meet_named_members(machine: &Machine<'_>, warp: &mut [Thread<'_>]) -> Result<(), Trap> {
    let alive = lanes_where(warp, |_, thread| thread.status != Status::Exited);
    let seat = |thread: &Thread<'_>| match thread.waits_at()? {
        Intrinsic::Nvidia(collective, Some(index)) => Some((*collective, thread.argument(*index), *index)),
        _ => None,
    };
    for lane in 0..warp.len() {
        let Some((collective, members, index)) = seat(&warp[lane]) else { continue };
        let named = machine.require(members, "a member mask").map_err(|fault| (fault, warp[lane].number))?;
        if named >> lane & 1 == 0 {
            return Err((Fault::not_a_member(lane, named), warp[lane].number));
        }
        if lanes_of(named & alive).all(|other| seat(&warp[other]) == Some((collective, members, index))) {
            exchange(warp, collective, named & alive, usize::from(index == 0));
        }
    }
    Ok(())
}

fn exchange(warp: &mut [Thread<'_>], collective: Collective, lanes: u64, first_operand: usize) {
    let operand = |lane: usize, index: usize| warp[lane].argument(first_operand + index);
    let results: Vec<_> = lanes_of(lanes).map(|lane| collective.result(lane, lanes as u32, operand)).collect();
    lanes_of(lanes).zip(results).for_each(|(lane, result)| warp[lane].resume(result));
}

/// Sends on the lanes that a wave running in step would have active now.
fn advance_earliest(wave: &mut [Thread<'_>], size: usize) {
    let progress: Vec<_> = wave.iter().map(Thread::progress).collect();
    let Some((earliest, first)) = progress.iter().zip(0..).filter(|(progress, _)| progress.is_some()).min() else {
        return;
    };
    let plan = wave[first].frame.plan;
    let lanes = lanes_where(wave, |lane, thread| progress[lane] == *earliest && std::ptr::eq(thread.frame.plan, plan));
    let operation = match wave[first].waits_at() {
        Some(Intrinsic::Nvidia(collective, _)) => return exchange(wave, *collective, lanes, 0),
        Some(Intrinsic::Amd(operation)) => *operation,
        _ => WaveOperation::Sync,
    };
    // What an inactive lane holds is not known here.
    let read = |lane: usize, index: usize| {
        let thread = wave.get(lane).filter(|_| lanes >> lane & 1 == 1)?;
        Some(thread.frame.get(*thread.frame.arguments().get(index)?).to_vec())
    };
    let ballot = |part: fn(Word) -> u64| {
        lanes_where(wave, |lane, thread| lanes >> lane & 1 == 1 && part(thread.argument(0)) != 0)
    };
    let result = |lane: usize| match operation {
        WaveOperation::Sync => None,
        WaveOperation::Ballot => {
            Some(vec![Word { bits: ballot(|vote| vote.bits), undefined: ballot(|vote| vote.undefined) }])
        }
        WaveOperation::ReadFirstLane => read(first, 0),
        WaveOperation::ReadLane => read(wave[lane].argument(1).bits as usize % size, 0),
        WaveOperation::PullPermute => {
            read(wave[lane].argument(0).bits as usize / 4 % size, 1).or(Some(vec![Word::default()]))
        }
    };
    for (lane, result) in lanes_of(lanes).map(|lane| (lane, result(lane))).collect::<Vec<_>>() {
        wave[lane].resume(result.into_iter().flatten().chain(std::iter::repeat(Word::UNDEFINED)));
    }
}

/// Called when no thread can run: they are at a barrier, or stuck.
fn pass_barrier(machine: &Machine<'_>, threads: &mut [Thread<'_>]) -> Result<(), Trap> {
    // The barrier's number, the thread's vote and what to do with the votes.
    let barrier = |thread: &Thread<'_>| match thread.waits_at()? {
        Intrinsic::Barrier(tally) => Some((0, thread.argument(0), *tally)),
        Intrinsic::NumberedBarrier(tally) => Some((thread.argument(0).bits, thread.argument(1), *tally)),
        _ => None,
    };
    let live = || threads.iter().filter(|thread| thread.status != Status::Exited);
    if let Some(stuck) = live().find(|thread| barrier(thread).is_none()) {
        return Err((Fault::new("not all lanes in the member mask reach this instruction alike"), stuck.number));
    }
    let Some((first, (id, _, tally))) = live().find_map(|thread| Some((thread, barrier(thread)?))) else {
        return Ok(());
    };
    let checks = machine.launch.checks(Check::Barrier);
    let place = |thread: &Thread<'_>| (thread.frame.plan.function.symbol, thread.frame.current());
    for wave in threads.chunks(machine.target.wave_size) {
        for thread in wave {
            let instead = match barrier(thread) {
                None if checks => "has exited",
                Some((own, ..)) if own != id => "waits at another",
                Some(_) if checks && wave[0].status != Status::Exited && place(thread) != place(&wave[0]) => {
                    "waits at another"
                }
                _ => continue,
            };
            return Err((Fault::barrier(machine.launch.thread_id(thread.number), instead), first.number));
        }
    }
    let votes = || live().filter_map(barrier).map(|(_, vote, _)| vote);
    let result = tally.map(|tally| {
        let bits = tally.result(votes().filter(|vote| vote.bits != 0).count(), votes().count());
        Word::defined_if(votes().all(|vote| vote.undefined == 0), bits)
    });
    threads.iter_mut().filter(|thread| thread.status != Status::Exited).for_each(|thread| thread.resume(result));
    Ok(())
}
