//! Directives that put data into a section.

use super::Assembler;
use super::finish::{Fixup, Patch};
use crate::cursor::{Cursor, Number, Parsed, ensure, integer, lossy, problem};
use crate::dwarf::{put_signed, put_unsigned};
use crate::expression::Expr;
use crate::symbols::Definition;

impl Assembler<'_> {
    pub(super) fn data_directive(&mut self, name: &[u8], cursor: &mut Cursor, start: usize) -> Parsed<bool> {
        match name {
            b".byte" | b".dc.b" => self.each(cursor, |this, cursor| this.value(cursor, 1))?,
            b".short" | b".2byte" | b".value" | b".dc" | b".dc.w" => {
                self.each(cursor, |this, cursor| this.value(cursor, 2))?
            }
            b".long" | b".int" | b".4byte" | b".dc.l" => self.each(cursor, |this, cursor| this.value(cursor, 4))?,
            b".quad" | b".8byte" | b".dc.a" => self.each(cursor, |this, cursor| this.value(cursor, 8))?,
            b".octa" => self.each(cursor, |this, cursor| {
                let (at, value) = (cursor.at, integer(&lossy(cursor.word())));
                value
                    .map(|value| this.data().extend(value.to_le_bytes()))
                    .ok_or_else(|| problem(at, "expected a number"))
            })?,
            b".float" | b".single" | b".dc.s" => self.each(cursor, |this, cursor| {
                float(cursor).map(|value| this.data().extend((value as f32).to_le_bytes()))
            })?,
            b".double" | b".dc.d" => {
                self.each(cursor, |this, cursor| float(cursor).map(|value| this.data().extend(value.to_le_bytes())))?
            }
            b".uleb128" | b".sleb128" => {
                self.each(cursor, |this, cursor| this.variable_length(cursor, name == b".sleb128"))?
            }
            b".ascii" | b".asciz" | b".string" => self.each(cursor, |this, cursor| {
                this.data().extend(cursor.string()?);
                while name == b".ascii" && cursor.peek() == b'"' {
                    this.data().extend(cursor.string()?);
                }
                this.data().extend((name != b".ascii").then_some(0));
                Ok(())
            })?,
            b".zero" | b".space" | b".skip" => {
                let count = self.symbols.absolute(cursor)?;
                let byte = self.optional(cursor)?.unwrap_or(0) as u8;
                self.fill(&[byte], count.max(0) as u64, start)?;
            }
            b".fill" => {
                let count = self.symbols.absolute(cursor)?;
                let size = self.optional(cursor)?.unwrap_or(1).clamp(0, 8) as usize;
                let pattern = u64::from(self.optional(cursor)?.unwrap_or(0) as u32);
                self.fill(&pattern.to_le_bytes()[..size], count.max(0) as u64, start)?;
            }
            b".org" => self.move_to(cursor)?,
            b".encoded" if !self.options.encoded.is_empty() => {
                let (from, to) =
                    (self.symbols.absolute_in(cursor, 0..=i64::MAX, "start")?, self.optional(cursor)?.unwrap_or(0));
                let code = self
                    .options
                    .encoded
                    .get(from as usize..to as usize)
                    .ok_or_else(|| problem(start, "no such stretch"))?;
                self.debug.reach(self.here());
                self.fill(code, 1, start)?;
            }
            b".incbin" => {
                let bytes = self.read_file(cursor)?.1;
                let rest = bytes
                    .get(self.optional(cursor)?.unwrap_or(0) as usize..)
                    .ok_or_else(|| problem(start, "the file is shorter than what is skipped"))?;
                let count = self.optional(cursor)?.map_or(rest.len(), |count| rest.len().min(count.max(0) as usize));
                self.fill(&rest[..count], 1, start)?;
            }
            b".align" | b".balign" | b".p2align" => self.align_directive(name, 1, cursor, start)?,
            b".balignw" | b".p2alignw" => self.align_directive(name, 2, cursor, start)?,
            b".balignl" | b".p2alignl" | b".align32" => self.align_directive(name, 4, cursor, start)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn each<'t>(
        &mut self,
        cursor: &mut Cursor<'t>,
        item: impl Fn(&mut Self, &mut Cursor<'t>) -> Parsed<()>,
    ) -> Parsed<()> {
        let mut more = !cursor.at_end();
        while more {
            let (at, before) = (cursor.at, self.data().len());
            self.symbols.here = self.here();
            item(self, cursor)?;
            let made = &self.object.sections[self.section].data[before..];
            if made.iter().any(|&byte| byte != 0) {
                self.require_contents(at)?;
            }
            self.spend_bytes(made.len() as u64, at)?;
            self.check_symbols(at)?;
            more = cursor.eat(b',');
        }
        Ok(())
    }

    /// A further argument, which may be left empty.
    fn optional(&mut self, cursor: &mut Cursor) -> Parsed<Option<i64>> {
        (cursor.eat(b',') && cursor.peek() != b',').then(|| self.symbols.absolute(cursor)).transpose()
    }

    fn value(&mut self, cursor: &mut Cursor, bytes: u8) -> Parsed<()> {
        let (at, patch) = (cursor.at, Patch::Data(bytes));
        match self.symbols.expression(cursor)? {
            Expr::Constant(value) => {
                ensure(patch.holds(value), at, "out of range literal value")?;
                self.data().extend_from_slice(&value.to_le_bytes()[..bytes.into()]);
            }
            expr => self.leave_room(patch, expr, at)?,
        }
        Ok(())
    }

    fn leave_room(&mut self, patch: Patch, expr: Expr, at: usize) -> Parsed<()> {
        self.require_contents(at)?;
        self.fixups.push(Fixup { position: self.here(), patch, expr, site: self.site(at) });
        self.data().extend(std::iter::repeat_n(0, patch.bytes()));
        Ok(())
    }

    fn variable_length(&mut self, cursor: &mut Cursor, signed: bool) -> Parsed<()> {
        let (at, expr) = (cursor.at, self.symbols.expression(cursor)?);
        match self.symbols.constant(expr) {
            Ok(value) if signed => put_signed(self.data(), value),
            Ok(value) => put_unsigned(self.data(), value as u64),
            Err(_) => self.leave_room(Patch::Leb128, expr, at)?,
        }
        Ok(())
    }

    pub(super) fn fill(&mut self, pattern: &[u8], count: u64, at: usize) -> Parsed<()> {
        let (bytes, section) = (count.saturating_mul(pattern.len() as u64), &mut self.object.sections[self.section]);
        if !section.has_contents() && pattern.iter().all(|&byte| byte == 0) {
            let fits = section.size().saturating_add(bytes) <= crate::ZEROS_LIMIT;
            return ensure(fits, at, "the section would be larger than 1 TiB").map(|()| section.zeros += bytes);
        } else if bytes == 0 {
            return Ok(());
        }
        self.require_contents(at)?;
        self.spend_bytes(bytes, at)?;
        let data = self.data();
        let (start, end) = (data.len(), data.len() + bytes as usize);
        data.reserve(bytes as usize);
        data.extend_from_slice(pattern);
        while data.len() < end {
            data.extend_from_within(start..data.len().min(start + end - data.len()));
        }
        Ok(())
    }

    pub(super) fn align(&mut self, alignment: u64, at: usize) -> Parsed<()> {
        self.spend_bytes(self.here().offset.next_multiple_of(alignment) - self.here().offset, at)?;
        self.object.sections[self.section].align(alignment);
        Ok(())
    }

    fn align_directive(&mut self, name: &[u8], unit: u64, cursor: &mut Cursor, start: usize) -> Parsed<()> {
        let alignment = match name.starts_with(b".p2") {
            true => 1 << self.symbols.absolute_in(cursor, 0..=30, "alignment")?,
            false => self.symbols.absolute_in(cursor, 0..=1 << 30, "alignment")?.max(1) as u64,
        };
        ensure(alignment.is_power_of_two(), start, "alignment must be a power of 2")?;
        let (pattern, most) = (self.optional(cursor)?, self.optional(cursor)?);
        let gap = self.here().offset.next_multiple_of(alignment) - self.here().offset;
        let section = &mut self.object.sections[self.section];
        section.alignment = section.alignment.max(alignment);
        match pattern.filter(|_| section.has_contents()) {
            _ if most.is_some_and(|most| most > 0 && gap > most as u64) => Ok(()),
            None => self.align(alignment, start),
            Some(pattern) => {
                ensure(gap.is_multiple_of(unit), start, "the gap is not a multiple of the size of the filler")?;
                self.fill(&pattern.to_le_bytes()[..unit as usize], gap / unit, start)
            }
        }
    }

    /// `.org`, or an assignment to `.`.
    pub(super) fn move_to(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let (at, expr) = (cursor.at, self.symbols.expression(cursor)?);
        let (sum, byte) =
            (self.symbols.evaluate(expr).map_err(|why| problem(at, why))?, self.optional(cursor)?.unwrap_or(0) as u8);
        let base = match (sum.add.map(|id| self.symbols[id].definition), sum.subtract) {
            (None, None) => 0,
            (Some(Definition::Label(position)), None) if position.section == self.section => position.offset,
            _ => return Err(problem(at, "expected an offset in this section")),
        };
        let gap = base.checked_add_signed(sum.constant).and_then(|offset| offset.checked_sub(self.here().offset));
        self.fill(&[byte], gap.ok_or_else(|| problem(at, "cannot move backwards in a section"))?, at)
    }
}

fn float(cursor: &mut Cursor) -> Parsed<f64> {
    let (at, sign) = (cursor.at, if cursor.eat(b'-') { -1.0 } else { 1.0 });
    cursor.eat(b'+');
    let magnitude = match cursor.at_number().then(|| cursor.number()).transpose()? {
        Some(Number::Float(value)) => value,
        Some(Number::Integer(value)) => value as u64 as f64,
        None => lossy(cursor.word()).parse().map_err(|_| problem(at, "invalid floating point literal"))?,
    };
    Ok(magnitude.copysign(sign))
}
