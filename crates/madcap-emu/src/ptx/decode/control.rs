//! Branches, calls and the ways to end.

use super::{Decoder, Result, malformed};
use crate::fault::Fault;
use crate::ptx::program::{Call, Destination, Operation, Passed, Source};
use crate::ptx::syntax::{Found, Literal, Meaning, Operand, Storage};
use crate::ptx::types::Type;

impl<'m, 'a> Decoder<'m, 'a> {
    pub(super) fn control(&mut self, name: &str) -> Result {
        self.ignore(&["uni", "idx"]);
        let operation = match name {
            "bra" => {
                let label = self.name()?;
                Operation::Branch(self.label(label)?)
            }
            "brx" => {
                let (index, table) = (self.source(Type::B32)?, self.name()?);
                let Some(Found::Named(Meaning::BranchTargets(labels))) = self.context.module.look_up(self.scope, table)
                else {
                    return malformed(format!("'{table}' is not a list of branch targets"));
                };
                Operation::Switch(index, labels.iter().map(|label| self.label(label)).collect::<Result<_>>()?)
            }
            "call" => Operation::Call(self.call()?),
            "ret" => Operation::Return,
            "exit" => Operation::Exit,
            "nanosleep" => {
                let ty = self.scalar_type()?;
                self.source(ty)?;
                Operation::Yield
            }
            _ => Operation::Fail(Fault::new("the kernel trapped")),
        };
        self.emit(operation);
        Ok(())
    }

    fn name(&mut self) -> Result<&'a str> {
        if let Operand::Name(name) = self.operand()? { Ok(name) } else { malformed("expected a name") }
    }

    fn label(&self, name: &str) -> Result<usize> {
        match self.context.module.look_up(self.scope, name) {
            Some(Found::Named(Meaning::Label(instruction))) => Ok(*instruction),
            _ => malformed(format!("'{name}' is not a label")),
        }
    }

    fn list(&mut self) -> &'m [Operand<'a>] {
        let [Operand::List(list), rest @ ..] = self.operands else { return &[] };
        self.operands = rest;
        list
    }

    fn call(&mut self) -> Result<Call> {
        let (results, callee, arguments) = (self.list(), self.name()?, self.list());
        // What is left is a prototype or a list of targets. The callee itself is checked when it is called.
        self.operands.split_off_first();
        Ok(Call {
            callee: self.value_of(callee)?,
            arguments: arguments.iter().map(|argument| self.argument(argument)).collect::<Result<_>>()?,
            results: results.iter().map(|result| self.passed_variable(result)).collect::<Result<_>>()?,
        })
    }

    fn argument(&mut self, argument: &Operand<'_>) -> Result<Passed<Source>> {
        let Operand::Literal(literal) = argument else { return Ok(self.passed_variable(argument)?.readable()) };
        let ty = Type::bits(if matches!(literal, Literal::Single(_)) { 32 } else { 64 });
        Ok(Passed { size: None, pieces: vec![self.constant(literal.bits(ty))] })
    }

    fn passed_variable(&mut self, operand: &Operand<'_>) -> Result<Passed<Destination>> {
        let named = if let Operand::Name(name) = operand { self.variable(name) } else { None };
        match named.filter(|named| matches!(named.variable.storage, Storage::Parameter | Storage::Register)) {
            Some(named) => self.passed(named),
            None => malformed("a call passes registers, constants and '.param' variables"),
        }
    }
}
