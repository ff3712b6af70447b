//! One instruction as a plain value.

use std::ops::{Index, IndexMut};

use crate::{Flags, Form, Format, Generation, Modifier, Op, Operand, Row, Slot, Target};

/// Index it by [`Slot`] for operands, and use [`Inst::get`] and [`Inst::set`] for modifiers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inst {
    pub row: &'static Row,
    /// The second half of a dual-issue instruction, whose operands are in `DST1` and `SRC3` to `SRC5`.
    pub(crate) row_y: Option<&'static Row>,
    pub(crate) form: Form,
    pub operands: [Operand; Slot::COUNT],
    /// The value of every operand that is [`Operand::LITERAL`].
    pub literal: u32,
    /// A memory offset, a DPP control, or the operand in [`Slot::IMMEDIATE`]. Sign-extended where it is signed.
    pub immediate: i32,
    pub(crate) modifiers: [u32; 4],
    /// The first VGPR of each image address after `ADDR`, where they are listed one by one.
    pub(crate) more_addresses: [u8; 12],
    pub(crate) more_address_count: u8,
}

impl Inst {
    /// The operation in its shortest form, with default modifiers and every operand off. `None` if the GPU lacks it.
    #[inline]
    pub fn new(target: &Target, op: Op) -> Option<Self> {
        target.row(op).map(|row| Self::from_row(target, row))
    }

    #[inline]
    pub fn from_row(target: &Target, row: &'static Row) -> Self {
        let mut inst = Self {
            row,
            row_y: None,
            form: row.shortest_form(),
            operands: [Operand::OFF; Slot::COUNT],
            literal: 0,
            immediate: 0,
            modifiers: [0; 4],
            more_addresses: [0; 12],
            more_address_count: 0,
        };
        match row.format {
            Format::Vop3p if !row.has(Flags::MIX) => inst.set(Modifier::OpSelHi, 7),

            Format::Mtbuf => inst.set(Modifier::Format, 1),
            Format::Mubuf if target.generation >= Generation::Gfx12 => inst.set(Modifier::Format, 1),
            Format::Mubuf if row.has(Flags::LDS_ONLY) => inst.set(Modifier::Lds, 1),
            Format::Ds if row.has(Flags::GDS_ONLY) => inst.set(Modifier::Gds, 1),
            Format::Mimg if row.has(Flags::RAY) => {
                inst.set(Modifier::Dmask, 15);
                inst.set(Modifier::Unorm, 1);
                inst.set(Modifier::R128, 1);
            }
            _ => {}
        }
        inst
    }

    /// The same instruction in another form, with that form's default modifiers.
    #[inline]
    pub fn in_form(mut self, form: Form) -> Self {
        const DWORD: u32 = 6;
        const UNUSED_PRESERVE: u32 = 2;
        if self.form <= Form::E64 && form <= Form::E64 {
            self.form = form;
        } else if self.form != form {
            let (sdwa, dpp) = (form == Form::Sdwa, matches!(form, Form::Dpp | Form::E64Dpp));
            let sources = if sdwa { self.row.source_count() } else { 0 };
            let result = sdwa && self.row.format != Format::Vopc && sources > 0;
            self.set(Modifier::DstSel, if result { DWORD } else { 0 });
            self.set(
                Modifier::DstUnused,
                if result && !self.row.has(Flags::SDWA_SOURCE_ONLY) { UNUSED_PRESERVE } else { 0 },
            );
            self.set(Modifier::Src0Sel, if sources > 0 { DWORD } else { 0 });
            self.set(Modifier::Src1Sel, if sources > 1 { DWORD } else { 0 });
            self.set(Modifier::RowMask, if dpp { 15 } else { 0 });
            self.set(Modifier::BankMask, if dpp { 15 } else { 0 });
            self.form = form;
        }
        self
    }

    #[inline]
    pub fn op(&self) -> Op {
        self.row.op
    }

    #[inline]
    pub fn form(&self) -> Form {
        self.form
    }

    /// Whether an atomic returns the old value.
    pub fn returns(&self) -> bool {
        self.is_set(Modifier::Glc) || self.get(Modifier::Th) & 1 == 1
    }

    #[inline]
    pub fn has_literal(&self) -> bool {
        // No early exit, so that this is two vector comparisons.
        self.operands.iter().fold(false, |found, operand| found | operand.is(Operand::LITERAL))
    }

    /// Joins two instructions of one dword into a dual-issue one. `None` if either has no such form or their literals
    /// differ; [`Inst::check`] says whether their registers suit each other.
    pub fn pair(target: &Target, x: &Self, y: &Self) -> Option<Self> {
        const X_OPCODES: u16 = 16;
        let row = target.dual_row(x.op()).filter(|row| row.opcode < X_OPCODES)?;
        let plain = |inst: &Self| matches!(inst.form, Form::E32 | Form::Dual);
        if !plain(x) || !plain(y) || x.has_literal() && y.has_literal() && x.literal != y.literal {
            return None;
        }
        let ([dst, _, a, b, c, ..], [dst_y, _, d, e, f, ..]) = (x.operands, y.operands);
        Some(Self {
            row_y: Some(target.dual_row(y.op())?),
            operands: [dst, dst_y, a, b, c, d, e, f],
            literal: if x.has_literal() { x.literal } else { y.literal },
            ..Self::from_row(target, row)
        })
    }

    /// The halves of a dual-issue instruction. Both read their sources before either writes.
    pub fn unpair(&self) -> Option<[Self; 2]> {
        let [dst, dst_y, a, b, c, d, e, f] = self.operands;
        let off = Operand::OFF;
        Some([
            Self { row_y: None, operands: [dst, off, a, b, c, off, off, off], ..*self },
            Self { row: self.row_y?, row_y: None, operands: [dst_y, off, d, e, f, off, off, off], ..*self },
        ])
    }
}

impl Index<Slot> for Inst {
    type Output = Operand;

    #[inline]
    fn index(&self, slot: Slot) -> &Operand {
        self.operands.get(slot.index()).unwrap_or(&Operand::OFF)
    }
}

impl IndexMut<Slot> for Inst {
    #[inline]
    fn index_mut(&mut self, slot: Slot) -> &mut Operand {
        &mut self.operands[slot.index()]
    }
}
