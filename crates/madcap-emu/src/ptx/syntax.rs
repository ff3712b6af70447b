//! A PTX module as it is written.

use rustc_hash::FxHashMap;

use super::types::Type;
use crate::address_map::Region;

#[derive(Default)]
pub struct Module<'a> {
    /// In bytes.
    pub pointer_size: usize,
    pub variables: Vec<Variable<'a>>,
    pub functions: Vec<Function<'a>>,
    /// The module's own scope, then every function's and every pair of braces'.
    pub scopes: Vec<Scope<'a>>,
    /// From `.file`.
    pub files: FxHashMap<u64, &'a str>,
}

pub const MODULE_SCOPE: usize = 0;

#[derive(Default)]
pub struct Scope<'a> {
    pub parent: Option<usize>,
    pub names: FxHashMap<&'a str, Meaning<'a>>,
    /// `%r<9>` by its stem.
    pub numbered: FxHashMap<&'a str, (usize, u64)>,
}

pub enum Meaning<'a> {
    Variable(usize),
    Function(usize),
    /// The index of the next instruction.
    Label(usize),
    BranchTargets(Vec<&'a str>),
    /// A prototype or a list of call targets.
    CallHint,
    Alias(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Register,
    Parameter,
    Local,
    Shared,
    Constant,
    Global,
}

pub struct Variable<'a> {
    pub name: &'a str,
    pub offset: usize,
    pub storage: Storage,
    pub ty: Type,
    /// 2 for `.v2`.
    pub vector_length: u64,
    pub is_array: bool,
    pub size: u64,
    pub alignment: u64,
    pub is_extern: bool,
    /// Values by the index of their element. The rest are zero.
    pub initial: Vec<(u64, Initial<'a>)>,
}

pub enum Initial<'a> {
    Literal(Literal),
    /// The bits of an address that `mask` selects, shifted down.
    Address {
        name: &'a str,
        offset: i64,
        is_generic: bool,
        mask: u64,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Literal {
    Integer(i64),
    /// By its bits.
    Single(u32),
    Double(f64),
}

#[derive(Default)]
pub struct Function<'a> {
    pub name: &'a str,
    pub offset: usize,
    pub is_kernel: bool,
    /// Indices of variables, as are the parameters.
    pub results: Vec<usize>,
    pub parameters: Vec<usize>,
    /// From `.reqntid`.
    pub required_block: Option<[u64; 3]>,
    /// From `.maxntid`.
    pub largest_block: Option<[u64; 3]>,
    pub needs_clusters: bool,
    /// `None` for a declaration.
    pub body: Option<Vec<Instruction<'a>>>,
}

#[derive(Clone, Copy, Debug)]
pub struct SourceLine {
    pub file: u64,
    pub line: u64,
    pub column: u64,
}

pub struct Instruction<'a> {
    /// Its bytes in the text.
    pub span: std::ops::Range<usize>,
    pub scope: usize,
    pub source_line: Option<SourceLine>,
    pub guard: Option<Operand<'a>>,
    /// With its modifiers.
    pub opcode: String,
    pub operands: Vec<Operand<'a>>,
}

#[derive(Debug)]
pub enum Operand<'a> {
    Name(&'a str),
    /// `name+4`
    Displaced(&'a str, i64),
    /// `name[4]`
    Indexed(&'a str, i64),
    /// `!p`
    Not(&'a str),
    Literal(Literal),
    /// `[name+4]`
    Address(Option<&'a str>, i64),
    /// `{a, b}`
    Vector(Vec<Operand<'a>>),
    /// `(a, b)`, in a call.
    List(Vec<Operand<'a>>),
    /// `d|p`
    Pair(Box<[Operand<'a>; 2]>),
    /// A negated register, or a texture with its coordinates. No instruction that is emulated takes one.
    Other,
}

/// What a name was found to be.
pub enum Found<'m, 'a> {
    Named(&'m Meaning<'a>),
    /// A variable that `%r<9>` declared, and which of them.
    Numbered(usize, u64),
}

impl<'a> Module<'a> {
    pub fn look_up(&self, scope: usize, name: &str) -> Option<Found<'_, 'a>> {
        const MOST_DIGITS: usize = 10;
        let digits = name.bytes().rev().take_while(u8::is_ascii_digit).take(MOST_DIGITS).count();
        let mut scopes = std::iter::successors(Some(&self.scopes[scope]), |scope| Some(&self.scopes[scope.parent?]));
        let found = scopes.find_map(|scope| {
            let numbered = (name.len() - digits..name.len()).find_map(|split| {
                let (&(variable, count), number) = (scope.numbered.get(&name[..split])?, name[split..].parse().ok()?);
                (number < count).then_some(Found::Numbered(variable, number))
            });
            numbered.or_else(|| scope.names.get(name).map(Found::Named))
        })?;
        match found {
            Found::Named(Meaning::Alias(target)) => self.scopes[MODULE_SCOPE].names.get(target).map(Found::Named),
            _ => Some(found),
        }
    }
}

impl Storage {
    pub fn region(self) -> Region {
        match self {
            Self::Register => Region::Generic,
            Self::Parameter => Region::Parameter,
            Self::Local => Region::Local,
            Self::Shared => Region::Shared,
            Self::Constant => Region::Constant,
            Self::Global => Region::Global,
        }
    }
}
