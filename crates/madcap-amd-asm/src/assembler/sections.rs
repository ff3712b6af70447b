//! Directives that choose a section.

use object::elf;

use super::Assembler;
use crate::cursor::{Cursor, Parsed, ensure, integer, lossy, problem};
use crate::object::Section;
use crate::symbols::SymbolId;

/// A section's name, its group and its `unique` number.
pub type SectionKey = (Vec<u8>, Option<SymbolId>, Option<i64>);

impl Assembler<'_> {
    pub(super) fn section_directive(&mut self, name: &[u8], cursor: &mut Cursor, start: usize) -> Parsed<bool> {
        match name {
            b".text" | b".data" | b".bss" | b".rodata" => {
                let section = self.section_named(name);
                self.switch_to(section);
            }
            b".section" | b".pushsection" => {
                self.section_stack.extend((name == b".pushsection").then_some((self.section, self.previous_section)));
                let section = self.described_section(cursor)?;
                self.switch_to(section);
            }
            b".popsection" => {
                (self.section, self.previous_section) = self
                    .section_stack
                    .pop()
                    .ok_or_else(|| problem(start, "'.popsection' does not follow '.pushsection'"))?
            }
            b".previous" => self.switch_to(self.previous_section),
            b".ident" => {
                let (text, index) = (cursor.string()?, self.section_named(b".comment"));
                let section = &mut self.object.sections[index];
                (section.flags, section.entry_size) = (elf::SHF_MERGE | elf::SHF_STRINGS, 1);
                section.data.extend(section.data.is_empty().then_some(0).into_iter().chain(text).chain([0]));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn switch_to(&mut self, section: usize) {
        self.previous_section = std::mem::replace(&mut self.section, section);
    }

    pub(super) fn section_named(&mut self, name: &[u8]) -> usize {
        self.section_for((name.to_vec(), None, None), Section::named(name))
    }

    fn section_for(&mut self, key: SectionKey, new: Section) -> usize {
        *self.sections_by_name.entry(key).or_insert_with(|| {
            self.symbols.name_section(&new.name, self.object.sections.len());
            self.object.sections.push(new);
            self.object.sections.len() - 1
        })
    }

    /// `name, "flags", @type, entry size, group, comdat, unique, number`.
    fn described_section(&mut self, cursor: &mut Cursor) -> Parsed<usize> {
        let at = cursor.at;
        let length = cursor.rest().iter().take_while(|byte| !b" \t\r\n,;\"".contains(byte)).count();
        let name = if length == 0 { cursor.string()? } else { cursor.rest()[..length].to_vec() };
        cursor.advance(length);
        let (mut section, mut group, mut unique) = (Section::named(&name), None, None);
        let mut letters = Vec::new();
        if cursor.eat(b',') {
            while cursor.eat(b'#') {
                letters.push(match cursor.word() {
                    b"alloc" => b'a',
                    b"write" => b'w',
                    b"execinstr" => b'x',
                    _ => return Err(problem(at, "expected #alloc, #write or #execinstr")),
                });
                cursor.eat(b',');
            }
            if letters.is_empty() {
                letters = cursor.string()?;
            }
        }
        for letter in &letters {
            let flags = [
                elf::SHF_ALLOC,
                elf::SHF_WRITE,
                elf::SHF_EXECINSTR,
                elf::SHF_MERGE,
                elf::SHF_STRINGS,
                elf::SHF_EXCLUDE,
                elf::SHF_GNU_RETAIN,
                0,
            ];
            section.flags |= b"awxMSeRG"
                .iter()
                .position(|known| known == letter)
                .map(|index| flags[index])
                .ok_or_else(|| problem(at, format!("unknown section flag '{}'", lossy(&[*letter]))))?;
        }
        if cursor.eat(b',') {
            _ = cursor.eat(b'@') || cursor.eat(b'%');
            let (at, kind) = (cursor.at, if cursor.peek() == b'"' { cursor.name()? } else { cursor.word().into() });
            section.kind = match &*kind {
                b"progbits" => elf::SHT_PROGBITS,
                b"nobits" => elf::SHT_NOBITS,
                b"note" => elf::SHT_NOTE,
                b"init_array" => elf::SHT_INIT_ARRAY,
                b"fini_array" => elf::SHT_FINI_ARRAY,
                _ => integer(&lossy(&kind))
                    .and_then(|number| u32::try_from(number).ok())
                    .ok_or_else(|| problem(at, "unknown section type"))?,
            };
        }
        if letters.contains(&b'M') {
            cursor.expect(b',')?;
            section.entry_size = self.symbols.absolute_in(cursor, 1..=1 << 30, "entry size")? as u64;
        }
        if letters.contains(&b'G') {
            cursor.expect(b',')?;
            group = Some(self.symbol(cursor)?);
        }
        while cursor.eat(b',') {
            if !cursor.eat_word("comdat") {
                ensure(cursor.eat_word_before("unique", b','), cursor.at, "expected 'comdat' or 'unique'")?;
                unique = Some(self.symbols.absolute(cursor)?);
            }
        }
        Ok(self.section_for((name, group, unique), section))
    }
}
