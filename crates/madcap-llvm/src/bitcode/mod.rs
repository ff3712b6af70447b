//! The reader for LLVM's bitcode.
//!
//! An [`Index`] says where everything is. A [`Reader`] then makes each type, symbol, constant, metadata node and body
//! when it is first asked for. It makes blocks and values in the order in which the text reader would meet them, so
//! that both encodings of a module give the same code.

mod attributes;
mod constants;
mod function;
mod index;
mod instructions;
mod metadata;
mod stream;
mod types;

use std::borrow::Cow;

use cranelift_entity::SecondaryMap;
use madcap_ir::*;
use rustc_hash::FxHashMap;

use self::index::{Global, GlobalKind, Shelf};
pub use self::index::{Index, header};
use self::stream::damaged;
use crate::attributes::numbered_convention;
use crate::call::Callees;
use crate::constant::MAX_DATA_BYTES;
use crate::metadata::{Metadata, NodeId};
use crate::{MAX_NESTING, Result, Unit, symbols};

mod block_id {
    pub const INFO: u64 = 0;
    pub const MODULE: u64 = 8;
    pub const ATTRIBUTE_LISTS: u64 = 9;
    pub const ATTRIBUTE_GROUPS: u64 = 10;
    pub const CONSTANTS: u64 = 11;
    pub const FUNCTION: u64 = 12;
    pub const NAMES: u64 = 14;
    pub const METADATA: u64 = 15;
    pub const ATTACHMENTS: u64 = 16;
    pub const TYPES: u64 = 17;
    pub const METADATA_KINDS: u64 = 22;
    pub const STRING_TABLE: u64 = 23;
    pub const SCOPES: u64 = 26;
}

pub struct Reader<'a> {
    bytes: &'a [u8],
    index: &'a Index,
    module: Module,
    callees: Callees,
    metadata: Metadata<'a>,
    /// The byte to blame for a fault: that of the current instruction or symbol.
    offset: u32,
    depth: u32,
    /// How many more parts of constants may be built, and how many more bytes variables may hold.
    constant_budget: u64,
    data_budget: u64,

    // What the file's numbers have become.
    types: Vec<Option<Type>>,
    symbols: Vec<Option<Symbol>>,
    nodes: FxHashMap<u64, NodeId>,
    /// The number of each symbol's global.
    numbers: SecondaryMap<Symbol, u32>,

    // Those of the current function.
    first_local_constant: u64,
    local_constants: Shelf,
    local_metadata: metadata::Table,
    local_nodes: FxHashMap<u64, NodeId>,
    has_guessed: bool,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], index: &'a Index, layout: DataLayout) -> Self {
        Self {
            bytes,
            index,
            module: Module { assembly: index.assembly.clone(), ..Module::new(layout) },
            callees: Callees::default(),
            metadata: Metadata::new(|text| Cow::Borrowed(text)),
            offset: 0,
            depth: 0,
            constant_budget: (1 << 22) + 16 * bytes.len() as u64,
            data_budget: MAX_DATA_BYTES,
            types: vec![None; index.types.len()],
            symbols: vec![None; index.globals.len()],
            nodes: FxHashMap::default(),
            numbers: SecondaryMap::new(),
            first_local_constant: 0,
            local_constants: Shelf::default(),
            local_metadata: metadata::Table::default(),
            local_nodes: FxHashMap::default(),
            has_guessed: false,
        }
    }

    /// Makes ready to be asked for single definitions.
    pub fn into_library(mut self) -> Result<Self> {
        self.apply_named_metadata().map(|()| self)
    }

    pub fn read_all(mut self) -> Result<(Module, Vec<Function>)> {
        let mut globals: Vec<_> = self.index.globals.iter().zip(0..).collect();
        // The order of `symbols::put_in_order`.
        globals
            .sort_by_key(|(global, _)| (global.rank(), matches!(global.kind, GlobalKind::Function { body: None, .. })));
        let symbols = globals.into_iter().map(|(_, number)| self.symbol(number)).collect::<Result<Vec<_>>>()?;
        self.apply_named_metadata()?;
        let functions = symbols.into_iter().filter_map(|symbol| self.complete(symbol).transpose());
        let functions = functions.collect::<Result<_>>()?;
        Ok((self.module, functions))
    }

    #[cold]
    fn fault(&self, message: impl Into<String>) -> Fault {
        Fault::new(self.offset, message)
    }

    /// Bounds the recursion of `inside`.
    fn nested<T>(&mut self, inside: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_NESTING {
            return Err(self.fault(format!("a type or constant nests deeper than the limit of {MAX_NESTING}")));
        }
        self.depth += 1;
        let result = inside(self);
        self.depth -= 1;
        result
    }

    /// The logarithm plus one, or zero for none.
    fn alignment(&self, encoded: u64) -> Result<Option<Align>> {
        match encoded {
            0..=33 => Ok(encoded.checked_sub(1).map(|log2| Align::from_log2(log2 as u32))),
            _ => Err(self.fault("an alignment must be a power of two, up to 2^32")),
        }
    }

    /// Declares a global if this is the first mention of it.
    #[inline]
    fn symbol(&mut self, number: u64) -> Result<Symbol> {
        if let Some(symbol) = self.symbols[number as usize] {
            return Ok(symbol);
        }
        let global = &self.index.globals[number as usize];
        let user = std::mem::replace(&mut self.offset, global.offset);
        let data = self.declaration(global)?;
        self.offset = user;
        symbols::check_function(&data)?;
        let symbol = self.module.symbols.push(data);
        self.callees.declare(symbol, self.index.name(global));
        (self.symbols[number as usize], self.numbers[symbol]) = (Some(symbol), number as u32);
        Ok(symbol)
    }

    fn declaration(&mut self, global: &Global) -> Result<SymbolData> {
        let &Global { offset, linkage, visibility, .. } = global;
        let (ty, space) = match (global.space, self.pointee(global.ty)) {
            (Some(space), _) => (global.ty, self.space(space)?),
            (None, Some(pointee)) => (pointee, self.ty(global.ty)?.space()),
            (None, None) => return Err(damaged(offset, "a variable has no type")),
        };
        let kind = match global.kind {
            GlobalKind::Refused(what) => return Err(self.fault(format!("GPUs have no {what}"))),
            GlobalKind::Alias(_) => SymbolKind::Alias(self.module.symbols.next_key(), 0),
            GlobalKind::Variable { align, section, constant, externally_initialized, .. } => {
                let ty = self.value_type(ty)?;
                SymbolKind::Variable(Variable {
                    ty,
                    align: self.alignment(align)?.unwrap_or(Align::of(self.module.types.align(ty))),
                    constant,
                    externally_initialized,
                    section: self.index.sections.get((section as usize).wrapping_sub(1)).cloned(),
                    initializer: None,
                    attributes: Attributes::default(),
                })
            }
            GlobalKind::Function { convention, attributes, body } => {
                let ty = self.function_type(ty)?;
                self.spend(ty.params.len() as u64)?;
                let mut result = Param::of(self.ty(ty.result)?);
                let params = ty.params.iter().map(|&param| self.value_type(param).map(Param::of));
                let mut params = params.collect::<Result<Vec<_>>>()?;
                let attributes = self.apply_attributes(attributes, &ty, &mut result, &mut params)?;
                SymbolKind::Function(Prototype {
                    signature: Signature {
                        convention: numbered_convention(convention),
                        result,
                        params,
                        variadic: ty.variadic,
                    },
                    attributes: attributes.cloned().unwrap_or_default(),
                    has_body: body.is_some(),
                })
            }
        };
        Ok(SymbolData { name: self.index.name(global).into(), linkage, visibility, space, offset, kind })
    }

    fn global_of(&self, symbol: Symbol) -> &'a Global {
        &self.index.globals[self.numbers[symbol] as usize]
    }

    fn complete_alias(&mut self, alias: Symbol) -> Result<()> {
        if let GlobalKind::Alias(aliasee) = self.global_of(alias).kind {
            let aliasee = self.constant(aliasee)?;
            if aliasee.ty != Type::pointer(self.module.symbols[alias].space) {
                return Err(damaged(self.offset, "an alias does not suit its type"));
            }
            let target = symbols::point_alias(&mut self.module, alias, &aliasee)?;
            self.nested(|reader| reader.complete_alias(target))?;
        }
        symbols::flatten_alias(&mut self.module, alias)
    }
}

impl Unit for Reader<'_> {
    fn module(&self) -> &Module {
        &self.module
    }

    fn definition_of(&mut self, name: &[u8]) -> Result<Option<Symbol>> {
        self.index.definition_of(name).map(|number| self.symbol(number)).transpose()
    }

    fn complete(&mut self, symbol: Symbol) -> Result<Option<Function>> {
        let global = self.global_of(symbol);
        self.offset = global.offset;
        match global.kind {
            GlobalKind::Function { body: Some(body), .. } => return self.function_body(symbol, body).map(Some),
            GlobalKind::Variable { contents: contents @ 1.., align, .. } => {
                let (contents, align) = (self.constant(contents - 1)?, self.alignment(align)?);
                if self.module.variable(symbol).is_some_and(|variable| variable.ty != contents.ty) {
                    return Err(damaged(self.offset, "a variable's contents do not suit its type"));
                }
                symbols::complete_variable(&mut self.module, symbol, align, Some(&contents), &mut self.data_budget)?;
            }
            _ => self.complete_alias(symbol)?,
        }
        Ok(None)
    }
}
