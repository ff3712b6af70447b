//! Assembles a source file in one pass.
//!
//! Bytes go straight into their sections. No size depends on a later label, so a value that is not yet known only
//! leaves a fixup, which `finish` resolves or turns into a relocation.

mod conditionals;
mod data;
mod debug_info;
mod finish;
mod kernels;
mod limits;
mod macros;
mod memo;
mod sections;
mod source;
mod symbol_directives;

use std::path::PathBuf;
use std::rc::Rc;

use madcap_amd_isa::{Generation, Role, Target};
use madcap_ir::diagnostic::{Diagnostic, Severity, Source};
use rustc_hash::{FxHashMap, FxHashSet};

use self::finish::{Fixup, Patch};
use self::source::{Buffer, Site};
use crate::cursor::{Cursor, Parsed, Problem, ensure, lossy, problem};
use crate::expression::Expr;
use crate::instruction::{Instruction, Reader};
use crate::listing::Listing;
use crate::object::{Object, Os, Section};
use crate::symbols::{Definition, Position, SymbolId, Symbols};

#[derive(Clone, Debug)]
pub struct Options {
    pub target: Target,
    pub os: Os,
    /// The code object version, unless the source names one.
    pub version: u8,
    /// Where `.include` and `.incbin` look, after the current directory.
    pub include_paths: Vec<PathBuf>,
    /// Symbols that are defined before the source is read.
    pub definitions: Vec<(String, i64)>,
    /// Instructions that a code generator has encoded. `.encoded START, END` places a stretch of them.
    pub encoded: Vec<u8>,
    /// Metadata that a code generator has made, in place of `.amdgpu_metadata`.
    pub metadata: Option<crate::metadata::Metadata>,
}

impl Options {
    pub fn new(target: Target) -> Self {
        Self {
            target,
            os: Os::Hsa,
            version: Object::DEFAULT_VERSION,
            include_paths: Vec::new(),
            definitions: Vec::new(),
            encoded: Vec::new(),
            metadata: None,
        }
    }
}

/// What came of an input. After an error, the output is that of the statements that had none.
#[derive(Debug)]
pub struct Outcome<T> {
    pub output: T,
    pub diagnostics: Vec<Diagnostic>,
    /// The text of `.print` directives.
    pub printed: String,
}

impl<T> Outcome<T> {
    pub fn failed(&self) -> bool {
        self.diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error)
    }
}

pub fn assemble(source: Source, options: &Options) -> Outcome<Object> {
    const ROUNDS: usize = 100;
    let mut assembler = Assembler::new(options, None);
    assembler.read(source);
    let mut rounds = 0;
    // Padding a branch moves everything after it, so the source is read again.
    while assembler.find_branches_to_pad() {
        rounds += 1;
        if rounds == ROUNDS {
            assembler.report(*problem(
                0,
                "the branches cannot all be kept from the distance of 63 that this GPU mishandles",
            ));
            break;
        }
        assembler = Assembler { padded_branches: assembler.padded_branches, ..Assembler::new(options, None) };
        assembler.read(source);
    }
    options.metadata.iter().for_each(|metadata| assembler.object.add_metadata(metadata));
    assembler.finish();
    Outcome { output: assembler.object, diagnostics: assembler.diagnostics, printed: assembler.printed }
}

/// The source with its macros expanded and its instructions in their canonical form.
pub fn list(source: Source, options: &Options, show_encoding: bool) -> Outcome<String> {
    let mut assembler = Assembler::new(options, Some(Listing::new(show_encoding)));
    assembler.read(source);
    let output = assembler.listing.map(|listing| listing.text).unwrap_or_default();
    Outcome { output, diagnostics: assembler.diagnostics, printed: assembler.printed }
}

#[derive(Clone, Copy, PartialEq)]
enum Stop {
    Macro,
    Everything,
}

struct Assembler<'s> {
    options: &'s Options,
    target: Target,
    object: Object,
    symbols: Symbols,
    listing: Option<Listing>,
    diagnostics: Vec<Diagnostic>,
    printed: String,
    /// The text being read.
    buffer: Rc<Buffer<'s>>,
    stop: Option<Stop>,
    section: usize,
    previous_section: usize,
    section_stack: Vec<(usize, usize)>,
    sections_by_name: FxHashMap<sections::SectionKey, usize>,
    spent: limits::Spent,
    fixups: Vec<Fixup<'s>>,
    /// The symbols that count the VGPRs, SGPRs and AGPRs in use.
    register_counts: [Option<SymbolId>; 3],
    /// How many symbols the assembler defined itself.
    predefined: usize,
    /// The fixups, by number, of branches that are followed by an `s_nop`.
    padded_branches: FxHashSet<usize>,
    conditions: Vec<conditionals::Condition>,
    macros: macros::Macros<'s>,
    memo: memo::Memo,
    kernels: Vec<kernels::Kernel<'s>>,
    debug: debug_info::DebugInfo,
}

impl<'s> Assembler<'s> {
    fn new(options: &'s Options, listing: Option<Listing>) -> Self {
        let target = options.target;
        let mut symbols = Symbols::new(target);
        let (versions, counts) = match options.os {
            Os::Hsa => (
                [".amdgcn.gfx_generation_number", ".amdgcn.gfx_generation_minor", ".amdgcn.gfx_generation_stepping"],
                [".amdgcn.next_free_vgpr", ".amdgcn.next_free_sgpr", ""],
            ),
            _ => (
                [".option.machine_version_major", ".option.machine_version_minor", ".option.machine_version_stepping"],
                [".kernel.vgpr_count", ".kernel.sgpr_count", ".kernel.agpr_count"],
            ),
        };
        versions
            .into_iter()
            .zip(target.gpu.version())
            .for_each(|(name, number)| _ = symbols.set_constant(name, number.into()));
        let register_counts = counts.map(|name| (!name.is_empty()).then(|| symbols.set_constant(name, 0)));
        let microcode = [
            ("GFX7", 0),
            ("GFX10", 4),
            ("GFX11", 6),
            ("GFX12", 9),
            ("W64_BIT", 0x2000),
            ("W32_BIT", 0x4000),
            ("MDP_BIT", 0x8000),
        ];
        for (name, value) in microcode.into_iter().filter(|_| target.generation >= Generation::Gfx10) {
            symbols.set_constant(&format!("UC_VERSION_{name}"), value);
        }
        symbols.name_section(b".text", 0);
        let predefined = symbols.all.len();
        options.definitions.iter().for_each(|(name, value)| _ = symbols.set_constant(name, *value));
        Self {
            options,
            target,
            object: Object {
                os: options.os,
                version: options.version,
                sections: vec![Section::named(b".text")],
                ..Object::new(target)
            },
            symbols,
            listing,
            diagnostics: Vec::new(),
            printed: String::new(),
            buffer: Buffer::file("", Default::default()),
            stop: None,
            section: 0,
            previous_section: 0,
            section_stack: Vec::new(),
            sections_by_name: FxHashMap::from_iter([((b".text".to_vec(), None, None), 0)]),
            spent: Default::default(),
            fixups: Vec::new(),
            register_counts,
            predefined,
            padded_branches: FxHashSet::default(),
            conditions: Vec::new(),
            macros: Default::default(),
            memo: Default::default(),
            kernels: Vec::new(),
            debug: Default::default(),
        }
    }

    fn read(&mut self, source: Source<'s>) {
        self.buffer = Buffer::file(source.name, source.text.into());
        self.spent.input = source.text.len();
        self.run(self.buffer.clone(), 0..source.text.len());
        if self.stop.is_none() && (!self.conditions.is_empty() || self.debug.in_frame) {
            let open =
                if self.debug.in_frame { "'.cfi_startproc' has no '.cfi_endproc'" } else { "'.if' has no '.endif'" };
            self.report(*problem(source.text.trim_ascii_end().len(), open));
        }
    }

    /// Assembles the lines of a buffer.
    fn run(&mut self, buffer: Rc<Buffer<'s>>, range: std::ops::Range<usize>) {
        let outer = std::mem::replace(&mut self.buffer, buffer.clone());
        let mut cursor = Cursor { text: &buffer.text[..range.end], at: range.start };
        while cursor.at < range.end && self.stop.is_none() {
            let start = cursor.at;
            cursor.skip_blanks();
            if !cursor.at_end()
                && let Err(problem) = self.check_symbols(start).and_then(|()| self.statement(&mut cursor))
            {
                self.report(*problem);
            }
            cursor.next_line();
            if cursor.in_open_comment() {
                self.report(*problem(start, "unterminated comment"));
            }
        }
        self.buffer = outer;
    }

    fn site(&self, at: usize) -> Site<'s> {
        Site { buffer: self.buffer.clone(), at }
    }

    #[cold]
    fn report(&mut self, Problem { at, diagnostic }: Problem) {
        self.report_at(&self.site(at), diagnostic);
    }

    #[inline]
    fn here(&self) -> Position {
        Position { section: self.section, offset: self.object.sections[self.section].size() }
    }

    #[inline]
    fn require_contents(&self, at: usize) -> Parsed<()> {
        ensure(
            self.object.sections[self.section].has_contents(),
            at,
            "only zeros can go into a section without contents",
        )
    }

    fn data(&mut self) -> &mut Vec<u8> {
        &mut self.object.sections[self.section].data
    }

    /// Leaves the cursor at the end of the statement, or of the block that it opens.
    #[inline]
    fn statement(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        self.symbols.here = self.here();
        while !cursor.at_end() && cursor.peek() != b'#' {
            let start = cursor.at;
            let name = if cursor.peek().is_ascii_digit() {
                cursor.word().into()
            } else {
                cursor.name().map_err(|_| problem(start, "unexpected text at the start of a statement"))?
            };
            if cursor.eat(b':') {
                self.label(&name, start)?;
            } else if cursor.peek() == b'=' && cursor.peek_ahead(1) != b'=' {
                cursor.advance(1);
                self.assignment(&name, cursor, start, true)?;
                self.echo(cursor, start);
            } else if let Some(definition) = self.macros.named(&name) {
                return self.call(&definition, cursor, start);
            } else if name[0] == b'.' {
                return self.directive(&name, cursor, start);
            } else {
                return self.instruction(&name, cursor, start);
            }
        }
        Ok(())
    }

    fn label(&mut self, name: &[u8], at: usize) -> Parsed<()> {
        let number = if name[0].is_ascii_digit() { lossy(name).parse().ok() } else { None };
        let id = match number {
            Some(number) => self.symbols.define_numbered(number),
            None => self.symbols.named(name),
        };
        self.define(id, Definition::Label(self.here()), at)?;
        if let Some(listing) = &mut self.listing {
            listing.label(&self.symbols[id].name);
        }
        Ok(())
    }

    fn define(&mut self, id: SymbolId, definition: Definition, at: usize) -> Parsed<()> {
        let symbol = &mut self.symbols[id];
        if symbol.definition != Definition::Undefined && !std::mem::take(&mut symbol.names_section) {
            return Err(problem(at, format!("symbol '{}' is already defined", lossy(&symbol.name))));
        }
        symbol.definition = definition;
        Ok(())
    }

    fn directive(&mut self, name: &[u8], cursor: &mut Cursor, start: usize) -> Parsed<()> {
        if name.iter().any(u8::is_ascii_uppercase) {
            return self.directive(&name.to_ascii_lowercase(), cursor, start);
        } else if self.conditional_directive(name, cursor, start)? || self.macro_directive(name, cursor, start)? {
            return if self.stop.is_some() { Ok(()) } else { cursor.expect_end() };
        }
        let known = self.symbol_directive(name, cursor, start)?
            || self.debug_directive(name, cursor, start)?
            || self.data_directive(name, cursor, start)?
            || self.section_directive(name, cursor, start)?
            || self.kernel_directive(name, cursor, start)?;
        if !known {
            return Err(problem(start, format!("unknown directive '{}'", lossy(name))));
        }
        cursor.expect_end()?;
        self.echo(cursor, start);
        Ok(())
    }

    fn echo(&mut self, cursor: &Cursor, start: usize) {
        if let Some(listing) = &mut self.listing {
            listing.directive(&cursor.text[start..cursor.at.min(cursor.text.len())]);
        }
    }

    #[inline]
    fn begin_instruction(&mut self, registers_used: [u16; 3], start: usize) -> Parsed<Position> {
        self.count_registers(registers_used);
        let position = self.here();
        self.require_contents(start)?;
        self.debug.reach(position);
        Ok(position)
    }

    #[inline]
    fn instruction(&mut self, mnemonic: &[u8], cursor: &mut Cursor, start: usize) -> Parsed<()> {
        let rest = &cursor.text[start..];
        let line = &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())];
        if let Some(known) = self.memo.get(line) {
            cursor.at = start + usize::from(known.text_length);
            self.begin_instruction(known.registers_used, start)?;
            self.data().extend_from_slice(known.code());
            return Ok(());
        }
        let mentions = self.symbols.mentions;
        let mut reader = Reader { cursor, symbols: &mut self.symbols, target: &self.target, registers_used: [0; 3] };
        let (Instruction { inst, pending }, used) = (reader.instruction(mnemonic, start)?, reader.registers_used);
        let is_repeatable = self.symbols.mentions == mentions && pending.is_none() && self.listing.is_none();
        let position = self.begin_instruction(used, start)?;
        let data = &mut self.object.sections[self.section].data;
        inst.encode(&self.target, data);
        if is_repeatable {
            self.memo.remember(line, cursor.at - start, &data[position.offset as usize..], used);
        }
        let fixup = pending.map(|expr| match inst.row.operands().iter().any(|spec| spec.role == Role::Label) {
            true => (expr, Patch::Branch, 0),
            false => (
                expr,
                Patch::Literal { relative: self.symbols.is_relative(expr) },
                data.len() - position.offset as usize - 4,
            ),
        });
        if let Some(listing) = &mut self.listing {
            let text = fixup.map(|(expr, patch, offset)| {
                (self.symbols.text(expr), patch.llvm_name(), offset..offset + patch.bytes())
            });
            listing.instruction(&inst, &self.target, &data[position.offset as usize..], text);
        } else if let Some((expr, patch, offset)) = fixup {
            if self.padded_branches.contains(&self.fixups.len()) {
                data.extend(crate::object::S_NOP.to_le_bytes());
            }
            self.fixups.push(Fixup {
                position: Position { offset: position.offset + offset as u64, ..position },
                patch,
                expr,
                site: self.site(start),
            });
        }
        Ok(())
    }

    #[inline]
    fn count_registers(&mut self, used: [u16; 3]) {
        for (id, used) in self.register_counts.into_iter().zip(used) {
            if let Some(id) = id
                && let Definition::Variable(Expr::Constant(count)) = &mut self.symbols[id].definition
            {
                *count = (*count).max(used.into());
            }
        }
    }
}
