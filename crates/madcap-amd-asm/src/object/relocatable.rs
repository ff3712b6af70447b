//! Writes an object as a relocatable ELF file.

use std::collections::BTreeMap;

use madcap_ir::diagnostic::Diagnostic;
use object::elf;

use super::elf_writer::{ENTRY_BYTES, File, Header, Strings, put, put_symbol};
use super::{Binding, Object, Os, Referent, RelocationKind};

impl Object {
    /// The file that `llvm-mc -filetype=obj` would write, for `ld.lld` or [`Object::link`].
    pub fn to_relocatable(&self) -> Result<Vec<u8>, Diagnostic> {
        let mut groups: BTreeMap<usize, Vec<u8>> = BTreeMap::new();
        groups.extend(
            self.sections.iter().filter_map(|section| Some((section.group?, elf::GRP_COMDAT.to_le_bytes().to_vec()))),
        );
        // Groups come first, then each section with its relocations.
        let mut next = 1 + groups.len();
        let mut indices = Vec::new();
        for section in &self.sections {
            let members = next..next + 1 + usize::from(!section.relocations.is_empty());
            indices.push(next);
            next = members.end;
            if let Some(group) = section.group.and_then(|signature| groups.get_mut(&signature)) {
                members.for_each(|member| put!(group, member as u32));
            }
        }
        if next >= usize::from(elf::SHN_LORESERVE) - 4 {
            return Err(Diagnostic::error("an object can have at most 65,000 sections"));
        }
        let symbols = self.symbol_table(&indices);

        let mut file = File::new(self.sections.iter().map(|section| section.data.len()).sum::<usize>() + (32 << 10));
        for (&signature, members) in &groups {
            let header = Header::new(b".group", elf::SHT_GROUP, 0, 4, 4);
            file.append(Header { link: next as u32, info: symbols.of_symbol[signature], ..header }, members);
        }
        for section in &self.sections {
            let grouped = if section.group.is_some() { elf::SHF_GROUP } else { 0 };
            let header = Header::new(
                &section.name,
                section.kind,
                section.flags | grouped,
                section.alignment,
                section.entry_size,
            );
            let index = file.append(Header { size: section.size(), ..header }, &section.data);
            let mut entries = Vec::new();
            for relocation in &section.relocations {
                let symbol = match relocation.referent {
                    Referent::Symbol(symbol) => symbols.of_symbol[symbol],
                    Referent::Section(section) => symbols.of_section[section],
                };
                put!(entries, relocation.offset, relocation.kind as u32, symbol);
                if self.os == Os::Hsa {
                    put!(entries, relocation.addend);
                }
                // Where an entry has no addend, the field holds it.
                let addend = if self.os == Os::Hsa { 0 } else { relocation.addend };
                let stored = if relocation.kind == RelocationKind::Rel16 {
                    relocation.kind.field(addend).unwrap_or(0)
                } else {
                    addend
                };
                if let Some(field) = file.bytes.get_mut((file.headers[index].offset + relocation.offset) as usize..) {
                    field
                        .iter_mut()
                        .zip(&stored.to_le_bytes()[..relocation.kind.bytes()])
                        .for_each(|(to, from)| *to |= from);
                }
            }
            if !entries.is_empty() {
                let (prefix, kind, size) =
                    if self.os == Os::Hsa { (".rela", elf::SHT_RELA, ENTRY_BYTES) } else { (".rel", elf::SHT_REL, 16) };
                let header = Header::new(
                    &[prefix.as_bytes(), &section.name].concat(),
                    kind,
                    elf::SHF_INFO_LINK | grouped,
                    8,
                    size,
                );
                file.append(Header { link: next as u32, info: index as u32, ..header }, &entries);
            }
        }
        file.append_symbols(&symbols.entries, symbols.locals, &symbols.names);
        Ok(file.finish(self, 0))
    }

    fn symbol_table(&self, section_indices: &[usize]) -> SymbolTable {
        let (of_symbol, of_section) = (vec![0; self.symbols.len()], vec![0; self.sections.len()]);
        let mut table = SymbolTable {
            entries: vec![0; ENTRY_BYTES as usize],
            names: Strings::new(),
            locals: 0,
            of_symbol,
            of_section,
        };
        let count = |entries: &[u8]| entries.len() as u32 / ENTRY_BYTES as u32;
        for relocation in self.sections.iter().flat_map(|section| &section.relocations) {
            if let Referent::Section(section) = relocation.referent
                && table.of_section[section] == 0
            {
                table.of_section[section] = count(&table.entries);
                put!(table.entries, 0u32, elf::STT_SECTION, 0u8, section_indices[section] as u16, 0u128);
            }
        }
        for local in [true, false] {
            table.locals = count(&table.entries) as usize;
            for (index, symbol) in
                self.symbols.iter().enumerate().filter(|(_, symbol)| (symbol.binding == Binding::Local) == local)
            {
                table.of_symbol[index] = count(&table.entries);
                put_symbol(&mut table.entries, &mut table.names, symbol, |section| (section_indices[section], 0));
            }
        }
        table
    }
}

struct SymbolTable {
    entries: Vec<u8>,
    names: Strings,
    locals: usize,
    /// The entry of each symbol, and of each section that a relocation names.
    of_symbol: Vec<u32>,
    of_section: Vec<u32>,
}
