//! Intrinsics and inline assembly, which are both text with `$n` for their operands.

use super::*;
use crate::inline_asm::Input;
use crate::intrinsics::Intrinsic;
use crate::registers::operands;

impl<'a> Printer<'a> {
    pub(super) fn intrinsic(&mut self, value: Value, symbol: Symbol) -> Result<(), Fault> {
        let (e, name) = (self.e, || self.e.module.symbols[symbol].display_name());
        let instruction = match self.cx.program.intrinsic(symbol) {
            Some(Intrinsic::Instruction(instruction)) => instruction,
            Some(Intrinsic::Mistyped) => return Err(self.unsupported(format_args!("'{}' with these types", name()))),
            _ => return Err(self.unsupported(format_args!("the intrinsic '{}'", name()))),
        };
        if !instruction.needs.are_met_by(self.cx.target().gpu) {
            let fault = self.unsupported(format_args!("the intrinsic '{}'", name()));
            return Err(fault.map(|error| error.note(format!("it is available on {}", instruction.needs.describe()))));
        }
        let args = e.f.args(value).iter().zip(&instruction.params);
        if let Some(position) =
            args.clone().position(|(&arg, letter)| b"ijky".contains(letter) && e.bits_of(arg).is_none())
        {
            let message = format!("argument {} of '{}' must be a constant", position + 1, name());
            return Err(Fault::new(self.origin.offset, message));
        }
        self.needs_version(instruction.needs.version.0);
        let mut operands = Operands::new();
        match e.ty(value) {
            Type::VOID => {}
            ty if ty.is_aggregate() => {
                let (first, members) = (self.registers.own(value), e.types().members(ty).zip(0..));
                operands.extend(members.map(|((ty, _), index)| self.numbered(first + index, Class::of(e.types(), ty))));
            }
            _ => operands.push(self.result(value)),
        }
        // Addresses, vectors and the sources of conversions have to be registers.
        let takes_numbers = !instruction.template.contains(['{', '[']) && !instruction.template.starts_with("cvt");
        for (&arg, letter) in args {
            operands.push(match e.bits_of(arg) {
                Some(bits) if b"ijky".contains(letter) => Operand::Int(bits as i64),
                _ if takes_numbers && !e.ty(arg).is_pointer() => self.source(arg),
                _ => self.register(arg),
            });
        }
        self.expand(instruction.template.as_bytes(), &operands, None)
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
            let number = std::str::from_utf8(digits).ok()?.parse::<usize>().ok()?;
            operands.get(numbering.map_or(Some(number), |numbering| numbering.get(number).copied())?).copied()
        };
        let expanded = self.substitute(template, &operand);
        self.out.push(b'\n');
        expanded.ok_or_else(|| Fault::new(self.origin.offset, "a '$' in this inline assembly names no operand"))
    }

    fn substitute(&mut self, mut text: &[u8], operand: &impl Fn(&[u8]) -> Option<Operand<'a>>) -> Option<()> {
        let split = |text: &'_ [u8], separator: u8| memchr::memchr(separator, text);
        while let Some(dollar) = text.iter().position(|&byte| byte == b'$') {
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
                [b'?', digit, b'(', rest @ ..] => {
                    let (choices, rest) = rest.split_at(split(rest, b')')?);
                    let (if_true, if_false) = choices.split_at(split(choices, b'/')?);
                    let is_false = operand(&[*digit])? == Operand::Int(0);
                    self.substitute(if is_false { &if_false[1..] } else { if_true }, operand)?;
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
