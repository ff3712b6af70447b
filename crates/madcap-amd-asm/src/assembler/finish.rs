//! What happens once every symbol is known: fixups are resolved or become relocations, and symbols are written out.

use madcap_amd_isa::Feature;
use madcap_ir::diagnostic::Diagnostic;

use super::Assembler;
use super::limits::OVERWORKED;
use super::source::Site;
use crate::cursor::lossy;
use crate::descriptor::set_bits;
use crate::expression::Expr;
use crate::object::{self, Binding, Place, Referent, Relocation, RelocationKind};
use crate::symbols::{Definition, Position, SymbolId};

#[derive(Clone, Copy, PartialEq)]
pub enum Patch {
    Branch,
    Literal {
        relative: bool,
    },
    Data(u8),
    /// Padded to five bytes, since its value is not known in time.
    Leb128,
    /// The first bit and the width.
    Bits((u16, u8)),
}

impl Patch {
    pub fn bytes(self) -> usize {
        match self {
            Self::Branch => 2,
            Self::Literal { .. } => 4,
            Self::Data(bytes) => bytes.into(),
            Self::Leb128 => 5,
            Self::Bits(_) => 0,
        }
    }

    pub fn holds(self, value: i64) -> bool {
        let bits = 8 * self.bytes() as u32;
        !matches!(self, Self::Data(..8)) || (-(1 << (bits - 1))..1 << bits).contains(&value)
    }

    /// The kind of fixup that `llvm-mc` shows for an instruction.
    pub fn llvm_name(self) -> &'static str {
        match self {
            Self::Branch => "fixup_si_sopp_br",
            Self::Literal { relative: true } => "FK_PCRel_4",
            _ => "FK_Data_4",
        }
    }
}

pub struct Fixup<'s> {
    pub position: Position,
    pub patch: Patch,
    pub expr: Expr,
    pub site: Site<'s>,
}

enum Resolved {
    Value(i64),
    Relocation(RelocationKind, SymbolId, i64),
}

impl Assembler<'_> {
    pub(super) fn fail_at(&mut self, site: &Site, message: String) {
        self.report_at(site, Diagnostic::error(message));
    }

    /// Notes the branches that have the one distance which gfx10.1 mishandles, and says whether there are new ones.
    pub(super) fn find_branches_to_pad(&mut self) -> bool {
        let (known, fixups) = (self.padded_branches.len(), std::mem::take(&mut self.fixups));
        for (number, fixup) in fixups.iter().enumerate().filter(|(_, fixup)| fixup.patch == Patch::Branch) {
            if self.target.has(Feature::Offset3fBug) && matches!(self.resolve(fixup), Ok(Resolved::Value(0x3f))) {
                self.padded_branches.insert(number);
            }
        }
        self.fixups = fixups;
        self.padded_branches.len() > known
    }

    pub(super) fn finish(&mut self) {
        self.write_late_descriptors();
        let mut indices = vec![None; self.symbols.all.len()];
        for (number, index) in indices.iter_mut().enumerate().skip(self.predefined) {
            let (id, symbol) = (SymbolId(number as u32), &self.symbols.all[number]);
            let wanted = symbol.definition != Definition::Undefined || symbol.referenced || symbol.binding.is_some();
            if wanted && !symbol.is_temporary() {
                *index = self.export(id);
            }
        }
        for fixup in std::mem::take(&mut self.fixups) {
            match self.resolve(&fixup) {
                Ok(Resolved::Value(value)) => self.apply(&fixup, value),
                Ok(Resolved::Relocation(kind, id, addend)) => {
                    let (referent, addend) = self.referent(kind, id, addend, &mut indices);
                    let relocation = Relocation { offset: fixup.position.offset, kind, referent, addend };
                    self.object.sections[fixup.position.section].relocations.push(relocation);
                }
                Err(why) => self.fail_at(&fixup.site, why),
            }
        }
        if self.symbols.is_overworked() && self.diagnostics.iter().all(|known| known.message != OVERWORKED) {
            self.diagnostics.insert(0, self.site(0).locate(Diagnostic::error(OVERWORKED)));
        }
        let mut groups: Vec<_> =
            self.sections_by_name.iter().filter_map(|(key, &section)| Some((section, key.1?))).collect();
        groups.sort_by_key(|group| group.0);
        for (section, signature) in groups {
            let own = || object::Symbol {
                name: self.symbols[signature].name.to_vec(),
                place: Place::Section(section),
                ..Default::default()
            };
            let index = *indices[signature.0 as usize].get_or_insert_with(|| self.object.add_symbol(own()));
            self.object.sections[section].group = Some(index);
        }
        std::mem::take(&mut self.debug).write(&mut self.object);
        if self.target.gpu.is_generic() && self.object.version < 6 {
            self.diagnostics.push(Diagnostic::error(format!("{} needs code object version 6", self.target.gpu.name)));
        }
    }

    /// Adds a symbol to the object. A variable that is not a number or an address is left out.
    fn export(&mut self, id: SymbolId) -> Option<usize> {
        let (mut kind, mut size) = (self.symbols[id].kind, self.symbols[id].size);
        let (place, value) = match self.symbols[id].definition {
            Definition::Undefined => (Place::Undefined, 0),
            Definition::Label(position) => (Place::Section(position.section), position.offset),
            Definition::Common { alignment, lds } => (if lds { Place::Lds } else { Place::Common }, alignment),
            Definition::Variable(expr) => {
                let sum = self.symbols.evaluate(expr).ok().filter(|sum| sum.subtract.is_none())?;
                match sum.add.map(|base| &self.symbols[base]) {
                    None => (Place::Absolute, sum.constant as u64),
                    Some(base) => {
                        let Definition::Label(position) = base.definition else { return None };
                        (kind, size) = (if kind == Default::default() { base.kind } else { kind }, size.or(base.size));
                        (Place::Section(position.section), position.offset.wrapping_add_signed(sum.constant))
                    }
                }
            }
        };
        let size = size.map_or(Ok(0), |size| self.symbols.constant(size));
        let size = size.unwrap_or_else(|why| {
            let (file, name) = (self.site(0).file_and_line().0.to_owned(), lossy(&self.symbols[id].name));
            self.diagnostics.push(Diagnostic::error(format!("{file}: the size of '{name}' is not a number: {why}")));
            0
        });
        let symbol = &self.symbols[id];
        let binding = match (place, symbol.binding) {
            (Place::Undefined, None | Some(Binding::Local)) => Binding::Global,
            (_, binding) => binding.unwrap_or_default(),
        };
        let (name, visibility) = (symbol.name.to_vec(), symbol.visibility);
        Some(self.object.add_symbol(object::Symbol {
            name,
            place,
            value,
            size: size as u64,
            binding,
            visibility,
            kind,
        }))
    }

    /// A local label is reached through its section, unless the linker must tell it from its neighbours.
    fn referent(
        &mut self,
        kind: RelocationKind,
        id: SymbolId,
        addend: i64,
        indices: &mut [Option<usize>],
    ) -> (Referent, i64) {
        let symbol = &self.symbols[id];
        if let Definition::Label(Position { section, offset }) = symbol.definition
            && symbol.binding.unwrap_or_default() == Binding::Local
        {
            let merged = self.object.sections[section].flags & ::object::elf::SHF_MERGE != 0 && addend != 0;
            if !kind.uses_got() && !merged {
                return (Referent::Section(section), addend.wrapping_add_unsigned(offset));
            }
        }
        let index = &mut indices[id.0 as usize];
        if index.is_none() {
            *index = self.export(id);
        }
        (Referent::Symbol(index.unwrap_or_default()), addend)
    }

    fn resolve(&mut self, fixup: &Fixup) -> Result<Resolved, String> {
        let (sum, Position { section, offset }) = (self.symbols.evaluate(fixup.expr)?, fixup.position);
        let here = |id: SymbolId| match self.symbols[id].definition {
            Definition::Label(position) if position.section == section => {
                Some(position.offset.wrapping_sub(offset) as i64)
            }
            _ => None,
        };
        let Some(id) = sum.add else {
            let value = sum.as_constant().ok_or("a symbol cannot be subtracted from a number")?;
            let value = sum.specifier.and_then(|kind| kind.field(value)).unwrap_or(value);
            let in_range =
                fixup.patch.holds(value) && (fixup.patch != Patch::Branch || (-0x8000..=0xffff).contains(&value));
            return if in_range {
                Ok(Resolved::Value(value))
            } else {
                Err(format!("the value {value} is out of range"))
            };
        };
        let (mut relative, mut addend) =
            (matches!(fixup.patch, Patch::Branch | Patch::Literal { relative: true }), sum.constant);
        if let Some(subtracted) = sum.subtract {
            let distance = here(subtracted).filter(|_| !relative);
            let name = || lossy(&self.symbols[subtracted].name);
            addend = addend.wrapping_sub(
                distance
                    .ok_or_else(|| format!("'{}' can be subtracted only if it is a label in this section", name()))?,
            );
            relative = true;
        }
        let symbol = &self.symbols[id];
        if symbol.definition == Definition::Undefined && (symbol.is_temporary() || fixup.patch == Patch::Branch) {
            return Err(format!("undefined label '{}'", lossy(&symbol.name)));
        }
        let kind = match (sum.specifier, fixup.patch.bytes(), relative) {
            (_, 4, _) if matches!(&*symbol.name, b"SCRATCH_RSRC_DWORD0" | b"SCRATCH_RSRC_DWORD1") => {
                RelocationKind::Abs32Lo
            }
            (Some(kind), bytes, _) if kind.bytes() <= bytes => kind,
            _ if fixup.patch == Patch::Branch => RelocationKind::Rel16,
            (None, 4, true) => RelocationKind::Rel32,
            (None, 4, false) => RelocationKind::Abs32,
            (None, 8, true) => RelocationKind::Rel64,
            (None, 8, false) => RelocationKind::Abs64,
            _ => return Err(format!("the address of '{}' does not fit here", lossy(&symbol.name))),
        };
        match here(id) {
            Some(distance)
                if relative && sum.specifier.is_none() && symbol.binding.unwrap_or_default() == Binding::Local =>
            {
                kind.field(distance.wrapping_add(addend))
                    .map(Resolved::Value)
                    .ok_or_else(|| "branch size exceeds simm16".to_owned())
            }
            _ => Ok(Resolved::Relocation(kind, id, addend)),
        }
    }

    fn apply(&mut self, fixup: &Fixup, value: i64) {
        let field = &mut self.object.sections[fixup.position.section].data[fixup.position.offset as usize..];
        match fixup.patch {
            Patch::Bits(bits) => set_bits(field, bits, value as u64),
            Patch::Leb128 => {
                (0..5).for_each(|index| field[index] = (value >> (7 * index)) as u8 & 0x7f | u8::from(index < 4) << 7)
            }
            patch => field[..patch.bytes()].copy_from_slice(&value.to_le_bytes()[..patch.bytes()]),
        }
    }
}
