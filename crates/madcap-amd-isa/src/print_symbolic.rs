//! Prints the operands and modifiers that have a syntax of their own.

use crate::symbolic::{self, Counter, DppControl, List};
use crate::{Flags, Format, Generation, Inst, Modifier, Op, Role, Slot, Target};

/// An instruction on its way into a string.
pub(crate) struct Text<'a> {
    pub out: &'a mut String,
    pub inst: &'a Inst,
    pub target: &'a Target,
}

impl Text<'_> {
    #[inline]
    pub fn push(&mut self, text: &str) -> &mut Self {
        self.out.push_str(text);
        self
    }

    #[inline]
    pub fn decimal(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.push(itoa::Buffer::new().format(number))
    }

    pub fn hex(&mut self, number: u32) -> &mut Self {
        self.push("0x");
        let digits = (0..=(number | 1).ilog2() / 4)
            .rev()
            .map(|place| b"0123456789abcdef"[(number >> (4 * place) & 15) as usize]);
        self.out.extend(digits.map(char::from));
        self
    }

    /// The offset of a scalar load.
    pub fn signed_hex(&mut self) {
        let offset = self.inst.immediate;
        match offset < 0 && self.target.generation != Generation::Gfx7 {
            true => self.push("-").hex(offset.unsigned_abs()),
            false => self.hex(offset as u32),
        };
    }

    /// Decimal as far as inline constants go.
    pub fn small_number(&mut self, number: u32) {
        if number <= 64 {
            self.decimal(number)
        } else {
            self.hex(number)
        };
    }

    pub fn named(&mut self, names: List, number: u32) {
        match names.name(number) {
            Some(name) => self.push(name),
            None => self.decimal(number),
        };
    }

    pub fn list(&mut self, numbers: impl Iterator<Item = u32>) {
        for (index, number) in numbers.enumerate() {
            self.push(if index == 0 { ":[" } else { "," }).decimal(number);
        }
        self.push("]");
    }

    pub fn immediate(&mut self, role: Role) {
        let value = self.inst.immediate as u32 & 0xffff;
        match role {
            Role::Offset => self.signed_hex(),
            Role::Label => _ = self.decimal(self.inst.immediate),
            Role::ExitCode => _ = self.decimal(value),
            Role::Number => match self.inst.immediate {
                number @ -16..0 => _ = self.decimal(number),
                number => self.small_number(number as u32),
            },
            Role::Attr => {
                _ = self.push("attr").decimal(value & 63).push([".x", ".y", ".z", ".w"][(value >> 6 & 3) as usize])
            }
            Role::Target => match symbolic::export_target(self.target, value) {
                Some((name, Some(index))) => _ = self.push(name).decimal(index),
                Some((name, None)) => _ = self.push(name),
                None => _ = self.push("invalid_target_").decimal(value),
            },
            Role::Hwreg => self.hardware_register(value),
            Role::Sendmsg => self.message(value),
            Role::Waitcnt => self.counters(&symbolic::wait_counters(self.target), value),
            Role::Depctr => match symbolic::dependency_counters(self.target) {
                counters if value & !Counter::idle(counters) == 0 => self.counters(counters, value),
                _ => _ = self.hex(value),
            },
            Role::Delay => self.delay(value),
            Role::GprIdx if value < 16 => {
                let modes = (0..4).filter(|bit| value >> bit & 1 == 1);
                self.push("gpr_idx(");
                for (index, mode) in modes.enumerate() {
                    self.push(if index == 0 { "" } else { "," }).named(symbolic::GPR_INDEX_MODES, mode);
                }
                self.push(")");
            }
            _ => _ = self.hex(value),
        }
    }

    fn hardware_register(&mut self, value: u32) {
        let (id, offset, width) = (value & 63, value >> 6 & 31, (value >> 11) + 1);
        match symbolic::HARDWARE_REGISTERS.name(self.target, id) {
            Some(name) => self.push("hwreg(HW_REG_").push(name),
            None => self.push("hwreg(").decimal(id),
        };
        if (offset, width) != (0, 32) {
            self.push(", ").decimal(offset).push(", ").decimal(width);
        }
        self.push(")");
    }

    fn message(&mut self, value: u32) {
        let target = self.target;
        let (id, operation, stream) = match target.generation >= Generation::Gfx11 {
            true => (value & 0xff, 0, 0),
            false => (value & 15, value >> 4 & 7, value >> 8 & 3),
        };
        let has_stream = symbolic::message_has_stream(target, id, operation);
        let operation_name = match symbolic::message_operations(target, id) {
            Some(names) => names.name(target, operation),
            None => (operation == 0).then_some(""),
        };
        match (symbolic::MESSAGES.name(target, id), operation_name) {
            (Some(name), Some(operation)) if has_stream || stream == 0 => {
                self.push("sendmsg(MSG_").push(name).push(if operation.is_empty() { "" } else { ", " }).push(operation);
                if has_stream {
                    self.push(", ").decimal(stream);
                }
                self.push(")")
            }
            _ if id | operation << 4 | stream << 8 == value => {
                self.push("sendmsg(").decimal(id).push(", ").decimal(operation).push(", ").decimal(stream).push(")")
            }
            _ => self.decimal(value),
        };
    }

    /// Those that wait, or all of them if none does.
    fn counters(&mut self, counters: &[Counter], value: u32) {
        let waits = |counter: &Counter| counter.get(value) != counter.maximum();
        let all = !counters.iter().any(waits);
        for (index, counter) in counters.iter().filter(|counter| all || waits(counter)).enumerate() {
            self.push(if index == 0 { "" } else { " " })
                .push(counter.name)
                .push("(")
                .decimal(counter.get(value))
                .push(")");
        }
    }

    fn delay(&mut self, value: u32) {
        let fields =
            symbolic::DELAYS.map(|(field, names)| (field.name, field.get(value), names.name(field.get(value))));
        if value == 0 || value >> 11 != 0 || fields.iter().any(|field| field.2.is_none()) {
            return self.small_number(value);
        }
        for (index, (field, _, name)) in fields.into_iter().filter(|field| field.1 != 0).enumerate() {
            self.push(if index == 0 { "" } else { " | " }).push(field).push("(").push(name.unwrap_or("")).push(")");
        }
    }

    pub fn special_modifier(&mut self, modifier: Modifier, value: u32) {
        let inst = self.inst;
        match modifier {
            Modifier::Offset if inst.row.format == Format::Smem => {
                let always = inst.is_set(Modifier::HasOffset) || self.target.generation >= Generation::Gfx12;
                if !inst[Slot::SOFFSET].is_off() && (always || value != 0) {
                    self.push(" offset:").signed_hex();
                }
            }
            Modifier::DstSel | Modifier::Src0Sel | Modifier::Src1Sel => {
                self.label(modifier).named(symbolic::SDWA_SELECTS, value)
            }
            Modifier::DstUnused => self.label(modifier).named(symbolic::SDWA_UNUSED, value),
            Modifier::RowMask | Modifier::BankMask => _ = self.label(modifier).hex(value),
            Modifier::Dim => self.push(" dim:SQ_RSRC_IMG_").named(symbolic::DIMENSIONS, value),
            Modifier::Dpp8 => self.push(" dpp8").list((0..8).map(|lane| value >> (3 * lane) & 7)),
            Modifier::DppControl => match DppControl::decode(self.target, value) {
                Some(_) if value < 0x100 => self.push(" quad_perm").list((0..4).map(|lane| value >> (2 * lane) & 3)),
                Some((control, argument)) if control.arguments.is_some() => {
                    _ = self.push(" ").push(control.name).push(":").decimal(argument)
                }
                Some((control, _)) => _ = self.push(" ").push(control.name),
                None => _ = self.push(" /* invalid dpp_ctrl */"),
            },
            Modifier::Format if value != 1 => self.buffer_format(value),
            _ if value == 0 => {}
            Modifier::Omod => _ = self.push(["", " mul:2", " mul:4", " div:2"][value as usize]),
            Modifier::Bitop3 if value <= 10 => _ = self.label(modifier).decimal(value),
            Modifier::Bitop3 => _ = self.label(modifier).hex(value),
            Modifier::Offset if inst.op() == Op::DS_SWIZZLE_B32 => self.label(modifier).swizzle(value),
            Modifier::Offset => _ = self.label(modifier).decimal(inst.immediate),
            Modifier::Scope => self.label(modifier).named(symbolic::SCOPES, value),
            Modifier::Th => self.label(modifier).temporal_hint(value),
            _ => {}
        }
    }

    fn label(&mut self, modifier: Modifier) -> &mut Self {
        self.push(" ").push(modifier.name()).push(":")
    }

    fn temporal_hint(&mut self, value: u32) {
        let (prefix, names) = symbolic::temporal_hints(self.inst);
        let (atomic, scope) = (self.inst.row.has(Flags::ATOMIC), self.inst.get(Modifier::Scope));
        match names.name(value) {
            _ if atomic && value >= 4 && scope < 2 => self.push(prefix).hex(value),
            _ if !atomic && value == 3 && scope == 3 => self.push(prefix).push("BYPASS"),
            Some(name) => self.push(prefix).push(name),
            None => self.hex(value),
        };
    }

    fn buffer_format(&mut self, value: u32) {
        let numbers = symbolic::number_formats(self.target);
        if self.target.generation >= Generation::Gfx10 {
            match symbolic::unified_formats(self.target).nth(value as usize) {
                Some((0, _)) => self.push(" format:[BUF_FMT_INVALID]"),
                Some((data, number)) => {
                    self.push(" format:[BUF_FMT_").named(symbolic::DATA_FORMATS, data);
                    self.push("_").named(numbers, number);
                    self.push("]")
                }
                None => self.push(" format:").decimal(value),
            };
            return;
        }
        let (data, number) = (value & 15, value >> 4);
        self.push(" format:[");
        if data != 1 {
            self.push("BUF_DATA_FORMAT_").named(symbolic::DATA_FORMATS, data);
        }
        if number != 0 {
            self.push(if data != 1 { "," } else { "" }).push("BUF_NUM_FORMAT_").named(numbers, number);
        }
        self.push("]");
    }

    fn swizzle(&mut self, value: u32) {
        let (and, or, xor) = (value & 31, value >> 5 & 31, value >> 10 & 31);
        let (newer, group) = (self.target.generation >= Generation::Gfx9, 32 - and);
        match value {
            0xe000.. if newer => self.push("swizzle(FFT,").decimal(and),
            0xc000..0xe000 if newer => self.push("swizzle(ROTATE,").decimal(xor & 1).push(",").decimal(or),
            0x8000..0x8100 => (0..4)
                .fold(self.push("swizzle(QUAD_PERM"), |text, lane| text.push(",").decimal(value >> (2 * lane) & 3)),
            0x8100.. => {
                self.decimal(value);
                return;
            }
            _ if and == 31 && or == 0 && xor.is_power_of_two() => self.push("swizzle(SWAP,").decimal(xor),
            _ if and == 31 && or == 0 && xor > 0 && (xor + 1).is_power_of_two() => {
                self.push("swizzle(REVERSE,").decimal(xor + 1)
            }
            _ if group > 1 && group.is_power_of_two() && or < group && xor == 0 => {
                self.push("swizzle(BROADCAST,").decimal(group).push(",").decimal(or)
            }
            _ => {
                // What becomes of a lane number's bit when it is 0, and when it is 1.
                let (zero, one) = (or ^ xor, (and | or) ^ xor);
                let letter = |bit: u32| ["0", "p", "i", "1"][(2 * (zero >> bit & 1) + (one >> bit & 1)) as usize];
                (0..5).rev().fold(self.push("swizzle(BITMASK_PERM,\""), |text, bit| text.push(letter(bit))).push("\"")
            }
        }
        .push(")");
    }
}
