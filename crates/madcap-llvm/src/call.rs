//! Calls: to functions, to intrinsics and to inline assembly.

use cranelift_entity::SecondaryMap;
use madcap_ir::*;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::Result;
use crate::body::Body;
use crate::intrinsics::{Generic, IntrinsicCall};
use crate::upgrade::Upgrade;

#[derive(Clone, Copy)]
pub enum Callee {
    Value(Value),
    Intrinsic(Symbol),
    /// With whether it has effects that its operands do not show.
    Asm(AsmId, bool),
}

pub struct Call<'a> {
    pub convention: Convention,
    pub flags: Flags,
    /// Those of the call itself, without the callee's.
    pub traits: FunctionTraits,
    pub result: Param,
    pub args: &'a [Value],
    /// One for each argument.
    pub params: &'a [Param],
    /// How many parameters the function's type has.
    pub fixed: usize,
    pub variadic: bool,
}

#[derive(Clone, Copy, Default)]
enum Meaning {
    /// The back end's to find.
    #[default]
    Vendor,
    Generic(Generic),
    Outdated(Upgrade),
}

/// The intrinsics and the inline assembly of a module.
#[derive(Default)]
pub struct Callees {
    meanings: SecondaryMap<Symbol, Meaning>,
    /// The intrinsics that are called by another name or with other types than they are declared with.
    variants: FxHashMap<(Box<[u8]>, Signature), Symbol>,
    /// By the length of the text, the text and the constraints.
    asms: FxHashMap<Vec<u8>, AsmId>,
    key: Vec<u8>,
}

impl Callees {
    pub fn declare(&mut self, symbol: Symbol, name: &[u8]) {
        if let Some(meaning) =
            Upgrade::named(name).map(Meaning::Outdated).or(Generic::named(name).map(Meaning::Generic))
        {
            self.meanings[symbol] = meaning;
        }
    }

    pub fn asm(&mut self, module: &mut Module, text: &[u8], constraints: &[u8], has_effects: bool) -> Callee {
        self.key.clear();
        [&text.len().to_le_bytes(), text, constraints].iter().for_each(|part| self.key.extend_from_slice(part));
        let asm = self.asms.get(&self.key).copied().unwrap_or_else(|| {
            let asm = module.asms.push(InlineAsm { text: text.into(), constraints: constraints.into() });
            self.asms.insert(self.key.clone(), asm);
            asm
        });
        Callee::Asm(asm, has_effects || constraints.split(|&byte| byte == b',').any(|one| one == b"~{memory}"))
    }

    /// An intrinsic like `original`, with this name and these types.
    pub fn variant(
        &mut self,
        module: &mut Module,
        original: Symbol,
        name: &[u8],
        result: Type,
        params: impl Iterator<Item = Type>,
    ) -> Symbol {
        let signature =
            Signature { result: Param::of(result), params: params.map(Param::of).collect(), ..Signature::default() };
        *self.variants.entry((name.into(), signature)).or_insert_with_key(|(name, signature)| {
            let declared = module.prototype(original).cloned().unwrap_or_default();
            let kind = SymbolKind::Function(Prototype { signature: signature.clone(), ..declared });
            module.symbols.push(SymbolData { name: name.clone(), kind, ..module.symbols[original].clone() })
        })
    }
}

impl Body {
    pub fn call(
        &mut self,
        module: &mut Module,
        callees: &mut Callees,
        callee: Callee,
        call: Call<'_>,
    ) -> Result<Value> {
        let Call { convention, flags, mut traits, result, args, params, fixed, variadic } = call;
        if params.len() < fixed || params.len() > fixed && !variadic {
            return Err(self.fault(format!("the call has {} arguments, but its type has {fixed}", params.len())));
        }
        let address = match callee {
            Callee::Value(address) => address,
            Callee::Intrinsic(symbol) => {
                let call = IntrinsicCall { result: result.ty, flags, args, params };
                return match callees.meanings[symbol] {
                    Meaning::Generic(generic) => self.intrinsic(module, generic, call),
                    Meaning::Outdated(upgrade) => self.upgrade(module, callees, symbol, upgrade, call),
                    Meaning::Vendor => self.vendor_intrinsic(module, callees, symbol, call),
                };
            }
            Callee::Asm(asm, has_effects) => {
                let mut effects = if has_effects { Flags::READS | Flags::WRITES } else { traits.memory_effects() };
                effects.set(Flags::CONVERGENT, traits.contains(FunctionTraits::CONVERGENT));
                return Ok(self.flagged(Op::Asm(asm), result.ty, effects, args));
            }
        };
        if let Op::Symbol(symbol) = self.f[address].op
            && let Some(prototype) = module.prototype(symbol)
        {
            traits |= prototype.attributes.traits;
        }
        crate::symbols::check_objects(&result, params, self.origin.offset)?;
        let id = module.calls.push(Signature { convention, result, params: params[..fixed].into(), variadic });
        let mut operands: SmallVec<[Value; 16]> = [address].iter().chain(args).copied().collect();
        // A variadic argument has no attributes, so an object is passed as its contents, padding included.
        for (operand, param) in operands[1..].iter_mut().zip(params).skip(fixed) {
            if let Some(object) = param.by_value() {
                let unit = module.types.align(object).min(16);
                let (element, count) = (Type::int(8 * unit as u32), module.types.size(object) / unit);
                let bytes = module.types.literal(Members::Array { element, count });
                *operand = self.emit(Op::Load(Access::aligned(param.align.unwrap_or_default())), bytes, &[*operand]);
            }
        }
        Ok(self.flagged(Op::Call(id), result.ty, flags | effects_of(traits), &operands))
    }

    /// Calls an intrinsic that is not generic. As in LLVM, the call's types pick the overload, whatever the name says.
    pub fn vendor_intrinsic(
        &mut self,
        module: &mut Module,
        callees: &mut Callees,
        mut symbol: Symbol,
        call: IntrinsicCall<'_>,
    ) -> Result<Value> {
        let declared = module.prototype(symbol).ok_or_else(|| self.fault("this is not a function"))?;
        let flags = call.flags | effects_of(declared.attributes.traits);
        let types = || call.params.iter().map(|param| param.ty);
        let Signature { result, params, .. } = &declared.signature;
        if result.ty != call.result || !params.iter().map(|param| param.ty).eq(types()) {
            let name = module.symbols[symbol].name.clone();
            symbol = callees.variant(module, symbol, &name, call.result, types());
        }
        Ok(self.flagged(Op::Intrinsic(symbol), call.result, flags, call.args))
    }
}

/// A call that might not return has to stay, even if it touches no memory.
fn effects_of(traits: FunctionTraits) -> Flags {
    let mut effects = traits.memory_effects();
    effects.set(Flags::CONVERGENT, traits.contains(FunctionTraits::CONVERGENT));
    if traits.contains(FunctionTraits::WILL_RETURN) { effects } else { effects | Flags::WRITES }
}
