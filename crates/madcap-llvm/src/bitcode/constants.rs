//! Constants. They refer to one another in any order, so each is built where it is used.

use madcap_ir::*;
use smallvec::SmallVec;

use super::Reader;
use super::stream::{Operands, bytes_of, damaged, signed};
use crate::Result;
use crate::call::Callee;
use crate::constant::{Constant, Expression, Form};

mod code {
    pub const NULL: u32 = 2;
    pub const UNDEF: u32 = 3;
    pub const INTEGER: u32 = 4;
    pub const WIDE_INTEGER: u32 = 5;
    pub const FLOAT: u32 = 6;
    pub const AGGREGATE: u32 = 7;
    pub const STRING: u32 = 8;
    pub const TERMINATED_STRING: u32 = 9;
    pub const BINARY: u32 = 10;
    pub const CAST: u32 = 11;
    pub const OLD_ELEMENT: u32 = 12;
    pub const SELECT: u32 = 13;
    pub const EXTRACT_LANE: u32 = 14;
    pub const INSERT_LANE: u32 = 15;
    pub const SHUFFLE: u32 = 16;
    pub const COMPARE: u32 = 17;
    pub const RESIZING_SHUFFLE: u32 = 19;
    pub const OLD_ELEMENT_IN_BOUNDS: u32 = 20;
    pub const BLOCK_ADDRESS: u32 = 21;
    pub const DATA: u32 = 22;
    pub const OLD_ELEMENT_IN_RANGE: u32 = 24;
    pub const NEGATE: u32 = 25;
    pub const POISON: u32 = 26;
    pub const LOCAL_EQUIVALENT: u32 = 27;
    pub const NO_CFI: u32 = 29;
    pub const ASSEMBLY: u32 = 30;
    pub const UNTYPED_ASSEMBLY: [u32; 3] = [18, 23, 28];
    pub const ELEMENT_IN_RANGE: u32 = 31;
    pub const ELEMENT: u32 = 32;
}

pub fn binary_op(code: u64, ty: Type) -> Option<Op> {
    use Op::*;
    match code {
        _ if !ty.is_float() => {
            [Add, Sub, Mul, UDiv, SDiv, URem, SRem, Shl, LShr, AShr, And, Or, Xor].get(code as usize).copied()
        }
        0..=2 => Some([FAdd, FSub, FMul][code as usize]),
        4 => Some(FDiv),
        6 => Some(FRem),
        _ => None,
    }
}

pub fn cast_op(code: u64) -> Option<Op> {
    use Op::*;
    const CASTS: [Op; 14] = [
        Trunc, ZExt, SExt, FpToUi, FpToSi, UiToFp, SiToFp, FpTrunc, FpExt, PtrToInt, IntToPtr, Bitcast, SpaceCast,
        PtrToInt,
    ];
    CASTS.get(code as usize).copied()
}

pub fn compare_op(code: u64) -> Option<Op> {
    use IntCond::*;
    match code.checked_sub(32) {
        Some(code) => [Eq, Ne, Ugt, Uge, Ult, Ule, Sgt, Sge, Slt, Sle].get(code as usize).map(|&cond| Op::ICmp(cond)),
        None => FloatCond::ALL.get(code as usize).map(|&cond| Op::FCmp(cond)),
    }
}

impl Reader<'_> {
    /// How many values come before a function's own.
    pub(super) fn module_values(&self) -> u64 {
        (self.index.globals.len() + self.index.constants.len()) as u64
    }

    /// The record of a constant of the module or of the current function. Its type comes first.
    fn constant_record(&self, number: u64) -> Option<(u32, Operands<'_>)> {
        let of_module = self.index.constants.get(number.checked_sub(self.index.globals.len() as u64)?);
        of_module.or_else(|| self.local_constants.get(number.checked_sub(self.first_local_constant)?))
    }

    pub(super) fn constant(&mut self, number: u64) -> Result<Constant> {
        let offset = self.offset;
        if number < self.index.globals.len() as u64 {
            let symbol = self.symbol(number)?;
            return Ok(Constant {
                ty: Type::pointer(self.module.symbols[symbol].space),
                offset,
                form: Form::Symbol(symbol),
            });
        }
        let (code, mut operands) =
            self.constant_record(number).ok_or_else(|| damaged(offset, "a constant is not defined"))?;
        let (ty, operands) = (operands.take()?, SmallVec::<[u64; 8]>::from_slice(operands.rest));
        self.spend(operands.len() as u64 + 1)?;
        let ty = self.value_type(ty)?;
        let form = self.nested(|reader| reader.constant_form(code, ty, Operands { rest: &operands, offset }))?;
        Ok(Constant { ty, offset, form: form.ok_or_else(|| damaged(offset, "a constant does not suit its type"))? })
    }

    /// A constant that is used many times is built as often, so a small file could ask for any amount.
    pub(super) fn spend(&mut self, parts: u64) -> Result<()> {
        let left = self.constant_budget.checked_sub(parts);
        self.constant_budget =
            left.ok_or_else(|| self.fault("the constants expand past the limit for a file of this size"))?;
        Ok(())
    }

    fn constants(&mut self, numbers: &[u64]) -> Result<Vec<Constant>> {
        numbers.iter().map(|&number| self.constant(number)).collect()
    }

    fn constant_form(&mut self, code: u32, ty: Type, operands: Operands<'_>) -> Result<Option<Form>> {
        let offset = self.offset;
        // A number whose type is a vector fills every lane.
        let number = |form| match ty.is_vector() {
            true => Some(Form::of_splat(Constant { ty: ty.lane(), offset, form })),
            false => Some(form),
        };
        Ok(match (code, operands.rest) {
            (code::NULL, _) => Some(Form::Bits(0)),
            (code::UNDEF | code::POISON, _) => Some(Form::Undef),
            (code::INTEGER, &[bits]) if ty.is_int() => Some(Form::Bits(signed(bits) & ty.mask())),
            (code::FLOAT, &[bits]) if ty.is_float() => Some(Form::Bits(bits & ty.mask())),
            (code::WIDE_INTEGER, limbs) if ty.is_int() => {
                number(Form::of_limbs(ty, limbs.iter().copied().map(signed).collect()))
            }
            (code::FLOAT, limbs) if ty.is_float() => number(Form::of_limbs(ty, limbs.into())),
            (code::AGGREGATE, members) => {
                let members = self.constants(members)?;
                Form::of_members(&self.module.types, ty, members)
            }
            (code::STRING | code::TERMINATED_STRING, text) => {
                let bytes: Box<[u8]> = bytes_of(text).chain((code == code::TERMINATED_STRING).then_some(0)).collect();
                Form::of_bytes(&self.module.types, ty, bytes)
            }
            (code::DATA, numbers) => {
                let element =
                    self.module.types.member(ty, 0).filter(|ty| !ty.is_vector() && (ty.is_int() || ty.is_float()));
                let Some(element) = element else { return Ok(None) };
                let member = |bits: &u64| Constant { ty: element, offset, form: Form::Bits(bits & element.mask()) };
                Form::of_members(&self.module.types, ty, numbers.iter().map(member).collect())
            }
            (code::LOCAL_EQUIVALENT | code::NO_CFI, &[_, function]) => {
                Some(self.constant(function)?).filter(|function| function.ty == ty).map(|function| function.form)
            }
            (code::BLOCK_ADDRESS, _) => return Err(self.fault("GPUs have no 'blockaddress'")),
            _ => self.expression(code, ty, operands)?,
        })
    }

    fn expression(&mut self, code: u32, ty: Type, mut operands: Operands<'_>) -> Result<Option<Form>> {
        let plain = |op: Option<Op>, numbers: &[u64]| (op.map(Expression::Plain), numbers.to_vec());
        let (expression, numbers) = match (code, operands.rest) {
            (code::CAST, &[op, _, operand]) => {
                let operand = self.constant(operand)?;
                return Ok(cast_op(op).map(|op| Form::of_cast(op, operand, ty)));
            }
            (code::BINARY, &[op, a, b, ..]) => plain(binary_op(op, ty), &[a, b]),
            (code::NEGATE, &[_, a, ..]) => plain(Some(Op::FNeg), &[a]),
            (code::COMPARE, &[_, a, b, op]) => plain(compare_op(op), &[a, b]),
            (code::SELECT, &[a, b, c]) => plain(Some(Op::Select), &[a, b, c]),
            (code::EXTRACT_LANE, &[_, vector, _, index]) => plain(Some(Op::ExtractAt), &[vector, index]),
            (code::INSERT_LANE, &[vector, lane, _, index]) => plain(Some(Op::InsertAt), &[vector, lane, index]),
            (code::SHUFFLE, &[a, b, mask]) | (code::RESIZING_SHUFFLE, &[_, a, b, mask]) => {
                (Some(Expression::Shuffle), vec![a, b, mask])
            }
            (
                code::OLD_ELEMENT
                | code::OLD_ELEMENT_IN_BOUNDS
                | code::OLD_ELEMENT_IN_RANGE
                | code::ELEMENT_IN_RANGE
                | code::ELEMENT,
                _,
            ) => {
                let source = self.ty(operands.take()?)?;
                if code >= code::OLD_ELEMENT_IN_RANGE {
                    operands.take()?;
                }
                if code == code::ELEMENT_IN_RANGE {
                    operands.take().and_then(|width| operands.skip_range(width))?;
                }
                let numbers: Vec<_> = operands.rest.chunks_exact(2).map(|typed| typed[1]).collect();
                (Some(Expression::Element(source)).filter(|_| !numbers.is_empty()), numbers)
            }
            _ => return Err(self.fault(format!("a constant of kind {code} is not supported here"))),
        };
        let operands = self.constants(&numbers)?;
        Ok(expression.map(|expression| Form::Expression(expression, operands.into())))
    }

    /// The inline assembly that a value is, if it is any.
    pub(super) fn assembly(&mut self, number: u64) -> Result<Option<Callee>> {
        let is_assembly = |(code, _): &(u32, _)| *code == code::ASSEMBLY || code::UNTYPED_ASSEMBLY.contains(code);
        let Some((code, mut operands)) = self.constant_record(number).filter(is_assembly) else { return Ok(None) };
        operands.several(if code == code::ASSEMBLY { 2 } else { 1 })?;
        let has_effects = operands.take()? & 1 != 0;
        let mut string = || {
            operands.take().and_then(|length| operands.several(length)).map(|text| bytes_of(text).collect::<Vec<_>>())
        };
        let (text, constraints) = (string()?, string()?);
        self.spend((text.len() + constraints.len()) as u64 / 64)?;
        Ok(Some(self.callees.asm(&mut self.module, &text, &constraints, has_effects)))
    }
}
