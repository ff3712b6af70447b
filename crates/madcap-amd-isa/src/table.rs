//! The compiled instruction tables, and the ways into them: by operation, by name and by opcode.

use crate::name_hash::{NAME_SLOTS, name_hash};
use crate::{Class, Element, Feature, Flags, Format, OperandSpec, Role, Row, Slot, SourceModifiers, Target, Type};

include!(concat!(env!("OUT_DIR"), "/ops.rs"));
include!(concat!(env!("OUT_DIR"), "/rows.rs"));

/// A piece of `NAMES`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Name {
    start: u16,
    length: u8,
}

impl Name {
    const fn new(start: u16, length: u8) -> Self {
        Self { start, length }
    }

    #[inline]
    fn text(self) -> &'static str {
        &NAMES[self.start.into()..][..self.length.into()]
    }
}

/// A mnemonic, and the row that it means in some generations. Those with the same name are neighbours.
struct Spelling {
    name: Name,
    row: u16,
    generations: u16,
}

impl Spelling {
    const fn new(name: Name, row: u16, generations: u16) -> Self {
        Self { name, row, generations }
    }
}

const fn row(
    op: Op,
    name: Name,
    format: Format,
    opcode: u16,
    operands: (u16, u8),
    flags: &[Flags],
    home: (u16, Feature),
) -> Row {
    Row { op, format, opcode, flags: Flags::union(flags), feature: home.1, generations: home.0, name, operands }
}

const fn spec(slot: Slot, role: Role, ty: Type, class: &[u8], modifiers: SourceModifiers) -> OperandSpec {
    OperandSpec { slot, role, ty, class: Class::from_letters(class), modifiers }
}

static OPCODES_OF_FORMAT: [(u16, u16); Format::COUNT] = {
    let mut ranges = [(0, 0); Format::COUNT];
    let mut index = 0;
    while index < FORMAT_RANGES.len() {
        let (format, start, end) = FORMAT_RANGES[index];
        ranges[format as usize] = (start, end);
        index += 1;
    }
    ranges
};

/// Every mnemonic of every GPU.
pub fn mnemonics() -> impl Iterator<Item = &'static str> {
    SPELLINGS.chunk_by(|a, b| a.name == b.name).map(|same| same[0].name.text())
}

impl Op {
    /// How many operations there are, for tables indexed by `op as usize`.
    pub const COUNT: usize = OPS.len();

    /// The name in the tables. [`Row::name`] is what a given GPU calls it.
    pub fn name(self) -> &'static str {
        OPS[self as usize].0.text()
    }

    #[inline]
    fn rows(self) -> impl Iterator<Item = &'static Row> {
        ROWS[OPS[self as usize].1.into()..].iter().take_while(move |row| row.op == self)
    }
}

impl Row {
    #[inline]
    pub fn name(&self) -> &'static str {
        self.name.text()
    }

    /// The operands in the order of the assembly text, as the widest form takes them.
    #[inline]
    pub fn operands(&self) -> &'static [OperandSpec] {
        &OPERANDS[self.operands.0.into()..][..self.operands.1.into()]
    }
}

impl Target {
    #[inline]
    fn provides(&self, row: &Row) -> bool {
        row.generations & self.generation.bit() != 0 && self.has(row.feature)
    }

    /// Every row that this GPU has.
    pub fn rows(&self) -> impl Iterator<Item = &'static Row> {
        ROWS.iter().filter(|row| self.provides(row))
    }

    #[inline]
    pub fn row(&self, op: Op) -> Option<&'static Row> {
        op.rows().find(|row| self.provides(row) && row.format != Format::Vopd)
    }

    pub fn supports(&self, op: Op) -> bool {
        self.row(op).is_some()
    }

    /// The row of an operation as one half of a dual-issue instruction.
    pub fn dual_row(&self, op: Op) -> Option<&'static Row> {
        op.rows().find(|row| self.provides(row) && row.format == Format::Vopd)
    }

    /// The row for a lower-case mnemonic that has no suffix such as `_e32`.
    pub fn row_named(&self, name: &[u8]) -> Option<&'static Row> {
        let first = (name_hash(name)..)
            .map_while(|slot| SPELLINGS.get(SPELLING_SLOTS[slot % NAME_SLOTS].into()..).filter(|rest| !rest.is_empty()))
            .find(|rest| rest[0].name.text().as_bytes() == name)?;
        first
            .iter()
            .take_while(|spelling| spelling.name == first[0].name)
            .filter(|spelling| spelling.generations & self.generation.bit() != 0)
            .map(|spelling| &ROWS[usize::from(spelling.row)])
            .find(|row| self.has(row.feature))
    }

    pub(crate) fn row_with_opcode(&self, format: Format, opcode: u32) -> Option<&'static Row> {
        let (start, end) = OPCODES_OF_FORMAT[format as usize];
        let rows = &BY_OPCODE[start.into()..end.into()];
        rows[rows.partition_point(|entry| u32::from(entry.0) < opcode)..]
            .iter()
            .take_while(|entry| u32::from(entry.0) == opcode)
            .map(|entry| &ROWS[usize::from(entry.1)])
            .find(|row| self.provides(row))
    }
}
