//! Intrinsics and inline assembly, which are both text with `$n` for their operands.

use std::borrow::Cow;

use super::*;
use crate::inline_asm::Input;
use crate::intrinsics::{Intrinsic, Needs};
use crate::registers::operands;

impl<'a> Printer<'a> {
    pub(super) fn intrinsic(&mut self, value: Value, symbol: Symbol) -> Result<(), Fault> {
        let (e, name) = (self.e, || self.e.module.symbols[symbol].display_name());
        let instruction = match self.cx.program.intrinsic(symbol) {
            Some(Intrinsic::Instruction(instruction)) => instruction,
            Some(Intrinsic::Mistyped) => return Err(self.unsupported(format_args!("'{}' with these types", name()))),
            _ => return Err(self.unsupported(format_args!("the intrinsic '{}'", name()))),
        };
        self.require(&instruction.needs, || format!("the intrinsic '{}'", name()))?;
        let mut operands = match e.ty(value) {
            Type::VOID => Operands::new(),
            ty if ty.is_aggregate() => {
                let (first, members) = (self.registers.own(value), e.types().members(ty).zip(0..));
                members.map(|((ty, _), index)| self.numbered(first + index, Class::of(e.types(), ty))).collect()
            }
            _ => self.parts(value),
        };
        // Addresses, vectors and the sources of conversions have to be registers.
        let template = &instruction.template;
        let takes_numbers = find_any(template.as_bytes(), *b"{[").is_none()
            && !template.starts_with("cvt")
            && !template.starts_with("istypep");
        for (position, (&arg, slot)) in e.f.args(value).iter().zip(&instruction.params).enumerate() {
            let fault = |what| {
                Fault::new(
                    e.f.origin_of(value).offset,
                    format!("argument {} of '{}' must be {what}", position + 1, name()),
                )
            };
            match split_type(e.ty(arg)) {
                _ if slot.is_constant() => {
                    operands.push(Operand::Int(e.bits_of(arg).ok_or_else(|| fault("a constant"))? as i64))
                }
                _ if slot.is_name() && !matches!(e[arg].op, Op::Symbol(_)) => return Err(fault("a variable")),
                _ if slot.is_name() => operands.push(self.bits(arg)),
                _ if e.ty(arg) == Type::I128 => operands.push(self.wide_operand(arg)?),
                Some((part, _)) => {
                    let class = Class::of(e.types(), part);
                    operands.extend(self.parts(arg).into_iter().map(|part| self.in_register(part, class)));
                }
                None if takes_numbers && slot.has_literals() => operands.push(self.source(arg)),
                None => operands.push(self.register(arg)),
            }
        }
        let template = self.pick_texts(template, &operands, symbol)?;
        self.expand(template.as_bytes(), &operands, None)
    }

    fn require(&mut self, needs: &Needs, construct: impl Fn() -> String) -> Result<(), Fault> {
        self.needs_version(needs.version.0);
        if needs.are_met_by(self.cx.target().gpu) {
            return Ok(());
        }
        Err(self.unsupported(construct()).map(|error| error.note(format!("it is available on {}", needs.describe()))))
    }

    /// Settles each `$?n(a|b)` and `$#n` of an intrinsic's template.
    fn pick_texts<'t>(
        &mut self,
        template: &'t str,
        operands: &[Operand<'a>],
        symbol: Symbol,
    ) -> Result<Cow<'t, str>, Fault> {
        let (mut text, module) = (Cow::from(template), self.e.module);
        let name = || module.symbols[symbol].display_name();
        while let Some(start) = find_any(text.as_bytes(), *b"?#") {
            let (digits, rest) =
                text[start + 1..].split_at(text[start + 1..].bytes().take_while(u8::is_ascii_digit).count());
            let (picked, rest) =
                match (digits.parse().ok().and_then(|index: usize| operands.get(index)), rest.split_once(')')) {
                    (Some(&Operand::Register(class, _)), _) => (Some(&class.type_suffix()[2..]), rest),
                    (Some(&Operand::Int(pick)), Some((texts, rest))) => {
                        (texts[1..].split('|').nth(pick as usize), rest)
                    }
                    _ => (None, rest),
                };
            let out_of_range =
                || Fault::new(self.origin.offset, format!("a constant argument of '{}' is out of range", name()));
            let picked = picked.filter(|&picked| picked != "!").ok_or_else(out_of_range)?;
            let (picked, needs) = picked.split_once('@').unwrap_or((picked, ""));
            if let Some(needs) = Needs::parse(needs) {
                self.require(&needs, || format!("'{picked}' in '{}'", name()))?;
            }
            text = [&text[..start - 1], picked, rest].concat().into();
        }
        Ok(text)
    }

    pub(super) fn inline_asm(&mut self, value: Value, asm: AsmId) -> Result<(), Fault> {
        let (e, cx) = (self.e, self.cx);
        let Ok(constraints) = &cx.program.constraints[asm] else { return Ok(()) };
        let mut registers = self.registers.own(value)..;
        let mut wide_results = Vec::new();
        let mut all = Operands::new();
        for &class in &constraints.outputs {
            let mut next = |printer: &mut Self, class| printer.numbered(registers.next().unwrap_or_default(), class);
            all.push(if class == Class::B128 { self.wide_temporary()? } else { next(self, class) });
            if class == Class::B128 {
                wide_results.push((all[all.len() - 1], [(); 2].map(|()| next(self, Class::B64))));
            }
        }
        for (&input, (arg, _)) in constraints.inputs.iter().zip(operands(e, cx, value)) {
            let operand = match input {
                _ if e.ty(arg) == Type::I128 => self.wide_operand(arg)?,
                Input::Register(_) | Input::Address if madcap_opt::is_register(e.ty(arg)) => self.register(arg),
                Input::Tied(_) => self.bits(arg),
                _ => match self.registers.place(arg) {
                    Place::Inline(leaf) if e.ty(leaf) == Type::I1 => Operand::Int(e.bits_of(leaf).unwrap_or(0) as i64),
                    Place::Inline(_) if e.types().bits(e.ty(arg)) <= 64 => self.bits(arg),
                    _ => return Err(Fault::new(self.origin.offset, "this inline assembly needs a constant operand")),
                },
            };
            all.push(if let Input::Tied(output) = input { all[output] } else { operand });
            if let Input::Tied(output) = input
                && e[arg].op != Op::Undef
            {
                self.copy(all[output], operand);
            }
        }
        self.expand(&e.module.asms[asm].text, &all, Some(&constraints.numbering))?;
        for (wide, halves) in wide_results {
            statement!(self; "mov.b128 {", List(halves), "}, ", wide);
        }
        Ok(())
    }

    /// An `i128` in one register.
    pub(super) fn wide_operand(&mut self, value: Value) -> Result<Operand<'a>, Fault> {
        let (parts, wide) = (self.parts(value), self.wide_temporary()?);
        let parts: Operands<'a> = parts.into_iter().map(|part| self.in_register(part, Class::B64)).collect();
        statement!(self; "mov.b128 ", wide, ", {", List(parts), "}");
        Ok(wide)
    }

    fn wide_temporary(&mut self) -> Result<Operand<'a>, Fault> {
        self.needs(70, 83, "a 128-bit operand")?;
        Ok(self.temporary(Class::B128))
    }

    /// `numbering` gives the index of each `$n`, where that is not `n`.
    fn expand(&mut self, template: &[u8], operands: &[Operand<'a>], numbering: Option<&[usize]>) -> Result<(), Fault> {
        self.serial += 1;
        self.out.push(b'\t');
        let operand = |digits: &[u8]| {
            let digit =
                |number: usize, digit: &u8| digit.is_ascii_digit().then(|| 10 * number + usize::from(digit - b'0'));
            let number = (1..=9).contains(&digits.len()).then(|| digits.iter().try_fold(0, digit))??;
            operands.get(numbering.map_or(Some(number), |numbering| numbering.get(number).copied())?).copied()
        };
        let expanded = self.substitute(template, &operand);
        self.out.push(b'\n');
        expanded.ok_or_else(|| Fault::new(self.origin.offset, "a '$' in this inline assembly names no operand"))
    }

    fn substitute(&mut self, mut text: &[u8], operand: &impl Fn(&[u8]) -> Option<Operand<'a>>) -> Option<()> {
        let split = |text: &'_ [u8], separator: u8| find_any(text, [separator]);
        while let Some(dollar) = split(text, b'$') {
            self.out.extend_from_slice(&text[..dollar]);
            text = match &text[dollar + 1..] {
                [b'$', rest @ ..] => self.literal(b'$', rest),
                [b'(', rest @ ..] => self.literal(b'{', rest),
                [b')', rest @ ..] => self.literal(b'}', rest),
                [b'|', rest @ ..] => self.literal(b'|', rest),
                [b'{', rest @ ..] => {
                    let (inside, rest) = rest.split_at(split(rest, b'}')?);
                    match inside {
                        b":uid" => put!(self.out; self.serial),
                        b":comment" => put!(self.out; "//"),
                        b":private" => put!(self.out; "$L__"),
                        _ => put!(self.out; operand(&inside[..split(inside, b':').unwrap_or(inside.len())])?),
                    }
                    &rest[1..]
                }
                rest => {
                    let (digits, rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
                    put!(self.out; operand(digits)?);
                    rest
                }
            };
        }
        self.out.extend_from_slice(text);
        Some(())
    }

    fn literal<'t>(&mut self, byte: u8, rest: &'t [u8]) -> &'t [u8] {
        self.out.push(byte);
        rest
    }
}
