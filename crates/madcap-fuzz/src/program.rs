//! A random program, in a form that stays valid whatever is cut from it.
//!
//! It assigns to variables, which become SSA values only when it is printed, so any statement or edge can go. Each
//! template is defined for all operands, so any operand can be replaced by another of its type.

use std::rc::Rc;

use madcap::run::{Argument, Buffer, Launch, Run, Scalar};

use crate::types::Type;

/// The size of each region that a thread has to itself: in global memory, in shared memory and on its stack.
pub const REGION_BYTES: u32 = 128;
/// The size of the read-only input, and of each thread's output.
pub const INPUT_BYTES: u32 = 1024;
pub const OUTPUT_BYTES: u32 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Nvidia,
    Amd,
}

/// The widths of pointers on NVIDIA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pointers {
    Long,
    /// 32 bits for shared, constant and local memory.
    Short,
    /// 32 bits for all.
    Narrow,
}

#[derive(Clone)]
pub struct Program {
    pub vendor: Vendor,
    pub pointers: Pointers,
    pub blocks: u32,
    /// In a block. A power of two.
    pub threads: u32,
    /// The first is the kernel. Each calls only later ones.
    pub functions: Vec<Function>,
    /// Global variables, each by its name and its definition.
    pub globals: Vec<(String, String)>,
    /// Keeps variables in stack slots, as a front end does.
    pub uses_slots: bool,
    /// Has float operations whose results only `--fp-contract=portable` settles.
    pub is_portable: bool,
    pub input: Rc<[u8]>,
    /// The kernel's scalar arguments are made of it.
    pub uniform: u64,
    /// For the interpreter.
    pub step_limit: u64,
}

#[derive(Clone)]
pub struct Function {
    /// Everything between `define` and the body.
    pub header: String,
    pub result: Type,
    /// Instructions that define named values, in order. Those that nothing uses are not printed.
    pub prologue: Vec<String>,
    /// The type of each, and the value that it starts with.
    pub variables: Vec<(Type, Rc<str>)>,
    /// The first is the entry, and nothing jumps to it.
    pub blocks: Vec<Block>,
}

#[derive(Clone)]
pub struct Block {
    pub statements: Vec<Statement>,
    pub end: Terminator,
    /// An index into [`PRAGMAS`], for a loop that this block closes.
    pub pragma: Option<usize>,
}

/// What follows `llvm.loop.unroll.` in a loop's metadata.
pub const PRAGMAS: [&str; 5] = ["enable\"", "disable\"", "count\", i32 2", "count\", i32 3", "count\", i32 4"];

#[derive(Clone)]
pub struct Statement {
    pub assigns: Option<usize>,
    pub value: Expression,
}

#[derive(Clone)]
pub enum Terminator {
    Jump(usize),
    Branch(Expression, [usize; 2]),
    /// The selector, the default and the cases.
    Switch(Expression, usize, Vec<(String, usize)>),
    Return(Option<Expression>),
}

#[derive(Clone)]
pub struct Expression {
    pub ty: Type,
    pub form: Form,
}

#[derive(Clone)]
pub enum Form {
    /// A constant, or a value from the prologue.
    Literal(Rc<str>),
    Variable(usize),
    /// Lines of IR, in which `$0` is an operand, `%.name` a temporary and `$r` the result.
    Template(Rc<str>, Vec<Expression>),
}

impl Expression {
    pub fn literal(ty: impl Into<Type>, text: impl Into<Rc<str>>) -> Self {
        Self { ty: ty.into(), form: Form::Literal(text.into()) }
    }

    pub fn template(ty: impl Into<Type>, text: impl Into<Rc<str>>, operands: impl Into<Vec<Self>>) -> Self {
        Self { ty: ty.into(), form: Form::Template(text.into(), operands.into()) }
    }
}

impl Terminator {
    pub fn successors(&self) -> Vec<usize> {
        match self {
            Self::Jump(to) => vec![*to],
            Self::Branch(_, to) => to.to_vec(),
            Self::Switch(_, default, cases) => cases.iter().map(|(_, to)| *to).chain([*default]).collect(),
            Self::Return(_) => Vec::new(),
        }
    }
}

impl Function {
    /// The blocks that can be reached, each after at least one of its predecessors.
    pub fn reachable(&self) -> Vec<usize> {
        let (mut order, mut next) = (vec![0], 0);
        while let Some(&block) = order.get(next) {
            for successor in self.blocks[block].end.successors() {
                order.extend((!order.contains(&successor)).then_some(successor));
            }
            next += 1;
        }
        order
    }
}

impl Program {
    /// Far more than any generated program takes.
    pub const STEP_LIMIT: u64 = 20_000_000;

    /// The launch, with fresh buffers.
    pub fn run(&self) -> Run {
        let threads = (self.blocks * self.threads) as usize;
        let regions = self.input.iter().rev().cycle().take(threads * REGION_BYTES as usize).copied().collect();
        let buffers = [
            ("output", vec![0; threads * OUTPUT_BYTES as usize]),
            ("regions", regions),
            ("input", self.input.to_vec()),
            ("totals", vec![0; 256]),
        ];
        let buffers = Vec::from(buffers.map(|(name, bytes)| Buffer { name: name.to_owned(), bytes }));
        let scalars =
            [32, 8, 64].map(|width| Argument::Scalar(Scalar::Unsigned(width), self.uniform & u64::MAX >> (64 - width)));
        let packet = Argument::Bytes(self.input[..REGION_BYTES as usize].to_vec());
        let launch = Launch { step_limit: Self::STEP_LIMIT, ..Launch::new([self.blocks, 1, 1], [self.threads, 1, 1]) };
        Run::new(launch, (0..buffers.len()).map(Argument::Buffer).chain(scalars).chain([packet]).collect(), buffers)
    }
}
