//! Names and literals as registers and constants.

use super::{Decoder, Problem, Result, SINK, malformed};
use crate::address_map::function_address;
use crate::bits::low_bits;
use crate::fault::Fault;
use crate::float::{Format, Rounding};
use crate::ptx::program::{Destination, Local, Operation, Passed, Source};
use crate::ptx::syntax::{Found, Literal, Meaning, Operand, Storage, Variable};
use crate::ptx::types::{Class, Type};
use crate::special_register::SpecialRegister;

/// A `.param` variable of a function lives in registers, so it has a limit.
const LARGEST_PARAMETER: u64 = 1 << 16;

/// A variable, and for a register which of a numbered set and which element of a vector.
#[derive(Clone, Copy)]
pub(super) struct Named<'m, 'a> {
    pub variable: &'m Variable<'a>,
    pub index: usize,
    number: u64,
    element: Option<u32>,
}

impl Literal {
    pub fn bits(self, ty: Type) -> u64 {
        let bits = match (self, ty.class) {
            (Self::Integer(value), Class::Predicate) => (value != 0).into(),
            (Self::Integer(value), _) => value as u64,
            (Self::Single(bits), _) if ty.total_width() == 32 => bits.into(),
            (Self::Single(bits), _) => return Self::Double(f32::from_bits(bits).into()).bits(ty),
            (Self::Double(value), Class::Float(format)) => format.encode(value, Rounding::NearestEven),
            (Self::Double(value), _) if ty.width == 32 => Format::F32.encode(value, Rounding::NearestEven),
            (Self::Double(value), _) => value.to_bits(),
        };
        bits & low_bits(ty.total_width())
    }
}

impl<'m, 'a> Decoder<'m, 'a> {
    pub(super) fn operand(&mut self) -> Result<&'m Operand<'a>> {
        self.operands.split_off_first().map_or_else(|| malformed("too few operands"), Ok)
    }

    pub(super) fn immediate(&mut self) -> Result<u64> {
        match self.operand()? {
            Operand::Literal(Literal::Integer(value)) => Ok(*value as u64),
            _ => malformed("expected an integer constant"),
        }
    }

    pub(super) fn source(&mut self, ty: Type) -> Result<Source> {
        let operand = self.operand()?;
        self.source_from(operand, ty)
    }

    pub(super) fn sources<const N: usize>(&mut self, types: [Type; N]) -> Result<[Source; N]> {
        let mut sources = [Source::Constant(0); N];
        for (source, ty) in sources.iter_mut().zip(types) {
            *source = self.source(ty)?;
        }
        Ok(sources)
    }

    pub(super) fn optional_source(&mut self, ty: Type) -> Result<Option<Source>> {
        if self.operands.is_empty() { Ok(None) } else { self.source(ty).map(Some) }
    }

    pub(super) fn destination(&mut self, ty: Type) -> Result<Destination> {
        let operand = self.operand()?;
        self.destination_from(operand, ty)
    }

    /// `d` or `d|p`, where `p` is a predicate.
    pub(super) fn destination_pair(&mut self, ty: Type) -> Result<[Destination; 2]> {
        Ok(match self.operand()? {
            Operand::Pair(pair) => {
                [self.destination_from(&pair[0], ty)?, self.destination_from(&pair[1], Type::PREDICATE)?]
            }
            operand => [self.destination_from(operand, ty)?, SINK],
        })
    }

    pub(super) fn variable(&self, name: &str) -> Option<Named<'m, 'a>> {
        let (name, element) = match name.split_once('.') {
            Some((name, element)) => (name, Some("xyzwrgba".find(element)? as u32 % 4)),
            None => (name, None),
        };
        let (index, number) = match self.context.module.look_up(self.scope, name)? {
            Found::Named(Meaning::Variable(index)) => (*index, 0),
            Found::Numbered(index, number) => (index, number),
            Found::Named(_) => return None,
        };
        let variable = &self.context.module.variables[index];
        let exists = element.is_none_or(|element| u64::from(element) < variable.vector_length);
        exists.then_some(Named { variable, index, number, element })
    }

    pub(super) fn register_named(&self, operand: &Operand<'_>) -> Option<Named<'m, 'a>> {
        match operand {
            Operand::Name(name) => self.variable(name).filter(|named| named.variable.storage == Storage::Register),
            _ => None,
        }
    }

    /// The consecutive registers that hold a register or `.param` variable, or the chosen element of it.
    pub(super) fn storage(&mut self, named: Named<'_, '_>) -> Result<Vec<Destination>> {
        let Variable { name, ty, size, vector_length, storage, .. } = *named.variable;
        let (count, mask) = match storage {
            Storage::Register => (vector_length * u64::from(ty.total_width().div_ceil(64)), low_bits(ty.total_width())),
            _ if size > LARGEST_PARAMETER => return malformed(format!("'{name}' has over {LARGEST_PARAMETER} bytes")),
            _ => (size.div_ceil(8), u64::MAX),
        };
        let next = &mut self.routine.register_count;
        let first = *self.registers.entry((named.index, named.number)).or_insert_with(|| {
            *next += count as usize;
            (*next - count as usize) as u32
        });
        let chosen = named.element.map_or(0..count as u32, |element| element..element + 1);
        Ok(chosen.map(|offset| Destination { register: first + offset, mask }).collect())
    }

    fn register(&mut self, named: Named<'_, '_>, ty: Type, may_be_wider: bool) -> Result<Destination> {
        let (width, wanted) = (named.variable.ty.total_width(), ty.total_width());
        match self.storage(named)?[..] {
            [register] if width == wanted || (may_be_wider && width > wanted && wanted > 1) => Ok(register),
            [_] => malformed(format!("expected a register of {wanted} bits, found one of {width}")),
            _ => malformed("expected a scalar register"),
        }
    }

    pub(super) fn destination_from(&mut self, operand: &Operand<'_>, ty: Type) -> Result<Destination> {
        self.destination_of_width(operand, ty, false)
    }

    /// Loads, stores and conversions accept a register that is wider than their type.
    pub(super) fn destination_of_width(
        &mut self,
        operand: &Operand<'_>,
        ty: Type,
        may_be_wider: bool,
    ) -> Result<Destination> {
        match (operand, self.register_named(operand)) {
            (Operand::Name("_"), _) => Ok(SINK),
            (_, Some(named)) => self.register(named, ty, may_be_wider),
            (Operand::Name(name), _) => malformed(format!("'{name}' is not a declared register")),
            (Operand::Vector(elements), _) if elements.len() == 1 => {
                self.destination_of_width(&elements[0], ty, may_be_wider)
            }
            _ => malformed("expected a register"),
        }
    }

    pub(super) fn source_from(&mut self, operand: &Operand<'_>, ty: Type) -> Result<Source> {
        self.source_of_width(operand, ty, false)
    }

    pub(super) fn source_of_width(&mut self, operand: &Operand<'_>, ty: Type, may_be_wider: bool) -> Result<Source> {
        if let Some(named) = self.register_named(operand) {
            return Ok(Source::Register(self.register(named, ty, may_be_wider)?.register));
        }
        let (name, offset) = match *operand {
            Operand::Literal(literal) => return Ok(self.constant(literal.bits(ty))),
            Operand::Not(name) => {
                let predicate = self.source_from(&Operand::Name(name), Type::PREDICATE)?;
                return Ok(self.derive([predicate], |[predicate]| !predicate & 1));
            }
            Operand::Vector(ref elements) if elements.len() == 1 => {
                return self.source_of_width(&elements[0], ty, may_be_wider);
            }
            Operand::Name(name) => (name, 0),
            Operand::Displaced(name, offset) => (name, offset),
            Operand::Indexed(name, index) => (name, self.element_offset(name, index)),
            _ => return malformed("expected a register or a constant"),
        };
        let (base, mask) = (self.value_of(name)?, low_bits(ty.total_width()));
        Ok(match base {
            Source::Constant(index) => {
                self.constant(self.routine.constants[index as usize][0].wrapping_add_signed(offset) & mask)
            }
            Source::Register(_) => self.derive([base], move |[base]| base.wrapping_add_signed(offset) & mask),
        })
    }

    pub(super) fn element_offset(&self, array: &str, index: i64) -> i64 {
        let size =
            self.variable(array).map_or(0, |named| named.variable.ty.size() as u64 * named.variable.vector_length);
        index.wrapping_mul(size as i64)
    }

    /// The value of a register, or the address of a variable or function.
    pub(super) fn value_of(&mut self, name: &str) -> Result<Source> {
        if let Some(named) = self.variable(name) {
            return match (self.context.addresses[named.index], named.variable.storage) {
                (Some(address), _) => Ok(self.constant(address)),
                (_, Storage::Register) => {
                    Ok(Source::Register(self.register(named, named.variable.ty, false)?.register))
                }
                (_, Storage::Local) => Ok(self.local_address(named, Vec::new())),
                (_, Storage::Parameter) if self.function.parameters.contains(&named.index) => {
                    let pieces = self.passed(named)?.readable().pieces;
                    Ok(self.local_address(named, pieces))
                }
                (_, Storage::Parameter) => malformed(format!("the address of '{name}' cannot be taken")),
                _ => {
                    Err(Problem::Unsupported(Fault::new(format!("use of '{name}', which the module does not define"))))
                }
            };
        }
        if let Some(Found::Named(&Meaning::Function(index))) = self.context.module.look_up(self.scope, name) {
            return Ok(self.constant(function_address(index)));
        }
        const NOT_EMULATED: &[&str] =
            &["%envreg", "%pm", "%total_smem", "%aggr_smem", "%reserved_smem", "%current_graph"];
        match name.strip_prefix('%').and_then(SpecialRegister::named) {
            Some(special) => {
                let (to, guard) = (self.temporary(), self.guard.take());
                self.emit(Operation::ReadSpecial(to, special));
                self.guard = guard;
                Ok(Source::Register(to.register))
            }
            None if NOT_EMULATED.iter().any(|stem| name.starts_with(stem)) => {
                Err(Problem::Unsupported(Fault::not_emulated(name)))
            }
            None => malformed(format!("'{name}' is not declared")),
        }
    }

    fn local_address(&mut self, named: Named<'_, '_>, initial: Vec<Source>) -> Source {
        let address = self.local_addresses.get(&named.index).copied().unwrap_or_else(|| {
            let (address, Variable { name, size, alignment, .. }) = (self.temporary(), named.variable);
            self.routine.locals.push(Local {
                name: (*name).into(),
                size: *size,
                alignment: *alignment,
                address,
                initial,
            });
            self.local_addresses.insert(named.index, address);
            address
        });
        Source::Register(address.register)
    }

    pub(super) fn passed(&mut self, named: Named<'_, '_>) -> Result<Passed<Destination>> {
        Ok(Passed { size: Some(named.variable.size), pieces: self.storage(named)? })
    }

    pub(super) fn signature(&mut self) -> Result {
        let (function, variables) = (self.function, &self.context.module.variables);
        let named = |index: usize| Named { variable: &variables[index], index, number: 0, element: None };
        for &index in function.parameters.iter().filter(|_| !function.is_kernel) {
            let parameter = self.passed(named(index))?;
            self.routine.parameters.push(parameter);
        }
        for &index in &function.results {
            let result = self.passed(named(index))?.readable();
            self.routine.results.push(result);
        }
        Ok(())
    }

    /// The registers behind `{a, b}`, a vector register or a scalar. A 128-bit element takes two.
    pub(super) fn vector_destinations(
        &mut self,
        operand: &Operand<'_>,
        ty: Type,
        length: usize,
    ) -> Result<Vec<Destination>> {
        self.vector(operand, ty, length, |register| register, Self::destination_of_width)
    }

    pub(super) fn vector_sources(&mut self, operand: &Operand<'_>, ty: Type, length: usize) -> Result<Vec<Source>> {
        self.vector(operand, ty, length, |piece| Source::Register(piece.register), Self::source_of_width)
    }

    fn vector<T>(
        &mut self,
        operand: &Operand<'_>,
        ty: Type,
        length: usize,
        wrap: fn(Destination) -> T,
        scalar: fn(&mut Self, &Operand<'_>, Type, bool) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut pieces = Vec::new();
        for element in if let Operand::Vector(elements) = operand { elements } else { std::slice::from_ref(operand) } {
            let whole = self.register_named(element).map(|named| self.storage(named)).transpose()?;
            match whole.filter(|whole| whole.len() > 1) {
                Some(whole) => pieces.extend(whole.into_iter().map(wrap)),
                None if ty.width == 128 && matches!(element, Operand::Name("_")) => pieces.extend([SINK; 2].map(wrap)),
                None if ty.width == 128 && matches!(element, Operand::Literal(_)) => {
                    pieces.push(scalar(self, element, ty, true)?);
                    pieces.push(scalar(self, &Operand::Literal(Literal::Integer(0)), ty, true)?);
                }
                None => pieces.push(scalar(self, element, ty, true)?),
            }
        }
        let is_right = pieces.len() == length * ty.total_width().div_ceil(64) as usize;
        if is_right {
            Ok(pieces)
        } else {
            malformed(format!("expected {length} elements of {} bits", ty.total_width()))
        }
    }
}

impl Passed<Destination> {
    pub(super) fn readable(self) -> Passed<Source> {
        Passed { size: self.size, pieces: self.pieces.iter().map(|piece| Source::Register(piece.register)).collect() }
    }
}
