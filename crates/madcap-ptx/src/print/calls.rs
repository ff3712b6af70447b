//! Moving values in and out of the parameter space: on entry, on return, and around a call.

use super::heading::{Declaration, ParamList};
use super::text::Address;
use super::*;
use crate::abi::{self, Piece};

impl<'a> Printer<'a> {
    pub(super) fn incoming_parameters(&mut self) {
        for value in self.registers.params.clone() {
            if let Inst { op: Op::Param(index), ty, .. } = self.e[value] {
                let slot = Address(Operand::Param(self.name, index), 0);
                statement!(self; "ld.param", self.suffix(ty, 'b'), " ", self.result(value), ", ", slot);
            }
        }
    }

    fn store_pieces(&mut self, slot: impl text::Print + Copy, pieces: &[Piece], operands: &[Operand<'a>]) {
        for (piece, &operand) in pieces.iter().zip(operands) {
            statement!(self; "st.param", self.suffix(piece.ty, 'b'), " ", Address(slot, piece.offset as i64), ", ", operand);
        }
    }

    pub(super) fn store_result(&mut self, values: &[Value]) {
        let operands: Operands<'a> = values.iter().map(|&value| self.untyped(value)).collect();
        self.store_pieces("func_retval0", &abi::pieces(self.e.types(), &self.cx.prototype.signature.result), &operands);
    }

    pub(super) fn call(&mut self, value: Value, indirect: Option<CallId>) {
        let (e, types) = (self.e, self.e.types());
        let Some((&callee, pieces)) = e.f.args(value).split_first() else { return };
        let (signature, target) = match (indirect, e[callee].op) {
            (Some(call), _) => (&e.module.calls[call], self.register(callee)),
            (None, Op::Symbol(symbol)) if let Some(prototype) = e.module.prototype(symbol) => {
                (&prototype.signature, self.bits(callee))
            }
            _ => return,
        };
        let operands: Operands<'a> = pieces.iter().map(|&piece| self.untyped(piece)).collect();
        let mut remaining = &operands[..];
        put!(self.out; "\t{\n");
        for (index, param) in signature.params.iter().enumerate() {
            statement!(self; Declaration::new(types, param, ("param", index)));
        }
        let result = Some(&signature.result).filter(|result| result.ty != Type::VOID);
        if let Some(result) = result {
            statement!(self; Declaration::new(types, result, "retval0"));
        }
        for (index, param) in signature.params.iter().enumerate() {
            let pieces = abi::pieces(types, param);
            self.store_pieces(("param", index), &pieces, remaining.split_off(..pieces.len()).unwrap_or_default());
        }
        self.serial += 1;
        let prototype = indirect.map(|_| ("prototype_", self.serial));
        if let Some(prototype) = prototype {
            let result = result.map(|result| ("(", (Declaration::new(types, result, "_"), ") ")));
            let params = ParamList(signature.params.iter().map(|param| Declaration::new(types, param, "_")));
            statement!(self; prototype, ": .callprototype ", result, "_ ", params);
        }
        // Threads that reach a call through a pointer may each have another.
        let opcode = if indirect.is_some() { "call " } else { "call.uni " };
        let arguments = List((0..signature.params.len()).map(|index| ("param", index)));
        statement!(self; opcode, result.map(|_| "(retval0), "), target, ", (", arguments, ")", prototype.map(|name| (", ", name)));
        for (piece, index) in abi::pieces(types, &signature.result).into_iter().zip(0..) {
            let register = self.numbered(self.registers.own(value) + index, Class::of(types, piece.ty));
            let suffix = self.suffix(piece.ty, if piece.ty == Type::I8 { 'u' } else { 'b' });
            statement!(self; "ld.param", suffix, " ", register, ", ", Address("retval0", piece.offset as i64));
        }
        put!(self.out; "\t}\n");
    }
}
