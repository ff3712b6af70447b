//! Finds the words that shifts, masks and `or`s put together from whole bytes, and makes them of those bytes directly.
//! What was loaded as a word is then that word again, or its bytes swapped, or one permutation.

use madcap_ir::*;

use crate::Editor;

const DEPTH: u32 = 6;

#[derive(Clone, Copy, PartialEq)]
enum Byte {
    Zero,
    /// Of a byte or a word.
    Of(Value, u32),
}

/// Where a byte of an integer comes from. Nothing if it is a mixture.
fn source(e: &Editor<'_>, value: Value, index: u32, depth: u32) -> Option<Byte> {
    let Inst { op, ty, args: [a, b, _], .. } = e[value];
    if 8 * index >= ty.width() || e.known(value).possible(ty) >> (8 * index) & 0xFF == 0 {
        return Some(Byte::Zero);
    }
    let inner = |operand, index| source(e, operand, index, depth - 1);
    let whole_bytes = || e.bits_of(b).filter(|amount| amount % 8 == 0 && *amount < 32).map(|amount| amount as u32 / 8);
    let found = match op {
        _ if depth == 0 => None,
        Op::Or => match [inner(a, index), inner(b, index)] {
            [Some(Byte::Zero), other] | [other, Some(Byte::Zero)] => other,
            _ => return None,
        },
        Op::And if e.bits_of(b).is_some_and(|mask| mask >> (8 * index) & 0xFF == 0xFF) => inner(a, index),
        Op::Shl => whole_bytes().and_then(|by| inner(a, index.checked_sub(by)?)),
        Op::LShr => whole_bytes().and_then(|by| inner(a, index + by)),
        Op::ZExt | Op::Trunc if matches!(e.ty(a), Type::I8 | Type::I16 | Type::I32) => inner(a, index),
        _ => None,
    };
    found.or(matches!(ty, Type::I8 | Type::I32).then_some(Byte::Of(value, index)))
}

/// The four bytes of a word that is put together from others.
fn sources(e: &Editor<'_>, value: Value) -> Option<[(Value, u32); 4]> {
    let Inst { op, ty, args: [a, b, _], .. } = e[value];
    let bytes = match op {
        Op::Or if ty == Type::I32 && (e[a].op == Op::Or || e[b].op == Op::Or) => {
            [0, 1, 2, 3].map(|index| source(e, value, index, DEPTH))
        }
        Op::Build if ty == Type::I8.vector(4) => {
            <[Value; 4]>::try_from(e.f.args(value)).ok()?.map(|lane| source(e, lane, 0, DEPTH))
        }
        _ => return None,
    };
    let [a, b, c, d] = bytes.map(|byte| match byte? {
        Byte::Of(whole, index) if whole != value => Some((whole, index)),
        _ => None,
    });
    Some([a?, b?, c?, d?])
}

pub fn gather_bytes(e: &mut Editor<'_>) {
    if !e.f.placed().any(|value| sources(e, value).is_some()) {
        return;
    }
    e.sweep(|e, value| {
        let (ty, bytes) = (e.ty(value), sources(e, value)?);
        let (first, is_of_words) = (bytes[0].0, bytes.iter().all(|&(whole, _)| e.ty(whole) == Type::I32));
        let word = match () {
            _ if bytes == [0, 1, 2, 3].map(|index| (first, index)) => first,
            _ if bytes == [3, 2, 1, 0].map(|index| (first, index)) => e.unary(Op::ByteSwap, first),
            _ if ty.is_vector() && !is_of_words => return None,
            _ => {
                let lanes = bytes.map(
                    |(whole, index)| if e.ty(whole) == Type::I8 { whole } else { e.extract(whole, index, Type::I8) },
                );
                e.emit(Op::Build, Type::I8.vector(4), &lanes)
            }
        };
        Some(e.cast(Op::Bitcast, word, ty))
    });
}
