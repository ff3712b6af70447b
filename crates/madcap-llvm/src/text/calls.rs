//! Calls: to functions, to intrinsics and to inline assembly.

use smallvec::SmallVec;

use super::attributes::AttributeList;
use super::function::BodyParser;
use super::metadata::Operand;
use super::*;
use crate::intrinsics::IntrinsicCall;

#[derive(Clone, Copy)]
enum Callee {
    Value(Value),
    Intrinsic(Symbol),
    /// With whether it has effects that its operands do not show.
    Asm(AsmId, bool),
}

#[derive(Default)]
struct Arguments {
    values: SmallVec<[Value; 16]>,
    params: SmallVec<[Param; 16]>,
}

impl BodyParser<'_, '_> {
    pub(super) fn call(&mut self) -> Result<Value> {
        let (flags, convention) = (self.flags(Flags::FAST), self.convention()?);
        let mut result = Param::default();
        self.param_attributes(&mut result)?;
        let space = self.address_space()?.unwrap_or(0);
        let arity;
        (result.ty, arity) = self.type_or_function_type()?;
        let callee = self.callee(space)?;
        let mut arguments = Arguments::default();
        self.arguments(&mut arguments)?;
        let mut list = AttributeList::default();
        self.function_attributes(&mut list)?;
        self.operand_bundles()?;

        let Arguments { values, params } = &mut arguments;
        let (fixed, variadic) = arity.map_or((params.len(), false), |arity| (arity.fixed, arity.variadic));
        if params.len() < fixed || params.len() > fixed && !variadic {
            return Err(self.body.fault(format!("the call has {} arguments, but its type has {fixed}", params.len())));
        }
        let mut traits = self.traits_of(&list);
        let address = match callee {
            Callee::Value(address) => address,
            Callee::Intrinsic(symbol) => {
                let call = IntrinsicCall { result: result.ty, flags, args: values, params };
                return match self.generics[symbol] {
                    Some(generic) => self.body.intrinsic(&mut self.parser.module, generic, call),
                    None => self.vendor_intrinsic(symbol, call),
                };
            }
            Callee::Asm(asm, has_effects) => {
                let mut effects = if has_effects { Flags::READS | Flags::WRITES } else { traits.memory_effects() };
                effects.set(Flags::CONVERGENT, traits.contains(FunctionTraits::CONVERGENT));
                return Ok(self.body.flagged(Op::Asm(asm), result.ty, effects, values));
            }
        };
        if let Op::Symbol(symbol) = self.body.f[address].op
            && let Some(prototype) = self.module.prototype(symbol)
        {
            traits |= prototype.attributes.traits;
        }
        if params[fixed..].iter().any(|param| param.pointee.is_some()) {
            return Err(self.body.fault("'byval' is not supported on a variadic argument"));
        }
        let call = self.module.calls.push(Signature { convention, result, params: params[..fixed].into(), variadic });
        values.insert(0, address);
        Ok(self.body.flagged(Op::Call(call), result.ty, flags | effects_of(traits), values))
    }

    fn callee(&mut self, space: u32) -> Result<Callee> {
        if self.kind() == Tok::Global && self.lexer.token.text.starts_with(b"llvm.") {
            return Ok(self.intrinsic_callee());
        }
        if !self.eat_word("asm") {
            return self.value(Type::pointer(space)).map(Callee::Value);
        }
        let has_effects = self.eat_word("sideeffect");
        while ["alignstack", "inteldialect", "unwind"].iter().any(|word| self.eat_word(word)) {}
        let text = self.string()?;
        self.expect(b',')?;
        let constraints = self.string()?;
        let Parser { asms, module, .. } = &mut *self.parser;
        let asm = *asms.entry((text.text, constraints.text)).or_insert_with(|| {
            module.asms.push(InlineAsm { text: text.unescaped().into(), constraints: constraints.unescaped().into() })
        });
        Ok(Callee::Asm(asm, has_effects || memchr::memmem::find(constraints.text, b"~{memory}").is_some()))
    }

    /// An intrinsic needs no declaration.
    fn intrinsic_callee(&mut self) -> Callee {
        let (token, known) = (self.lexer.token, self.module.symbols.len());
        let item = self.symbol();
        if self.module.symbols.len() > known {
            self.symbols.insert(token.name(), Mention { item, pending: None });
            self.parser.generics[item] = Generic::named(token.text);
        }
        Callee::Intrinsic(item)
    }

    /// Calls an intrinsic that is not generic. As in LLVM, the call's types pick the overload, whatever the name says.
    fn vendor_intrinsic(&mut self, named: Symbol, call: IntrinsicCall<'_>) -> Result<Value> {
        let Parser { module, overloads, .. } = &mut *self.parser;
        let declared = module.prototype(named).ok_or_else(|| self.body.fault("this is not a function"))?;
        let flags = call.flags | effects_of(declared.attributes.traits);
        let types = || call.params.iter().map(|param| param.ty);
        let Signature { result, params, .. } = &declared.signature;
        let mut symbol = named;
        if result.ty != call.result || !params.iter().map(|param| param.ty).eq(types()) {
            let (result, params) = (Param::of(call.result), types().map(Param::of).collect());
            let signature = Signature { result, params, ..Signature::default() };
            let prototype = Prototype { signature: signature.clone(), ..declared.clone() };
            symbol = *overloads.entry((named, signature)).or_insert_with(|| {
                let kind = SymbolKind::Function(prototype);
                module.symbols.push(SymbolData { kind, ..module.symbols[named].clone() })
            });
        }
        Ok(self.body.flagged(Op::Intrinsic(symbol), call.result, flags, call.args))
    }

    fn arguments(&mut self, arguments: &mut Arguments) -> Result<()> {
        self.expect(b'(')?;
        while !self.eat(b')') {
            if !arguments.values.is_empty() {
                self.expect(b',')?;
            }
            let is_metadata = self.word() == b"metadata";
            let mut param = Param::of(self.value_type()?);
            self.param_attributes(&mut param)?;
            let value = match is_metadata {
                true => self.metadata_argument()?,
                false => self.value(param.ty)?,
            };
            arguments.values.push(value);
            arguments.params.push(param);
        }
        Ok(())
    }

    /// Only a string, or a tuple of one, has a meaning.
    fn metadata_argument(&mut self) -> Result<Value> {
        let operand = self.metadata_operand()?;
        let ((&[Operand::String(text)], _) | (_, Operand::String(text))) = (self.metadata.tuple(operand), operand)
        else {
            return Ok(self.body.f.undef(Type::OPAQUE));
        };
        self.module.strings.push(text.unescaped().into());
        Ok(self.body.f.leaf(Op::constant(self.parser.module.strings.len() as u64 - 1), Type::OPAQUE))
    }

    fn operand_bundles(&mut self) -> Result<()> {
        let mut more = self.eat(b'[');
        while more {
            self.string()?;
            self.arguments(&mut Arguments::default())?;
            more = self.eat(b',');
            if !more {
                self.expect(b']')?;
            }
        }
        Ok(())
    }
}

/// A call that might not return has to stay, even if it touches no memory.
fn effects_of(traits: FunctionTraits) -> Flags {
    let mut effects = traits.memory_effects();
    effects.set(Flags::CONVERGENT, traits.contains(FunctionTraits::CONVERGENT));
    if traits.contains(FunctionTraits::WILL_RETURN) { effects } else { effects | Flags::WRITES }
}
