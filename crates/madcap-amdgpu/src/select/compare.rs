//! Integer comparisons.

use super::builder::Source;
use super::*;

/// In the order of [`IntCond`].
#[rustfmt::skip]
const SCALAR_COMPARES: [I; 10] = [
    I::S_CMP_EQ_U32, I::S_CMP_LG_U32, I::S_CMP_LT_U32, I::S_CMP_GE_U32, I::S_CMP_GT_U32, I::S_CMP_LE_U32,
    I::S_CMP_LT_I32, I::S_CMP_GE_I32, I::S_CMP_GT_I32, I::S_CMP_LE_I32,
];
#[rustfmt::skip]
const VECTOR_COMPARES: [[I; 10]; 3] = [
    [I::V_CMP_EQ_U16, I::V_CMP_NE_U16, I::V_CMP_LT_U16, I::V_CMP_GE_U16, I::V_CMP_GT_U16, I::V_CMP_LE_U16,
     I::V_CMP_LT_I16, I::V_CMP_GE_I16, I::V_CMP_GT_I16, I::V_CMP_LE_I16],
    [I::V_CMP_EQ_U32, I::V_CMP_NE_U32, I::V_CMP_LT_U32, I::V_CMP_GE_U32, I::V_CMP_GT_U32, I::V_CMP_LE_U32,
     I::V_CMP_LT_I32, I::V_CMP_GE_I32, I::V_CMP_GT_I32, I::V_CMP_LE_I32],
    [I::V_CMP_EQ_U64, I::V_CMP_NE_U64, I::V_CMP_LT_U64, I::V_CMP_GE_U64, I::V_CMP_GT_U64, I::V_CMP_LE_U64,
     I::V_CMP_LT_I64, I::V_CMP_GE_I64, I::V_CMP_GT_I64, I::V_CMP_LE_I64],
];

impl Selector<'_> {
    /// Emits a comparison that sets SCC, if the scalar unit can do it.
    pub(super) fn scalar_compare(&mut self, cond: IntCond, a: Value, b: Value) -> bool {
        let (x, y) = self.comparands(cond, a, b, true);
        let op = match x.len() {
            _ if !self.is_scalar(&x) || !self.is_scalar(&y) => return false,
            1 => SCALAR_COMPARES[cond as usize],
            _ if cond.is_equality() && self.target.supports(I::S_CMP_EQ_U64) => {
                [I::S_CMP_EQ_U64, I::S_CMP_LG_U64][cond as usize]
            }
            _ => return false,
        };
        self.valu(op, [x.into(), y.into()]);
        true
    }

    /// The operands in as few dwords as will do. With `extends`, short ones fill theirs.
    fn comparands(&mut self, cond: IntCond, a: Value, b: Value, extends: bool) -> (Words, Words) {
        let fit = |bits| if cond.is_signed() { self.e.fits_signed(bits, 32) } else { self.e.fits_unsigned(bits, 32) };
        let (is_short, is_narrow) = (self.e.ty(a) == Type::I16 && extends, fit(a) && fit(b));
        let [x, y] = [a, b].map(|operand| match is_short {
            true => smallvec![self.extended(operand, cond.is_signed())],
            false if is_narrow => smallvec![self.word(operand)],
            false => self.words(operand),
        });
        (x, y)
    }

    pub(super) fn compare(&mut self, cond: IntCond, a: Value, b: Value) -> Words {
        if self.scalar_compare(cond, a, b) {
            return self.scc_as_mask();
        }
        self.vector_compare(cond, a, b)
    }

    /// What the last instruction left in SCC.
    pub(super) fn scc_as_mask(&mut self) -> Words {
        let [ones, zeros] =
            [u32::MAX, 0].map(|bits| Source::from(Words::from_elem(Word::Const(bits), self.dwords(Type::I1))));
        let mask = self.valu(self.for_masks([I::S_CSELECT_B32, I::S_CSELECT_B64]), [ones, zeros]);
        self.mark(Traits::GLUED);
        mask
    }

    pub(super) fn vector_compare(&mut self, cond: IntCond, a: Value, b: Value) -> Words {
        let has_short = self.e.ty(a) == Type::I16 && self.target.supports(I::V_CMP_EQ_U16);
        let (x, y) = self.comparands(cond, a, b, !has_short);
        let row = &VECTOR_COMPARES[if has_short { 0 } else { x.len() }];
        // The short form takes a scalar only as its first source.
        if self.is_scalar(&y) {
            self.valu(row[cond.swapped() as usize], [y.into(), x.into()])
        } else {
            self.valu(row[cond as usize], [x.into(), y.into()])
        }
    }
}
