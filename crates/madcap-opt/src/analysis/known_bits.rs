//! Which bits of a small integer or a pointer are the same in every run.
//!
//! Each instruction's bits are worked out from its operands' as it is placed, so a query is a table look-up. Nothing
//! is concluded from wrap flags, which can be dropped later.

use madcap_ir::*;

use crate::Editor;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Known {
    pub zeros: u64,
    pub ones: u64,
}

fn low_bits(count: u32) -> u64 {
    1u64.checked_shl(count).unwrap_or(0).wrapping_sub(1)
}

impl Known {
    pub fn exactly(bits: u64, ty: Type) -> Self {
        Self { zeros: !bits & ty.mask(), ones: bits & ty.mask() }
    }

    pub fn at_most(most: u64, ty: Type) -> Self {
        Self { zeros: !low_bits(64 - most.leading_zeros()) & ty.mask(), ones: 0 }
    }

    pub fn aligned(align: Align) -> Self {
        Self { zeros: align.bytes() - 1, ones: 0 }
    }

    /// Both are true of one value.
    #[inline]
    pub fn union(self, other: Self) -> Self {
        Self { zeros: self.zeros | other.zeros, ones: self.ones | other.ones }
    }

    /// The value is like one or the other.
    #[inline]
    pub fn either(self, other: Self) -> Self {
        Self { zeros: self.zeros & other.zeros, ones: self.ones & other.ones }
    }

    /// The bits that may be set, which is also the greatest unsigned value.
    #[inline]
    pub fn possible(self, ty: Type) -> u64 {
        !self.zeros & ty.mask()
    }

    #[inline]
    pub fn value(self, ty: Type) -> Option<u64> {
        (self.zeros | self.ones == ty.mask()).then_some(self.ones)
    }

    #[inline]
    pub fn is_non_negative(self, ty: Type) -> bool {
        self.zeros & ty.sign_bit() != 0
    }

    #[inline]
    pub fn trailing_zeros(self) -> u32 {
        self.zeros.trailing_ones()
    }

    /// The alignment of this address plus `offset`.
    pub fn align_at(self, offset: i64) -> Align {
        let offset = Self::exactly(offset as u64, Type::I64);
        Align::from_log2(self.plus(offset, false, Type::I64).trailing_zeros())
    }

    /// Flips the sign bit, which turns signed order into unsigned order.
    pub fn biased(self, ty: Type) -> Self {
        let change = (self.zeros ^ self.ones) & ty.sign_bit();
        Self { zeros: self.zeros ^ change, ones: self.ones ^ change }
    }

    fn inverted(self) -> Self {
        Self { zeros: self.ones, ones: self.zeros }
    }

    /// A bit of the sum is known where both operands' bits are, and the least and the greatest sum carry alike into it.
    #[inline]
    fn plus(self, other: Self, carry: bool, ty: Type) -> Self {
        let greatest = (!self.zeros).wrapping_add(!other.zeros).wrapping_add(carry.into());
        let least = self.ones.wrapping_add(other.ones).wrapping_add(carry.into());
        let carries_known = !(greatest ^ self.zeros ^ other.zeros) | (least ^ self.ones ^ other.ones);
        let known = (self.zeros | self.ones) & (other.zeros | other.ones) & carries_known & ty.mask();
        Self { zeros: !greatest & known, ones: least & known }
    }

    fn map(self, ty: Type, change: impl Fn(u64) -> u64) -> Self {
        Self { zeros: !change(!self.zeros) & ty.mask(), ones: change(self.ones) & ty.mask() }
    }

    #[inline]
    pub(crate) fn of_leaf(e: &Editor<'_>, value: Value) -> Self {
        let Inst { op, ty, .. } = e[value];
        match op {
            Op::Const(bits) if ty.is_small_int() => Self::exactly(bits.get(), ty),
            Op::Symbol(symbol) => e.module.variable(symbol).map(|data| Self::aligned(data.align)).unwrap_or_default(),
            Op::Param(index) if e.f.params.get(index as usize) == Some(&value) && ty.is_pointer() => {
                let params = e.module.prototype(e.f.symbol).map(|prototype| &prototype.signature.params);
                params.and_then(|params| params[index as usize].align).map(Self::aligned).unwrap_or_default()
            }
            _ => Self::default(),
        }
    }
}

impl Editor<'_> {
    /// Works out what is known of an instruction's bits, and sets the flags that follow from its operands'.
    #[inline]
    pub(crate) fn infer(&mut self, value: Value) {
        let inst = self[value];
        if inst.ty.is_small_int() && !matches!(inst.op, Op::Phi | Op::Build) {
            if inst.op.shape() != Shape::Other || inst.op == Op::Select {
                self.learn(value, self.integer_bits(inst.op, inst.ty, inst.args));
                self.f[value].flags = inst.flags | self.proven_flags(inst.op, inst.ty, inst.args);
            }
        } else if inst.ty.is_address() {
            self.learn(value, self.pointer_bits(inst));
        }
    }

    /// Only the low bits of a pointer are followed, for alignment. Those are the same in every address space.
    fn pointer_bits(&self, inst: Inst) -> Known {
        const FOLLOWED: Type = Type::I8;
        let [a, b, c] = inst.args;
        let known = match inst.op {
            Op::Alloca(_, align) | Op::DynamicAlloca(align) => Known::aligned(align),
            Op::PtrAdd => self.known(a).plus(self.known(b), false, FOLLOWED),
            Op::SpaceCast | Op::IntToPtr => self.known(a),
            Op::Select => self.known(b).either(self.known(c)),
            _ => Known::default(),
        };
        known.map(FOLLOWED, |bits| bits)
    }

    #[inline]
    pub(crate) fn integer_bits(&self, op: Op, ty: Type, [a, b, c]: [Value; 3]) -> Known {
        let (x, y, from) = (self.known(a), self.known(b), self.ty(a));
        let amount = || y.value(ty).filter(|&amount| amount < ty.width().into());
        match op {
            Op::And => Known { zeros: x.zeros | y.zeros, ones: x.ones & y.ones },
            Op::Or => Known { zeros: x.zeros & y.zeros, ones: x.ones | y.ones },
            Op::Xor => Known { zeros: x.zeros & y.zeros | x.ones & y.ones, ones: x.zeros & y.ones | x.ones & y.zeros },
            Op::Add => x.plus(y, false, ty),
            Op::Sub => x.plus(y.inverted(), true, ty),
            Op::Mul => {
                let low = Known { zeros: low_bits(x.trailing_zeros() + y.trailing_zeros()) & ty.mask(), ones: 0 };
                low.union(Known::at_most(x.possible(ty).saturating_mul(y.possible(ty)), ty))
            }
            Op::MulHiU => {
                Known::at_most(((u128::from(x.possible(ty)) * u128::from(y.possible(ty))) >> ty.width()) as u64, ty)
            }
            Op::Shl => match amount() {
                Some(amount) => x.map(ty, |bits| bits << amount),
                None => Known { zeros: low_bits(x.trailing_zeros()) & ty.mask(), ones: 0 },
            },
            Op::LShr => match amount() {
                Some(amount) => x.map(ty, |bits| (bits & ty.mask()) >> amount),
                None => Known::at_most(x.possible(ty), ty),
            },
            Op::AShr if let Some(amount) = amount() => x.map(ty, |bits| (ty.signed(bits) >> amount) as u64),
            Op::UDiv => Known::at_most(x.possible(ty) / y.ones.max(1), ty),
            Op::URem => Known::at_most(x.possible(ty).min(y.possible(ty).saturating_sub(1)), ty),
            Op::UMin => x.either(y).union(Known::at_most(x.possible(ty).min(y.possible(ty)), ty)),
            Op::SMax if (x.zeros | y.zeros) & ty.sign_bit() != 0 => {
                x.either(y).union(Known::at_most(ty.mask() >> 1, ty))
            }
            Op::UMax | Op::SMin | Op::SMax => x.either(y),
            Op::Select => y.either(self.known(c)),
            Op::Ctpop | Op::Ctlz | Op::Cttz => Known::at_most(ty.width().into(), ty),
            Op::Trunc | Op::PtrToInt => x.map(ty, |bits| bits),
            Op::ZExt => x.map(ty, |bits| bits & from.mask()),
            Op::SExt => x.map(ty, |bits| from.signed(bits) as u64),
            _ => Known::default(),
        }
    }

    #[inline]
    fn proven_flags(&self, op: Op, ty: Type, [a, b, _]: [Value; 3]) -> Flags {
        let (x, y) = (u128::from(self.known(a).possible(ty)), u128::from(self.known(b).possible(ty)));
        let greatest = match op {
            Op::Or if x & y == 0 => return Flags::DISJOINT,
            Op::Add => x + y,
            Op::Mul => x * y,
            Op::Shl if y < 64 => x << y,
            _ => return Flags::empty(),
        };
        match greatest >> (ty.width() - 1) {
            0 => Flags::NO_WRAP,
            1 => Flags::NUW,
            _ => Flags::empty(),
        }
    }

    pub fn is_non_negative(&self, value: Value) -> bool {
        let ty = self.ty(value);
        ty.is_small_int() && self.known(value).is_non_negative(ty)
    }

    /// Whether an integer is the zero-extension of its low `width` bits.
    pub fn fits_unsigned(&self, value: Value, width: u32) -> bool {
        let ty = self.ty(value);
        ty.is_small_int() && self.known(value).possible(ty) <= low_bits(width)
    }

    /// Whether an integer is the sign-extension of its low `width` bits.
    pub fn fits_signed(&self, value: Value, width: u32) -> bool {
        let Inst { op, ty, args: [a, b, _], .. } = self[value];
        let high = ty.mask() & !low_bits(width - 1);
        ty.is_small_int()
            && match op {
                _ if self.known(value).zeros & high == high || self.known(value).ones & high == high => true,
                Op::SExt => self.ty(a).width() <= width,
                Op::AShr => self.bits_of(b).is_some_and(|amount| amount >= ty.width().saturating_sub(width).into()),
                _ => false,
            }
    }
}
