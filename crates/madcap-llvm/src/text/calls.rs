//! Calls: to functions, to intrinsics and to inline assembly.

use smallvec::SmallVec;

use super::attributes::AttributeList;
use super::function::BodyParser;
use super::*;
use crate::call::{Call, Callee};

#[derive(Default)]
struct Arguments {
    values: SmallVec<[Value; 16]>,
    params: SmallVec<[Param; 16]>,
}

impl<'a> BodyParser<'_, 'a> {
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

        let Arguments { values, params } = &arguments;
        let (fixed, variadic) = arity.map_or((params.len(), false), |arity| (arity.fixed, arity.variadic));
        let traits = self.traits_of(&list);
        let call = Call { convention, flags, traits, result, args: values, params, fixed, variadic };
        let Parser { module, callees, .. } = &mut *self.parser;
        self.body.call(module, callees, callee, call)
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
        let Parser { asms, callees, module, .. } = &mut *self.parser;
        let decode = || callees.asm(module, &text.unescaped(), &constraints.unescaped(), has_effects);
        Ok(*asms.entry(([text.text, constraints.text], has_effects)).or_insert_with(decode))
    }

    /// An intrinsic needs no declaration.
    fn intrinsic_callee(&mut self) -> Callee {
        let (token, known) = (self.lexer.token, self.module.symbols.len());
        let item = self.symbol();
        if self.module.symbols.len() > known {
            self.symbols.insert(token.name(), Mention { item, pending: None });
            self.parser.callees.declare(item, token.text);
        }
        Callee::Intrinsic(item)
    }

    fn arguments(&mut self, arguments: &mut Arguments) -> Result<()> {
        self.expect(b'(')?;
        while !self.eat(b')') {
            let separator = if arguments.values.is_empty() { &b""[..] } else { b", " };
            if self.plain_arguments(self.lexer.here().strip_prefix(separator), arguments) {
                continue;
            }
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

    /// Takes a run of arguments without attributes, and gives whether there was one.
    fn plain_arguments(&mut self, mut next: Option<&'a [u8]>, arguments: &mut Arguments) -> bool {
        let mut end = None;
        while let Some((value, rest)) = next.and_then(|text| self.plain_operand(text)) {
            arguments.values.push(value);
            arguments.params.push(Param::of(self.body.ty(value)));
            (end, next) = (Some(rest), rest.strip_prefix(b", "));
        }
        end.inspect(|rest| self.lexer.resume(rest)).is_some()
    }

    fn metadata_argument(&mut self) -> Result<Value> {
        let operand = self.metadata_operand()?;
        Ok(self.parser.metadata.argument(&mut self.parser.module, &mut self.body.f, operand))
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
