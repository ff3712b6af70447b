//! Symbols, and the expressions that could not be folded while they were read.

use std::rc::Rc;

use madcap_amd_isa::Target;
use rustc_hash::FxHashMap;

use crate::expression::{Expr, Node};
use crate::object::{Binding, SymbolKind, Visibility};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SymbolId(pub u32);

/// An offset in a section.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub section: usize,
    pub offset: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Definition {
    Undefined,
    Label(Position),
    Variable(Expr),
    /// Allocated by the linker, in memory or in LDS.
    Common {
        alignment: u64,
        lds: bool,
    },
}

pub struct Symbol {
    pub name: Rc<[u8]>,
    pub definition: Definition,
    /// The first value of a variable, which is the one that earlier references mean.
    pub first_value: Option<Expr>,
    pub binding: Option<Binding>,
    pub visibility: Visibility,
    pub kind: SymbolKind,
    pub size: Option<Expr>,
    pub referenced: bool,
    /// Whether it is the name of a section, which stands for its start.
    pub names_section: bool,
}

impl Symbol {
    /// Whether the symbol is left out of the object file.
    pub fn is_temporary(&self) -> bool {
        (self.name.starts_with(b".L") || self.names_section)
            && self.binding.is_none_or(|binding| binding == Binding::Local)
    }
}

pub struct Symbols {
    pub target: Target,
    pub all: Vec<Symbol>,
    by_name: FxHashMap<Rc<[u8]>, SymbolId>,
    pub nodes: Vec<Node>,
    /// What `.` means.
    pub here: Position,
    /// How often a symbol, or `.`, has been named.
    pub mentions: u64,
    /// How many nodes all evaluations have visited.
    pub steps: u64,
    /// How often each numeric label has been defined.
    numbered: FxHashMap<i64, u32>,
}

impl Symbols {
    pub fn new(target: Target) -> Self {
        let (by_name, numbered) = Default::default();
        Self {
            target,
            all: Vec::new(),
            by_name,
            nodes: Vec::new(),
            here: Position::default(),
            mentions: 0,
            steps: 0,
            numbered,
        }
    }

    #[inline]
    pub fn find(&self, name: &[u8]) -> Option<SymbolId> {
        self.by_name.get(name).copied()
    }

    #[inline]
    pub fn named(&mut self, name: &[u8]) -> SymbolId {
        self.mentions += 1;
        self.find(name).unwrap_or_else(|| {
            let id = self.add(name, Definition::Undefined);
            self.by_name.insert(self[id].name.clone(), id);
            id
        })
    }

    fn add(&mut self, name: &[u8], definition: Definition) -> SymbolId {
        let (visibility, kind) = Default::default();
        let name = name.into();
        self.all.push(Symbol {
            name,
            definition,
            first_value: None,
            binding: None,
            visibility,
            kind,
            size: None,
            referenced: false,
            names_section: false,
        });
        SymbolId(self.all.len() as u32 - 1)
    }

    /// A label with no name of its own.
    pub fn label_at(&mut self, position: Position) -> SymbolId {
        self.mentions += 1;
        self.add(b".L", Definition::Label(position))
    }

    /// The latest definition of a numeric label, or the next.
    pub fn numbered(&mut self, number: i64, next: bool) -> SymbolId {
        let count = self.numbered.get(&number).copied().unwrap_or(0) + u32::from(next);
        self.named(format!(".Lnumbered${number}${count}").as_bytes())
    }

    pub fn define_numbered(&mut self, number: i64) -> SymbolId {
        *self.numbered.entry(number).or_default() += 1;
        self.numbered(number, false)
    }

    pub fn name_section(&mut self, name: &[u8], section: usize) {
        let id = self.named(name);
        if self[id].definition == Definition::Undefined {
            (self[id].definition, self[id].names_section) = (Definition::Label(Position { section, offset: 0 }), true);
        }
    }

    pub fn assign(&mut self, id: SymbolId, value: Expr) {
        self[id].first_value.get_or_insert(value);
        self[id].definition = Definition::Variable(value);
    }

    pub fn set_constant(&mut self, name: &str, value: i64) -> SymbolId {
        let id = self.named(name.as_bytes());
        self.assign(id, Expr::Constant(value));
        id
    }
}

impl std::ops::Index<SymbolId> for Symbols {
    type Output = Symbol;

    fn index(&self, id: SymbolId) -> &Symbol {
        &self.all[id.0 as usize]
    }
}

impl std::ops::IndexMut<SymbolId> for Symbols {
    fn index_mut(&mut self, id: SymbolId) -> &mut Symbol {
        &mut self.all[id.0 as usize]
    }
}
