//! Links one object into a code object, laid out as `ld.lld -shared` would.
//!
//! Sections are merged by name, the tables that a loader needs are added as sections of their own, and all are given
//! addresses in four segments: read-only, code, read-only after loading, and writable. Then relocations are applied.

mod layout;
mod relocate;
mod tables;

use madcap_ir::diagnostic::Diagnostic;
use object::elf;

use super::elf_writer::{ENTRY_BYTES, File, Header, SEGMENT_BYTES, Strings, put_symbol};
use super::{Binding, Object, Place, Referent, Section, Symbol, SymbolKind, Visibility};
use crate::cursor::lossy;

pub(super) const RELATIVE64: u32 = 13;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Note,
    Tables,
    ReadOnly,
    Code,
    Relro,
    Data,
    Zeros,
    Unloaded,
}

impl Rank {
    fn of(section: &Section) -> Self {
        let relro = section.name.starts_with(b".data.rel.ro")
            || matches!(section.kind, elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY);
        match section.kind {
            _ if !section.is_loaded() => Self::Unloaded,
            elf::SHT_NOTE => Self::Note,
            elf::SHT_NOBITS => Self::Zeros,
            _ if section.is_code() => Self::Code,
            _ if relro => Self::Relro,
            _ if section.flags & elf::SHF_WRITE != 0 => Self::Data,
            _ => Self::ReadOnly,
        }
    }

    fn segment(self) -> Self {
        match self {
            Self::Note | Self::Tables => Self::ReadOnly,
            Self::Zeros => Self::Data,
            _ => self,
        }
    }
}

struct Output {
    rank: Rank,
    header: Header,
    data: Vec<u8>,
}

struct Linker {
    object: Object,
    outputs: Vec<Output>,
    /// The output of each of the object's sections, by name, and its offset there.
    homes: Vec<(Vec<u8>, u64)>,
    /// The header index and the address of each of the object's sections, once they are laid out.
    placed: Vec<(usize, u64)>,
    /// The symbols of `.dynsym` in their order, and the entry of each symbol.
    dynamic: Vec<usize>,
    dynamic_index: Vec<u32>,
    /// What each entry of the global offset table points at.
    got: Vec<Referent>,
    got_index: rustc_hash::FxHashMap<Referent, u64>,
}

impl Object {
    /// The code object that a driver loads.
    pub fn link(mut self) -> Result<Vec<u8>, Diagnostic> {
        self.allocate_common_symbols()?;
        let (outputs, homes, placed, dynamic, dynamic_index, got, got_index) = Default::default();
        let mut linker = Linker { object: self, outputs, homes, placed, dynamic, dynamic_index, got, got_index };
        linker.merge_sections()?;
        linker.choose_dynamic_symbols();
        linker.add_tables();
        let segments = linker.lay_out();
        let relocations = linker.relocate()?;
        linker.fill_tables(&relocations);
        Ok(linker.write(&segments))
    }

    fn allocate_common_symbols(&mut self) -> Result<(), Diagnostic> {
        let mut bss = None;
        for index in 0..self.symbols.len() {
            if self.symbols[index].place == Place::Common {
                let bss = *bss.get_or_insert_with(|| self.section(".bss"));
                let (symbol, section) = (&mut self.symbols[index], &mut self.sections[bss]);
                let (alignment, size) = (symbol.value.max(1), symbol.size);
                let end = section.size().saturating_add(alignment).saturating_add(size);
                if end > crate::ZEROS_LIMIT || !alignment.is_power_of_two() {
                    return Err(Diagnostic::error(format!("'{}' is too large or badly aligned", lossy(&symbol.name))));
                }
                section.alignment = section.alignment.max(alignment);
                (symbol.place, symbol.value) = (Place::Section(bss), section.size().next_multiple_of(alignment));
                section.zeros += symbol.value + size - section.size();
            }
        }
        Ok(())
    }
}

fn is_exported(symbol: &Symbol) -> bool {
    symbol.binding != Binding::Local && matches!(symbol.visibility, Visibility::Default | Visibility::Protected)
}

impl Linker {
    fn find(&self, name: &[u8]) -> Option<usize> {
        self.outputs.iter().position(|output| output.header.name == name)
    }

    fn address_of(&self, name: &str) -> u64 {
        self.find(name.as_bytes()).map_or(0, |index| self.outputs[index].header.address)
    }

    fn set(&mut self, name: &str, data: Vec<u8>) {
        if let Some(index) = self.find(name.as_bytes()) {
            self.outputs[index].data = data;
        }
    }

    fn merge_sections(&mut self) -> Result<(), Diagnostic> {
        const MERGED: [&str; 7] = [".text", ".rodata", ".data.rel.ro", ".data", ".bss", ".init_array", ".fini_array"];
        let mut held = 0;
        for index in 0..self.object.sections.len() {
            let section = &self.object.sections[index];
            let under =
                |prefix: &&str| section.name.strip_prefix(prefix.as_bytes()).is_some_and(|rest| rest.starts_with(b"."));
            let name = MERGED.into_iter().find(under).map_or(&section.name[..], str::as_bytes).to_vec();
            if name == b".note.GNU-stack" {
                self.homes.push((name, 0));
                continue;
            }
            let output = self.find(&name).unwrap_or_else(|| {
                let header = Header::new(&name, section.kind, section.flags, 1, section.entry_size);
                self.outputs.push(Output { rank: Rank::of(section), header, data: Vec::new() });
                self.outputs.len() - 1
            });
            let Output { rank, header, data } = &mut self.outputs[output];
            if header.kind == elf::SHT_NOBITS && section.has_contents() {
                (*rank, header.kind) = (Rank::of(section), section.kind);
            }
            header.alignment = header.alignment.max(section.alignment);
            if header.entry_size != section.entry_size {
                (header.flags, header.entry_size) = (header.flags & !(elf::SHF_MERGE | elf::SHF_STRINGS), 0);
            }
            let offset = header.size.next_multiple_of(section.alignment.max(1));
            header.size = offset + section.size();
            let has_contents = header.kind != elf::SHT_NOBITS;
            held += if has_contents { header.size - data.len() as u64 } else { 0 };
            if header.alignment > 1 << 20 || held > crate::SIZE_LIMIT || header.size > crate::ZEROS_LIMIT {
                return Err(Diagnostic::error(format!(
                    "section '{}' is too large, or aligned to more than 1 MiB",
                    lossy(&name)
                )));
            }
            if has_contents {
                data.resize(offset as usize, 0);
                data.extend_from_slice(&std::mem::take(&mut self.object.sections[index].data));
                data.resize(header.size as usize, 0);
            }
            self.homes.push((name, offset));
            if self.outputs.len() > 1000 {
                return Err(Diagnostic::error("a code object can have at most 1,000 sections"));
            }
        }
        Ok(())
    }

    /// Whether the loader may bind the name to something else, so that only it can fill in the address.
    fn is_preemptible(&self, referent: Referent) -> bool {
        let open = |symbol: &Symbol| symbol.binding != Binding::Local && symbol.visibility == Visibility::Default;
        matches!(referent, Referent::Symbol(index) if open(&self.object.symbols[index]))
    }

    fn is_absolute(&self, referent: Referent) -> bool {
        matches!(referent, Referent::Symbol(index) if !matches!(self.object.symbols[index].place, Place::Section(_)))
    }

    fn needs_loader(&self, referent: Referent) -> bool {
        self.is_preemptible(referent) || !self.is_absolute(referent)
    }

    fn write(self, segments: &[u8]) -> Vec<u8> {
        let index_of = |name: &str| self.find(name.as_bytes()).map_or(0, |index| index + 1);
        let mut file = File::new(self.outputs.iter().map(|output| output.data.len()).sum::<usize>() + (32 << 10));
        file.bytes.extend_from_slice(segments);
        for Output { rank, header, data } in &self.outputs {
            let (link, info) = match header.kind {
                elf::SHT_DYNSYM => (index_of(".dynstr"), 1),
                elf::SHT_DYNAMIC => (index_of(".dynstr"), 0),
                elf::SHT_GNU_HASH | elf::SHT_HASH | elf::SHT_RELA => (index_of(".dynsym"), 0),
                _ => (0, 0),
            };
            let header = Header { link: link as u32, info, ..header.clone() };
            if *rank == Rank::Unloaded {
                file.append(header, data);
                continue;
            } else if header.kind != elf::SHT_NOBITS {
                file.bytes.resize(header.offset as usize, 0);
                file.bytes.extend_from_slice(data);
            }
            file.headers.push(header);
        }
        let (mut table, mut names) = (vec![0; ENTRY_BYTES as usize], Strings::new());
        let (exported, mut locals): (Vec<_>, Vec<_>) =
            self.object.symbols.iter().partition(|symbol| is_exported(symbol));
        locals.retain(|symbol| symbol.place != Place::Undefined);
        locals.sort_by_key(|symbol| symbol.kind != SymbolKind::File);
        for symbol in &locals {
            put_symbol(&mut table, &mut names, &Symbol { binding: Binding::Local, ..(*symbol).clone() }, |section| {
                self.placed[section]
            });
        }
        let dynamic = Symbol {
            name: b"_DYNAMIC".to_vec(),
            place: Place::Section(0),
            visibility: Visibility::Hidden,
            ..Symbol::default()
        };
        put_symbol(&mut table, &mut names, &dynamic, |_| (index_of(".dynamic"), self.address_of(".dynamic")));
        exported.iter().for_each(|symbol| put_symbol(&mut table, &mut names, symbol, |section| self.placed[section]));
        file.append_symbols(&table, locals.len() + 2, &names);
        file.finish(&self.object, (segments.len() as u64 / SEGMENT_BYTES) as u16)
    }
}

/// Type, symbol, address and addend.
type LoaderRelocation = (u32, u32, u64, i64);
