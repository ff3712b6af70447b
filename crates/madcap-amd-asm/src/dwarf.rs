//! Line tables and call frame information, from `.file`, `.loc` and `.cfi_*` or from a code generator.

use object::elf;

use crate::object::elf_writer::put;
use crate::object::{Object, Referent, Relocation, RelocationKind, Section};

/// Addresses advance by whole dwords.
const CODE_ALIGNMENT: u64 = 4;
pub const DATA_ALIGNMENT: i64 = 4;

pub fn put_unsigned(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub fn put_signed(out: &mut Vec<u8>, mut value: i64) {
    while !(-64..64).contains(&value) {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8 & 0x7f);
}

#[derive(Clone, Debug, Default)]
pub struct SourceFile {
    pub directory: Vec<u8>,
    pub name: Vec<u8>,
    pub checksum: Option<[u8; 16]>,
}

/// The source position of the instructions from an offset on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Line {
    pub section: usize,
    pub offset: u64,
    pub file: u32,
    pub line: u32,
    pub column: u32,
    pub discriminator: u32,
    pub is_statement: bool,
    pub basic_block: bool,
    pub prologue_end: bool,
    pub epilogue_begin: bool,
}

#[derive(Clone, Debug, Default)]
pub struct LineTable {
    /// By their numbers. File 0 exists from DWARF 5 on.
    pub files: Vec<SourceFile>,
    pub lines: Vec<Line>,
    pub is_version_5: bool,
}

/// Writes a length where 0 was left for it.
fn close_length(data: &mut [u8], at: usize) {
    let length = (data.len() - at - 4) as u32;
    data[at..at + 4].copy_from_slice(&length.to_le_bytes());
}

fn put_address(out: &mut Section, kind: RelocationKind, section: usize, offset: u64) {
    out.relocations.push(Relocation {
        offset: out.data.len() as u64,
        kind,
        referent: Referent::Section(section),
        addend: offset as i64,
    });
    out.data.resize(out.data.len() + kind.bytes(), 0);
}

impl LineTable {
    /// Appends the table to `.debug_line`.
    pub fn write(mut self, object: &mut Object) {
        let index = object.section(".debug_line");
        let mut out = std::mem::take(&mut object.sections[index]);
        let start = out.data.len();
        put!(out.data, 0u32, 4 + u16::from(self.is_version_5));
        if self.is_version_5 {
            out.data.extend([8, 0]);
        }
        let header = out.data.len();
        put!(out.data, 0u32);
        out.data.extend([
            CODE_ALIGNMENT as u8,
            1,
            1,
            LINE_BASE as u8,
            LINE_RANGE as u8,
            FIRST_SPECIAL,
            0,
            1,
            1,
            1,
            1,
            0,
            0,
            0,
            1,
            0,
            0,
            1,
        ]);
        self.write_files(&mut out.data);
        close_length(&mut out.data, header);
        self.lines.sort_by_key(|line| line.section);
        for lines in self.lines.chunk_by(|a, b| a.section == b.section) {
            write_sequence(&mut out, lines, object.sections[lines[0].section].data.len() as u64);
        }
        close_length(&mut out.data, start);
        object.sections[index] = out;
    }

    fn write_files(&self, out: &mut Vec<u8>) {
        let mut directories = vec![self.files.first().map_or(&[][..], |file| &file.directory)];
        let mut numbers = rustc_hash::FxHashMap::from_iter([(&[][..], 0), (directories[0], 0)]);
        let mut entries = Vec::new();
        let checksums = self.is_version_5 && self.files.iter().all(|file| file.checksum.is_some());
        for file in self.files.iter().skip(usize::from(!self.is_version_5)) {
            let directory = *numbers.entry(&file.directory).or_insert_with(|| {
                directories.push(&file.directory);
                directories.len() as u64 - 1
            });
            entries.extend(if file.name.is_empty() { b"<unknown>" } else { &file.name[..] }.iter().chain(&[0]));
            put_unsigned(&mut entries, directory);
            entries.extend(if self.is_version_5 {
                file.checksum.as_ref().filter(|_| checksums).map_or(&[][..], |sum| sum)
            } else {
                &[0, 0]
            });
        }
        if self.is_version_5 {
            // Each list opens with its format: a path as a string, a directory as a number, and an MD5 sum.
            out.extend([1, 1, 0x08]);
            put_unsigned(out, directories.len() as u64);
            out.extend(directories.iter().flat_map(|name| name.iter().chain(&[0])));
            out.extend(if checksums { &[3, 1, 0x08, 2, 0x0f, 5, 0x1e][..] } else { &[2, 1, 0x08, 2, 0x0f] });
            put_unsigned(out, self.files.len() as u64);
            out.extend(entries);
        } else {
            out.extend(
                directories[1..]
                    .iter()
                    .flat_map(|name| name.iter().chain(&[0]))
                    .chain(&[0])
                    .chain(&entries)
                    .chain(&[0]),
            );
        }
    }
}

const LINE_BASE: i64 = -5;
const LINE_RANGE: i64 = 14;
const FIRST_SPECIAL: u8 = 13;

fn write_sequence(section: &mut Section, lines: &[Line], end: u64) {
    const ADVANCE_PC: u8 = 2;
    let with_number = |out: &mut Vec<u8>, opcode: u8, number: u64| {
        out.push(opcode);
        put_unsigned(out, number);
    };
    section.data.extend([0, 9, 2]);
    put_address(section, RelocationKind::Abs64, lines[0].section, lines[0].offset);
    let out = &mut section.data;
    let mut state = Line { file: 1, line: 1, column: 0, is_statement: true, ..lines[0] };
    for line in lines {
        for (opcode, old, new) in [(4, state.file, line.file), (5, state.column, line.column)] {
            if old != new {
                with_number(out, opcode, new.into());
            }
        }
        if line.discriminator != 0 {
            out.extend([0, 2 + line.discriminator.ilog2() as u8 / 7]);
            with_number(out, 4, line.discriminator.into());
        }
        let switches = [
            (6, line.is_statement != state.is_statement),
            (7, line.basic_block),
            (10, line.prologue_end),
            (11, line.epilogue_begin),
        ];
        out.extend(switches.into_iter().filter(|switch| switch.1).map(|switch| switch.0));
        let (mut lines_on, mut dwords_on) = (
            i64::from(line.line) - i64::from(state.line),
            line.offset / CODE_ALIGNMENT - state.offset / CODE_ALIGNMENT,
        );
        if !(LINE_BASE..LINE_BASE + LINE_RANGE).contains(&lines_on) {
            out.push(3);
            put_signed(out, std::mem::take(&mut lines_on));
        }
        if dwords_on > 16 {
            with_number(out, ADVANCE_PC, std::mem::take(&mut dwords_on));
        }
        out.push(FIRST_SPECIAL + (lines_on - LINE_BASE + LINE_RANGE * dwords_on as i64) as u8);
        state = *line;
    }
    with_number(out, ADVANCE_PC, end.saturating_sub(state.offset) / CODE_ALIGNMENT);
    out.extend([0, 1, 1]);
}

/// How to unwind one function.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    pub section: usize,
    pub start: u64,
    /// How far the instructions have come, and at last the end of the function.
    pub end: u64,
    pub instructions: Vec<u8>,
}

impl Frame {
    /// Makes the instructions that follow apply from `offset` on.
    pub fn advance(&mut self, offset: u64) {
        match offset.saturating_sub(self.end) / CODE_ALIGNMENT {
            0 => {}
            dwords @ 1..64 => self.instructions.push(0x40 | dwords as u8),
            dwords => put!(self.instructions, 4u8, dwords as u32),
        }
        self.end = offset;
    }

    /// Appends frames to `.eh_frame`, which is loaded with the code, or to `.debug_frame`.
    pub fn write_all(frames: &[Self], object: &mut Object, loaded: bool) {
        const PC_REGISTER: u8 = 16;
        let index = object.section(if loaded { ".eh_frame" } else { ".debug_frame" });
        let out = &mut object.sections[index];
        let alignment = if loaded { 4 } else { 8 };
        let close = |out: &mut Section, start| {
            out.align(alignment);
            close_length(&mut out.data, start);
        };
        out.flags |= if loaded { elf::SHF_ALLOC } else { 0 };
        out.align(8);
        let common = out.data.len();
        put!(out.data, 0u32, if loaded { 0 } else { u32::MAX });
        out.data.extend(if loaded { &b"\x01zR\0"[..] } else { &[4, 0, 8, 0] });
        out.data.extend([CODE_ALIGNMENT as u8, DATA_ALIGNMENT as u8, PC_REGISTER]);
        // Addresses are 32-bit distances.
        out.data.extend(if loaded { &[1, 0x1b][..] } else { &[] });
        close(out, common);
        for frame in frames {
            let (start, length) = (out.data.len(), frame.end.saturating_sub(frame.start));
            put!(out.data, 0u32);
            if loaded {
                put!(out.data, (start + 4 - common) as u32);
                put_address(out, RelocationKind::Rel32, frame.section, frame.start);
                put!(out.data, length as u32, 0u8);
            } else {
                put_address(out, RelocationKind::Abs32, index, common as u64);
                put_address(out, RelocationKind::Abs64, frame.section, frame.start);
                put!(out.data, length);
            }
            out.data.extend(&frame.instructions);
            close(out, start);
        }
    }
}
