//! Turns instructions into steps.
//!
//! Each family of opcodes takes the modifiers that it knows and reads its operands in order. A modifier that is left
//! over makes the instruction one that is not emulated, which is a fault only if it is reached. Operands that do not
//! fit are an error at once.

mod bitwise;
mod compare;
mod control;
mod convert;
mod float;
mod integer;
mod matrix;
mod mbarrier;
mod memory;
mod operands;
mod video;
mod warp;

use madcap_ir::Diagnostic;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::program::{Destination, Flow, Guard, MOST_OPERANDS, Operation, Output, Routine, Source, Step, across_lanes};
use super::syntax::{Function, Instruction, Module, Operand};
use super::types::Type;
use crate::address_map::Window;
use crate::collective::WARP_SIZE;
use crate::fault::Fault;

enum Problem {
    NotEmulated,
    Unsupported(Fault),
    Malformed(String),
}

type Result<T = ()> = std::result::Result<T, Problem>;

fn malformed<T>(message: impl Into<String>) -> Result<T> {
    Err(Problem::Malformed(message.into()))
}

/// What decoding needs to know about the loaded module.
pub struct Context<'m, 'a> {
    pub source: madcap_ir::Source<'a>,
    pub module: &'m Module<'a>,
    /// For each variable that has one for the whole launch.
    pub addresses: &'m [Option<u64>],
    pub window: Window,
}

struct Decoder<'m, 'a> {
    context: &'m Context<'m, 'a>,
    function: &'m Function<'a>,
    routine: Routine,
    /// The first register of a variable, by its index and its number in `%r<9>`.
    registers: FxHashMap<(usize, u64), u32>,
    /// The register that holds the address of a variable on the stack.
    local_addresses: FxHashMap<usize, Destination>,
    constants: FxHashMap<u64, Source>,

    instruction: usize,
    scope: usize,
    guard: Option<Guard>,
    modifiers: SmallVec<[&'m str; 8]>,
    operands: &'m [Operand<'a>],
}

/// Registers that no name refers to.
const SINK: Destination = Destination { register: 0, mask: 0 };
const CARRY: Destination = Destination { register: 1, mask: 1 };

pub fn decode<'m, 'a>(
    context: &'m Context<'m, 'a>,
    function: &'m Function<'a>,
) -> std::result::Result<Routine, Diagnostic> {
    let mut decoder = Decoder {
        context,
        function,
        routine: Routine { register_count: 2, ..Routine::default() },
        registers: FxHashMap::default(),
        local_addresses: FxHashMap::default(),
        constants: FxHashMap::default(),
        instruction: 0,
        scope: 0,
        guard: None,
        modifiers: SmallVec::new(),
        operands: &[],
    };
    if let Err(Problem::Malformed(message)) = decoder.signature() {
        return Err(context.source.error(function.offset, message));
    }
    for instruction in function.body.iter().flatten() {
        let first_step = decoder.routine.steps.len();
        decoder.routine.first_steps.push(first_step);
        let fault = match decoder.instruction(instruction) {
            Ok(()) => None,
            Err(Problem::NotEmulated) => Some(Fault::not_emulated(&instruction.opcode)),
            Err(Problem::Unsupported(fault)) => Some(fault),
            Err(Problem::Malformed(message)) => return Err(context.source.error(instruction.span.start, message)),
        };
        if let Some(fault) = fault {
            decoder.routine.steps.truncate(first_step);
            decoder.emit(Operation::Fail(fault));
        }
        decoder.instruction += 1;
    }
    decoder.routine.first_steps.push(decoder.routine.steps.len());
    decoder.guard = None;
    decoder.emit(Operation::Return);
    Ok(decoder.routine)
}

impl<'m, 'a> Decoder<'m, 'a> {
    fn instruction(&mut self, instruction: &'m Instruction<'a>) -> Result {
        let mut parts = instruction.opcode.split('.');
        let name = parts.next().unwrap_or_default();
        (self.scope, self.operands, self.modifiers) = (instruction.scope, &instruction.operands, parts.collect());
        self.guard = None;
        self.guard = match &instruction.guard {
            Some(Operand::Not(name)) => {
                Some(Guard { predicate: self.source_from(&Operand::Name(name), Type::PREDICATE)?, is_negated: true })
            }
            Some(guard) => Some(Guard { predicate: self.source_from(guard, Type::PREDICATE)?, is_negated: false }),
            None => None,
        };
        match self.family(name) {
            // An unknown modifier may be why the operands do not fit.
            Ok(()) | Err(Problem::Malformed(_)) if !self.modifiers.is_empty() => Err(Problem::NotEmulated),
            Ok(()) if !self.operands.is_empty() => malformed(format!("too many operands for '{}'", instruction.opcode)),
            result => result,
        }
    }

    fn family(&mut self, name: &str) -> Result {
        let is_float = self.modifiers.iter().any(|name| Type::named(name).is_some_and(|ty| ty.format().is_some()));
        match name {
            "mov" => self.mov(),
            "and" | "or" | "xor" | "not" | "cnot" | "lop3" | "shl" | "shr" | "shf" | "prmt" | "popc" | "clz"
            | "brev" | "bfind" | "fns" | "bfe" | "bfi" | "szext" | "bmsk" => self.bitwise(name),
            "set" | "setp" | "selp" | "slct" | "testp" => self.compare(name),
            "cvt" => self.convert(),
            "ld" | "ldu" | "st" | "atom" | "red" | "cp" | "cvta" | "isspacep" | "alloca" | "stacksave"
            | "stackrestore" | "createpolicy" | "mbarrier" | "mapa" | "getctarank" => self.memory(name),
            "bra" | "brx" | "call" | "ret" | "exit" | "trap" | "brkpt" | "nanosleep" => self.control(name),
            "bar" | "barrier" | "shfl" | "vote" | "match" | "redux" | "elect" | "activemask" => self.warp(name),
            "ldmatrix" | "stmatrix" | "movmatrix" | "mma" | "wmma" => self.matrix(name),
            // Memory is sequentially consistent and has no caches, and there is one grid at a time.
            "membar" | "fence" | "prefetch" | "prefetchu" | "applypriority" | "discard" | "griddepcontrol"
            | "pmevent" | "setmaxnreg" => {
                (self.modifiers, self.operands) = (SmallVec::new(), &[]);
                Ok(())
            }
            _ if name.starts_with('v') => self.video(name),
            _ if is_float => self.float(name),
            _ => self.integer(name),
        }
    }

    /// Takes the first modifier that `read` accepts.
    fn modifier<T>(&mut self, read: impl Fn(&str) -> Option<T>) -> Option<T> {
        let (index, value) = self.modifiers.iter().enumerate().find_map(|(index, name)| Some((index, read(name)?)))?;
        self.modifiers.remove(index);
        Some(value)
    }

    fn flag(&mut self, name: &str) -> bool {
        self.choice(&[(name, ())]).is_some()
    }

    fn choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        self.modifier(|given| choices.iter().find(|(name, _)| *name == given).map(|(_, value)| *value))
    }

    fn required<T: Copy>(&mut self, choices: &[(&str, T)]) -> Result<T> {
        self.choice(choices).ok_or(Problem::NotEmulated)
    }

    fn ignore(&mut self, names: &[&str]) {
        self.modifiers.retain(|given| !names.contains(given));
    }

    /// The next type, which fits one register.
    fn ty(&mut self) -> Result<Type> {
        self.modifier(Type::named).filter(|ty| ty.total_width() <= 64).ok_or(Problem::NotEmulated)
    }

    /// The next type, which is not packed.
    fn scalar_type(&mut self) -> Result<Type> {
        Some(self.ty()?).filter(|ty| ty.count == 1).ok_or(Problem::NotEmulated)
    }

    fn pointer_type(&self) -> Type {
        Type::bits(8 * self.context.module.pointer_size as u32)
    }

    fn emit(&mut self, operation: Operation) {
        let is_first = self.routine.first_steps.last() == Some(&self.routine.steps.len());
        self.routine.steps.push(Step { guard: self.guard, operation, instruction: self.instruction, is_first });
    }

    fn constant(&mut self, value: u64) -> Source {
        let constants = &mut self.routine.constants;
        *self.constants.entry(value).or_insert_with(|| {
            constants.push([value; WARP_SIZE]);
            Source::Constant(constants.len() as u32 - 1)
        })
    }

    fn temporary(&mut self) -> Destination {
        self.routine.register_count += 1;
        Destination { register: self.routine.register_count as u32 - 1, mask: u64::MAX }
    }

    fn compute_all(&mut self, given: &[Source], outputs: Vec<Output>) {
        let mut operands = [self.constant(0); MOST_OPERANDS];
        operands[..given.len()].copy_from_slice(given);
        self.emit(Operation::Compute { operands, outputs });
    }

    fn compute<const N: usize>(
        &mut self,
        to: Destination,
        operands: [Source; N],
        flow: Flow,
        function: impl Fn([u64; N]) -> u64 + 'static,
    ) {
        self.compute_all(&operands, vec![output(to, flow, function)]);
    }

    /// Computes into a temporary.
    fn derive<const N: usize>(
        &mut self,
        operands: [Source; N],
        function: impl Fn([u64; N]) -> u64 + 'static,
    ) -> Source {
        let to = self.temporary();
        self.compute(to, operands, Flow::Exact, function);
        Source::Register(to.register)
    }

    /// A whole instruction of the form `d, a, b...`.
    fn apply<const N: usize>(
        &mut self,
        result: Type,
        types: [Type; N],
        flow: Flow,
        function: impl Fn([u64; N]) -> u64 + 'static,
    ) -> Result {
        let (to, operands) = (self.destination(result)?, self.sources(types)?);
        self.compute(to, operands, flow, function);
        Ok(())
    }

    /// [`Decoder::apply`] to each element of a type that may be packed.
    fn apply_each<const N: usize>(
        &mut self,
        ty: Type,
        flow: Flow,
        function: impl Fn([u64; N]) -> u64 + 'static,
    ) -> Result {
        match ty.count {
            1 => self.apply(ty, [ty; N], flow, function),
            _ => self.apply(ty, [ty; N], Flow::Exact, move |operands| ty.each(operands, &function)),
        }
    }
}

const WHOLE: Flow = Flow::Whole(64);

fn output<const N: usize>(to: Destination, flow: Flow, function: impl Fn([u64; N]) -> u64 + 'static) -> Output {
    Output { to, flow, function: across_lanes(move |operands| function(std::array::from_fn(|index| operands[index]))) }
}
