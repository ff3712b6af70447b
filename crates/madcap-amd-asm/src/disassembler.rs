//! Turns an object back into source that assembles to the same code.
//!
//! An instruction is printed only if its text encodes to the bytes that it came from; anything else is data. In a linked
//! object, an address that code forms after `s_getpc_b64` is given a label again, so that it survives a new layout.

use std::collections::BTreeMap;
use std::fmt::Write;

use madcap_amd_isa::{Feature, Inst, Op, Operand, Role, Slot};
use object::elf;

use crate::cursor::{Cursor, quoted, symbol_text};
use crate::descriptor::{DESCRIPTOR_BYTES, Descriptor, ENTRY_OFFSET};
use crate::instruction::Reader;
use crate::metadata::Metadata;
use crate::object::{
    Binding, METADATA_NOTE, Object, Os, Place, Referent, Relocation, RelocationKind, Section, Symbol, SymbolKind,
};
use crate::symbols::Symbols;

/// The labels of a section by offset, each with its symbol if it has one.
type Labels = BTreeMap<u64, Vec<usize>>;

struct Disassembler<'o> {
    object: &'o Object,
    labels: Vec<Labels>,
    /// By section and offset.
    relocations: Vec<BTreeMap<u64, Relocation>>,
    out: String,
}

pub fn disassemble(object: &Object) -> String {
    let relocations =
        object.sections.iter().map(|section| section.relocations.iter().map(|r| (r.offset, *r)).collect()).collect();
    let mut this =
        Disassembler { object, labels: vec![Labels::new(); object.sections.len()], relocations, out: String::new() };
    this.header();
    let (mut seen, mut placed) = (rustc_hash::FxHashSet::default(), Vec::new());
    for (index, symbol) in object.symbols.iter().enumerate().filter(|(_, symbol)| seen.insert(&symbol.name)) {
        match symbol.place {
            Place::Section(section) if symbol.value <= object.sections[section].size() => {
                this.labels[section].entry(symbol.value).or_default().push(index);
                placed.push(symbol);
            }
            _ => this.unplaced(symbol),
        }
    }
    let code: Vec<_> = (0..object.sections.len()).map(|section| this.decode(section)).collect();
    for relocation in this.relocations.iter().flat_map(BTreeMap::values) {
        if let (Referent::Section(section), RelocationKind::Rel16) = (relocation.referent, relocation.kind) {
            this.labels[section].entry(relocation.addend as u64).or_default();
        }
    }
    let metadata: Vec<_> =
        object.notes("AMDGPU", METADATA_NOTE).into_iter().filter_map(Metadata::from_message_pack).collect();
    let as_text =
        object.os == Os::Hsa && !metadata.is_empty() && metadata.iter().all(|metadata| metadata.check().is_ok());
    for (index, section) in object.sections.iter().enumerate() {
        if !(as_text && section.name == b".note") {
            this.section(index, &code[index]);
        }
    }
    // These come last, since a descriptor would take on the attributes that its kernel has by then.
    placed.into_iter().for_each(|symbol| this.attributes(symbol));
    metadata.iter().filter(|_| as_text).for_each(|metadata| metadata.print(&mut this.out));
    this.out
}

/// Tells whether the text of an instruction stands for its bytes. It may not show bits that the hardware ignores.
struct Proof {
    symbols: Symbols,
    text: String,
    encoding: Vec<u8>,
}

impl Proof {
    fn holds(&mut self, inst: &Inst, bytes: &[u8]) -> bool {
        let target = &{ self.symbols.target };
        self.text.clear();
        self.encoding.clear();
        inst.print(target, &mut self.text);
        let mut cursor = Cursor::new(self.text.as_bytes(), 0);
        let mnemonic = cursor.word();
        let mut reader = Reader { cursor: &mut cursor, symbols: &mut self.symbols, target, registers_used: [0; 3] };
        reader.instruction(mnemonic, 0).inspect(|read| read.inst.encode(target, &mut self.encoding)).is_ok()
            && self.encoding == bytes
    }
}

fn branch_target(inst: &Inst, offset: u64) -> Option<u64> {
    inst.row
        .operands()
        .iter()
        .find(|spec| spec.role == Role::Label)
        .and_then(|_| offset.checked_add_signed(4 + 4 * i64::from(inst.immediate)))
}

impl Disassembler<'_> {
    fn line(&mut self, text: std::fmt::Arguments) {
        let _ = writeln!(self.out, "\t{text}");
    }

    fn header(&mut self) {
        let Object { target, os, version, .. } = *self.object;
        if target.has(Feature::BothWaveSizes) && target.has(Feature::Wave64) {
            self.line(format_args!("; Assemble with the feature +wavefrontsize64."));
        }
        if os == Os::Hsa {
            self.line(format_args!(
                ".amdgcn_target \"amdgcn-amd-amdhsa--{target}\"\n\t.amdhsa_code_object_version {version}"
            ));
        }
    }

    fn attributes(&mut self, symbol: &Symbol) {
        if symbol.name == b"_DYNAMIC" {
            return;
        }
        let name = symbol_text(&symbol.name);
        let binding = [None, Some("globl"), Some("weak")][symbol.binding as usize];
        let visibility = [None, Some("internal"), Some("hidden"), Some("protected")][symbol.visibility as usize];
        let binding = binding.or(symbol.name.ends_with(b".kd").then_some("local"));
        binding.into_iter().chain(visibility).for_each(|attribute| self.line(format_args!(".{attribute} {name}")));
        if let SymbolKind::Function | SymbolKind::Object = symbol.kind {
            self.line(format_args!(
                ".type {name},@{}",
                if symbol.kind == SymbolKind::Object { "object" } else { "function" }
            ));
            self.line(format_args!(".size {name}, {}", symbol.size));
        }
    }

    fn unplaced(&mut self, symbol: &Symbol) {
        let (name, Symbol { size, value, .. }) = (symbol_text(&symbol.name), symbol);
        match symbol.place {
            _ if symbol.kind == SymbolKind::File || symbol.name.is_empty() => return,
            // Nothing refers to the source's own constants any more.
            Place::Absolute if symbol.binding == Binding::Local => return,
            Place::Absolute => self.line(format_args!(".set {name}, {}", *value as i64)),
            Place::Common => self.line(format_args!(".comm {name}, {size}, {value}")),
            Place::Lds => self.line(format_args!(".amdgpu_lds {name}, {size}, {value}")),
            Place::Undefined | Place::Section(_) => {}
        }
        self.attributes(symbol);
    }

    /// The name of the kernel and its settings, if the symbol is a descriptor that `.amdhsa_kernel` can give.
    fn kernel_of<'n>(&self, symbol: &'n Symbol) -> Option<(&'n [u8], Descriptor)> {
        let mut bytes = *self.object.descriptor_at(symbol).filter(|_| self.object.os == Os::Hsa)?;
        bytes[ENTRY_OFFSET..][..8].fill(0);
        let descriptor = Descriptor::decode(&self.object.target, &bytes);
        (descriptor.encode(&self.object.target) == Ok(bytes)).then_some((symbol.name.strip_suffix(b".kd")?, descriptor))
    }

    /// The instructions of a section by offset. Their targets are given labels.
    fn decode(&mut self, index: usize) -> BTreeMap<u64, Inst> {
        let (section, target) = (&self.object.sections[index], &self.object.target);
        let mut proof = Proof { symbols: Symbols::new(*target), text: String::new(), encoding: Vec::new() };
        let (mut code, mut offset, mut proved) = (Vec::new(), 0, rustc_hash::FxHashMap::default());
        let ends = self.labels[index].keys().map(|&offset| offset as usize).chain([section.data.len()]);
        for end in ends.filter(|_| section.is_code() && section.has_contents()) {
            while offset + 4 <= end {
                let bytes = &section.data[offset..end];
                let exact = Inst::decode(target, bytes).filter(|(inst, size)| {
                    *proved.entry(&bytes[..*size]).or_insert_with_key(|bytes| proof.holds(inst, bytes))
                });
                code.extend(exact.map(|(inst, _)| (offset as u64, inst)));
                offset += exact.map_or(4, |(_, size)| size);
            }
            offset = end;
        }
        code.array_windows()
            .filter(|_| section.address != 0)
            .for_each(|window| _ = self.recover_address(index, window));
        let code = BTreeMap::from_iter(code);
        for destination in code
            .iter()
            .filter_map(|(&offset, inst)| branch_target(inst, offset))
            .filter(|offset| code.contains_key(offset))
        {
            self.labels[index].entry(destination).or_default();
        }
        code
    }

    /// Recognises `s_getpc_b64`, perhaps a sign extension, and the two additions of a distance.
    fn recover_address(&mut self, section: usize, window: &[(u64, Inst); 4]) -> Option<()> {
        let [(start, first), rest @ ..] = window;
        let mut adds = rest.iter().filter(|(_, inst)| inst.has_literal() && inst[Slot::SRC1].is(Operand::LITERAL));
        let (low, high) = (adds.next().filter(|_| first.op() == Op::S_GETPC_B64)?, adds.next()?);
        (low.1.op() == Op::S_ADD_U32 && high.1.op() == Op::S_ADDC_U32 && low.1[Slot::SRC0].is(first[Slot::DST]))
            .then_some(())?;
        let pc = start + 4;
        let distance = u64::from(high.1.literal) << 32 | u64::from(low.1.literal);
        let (home, offset) =
            self.object.locate(self.object.sections[section].address.wrapping_add(pc).wrapping_add(distance))?;
        for (at, kind) in [(low.0 + 4, RelocationKind::Rel32Lo), (high.0 + 4, RelocationKind::Rel32Hi)] {
            let relocation =
                Relocation { offset: at, kind, referent: Referent::Section(home), addend: (offset + at - pc) as i64 };
            self.relocations[section].insert(at, relocation);
        }
        Some(())
    }

    fn label_text(&self, section: usize, offset: u64) -> String {
        let symbols = self.labels[section].get(&offset).into_iter().flatten().map(|&index| &self.object.symbols[index]);
        // A branch to a global symbol would be left to the linker.
        let local = symbols.into_iter().find(|symbol| symbol.binding == Binding::Local && symbol.name != b"_DYNAMIC");
        local.map_or_else(|| format!(".L{section}_{offset:x}"), |symbol| symbol_text(&symbol.name))
    }

    fn expression(&self, relocation: &Relocation, in_instruction: bool) -> String {
        let &Relocation { kind, referent, addend, .. } = relocation;
        let name = match referent {
            Referent::Section(section) if kind == RelocationKind::Rel16 => {
                return self.label_text(section, addend as u64);
            }
            Referent::Section(section) => format!(".Lsection{section}"),
            Referent::Symbol(index) => symbol_text(&self.object.symbols[index].name),
        };
        let addend = if addend == 0 { String::new() } else { format!("{addend:+}") };
        match kind {
            RelocationKind::Rel32 if !in_instruction => format!("{name}{addend}-."),
            // A subtraction keeps a literal from counting from its own address.
            RelocationKind::Abs32 if in_instruction => format!("{name}{addend}-0"),
            RelocationKind::Rel32 | RelocationKind::Abs32 | RelocationKind::Abs64 | RelocationKind::Rel16 => {
                format!("{name}{addend}")
            }
            _ if in_instruction && addend.starts_with('-') => format!("{name}@{}+({addend})", kind.specifier()),
            _ => format!("{name}@{}{addend}", kind.specifier()),
        }
    }

    fn section_header(&mut self, index: usize) {
        let Section { name, kind, flags, alignment, entry_size, .. } = &self.object.sections[index];
        let merged = if *entry_size > 0 { elf::SHF_MERGE } else { 0 };
        let known = [
            (elf::SHF_ALLOC, 'a'),
            (elf::SHF_WRITE, 'w'),
            (elf::SHF_EXECINSTR, 'x'),
            (merged, 'M'),
            (elf::SHF_STRINGS, 'S'),
        ];
        let letters: String = known.into_iter().filter(|flag| flags & flag.0 != 0).map(|flag| flag.1).collect();
        let kinds = [(elf::SHT_PROGBITS, "progbits"), (elf::SHT_NOBITS, "nobits"), (elf::SHT_NOTE, "note")];
        let kind =
            kinds.into_iter().find(|known| known.0 == *kind).map_or(kind.to_string(), |known| known.1.to_owned());
        let mut rest = if letters.contains('M') { format!(",{entry_size}") } else { String::new() };
        if self.object.sections[..index].iter().take(1000).any(|earlier| earlier.name == *name) {
            rest += &format!(",unique,{index}");
        }
        let name = if name == b".got" { quoted(b".data.rel.ro") } else { quoted(name) };
        self.line(format_args!(
            ".section {name},\"{letters}\",@{kind}{rest}\n\t.p2align {}\n.Lsection{index}:",
            alignment.ilog2()
        ));
    }

    fn section(&mut self, index: usize, code: &BTreeMap<u64, Inst>) {
        self.section_header(index);
        let (section, mut offset) = (&self.object.sections[index], 0);
        loop {
            if let Some(skipped) = self.put_labels(index, offset) {
                offset += skipped;
            } else if offset >= section.size() {
                return;
            } else if let Some(size) = code.get(&offset).and_then(|inst| self.instruction(index, offset, inst)) {
                offset += size;
            } else if let Some(relocation) =
                self.relocations[index].get(&offset).filter(|relocation| relocation.kind.bytes() >= 4)
            {
                let (text, bytes) = (self.expression(relocation, false), relocation.kind.bytes() as u64);
                self.line(format_args!(".{} {text}", if bytes == 8 { "quad" } else { "long" }));
                offset += bytes;
            } else {
                let after = offset + 1..;
                let stops = [
                    self.labels[index].range(after.clone()).next().map(|e| *e.0),
                    self.relocations[index].range(after.clone()).next().map(|e| *e.0),
                    code.range(after).next().map(|e| *e.0),
                ];
                let end = stops.into_iter().flatten().fold(section.size(), u64::min);
                match section.has_contents() {
                    true => self.bytes(&section.data[offset as usize..end as usize]),
                    false => self.line(format_args!(".zero {}", end - offset)),
                }
                offset = end;
            }
        }
    }

    /// Writes the labels at an offset. If one is a descriptor, writes that too and gives its size.
    fn put_labels(&mut self, section: usize, offset: u64) -> Option<u64> {
        let (object, symbols) = (self.object, self.labels[section].get(&offset)?.clone());
        let own = self.label_text(section, offset);
        if own == format!(".L{section}_{offset:x}") && object.sections[section].is_code() {
            let _ = writeln!(self.out, "{own}:");
        }
        let mut kernel = None;
        for symbol in symbols.into_iter().map(|index| &object.symbols[index]) {
            match self.kernel_of(symbol).filter(|_| kernel.is_none()) {
                Some(found) => kernel = Some(found),
                None => _ = writeln!(self.out, "{}:", symbol_text(&symbol.name)),
            }
        }
        let (name, descriptor) = kernel?;
        descriptor.print(&object.target, name, &mut self.out);
        Some(DESCRIPTOR_BYTES as u64)
    }

    /// Writes an instruction and gives its size, unless a relocation points at a part of it that text cannot express.
    fn instruction(&mut self, section: usize, offset: u64, inst: &Inst) -> Option<u64> {
        let (size, destination) = (inst.size(&self.object.target) as u64, branch_target(inst, offset));
        let expression = match self.relocations[section].range(offset..offset + size).next() {
            Some((&at, relocation)) => {
                let fits = if relocation.kind == RelocationKind::Rel16 {
                    at == offset
                } else {
                    inst.has_literal() && at + 4 == offset + size
                };
                Some(fits.then(|| self.expression(relocation, true))?)
            }
            // With a label, a distance of 63 would be padded on some GPUs.
            None => destination
                .filter(|at| self.labels[section].contains_key(at) && inst.immediate != 0x3f)
                .map(|at| self.label_text(section, at)),
        };
        self.out.push('\t');
        inst.print_with(&self.object.target, expression.as_deref(), &mut self.out);
        self.out.push('\n');
        Some(size)
    }

    fn bytes(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
            let (row, rest) = bytes.split_at(if zeros >= 16 { zeros & !3 } else { bytes.len().min(16) });
            match row.as_chunks() {
                _ if zeros >= 16 => self.line(format_args!(".zero {}", row.len())),
                (dwords, []) => self.line(format_args!(
                    ".long {}",
                    dwords
                        .iter()
                        .map(|&dword| format!("{:#010x}", u32::from_le_bytes(dword)))
                        .collect::<Vec<_>>()
                        .join(", ")
                )),
                _ => self.line(format_args!(
                    ".byte {}",
                    row.iter().map(|byte| format!("{byte:#04x}")).collect::<Vec<_>>().join(", ")
                )),
            }
            bytes = rest;
        }
    }
}
