//! `.file`, `.loc` and `.cfi_*`.

use super::Assembler;
use crate::cursor::{Cursor, Parsed, ensure, integer, lossy, problem};
use crate::dwarf::{DATA_ALIGNMENT, Frame, Line, LineTable, SourceFile, put_signed, put_unsigned};
use crate::object::{Object, Place, Symbol, SymbolKind};
use crate::symbols::Position;

#[derive(Default)]
pub struct DebugInfo {
    table: LineTable,
    /// The latest `.loc`, and whether it still waits for its instruction.
    location: Option<Line>,
    waiting: bool,
    frames: Vec<Frame>,
    pub in_frame: bool,
    frame_offset: i64,
    /// Whether frames go to `.eh_frame` and to `.debug_frame`, if the source says.
    frame_sections: Option<[bool; 2]>,
}

impl DebugInfo {
    /// Ties the latest `.loc` to the instruction at a position.
    #[inline]
    pub fn reach(&mut self, Position { section, offset }: Position) {
        if std::mem::take(&mut self.waiting) {
            self.table.lines.extend(self.location.map(|line| Line { section, offset, ..line }));
        }
    }

    pub fn records(&self) -> usize {
        self.table.lines.len() + self.frames.len()
    }

    pub fn write(self, object: &mut Object) {
        if !self.table.files.is_empty() {
            self.table.write(object);
        }
        for (wanted, loaded) in self.frame_sections.unwrap_or([true, false]).into_iter().zip([true, false]) {
            if wanted && !self.frames.is_empty() {
                Frame::write_all(&self.frames, object, loaded);
            }
        }
    }
}

impl Assembler<'_> {
    pub(super) fn debug_directive(&mut self, name: &[u8], cursor: &mut Cursor, start: usize) -> Parsed<bool> {
        match name {
            b".loc" => self.location(cursor, start)?,
            b".file" if cursor.peek() == b'"' => {
                self.object.add_symbol(Symbol {
                    name: cursor.string()?,
                    place: Place::Absolute,
                    kind: SymbolKind::File,
                    ..Symbol::default()
                });
            }
            b".file" => self.file(cursor)?,
            b".cfi_sections" => {
                let names = cursor.skip_to_end();
                self.debug.frame_sections = Some([".eh_frame", ".debug_frame"].map(|name| lossy(names).contains(name)));
            }
            b".cfi_startproc" => {
                ensure(
                    !std::mem::replace(&mut self.debug.in_frame, true),
                    start,
                    "starting a new frame before finishing the previous one",
                )?;
                cursor.eat_word("simple");
                let Position { section, offset } = self.here();
                self.debug.frames.push(Frame { section, start: offset, end: offset, instructions: Vec::new() });
                self.debug.frame_offset = 0;
            }
            _ if name.starts_with(b".cfi_") => {
                ensure(
                    self.debug.in_frame,
                    start,
                    "this directive must appear between .cfi_startproc and .cfi_endproc",
                )?;
                let (instruction, offset) = (self.frame_instruction(&name[5..], cursor, start)?, self.here().offset);
                if let Some(frame) = self.debug.frames.last_mut() {
                    if self.debug.in_frame {
                        frame.advance(offset)
                    } else {
                        frame.end = offset
                    }
                    frame.instructions.extend(instruction);
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn count(&mut self, cursor: &mut Cursor, what: &str) -> Parsed<u32> {
        self.symbols.absolute_in(cursor, 0..=u32::MAX.into(), what).map(|number| number as u32)
    }

    fn file(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let number = self.symbols.absolute_in(cursor, 0..=1 << 20, "file number")? as usize;
        let mut file = SourceFile { name: cursor.string()?, ..SourceFile::default() };
        if cursor.peek() == b'"' {
            file.directory = std::mem::replace(&mut file.name, cursor.string()?);
        }
        if cursor.eat_word("md5") {
            let (at, sum) = (cursor.at, integer(&lossy(cursor.word())));
            file.checksum = Some(sum.ok_or_else(|| problem(at, "expected a checksum"))?.to_be_bytes());
        }
        if cursor.eat_word("source") {
            cursor.string()?;
        }
        let table = &mut self.debug.table;
        table.is_version_5 |= number == 0;
        table.files.resize(table.files.len().max(number + 1), SourceFile::default());
        table.files[number] = file;
        Ok(())
    }

    fn location(&mut self, cursor: &mut Cursor, start: usize) -> Parsed<()> {
        let (file, line) = (self.count(cursor, "file number")?, self.count(cursor, "line")?);
        let known = self.debug.table.files.get(file as usize).is_some_and(|file| !file.name.is_empty());
        ensure(known, start, "unassigned file number in '.loc' directive")?;
        let column = if cursor.at_number() { self.count(cursor, "column")? } else { 0 };
        let mut line = Line {
            file,
            line,
            column,
            is_statement: self.debug.location.is_none_or(|last| last.is_statement),
            ..Line::default()
        };
        while !cursor.at_end() {
            let at = cursor.at;
            match cursor.word() {
                b"basic_block" => line.basic_block = true,
                b"prologue_end" => line.prologue_end = true,
                b"epilogue_begin" => line.epilogue_begin = true,
                b"is_stmt" => line.is_statement = self.count(cursor, "is_stmt")? != 0,
                b"discriminator" => line.discriminator = self.count(cursor, "discriminator")?,
                b"isa" => _ = self.count(cursor, "isa")?,
                _ => return Err(problem(at, "unknown sub-directive in '.loc' directive")),
            }
        }
        self.debug.reach(self.here());
        (self.debug.location, self.debug.waiting) = (Some(line), true);
        Ok(())
    }

    /// A register's DWARF number, given as such or by its name.
    fn frame_register(&mut self, cursor: &mut Cursor) -> Parsed<u64> {
        let (word, wave32) = (lossy(cursor.peek_word()), self.target.wave_size() == 32);
        let base = match word.split_at_checked(1).and_then(|(file, number)| Some((file, number.parse::<u8>().ok()?))) {
            Some(("s", number @ 0..64)) => 32 + u64::from(number),
            Some(("s", number)) => 1024 + u64::from(number),
            Some(("v", number)) => u64::from(number) + if wave32 { 1536 } else { 2560 },
            Some(("a", number)) => u64::from(number) + if wave32 { 2048 } else { 3072 },
            _ => return self.count(cursor, "register").map(u64::from),
        };
        cursor.word();
        Ok(base)
    }

    fn frame_instruction(&mut self, name: &[u8], cursor: &mut Cursor, start: usize) -> Parsed<Vec<u8>> {
        // The DWARF opcode, and its operands: registers, a frame offset, a saved offset or a number.
        let (opcode, operands) = match name {
            b"def_cfa" => (0x0c, "rf"),
            b"llvm_def_aspace_cfa" => (0x30, "rfn"),
            b"def_cfa_register" => (0x0d, "r"),
            b"def_cfa_offset" | b"adjust_cfa_offset" => (0x0e, "f"),
            b"offset" | b"rel_offset" => (0x11, "rs"),
            b"val_offset" => (0x15, "rs"),
            b"restore" => (0x06, "r"),
            b"undefined" => (0x07, "r"),
            b"same_value" => (0x08, "r"),
            b"register" => (0x09, "rr"),
            b"remember_state" => (0x0a, ""),
            b"restore_state" => (0x0b, ""),
            b"escape" => {
                let mut bytes = vec![self.symbols.absolute(cursor)? as u8];
                while cursor.eat(b',') {
                    bytes.push(self.symbols.absolute(cursor)? as u8);
                }
                return Ok(bytes);
            }
            b"endproc" => {
                self.debug.in_frame = false;
                return Ok(Vec::new());
            }
            _ => return Err(problem(start, format!("unknown directive '.cfi_{}'", lossy(name)))),
        };
        let mut bytes = vec![opcode];
        for (index, operand) in operands.bytes().enumerate() {
            if index > 0 {
                cursor.expect(b',')?;
            }
            let value =
                if operand == b'r' { self.frame_register(cursor)? as i64 } else { self.symbols.absolute(cursor)? };
            let relative =
                if matches!(name, b"adjust_cfa_offset" | b"rel_offset") { self.debug.frame_offset } else { 0 };
            match operand {
                b's' => put_signed(&mut bytes, value.wrapping_sub(relative) / DATA_ALIGNMENT),
                b'f' => {
                    self.debug.frame_offset = value.wrapping_add(relative);
                    put_unsigned(&mut bytes, self.debug.frame_offset as u64);
                }
                _ => put_unsigned(&mut bytes, value as u64),
            }
        }
        Ok(bytes)
    }
}
