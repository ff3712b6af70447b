//! A whole module: what its functions share while they are compiled, and the listing that holds them.

use cranelift_entity::{PrimaryMap, SecondaryMap};
use madcap_ir::*;

use crate::inline_asm::Constraints;
use crate::intrinsics::Intrinsic;
use crate::print::text::put;
use crate::print::{Mention, print_heading, print_variable};
use crate::{Context, PrintedFunction, Target, Version, names, space};

pub struct Program<'m> {
    pub module: &'m Module,
    pub target: &'m Target,
    /// The version that the listing will have at least. Choices between instructions go by this.
    pub(crate) least_version: Version,
    pub(crate) names: PrimaryMap<Symbol, String>,
    pub(crate) constraints: PrimaryMap<AsmId, Result<Constraints, String>>,
    /// Whether any function has something on its stack for a flat pointer to point at.
    pub(crate) has_stack_slots: bool,
    /// Whether any code might get a pointer into the shared memory of another block of its cluster.
    pub(crate) may_reach_other_blocks: bool,
    intrinsics: PrimaryMap<Symbol, Option<Intrinsic>>,
}

/// Where a symbol is. A variable that names no address space is in global memory.
pub(crate) fn space_of(module: &Module, symbol: Symbol) -> u32 {
    let data = &module.symbols[symbol];
    if data.space == space::FLAT && module.variable(symbol).is_some() { space::GLOBAL } else { data.space }
}

/// Rewrites what PTX has no way to say. It cannot alias a kernel or a variable, and functions only from version 6.3.
pub fn prepare(module: &mut Module, functions: &mut Vec<Function>) -> Result<(), Fault> {
    madcap_opt::expand_variadics(module, functions, None)?;
    madcap_opt::gather_constructors(module, functions, ["nvptx$device$init", "nvptx$device$fini"]);
    madcap_opt::copy_aliased_definitions(module, functions, false);
    madcap_opt::copy_called_kernels(module, functions);
    Ok(())
}

/// Only `mapa` and multicasts reach another block. They may be in code outside the module, which this calls or is called by.
fn may_map_addresses(module: &Module) -> bool {
    let mentions = |text: &[u8]| {
        let text = String::from_utf8_lossy(text);
        ["mapa", "cluster", "bulk", "tcgen05"].iter().any(|word| text.contains(word))
    };
    let is_suspect = |data: &SymbolData| match &data.kind {
        SymbolKind::Function(_) if data.name.starts_with(b"llvm.") => mentions(&data.name),
        SymbolKind::Function(function) => {
            function.signature.convention != Convention::Kernel && data.linkage != Linkage::Internal
        }
        _ => false,
    };
    module.symbols.values().any(is_suspect)
        || module.asms.values().any(|asm| mentions(&asm.text))
        || !module.assembly.is_empty()
}

impl<'m> Program<'m> {
    pub fn new(module: &'m Module, functions: &[Function], target: &'m Target) -> Self {
        let prototypes = || module.symbols.keys().filter_map(|symbol| module.prototype(symbol));
        let features = prototypes().filter_map(|prototype| prototype.attributes.get("target-features"));
        let stated =
            features.flat_map(|list| list.split(',')).filter_map(|name| Version::from_feature(name.strip_prefix('+')?));
        let intrinsic = |(symbol, data): (Symbol, &SymbolData)| {
            let declaration = module.prototype(symbol).filter(|prototype| !prototype.has_body)?;
            Intrinsic::of(&module.types, &data.display_name(), &declaration.signature)
        };
        let has_slots =
            |f: &Function| f.placed().any(|value| matches!(f[value].op, Op::Alloca(..) | Op::DynamicAlloca(_)));
        let copies_arguments =
            |prototype: &Prototype| prototype.signature.params.iter().any(|param| param.by_value().is_some());
        Self {
            module,
            target,
            least_version: target.version.or_else(|| stated.max()).unwrap_or_default().max(target.gpu.first_version()),
            names: names::assign(module),
            constraints: module.asms.values().map(|asm| Constraints::parse(&asm.constraints)).collect(),
            has_stack_slots: prototypes().any(copies_arguments) || functions.iter().any(has_slots),
            may_reach_other_blocks: target.gpu.sm >= 90 && may_map_addresses(module),
            intrinsics: module.symbols.iter().map(intrinsic).collect(),
        }
    }

    pub(crate) fn intrinsic(&self, symbol: Symbol) -> Option<&Intrinsic> {
        self.intrinsics[symbol].as_ref()
    }

    /// Whether the listing is to hold a symbol's body or contents.
    pub fn is_defined(&self, symbol: Symbol) -> bool {
        let data = &self.module.symbols[symbol];
        data.linkage != Linkage::AvailableExternally
            && match &data.kind {
                SymbolKind::Function(prototype) => prototype.has_body,
                SymbolKind::Variable(variable) => variable.initializer.is_some(),
                SymbolKind::Alias(..) => false,
            }
    }

    /// The name of a kernel that the listing is to hold.
    pub fn kernel_name(&self, symbol: Symbol) -> Option<&str> {
        let is_kernel = self.module.prototype(symbol)?.signature.convention == Convention::Kernel;
        (is_kernel && self.is_defined(symbol)).then(|| self.names[symbol].as_str())
    }

    pub fn context(&self, function: &Function) -> Result<Context<'_>, Fault> {
        let prototype = self.module.prototype(function.symbol);
        let prototype =
            prototype.ok_or_else(|| Fault::new(function.origin.offset, "only a function can have a body"))?;
        let mode =
            ["denormal-fp-math-f32", "denormal-fp-math"].into_iter().find_map(|key| prototype.attributes.get(key));
        let by_default = self.target.flushes_by_default || prototype.attributes.get("nvptx-f32ftz") == Some("true");
        let flushes = mode.map_or(by_default, |mode| mode.starts_with("preserve-sign"));
        Ok(Context { program: self, prototype, flushes })
    }

    /// The symbols that are wanted even if nothing in the module uses them.
    fn roots(&self) -> Result<Vec<Symbol>, Fault> {
        let mut roots = Vec::new();
        for (symbol, data) in &self.module.symbols {
            let unsupported = |what| Fault::new(data.offset, format!("{what} is not supported on {}", self.target.gpu));
            match (&data.kind, &*data.name) {
                (SymbolKind::Variable(_), b"llvm.used" | b"llvm.compiler.used") => {
                    roots.extend(self.referenced_by(symbol))
                }
                (SymbolKind::Variable(variable), name)
                    if name.starts_with(b"llvm.") || variable.section.as_deref() == Some(b"llvm.metadata") => {}
                (SymbolKind::Alias(..), _) if data.linkage != Linkage::Internal => {
                    return Err(unsupported("an exported alias of an exported variable, or of part of one,"));
                }
                (SymbolKind::Function(prototype), _) if prototype.signature.convention == Convention::Kernel => {
                    roots.extend(self.is_defined(symbol).then_some(symbol));
                }
                // Assembly can name an internal variable without the IR showing it, and so can the host.
                (SymbolKind::Variable(_), _) => roots.extend(self.is_defined(symbol).then_some(symbol)),
                _ => roots.extend((self.is_defined(symbol) && data.linkage != Linkage::Internal).then_some(symbol)),
            }
        }
        Ok(roots)
    }

    /// The symbols whose addresses are in a variable's initialiser.
    fn referenced_by(&self, symbol: Symbol) -> impl Iterator<Item = Symbol> {
        let initializer = self.module.variable(symbol).and_then(|variable| variable.initializer.as_ref());
        initializer
            .into_iter()
            .flat_map(|contents| &contents.relocations)
            .map(|relocation| self.module.resolve(relocation.symbol).0)
    }

    /// Calls `compile` for each definition that is exported or reached, and gives the whole listing. For a variable,
    /// `compile` gives nothing.
    pub fn link(
        &self,
        mut compile: impl FnMut(Symbol) -> Result<Option<PrintedFunction>, Fault>,
    ) -> Result<Vec<u8>, Fault> {
        let mut is_wanted = SecondaryMap::<Symbol, bool>::new();
        let mut is_referenced = SecondaryMap::<Symbol, bool>::new();
        let mut functions = Vec::new();
        let mut pending = self.roots()?;
        pending.reverse();
        while let Some(symbol) = pending.pop() {
            if std::mem::replace(&mut is_wanted[symbol], true) || !self.is_defined(symbol) {
                continue;
            }
            let start = pending.len();
            pending.extend(self.referenced_by(symbol));
            if let Some(function) = compile(symbol)? {
                pending.extend(&function.references);
                functions.push(function);
            }
            pending[start..].iter().for_each(|&reference| is_referenced[reference] = true);
        }
        functions.sort_by_key(|function| self.module.symbols[function.symbol].offset);

        let mut declarations = Vec::new();
        let mut version = functions.iter().map(|function| function.version).fold(self.least_version, Version::max);
        for (symbol, data) in self.module.symbols.iter().filter(|&(symbol, _)| is_referenced[symbol]) {
            if self.intrinsic(symbol).is_some() {
                return Err(Fault::new(data.offset, "the address of an intrinsic cannot be taken"));
            }
            if self.module.prototype(symbol).is_some() {
                version = version.max(print_heading(&mut declarations, self, symbol, false)?);
                put!(declarations; ";\n");
            }
        }
        for (symbol, mention) in self.variables_in_order(|symbol| is_wanted[symbol]) {
            version = version.max(print_variable(&mut declarations, self, symbol, mention)?);
        }
        self.listing(version, &declarations, &functions)
    }

    /// PTX wants a variable declared before an initialiser names it. Only one in a cycle is not defined by then.
    fn variables_in_order(&self, is_wanted: impl Fn(Symbol) -> bool) -> Vec<(Symbol, Mention)> {
        #[derive(Clone, Copy, Default, PartialEq)]
        enum State {
            #[default]
            Unseen,
            Open,
            Announced,
            Listed,
        }
        let is_variable = |&symbol: &Symbol| self.module.variable(symbol).is_some();
        let (mut states, mut order) = (SecondaryMap::<Symbol, State>::new(), Vec::new());
        let wanted = self.module.symbols.keys().filter(is_variable).filter(|&symbol| is_wanted(symbol));
        let mut pending: Vec<_> = wanted.rev().map(|symbol| (symbol, false)).collect();
        while let Some((symbol, is_ready)) = pending.pop() {
            match states[symbol] {
                State::Listed => {}
                state @ (State::Open | State::Announced) if is_ready => {
                    states[symbol] = State::Listed;
                    order.push((symbol, if state == State::Open { Mention::Only } else { Mention::Second }));
                }
                State::Announced => {}
                State::Open => {
                    states[symbol] = State::Announced;
                    order.push((symbol, Mention::Forward));
                }
                State::Unseen => {
                    states[symbol] = State::Open;
                    pending.push((symbol, true));
                    pending.extend(self.referenced_by(symbol).filter(is_variable).map(|symbol| (symbol, false)));
                }
            }
        }
        order
    }

    /// Whether textures and samplers are apart, as in OpenCL, and not one handle, as in CUDA.
    fn has_separate_samplers(&self) -> Result<bool, Fault> {
        let says_apart = |(symbol, data): (Symbol, &SymbolData)| match data.name.strip_prefix(b"llvm.nvvm.") {
            Some(name) => Some((
                data.offset,
                !name.strip_prefix(b"tex.").or(name.strip_prefix(b"tld4."))?.starts_with(b"unified."),
            )),
            None => self.module.variable(symbol)?.attributes.get("sampler").map(|_| (data.offset, true)),
        };
        let mut votes = self.module.symbols.iter().filter_map(says_apart);
        let apart = votes.next().is_some_and(|(_, apart)| apart);
        match votes.find(|&(_, other)| other != apart) {
            Some((offset, _)) => {
                Err(Fault::new(offset, "one module cannot have both unified textures and separate samplers"))
            }
            None => Ok(apart),
        }
    }

    fn listing(&self, version: Version, declarations: &[u8], functions: &[PrintedFunction]) -> Result<Vec<u8>, Fault> {
        let Target { gpu, address_bits, .. } = self.target;
        let mode = if self.has_separate_samplers()? { ", texmode_independent" } else { "" };
        let mut head = format!(
            "// Generated by madcap\n\n.version {version}\n.target {gpu}{mode}\n.address_size {address_bits}\n\n"
        );
        for (file, number) in self.module.files.iter().zip(1..) {
            let [directory, name] = [&file.directory, &file.name].map(|part| String::from_utf8_lossy(part));
            let is_absolute = name.starts_with(['/', '\\']) || name.get(1..2) == Some(":");
            let path = if is_absolute || directory.is_empty() { name } else { format!("{directory}/{name}").into() };
            head += &format!(".file {number} \"{}\"\n", quoted(&path));
        }
        let functions = functions.iter().flat_map(|function| [b"\n", &function.text[0][..], &function.text[1]]);
        let parts: Vec<_> =
            [head.as_bytes(), &self.module.assembly, declarations].into_iter().chain(functions).collect();
        Ok(parts.concat())
    }
}

/// ptxas takes only ASCII, and a quote or a line break in a path must not end its directive.
fn quoted(path: &str) -> String {
    let escape = |byte: u8| match byte {
        b'\\' => "\\\\".into(),
        b' ' | b'!' | b'#'..=b'~' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    path.bytes().map(escape).collect()
}
