//! Reads the modifiers that follow the operands.

use madcap_amd_isa::symbolic::{self, DPP_CONTROLS};
use madcap_amd_isa::{Flags, Format, Generation, Inst, Modifier, Op, Row, Syntax, Target};

use super::mnemonic::gpus_with;
use super::{Parts, Reader};
use crate::cursor::{Parsed, Problem, ensure, lossy, problem};

/// A modifier as it was written.
#[derive(Clone, Copy)]
pub struct Given {
    pub modifier: Modifier,
    /// For a list, a bit for each entry.
    pub value: i64,
    /// Whether it stands before the last operand, as a buffer format once did.
    pub is_leading: bool,
    /// Whether `th` was `BYPASS`, which needs the widest scope.
    pub bypasses: bool,
    pub at: usize,
}

#[cold]
pub fn not_supported(name: &str, at: usize, has_it: impl Fn(&Target) -> bool) -> Box<Problem> {
    let Some(gpus) = gpus_with(has_it) else { return problem(at, format!("the instruction has no modifier '{name}'")) };
    let mut problem = problem(at, format!("{name} modifier is not supported on this GPU"));
    problem.diagnostic.notes.push(format!("this instruction has it on {gpus}"));
    problem
}

impl Reader<'_, '_> {
    /// Whether a word that could be an operand is a modifier instead.
    pub(super) fn at_modifier(&self) -> bool {
        let mut ahead = *self.cursor;
        let word = if ahead.peek().is_ascii_lowercase() { ahead.word() } else { return false };
        let flag = matches!(
            word,
            b"clamp"
                | b"glc"
                | b"slc"
                | b"dlc"
                | b"sc0"
                | b"sc1"
                | b"nt"
                | b"offen"
                | b"idxen"
                | b"addr64"
                | b"lds"
                | b"row_mirror"
                | b"row_half_mirror"
        );
        flag || ahead.peek() == b':' && ahead.peek_ahead(1) != b':'
    }

    pub(super) fn modifier(&mut self, row: &'static Row, parts: &mut Parts) -> Parsed<()> {
        let (at, word) = (self.cursor.at, self.cursor.word());
        let word = if word == b"inst_offset" && row.format.is_flat() { b"offset" } else { word };
        let mut given = Given { modifier: Modifier::Offset, value: 1, is_leading: false, bypasses: false, at };
        if !self.cursor.eat(b':') {
            (given.modifier, given.value) = self.flag(row, word, at)?;
        } else if let Some(modifier) =
            Modifier::named(word).filter(|&m| m.syntax() != Syntax::Flag && m != Modifier::DppControl)
        {
            given.modifier = modifier;
            given.value = self.argument(row, &mut given)?;
        } else if let b"dfmt" | b"nfmt" = word {
            (given.modifier, given.value) = (Modifier::Format, self.split_format(word, at)?.into());
            ensure(parts.values.len() + 1 == row.operands().len(), at, "dfmt and nfmt go before the last operand")?;
        } else {
            (given.modifier, given.value) = self.other_argument(word, at)?;
        }
        given.is_leading = given.modifier == Modifier::Format && parts.values.len() + 1 == row.operands().len();
        parts.modifiers.push(given);
        Ok(())
    }

    fn flag(&mut self, row: &'static Row, word: &[u8], at: usize) -> Parsed<(Modifier, i64)> {
        if let b"row_mirror" | b"row_half_mirror" = word {
            return self.dpp_control(word, at, false);
        }
        let (name, value) = word.strip_prefix(b"no").map_or((word, 1), |name| (name, 0));
        let modifier = match name {
            b"sc0" => Some(Modifier::Glc),
            b"nt" => Some(Modifier::Slc),
            b"sc1" => Some(Modifier::Scc),
            _ => Modifier::named(name).filter(|modifier| modifier.syntax() == Syntax::Flag),
        };
        let Some(modifier) = modifier else { return Err(unknown(word, at)) };
        let spelled =
            |target: &Target, row| Inst::from_row(target, row).modifier_name(target, modifier).as_bytes() == name;
        if modifier.is_cache_policy() && !spelled(self.target, row) {
            let admits =
                |other: &Target, row| spelled(other, row) && Inst::from_row(other, row).admits(other, modifier);
            return Err(not_supported(&lossy(name), at, |other| {
                other.row(row.op).is_some_and(|row| admits(other, row))
            }));
        }
        Ok((modifier, value))
    }

    /// What follows `name:`.
    fn argument(&mut self, row: &'static Row, given: &mut Given) -> Parsed<i64> {
        let modifier = given.modifier;
        let name = modifier.name();
        Ok(i64::from(match modifier {
            Modifier::Offset if row.op == Op::DS_SWIZZLE_B32 && self.cursor.eat_word_before("swizzle", b'(') => {
                self.swizzle()?
            }
            Modifier::Offset => return self.symbols.absolute(self.cursor),
            Modifier::Dpp8 => self.list(8..=8, 3, name)?,
            Modifier::DstSel | Modifier::Src0Sel | Modifier::Src1Sel if self.cursor.at_number() => {
                self.bounded(0, 6, name)?
            }
            Modifier::DstUnused if self.cursor.at_number() => self.bounded(0, 2, name)?,
            Modifier::DstSel | Modifier::Src0Sel | Modifier::Src1Sel => self.name_in(symbolic::SDWA_SELECTS, name)?,
            Modifier::DstUnused => self.name_in(symbolic::SDWA_UNUSED, name)?,
            Modifier::Scope if self.cursor.rest().starts_with(b"SCOPE") => self.name_in(symbolic::SCOPES, name)?,
            Modifier::Dim => {
                let (at, word) = (self.cursor.at, self.cursor.word());
                let dim = symbolic::DIMENSIONS.number(word.strip_prefix(b"SQ_RSRC_IMG_").unwrap_or(word));
                dim.ok_or_else(|| problem(at, "invalid dim value"))?
            }
            Modifier::Th => self.temporal_hint(row, given)?,
            Modifier::Format if self.cursor.eat(b'[') => self.symbolic_format()?,
            // Both values mean that the bit is set.
            Modifier::BoundCtrl if self.target.generation < Generation::Gfx11 => self.bounded(0, 1, name)? | 1,
            _ if modifier.syntax() == Syntax::Bits => self.list(1..=4, 1, name)?,
            Modifier::Omod => return Err(unknown(b"omod", given.at)),
            _ => self.bounded(0, modifier.maximum(), name)?,
        }))
    }

    fn other_argument(&mut self, word: &[u8], at: usize) -> Parsed<(Modifier, i64)> {
        if !matches!(word, b"mul" | b"div") {
            return self.dpp_control(word, at, true);
        }
        let code = match (word, self.symbols.absolute(self.cursor)?) {
            (_, 1) => 0,
            (b"mul", 2) => 1,
            (b"mul", 4) => 2,
            (b"div", 2) => 3,
            _ => return Err(problem(at, "invalid output modifier: expected mul:2, mul:4 or div:2")),
        };
        Ok((Modifier::Omod, code))
    }

    /// `[a,b,..]`, with the entries packed `width` bits each.
    fn list(&mut self, counts: std::ops::RangeInclusive<u32>, width: u32, name: &str) -> Parsed<u32> {
        self.cursor.expect(b'[')?;
        let (mut packed, mut count) = (0, 0);
        loop {
            packed |= self.bounded(0, (1 << width) - 1, name)? << (width * count);
            count += 1;
            if count == *counts.end() || count >= *counts.start() && self.cursor.peek() == b']' {
                return self.cursor.expect(b']').map(|()| packed);
            }
            self.cursor.expect(b',')?;
        }
    }

    fn dpp_control(&mut self, word: &[u8], at: usize, has_argument: bool) -> Parsed<(Modifier, i64)> {
        let mut named = DPP_CONTROLS
            .iter()
            .filter(|control| control.name.as_bytes() == word && control.arguments.is_some() == has_argument);
        let Some(first) = named.clone().next() else { return Err(unknown(word, at)) };
        if !self.target.has(first.feature) {
            return Err(not_supported(first.name, at, |other| other.has(first.feature)));
        }
        let argument = match word {
            b"quad_perm" => self.list(4..=4, 2, "lane id")?,
            _ if has_argument => self.bounded(0, 31, first.name)?,
            _ => 0,
        };
        let code = named.find_map(|control| control.encode(argument));
        code.map(|code| (Modifier::DppControl, code.into()))
            .ok_or_else(|| problem(at, format!("invalid {} value", first.name)))
    }

    fn temporal_hint(&mut self, row: &'static Row, given: &mut Given) -> Parsed<u32> {
        let (at, word) = (self.cursor.at, self.cursor.word());
        let (prefix, names) = symbolic::temporal_hints(&Inst::from_row(self.target, row));
        let atomic = row.has(Flags::ATOMIC);
        let name = word.strip_prefix(prefix.as_bytes());
        given.bypasses = name == Some(b"BYPASS") && !atomic;
        let value = match name {
            Some(_) if given.bypasses => Some(3),
            Some(b"RT_RETURN") if atomic => Some(1),
            Some(name) => names.number(name),
            None => matches!(word, b"TH_DEFAULT" | b"TH_LOAD_RT" | b"TH_STORE_RT" | b"TH_ATOMIC_RT").then_some(0),
        };
        value.ok_or_else(|| problem(at, format!("invalid th value for this instruction: expected {prefix}..")))
    }

    /// The number of a data format and a number format, either of which may be left to its default.
    fn joined_format(&self, data: Option<u32>, number: Option<u32>, at: usize) -> Parsed<u32> {
        let pair = (data.unwrap_or(1), number.unwrap_or(0));
        if self.target.generation < Generation::Gfx10 {
            return Ok(pair.0 | pair.1 << 4);
        }
        let unified = symbolic::unified_formats(self.target).position(|format| format == pair);
        unified.map(|index| index as u32).ok_or_else(|| problem(at, "unsupported format"))
    }

    /// `dfmt:1, nfmt:2` in either order, after the first colon.
    fn split_format(&mut self, first: &[u8], at: usize) -> Parsed<u32> {
        if self.target.generation >= Generation::Gfx10 {
            return Err(not_supported(&lossy(first), at, |other| other.generation < Generation::Gfx10));
        }
        let mut order = [("dfmt", 15, None), ("nfmt", 7, None)];
        let index = usize::from(first == b"nfmt");
        order[index].2 = Some(self.bounded(0, order[index].1, order[index].0)?);
        let (name, last, _) = order[1 - index];
        let mut ahead = *self.cursor;
        ahead.eat(b',');
        if ahead.eat_word_before(name, b':') {
            *self.cursor = ahead;
            order[1 - index].2 = Some(self.bounded(0, last, name)?);
        }
        self.joined_format(order[0].2, order[1].2, at)
    }

    /// What is inside `format:[..]`.
    fn symbolic_format(&mut self) -> Parsed<u32> {
        let (at, target, numbers) = (self.cursor.at, self.target, symbolic::number_formats(self.target));
        let (mut data, mut number) = (None, None);
        if let Some(name) = lossy(self.cursor.peek_word()).strip_prefix("BUF_FMT_") {
            ensure(target.generation >= Generation::Gfx10, at, "unified format is not supported on this GPU")?;
            self.cursor.word();
            let (size, kind) = name.rsplit_once('_').unwrap_or((name, if name == "INVALID" { "UNORM" } else { "" }));
            (data, number) = (symbolic::DATA_FORMATS.number(size.as_bytes()), numbers.number(kind.as_bytes()));
            ensure(data.is_some() && number.is_some(), at, "unsupported format")?;
        } else {
            loop {
                let (at, word) = (self.cursor.at, self.cursor.word());
                let (field, value) = match word.strip_prefix(b"BUF_DATA_FORMAT_") {
                    Some(name) => (&mut data, symbolic::DATA_FORMATS.number(name)),
                    None => (&mut number, word.strip_prefix(b"BUF_NUM_FORMAT_").and_then(|name| numbers.number(name))),
                };
                ensure(value.is_some(), at, "unsupported format")?;
                ensure(std::mem::replace(field, value).is_none(), at, "duplicate format")?;
                if !self.cursor.eat(b',') {
                    break;
                }
            }
        }
        self.cursor.expect(b']')?;
        self.joined_format(data, number, at)
    }
}

impl Given {
    /// The value for the instruction. Entries of a list beyond those that the instruction has are dropped.
    pub fn value_in(&self, inst: &Inst) -> u32 {
        if self.modifier.syntax() != Syntax::Bits {
            return self.value as u32;
        }
        let bits = inst.list_bits(self.modifier);
        let all: u32 = bits.iter().map(|bit| 1 << bit).sum();
        let listed: u32 = bits.iter().enumerate().map(|(entry, bit)| (self.value as u32 >> entry & 1) << bit).sum();
        // A half of a register selects itself.
        let kept = if self.modifier == Modifier::OpSel && inst.row.format != Format::Vop3p { u32::MAX } else { !all };
        listed | inst.get(self.modifier) & kept
    }
}

#[cold]
fn unknown(word: &[u8], at: usize) -> Box<Problem> {
    let mut problem = problem(at, "invalid operand for instruction");
    if word.len() > 2 && word[0].is_ascii_lowercase() {
        let names =
            Modifier::ALL.iter().map(|modifier| modifier.name()).chain(DPP_CONTROLS.iter().map(|control| control.name));
        problem.diagnostic = problem.diagnostic.suggest(&lossy(word), names.filter(|name| name.as_bytes() != word));
    }
    problem
}
