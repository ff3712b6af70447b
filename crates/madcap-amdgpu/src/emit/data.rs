//! Variables and aliases.

use madcap_ir::{Initializer, SymbolKind};

use super::*;
use crate::space;

impl Listing<'_> {
    pub(super) fn write_data(&mut self) -> Result<(), Fault> {
        let module = self.program.module;
        for (symbol, data) in module
            .symbols
            .iter()
            .filter(|(_, data)| !data.name.starts_with(b"llvm.") && !matches!(data.space, space::LDS | space::GDS))
        {
            match &data.kind {
                SymbolKind::Alias(original, offset) => {
                    let (name, original) = (self.declare(symbol), self.name(*original));
                    put_line!(self.text, "\t.set {name}, {original}{offset:+}");
                }
                SymbolKind::Variable(variable) if let Some(initializer) = &variable.initializer => {
                    let section = match () {
                        () if variable.constant && initializer.relocations.is_empty() => ".rodata",
                        () if initializer.bytes.is_empty() && initializer.relocations.is_empty() => ".bss",
                        () => ".data",
                    };
                    put_line!(self.text, "\t.section {section}\n\t.p2align {}", variable.align.bytes().max(4).ilog2());
                    let (name, size) = (self.declare(symbol), module.types.size(variable.ty));
                    put_line!(self.text, "\t.type {name},@object\n\t.size {name}, {size}\n{name}:");
                    self.write_contents(initializer, size).ok_or_else(|| {
                        Fault::new(
                            data.offset,
                            format!(
                                "a 32-bit address in the initialiser of '{}' is not supported on {}",
                                data.display_name(),
                                self.program.target.gpu.name
                            ),
                        )
                    })?;
                }
                _ if data.linkage == Linkage::ExternWeak => drop(self.declare(symbol)),
                _ => {}
            }
        }
        Ok(())
    }

    fn write_contents(&mut self, Initializer { bytes, relocations }: &Initializer, size: u64) -> Option<()> {
        let mut done = 0;
        for relocation in relocations.iter().map(Some).chain([None]) {
            let end = relocation.map_or(size, |relocation| relocation.offset) as usize;
            let given = &bytes[done.min(bytes.len())..end.min(bytes.len())];
            match &mut self.encoded {
                Some(encoded) => encoded.extend_from_slice(given),
                None => given.chunks(32).for_each(|chunk| put_line!(self.text, "\t.ascii {}", quoted(chunk))),
            }
            self.place_encoded();
            if end > done + given.len() {
                put_line!(self.text, "\t.zero {}", end - done - given.len());
            }
            if let Some(relocation) = relocation {
                let (name, home) = (self.name(relocation.symbol), self.program.module.symbols[relocation.symbol].space);
                (relocation.size == 8 && home != space::LDS)
                    .then(|| put_line!(self.text, "\t.quad {name}{:+}", relocation.addend))?;
            }
            done = end + 8;
        }
        Some(())
    }
}
