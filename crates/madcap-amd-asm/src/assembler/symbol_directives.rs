//! Directives that give symbols their values and attributes.

use super::Assembler;
use crate::cursor::{Cursor, Parsed, ensure, lossy, problem};
use crate::expression::Expr;
use crate::object::{Binding, SymbolKind, Visibility};
use crate::symbols::{Definition, Symbol, SymbolId};

impl Assembler<'_> {
    pub(super) fn symbol_directive(&mut self, name: &[u8], cursor: &mut Cursor, start: usize) -> Parsed<bool> {
        match name {
            b".set" | b".equ" | b".equiv" => {
                let symbol = cursor.name()?;
                cursor.expect(b',')?;
                self.assignment(&symbol, cursor, start, name != b".equiv")?;
            }
            b".extern" => _ = cursor.skip_to_end(),
            b".globl" | b".global" => self.mark(cursor, |symbol| symbol.binding = Some(Binding::Global))?,
            b".weak" => self.mark(cursor, |symbol| symbol.binding = Some(Binding::Weak))?,
            b".local" => self.mark(cursor, |symbol| symbol.binding = Some(Binding::Local))?,
            b".hidden" => self.mark(cursor, |symbol| symbol.visibility = Visibility::Hidden)?,
            b".protected" => self.mark(cursor, |symbol| symbol.visibility = Visibility::Protected)?,
            b".internal" => self.mark(cursor, |symbol| symbol.visibility = Visibility::Internal)?,
            b".no_dead_strip" | b".addrsig_sym" => self.mark(cursor, |_| {})?,
            b".addrsig" => {}
            b".type" => {
                let id = self.symbol(cursor)?;
                cursor.eat(b',');
                _ = cursor.eat(b'@') || cursor.eat(b'%') || cursor.eat(b'#');
                let at = cursor.at;
                self.symbols[id].kind = match &*cursor.name()? {
                    b"function" | b"STT_FUNC" => SymbolKind::Function,
                    b"object" | b"STT_OBJECT" | b"common" | b"STT_COMMON" => SymbolKind::Object,
                    b"notype" | b"STT_NOTYPE" => SymbolKind::None,
                    _ => return Err(problem(at, "unsupported symbol type: expected @function, @object or @notype")),
                };
            }
            b".size" => {
                let id = self.symbol(cursor)?;
                cursor.expect(b',')?;
                self.symbols[id].size = Some(self.symbols.expression(cursor)?);
            }
            b".comm" | b".common" | b".lcomm" | b".amdgpu_lds" => self.common(name, cursor, start)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn symbol(&mut self, cursor: &mut Cursor) -> Parsed<SymbolId> {
        Ok(self.symbols.named(&cursor.name()?))
    }

    fn mark(&mut self, cursor: &mut Cursor, change: impl Fn(&mut Symbol)) -> Parsed<()> {
        while !cursor.at_end() {
            let id = self.symbol(cursor)?;
            change(&mut self.symbols[id]);
            if !cursor.eat(b',') {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn assignment(&mut self, name: &[u8], cursor: &mut Cursor, start: usize, again: bool) -> Parsed<()> {
        if name == b"." {
            return self.move_to(cursor);
        }
        let value = self.symbols.expression(cursor)?;
        cursor.expect_end()?;
        let id = self.symbols.named(name);
        match self.symbols[id].definition {
            Definition::Undefined => {}
            Definition::Variable(_) if again => {}
            _ => return Err(problem(start, format!("redefinition of '{}'", lossy(name)))),
        }
        self.symbols.assign(id, value);
        Ok(())
    }

    /// Space that the linker allocates, or for a local symbol the assembler.
    fn common(&mut self, directive: &[u8], cursor: &mut Cursor, start: usize) -> Parsed<()> {
        let (id, lds) = (self.symbol(cursor)?, directive == b".amdgpu_lds");
        cursor.expect(b',')?;
        let size = self.symbols.absolute_in(
            cursor,
            0..=if lds { self.target.lds_bytes().into() } else { i64::MAX },
            "size",
        )?;
        let alignment = if cursor.eat(b',') {
            self.symbols.absolute_in(cursor, 1..=1 << 30, "alignment")? as u64
        } else if lds {
            4
        } else {
            1
        };
        ensure(alignment.is_power_of_two(), start, "alignment must be a power of two")?;
        let symbol = &mut self.symbols[id];
        (symbol.size, symbol.kind) = (Some(Expr::Constant(size)), SymbolKind::Object);
        if lds || directive != b".lcomm" && symbol.binding != Some(Binding::Local) {
            symbol.binding.get_or_insert(Binding::Global);
            return self.define(id, Definition::Common { alignment, lds }, start);
        }
        let bss = self.section_named(b".bss");
        let outer = std::mem::replace(&mut self.section, bss);
        let defined = self
            .align(alignment, start)
            .and_then(|()| self.define(id, Definition::Label(self.here()), start))
            .and_then(|()| self.fill(&[0], size as u64, start));
        self.section = outer;
        defined
    }
}
