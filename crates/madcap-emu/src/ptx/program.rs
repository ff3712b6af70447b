//! A decoded function: steps over numbered registers, with every name resolved.

use std::rc::Rc;

use super::matrix::MatrixOperation;
use crate::address_map::Region;
use crate::bits::for_lanes;
use crate::collective::{Collective, Tally, WARP_SIZE};
use crate::fault::Fault;
use crate::special_register::SpecialRegister;

pub type Lanes = [u64; WARP_SIZE];

#[derive(Default)]
pub struct Routine {
    pub steps: Vec<Step>,
    pub register_count: usize,
    pub constants: Vec<Lanes>,
    /// Of a function. A kernel's parameters are in memory.
    pub parameters: Vec<Passed<Destination>>,
    pub results: Vec<Passed<Source>>,
    pub locals: Vec<Local>,
    /// The step that each instruction starts at.
    pub first_steps: Vec<usize>,
}

/// An argument or result. A `.param` variable lives in registers, 8 bytes to each.
pub struct Passed<T> {
    /// In bytes. A constant has none.
    pub size: Option<u64>,
    pub pieces: Vec<T>,
}

/// A variable on the stack.
pub struct Local {
    pub name: Rc<str>,
    pub size: u64,
    pub alignment: u64,
    pub address: Destination,
    /// The pieces of a parameter whose address is taken.
    pub initial: Vec<Source>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Register(u32),
    Constant(u32),
}

#[derive(Clone, Copy, Debug)]
pub struct Destination {
    pub register: u32,
    /// The bits that the register has.
    pub mask: u64,
}

#[derive(Clone, Copy)]
pub struct Guard {
    pub predicate: Source,
    pub is_negated: bool,
}

#[derive(Clone, Copy)]
pub struct Address {
    pub region: Region,
    pub base: Source,
    pub offset: u64,
    /// The bits that the sum has.
    pub mask: u64,
}

pub struct Step {
    pub guard: Option<Guard>,
    pub operation: Operation,
    /// The index of the instruction that it came from.
    pub instruction: usize,
    /// Only the first step of an instruction counts towards the limit.
    pub is_first: bool,
}

/// How undefined bits in the operands reach a result.
#[derive(Clone, Copy)]
pub enum Flow {
    /// Any among the low so many bits spoil all of it.
    Whole(u32),
    /// They spoil the bits from theirs up, as in a sum.
    Upward,
    /// They spoil the bits that change when they are all cleared or all set, operand by operand.
    Exact,
}

pub const MOST_OPERANDS: usize = 4;

pub type LaneFunction = Box<dyn Fn([&Lanes; MOST_OPERANDS], u32, &mut Lanes)>;

/// Makes a function of one lane's operands into one of a warp's, so that a warp costs one indirect call.
pub fn across_lanes(function: impl Fn([u64; MOST_OPERANDS]) -> u64 + 'static) -> LaneFunction {
    Box::new(move |[a, b, c, d], lanes, results| {
        for_lanes(lanes, |lane| results[lane] = function([a[lane], b[lane], c[lane], d[lane]]));
    })
}

pub struct Output {
    pub to: Destination,
    pub flow: Flow,
    pub function: LaneFunction,
}

pub struct Transfer<T> {
    pub address: Address,
    /// Of each element, in bytes.
    pub size: usize,
    pub elements: Vec<T>,
}

/// Takes the old value, the operand, and whether the memory is global.
pub type AtomicUpdate = Box<dyn Fn(u64, u64, bool) -> u64>;

pub struct Atomic {
    pub transfer: Transfer<AtomicElement>,
    /// `None` only exchanges.
    pub update: Option<AtomicUpdate>,
}

pub struct AtomicElement {
    pub old: Destination,
    pub operand: Source,
    /// The update happens only if every element holds this.
    pub expected: Option<Source>,
}

pub struct Call {
    pub callee: Source,
    pub arguments: Vec<Passed<Source>>,
    pub results: Vec<Passed<Destination>>,
}

pub struct Barrier {
    pub id: Source,
    /// The whole block, if `None`.
    pub threads: Option<Source>,
    pub waits: bool,
    /// Whether a warp's threads must all use this same instruction.
    pub is_aligned: bool,
    pub tally: Option<(Tally, Source, Destination)>,
}

pub struct Exchange {
    pub collective: Collective,
    pub operands: [Source; 3],
    /// The value and the predicate.
    pub results: [Destination; 2],
    /// The lanes to wait for. Without it, those take part that happen to be here.
    pub members: Option<Source>,
}

pub struct AsyncCopy {
    pub to: Address,
    pub from: Address,
    pub size: u64,
    /// The rest is filled with zeros.
    pub bytes_read: Source,
}

pub enum Operation {
    /// Every output is computed before any is written.
    Compute {
        operands: [Source; MOST_OPERANDS],
        outputs: Vec<Output>,
    },
    ReadSpecial(Destination, SpecialRegister),
    Load {
        transfer: Transfer<Destination>,
        extends_sign: bool,
    },
    Store(Transfer<Source>),
    Atomic(Atomic),
    AsyncCopy(AsyncCopy),
    CommitCopies,
    /// Completes all but so many of the newest groups.
    AwaitCopies(u64),
    Alloca {
        address: Destination,
        size: Source,
        alignment: u64,
    },
    SaveStack(Destination),
    RestoreStack(Source),
    /// To an instruction.
    Branch(usize),
    Switch(Source, Rc<[usize]>),
    Call(Call),
    Return,
    Exit,
    Barrier(Barrier),
    Exchange(Exchange),
    Matrix(Box<MatrixOperation>),
    /// Lets the other threads run.
    Yield,
    Fail(Fault),
}
