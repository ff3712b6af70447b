//! Instructions to text, as `llvm-mc` prints them.

use std::fmt;

use crate::print_symbolic::Text;
use crate::symbolic::PARAMETERS;
use crate::{
    Element, Flags, Form, Format, Generation, Inst, Modifier, Operand, OperandSpec, Role, Slot, Syntax, Target, Type,
    Value,
};

impl Inst {
    /// Appends the instruction, with no indentation or line end.
    pub fn print(&self, target: &Target, out: &mut String) {
        self.print_with(target, None, out);
    }

    /// As [`Inst::print`], with `expression` in the place of the branch distance, the version or the literal.
    pub fn print_with(&self, target: &Target, expression: Option<&str>, out: &mut String) {
        if let Some([x, y]) = self.unpair() {
            x.print_with(target, expression, out);
            out.push_str(" :: ");
            return y.print_with(target, expression, out);
        }
        let mut text = Text { out, inst: self, target };
        text.push(self.row.name()).push(self.suffix(target));
        let mut separator = " ";
        for spec in self.specs(target) {
            let hidden = spec.role == Role::ExitCode && self.immediate == 0
                || spec.role == Role::Mask && self.form == Form::Dual;
            if hidden || self.omits(&spec) {
                continue;
            }
            text.push(separator);
            separator = if spec.role == Role::Target { " " } else { ", " };
            match expression {
                Some(expression) if matches!(spec.role, Role::Label | Role::Version) => _ = text.push(expression),
                _ if spec.role >= Role::Attr => text.immediate(spec.role),
                _ => text.operand(&spec, expression),
            }
        }
        for modifier in self.modifiers(target) {
            text.modifier(modifier);
        }
    }

    pub fn display<'a>(&'a self, target: &'a Target) -> impl fmt::Display + 'a {
        fmt::from_fn(|f| {
            let mut text = String::new();
            self.print(target, &mut text);
            f.write_str(&text)
        })
    }

    fn suffix(&self, target: &Target) -> &'static str {
        let (row, compare) = (self.row, self.row.format == Format::Vopc);
        match self.form {
            _ if row.has(Flags::BARE) => "",
            Form::E32 if row.has(Flags::E64) => "_e32",
            Form::E64 if row.format.is_short() => "_e64",
            Form::Sdwa if !compare || target.generation > Generation::Gfx8 => "_sdwa",
            Form::Dpp | Form::Dpp8 if !compare => "_dpp",
            Form::E64Dpp | Form::E64Dpp8 => "_e64_dpp",
            _ => "",
        }
    }
}

impl Text<'_> {
    fn operand(&mut self, spec: &OperandSpec, expression: Option<&str>) {
        let inst = self.inst;
        let mut operand = inst[spec.slot];
        match (spec.role, inst.row.format, spec.slot) {
            (Role::Param, ..) => return self.named(PARAMETERS, operand.index().into()),
            (Role::Count, ..) => return self.small_number(operand.index().into()),
            (Role::Export, ..) if inst.is_set(Modifier::Compr) => {
                operand = inst[Slot::source((spec.slot.index() - Slot::SRC0.index()) / 2)]
            }
            (_, Format::Smem, Slot::SOFFSET) if operand.is_off() => return self.signed_hex(),
            (_, Format::Mimg | Format::Vsample, Slot::ADDR) if inst.more_address_count > 0 => {
                for (index, address) in inst.addresses(self.target).enumerate() {
                    self.push(if index == 0 { "[" } else { ", " }).register(address);
                }
                self.push("]");
                return;
            }
            _ => {}
        }
        let negated = operand.has(Operand::NEG) && !inst.row.has(Flags::NEG_LO);
        let (open, close) = match (negated, operand.has(Operand::ABS)) {
            (true, true) => ("-|", "|"),
            (false, true) => ("|", "|"),
            (true, false) if operand.is_constant() => ("neg(", ")"),
            (true, false) => ("-", ""),
            _ if operand.has(Operand::SEXT) => ("sext(", ")"),
            _ => ("", ""),
        };
        self.push(open);
        match expression {
            Some(expression) if operand.is(Operand::LITERAL) => _ = self.push(expression),
            _ if operand.is(Operand::LITERAL) => self.literal(spec),
            _ if operand.is_inline() => self.inline(operand, spec),
            _ => self.register(operand),
        }
        self.push(close);
    }

    fn literal(&mut self, spec: &OperandSpec) {
        let (literal, shown) = (self.inst.literal, if spec.ty.is_half() { 0xffff } else { u32::MAX });
        let as_dword = spec.ty.element == Element::B16 || self.inst.row.has(Flags::BITS_ARE_LITERAL);
        // The hardware cannot tell a literal from an equal inline constant, but the encoding differs.
        let inline = match spec.ty.element.bits() {
            64 => Operand::integer(literal.into()).filter(|_| literal == 0 || !spec.ty.element.is_float()),
            _ if as_dword => Operand::inline(self.target, Type::new(Element::B32, 1), literal.into()),
            _ => self.inst.row.inline(self.target, spec.ty, literal.into()),
        };
        match inline {
            _ if self.inst.is_set(Modifier::ShowLit) => _ = self.push("lit(").hex(literal).push(")"),
            Some(constant) if self.inst.row.format == Format::Sopk => self.inline(constant, spec),
            Some(_) if spec.role != Role::Constant => _ = self.push("lit(").hex(literal).push(")"),
            _ => _ = self.hex(literal & shown),
        }
    }

    fn inline(&mut self, operand: Operand, spec: &OperandSpec) {
        const FLOATS: [&str; 9] = ["0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0", "0.15915494"];
        match operand.code() {
            248 if spec.ty.element.bits() == 64 => self.push("0.15915494309189532"),
            code @ 240.. => self.push(FLOATS[usize::from(code - 240)]),
            _ => self.decimal(operand.inline_bits(spec.ty).unwrap_or(0) as i64),
        };
    }

    fn register(&mut self, operand: Operand) {
        let (file, first) = match operand.value() {
            Value::Vgpr(number) => ("v", number),
            Value::Agpr(number) => ("a", number),
            Value::Scalar(number @ 0..=105) => ("s", number),
            Value::Scalar(number @ 108..=123) => ("ttmp", number - 108),
            Value::Off => {
                self.push("off");
                return;
            }
            _ => {
                self.push(operand.name().unwrap_or("?"));
                return;
            }
        };
        self.push(file);
        match operand.dwords() {
            1 => self.decimal(first),
            dwords => self
                .push("[")
                .decimal(first)
                .push(":")
                .decimal(u16::from(first) + u16::from(dwords.max(1)) - 1)
                .push("]"),
        };
        if operand.has(Operand::HALF) {
            self.push(if operand.has(Operand::HIGH) { ".h" } else { ".l" });
        }
    }

    #[inline]
    fn modifier(&mut self, modifier: Modifier) {
        let (inst, value) = (self.inst, self.inst.get(modifier));
        let implied = modifier == Modifier::OpSel
            && inst.row.has(Flags::ACCUMULATES)
            && inst.row.format == Format::Vop2
            && !inst.is_set(Modifier::RawOpSel);
        let value = if implied { value & !4 | value >> 1 & 4 } else { value };
        let syntax = modifier.syntax();
        if syntax == Syntax::Special {
            return self.special_modifier(modifier, value);
        }
        let bits = if syntax == Syntax::Bits { inst.list_bits(modifier) } else { &[] };
        let default =
            if modifier == Modifier::OpSelHi { Inst::from_row(self.target, inst.row).get(modifier) } else { 0 };
        let shown = match syntax {
            Syntax::Always => true,
            _ if modifier == Modifier::OpSel && inst.is_set(Modifier::HideOpSel) => false,
            Syntax::Bits => {
                inst.row.format == Format::MaiScale && modifier == Modifier::OpSelHi
                    || bits.iter().any(|bit| (value ^ default) >> bit & 1 == 1)
            }
            _ => value != 0,
        };
        if !shown {
            return;
        }
        let name = inst.modifier_name(self.target, modifier);
        self.push(" ").push(name);
        match syntax {
            Syntax::Flag => {}
            Syntax::Hex => _ = self.push(":").hex(value),
            Syntax::Bits => self.list(bits.iter().map(|bit| value >> bit & 1)),
            _ => _ = self.push(":").decimal(value),
        }
    }
}
