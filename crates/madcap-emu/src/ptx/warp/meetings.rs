//! Where lanes wait for each other: exchanges, matrix instructions and barriers.

use super::{State, Strand, Warp};
use crate::bits::lanes_of;
use crate::collective::WARP_SIZE;
use crate::fault::Fault;
use crate::launch::Check;
use crate::memory::Word;
use crate::ptx::program::{Barrier, Exchange, Operation};
use crate::ptx::{Machine, Trap};

const BARRIERS: u64 = 16;

/// A whole warp at a barrier.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub id: usize,
    /// How many threads the barrier waits for, if not the whole block.
    pub threads: Option<u64>,
    pub waits: bool,
    pub true_votes: usize,
    pub has_undefined_vote: bool,
}

/// One lane at an exchange.
#[derive(Clone, Copy)]
struct Seat<'a> {
    exchange: &'a Exchange,
    frame: usize,
    members: u32,
}

impl<'a> Warp<'a> {
    fn waiting(&self) -> impl Iterator<Item = (Strand, &'a Operation)> {
        let waiting = self.strands.iter().filter(|strand| strand.state == State::Waiting);
        waiting.map(|strand| (*strand, &self.step(strand.frame, strand.step).operation))
    }

    fn at_barrier(&self) -> impl Iterator<Item = (Strand, &'a Barrier)> {
        self.waiting().filter_map(|(strand, operation)| match operation {
            Operation::Barrier(barrier) => Some((strand, barrier)),
            _ => None,
        })
    }

    /// Sends waiting lanes on to their next step.
    fn wake(&mut self, lanes: u32) {
        let mut index = self.strands.len();
        while index > 0 {
            index -= 1;
            let strand = self.strands[index];
            if strand.state == State::Waiting && strand.lanes & lanes != 0 {
                self.strands[index].lanes &= !lanes;
                self.add(Strand { lanes: strand.lanes & lanes, step: strand.step + 1, state: State::Ready, ..strand });
            }
        }
        self.strands.retain(|strand| strand.lanes != 0);
    }

    /// Called when no strand is ready. Says whether any is now.
    pub(super) fn meet(&mut self, machine: &mut Machine<'a>) -> Result<bool, Trap> {
        if self.meet_named_members(machine)? {
            return Ok(true);
        }
        // An exchange that names no members has waited until now, so that as many lanes as can have joined it.
        let unnamed = self.waiting().filter_map(|(strand, operation)| match operation {
            Operation::Exchange(exchange) if exchange.members.is_none() => Some((strand, exchange)),
            _ => None,
        });
        if let Some((strand, exchange)) = unnamed.min_by_key(|(strand, _)| strand.step) {
            self.exchange(
                &[Some(Seat { exchange, frame: strand.frame, members: strand.lanes }); WARP_SIZE],
                strand.lanes,
            );
            return Ok(true);
        }
        let whole = self.waiting().find(|(strand, _)| strand.lanes == u32::MAX);
        if let Some((Strand { frame, step, .. }, Operation::Matrix(matrix))) = whole {
            let done = matrix.execute(machine, &mut self.frames[frame].registers, self.first_thread);
            done.map_err(|trap| self.place(trap, frame, step))?;
            self.wake(u32::MAX);
            return Ok(true);
        }
        if self.arrival.is_none() && self.at_barrier().fold(0, |lanes, (strand, _)| lanes | strand.lanes) == self.alive
        {
            self.arrival = self.arrive(machine)?;
        }
        Ok(false)
    }

    /// Completes every exchange whose members are all waiting, at this or another instruction of the same kind.
    pub(super) fn meet_named_members(&mut self, machine: &Machine<'a>) -> Result<bool, Trap> {
        let (mut seats, mut seated) = ([None; WARP_SIZE], 0u32);
        for (Strand { lanes, frame, step, .. }, operation) in self.waiting() {
            let Operation::Exchange(exchange @ Exchange { members: Some(members), .. }) = operation else { continue };
            for lane in lanes_of(lanes) {
                let members = machine.require(self.frames[frame].registers.read(*members, lane), lane, "a member mask");
                let members = members.map_err(|trap| self.place(trap, frame, step))? as u32;
                if members >> lane & 1 == 0 {
                    let fault = Fault::not_a_member(lane, members.into());
                    return Err(self.place(Trap::new(fault, lane), frame, step));
                }
                seats[lane] = Some(Seat { exchange, frame, members: members & self.alive });
            }
            seated |= lanes;
        }
        let mut complete = 0;
        while seated != 0 {
            let key = |lane: usize| seats[lane].map(|seat| (seat.exchange.collective, seat.members));
            let first = key(seated.trailing_zeros() as usize);
            let group = lanes_of(seated).filter(|&lane| key(lane) == first).fold(0, |group, lane| group | 1 << lane);
            complete |= if first.is_some_and(|(_, members)| members == group) { group } else { 0 };
            seated &= !group;
        }
        if complete != 0 {
            self.exchange(&seats, complete);
        }
        Ok(complete != 0)
    }

    fn exchange(&mut self, seats: &[Option<Seat<'a>>; WARP_SIZE], lanes: u32) {
        let operand = |lane: usize, index: usize| match seats[lane] {
            Some(seat) => self.frames[seat.frame].registers.read(seat.exchange.operands[index], lane),
            None => Word::UNDEFINED,
        };
        let seated = || lanes_of(lanes).filter_map(|lane| Some((lane, seats[lane]?)));
        let mut results = [[Word::default(); 2]; WARP_SIZE];
        seated().for_each(|(lane, seat)| results[lane] = seat.exchange.collective.result(lane, seat.members, operand));
        for (lane, seat) in seated() {
            for (to, word) in seat.exchange.results.into_iter().zip(results[lane]) {
                self.frames[seat.frame].registers.write(to, lane, word);
            }
        }
        self.wake(lanes);
    }

    /// Called when every live lane is at a barrier.
    fn arrive(&self, machine: &Machine<'a>) -> Result<Option<Arrival>, Trap> {
        let mut first: Option<(Arrival, &Barrier)> = None;
        for (Strand { lanes, frame, step, .. }, barrier) in self.at_barrier() {
            let registers = &self.frames[frame].registers;
            for lane in lanes_of(lanes) {
                let read = |source| machine.require(registers.read(source, lane), lane, "a barrier");
                let operands = read(barrier.id).and_then(|id| Ok((id, barrier.threads.map(read).transpose()?)));
                let (id, threads) = operands.map_err(|trap| self.place(trap, frame, step))?;
                if id >= BARRIERS || threads.is_some_and(|threads| !threads.is_multiple_of(WARP_SIZE as u64)) {
                    let fault = Fault::new("a barrier's number is below 16, and its thread count is a multiple of 32");
                    return Err(self.place(Trap::new(fault, lane), frame, step));
                }
                let (threads, waits) = (threads.filter(|&threads| threads != 0), barrier.waits);
                let own = Arrival { id: id as usize, threads, waits, true_votes: 0, has_undefined_vote: false };
                let (arrival, instruction) = first.get_or_insert((own, barrier));
                let must_agree =
                    (barrier.is_aligned || instruction.is_aligned) && machine.launch.checks(Check::Barrier);
                if arrival.id != own.id || (must_agree && !std::ptr::eq(*instruction, barrier)) {
                    let absent = machine.launch.thread_id(self.first_thread + lane);
                    return Err(self.trap_at_barrier(Fault::barrier(absent, "waits at another")));
                }
                if let Some((_, vote, _)) = barrier.tally {
                    arrival.true_votes += (registers.read(vote, lane).bits & 1) as usize;
                    arrival.has_undefined_vote |= registers.read(vote, lane).undefined != 0;
                }
            }
        }
        Ok(first.map(|(arrival, _)| arrival))
    }

    /// Lets the warp past its barrier, at which `threads` threads arrived with these votes between them.
    pub fn release(&mut self, votes: Arrival, threads: usize) {
        for (strand, barrier) in self.at_barrier().collect::<Vec<_>>() {
            let Some((tally, _, to)) = barrier.tally else { continue };
            let result = Word::defined_if(!votes.has_undefined_vote, tally.result(votes.true_votes, threads));
            lanes_of(strand.lanes).for_each(|lane| self.frames[strand.frame].registers.write(to, lane, result));
        }
        self.arrival = None;
        self.wake(u32::MAX);
    }

    /// A fault of the first strand that waits at a barrier.
    pub fn trap_at_barrier(&self, fault: Fault) -> Trap {
        match self.at_barrier().next() {
            Some((strand, _)) => self.place(Trap::first_of(fault, strand.lanes), strand.frame, strand.step),
            None => Trap::new(fault, self.first_thread),
        }
    }

    /// Explains a wait for lanes that will never come, if there is one.
    pub fn stalemate(&self) -> Option<Trap> {
        let (strand, operation) = self.waiting().find(|(_, operation)| !matches!(operation, Operation::Barrier(_)))?;
        let awaited = match operation {
            Operation::Exchange(Exchange { members: Some(members), .. }) => {
                self.frames[strand.frame].registers.lanes(*members)[strand.lanes.trailing_zeros() as usize] as u32
                    & self.alive
            }
            _ => u32::MAX,
        };
        let message = format!(
            "not all lanes reach this instruction alike: it needs {awaited:#010x} and has {:#010x}",
            strand.lanes
        );
        Some(self.place(Trap::first_of(Fault::new(message), strand.lanes), strand.frame, strand.step))
    }
}
