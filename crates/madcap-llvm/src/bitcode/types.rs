//! The table of types, each made when it is first needed.

use madcap_ir::*;
use rustc_hash::FxHashMap;

use super::Reader;
use super::index::Shelf;
use super::stream::{Block, Operands, damaged, string_of};
use crate::Result;

/// The number that stands for the type with which a block of constants starts.
pub const IMPLIED_I32: u64 = u64::MAX;

mod code {
    pub const COUNT: u32 = 1;
    pub const VOID: u32 = 2;
    pub const FLOAT: u32 = 3;
    pub const DOUBLE: u32 = 4;
    pub const LABEL: u32 = 5;
    pub const UNKNOWN_STRUCT: u32 = 6;
    pub const INTEGER: u32 = 7;
    pub const TYPED_POINTER: u32 = 8;
    pub const HALF: u32 = 10;
    pub const ARRAY: u32 = 11;
    pub const VECTOR: u32 = 12;
    pub const FP80: u32 = 13;
    pub const PAIR_OF_DOUBLES: u32 = 15;
    pub const METADATA: u32 = 16;
    pub const STRUCT: u32 = 18;
    pub const NAME: u32 = 19;
    pub const NAMED_STRUCT: u32 = 20;
    pub const FUNCTION: u32 = 21;
    pub const TOKEN: u32 = 22;
    pub const BFLOAT: u32 = 23;
    pub const POINTER: u32 = 25;
    pub const TARGET: u32 = 26;
    pub const BYTE: u32 = 27;
}

pub fn add_all(types: &mut Shelf, names: &mut FxHashMap<u64, String>, block: Block<'_>) -> Result<()> {
    block.for_each(|record| {
        match record.code as u32 {
            code::COUNT => {}
            code::NAME => drop(names.insert(types.len() as u64, string_of(&record.operands))),
            _ => types.push(record.code, record.offset, record.operands.iter().copied()),
        }
        Ok(())
    })
}

/// The numbers of the types in a function's type.
pub struct FunctionType<'a> {
    pub result: u64,
    pub params: &'a [u64],
    pub variadic: bool,
}

impl<'a> Reader<'a> {
    fn type_record(&self, number: u64) -> Result<(u32, Operands<'a>)> {
        self.index.types.get(number).ok_or_else(|| damaged(self.offset, "a type is not defined"))
    }

    #[inline]
    pub(super) fn ty(&mut self, number: u64) -> Result<Type> {
        match self.types.get(number as usize) {
            Some(&Some(ty)) => Ok(ty),
            _ if number == IMPLIED_I32 => Ok(Type::I32),
            _ => {
                let ty = self.nested(|reader| reader.make_type(number))?;
                Ok(*self.types[number as usize].insert(ty))
            }
        }
    }

    /// The type of something that exists, which rules out `void`.
    #[inline]
    pub(super) fn value_type(&mut self, number: u64) -> Result<Type> {
        Some(self.ty(number)?).filter(|&ty| ty != Type::VOID).ok_or_else(|| self.fault("'void' cannot stand here"))
    }

    pub(super) fn is_metadata(&self, number: u64) -> bool {
        matches!(self.index.types.get(number), Some((code::METADATA, _)))
    }

    /// What a typed pointer points at.
    pub(super) fn pointee(&self, number: u64) -> Option<u64> {
        self.index.types.get(number).filter(|(code, _)| *code == code::TYPED_POINTER)?.1.optional()
    }

    pub(super) fn function_type(&self, number: u64) -> Result<FunctionType<'a>> {
        match self.type_record(self.pointee(number).unwrap_or(number))? {
            (code::FUNCTION, Operands { rest: [variadic, result, params @ ..], .. }) => {
                Ok(FunctionType { result: *result, params, variadic: *variadic != 0 })
            }
            _ => Err(damaged(self.offset, "a function has another type")),
        }
    }

    pub(super) fn bounded(&self, number: u64, most: u32, what: &str) -> Result<u32> {
        let number = u32::try_from(number).ok().filter(|&number| number <= most);
        number.ok_or_else(|| self.fault(format!("{what} is over the limit of {most}")))
    }

    pub(super) fn space(&self, number: u64) -> Result<u32> {
        self.bounded(number, Type::MAX_SPACE, "an address space")
    }

    fn make_type(&mut self, number: u64) -> Result<Type> {
        let (code, operands) = self.type_record(number)?;
        Ok(match (code, operands.rest) {
            (code::VOID, _) => Type::VOID,
            (code::HALF, _) => Type::F16,
            (code::BFLOAT, _) => Type::BF16,
            (code::FLOAT, _) => Type::F32,
            (code::DOUBLE, _) => Type::F64,
            (code::FP80..=code::PAIR_OF_DOUBLES, _) => Type::F128,
            (code::LABEL | code::METADATA | code::TOKEN | code::TARGET, _) => Type::OPAQUE,
            (code::INTEGER | code::BYTE, &[bits @ 1..=u64::MAX]) => {
                Type::int(self.bounded(bits, Type::MAX_INT_BITS, "an integer's width")?)
            }
            (code::TYPED_POINTER, [_]) => Type::pointer(0),
            (code::TYPED_POINTER, &[_, space]) | (code::POINTER, &[space]) => Type::pointer(self.space(space)?),
            (code::VECTOR, [_, _, 1..=u64::MAX]) => return Err(self.fault("GPUs have no scalable vectors")),
            (code::VECTOR, &[lanes, lane, ..]) => {
                let lanes = self.bounded(lanes, Type::MAX_LANES, "a vector's length")?;
                crate::constant::vector_type(self.ty(lane)?, lanes, self.offset)?
            }
            (code::ARRAY, &[count, element]) => {
                let element = self.value_type(element)?;
                self.module.types.literal(Members::Array { element, count })
            }
            (code::STRUCT | code::NAMED_STRUCT | code::UNKNOWN_STRUCT, &[packed, ref fields @ ..]) => {
                let fields = fields.iter().map(|&field| self.value_type(field)).collect::<Result<_>>()?;
                let (members, types) = (Members::Struct { fields, packed: packed != 0 }, &mut self.module.types);
                if code == code::STRUCT {
                    return Ok(types.literal(members));
                }
                let ty = types.named(self.index.type_names.get(&number).cloned().unwrap_or_else(|| number.to_string()));
                types.define(ty, if code == code::NAMED_STRUCT { members } else { Members::Unknown });
                ty
            }
            _ => return Err(self.fault(format!("a type of kind {code} cannot stand here"))),
        })
    }
}
