//! How parameters and results are laid out in PTX's parameter space, compatibly with nvcc.

use madcap_ir::*;
use madcap_opt::is_register;

/// ptxas takes no greater alignment for a parameter.
const MAX_ALIGN: u64 = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Slot {
    /// A register of this type. Narrow integers have been extended to it.
    Scalar(Type),
    /// An array of bytes, moved in equal units.
    Bytes { size: u64, align: u64 },
}

impl Slot {
    pub fn of(types: &Types, param: &Param, is_kernel: bool) -> Self {
        let ty = param.by_value().unwrap_or(param.ty);
        if param.by_value().is_none() && !ty.is_vector() {
            match ty.kind() {
                Kind::Int if ty.width() <= 64 => {
                    return Self::Scalar(Type::int(ty.width().next_power_of_two().max(if is_kernel { 8 } else { 32 })));
                }
                Kind::Float | Kind::Double | Kind::Pointer => return Self::Scalar(ty),
                _ => {}
            }
        }
        let stated = param.slot_align.or(param.align.filter(|_| param.by_value().is_some()));
        let align = types.align(ty).max(stated.map_or(1, Align::bytes)).min(MAX_ALIGN);
        Self::Bytes { size: types.size(ty).max(1), align }
    }

    pub fn size(self, types: &Types) -> u64 {
        match self {
            Self::Scalar(ty) => types.size(ty),
            Self::Bytes { size, .. } => size,
        }
    }

    pub fn align(self, types: &Types) -> Align {
        Align::of(if let Self::Bytes { align, .. } = self { align } else { self.size(types) })
    }
}

/// A register's worth of a slot.
#[derive(Clone, Copy)]
pub struct Piece {
    pub offset: u64,
    pub ty: Type,
}

/// The integer type in which the bytes of a scalar or vector are moved when it lies `offset` bytes into a slot.
pub fn unit(types: &Types, leaf: Type, slot: Align, offset: u64) -> Type {
    let natural = if types.lane_bits(leaf) > 32 { 8 } else { 4 };
    Type::int(8 * Align::of(types.store_size(leaf) | natural).min(slot.at(offset as i64)).bytes() as u32)
}

/// The pieces in which a caller stores an argument, or a callee its result. Padding has none.
pub fn pieces(types: &Types, param: &Param) -> Vec<Piece> {
    let slot = Slot::of(types, param, false);
    let (align, mut pieces) = (slot.align(types), Vec::new());
    let mut cover = |start: u64, size: u64, ty: Type| {
        pieces.extend((start..start + size).step_by(ty.width() as usize / 8).map(|offset| Piece { offset, ty }));
    };
    match (slot, param.by_value()) {
        (Slot::Scalar(ty), _) => return vec![Piece { offset: 0, ty }],
        // C++ keeps unions in the padding of the types that stand for them, so every byte is copied.
        (_, Some(object)) => {
            cover(0, types.size(object), Type::int(8 * align.at(types.size(object) as i64 | 8).bytes() as u32))
        }
        (_, None) => {
            let mut pending = vec![(param.ty, 0)];
            while let Some((ty, start)) = pending.pop() {
                if ty.is_aggregate() {
                    let members: Vec<_> = types.members(ty).map(|(member, offset)| (member, start + offset)).collect();
                    pending.extend(members.into_iter().rev());
                } else if ty != Type::VOID {
                    cover(start, types.store_size(ty), unit(types, ty, align, start));
                }
            }
        }
    }
    pieces
}

/// Whether an incoming parameter is read straight into one register.
pub fn arrives_in_register(param: &Param) -> bool {
    is_register(param.ty) && param.ty != Type::I1 && param.by_value().is_none()
}

/// Whether two signatures pass the same things, so that a call made with one can name a function that has the other.
pub fn are_compatible(call: &Signature, callee: &Signature) -> bool {
    let essence = |param: &Param| (param.ty, param.by_value());
    call.result.ty == callee.result.ty && call.params.iter().map(essence).eq(callee.params.iter().map(essence))
}
