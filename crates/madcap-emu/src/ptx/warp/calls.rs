//! Entering and leaving functions.

use super::{Frame, State, Strand, Warp};
use crate::address_map::{Region, function_at};
use crate::bits::lanes_of;
use crate::collective::WARP_SIZE;
use crate::fault::{DEEPEST_CALL, Fault};
use crate::memory::{Access, Action, JUNK};
use crate::ptx::program::{Call, Destination, Operation, Passed, Source};
use crate::ptx::registers::Registers;
use crate::ptx::{Machine, Trap};

/// In all the frames of a block. Each takes 256 bytes.
const MOST_REGISTERS: usize = 1 << 23;

fn sizes_agree<A, B>(given: &[Passed<A>], wanted: &[Passed<B>]) -> bool {
    let agree = |(a, b): (&Passed<A>, &Passed<B>)| a.size.zip(b.size).is_none_or(|(a, b)| a == b);
    given.len() == wanted.len() && given.iter().zip(wanted).all(agree)
}

impl<'a> Warp<'a> {
    pub(super) fn open_frame(
        &mut self,
        machine: &mut Machine<'a>,
        function: usize,
        caller: Option<(usize, usize)>,
        lanes: u32,
    ) -> Result<usize, Trap> {
        let (routine, depth) =
            (&machine.routines[function], caller.map_or(0, |(frame, _)| self.frames[frame].depth + 1));
        machine.live_registers += routine.register_count;
        if depth > DEEPEST_CALL || machine.live_registers > MOST_REGISTERS {
            return Err(Trap::first_of(Fault::stack_overflow(&format!("{MOST_REGISTERS} registers")), lanes));
        }
        let registers = Registers::new(routine, machine.spare_registers.pop().unwrap_or_default());
        let frame = Frame { function, registers, caller, depth, lanes, stack_tops: [0; WARP_SIZE] };
        let index = self.free_frames.pop().unwrap_or(self.frames.len());
        match self.frames.get_mut(index) {
            Some(free) => *free = frame,
            None => self.frames.push(frame),
        }
        Ok(index)
    }

    /// Gives a frame its variables on the stack, and starts it.
    pub(super) fn enter(&mut self, machine: &mut Machine<'a>, index: usize) -> Result<(), Trap> {
        let Frame { registers, lanes, stack_tops, .. } = &mut self.frames[index];
        for lane in lanes_of(*lanes) {
            let stack = machine.memory.space(Region::Local, self.first_thread + lane);
            stack_tops[lane] = stack.top();
            for local in &registers.routine.locals {
                let trap = |fault| Trap::new(fault, lane);
                let address = stack.allocate(local.name.clone(), local.size, local.alignment, JUNK).map_err(trap)?;
                let whole = Access { action: Action::Store, size: local.size, alignment: 1 };
                let mut place = stack.locate(address, whole).map_err(trap)?;
                for (offset, &piece) in (0..).step_by(8).zip(&local.initial) {
                    place.write(offset, (local.size as usize - offset).min(8), registers.read(piece, lane));
                }
                registers.write(local.address, lane, address.into());
            }
        }
        let strand = Strand { lanes: *lanes, frame: index, step: 0, state: State::Ready };
        self.add(strand);
        Ok(())
    }

    pub(super) fn call(
        &mut self,
        machine: &mut Machine<'a>,
        call: &Call,
        address: u64,
        strand: Strand,
    ) -> Result<(), Trap> {
        let refuse = |message: String| Trap::first_of(Fault::new(message), strand.lanes);
        let functions = &machine.module.functions;
        let index = function_at(address).filter(|&index| index < functions.len());
        let index = index.ok_or_else(|| refuse(format!("call to {address:#x}, where there is no function")))?;
        let (function, routine) = (&functions[index], &machine.routines[index]);
        if function.body.is_none() {
            return self.call_runtime(machine, call, function.name, strand);
        }
        let takes_results = call.results.is_empty() || sizes_agree(&call.results, &routine.results);
        if function.is_kernel || !sizes_agree(&call.arguments, &routine.parameters) || !takes_results {
            let reason = if function.is_kernel { "is a kernel" } else { "has other parameters or results" };
            return Err(refuse(format!("call to '{}', which {reason}", function.name)));
        }
        let frame = self.open_frame(machine, index, Some((strand.frame, strand.step)), strand.lanes)?;
        self.pass(strand.lanes, (strand.frame, &call.arguments), (frame, &routine.parameters));
        self.enter(machine, frame)
    }

    fn call_runtime(&mut self, machine: &mut Machine<'a>, call: &Call, name: &str, strand: Strand) -> Result<(), Trap> {
        let registers = &mut self.frames[strand.frame].registers;
        for lane in lanes_of(strand.lanes) {
            let argument = |passed: &Passed<Source>| {
                let mask = crate::bits::low_bits(8 * passed.size.unwrap_or(8).min(8) as u32);
                let word = passed.pieces.first().map(|&piece| registers.read(piece, lane)).unwrap_or_default();
                machine.require(word.rearranged(|bits| bits & mask), lane, &format!("an argument of '{name}'"))
            };
            let arguments = call.arguments.iter().map(argument).collect::<Result<Vec<_>, _>>()?;
            let result = machine.runtime.call(name, &arguments, &mut machine.memory, self.first_thread + lane);
            let result = result.map_err(|fault| Trap::new(fault, lane))?;
            call.results
                .iter()
                .flat_map(|passed| &passed.pieces)
                .for_each(|&to| registers.write(to, lane, result.into()));
        }
        self.add(Strand { step: strand.step + 1, ..strand });
        Ok(())
    }

    /// Copies arguments or results from one frame to another.
    fn pass(&mut self, lanes: u32, from: (usize, &[Passed<Source>]), to: (usize, &[Passed<Destination>])) {
        for (&source, &destination) in from.1.iter().zip(to.1).flat_map(|(from, to)| from.pieces.iter().zip(&to.pieces))
        {
            for lane in lanes_of(lanes) {
                let word = self.frames[from.0].registers.read(source, lane);
                self.frames[to.0].registers.write(destination, lane, word);
            }
        }
    }

    pub(super) fn give_back(&mut self, machine: &mut Machine<'a>, strand: Strand) {
        let frame = &self.frames[strand.frame];
        let (Some((caller, step)), routine) = (frame.caller, frame.registers.routine) else {
            return self.exit(machine, strand);
        };
        for lane in lanes_of(strand.lanes) {
            machine.memory.space(Region::Local, self.first_thread + lane).pop_to(frame.stack_tops[lane]);
        }
        if let Operation::Call(call) = &self.step(caller, step).operation {
            self.pass(strand.lanes, (strand.frame, &routine.results), (caller, &call.results));
        }
        self.leave(machine, strand.frame, strand.lanes);
        self.add(Strand { frame: caller, step: step + 1, ..strand });
    }

    pub(super) fn exit(&mut self, machine: &mut Machine<'a>, strand: Strand) {
        self.alive &= !strand.lanes;
        let mut next = Some(strand.frame);
        while let Some(frame) = next {
            next = self.frames[frame].caller.map(|(caller, _)| caller);
            self.leave(machine, frame, strand.lanes);
        }
    }

    fn leave(&mut self, machine: &mut Machine<'a>, index: usize, lanes: u32) {
        let frame = &mut self.frames[index];
        frame.lanes &= !lanes;
        if frame.lanes == 0 {
            machine.live_registers -= frame.registers.routine.register_count;
            machine.spare_registers.push(frame.registers.take_storage());
            self.free_frames.push(index);
        }
    }
}
