//! The tables that a loader reads. They are added at their final size, and filled once addresses are known.

use object::elf;

use super::{Linker, LoaderRelocation, Output, RELATIVE64, Rank, is_exported};
use crate::object::elf_writer::{ENTRY_BYTES, Header, Strings, put, put_symbol};
use crate::object::{Place, RelocationKind};

impl Linker {
    fn buckets(&self) -> u32 {
        (self.dynamic.iter().filter(|&&index| self.object.symbols[index].place != Place::Undefined).count() as u32 / 4)
            .max(1)
    }

    /// Undefined symbols come first, and the others in the order of their GNU hash buckets.
    pub(super) fn choose_dynamic_symbols(&mut self) {
        let symbols = &self.object.symbols;
        self.dynamic = (0..symbols.len()).filter(|&index| is_exported(&symbols[index])).collect();
        let buckets = self.buckets();
        self.dynamic.sort_by_cached_key(|&index| {
            (symbols[index].place != Place::Undefined).then(|| elf::gnu_hash(&symbols[index].name) % buckets)
        });
        self.dynamic_index = vec![0; symbols.len()];
        self.dynamic.iter().zip(1..).for_each(|(&symbol, entry)| self.dynamic_index[symbol] = entry);
    }

    pub(super) fn add_tables(&mut self) {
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

    pub(super) fn fill_tables(&mut self, relocations: &[LoaderRelocation]) {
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
}
