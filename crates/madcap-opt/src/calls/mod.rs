//! The functions of a module while they are optimised: the order to take them in, and which are still needed.

mod inline;
mod transplant;

use madcap_ir::*;

pub use self::inline::inline_calls;
use self::transplant::compacted;

struct Body {
    f: Function,
    /// Whether it has been simplified, and may be copied into its callers.
    is_ready: bool,
    size: usize,
}

pub struct CallGraph {
    /// By symbol.
    bodies: Vec<Option<Body>>,
    /// By symbol: how many operands and initialisers of the input name it.
    mentions: Vec<u32>,
    /// The input's order, which the output keeps.
    order: Vec<Symbol>,
    /// How many more instructions inlining may copy. It keeps the work in proportion to the input.
    allowance: std::cell::Cell<usize>,
}

fn symbols_in(f: &Function) -> impl Iterator<Item = Symbol> {
    let operands = f.placed().flat_map(|value| f.args(value));
    operands.filter_map(|&arg| if let Op::Symbol(symbol) = f[arg].op { Some(symbol) } else { None })
}

/// Whether nothing outside the module can count on its definition being here.
fn is_discardable(data: &SymbolData) -> bool {
    match &data.kind {
        SymbolKind::Function(prototype) if prototype.signature.convention != Convention::Device => false,
        SymbolKind::Variable(variable) if variable.externally_initialized || data.name.starts_with(b"llvm.") => false,
        SymbolKind::Variable(variable) if !variable.attributes.strings.is_empty() => false,
        _ => matches!(data.linkage, Linkage::Internal | Linkage::LinkOnce | Linkage::AvailableExternally),
    }
}

impl CallGraph {
    pub fn new(module: &Module, functions: Vec<Function>) -> Self {
        const GROWTH: usize = 50;
        const LEAST_ALLOWANCE: usize = 500_000;
        let input: usize = functions.iter().map(Function::value_count).sum();
        let mut graph = Self {
            bodies: module.symbols.keys().map(|_| None).collect(),
            mentions: vec![0; module.symbols.len()],
            order: functions.iter().map(|f| f.symbol).collect(),
            allowance: (LEAST_ALLOWANCE + GROWTH * input).into(),
        };
        for f in functions {
            let at = f.symbol.index();
            graph.bodies[at] = Some(Body { f, is_ready: false, size: 0 });
        }
        let mut mentions = std::mem::take(&mut graph.mentions);
        for named in module.symbols.keys().flat_map(|symbol| graph.named_by(module, symbol)) {
            mentions[named.index()] += 1;
        }
        Self { mentions, ..graph }
    }

    fn named_by(&self, module: &Module, symbol: Symbol) -> Vec<Symbol> {
        match &module.symbols[symbol].kind {
            SymbolKind::Alias(target, _) => vec![*target],
            SymbolKind::Variable(Variable { initializer: Some(contents), .. }) => {
                contents.relocations.iter().map(|relocation| relocation.symbol).collect()
            }
            _ => self.bodies[symbol.index()].iter().flat_map(|body| symbols_in(&body.f)).collect(),
        }
    }

    /// The symbols that are exported or reached, each after those that it names, cycles aside.
    pub fn reached(&self, module: &Module) -> Vec<Symbol> {
        let texts = || module.asms.values().map(|asm| &*asm.text).chain([&*module.assembly]);
        let is_separator = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"_$".contains(byte);
        let in_assembly: rustc_hash::FxHashSet<_> = texts().flat_map(|text| text.split(is_separator)).collect();
        let roots =
            module.symbols.iter().filter(|(_, data)| !is_discardable(data) || in_assembly.contains(&*data.name));
        let mut pending: Vec<_> = roots.rev().map(|(symbol, _)| (symbol, false)).collect();
        let (mut is_seen, mut order) = (vec![false; self.bodies.len()], Vec::new());
        while let Some((symbol, is_done)) = pending.pop() {
            if is_done {
                order.push(symbol);
            } else if !std::mem::replace(&mut is_seen[symbol.index()], true) {
                pending.push((symbol, true));
                pending.extend(self.named_by(module, symbol).into_iter().map(|named| (named, false)));
            }
        }
        order
    }

    /// Takes a body out, to be worked on.
    pub fn take(&mut self, symbol: Symbol) -> Option<Function> {
        self.bodies[symbol.index()].take().map(|body| body.f)
    }

    /// Puts a simplified body back, for its callers to inline.
    pub fn offer(&mut self, f: Function) {
        let leads_back = symbols_in(&f)
            .any(|named| named == f.symbol || self.bodies[named.index()].as_ref().is_some_and(|b| b.size == 0));
        let is_ready = !leads_back && !f.placed().any(|value| matches!(f[value].op, Op::DynamicAlloca(_)));
        let at = f.symbol.index();
        self.bodies[at] = Some(Body { size: f.placed().count(), is_ready, f });
    }

    /// Gives the bodies that are still needed, free of what has been deleted from them. Every other definition becomes
    /// the declaration of an empty variable, which no back end writes.
    pub fn finish(mut self, module: &mut Module) -> Vec<Function> {
        let mut is_needed = vec![false; self.bodies.len()];
        self.reached(module).into_iter().for_each(|symbol| is_needed[symbol.index()] = true);
        for (symbol, data) in module.symbols.iter_mut().filter(|(symbol, _)| !is_needed[symbol.index()]) {
            self.bodies[symbol.index()] = None;
            data.linkage = Linkage::Internal;
            data.kind = SymbolKind::Variable(Variable {
                ty: Type::I8,
                align: Align::BYTE,
                constant: true,
                externally_initialized: false,
                section: None,
                initializer: None,
                attributes: Attributes::default(),
            });
        }
        self.order
            .iter()
            .filter_map(|&symbol| self.bodies[symbol.index()].take())
            .map(|body| compacted(&body.f))
            .collect()
    }
}
