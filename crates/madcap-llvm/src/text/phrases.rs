//! Short cuts for the commonest phrases, spelled just as LLVM prints them. Matching their bytes is several times
//! quicker than taking their tokens.
//!
//! Each takes the input from some point on, and gives what it found and the input after that. It gives nothing for
//! anything unusual or wrong, which the parser then reads in the ordinary way.

use smallvec::SmallVec;

use super::function::BodyParser;
use super::lexer::{leading_number, name_length};
use super::locals::Local;
use super::*;

type Found<'a, T> = Option<(T, &'a [u8])>;

/// What follows must show that the type's name ends there.
#[inline]
fn scalar(text: &[u8]) -> Found<'_, Type> {
    Some(match text {
        [b'i', b'3', b'2', rest @ ..] => (Type::I32, rest),
        [b'i', b'6', b'4', rest @ ..] => (Type::I64, rest),
        [b'i', b'1', b'6', rest @ ..] => (Type::I16, rest),
        [b'i', b'1', rest @ ..] => (Type::I1, rest),
        [b'i', b'8', rest @ ..] => (Type::I8, rest),
        [b'f', ..] => (Type::F32, text.strip_prefix(b"float")?),
        [b'h', ..] => (Type::F16, text.strip_prefix(b"half")?),
        [b'd', ..] => (Type::F64, text.strip_prefix(b"double")?),
        _ => pointer(text).or_else(|| Some((Type::pointer(0), text.strip_prefix(b"ptr")?)))?,
    })
}

/// `ptr addrspace(1)`
#[inline]
pub fn pointer(text: &[u8]) -> Found<'_, Type> {
    let [space @ b'0'..=b'9', b')', rest @ ..] = text.strip_prefix(b"ptr addrspace(")? else { return None };
    Some((Type::pointer((space - b'0').into()), rest))
}

/// `<4 x float>`
pub fn vector(text: &[u8]) -> Found<'_, Type> {
    let (lanes, rest) = leading_number(text.strip_prefix(b"<")?)?;
    let (lane, rest) = scalar(rest.strip_prefix(b" x ")?).filter(|_| (1..=Type::MAX_LANES).contains(&lanes))?;
    Some((lane.vector(lanes), rest.strip_prefix(b">")?))
}

/// `<2 x i32> <i32 1, i32 poison>`
pub fn mask(text: &[u8]) -> Found<'_, SmallVec<[u32; 16]>> {
    let (ty, rest) = vector(text).filter(|(ty, _)| ty.lane() == Type::I32)?;
    let (mut lanes, mut rest) = (SmallVec::new(), rest.strip_prefix(b" <i32 ")?);
    loop {
        let (lane, after) =
            leading_number(rest).or_else(|| Some((Function::UNDEF_LANE, rest.strip_prefix(b"poison")?)))?;
        lanes.push(lane);
        if let Some(after) = after.strip_prefix(b">") {
            return (lanes.len() == ty.lanes() as usize).then_some((lanes, after));
        }
        rest = after.strip_prefix(b", i32 ")?;
    }
}

/// `, !dbg !12` at the end of a line.
#[inline]
pub fn location(text: &[u8]) -> Found<'_, u32> {
    leading_number(text.strip_prefix(b", !dbg !")?).filter(|(_, rest)| rest.starts_with(b"\n"))
}

/// What follows a `%`.
#[inline]
fn name(text: &[u8]) -> Found<'_, Name<'_>> {
    if let Some((number, rest)) = leading_number(text) {
        return Some((Name::Number(number), rest));
    }
    let (name, rest) = match text {
        [b'"', inside @ ..] => {
            let (name, rest) = inside.split_at(find_any(inside, *b"\"\\")?);
            (name, rest.strip_prefix(b"\"")?)
        }
        _ => text.split_at(name_length(text)),
    };
    (!name.is_empty()).then(|| (Name::Text(name.into()), rest))
}

impl<'a> BodyParser<'_, 'a> {
    /// `i32 %12`
    pub(super) fn plain_operand(&mut self, text: &'a [u8]) -> Found<'a, Value> {
        match if text.starts_with(b"<") { vector(text) } else { scalar(text) }? {
            (ty, [b' ', rest @ ..]) => self.plain_value(ty, rest),
            (_, [b'*', b' ', rest @ ..]) => self.plain_value(Type::pointer(0), rest),
            _ => None,
        }
    }

    /// `i32 %12, 1`
    #[inline]
    pub(super) fn plain_pair(&mut self, text: &'a [u8]) -> Found<'a, [Value; 2]> {
        let (left, rest) = self.plain_operand(text)?;
        let (right, rest) = self.plain_value(self.body.ty(left), rest.strip_prefix(b", ")?)?;
        Some(([left, right], rest))
    }

    /// A local value that has been mentioned, or a short integer.
    #[inline]
    fn plain_value(&mut self, ty: Type, text: &'a [u8]) -> Found<'a, Value> {
        let is_whole = |rest: &[u8]| matches!(rest, [b',' | b')' | b' ' | b'\n', ..]);
        if let [b'%', text @ ..] = text {
            let (name, rest) = name(text).filter(|(_, rest)| is_whole(rest))?;
            let Local::Value(value) = self.locals.get(&name)? else { return None };
            return (self.body.ty(value) == ty).then_some((value, rest));
        }
        let (number, rest) = leading_number(text).filter(|(_, rest)| ty.is_small_int() && is_whole(rest))?;
        Some((self.body.f.constant(ty, number.into()), rest))
    }
}
