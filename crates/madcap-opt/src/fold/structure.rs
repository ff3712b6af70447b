//! Folds that see through putting a value together and taking it apart. Legalisation relies on these.

use madcap_ir::*;

use crate::{Editor, Values, is_register};

impl Editor<'_> {
    /// The bits of a constant of at most 64 bits in all, which may be a vector.
    pub fn packed_bits(&self, value: Value) -> Option<u64> {
        let Inst { op, ty, args, .. } = self[value];
        match op {
            Op::Const(_) if ty.is_compound() || self.types().bits(ty) > 64 => None,
            Op::Const(bits) if ty.is_vector() => {
                Some((0..ty.lanes()).fold(0, |all, lane| all | bits.get() << (lane * self.types().lane_bits(ty))))
            }
            Op::Const(bits) => Some(bits.get()),
            Op::Bitcast => self.bits_of(args[0]),
            _ => None,
        }
    }

    /// A constant of at most 64 bits in all. A vector whose lanes differ is the cast of an integer.
    fn packed_constant(&mut self, ty: Type, bits: u64) -> Value {
        let splat = self.constant(ty, bits);
        let int = Type::int(self.types().bits(ty));
        if self.packed_bits(splat) == Some(bits & int.mask()) {
            return splat;
        }
        let bits = self.constant(int, bits);
        self.raw(Op::Bitcast, ty, &[bits])
    }

    pub(super) fn fold_bitcast(&mut self, ty: Type, value: Value) -> Option<Value> {
        let inner = self[value];
        match inner.op {
            _ if inner.ty == ty => Some(value),
            Op::Undef => Some(self.undef(ty)),
            Op::Bitcast => Some(self.cast(Op::Bitcast, inner.args[0], ty)),
            Op::Const(bits) if bits.get() == 0 || !ty.is_vector() && !inner.ty.is_vector() => {
                Some(self.leaf(inner.op, ty))
            }
            Op::Const(_) if !ty.is_vector() || is_register(ty) && !inner.ty.is_small_int() => {
                self.packed_bits(value).map(|bits| self.packed_constant(ty, bits))
            }
            _ => None,
        }
    }

    pub(super) fn fold_extract(&mut self, index: u32, ty: Type, whole: Value) -> Option<Value> {
        let inner = self[whole];
        let start = || index * self.types().bits(ty);
        match inner.op {
            Op::Asm(_) | Op::Intrinsic(_) | Op::Call(_) | Op::Load(_) => None,
            Op::Undef => Some(self.undef(ty)),
            Op::Const(_) if inner.ty.is_aggregate() || inner.ty.is_vector() => Some(self.leaf(inner.op, ty)),
            Op::Const(bits) => Some(self.constant(ty, bits.get().checked_shr(start()).unwrap_or(0))),
            Op::Insert(at) if at == index && self.ty(inner.args[1]) == ty => Some(inner.args[1]),
            Op::Build if inner.ty.is_aggregate() => Some(self.f.args(whole)[index as usize]),
            Op::Build => self.piece_of_build(index, ty, whole),
            Op::Bitcast if self.types().bits(inner.ty) <= 64 && !ty.is_pointer() => {
                let source = inner.args[0];
                if let Some(bits) = self.packed_bits(whole) {
                    return Some(self.packed_constant(ty, bits >> start()));
                }
                let piece = *self.f.args(source).get(index as usize).filter(|_| self[source].op == Op::Build)?;
                let is_same_size = self.types().bits(self.ty(piece)) == self.types().bits(ty);
                is_same_size.then(|| self.cast(Op::Bitcast, piece, ty))
            }
            Op::Trunc if !inner.ty.is_vector() && inner.ty.width() < ty.width() && self.ty(inner.args[0]) == ty => {
                Some(inner.args[0])
            }
            Op::ZExt if ty.is_int() && !inner.ty.is_vector() && self.ty(inner.args[0]).width() <= ty.width() => {
                Some(if index == 0 { self.unsigned_as(inner.args[0], ty) } else { self.constant(ty, 0) })
            }
            _ => None,
        }
    }

    fn piece_of_build(&mut self, index: u32, ty: Type, build: Value) -> Option<Value> {
        let args = self.f.args(build);
        let (wanted, stored) = (self.types().bits(ty), self.types().bits(self.ty(args[0])));
        if self.ty(args[0]) == ty {
            Some(args[index as usize])
        } else if stored == wanted {
            None
        } else if stored.is_multiple_of(wanted) {
            let per_arg = stored / wanted;
            Some(self.extract(args[(index / per_arg) as usize], index % per_arg, ty))
        } else if wanted.is_multiple_of(stored) {
            let per_piece = (wanted / stored) as usize;
            let pieces: Values = args.get(index as usize * per_piece..)?.get(..per_piece)?.into();
            Some(self.emit(Op::Build, ty, &pieces))
        } else {
            None
        }
    }

    pub(super) fn fold_build(&mut self, ty: Type, pieces: &[Value]) -> Option<Value> {
        let is_defined = |piece: &Value| self[*piece].op != Op::Undef;
        let Some(first) = pieces.iter().copied().find(is_defined) else { return Some(self.undef(ty)) };
        if !is_register(ty) {
            return None;
        }
        let width = self.types().bits(self.ty(first));
        let mut defined = (0..).zip(pieces).filter(|(_, piece)| is_defined(piece));
        let constant =
            defined.clone().try_fold(0, |all, (at, &piece)| Some(all | self.packed_bits(piece)? << (at * width)));
        if let Some(bits) = constant {
            return Some(self.packed_constant(ty, bits));
        }
        // The pieces of one register, back in their order, are that register.
        let origin = |piece: Value| if self[piece].op == Op::Bitcast { self[self[piece].args[0]] } else { self[piece] };
        let whole = origin(first).args[0];
        if let (Type::I16, &[low, high], Op::Extract(at)) = (ty, pieces, self[first].op)
            && low == first
            && self.ty(whole) == Type::I32
            && (self[high].op, self[high].args[0]) == (Op::Extract(at + 1), whole)
        {
            let moved = self.lshr(whole, at * width);
            return Some(self.cast(Op::Trunc, moved, ty));
        }
        let is_whole = matches!(origin(first).op, Op::Extract(_))
            && is_register(self.ty(whole))
            && self.types().bits(self.ty(whole)) == self.types().bits(ty)
            && defined.all(|(at, &piece)| origin(piece).op == Op::Extract(at) && origin(piece).args[0] == whole);
        is_whole.then(|| self.cast(Op::Bitcast, whole, ty))
    }
}
