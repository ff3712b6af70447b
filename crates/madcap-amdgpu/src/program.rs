//! What the functions of a module share while they are compiled: the call graph and the layout of LDS.

use cranelift_entity::{PrimaryMap, SecondaryMap};
use madcap_amd_isa::Target;
use madcap_ir::*;
use madcap_opt::Contraction;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::code::Inputs;
use crate::intrinsics::{Expansion, Intrinsic};
use crate::machine::reads_apertures_from_memory;
use crate::{Context, space};

pub struct Program<'m> {
    pub module: &'m Module,
    pub target: &'m Target,
    pub contraction: Contraction,
    /// Whether `f32` denormals are flushed in functions that have no attribute about it.
    pub flushes_by_default: bool,
    /// A limit on vector registers for every function, besides its own.
    pub max_vgprs: Option<u32>,
    /// Whether to fill in [`crate::Code::choices`].
    pub records_choices: bool,
    intrinsics: PrimaryMap<Symbol, Option<(Intrinsic, &'static str)>>,
    /// What any function that is not a kernel needs, which every call therefore passes on.
    pub(crate) callee_inputs: Inputs,
    pub(crate) has_callees: bool,
    /// Whether it declares a function that it does not define.
    pub(crate) has_foreign_functions: bool,
    /// The LDS variables that such functions use, which are at the same addresses in every kernel that calls.
    shared_lds: Lds,
    kernel_lds: SecondaryMap<Symbol, Lds>,
    /// All kernels share the global data share.
    pub(crate) gds: Lds,
}

#[derive(Clone, Default)]
pub struct Lds {
    addresses: FxHashMap<Symbol, u32>,
    /// Where the variables of a fixed size end, and those of a size that the launch gives begin.
    pub bytes: u64,
    pub is_dynamic: bool,
}

impl Lds {
    /// Adds the variables of a fixed size, the most aligned first so that there is least padding.
    fn add(&mut self, module: &Module, symbols: &[Symbol]) {
        let variables = symbols.iter().filter_map(|&symbol| Some((symbol, module.variable(symbol)?)));
        let mut variables: Vec<_> = variables.filter(|(symbol, _)| !self.addresses.contains_key(symbol)).collect();
        variables.sort_by_key(|(symbol, variable)| (std::cmp::Reverse(lds_align(module, variable)), *symbol));
        for (symbol, variable) in variables.into_iter().filter(|(_, variable)| module.types.size(variable.ty) > 0) {
            self.bytes = self.bytes.next_multiple_of(lds_align(module, variable).bytes());
            self.addresses.insert(symbol, self.bytes as u32);
            self.bytes = self.bytes.saturating_add(module.types.size(variable.ty)).min(u32::MAX.into());
        }
    }

    /// Puts the variables of no size at `start`, or at the first address after it that suits them.
    fn add_dynamic(&mut self, module: &Module, symbols: &[Symbol], start: u64) {
        let variables = symbols.iter().filter_map(|&symbol| Some((symbol, module.variable(symbol)?)));
        let dynamic: Vec<_> = variables.filter(|(_, variable)| module.types.size(variable.ty) == 0).collect();
        if let Some(align) = dynamic.iter().map(|(_, variable)| variable.align.bytes()).max() {
            (self.bytes, self.is_dynamic) = (start.next_multiple_of(align), true);
            self.addresses.extend(dynamic.iter().map(|&(symbol, _)| (symbol, self.bytes as u32)));
        }
    }
}

/// A large variable gets the alignment of the widest accesses.
pub fn lds_align(module: &Module, variable: &Variable) -> Align {
    variable.align.max(Align::of(module.types.size(variable.ty) | 16))
}

struct Survey {
    lds: Vec<Symbol>,
    inputs: Inputs,
    calls: bool,
}

impl<'m> Program<'m> {
    pub fn new(module: &'m Module, functions: &[Function], target: &'m Target, contraction: Contraction) -> Self {
        let intrinsic = |(symbol, data): (Symbol, &SymbolData)| {
            Intrinsic::named(&data.display_name(), &module.prototype(symbol)?.signature, target)
        };
        let mut program = Self {
            module,
            target,
            contraction,
            flushes_by_default: false,
            has_callees: false,
            has_foreign_functions: false,
            max_vgprs: None,
            records_choices: false,
            intrinsics: module.symbols.iter().map(intrinsic).collect(),
            callee_inputs: Inputs::empty(),
            shared_lds: Lds::default(),
            kernel_lds: SecondaryMap::new(),
            gds: Lds::default(),
        };
        let is_kernel =
            |f: &&Function| module.prototype(f.symbol).is_some_and(|p| p.signature.convention == Convention::Kernel);
        let in_gds = module.symbols.iter().filter(|(_, data)| data.space == space::GDS);
        program.gds.add(module, &in_gds.map(|(symbol, _)| symbol).collect::<Vec<_>>());
        let mut shared = Vec::new();
        for f in functions.iter().filter(|f| !is_kernel(f)) {
            let survey = program.survey(f);
            program.callee_inputs |= survey.inputs;
            shared.extend(survey.lds);
        }
        let is_external = |(symbol, data): (Symbol, &SymbolData)| {
            module.prototype(symbol).is_some_and(|p| !p.has_body) && !data.name.starts_with(b"llvm.")
        };
        program.has_foreign_functions = module.symbols.iter().any(is_external);
        if program.has_foreign_functions {
            program.callee_inputs = Inputs::all();
        }
        program.callee_inputs -= Inputs::SCRATCH_DESCRIPTOR | Inputs::KERNARG_POINTER | Inputs::FLAT_SCRATCH_INIT;
        shared.sort_unstable();
        shared.dedup();
        program.shared_lds.add(module, &shared);
        let kernels: Vec<_> = functions.iter().filter(is_kernel).map(|f| (f.symbol, program.survey(f))).collect();
        for (symbol, survey) in &kernels {
            program.has_callees |= survey.calls;
            program.kernel_lds[*symbol] = if survey.calls { program.shared_lds.clone() } else { Lds::default() };
            program.kernel_lds[*symbol].add(module, &survey.lds);
        }
        // A function has one address for dynamic LDS, whichever kernel it runs in.
        let calling = kernels.iter().filter(|(_, survey)| survey.calls);
        let furthest = calling.map(|(symbol, _)| program.kernel_lds[*symbol].bytes).max().unwrap_or(0);
        program.shared_lds.add_dynamic(module, &shared, furthest.next_multiple_of(256));
        for (symbol, survey) in kernels {
            let lds = &mut program.kernel_lds[symbol];
            match survey.calls && program.shared_lds.is_dynamic {
                true => lds.add_dynamic(module, &[survey.lds, shared.clone()].concat(), program.shared_lds.bytes),
                false => lds.add_dynamic(module, &survey.lds, lds.bytes),
            }
        }
        program
    }

    fn survey(&self, f: &Function) -> Survey {
        let (mut lds, mut inputs, mut calls) = (FxHashSet::default(), Inputs::empty(), false);
        let apertures =
            if reads_apertures_from_memory(self.target) { Inputs::HIDDEN_ARGUMENTS } else { Inputs::empty() };
        for value in f.values() {
            match f[value].op {
                Op::Symbol(symbol) if f[value].ty.space() == space::LDS => lds.extend([self.module.resolve(symbol).0]),
                Op::Intrinsic(symbol) => match self.intrinsic(symbol) {
                    Some((Intrinsic::Expanded(Expansion::Input(input)), _)) => inputs |= input,
                    Some((Intrinsic::Expanded(Expansion::IsIn(_)), _)) => inputs |= apertures,
                    _ => {}
                },
                Op::SpaceCast | Op::Alloca(..) | Op::DynamicAlloca(_) | Op::Atomic(..) | Op::CompareSwap(_) => {
                    inputs |= apertures
                }
                Op::Call(_) => calls = true,
                _ => {}
            }
        }
        Survey { lds: lds.into_iter().collect(), inputs, calls }
    }

    pub(crate) fn intrinsic(&self, symbol: Symbol) -> Option<(Intrinsic, &'static str)> {
        self.intrinsics[symbol]
    }

    pub(crate) fn lds(&self, cx: &Context<'_>) -> &Lds {
        if cx.is_kernel() { &self.kernel_lds[cx.symbol] } else { &self.shared_lds }
    }

    pub(crate) fn lds_address(&self, cx: &Context<'_>, variable: Symbol) -> Option<u32> {
        self.lds(cx).addresses.get(&variable).or(self.gds.addresses.get(&variable)).copied()
    }

    pub fn context(&self, function: &Function) -> Result<Context<'_>, Fault> {
        let prototype = self.module.prototype(function.symbol);
        let prototype =
            prototype.ok_or_else(|| Fault::new(function.origin.offset, "only a function can have a body"))?;
        let flushes = |keys: &[&str]| {
            keys.iter().find_map(|key| prototype.attributes.get(key)).map(|mode| mode.starts_with("preserve-sign"))
        };
        let flushes = [
            flushes(&["denormal-fp-math-f32", "denormal-fp-math"]).unwrap_or(self.flushes_by_default),
            flushes(&["denormal-fp-math"]).unwrap_or(false),
        ];
        Ok(Context { program: self, target: self.target, symbol: function.symbol, prototype, flushes })
    }
}

/// Makes the kernels that the runtime starts when it loads and unloads the module.
pub fn gather_constructors(module: &mut Module, functions: &mut Vec<Function>) {
    let kernels = madcap_opt::gather_constructors(module, functions, ["amdgcn.device.init", "amdgcn.device.fini"]);
    for (kernel, attribute) in kernels.into_iter().zip(["device-init", "device-fini"]) {
        if let Some(SymbolKind::Function(prototype)) = kernel.map(|kernel| &mut module.symbols[kernel].kind) {
            prototype.attributes.set(attribute, "");
            prototype.attributes.set("amdgpu-flat-work-group-size", "1,1");
        }
    }
}
