//! Brings in what a module reaches in its libraries.
//!
//! A name goes to its strongest definition, and on a tie to the first, the module's own coming before any library's.
//! Each library is decoded into a module of its own, one definition at a time, and that definition is then moved over
//! with its handles changed. Whatever it mentions joins the queue. What has only filled a declaration becomes internal.

use cranelift_entity::SecondaryMap;
use madcap_ir::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Result, Settings, Unit, symbols};

/// Moves a fault in a library that starts at this offset.
pub fn shift(start: u32) -> impl Fn(Fault) -> Fault {
    move |fault| {
        let offset = start + fault.offset();
        fault.moved_to(offset)
    }
}

/// `units` are the libraries, each with the offset at which it starts.
pub fn link(
    module: &mut Module,
    functions: &mut Vec<Function>,
    units: Vec<(Box<dyn Unit + '_>, u32)>,
    settings: &Settings<'_>,
) -> Result<()> {
    let visible = module.symbols.iter().filter(|(_, data)| data.linkage != Linkage::Internal);
    let mut linker = Linker {
        by_name: visible.map(|(symbol, data)| (data.name.clone(), symbol)).collect(),
        libraries: units.into_iter().map(|(unit, start)| Opened { unit, start, moved: Moved::default() }).collect(),
        is_resolved: SecondaryMap::new(),
        is_replaced: SecondaryMap::new(),
        queue: Vec::new(),
        module,
    };
    for symbol in wanted(linker.module, functions) {
        linker.resolve(symbol)?;
    }
    functions.retain(|f| !linker.is_replaced[f.symbol]);
    let mut done = 0;
    while let Some(&entry) = linker.queue.get(done) {
        functions.extend(linker.bring_in(entry)?);
        done += 1;
    }
    module.symbols.keys().try_for_each(|symbol| symbols::flatten_alias(module, symbol))?;
    give_distinct_names(module);
    let controls = define_control_constants(module, settings);
    functions.iter_mut().for_each(|f| use_definitions(module, f, &controls));
    Ok(())
}

/// The declarations that the module uses, and the definitions that a library could overrule.
fn wanted(module: &Module, functions: &[Function]) -> Vec<Symbol> {
    let mut is_used = SecondaryMap::<Symbol, bool>::new();
    for f in functions {
        for value in f.values() {
            if let Op::Symbol(symbol) = f[value].op {
                is_used[symbol] = true;
            }
        }
    }
    let contents = module.symbols.keys().filter_map(|symbol| module.variable(symbol)?.initializer.as_ref());
    contents.flat_map(|contents| &contents.relocations).for_each(|relocation| is_used[relocation.symbol] = true);
    let is_wanted = |symbol, data: &SymbolData| is_used[symbol] || data.is_defined();
    module.symbols.iter().filter(|&(symbol, data)| is_wanted(symbol, data)).map(|(symbol, _)| symbol).collect()
}

/// How firmly a definition holds its name. Of two common variables, the larger wins.
fn strength(module: &Module, symbol: Symbol) -> (u8, u64) {
    match module.symbols[symbol].linkage {
        Linkage::ExternWeak => (0, 0),
        Linkage::AvailableExternally => (1, 0),
        Linkage::LinkOnce => (2, 0),
        Linkage::Weak => (3, 0),
        Linkage::Common => (4, module.variable(symbol).map_or(0, |variable| module.types.size(variable.ty))),
        Linkage::External | Linkage::Internal | Linkage::Appending => STRONGEST,
    }
}

const STRONGEST: (u8, u64) = (5, 0);

struct Opened<'a> {
    unit: Box<dyn Unit + 'a>,
    start: u32,
    moved: Moved,
}

/// What a library's handles have become in the module.
#[derive(Default)]
struct Moved {
    symbols: FxHashMap<Symbol, Symbol>,
    types: FxHashMap<Type, Type>,
    asms: FxHashMap<AsmId, AsmId>,
    lines: FxHashMap<LineId, LineId>,
    files: FxHashMap<u32, u32>,
    has_assembly: bool,
}

/// A library's symbol, and the module's that is to get its definition.
#[derive(Clone, Copy)]
struct Pending {
    library: usize,
    theirs: Symbol,
    ours: Symbol,
}

struct Linker<'m, 'a> {
    module: &'m mut Module,
    libraries: Vec<Opened<'a>>,
    /// The symbols that are not private to one file.
    by_name: FxHashMap<Box<[u8]>, Symbol>,
    is_resolved: SecondaryMap<Symbol, bool>,
    is_replaced: SecondaryMap<Symbol, bool>,
    queue: Vec<Pending>,
}

impl Linker<'_, '_> {
    /// Queues a library's definition of a symbol, if one is stronger than the module's.
    fn resolve(&mut self, ours: Symbol) -> Result<()> {
        let data = &self.module.symbols[ours];
        if std::mem::replace(&mut self.is_resolved[ours], true) || data.name.starts_with(b"llvm.") {
            return Ok(());
        }
        let (mut best, mut winner) = (data.is_defined().then(|| strength(self.module, ours)), None);
        for (library, Opened { unit, start, .. }) in self.libraries.iter_mut().enumerate() {
            if best != Some(STRONGEST)
                && let Some(theirs) = unit.definition_of(&data.name).map_err(shift(*start))?
                && unit.module().symbols[theirs].linkage != Linkage::Internal
                && Some(strength(unit.module(), theirs)) > best
            {
                (best, winner) = (Some(strength(unit.module(), theirs)), Some(Pending { library, theirs, ours }));
            }
        }
        self.is_replaced[ours] = winner.is_some();
        self.queue.extend(winner);
        Ok(())
    }

    fn bring_in(&mut self, Pending { library, theirs, ours }: Pending) -> Result<Option<Function>> {
        let Opened { unit, start, moved } = &mut self.libraries[library];
        let body = unit.complete(theirs).map_err(shift(*start))?;
        if !std::mem::replace(&mut moved.has_assembly, true) {
            self.module.assembly.extend(&unit.module().assembly);
        }
        let mut data = self.moved_declaration(library, theirs);
        match &mut data.kind {
            SymbolKind::Alias(target, _) => *target = self.moved_symbol(library, *target)?,
            SymbolKind::Variable(Variable { initializer: Some(contents), .. }) => {
                for relocation in &mut contents.relocations {
                    relocation.symbol = self.moved_symbol(library, relocation.symbol)?;
                }
            }
            _ => {}
        }
        let old = &self.module.symbols[ours];
        check_agreement(old, &data)?;
        if !old.is_defined() || matches!(old.linkage, Linkage::Internal | Linkage::AvailableExternally) {
            (data.linkage, data.visibility) = (Linkage::Internal, Visibility::Default);
        }
        self.module.symbols[ours] = data;
        body.map(|f| self.moved_body(library, f, ours)).transpose()
    }

    /// A symbol's description with its types and offset moved, but not the symbols that it mentions.
    fn moved_declaration(&mut self, library: usize, theirs: Symbol) -> SymbolData {
        let opened = &mut self.libraries[library];
        let mut data = opened.unit.module().symbols[theirs].clone();
        data.offset += opened.start;
        match &mut data.kind {
            SymbolKind::Variable(variable) => variable.ty = opened.moved_type(self.module, variable.ty),
            SymbolKind::Function(prototype) => opened.move_signature(self.module, &mut prototype.signature),
            SymbolKind::Alias(..) => {}
        }
        data
    }

    fn moved_symbol(&mut self, library: usize, theirs: Symbol) -> Result<Symbol> {
        if let Some(&ours) = self.libraries[library].moved.symbols.get(&theirs) {
            return Ok(ours);
        }
        let mut data = self.moved_declaration(library, theirs);
        // Until its turn comes, it is only declared.
        match &mut data.kind {
            SymbolKind::Variable(variable) => variable.initializer = None,
            SymbolKind::Function(prototype) => prototype.has_body = false,
            kind @ SymbolKind::Alias(..) => *kind = SymbolKind::Function(Prototype::default()),
        }
        let ours = if data.name.starts_with(b"llvm.") {
            // One name may stand for several overloads, so intrinsics are not merged.
            self.module.symbols.push(SymbolData { linkage: Linkage::External, ..data })
        } else if data.linkage == Linkage::Internal {
            let ours = self.module.symbols.push(data);
            self.queue.push(Pending { library, theirs, ours });
            ours
        } else {
            let ours = *self.by_name.entry(data.name.clone()).or_insert_with(|| self.module.symbols.push(data.clone()));
            check_agreement(&data, &self.module.symbols[ours])?;
            self.resolve(ours)?;
            ours
        };
        self.libraries[library].moved.symbols.insert(theirs, ours);
        Ok(ours)
    }

    fn moved_body(&mut self, library: usize, mut f: Function, symbol: Symbol) -> Result<Function> {
        (f.symbol, f.origin) = (symbol, self.libraries[library].moved_origin(self.module, f.origin));
        f.transplant(|inst, origin| {
            if let Op::Symbol(symbol) | Op::Intrinsic(symbol) = &mut inst.op {
                *symbol = self.moved_symbol(library, *symbol)?;
            }
            let opened = &mut self.libraries[library];
            opened.move_payload(self.module, inst);
            (inst.ty, *origin) = (opened.moved_type(self.module, inst.ty), opened.moved_origin(self.module, *origin));
            Ok::<_, Fault>(())
        })?;
        Ok(f)
    }
}

/// The uses of a name were typed by `declared`, and must suit what it turns out to be.
fn check_agreement(declared: &SymbolData, actual: &SymbolData) -> Result<()> {
    if declared.space == actual.space {
        return Ok(());
    }
    let (name, here, there) = (declared.display_name(), declared.space, actual.space);
    Err(Fault::new(
        declared.offset,
        format!("'@{name}' is in address space {here} here, and in {there} in another file"),
    ))
}

impl Opened<'_> {
    #[inline]
    fn moved_type(&mut self, module: &mut Module, ty: Type) -> Type {
        if ty.is_aggregate() { self.moved_aggregate(module, ty) } else { ty }
    }

    /// Names are dropped, so that like structures of two files are one type.
    fn moved_aggregate(&mut self, module: &mut Module, ty: Type) -> Type {
        if let Some(&known) = self.moved.types.get(&ty) {
            return known;
        }
        let types = &self.unit.module().types;
        // A type that has a size does not nest too deeply.
        let mut members = if types.is_sized(ty) { types.aggregate(ty).members.clone() } else { Members::Unknown };
        match &mut members {
            Members::Array { element, .. } => *element = self.moved_type(module, *element),
            Members::Struct { fields, .. } => {
                fields.iter_mut().for_each(|field| *field = self.moved_type(module, *field))
            }
            Members::Unknown => {}
        }
        *self.moved.types.entry(ty).or_insert(module.types.literal(members))
    }

    fn move_signature(&mut self, module: &mut Module, signature: &mut Signature) {
        for param in signature.params.iter_mut().chain([&mut signature.result]) {
            (param.ty, param.pointee) =
                (self.moved_type(module, param.ty), param.pointee.map(|ty| self.moved_type(module, ty)));
        }
    }

    fn move_payload(&mut self, module: &mut Module, inst: &mut Inst) {
        let theirs = self.unit.module();
        match &mut inst.op {
            Op::Call(call) => {
                let mut signature = theirs.calls[*call].clone();
                self.move_signature(module, &mut signature);
                *call = module.calls.push(signature);
            }
            Op::Asm(asm) => {
                *asm = *self.moved.asms.entry(*asm).or_insert_with(|| module.asms.push(theirs.asms[*asm].clone()))
            }
            Op::Const(index)
                if inst.ty == Type::OPAQUE
                    && let Some(text) = theirs.strings.get(index.get() as usize) =>
            {
                module.strings.push(text.clone());
                inst.op = Op::constant(module.strings.len() as u64 - 1);
            }
            _ => {}
        }
    }

    fn moved_origin(&mut self, module: &mut Module, Origin { offset, mut line }: Origin) -> Origin {
        if line != LineId::default() {
            let (theirs, Moved { lines, files, .. }) = (self.unit.module(), &mut self.moved);
            line = *lines.entry(line).or_insert_with(|| {
                let place = theirs.lines[line];
                let file = *files.entry(place.file).or_insert_with(|| {
                    module.files.push(theirs.files[place.file as usize].clone());
                    module.files.len() as u32 - 1
                });
                module.lines.push(SourceLine { file, ..place })
            });
        }
        Origin { offset: offset + self.start, line }
    }
}

/// Of the symbols that share a name, the visible one keeps it, or else the first.
fn give_distinct_names(module: &mut Module) {
    let is_internal = |data: &SymbolData| data.linkage == Linkage::Internal;
    let mut taken: FxHashSet<_> =
        module.symbols.values().filter(|data| !is_internal(data)).map(|data| data.name.clone()).collect();
    for (symbol, data) in module.symbols.iter_mut().filter(|(_, data)| is_internal(data)) {
        while !taken.insert(data.name.clone()) {
            data.name = [&data.name, format!(".{}", symbol.as_u32()).as_bytes()].concat().into();
        }
    }
}

/// Defines the control constants that nothing else has, and gives the value of each that is known.
fn define_control_constants(module: &mut Module, settings: &Settings<'_>) -> FxHashMap<Symbol, (Type, u64)> {
    let mut values = FxHashMap::default();
    for symbol in module.symbols.keys() {
        let Some(supplied) = (settings.control_constant)(module, &module.symbols[symbol].name) else { continue };
        let data = &mut module.symbols[symbol];
        let SymbolKind::Variable(variable) = &mut data.kind else { continue };
        if variable.ty.is_small_int() && variable.constant && !variable.externally_initialized {
            let contents = variable.initializer.get_or_insert_with(|| {
                data.linkage = Linkage::Internal;
                let bytes = supplied.to_le_bytes()[..variable.ty.width().div_ceil(8) as usize].into();
                Initializer { bytes, relocations: Vec::new() }
            });
            let value = contents.bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
            values.extend(contents.relocations.is_empty().then_some((symbol, (variable.ty, value))));
        }
    }
    values
}

/// Tells each call whether its callee is convergent, and reads the control constants. That must happen even at -O0,
/// since the branches for other GPUs may hold what this one cannot compile.
fn use_definitions(module: &Module, f: &mut Function, controls: &FxHashMap<Symbol, (Type, u64)>) {
    for value in f.values() {
        let Inst { op: op @ (Op::Call(_) | Op::Load(_)), ty, .. } = f[value] else { continue };
        let Op::Symbol(symbol) = f[f.args(value)[0]].op else { continue };
        if let (Op::Call(_), Some(callee)) = (op, module.prototype(module.resolve(symbol).0)) {
            if callee.attributes.traits.contains(FunctionTraits::CONVERGENT) {
                f[value].flags |= Flags::CONVERGENT;
            }
        } else if let (Op::Load(_), Some(&(defined, bits))) = (op, controls.get(&symbol))
            && ty.is_small_int()
            && ty.width() <= defined.width().max(8)
        {
            let constant = f.constant(ty, bits);
            f[value].op = Op::Bitcast;
            f.set_args(value, &[constant]);
        }
    }
}
