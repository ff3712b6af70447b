//! What a module holds besides function bodies: symbols, signatures, inline assembly and source lines.
//!
//! Bodies are kept apart from it, so that passes can change them while they all read the module.

use bitflags::bitflags;
use cranelift_entity::{PrimaryMap, entity_impl};

use crate::{Align, DataLayout, Flags, Type, Types};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Symbol(u32);
entity_impl!(Symbol, "symbol");

impl Symbol {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CallId(u32);
entity_impl!(CallId, "call");

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct AsmId(u32);
entity_impl!(AsmId, "asm");

/// The default stands for no line.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct LineId(u32);
entity_impl!(LineId, "line");

#[derive(Clone, Debug)]
pub struct Module {
    pub types: Types,
    pub symbols: PrimaryMap<Symbol, SymbolData>,
    /// The signature with which each call is made. A variadic one lists only the fixed parameters.
    pub calls: PrimaryMap<CallId, Signature>,
    pub asms: PrimaryMap<AsmId, InlineAsm>,
    pub lines: PrimaryMap<LineId, SourceLine>,
    pub files: Vec<SourceFile>,
    /// The lines of `module asm`.
    pub assembly: Vec<u8>,
    /// The module flags that have integer values.
    pub flags: Vec<(String, i64)>,
    /// The metadata strings that intrinsics take. Such an argument is a constant that holds an index into these.
    pub strings: Vec<Box<[u8]>>,
}

impl Module {
    pub fn new(layout: DataLayout) -> Self {
        Self {
            types: Types::new(layout),
            symbols: PrimaryMap::new(),
            calls: PrimaryMap::new(),
            asms: PrimaryMap::new(),
            lines: [SourceLine::default()].into_iter().collect(),
            files: Vec::new(),
            assembly: Vec::new(),
            flags: Vec::new(),
            strings: Vec::new(),
        }
    }

    pub fn flag(&self, name: &str) -> Option<i64> {
        self.flags.iter().find(|(flag, _)| flag == name).map(|(_, value)| *value)
    }

    /// What an alias stands for, and how far into that. Any other symbol stands for itself.
    pub fn resolve(&self, symbol: Symbol) -> (Symbol, i64) {
        if let SymbolKind::Alias(target, offset) = self.symbols[symbol].kind { (target, offset) } else { (symbol, 0) }
    }

    pub fn prototype(&self, symbol: Symbol) -> Option<&Prototype> {
        match &self.symbols[symbol].kind {
            SymbolKind::Function(prototype) => Some(prototype),
            _ => None,
        }
    }

    pub fn variable(&self, symbol: Symbol) -> Option<&Variable> {
        match &self.symbols[symbol].kind {
            SymbolKind::Variable(variable) => Some(variable),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct SymbolData {
    /// Any bytes. A numbered symbol has its digits.
    pub name: Box<[u8]>,
    pub linkage: Linkage,
    pub visibility: Visibility,
    pub space: u32,
    /// Where the input defines it.
    pub offset: u32,
    pub kind: SymbolKind,
}

impl SymbolData {
    /// Whether it is more than a declaration.
    pub fn is_defined(&self) -> bool {
        match &self.kind {
            SymbolKind::Variable(variable) => variable.initializer.is_some(),
            SymbolKind::Function(prototype) => prototype.has_body,
            SymbolKind::Alias(..) => true,
        }
    }

    pub fn display_name(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.name)
    }
}

#[derive(Clone, Debug)]
pub enum SymbolKind {
    Variable(Variable),
    Function(Prototype),
    /// Another name for so many bytes into a variable or function, never into an alias.
    Alias(Symbol, i64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Linkage {
    #[default]
    External,
    /// `internal` and `private`.
    Internal,
    /// `linkonce` and `linkonce_odr`: may be merged with another definition, or dropped if unused.
    LinkOnce,
    /// `weak` and `weak_odr`.
    Weak,
    Common,
    Appending,
    ExternWeak,
    AvailableExternally,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Visibility {
    #[default]
    Default,
    Hidden,
    Protected,
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub ty: Type,
    pub align: Align,
    pub constant: bool,
    /// The host may write it before a kernel starts, so its initialiser says nothing of its contents.
    pub externally_initialized: bool,
    pub section: Option<Box<[u8]>>,
    /// None for a declaration.
    pub initializer: Option<Initializer>,
    /// What `nvvm.annotations` says of it, such as `managed` or `texture`.
    pub attributes: Attributes,
}

#[derive(Clone, Debug, Default)]
pub struct Initializer {
    /// The leading bytes. The rest are zero, as are those under a relocation.
    pub bytes: Vec<u8>,
    /// In order of offset.
    pub relocations: Vec<Relocation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u64,
    /// In bytes.
    pub size: u32,
    pub symbol: Symbol,
    pub addend: i64,
    /// The address space of the stored address: the symbol's own, or the one that it was cast to.
    pub space: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Prototype {
    pub signature: Signature,
    pub attributes: Attributes,
    pub has_body: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Signature {
    pub convention: Convention,
    pub result: Param,
    pub params: Vec<Param>,
    pub variadic: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Convention {
    /// `ccc`, `fastcc`, `ptx_device` and the like.
    #[default]
    Device,
    /// `ptx_kernel`, `amdgpu_kernel` and `spir_kernel`.
    Kernel,
    /// AMD's graphics conventions.
    Shader,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Param {
    pub ty: Type,
    pub traits: ParamTraits,
    /// Of what a pointer points at.
    pub align: Option<Align>,
    /// Of the parameter itself, from `alignstack`.
    pub slot_align: Option<Align>,
    /// The type of a `byval` or `byref` pointer's object.
    pub pointee: Option<Type>,
}

impl Param {
    pub fn of(ty: Type) -> Self {
        Self { ty, traits: ParamTraits::empty(), align: None, slot_align: None, pointee: None }
    }

    /// The type of the object that is copied for the callee.
    pub fn by_value(&self) -> Option<Type> {
        self.pointee.filter(|_| self.traits.contains(ParamTraits::BY_VALUE))
    }
}

impl Default for Param {
    fn default() -> Self {
        Self::of(Type::VOID)
    }
}

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct ParamTraits: u8 {
        const SIGN_EXTEND = 1;
        const ZERO_EXTEND = 1 << 1;
        const NO_ALIAS = 1 << 2;
        /// `readonly` or `readnone`.
        const READ_ONLY = 1 << 3;
        const BY_VALUE = 1 << 4;
        const BY_REFERENCE = 1 << 5;
        const IN_REGISTER = 1 << 6;
        const GRID_CONSTANT = 1 << 7;
    }
}

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct FunctionTraits: u16 {
        const CONVERGENT = 1;
        const NO_READ = 1 << 1;
        const NO_WRITE = 1 << 2;
        const WILL_RETURN = 1 << 3;
        const NO_RETURN = 1 << 4;
        const NO_INLINE = 1 << 5;
        const ALWAYS_INLINE = 1 << 6;
        const OPT_NONE = 1 << 7;
    }
}

impl FunctionTraits {
    /// The effects on memory that these traits leave possible.
    pub fn memory_effects(self) -> Flags {
        let mut effects = Flags::empty();
        effects.set(Flags::READS, !self.contains(Self::NO_READ));
        effects.set(Flags::WRITES, !self.contains(Self::NO_WRITE));
        effects
    }
}

#[derive(Clone, Debug, Default)]
pub struct Attributes {
    pub traits: FunctionTraits,
    /// `"key"="value"` pairs. Of two with the same key, the later counts.
    pub strings: Vec<(Box<str>, Box<str>)>,
}

impl Attributes {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.strings.iter().rev().find(|(name, _)| **name == *key).map(|(_, value)| &**value)
    }

    pub fn set(&mut self, key: &str, value: &str) {
        self.strings.push((key.into(), value.into()));
    }
}

#[derive(Clone, Debug)]
pub struct InlineAsm {
    pub text: Box<[u8]>,
    pub constraints: Box<[u8]>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SourceLine {
    /// An index into [`Module::files`].
    pub file: u32,
    pub line: u32,
    pub column: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceFile {
    pub directory: Box<[u8]>,
    pub name: Box<[u8]>,
}
