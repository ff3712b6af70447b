//! One warp, whose lanes part and meet again.
//!
//! Lanes that are at the same step of the same call form a strand. The strand that is deepest in calls and earliest in
//! its function runs first, so that it catches up with the others and merges. A strand that has used up its turn waits
//! for the rest to have theirs, so that a spinning lane cannot starve the one that it waits for.

mod calls;
mod meetings;

pub use meetings::Arrival;

use super::program::{Operation, Source, Step};
use super::registers::Registers;
use super::{Machine, Trap};
use crate::address_map::Region;
use crate::bits::lanes_of;
use crate::collective::WARP_SIZE;
use crate::fault::Fault;
use crate::memory::JUNK;
use crate::special_register::Position;

/// How many steps a warp takes before the next has a turn.
const TURN: u64 = 4096;

/// One call, by the lanes that made it together.
struct Frame<'a> {
    function: usize,
    registers: Registers<'a>,
    /// The frame and step of the call.
    caller: Option<(usize, usize)>,
    depth: usize,
    /// Those that have not yet left.
    lanes: u32,
    stack_tops: [u64; WARP_SIZE],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Ready,
    HadItsTurn,
    /// For other lanes, or other warps, at its step.
    Waiting,
}

#[derive(Clone, Copy)]
struct Strand {
    lanes: u32,
    frame: usize,
    step: usize,
    state: State,
}

pub struct Warp<'a> {
    first_thread: usize,
    /// The lanes that have a thread, and those of them that have not exited.
    pub present: u32,
    pub alive: u32,
    /// A frame that no lane is in is free to be used again.
    frames: Vec<Frame<'a>>,
    free_frames: Vec<usize>,
    strands: Vec<Strand>,
    /// Set once all live lanes are at a barrier.
    pub arrival: Option<Arrival>,
}

impl<'a> Warp<'a> {
    pub fn start(machine: &mut Machine<'a>, kernel: usize, first_thread: usize) -> Result<Self, Trap> {
        let present = u32::MAX >> WARP_SIZE.saturating_sub(machine.launch.threads_in_block() - first_thread);
        let (frames, free_frames, strands) = Default::default();
        let mut warp = Self { first_thread, present, alive: present, frames, free_frames, strands, arrival: None };
        let frame = warp.open_frame(machine, kernel, None, present)?;
        warp.enter(machine, frame).map_err(|trap| warp.place(trap, frame, 0))?;
        Ok(warp)
    }

    /// Runs for one turn. Says whether anything moved.
    pub fn run(&mut self, machine: &mut Machine<'a>) -> Result<bool, Trap> {
        let start = machine.steps;
        while machine.steps < start + TURN {
            if let Some(index) = self.next_strand() {
                let mut strand = self.strands.swap_remove(index);
                self.advance(machine, &mut strand, start + TURN)
                    .map_err(|trap| self.place(trap, strand.frame, strand.step))?;
            } else if !self.meet(machine)? {
                if !self.strands.iter().any(|strand| strand.state == State::HadItsTurn) {
                    break;
                }
                for strand in std::mem::take(&mut self.strands) {
                    self.add(if strand.state == State::HadItsTurn {
                        Strand { state: State::Ready, ..strand }
                    } else {
                        strand
                    });
                }
            }
        }
        Ok(machine.steps > start)
    }

    fn next_strand(&self) -> Option<usize> {
        let ready = self.strands.iter().enumerate().filter(|(_, strand)| strand.state == State::Ready);
        ready
            .min_by_key(|(_, strand)| (std::cmp::Reverse(self.frames[strand.frame].depth), strand.step))
            .map(|(index, _)| index)
    }

    fn add(&mut self, strand: Strand) {
        let key = |strand: &Strand| (strand.frame, strand.step, strand.state == State::Waiting);
        match self.strands.iter_mut().find(|other| key(other) == key(&strand)) {
            Some(other) => other.lanes |= strand.lanes,
            None if strand.lanes != 0 => self.strands.push(strand),
            None => {}
        }
    }

    fn step(&self, frame: usize, step: usize) -> &'a Step {
        &self.frames[frame].registers.routine.steps[step]
    }

    /// Says where a trap happened, unless that is known.
    fn place(&self, mut trap: Trap, frame: usize, step: usize) -> Trap {
        if trap.instruction.is_none() {
            trap.thread += self.first_thread;
            trap.instruction = Some((self.frames[frame].function, self.step(frame, step).instruction));
        }
        trap
    }

    /// Runs a strand until it parts, waits, leaves its frame, or catches up with another.
    fn advance(&mut self, machine: &mut Machine<'a>, strand: &mut Strand, end_of_turn: u64) -> Result<(), Trap> {
        let routine = self.frames[strand.frame].registers.routine;
        let ahead = self.strands.iter().filter(|other| other.frame == strand.frame && other.state == State::Ready);
        let catches_up = ahead.map(|other| other.step).min().unwrap_or(usize::MAX);
        while strand.step < catches_up && strand.state == State::Ready {
            let step = &routine.steps[strand.step];
            let registers = &mut self.frames[strand.frame].registers;
            let (lanes, doubtful) = step.guard.map_or((strand.lanes, 0), |guard| {
                let truth = registers.truth(guard.predicate) ^ if guard.is_negated { u32::MAX } else { 0 };
                (strand.lanes & truth, strand.lanes & registers.spoiled(guard.predicate))
            });
            machine.steps += u64::from(step.is_first);
            if let Operation::Compute { operands, outputs } = &step.operation {
                registers.compute(operands, outputs, lanes, doubtful, &mut machine.scratch);
                strand.step += 1;
                continue;
            }
            if machine.steps > machine.last_step {
                return Err(Trap::first_of(Fault::runaway(machine.launch.step_limit), strand.lanes));
            }
            if doubtful != 0 && machine.checks_undefined {
                let is_branch = matches!(step.operation, Operation::Branch(_));
                return Err(Trap::first_of(Fault::undefined(if is_branch { "a branch" } else { "a guard" }), doubtful));
            }
            match step.operation {
                Operation::Branch(target) if lanes == strand.lanes => strand.step = routine.first_steps[target],
                _ if lanes == 0 || machine.execute(registers, &step.operation, self.first_thread, lanes)? => {
                    strand.step += 1
                }
                _ => {
                    self.add(Strand { lanes: strand.lanes & !lanes, step: strand.step + 1, ..*strand });
                    return self.redirect(machine, Strand { lanes, ..*strand });
                }
            }
            if machine.steps >= end_of_turn {
                strand.state = State::HadItsTurn;
            }
        }
        self.add(*strand);
        Ok(())
    }

    /// Executes a step that sends a strand somewhere else, or makes it wait.
    fn redirect(&mut self, machine: &mut Machine<'a>, strand: Strand) -> Result<(), Trap> {
        let routine = self.frames[strand.frame].registers.routine;
        match &routine.steps[strand.step].operation {
            Operation::Branch(target) => self.add(Strand { step: routine.first_steps[*target], ..strand }),
            Operation::Switch(index, targets) => {
                for (index, lanes) in self.group_by(machine, strand, *index)? {
                    let beyond = || Fault::new(format!("branch index {index} is beyond the {} targets", targets.len()));
                    let target = targets.get(index as usize).ok_or_else(|| Trap::first_of(beyond(), lanes))?;
                    self.add(Strand { lanes, step: routine.first_steps[*target], ..strand });
                }
            }
            Operation::Call(call) => {
                for (address, lanes) in self.group_by(machine, strand, call.callee)? {
                    self.call(machine, call, address, Strand { lanes, ..strand })?;
                }
            }
            Operation::Return => self.give_back(machine, strand),
            Operation::Exit => self.exit(machine, strand),
            Operation::Yield => self.add(Strand { step: strand.step + 1, state: State::HadItsTurn, ..strand }),
            _ => {
                self.add(Strand { state: State::Waiting, ..strand });
                self.meet_named_members(machine)?;
            }
        }
        Ok(())
    }

    /// The values that a branch's operand has, each with the lanes that have it.
    fn group_by(&self, machine: &Machine<'_>, strand: Strand, operand: Source) -> Result<Vec<(u64, u32)>, Trap> {
        let mut groups: Vec<(u64, u32)> = Vec::new();
        for lane in lanes_of(strand.lanes) {
            let value = machine.require(self.frames[strand.frame].registers.read(operand, lane), lane, "a branch")?;
            match groups.iter_mut().find(|(known, _)| *known == value) {
                Some((_, lanes)) => *lanes |= 1 << lane,
                None => groups.push((value, 1 << lane)),
            }
        }
        Ok(groups)
    }
}

impl Machine<'_> {
    /// Executes a step after which the lanes go straight on. Gives `false` for any other.
    fn execute(
        &mut self,
        registers: &mut Registers<'_>,
        operation: &Operation,
        first_thread: usize,
        lanes: u32,
    ) -> Result<bool, Trap> {
        match operation {
            Operation::Load { transfer, extends_sign } => {
                self.load(registers, transfer, *extends_sign, first_thread, lanes)?
            }
            Operation::Store(transfer) => self.store(registers, transfer, first_thread, lanes)?,
            Operation::Atomic(atomic) => self.atomic(registers, atomic, first_thread, lanes)?,
            Operation::Matrix(matrix) if lanes == u32::MAX => matrix.execute(self, registers, first_thread)?,
            Operation::Fail(fault) => return Err(Trap::first_of(fault.clone(), lanes)),
            _ => {
                for lane in lanes_of(lanes) {
                    if !self.execute_in_lane(registers, operation, first_thread, lane)? {
                        return Ok(false);
                    }
                }
            }
        }
        Ok(true)
    }

    fn execute_in_lane(
        &mut self,
        registers: &mut Registers<'_>,
        operation: &Operation,
        first_thread: usize,
        lane: usize,
    ) -> Result<bool, Trap> {
        let thread = first_thread + lane;
        match *operation {
            Operation::ReadSpecial(to, special) => {
                let position = Position { launch: self.launch, block: self.block, thread, steps: self.steps };
                registers.write(to, lane, special.read(&position).into());
            }
            Operation::AsyncCopy(ref copy) => self.start_copy(registers, copy, first_thread, lane)?,
            Operation::CommitCopies => self.commit_copies(thread),
            Operation::AwaitCopies(left_pending) => self.await_copies(thread, left_pending),
            Operation::Alloca { address, size, alignment } => {
                let size = self.require(registers.read(size, lane), lane, "the size of an allocation")?;
                let allocated =
                    self.memory.space(Region::Local, thread).allocate("alloca".into(), size, alignment, JUNK);
                registers.write(address, lane, allocated.map_err(|fault| Trap::new(fault, lane))?.into());
            }
            Operation::SaveStack(to) => {
                registers.write(to, lane, self.memory.space(Region::Local, thread).top().into())
            }
            Operation::RestoreStack(top) => {
                let top = self.require(registers.read(top, lane), lane, "an address")?;
                self.memory.space(Region::Local, thread).pop_to(top);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}
