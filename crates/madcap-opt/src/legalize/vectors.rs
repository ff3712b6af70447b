//! Splits vectors into their [`part_type`], and does lane by lane what the target cannot do on packed lanes.

use madcap_ir::*;

use crate::{Editor, Node, Values, is_register, part_type};

/// For a short vector of lanes that are less than bytes, the integer with its bits. The vector stays a cast of that until
/// a lane is wanted, so one that is only moved is never taken apart.
pub fn bit_field_type(ty: Type) -> Option<Type> {
    (ty.is_int() && ty.width() < 8 && ty.lanes() > 1 && ty.width() * ty.lanes() <= 128)
        .then(|| Type::int(ty.width() * ty.lanes()))
}

pub fn lower(e: &mut Editor<'_>, node: Node<'_>) -> Option<Value> {
    let Node { op, ty, args, .. } = node;
    let source = e.ty(args[0]);
    let lanes: Values = match op {
        Op::Build if is_register(ty) || source == part_type(ty) => return None,
        Op::Build => {
            let part = part_type(ty);
            let parts: Values = args.chunks(part.lanes() as usize).map(|lanes| e.join(part, lanes)).collect();
            return Some(e.raw(Op::Build, ty, &parts));
        }
        Op::Extract(lane)
            if let Inst { op: Op::Bitcast, args: [int, ..], .. } = e[args[0]]
                && bit_field_type(source) == Some(e.ty(int)) =>
        {
            if e.ty(int).width() <= 32 || !ty.width().is_power_of_two() {
                return Some(e.extract(int, lane, ty));
            }
            let per_word = 32 / ty.width();
            let word = e.extract(int, lane / per_word, Type::I32);
            return Some(e.extract(word, lane % per_word, ty));
        }
        Op::Extract(_) if is_register(source) || ty == part_type(source) => return None,
        Op::Extract(lane) => {
            let part = part_type(source);
            let word = e.extract(args[0], lane / part.lanes(), part);
            return Some(e.extract(word, lane % part.lanes(), ty));
        }
        Op::Bitcast if is_register(ty) && is_register(source) || bit_field_type(ty) == Some(source) => return None,
        Op::Bitcast => {
            let units = e.to_units(args[0], Type::int(e.types().bits(part_type(ty))));
            return Some(e.from_units(&units, ty));
        }
        Op::ExtractAt => return Some(extract_at(e, args[0], args[1])),
        Op::InsertAt => {
            let lanes = e.pieces(args[0], ty.lane());
            lanes.into_iter().zip(0..).map(|(old, lane)| pick(e, args[2], lane, args[1], old)).collect()
        }
        Op::Insert(index) => {
            let (base, inserted) = e.inserted(index, args);
            let mut lanes = Values::from_elem(Value::NONE, ty.lanes() as usize);
            inserted.into_iter().rev().for_each(|(index, lane)| lanes[index as usize] = lane);
            let or_old = |(lane, index): (Value, u32)| lane.some().unwrap_or_else(|| e.extract(base, index, ty.lane()));
            lanes.into_iter().zip(0..).map(or_old).collect()
        }
        Op::Shuffle(_) if let Some(moved) = shuffle_parts(e, node) => return Some(moved),
        Op::Shuffle(_) => {
            let mask = e.f.mask(op, ty).to_vec();
            let lane = |index: u32| match index {
                Function::UNDEF_LANE => e.undef(ty.lane()),
                _ => e.extract(args[(index / source.lanes()) as usize], index % source.lanes(), ty.lane()),
            };
            mask.into_iter().map(lane).collect()
        }
        _ => return piecewise(e, node),
    };
    Some(e.emit(Op::Build, ty, &lanes))
}

/// A shuffle of short lanes that moves only whole registers.
fn shuffle_parts(e: &mut Editor<'_>, Node { op, ty, args, .. }: Node<'_>) -> Option<Value> {
    let (part, source) = (part_type(ty), e.ty(args[0]));
    let whole = |lanes: &[u32]| {
        lanes[0].is_multiple_of(part.lanes())
            && lanes.iter().copied().eq(lanes[0]..lanes[0].saturating_add(part.lanes()))
    };
    let mask = Some(e.f.mask(op, ty)).filter(|_| part.is_vector() && part == part_type(source))?;
    let starts = mask.chunks(part.lanes() as usize).map(|lanes| whole(lanes).then_some(lanes[0]));
    let starts: smallvec::SmallVec<[u32; 8]> = starts.collect::<Option<_>>()?;
    let take = |start: u32| match args[(start / source.lanes()) as usize] {
        only if source == part => only,
        several => e.extract(several, start % source.lanes() / part.lanes(), part),
    };
    let parts: Values = starts.into_iter().map(take).collect();
    Some(e.join(ty, &parts))
}

fn piecewise(e: &mut Editor<'_>, node: Node<'_>) -> Option<Value> {
    let Node { op, ty, args, .. } = node;
    let part = part_type(ty);
    let works_on_parts = part.is_vector()
        && match op {
            Op::Select => !e.ty(args[0]).is_vector(),
            Op::Freeze | Op::And | Op::Or | Op::Xor | Op::FMulAdd => true,
            _ => args.iter().all(|&arg| e.ty(arg) == ty) && e.machine.supports(op, part, part),
        };
    if works_on_parts && part == ty {
        return (op == Op::FMulAdd).then(|| super::floats::multiply_add(e, node));
    }
    let piece = if works_on_parts { part } else { ty.lane() };
    let piece_at = |index| {
        let operand = |&arg: &Value| match e.ty(arg) {
            whole if whole.is_vector() => e.extract(arg, index, piece.with_lane(whole.lane())),
            _ => arg,
        };
        let args: Values = args.iter().map(operand).collect();
        e.node(Node { ty: piece, args: &args, ..node })
    };
    let pieces: Values = (0..ty.lanes() / piece.lanes()).map(piece_at).collect();
    Some(e.emit(Op::Build, ty, &pieces))
}

/// `chosen` if `index` is `lane`, else `other`.
fn pick(e: &mut Editor<'_>, index: Value, lane: u64, chosen: Value, other: Value) -> Value {
    if lane > e.ty(index).mask() {
        return other;
    }
    let matches = e.icmp(IntCond::Eq, index, lane);
    e.select(matches, chosen, other)
}

fn extract_at(e: &mut Editor<'_>, vector: Value, index: Value) -> Value {
    let (ty, index) = (e.ty(vector), e.unsigned_as(index, Type::I32));
    let part = part_type(ty);
    let (parts, part_index) = (e.pieces(vector, part), e.lshr(index, part.lanes().ilog2()));
    let chosen = parts[1..].iter().zip(1..).fold(parts[0], |other, (&part, at)| pick(e, part_index, at, part, other));
    if !part.is_vector() {
        return chosen;
    }
    let (word, lane) = (e.to_bits(chosen), e.and(index, part.lanes() - 1));
    let shift = e.mul(lane, ty.width());
    let shifted = e.lshr(word, shift);
    let bits = e.cast(Op::Trunc, shifted, Type::int(ty.width()));
    e.from_bits(bits, ty.lane())
}
