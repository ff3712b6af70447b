//! Links one object into a code object, laid out as `ld.lld -shared` would.
//!
//! Sections are merged by name, the tables that a loader needs are added as sections of their own, and all are given
//! addresses in four segments: read-only, code, read-only after loading, and writable. Then relocations are applied.

use madcap_ir::diagnostic::Diagnostic;
use object::elf;

use super::elf_writer::{ENTRY_BYTES, File, HEADER_BYTES, Header, SEGMENT_BYTES, Strings, put, put_symbol};
use super::{Binding, Object, Place, Referent, Relocation, RelocationKind, Section, Symbol, SymbolKind, Visibility};
use crate::cursor::lossy;

const PAGE: u64 = 4096;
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
        for index in 0..self.symbols.len() {
            if self.symbols[index].place == Place::Common {
                let bss = self.section(".bss");
                let (symbol, section) = (&mut self.symbols[index], &mut self.sections[bss]);
                if symbol.size.saturating_add(symbol.value).saturating_add(section.data.len() as u64)
                    > crate::SIZE_LIMIT
                {
                    return Err(Diagnostic::error(format!("'{}' is too large", lossy(&symbol.name))));
                }
                section.align(symbol.value.max(1));
                (symbol.place, symbol.value) = (Place::Section(bss), section.data.len() as u64);
                section.data.resize((symbol.value + symbol.size) as usize, 0);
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

    fn merge_sections(&mut self) -> Result<(), Diagnostic> {
        const MERGED: [&str; 7] = [".text", ".rodata", ".data.rel.ro", ".data", ".bss", ".init_array", ".fini_array"];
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
            let Output { header, data, .. } = &mut self.outputs[output];
            header.alignment = header.alignment.max(section.alignment);
            if header.entry_size != section.entry_size {
                (header.flags, header.entry_size) = (header.flags & !(elf::SHF_MERGE | elf::SHF_STRINGS), 0);
            }
            let offset = data.len().next_multiple_of(section.alignment.max(1) as usize);
            if header.alignment > 1 << 20 || offset as u64 > crate::SIZE_LIMIT {
                return Err(Diagnostic::error(format!(
                    "section '{}' is too large, or aligned to more than 1 MiB",
                    lossy(&name)
                )));
            }
            data.resize(offset, 0);
            data.extend_from_slice(&section.data);
            self.homes.push((name, offset as u64));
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

    fn buckets(&self) -> u32 {
        (self.dynamic.iter().filter(|&&index| self.object.symbols[index].place != Place::Undefined).count() as u32 / 4)
            .max(1)
    }

    /// Undefined symbols come first, and the others in the order of their GNU hash buckets.
    fn choose_dynamic_symbols(&mut self) {
        let symbols = &self.object.symbols;
        self.dynamic = (0..symbols.len()).filter(|&index| is_exported(&symbols[index])).collect();
        let buckets = self.buckets();
        self.dynamic.sort_by_cached_key(|&index| {
            (symbols[index].place != Place::Undefined).then(|| elf::gnu_hash(&symbols[index].name) % buckets)
        });
        self.dynamic_index = vec![0; symbols.len()];
        self.dynamic.iter().zip(1..).for_each(|(&symbol, entry)| self.dynamic_index[symbol] = entry);
    }

    fn add_tables(&mut self) {
        let mut dynamic_relocations = 0;
        for relocation in
            self.object.sections.iter().filter(|section| section.is_loaded()).flat_map(|section| &section.relocations)
        {
            let referent = relocation.referent;
            let new_entry = relocation.kind.uses_got() && !self.got_index.contains_key(&referent);
            if new_entry {
                self.got_index.insert(referent, self.got.len() as u64);
                self.got.push(referent);
            }
            dynamic_relocations +=
                usize::from((new_entry || relocation.kind == RelocationKind::Abs64) && self.needs_loader(referent));
        }
        let names = self.dynamic.iter().map(|&index| self.object.symbols[index].name.len() + 1).sum::<usize>() + 1;
        let (entry, writable) = (ENTRY_BYTES as usize, elf::SHF_WRITE);
        let tables = [
            (Rank::Tables, ".dynsym", elf::SHT_DYNSYM, 0, (8, ENTRY_BYTES), vec![0; entry * (self.dynamic.len() + 1)]),
            (Rank::Tables, ".gnu.hash", elf::SHT_GNU_HASH, 0, (8, 0), self.gnu_hash_table()),
            (Rank::Tables, ".hash", elf::SHT_HASH, 0, (4, 4), self.hash_table()),
            (Rank::Tables, ".dynstr", elf::SHT_STRTAB, 0, (1, 0), vec![0; names]),
            (Rank::Tables, ".rela.dyn", elf::SHT_RELA, 0, (8, ENTRY_BYTES), vec![0; entry * dynamic_relocations]),
            (Rank::Relro, ".dynamic", elf::SHT_DYNAMIC, writable, (8, 16), vec![0]),
            (Rank::Relro, ".got", elf::SHT_PROGBITS, writable, (8, 0), vec![0; 8 * self.got.len()]),
            (Rank::Relro, ".relro_padding", elf::SHT_NOBITS, writable, (1, 0), vec![0]),
        ];
        self.outputs.retain(|output| tables.iter().all(|table| table.1.as_bytes() != output.header.name));
        for (rank, name, kind, flags, (alignment, entry_size), data) in
            tables.into_iter().filter(|table| !table.5.is_empty())
        {
            self.outputs.push(Output {
                rank,
                header: Header::new(name.as_bytes(), kind, elf::SHF_ALLOC | flags, alignment, entry_size),
                data,
            });
        }
        self.outputs.sort_by_key(|output| output.rank);
        let is_relative = |referent| !self.is_preemptible(referent) && !self.is_absolute(referent);
        let pointers =
            self.object.sections.iter().filter(|section| section.is_loaded()).flat_map(|section| &section.relocations);
        let pointers = pointers
            .filter(|relocation| relocation.kind == RelocationKind::Abs64)
            .map(|relocation| relocation.referent);
        let entries = self.dynamic_entries(
            pointers.chain(self.got.iter().copied()).filter(|&referent| is_relative(referent)).count(),
        );
        self.set(".dynamic", entries);
    }

    fn set(&mut self, name: &str, data: Vec<u8>) {
        if let Some(index) = self.find(name.as_bytes()) {
            self.outputs[index].data = data;
        }
    }

    fn hash_table(&self) -> Vec<u8> {
        let count = self.dynamic.len() + 1;
        let mut words = vec![0u32; 2 + 2 * count];
        words[..2].fill(count as u32);
        for (&symbol, entry) in self.dynamic.iter().zip(1..) {
            let bucket = 2 + elf::hash(&self.object.symbols[symbol].name) as usize % count;
            words[2 + count + entry] = std::mem::replace(&mut words[bucket], entry as u32);
        }
        words.into_iter().flat_map(u32::to_le_bytes).collect()
    }

    fn gnu_hash_table(&self) -> Vec<u8> {
        const SECOND_BIT_SHIFT: u32 = 26;
        let defined = self
            .dynamic
            .iter()
            .map(|&index| &self.object.symbols[index])
            .filter(|symbol| symbol.place != Place::Undefined);
        let hashes: Vec<_> = defined.map(|symbol| elf::gnu_hash(&symbol.name)).collect();
        let (count, first) = (self.buckets(), (self.dynamic.len() + 1 - hashes.len()) as u32);
        let mut filter = vec![0u64; (hashes.len() * 12 / 64 + 1).next_power_of_two()];
        let (mut buckets, mut chains, words) = (vec![0; count as usize], Vec::new(), filter.len());
        for run in hashes.chunk_by(|a, b| a % count == b % count) {
            buckets[(run[0] % count) as usize] = first + chains.len() as u32;
            for (index, hash) in run.iter().enumerate() {
                filter[*hash as usize / 64 % words] |= 1 << (hash % 64) | 1 << ((hash >> SECOND_BIT_SHIFT) % 64);
                chains.push(hash & !1 | u32::from(index + 1 == run.len()));
            }
        }
        let mut table = Vec::new();
        put!(table, count, first, words as u32, SECOND_BIT_SHIFT);
        filter.iter().for_each(|word| put!(table, word));
        buckets.iter().chain(&chains).for_each(|word| put!(table, word));
        table
    }

    fn dynamic_entries(&self, relative_count: usize) -> Vec<u8> {
        let extent = |name: &str| {
            self.find(name.as_bytes())
                .map(|index| (self.outputs[index].header.address, self.outputs[index].data.len() as u64))
        };
        let mut entries = Vec::new();
        if let Some((address, size)) = extent(".rela.dyn") {
            entries.extend([(elf::DT_RELA, address), (elf::DT_RELASZ, size), (elf::DT_RELAENT, ENTRY_BYTES)]);
            entries.extend((relative_count > 0).then_some((elf::DT_RELACOUNT, relative_count as u64)));
        }
        let (names, names_size) = extent(".dynstr").unwrap_or_default();
        entries.extend([
            (elf::DT_SYMTAB, self.address_of(".dynsym")),
            (elf::DT_SYMENT, ENTRY_BYTES),
            (elf::DT_STRTAB, names),
            (elf::DT_STRSZ, names_size),
        ]);
        entries.extend([(elf::DT_GNU_HASH, self.address_of(".gnu.hash")), (elf::DT_HASH, self.address_of(".hash"))]);
        for (name, start, length) in [
            (".init_array", elf::DT_INIT_ARRAY, elf::DT_INIT_ARRAYSZ),
            (".fini_array", elf::DT_FINI_ARRAY, elf::DT_FINI_ARRAYSZ),
        ] {
            entries.extend(extent(name).into_iter().flat_map(|(address, size)| [(start, address), (length, size)]));
        }
        entries
            .into_iter()
            .chain([(elf::DT_NULL, 0)])
            .flat_map(|(tag, value)| [u64::from(tag), value])
            .flat_map(u64::to_le_bytes)
            .collect()
    }

    /// Gives the loaded sections their addresses and offsets, and returns the program headers.
    fn lay_out(&mut self) -> Vec<u8> {
        let loaded = self.outputs.iter().take_while(|output| output.rank != Rank::Unloaded).count();
        let same_segment = |a: &Output, b: &Output| a.rank.segment() == b.rank.segment();
        let notes = self.outputs.iter().take_while(|output| output.rank == Rank::Note).count();
        let table_bytes =
            SEGMENT_BYTES * (4 + self.outputs[..loaded].chunk_by(same_segment).count() + notes.min(1)) as u64;
        let (mut offset, mut address) = (HEADER_BYTES + table_bytes, HEADER_BYTES + table_bytes);
        let (mut table, mut relro) = (Vec::new(), [0; 4]);
        let mut segment = |kind: u32, flags: u32, [offset, address, in_file, in_memory]: [u64; 4], alignment: u64| {
            put!(table, kind, flags, offset, address, address, in_file, in_memory, alignment);
        };
        segment(elf::PT_PHDR, elf::PF_R, [HEADER_BYTES, HEADER_BYTES, table_bytes, table_bytes], 8);
        for sections in self.outputs[..loaded].chunk_by_mut(same_segment) {
            let (rank, page) = (
                sections[0].rank.segment(),
                sections.iter().map(|output| output.header.alignment).fold(PAGE, u64::max),
            );
            let mut start = (0, 0);
            if rank != Rank::ReadOnly {
                offset = offset.next_multiple_of(sections[0].header.alignment);
                address = address.next_multiple_of(page) + offset % page;
                start = (offset, address);
            }
            for Output { header, data, .. } in sections {
                address = address.next_multiple_of(header.alignment);
                header.size = if header.name == b".relro_padding" {
                    address.next_multiple_of(PAGE) - address
                } else {
                    data.len() as u64
                };
                (header.address, header.offset) = (address, address - start.1 + start.0);
                address += header.size;
                if header.kind != elf::SHT_NOBITS {
                    offset = header.offset + header.size;
                }
            }
            let extent = [start.0, start.1, offset - start.0, address - start.1];
            let access = match rank {
                Rank::ReadOnly => 0,
                Rank::Code => elf::PF_X,
                _ => elf::PF_W,
            };
            if address > start.1 {
                segment(elf::PT_LOAD, elf::PF_R | access, extent, page);
            }
            if rank == Rank::Relro {
                relro = extent;
            }
        }
        let span = |first: &Header, last: &Header| {
            [
                first.offset,
                first.address,
                last.address + last.size - first.address,
                last.address + last.size - first.address,
            ]
        };
        if let Some(dynamic) = self.find(b".dynamic").map(|index| &self.outputs[index].header) {
            segment(elf::PT_DYNAMIC, elf::PF_R | elf::PF_W, span(dynamic, dynamic), 8);
        }
        segment(elf::PT_GNU_RELRO, elf::PF_R, relro, 1);
        segment(elf::PT_GNU_STACK, elf::PF_R | elf::PF_W, [0; 4], 0);
        if notes > 0 {
            segment(elf::PT_NOTE, elf::PF_R, span(&self.outputs[0].header, &self.outputs[notes - 1].header), 4);
        }
        let place = |(name, offset): &(Vec<u8>, u64)| {
            self.find(name).map_or((0, 0), |index| (index + 1, self.outputs[index].header.address + offset))
        };
        self.placed = self.homes.iter().map(place).collect();
        table
    }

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

    fn relocate(&mut self) -> Result<Vec<LoaderRelocation>, Diagnostic> {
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

    fn fill_tables(&mut self, relocations: &[LoaderRelocation]) {
        let (mut symbols, mut names, mut entries) = (vec![0; ENTRY_BYTES as usize], Strings::new(), Vec::new());
        for &index in &self.dynamic {
            put_symbol(&mut symbols, &mut names, &self.object.symbols[index], |section| self.placed[section]);
        }
        relocations.iter().for_each(|(kind, symbol, address, addend)| put!(entries, address, kind, symbol, addend));
        let dynamic = self.dynamic_entries(relocations.iter().filter(|relocation| relocation.0 == RELATIVE64).count());
        for (name, data) in [(".dynsym", symbols), (".dynstr", names.0), (".rela.dyn", entries), (".dynamic", dynamic)]
        {
            self.set(name, data);
        }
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
