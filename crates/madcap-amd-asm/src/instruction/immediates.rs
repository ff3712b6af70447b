//! Reads the operands that have a syntax of their own: `hwreg(..)`, `sendmsg(..)`, counters and the like.

use madcap_amd_isa::symbolic::{self, Counter, List, Names};
use madcap_amd_isa::{Format, Generation, Role, Row};

use super::Reader;
use super::values::{Kind, Written, at_register};
use crate::cursor::{Number, Parsed, ensure, lossy, problem};
use crate::expression::{Expr, Node};

const ANY_16_BITS: std::ops::RangeInclusive<i64> = -0x8000..=0xffff;

impl Reader<'_, '_> {
    pub(super) fn immediate(&mut self, row: &Row, role: Role) -> Parsed<Written> {
        let at = self.cursor.at;
        let mut ahead = *self.cursor;
        let call = !ahead.word().is_empty() && ahead.peek() == b'(';
        let value = match role {
            Role::Label => return self.label(),
            Role::Param => self.name_in(symbolic::PARAMETERS, "interpolation slot")?.into(),
            Role::Attr => self.attribute()?,
            Role::Target => self.export_target()?,
            Role::Hwreg if self.cursor.eat_word_before("hwreg", b'(') => self.hardware_register()?,
            Role::Hwreg if self.cursor.eat(b'{') => self.hardware_register_fields()?,
            Role::Sendmsg if self.cursor.eat_word_before("sendmsg", b'(') => self.message()?,
            Role::GprIdx if self.cursor.eat_word_before("gpr_idx", b'(') => self.index_modes()?,
            Role::Waitcnt if call => self.counters(&symbolic::wait_counters(self.target), role)?,
            Role::Depctr if call => self.counters(symbolic::dependency_counters(self.target), role)?,
            Role::Delay if call => self.delays()?,
            _ => {
                let range = match role {
                    Role::GprIdx => 0..=15,
                    Role::Count => 0..=127,
                    Role::Offset => i32::MIN.into()..=i32::MAX.into(),
                    Role::Sendmsg if row.format == Format::Sop1 => 0..=0xff,
                    Role::Uimm | Role::ExitCode | Role::Hwreg | Role::Sendmsg => 0..=0xffff,
                    _ => ANY_16_BITS,
                };
                self.symbols.absolute_in(self.cursor, range, "immediate")?
            }
        };
        Ok(Written::new(Kind::Number(Number::Integer(value)), at))
    }

    fn label(&mut self) -> Parsed<Written> {
        let at = self.cursor.at;
        ensure(!at_register(self.cursor), at, "expected a label or a distance")?;
        let kind = match self.symbols.expression(self.cursor)? {
            Expr::Constant(distance) => {
                ensure(ANY_16_BITS.contains(&distance), at, "expected a 16-bit signed jump offset")?;
                Kind::Number(Number::Integer(distance))
            }
            label => {
                let lone = matches!(self.symbols.node_of(label), Some(Node::Symbol(..) | Node::Variable(..)));
                ensure(lone, at, "expected an absolute expression or a label")?;
                Kind::Unknown(label)
            }
        };
        Ok(Written::new(kind, at))
    }

    pub(super) fn name_in(&mut self, names: List, what: &str) -> Parsed<u32> {
        let (at, name) = (self.cursor.at, self.cursor.word());
        names.number(name).ok_or_else(|| problem(at, format!("invalid {what} '{}'", lossy(name))))
    }

    pub(super) fn bounded(&mut self, first: u32, last: u32, what: &str) -> Parsed<u32> {
        self.symbols.absolute_in(self.cursor, first.into()..=last.into(), what).map(|value| value as u32)
    }

    /// One of `names` after `prefix`, if that is what comes next.
    fn symbolic(&mut self, names: Names, prefix: &str, what: &str) -> Parsed<Option<u32>> {
        let at = self.cursor.at;
        let Some(name) = self.cursor.peek_word().strip_prefix(prefix.as_bytes()).filter(|name| names.knows(name))
        else {
            return Ok(None);
        };
        self.cursor.word();
        names
            .number(self.target, name)
            .map(Some)
            .ok_or_else(|| problem(at, format!("this {what} is not supported on this GPU")))
    }

    fn attribute(&mut self) -> Parsed<i64> {
        let (at, word) = (self.cursor.at, lossy(self.cursor.word()));
        let parsed = word.strip_prefix("attr").and_then(|rest| {
            let (number, channel) = rest.split_once('.')?;
            let channel = ["x", "y", "z", "w"].iter().position(|known| *known == channel)? as i64;
            number.parse::<u8>().ok().filter(|&number| number <= 32).map(|number| i64::from(number) | channel << 6)
        });
        parsed.ok_or_else(|| problem(at, "invalid interpolation attribute: expected attr0.x to attr32.w"))
    }

    fn export_target(&mut self) -> Parsed<i64> {
        let (at, word) = (self.cursor.at, lossy(self.cursor.word()));
        let number =
            symbolic::EXPORT_TARGETS.iter().find_map(|&(name, first, count)| match word.strip_prefix(name)? {
                "" => (count == 0).then_some(first),
                digits => (0..count).find(|index| index.to_string() == digits).map(|index| first + index),
            });
        number.map(i64::from).ok_or_else(|| problem(at, "invalid exp target"))
    }

    fn hardware_register(&mut self) -> Parsed<i64> {
        let id = match self.symbolic(symbolic::HARDWARE_REGISTERS, "HW_REG_", "hardware register")? {
            Some(id) => id,
            None => self.bounded(0, 63, "hardware register")?,
        };
        let (mut offset, mut width) = (0, 32);
        if self.cursor.eat(b',') {
            offset = self.bounded(0, 31, "bit offset")?;
            self.cursor.expect(b',')?;
            width = self.bounded(1, 32, "bitfield width")?;
        }
        self.cursor.expect(b')').map(|()| symbolic::hardware_register(id, offset, width).into())
    }

    /// `{id: 1, offset: 2, size: 3}`.
    fn hardware_register_fields(&mut self) -> Parsed<i64> {
        let mut fields = [None; 3];
        loop {
            let (at, name) = (self.cursor.at, self.cursor.word());
            self.cursor.expect(b':')?;
            let (field, value) = match name {
                b"id" => (0, self.bounded(0, 63, "hardware register")?),
                b"offset" => (1, self.bounded(0, 31, "bit offset")?),
                b"size" => (2, self.bounded(1, 32, "bitfield width")?),
                _ => return Err(problem(at, "unknown field: expected id, offset or size")),
            };
            ensure(fields[field].replace(value).is_none(), at, "duplicate field")?;
            if !self.cursor.eat(b',') {
                self.cursor.expect(b'}')?;
                return Ok(symbolic::hardware_register(
                    fields[0].unwrap_or(0),
                    fields[1].unwrap_or(0),
                    fields[2].unwrap_or(32),
                )
                .into());
            }
        }
    }

    /// A message given by name must have the operation and stream that suit it. One given by number need only fit.
    fn message(&mut self) -> Parsed<i64> {
        let (at, target) = (self.cursor.at, self.target);
        let named = self.symbolic(symbolic::MESSAGES, "MSG_", "message")?;
        let id = match named {
            Some(id) => id,
            None => self.bounded(0, if target.generation >= Generation::Gfx11 { 255 } else { 15 }, "message id")?,
        };
        let operations = symbolic::message_operations(target, id);
        let (mut operation, mut stream) = (None, None);
        if self.cursor.eat(b',') {
            let nameable = symbolic::message_operations(target, if id == 2 { 3 } else { id });
            operation = nameable.map_or(Ok(None), |names| self.symbolic(names, "", "operation"))?;
            if operation.is_none() {
                operation = Some(self.bounded(0, 7, "operation id")?);
            }
            if self.cursor.eat(b',') {
                stream = Some(self.bounded(0, 3, "message stream id")?);
            }
        }
        self.cursor.expect(b')')?;
        if named.is_some() {
            ensure(operations.is_some() || operation.is_none(), at, "message does not support operations")?;
            let known = |names: Names| operation.is_some_and(|number| names.name(target, number).is_some());
            ensure(operations.is_none_or(known), at, "missing or invalid message operation")?;
            let has_stream = symbolic::message_has_stream(target, id, operation.unwrap_or(0));
            ensure(stream.is_none() || has_stream, at, "message operation does not support streams")?;
        }
        Ok((id | operation.unwrap_or(0) << 4 | stream.unwrap_or(0) << 8).into())
    }

    fn index_modes(&mut self) -> Parsed<i64> {
        let mut modes = 0;
        while !self.cursor.eat(b')') {
            if modes != 0 {
                self.cursor.expect(b',')?;
            }
            let (at, mode) = (self.cursor.at, 1 << self.name_in(symbolic::GPR_INDEX_MODES, "VGPR index mode")?);
            ensure(modes & mode == 0, at, "duplicate VGPR index mode")?;
            modes |= mode;
        }
        Ok(modes)
    }

    fn counters(&mut self, counters: &[Counter], role: Role) -> Parsed<i64> {
        let (mut operand, mut seen) = (Counter::idle(counters), 0);
        loop {
            let (at, word) = (self.cursor.at, self.cursor.word());
            let saturating = word.strip_suffix(b"_sat").filter(|_| role == Role::Waitcnt);
            let Some(index) = counters.iter().position(|counter| counter.name.as_bytes() == saturating.unwrap_or(word))
            else {
                let mut problem = problem(at, format!("invalid counter name '{}'", lossy(word)));
                problem.diagnostic =
                    problem.diagnostic.suggest(&lossy(word), counters.iter().map(|counter| counter.name));
                return Err(problem);
            };
            ensure(role == Role::Waitcnt || seen >> index & 1 == 0, at, "duplicate counter name")?;
            seen |= 1 << index;
            let counter = counters[index];
            self.cursor.expect(b'(')?;
            let value = match saturating {
                Some(_) => self.symbols.absolute(self.cursor)?.try_into().unwrap_or(u32::MAX),
                None => self.bounded(0, counter.maximum(), counter.name)?,
            };
            self.cursor.expect(b')')?;
            operand = counter.set(operand, value);
            if !self.cursor.eat(b'&') && !self.cursor.eat(b',') && self.cursor.at_end() {
                return Ok(operand.into());
            }
        }
    }

    fn delays(&mut self) -> Parsed<i64> {
        let mut operand = 0;
        loop {
            let (at, word) = (self.cursor.at, self.cursor.word());
            let field = symbolic::DELAYS.iter().find(|(field, _)| field.name.as_bytes() == word);
            let &(field, names) =
                field.ok_or_else(|| problem(at, "invalid field name: expected instid0, instskip or instid1"))?;
            self.cursor.expect(b'(')?;
            operand |= field.set(0, self.name_in(names, "delay")?);
            self.cursor.expect(b')')?;
            if !self.cursor.eat(b'|') {
                return Ok(operand.into());
            }
        }
    }

    /// The argument of `offset:swizzle(..)`, after the parenthesis.
    pub(super) fn swizzle(&mut self) -> Parsed<u32> {
        let (at, mode) = (self.cursor.at, self.cursor.word());
        let mut argument = |first, last, what| self.cursor.expect(b',').and_then(|()| self.bounded(first, last, what));
        let group = |size: u32| ensure(size.is_power_of_two(), at, "group size must be a power of two").map(|()| size);
        let masks = |and: u32, or: u32, xor: u32| and | or << 5 | xor << 10;
        let value = match mode {
            b"SWAP" => masks(31, 0, group(argument(1, 16, "group size")?)?),
            b"REVERSE" => masks(31, 0, group(argument(2, 32, "group size")?)? - 1),
            b"BROADCAST" => {
                let size = group(argument(2, 32, "group size")?)?;
                masks(32 - size, argument(0, size - 1, "lane id")?, 0)
            }
            b"QUAD_PERM" => {
                (0..4).try_fold(0x8000, |value, lane| argument(0, 3, "lane id").map(|id| value | id << (2 * lane)))?
            }
            b"FFT" => 0xe000 | argument(0, 31, "FFT swizzle")?,
            b"ROTATE" => 0xc000 | argument(0, 1, "direction")? << 10 | argument(0, 31, "number of threads")? << 5,
            b"BITMASK_PERM" => {
                self.cursor.expect(b',')?;
                let letters = self.cursor.string()?;
                ensure(
                    letters.len() == 5 && letters.iter().all(|letter| b"01pi".contains(letter)),
                    at,
                    "expected a mask of five of 0, 1, p and i",
                )?;
                let mask =
                    |set: &[u8]| letters.iter().fold(0, |mask, letter| mask << 1 | u32::from(set.contains(letter)));
                masks(mask(b"pi"), mask(b"1"), mask(b"i"))
            }
            _ => return Err(problem(at, "expected a swizzle mode")),
        };
        ensure(
            value < 0xc000 || self.target.generation >= Generation::Gfx9,
            at,
            "this swizzle mode is not supported on this GPU",
        )?;
        self.cursor.expect(b')').map(|()| value)
    }
}
