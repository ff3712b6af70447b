//! Inline assembly. Markers around it hold its operands in their registers.

use madcap_amd_isa::Slot;

use super::builder::run_of;
use super::*;
use crate::abi;
use crate::allocate::{TEMPORARIES, VCC, alignment};
use crate::code::Note;
use crate::mir::{Assembly, AssemblyOperand};

const MOST_DWORDS: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Bound {
    Input(Reg, usize),
    Output(Reg, usize),
    Clobber(Reg, usize),
    Number(i64),
}

impl Selector<'_> {
    /// The registers that `{v3}`, `{s[4:7]}` or `{vcc}` names, unless the compiler keeps them for itself.
    fn named_registers(&self, constraint: &str) -> Option<(Bank, u16, usize)> {
        let name = constraint.strip_prefix('{')?.strip_suffix('}')?;
        if let Some(half) = name.strip_prefix("vcc") {
            return [("", VCC, 2), ("_lo", VCC, 1), ("_hi", VCC + 1, 1)]
                .into_iter()
                .find(|(suffix, ..)| *suffix == half)
                .map(|(_, first, len)| (Bank::Scalar, first, len));
        }
        let (bank, range) = name
            .strip_prefix('v')
            .map(|range| (Bank::Vector, range))
            .or_else(|| Some((Bank::Scalar, name.strip_prefix('s')?)))?;
        let range = range.trim_start_matches('[').trim_end_matches(']');
        let (first, last) = range.split_once(':').unwrap_or((range, range));
        let (first, last) = (u16::from(first.parse::<u8>().ok()?), u16::from(last.parse::<u8>().ok()?));
        let is_kept = |number: u16| {
            number < 4 && !abi::has_flat_scratch(self.target)
                || TEMPORARIES.contains(&number)
                || (abi::STACK_POINTER..=abi::FRAME_POINTER).contains(&number)
                || u32::from(number) >= crate::finish::sgpr_limit(self.target)
        };
        let len = (first..=last).len();
        ((1..=MOST_DWORDS).contains(&len) && !(bank == Bank::Scalar && (first..=last).any(is_kept)))
            .then_some((bank, first, len))
    }

    /// New registers that suit a constraint.
    fn constrained(&mut self, constraint: &str, len: usize) -> Option<Reg> {
        match constraint {
            _ if !(1..=MOST_DWORDS).contains(&len) => None,
            "v" => Some(self.fresh(Bank::Vector, len)),
            "s" | "r" => Some(self.fresh(Bank::Scalar, len)),
            _ => {
                let (bank, first, named) = self.named_registers(constraint)?;
                let suits = named == len && u32::from(first).is_multiple_of(alignment(self.target, bank, len as u32));
                suits.then(|| self.fixed(bank, first, len))
            }
        }
    }

    fn bind_input(&mut self, constraint: &str, arg: Value, earlier: &[Bound]) -> Option<Bound> {
        if let "n" | "i" | "I" | "J" | "B" | "C" = constraint {
            return self.e.f.const_signed(arg).map(Bound::Number);
        }
        let words = self.words(arg);
        let first = match constraint.parse().ok().and_then(|tied: usize| earlier.get(tied)) {
            Some(&Bound::Output(first, len)) if len == words.len() => first,
            _ => self.constrained(constraint, words.len())?,
        };
        self.assign_all(first, &words);
        Some(Bound::Input(first, words.len()))
    }

    pub(super) fn inline_assembly(&mut self, value: Value, asm: AsmId) -> Words {
        let (e, ty) = (self.e, self.e.ty(value));
        let InlineAsm { text, constraints } = &e.module.asms[asm];
        self.is_memory_dirty |= self.may_write_global_memory(value);
        let mut results = (0..).map_while(|index| {
            if ty.is_aggregate() { e.types().member(ty, index) } else { (index == 0 && ty != Type::VOID).then_some(ty) }
        });
        let (mut args, mut operands, constraints) =
            (e.f.args(value).iter(), Vec::new(), String::from_utf8_lossy(constraints));
        // Nothing is kept in these from one instruction to the next, or the text must restore it itself.
        let is_idle = |constraint: &&str| matches!(*constraint, "" | "~{memory}" | "~{scc}" | "~{m0}" | "~{exec}");
        for constraint in constraints.split(',').filter(|constraint| !is_idle(constraint)) {
            let bound = if let Some(output) = constraint.strip_prefix('=') {
                let len = results.next().map_or(0, |ty| self.dwords(ty));
                self.constrained(output.trim_start_matches('&'), len).map(|first| Bound::Output(first, len))
            } else if let Some(clobber) = constraint.strip_prefix('~') {
                self.named_registers(clobber)
                    .map(|(bank, first, len)| Bound::Clobber(self.fixed(bank, first, len), len))
            } else {
                args.next().and_then(|&arg| self.bind_input(constraint, arg, &operands))
            };
            let Some(bound) = bound else {
                return self.unsupported(ty, format_args!("the inline assembly constraint '{constraint}'"));
            };
            operands.push(bound);
        }
        // Outputs are defined before inputs are read, so that they never share a register.
        let start = self.out.mir.instrs.len();
        let mut place = |&bound: &Bound| {
            let (slot, first, len) = match bound {
                Bound::Number(number) => return AssemblyOperand::Number(number),
                Bound::Input(first, len) => (Slot::SRC0, first, len),
                Bound::Output(first, len) | Bound::Clobber(first, len) => (Slot::DST, first, len),
            };
            let is_tied = slot == Slot::DST && operands.contains(&Bound::Input(first, len));
            self.marker(slot, first, len, if is_tied { Traits::UPDATES } else { Traits::empty() });
            AssemblyOperand::Register(self.out.mir.instrs.len() as u32 - 1, slot)
        };
        let places = operands.iter().map(&mut place).collect();
        self.control(I::S_NOP, 0);
        self.last().note = Note::Assembly(self.out.mir.assembly.len() as u32);
        for &bound in &operands {
            if let Bound::Input(first, len) | Bound::Output(first, len) | Bound::Clobber(first, len) = bound {
                self.marker(Slot::SRC0, first, len, Traits::BARRIER);
            }
        }
        self.glue_since(start);
        self.out.mir.assembly.push(Assembly { text: text.clone(), operands: places, origin: self.origin });
        let mut words = Words::new();
        for bound in operands {
            if let Bound::Output(first, len) = bound {
                words.extend(run_of(self.copy(&run_of(first, len), self.out.mir.bank(first)), len));
            }
        }
        // Fixed registers are free again from here.
        self.drain(crate::code::Accesses::empty());
        if words.len() == self.dwords(ty) && args.next().is_none() {
            words
        } else {
            self.unsupported(ty, "inline assembly whose constraints do not match its operands")
        }
    }
}
