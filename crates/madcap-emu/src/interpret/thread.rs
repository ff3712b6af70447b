//! One thread: its calls, branches and values.

use madcap_ir::{Block, Inst, Op, Value};

use super::Machine;
use super::intrinsic::Intrinsic;
use super::lane::LaneOperation;
use super::number::{Narrow, Number, Wide};
use super::plan::{MOST_WORDS, Plan, Prepared};
use crate::address_map::{Region, function_at};
use crate::bits::low_bits;
use crate::fault::{DEEPEST_CALL, Fault};
use crate::memory::Word;
use crate::special_register::Position;

pub struct Frame<'a> {
    pub plan: &'a Plan<'a>,
    pub words: Vec<Word>,
    pub block: Block,
    /// Of the next instruction in the block.
    pub index: usize,
    stack_top: u64,
    /// The generic address of the arguments past the fixed ones.
    extra_arguments: Word,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Ready,
    /// At an intrinsic that other threads take part in.
    Waiting,
    /// At the start of a loop's next round, until its wave catches up.
    Lapping,
    Exited,
}

pub struct Thread<'a> {
    pub number: usize,
    pub frame: Frame<'a>,
    pub callers: Vec<Frame<'a>>,
    pub status: Status,
}

impl<'a> Frame<'a> {
    pub fn new(machine: &mut Machine<'a>, plan: &'a Plan<'a>, thread: usize, depth: usize) -> Result<Self, Fault> {
        machine.live_words += plan.blank.len();
        if depth > DEEPEST_CALL || machine.live_words > MOST_WORDS {
            return Err(Fault::stack_overflow(&format!("{MOST_WORDS} words of values")));
        }
        let stack_top = machine.memory.space(Region::Local, thread).top();
        Ok(Self {
            plan,
            words: plan.blank.clone(),
            block: Block::ENTRY,
            index: 0,
            stack_top,
            extra_arguments: Word::UNDEFINED,
        })
    }

    #[inline]
    pub fn current(&self) -> Value {
        self.plan.instruction(self.block, self.index)
    }

    #[inline]
    pub fn get(&self, value: Value) -> &[Word] {
        &self.words[self.plan.slot(value).words()]
    }

    /// The low word of a value.
    #[inline]
    pub fn first(&self, value: Value) -> Word {
        self.get(value).first().copied().unwrap_or_default()
    }

    /// Sets a value's words, each cut to its width.
    pub fn set(&mut self, value: Value, words: impl IntoIterator<Item = Word>) {
        let slot = self.plan.slot(value);
        for ((to, field), word) in self.words[slot.words()].iter_mut().zip(&*slot.fields).zip(words) {
            *to = word.rearranged(|bits| bits & low_bits(field.width));
        }
    }

    pub fn intrinsic(&self) -> Option<&'a Intrinsic> {
        if let Prepared::Intrinsic(intrinsic) = &self.plan.slot(self.current()).prepared {
            Some(intrinsic)
        } else {
            None
        }
    }

    pub fn arguments(&self) -> &'a [Value] {
        self.plan.function.args(self.current())
    }

    #[inline]
    fn compute_lanes<N: Number>(&mut self, value: Value, operation: &LaneOperation) {
        let (function, result) = (self.plan.function, self.plan.slot(value).words());
        let (args, result_words) = (function.args(value), operation.result.width.div_ceil(64));
        for (lane, start) in result.step_by(result_words).enumerate() {
            let operands = std::array::from_fn(|index| {
                let (words, length) = (
                    args.get(index).map_or(&[][..], |&arg| self.get(arg)),
                    operation.operands[index % 2].width.div_ceil(64),
                );
                // A scalar operand serves every lane.
                N::read(words.get(lane * length..(lane + 1) * length).unwrap_or(words))
            });
            N::write(operation.apply(operands), &mut self.words[start..start + result_words]);
        }
    }
}

impl<'a> Thread<'a> {
    /// Runs until the thread waits or exits, or the launch has taken `last_step` steps.
    pub fn run(&mut self, machine: &mut Machine<'a>, last_step: u64) -> Result<(), Fault> {
        while self.status == Status::Ready && machine.steps < last_step {
            machine.steps += 1;
            let (plan, value) = (self.frame.plan, self.frame.current());
            let (Inst { op, .. }, args) = (plan.function[value], plan.function.args(value));
            match (&plan.slot(value).prepared, op) {
                (Prepared::Lanes(operation), _) => {
                    if matches!(op, Op::UDiv | Op::SDiv | Op::URem | Op::SRem) {
                        self.check_divisor(machine, args[1], operation.result.width)?;
                    }
                    match operation.result.width.max(operation.operands[0].width).max(operation.operands[1].width) {
                        ..=64 => self.frame.compute_lanes::<Narrow>(value, operation),
                        _ => self.frame.compute_lanes::<Wide>(value, operation),
                    }
                }
                (Prepared::Refused(fault), _) => return Err(fault.clone()),
                (Prepared::Intrinsic(intrinsic), _) => {
                    self.intrinsic(machine, intrinsic, value)?;
                    if matches!(**intrinsic, Intrinsic::Yield) {
                        self.frame.index += 1;
                        break;
                    }
                }
                (_, Op::Call(_)) => {
                    self.call(machine, args)?;
                    continue;
                }
                _ if op.is_terminator() => {
                    self.terminator(machine, op, args)?;
                    continue;
                }
                _ if self.frame.rearrange(machine, value)? => {}
                _ => machine.access_memory(&mut self.frame, self.number, value)?,
            }
            self.frame.index += usize::from(self.status == Status::Ready);
        }
        Ok(())
    }

    fn check_divisor(&self, machine: &Machine<'_>, divisor: Value, width: usize) -> Result<(), Fault> {
        let mut lanes = self.frame.get(divisor).chunks(width.div_ceil(64));
        let is_zero = lanes.any(|lane| lane.iter().all(|word| *word == Word::default()));
        if is_zero && machine.checks_undefined { Err(Fault::new("division by zero")) } else { Ok(()) }
    }

    fn terminator(&mut self, machine: &mut Machine<'a>, op: Op, args: &[Value]) -> Result<(), Fault> {
        let frame = &mut self.frame;
        let successor = match op {
            Op::Jump => 0,
            Op::Branch => 1 - machine.require(frame.first(args[0]), "a branch")? as usize,
            Op::Switch => {
                frame.get(args[0]).iter().try_for_each(|&word| machine.require(word, "a branch").map(drop))?;
                let is_taken =
                    |&case: &Value| frame.get(case).iter().zip(frame.get(args[0])).all(|(a, b)| a.bits == b.bits);
                args[1..].iter().position(is_taken).map_or(0, |case| case + 1)
            }
            Op::Return => {
                machine.memory.space(Region::Local, self.number).pop_to(frame.stack_top);
                machine.live_words -= frame.words.len();
                match self.callers.pop() {
                    Some(caller) => {
                        let callee = std::mem::replace(frame, caller);
                        frame.set(frame.current(), args.iter().flat_map(|&result| callee.get(result)).copied());
                        frame.index += 1;
                    }
                    None => self.status = Status::Exited,
                }
                return Ok(());
            }
            _ => return Err(Fault::new("the kernel reached 'unreachable'")),
        };
        let (function, from) = (frame.plan.function, frame.block);
        let to = function[from].succs[successor];
        let (phis, edge) = (function.phis(to), function[to].preds.iter().position(|&pred| pred == from).unwrap_or(0));
        machine.scratch.clear();
        phis.iter().for_each(|&phi| machine.scratch.extend_from_slice(frame.get(function.args(phi)[edge])));
        let mut incoming = machine.scratch.iter().copied();
        phis.iter().for_each(|&phi| frame.set(phi, &mut incoming));
        (frame.block, frame.index) = (to, phis.len());
        if frame.plan.order.as_ref().is_some_and(|order| order.is_back_edge(from, to)) {
            self.status = Status::Lapping;
        }
        Ok(())
    }

    fn call(&mut self, machine: &mut Machine<'a>, args: &[Value]) -> Result<(), Fault> {
        let (address, args) = (machine.require(self.frame.first(args[0]), "a branch")?, &args[1..]);
        let callee = function_at(address).and_then(|index| machine.callees.get(index));
        let &(symbol, plan) =
            callee.ok_or_else(|| Fault::new(format!("call to {address:#x}, where there is no function")))?;
        let (name, caller) = (machine.module.symbols[symbol].display_name(), self.frame.plan.function);
        let Some((plan, prototype)) = plan.zip(machine.module.prototype(symbol)) else {
            let arguments = args.iter().map(|&arg| machine.require(self.frame.first(arg), "an argument"));
            let result = machine.runtime.call(
                &name,
                &arguments.collect::<Result<Vec<_>, _>>()?,
                &mut machine.memory,
                self.number,
            )?;
            self.frame.set(self.frame.current(), [result.into()]);
            self.frame.index += 1;
            return Ok(());
        };
        let (params, result) = (&prototype.signature.params, caller[self.frame.current()].ty);
        let takes_arguments =
            params.len() <= args.len() && params.iter().zip(args).all(|(param, &arg)| param.ty == caller[arg].ty);
        if !takes_arguments || ![prototype.signature.result.ty, madcap_ir::Type::VOID].contains(&result) {
            return Err(Fault::new(format!("call to '{name}', which has other parameters or results")));
        }

        let mut frame = Frame::new(machine, plan, self.number, self.callers.len() + 1)?;
        for ((param, &to), &from) in params.iter().zip(&plan.function.params).zip(args) {
            frame.set(to, self.frame.get(from).iter().copied());
            machine.copy_if_by_value(&mut frame, self.number, param, to)?;
        }
        if prototype.signature.variadic {
            frame.extra_arguments = machine.pack_extra_arguments(&self.frame, self.number, &args[params.len()..])?;
        }
        self.callers.push(std::mem::replace(&mut self.frame, frame));
        Ok(())
    }

    fn intrinsic(&mut self, machine: &mut Machine<'a>, intrinsic: &Intrinsic, value: Value) -> Result<(), Fault> {
        let (args, frame) = (self.frame.arguments(), &mut self.frame);
        let operands = |frame: &Frame<'_>, lane: usize| -> [Word; 3] {
            std::array::from_fn(|index| {
                args.get(index).and_then(|&arg| frame.get(arg).get(lane).copied()).unwrap_or_default()
            })
        };
        let [a, b, c] = operands(frame, 0);
        let result = match *intrinsic {
            Intrinsic::Nothing | Intrinsic::Yield => 0,
            Intrinsic::Trap => return Err(Fault::new("the kernel trapped")),
            Intrinsic::SaveStack => machine.memory.space(Region::Local, self.number).top(),
            Intrinsic::RestoreStack => {
                let top = machine.require(a, "an address")?;
                machine.memory.space(Region::Local, self.number).pop_to(top);
                0
            }
            Intrinsic::StartList => return machine.set_list(frame, self.number, frame.extra_arguments),
            Intrinsic::CopyList => {
                let list = machine.list(frame, self.number, 1)?;
                return machine.set_list(frame, self.number, list);
            }
            Intrinsic::Pure(ref pure) => {
                let lane = |lane| {
                    let words = operands(frame, lane);
                    Word::defined_if(words.iter().all(|word| word.undefined == 0), pure(words.map(|word| word.bits)))
                };
                machine.scratch.clear();
                machine.scratch.extend((0..frame.get(value).len()).map(lane));
                frame.set(value, machine.scratch.iter().copied());
                return Ok(());
            }
            Intrinsic::Special(special) => special.read(&Position {
                launch: machine.launch,
                block: machine.block,
                thread: self.number,
                steps: machine.steps,
            }),
            Intrinsic::IsIn(region) => (machine.memory.window.region_of(a.bits) == region).into(),
            Intrinsic::HiddenArguments => machine.dispatch.hidden_arguments,
            Intrinsic::DispatchPacket => machine.dispatch.packet,
            Intrinsic::CountLanesBelow(first) => {
                let below = (self.number % machine.target.wave_size).saturating_sub(first) as u32;
                b.bits.wrapping_add((a.bits & low_bits(below)).count_ones().into())
            }
            Intrinsic::Barrier(_) | Intrinsic::NumberedBarrier(_) | Intrinsic::Nvidia(..) | Intrinsic::Amd(_) => {
                self.status = Status::Waiting;
                return Ok(());
            }
        };
        frame.set(value, [Word::defined_if(a.undefined | b.undefined | c.undefined == 0, result)]);
        Ok(())
    }
}
