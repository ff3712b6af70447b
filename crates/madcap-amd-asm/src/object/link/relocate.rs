//! Applies each relocation, or leaves it to the loader.

use madcap_ir::diagnostic::Diagnostic;

use super::{Linker, LoaderRelocation, RELATIVE64};
use crate::cursor::lossy;
use crate::object::elf_writer::put;
use crate::object::{Binding, Place, Referent, Relocation, RelocationKind, Section};

impl Linker {
    fn value(&self, referent: Referent) -> Result<u64, Diagnostic> {
        let symbol = match referent {
            Referent::Section(section) => return Ok(self.placed[section].1),
            Referent::Symbol(index) => &self.object.symbols[index],
        };
        match symbol.place {
            Place::Section(section) => Ok(self.placed[section].1.wrapping_add(symbol.value)),
            Place::Absolute => Ok(symbol.value),
            _ if symbol.binding == Binding::Weak || self.is_preemptible(referent) => Ok(0),
            _ => Err(Diagnostic::error(format!("undefined symbol '{}'", lossy(&symbol.name)))),
        }
    }

    /// What the loader must do for a pointer: its type, address, symbol and addend.
    fn for_loader(
        &self,
        address: u64,
        referent: Referent,
        addend: i64,
    ) -> Result<Option<LoaderRelocation>, Diagnostic> {
        let value = self.value(referent)?.wrapping_add_signed(addend) as i64;
        Ok(match referent {
            Referent::Symbol(index) if self.is_preemptible(referent) => {
                Some((RelocationKind::Abs64 as u32, self.dynamic_index[index], address, addend))
            }
            _ => self.needs_loader(referent).then_some((RELATIVE64, 0, address, value)),
        })
    }

    pub(super) fn relocate(&mut self) -> Result<Vec<LoaderRelocation>, Diagnostic> {
        let (mut for_loader, mut got, got_address) = (Vec::new(), Vec::new(), self.address_of(".got"));
        for &referent in &self.got {
            let entry = self.for_loader(got_address + got.len() as u64, referent, 0)?;
            put!(got, if entry.is_some() { 0 } else { self.value(referent)? });
            for_loader.extend(entry);
        }
        self.set(".got", got);
        for (index, section) in self.object.sections.iter().enumerate().filter(|(index, _)| self.placed[*index].0 != 0)
        {
            for relocation in &section.relocations {
                let &Relocation { offset, kind, referent, addend } = relocation;
                let address = self.placed[index].1.wrapping_add(offset);
                if kind == RelocationKind::Abs64
                    && section.is_loaded()
                    && let Some(entry) = self.for_loader(address, referent, addend)?
                {
                    for_loader.push(entry);
                    continue;
                }
                let value = self.field(section, relocation, address, got_address)?;
                let output = &mut self.outputs[self.placed[index].0 - 1];
                let field = output
                    .data
                    .get_mut(address.wrapping_sub(output.header.address) as usize..)
                    .and_then(|rest| rest.get_mut(..kind.bytes()));
                field
                    .ok_or_else(|| Diagnostic::error("a relocation lies outside its section"))?
                    .copy_from_slice(&value.to_le_bytes()[..kind.bytes()]);
            }
        }
        for_loader.sort_by_key(|&(kind, symbol, address, _)| (kind != RELATIVE64, symbol, address));
        Ok(for_loader)
    }

    fn field(
        &self,
        section: &Section,
        relocation: &Relocation,
        address: u64,
        got_address: u64,
    ) -> Result<i64, Diagnostic> {
        let &Relocation { kind, referent, addend, .. } = relocation;
        let symbol = if let Referent::Symbol(index) = referent { Some(&self.object.symbols[index]) } else { None };
        let error = |why: &str| {
            Diagnostic::error(format!(
                "cannot link the reference to '{}': {why}",
                lossy(symbol.map_or(b"a local label", |symbol| &symbol.name))
            ))
        };
        let destination = match self.got_index.get(&referent) {
            Some(entry) if kind.uses_got() => got_address + 8 * entry,
            _ if section.is_loaded()
                && symbol.is_some_and(|symbol| {
                    matches!(symbol.place, Place::Undefined | Place::Lds) && symbol.binding != Binding::Weak
                }) =>
            {
                return Err(error("it is not defined"));
            }
            _ if section.is_loaded() && !kind.is_relative() && !self.is_absolute(referent) => {
                return Err(error("a code object can be loaded anywhere, so use @rel32 or a 64-bit pointer"));
            }
            _ => self.value(referent)?,
        };
        let value = destination.wrapping_add_signed(addend).wrapping_sub(if kind.is_relative() { address } else { 0 });
        kind.field(value as i64).ok_or_else(|| error("it is too far for a branch"))
    }
}
