//! Inline constants and literals: which bits an operand code stands for in each type.

use crate::{Element, Feature, Flags, Inst, Operand, Role, Row, Slot, Target, Type};

const FIRST_FLOAT: u16 = 240;
/// 0.5, -0.5, 1, -1, 2, -2, 4, -4 and 1/(2π).
const HALVES: [u16; 9] = [0x3800, 0xb800, 0x3c00, 0xbc00, 0x4000, 0xc000, 0x4400, 0xc400, 0x3118];
const SINGLES: [f32; 9] = [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, f32::from_bits(0x3e22_f983)];
const DOUBLES: [f64; 9] = [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, f64::from_bits(0x3fc4_5f30_6dc9_c882)];

#[inline]
fn inline_float(element: Element, index: usize) -> u64 {
    match element {
        Element::F16 => HALVES[index].into(),
        Element::Bf16 => (SINGLES[index].to_bits() >> 16).into(),
        // A 16-bit integer operand is given the f32, of which it reads the low half.
        Element::B16 | Element::B32 | Element::F32 => SINGLES[index].to_bits().into(),
        Element::B64 | Element::F64 => DOUBLES[index].to_bits(),
    }
}

impl Operand {
    /// The inline constant for an integer from -16 to 64, whatever the operand's type.
    #[inline]
    pub const fn integer(value: i64) -> Option<Self> {
        match value {
            0..=64 => Some(Self::from_code(128 + value as u16)),
            -16..=-1 => Some(Self::from_code((192 - value) as u16)),
            _ => None,
        }
    }

    /// The inline constant that gives an operand of type `ty` these bits. A packed operand has one dword of them.
    #[inline]
    pub fn inline(target: &Target, ty: Type, bits: u64) -> Option<Self> {
        let (signed, bits) = match ty.element.bits() {
            64 => (bits as i64, bits),
            16 if ty.count == 1 && ty.element != Element::B16 => (i64::from(bits as i16), bits & 0xffff),
            16 if ty.count == 1 && bits <= 0xffff => (i64::from(bits as i16), bits),
            _ => (i64::from(bits as i32), bits & 0xffff_ffff),
        };
        if ty.element == Element::F16 && !target.has(Feature::HalfInlineConstants) {
            return None;
        }
        Self::integer(signed).or_else(|| {
            let count = if target.has(Feature::Inv2Pi) { 9 } else { 8 };
            let index = (0..count).find(|&index| inline_float(ty.element, index) == bits)?;
            Some(Self::from_code(FIRST_FLOAT + index as u16))
        })
    }

    #[inline]
    pub const fn is_inline_float(self) -> bool {
        matches!(self.code(), FIRST_FLOAT..=248)
    }

    /// The bits of an inline constant in an operand of type `ty`. Integers are sign-extended to 64 bits.
    #[inline]
    pub fn inline_bits(self, ty: Type) -> Option<u64> {
        match self.code() {
            code @ 128..=192 => Some(u64::from(code - 128)),
            code @ 193..=208 => Some((192 - i64::from(code)) as u64),
            code @ 240..=248 => Some(inline_float(ty.element, usize::from(code - FIRST_FLOAT))),
            _ => None,
        }
    }
}

impl Row {
    /// As [`Operand::inline`], for an operand of this instruction.
    #[inline]
    pub fn inline(&self, target: &Target, ty: Type, bits: u64) -> Option<Operand> {
        if !self.has(Flags::SPLATS) {
            return Operand::inline(target, ty, bits);
        }
        let half = Operand::inline(target, ty, bits & 0xffff)
            .filter(|operand| operand.is_inline_float() && bits >> 16 == bits & 0xffff);
        half.or_else(|| Operand::integer((bits as i32).into()))
    }
}

impl Inst {
    /// The bits of the constant in a slot, before any modifier. A literal is the high half of an f64, and is otherwise
    /// zero-extended.
    pub fn constant(&self, slot: Slot) -> Option<u64> {
        let ty = self.row.operand(slot)?.ty;
        match self[slot] {
            operand if operand.is_inline_float() && self.row.has(Flags::SPLATS) => {
                operand.inline_bits(ty).map(|half| half << 16 | half)
            }
            operand if !operand.is(Operand::LITERAL) => operand.inline_bits(ty),
            _ if ty.element == Element::F64 => Some(u64::from(self.literal) << 32),
            _ => Some(self.literal.into()),
        }
    }

    /// Puts a constant into a slot, inline if it can be. This fails if the bits do not fit a literal, or if another
    /// literal is in use; [`Inst::check`] says whether the form takes a literal there.
    pub fn set_constant(&mut self, target: &Target, slot: Slot, bits: u64) -> Option<()> {
        let spec = self.row.operand(slot)?;
        let inline = self.row.inline(target, spec.ty, bits).filter(|_| spec.role != Role::Constant);
        if inline.is_none() {
            let literal = match spec.ty.element {
                Element::F64 => (bits as u32 == 0).then_some((bits >> 32) as u32)?,
                // Only these values mean the same whether the operation extends with zeros or with the sign.
                Element::B64 => i32::try_from(bits).ok()? as u32,
                _ if spec.ty.is_half() => bits as u32 & 0xffff,
                _ => bits as u32,
            };
            let others = self.operands.iter().enumerate().filter(|(index, _)| *index != slot.index());
            if literal != self.literal && others.into_iter().any(|(_, other)| other.is(Operand::LITERAL)) {
                return None;
            }
            self.literal = literal;
        }
        self[slot] = inline.unwrap_or(Operand::LITERAL).with(self[slot].flags());
        Some(())
    }
}
