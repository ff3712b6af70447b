//! Inline assembly. Markers around it hold its operands in their registers.

use madcap_amd_isa::{Feature, Operand, Slot};

use super::builder::run_of;
use super::*;
use crate::abi;
use crate::allocate::{TEMPORARIES, VCC, alignment};
use crate::code::{Accesses, Note};
use crate::mir::{Assembly, AssemblyOperand};

const MOST_DWORDS: usize = 32;

#[derive(Clone, PartialEq)]
enum Bound {
    /// With what goes in it.
    Input(Reg, usize, Words),
    Output(Reg, usize),
    Clobber(Reg, usize),
    /// A register that is not allocated, such as `m0`, and what goes in it unless it is an output.
    Special(Operand, String, Option<Value>),
    Text(String),
}

/// The name in `{v3}`, or else the letters of the alternatives.
fn code_of(constraint: &str) -> Result<&str, &str> {
    let named = constraint.split_once('{').and_then(|(_, rest)| rest.split_once('}'));
    named.map(|(name, _)| name).ok_or(constraint.trim_start_matches(['=', '&', '%', '^']))
}

/// The registers of `v3`, `s[4:7]` or `vcc`.
fn numbered(name: &str) -> Option<(Bank, u16, usize)> {
    let banks = [('s', Bank::Scalar), ('v', Bank::Vector), ('a', Bank::Accumulator)];
    match name {
        "vcc" => return Some((Bank::Scalar, VCC, 2)),
        "vcc_lo" => return Some((Bank::Scalar, VCC, 1)),
        "vcc_hi" => return Some((Bank::Scalar, VCC + 1, 1)),
        _ => {}
    }
    let (bank, range) = banks.into_iter().find_map(|(letter, bank)| Some((bank, name.strip_prefix(letter)?)))?;
    let range = range.trim_start_matches('[').trim_end_matches(']');
    let (first, last) = range.split_once(':').unwrap_or((range, range));
    let (first, last) = (u16::from(first.parse::<u8>().ok()?), u16::from(last.parse::<u8>().ok()?));
    (first <= last && (bank != Bank::Scalar || last < VCC)).then(|| (bank, first, (first..=last).len()))
}

impl Selector<'_> {
    fn exists(&self, bank: Bank, number: u16) -> bool {
        match bank {
            Bank::Scalar => number >= VCC || u32::from(number) < abi::sgpr_limit(self.target),
            Bank::Vector => true,
            Bank::Accumulator => self.target.has(Feature::Matrix),
        }
    }

    /// New registers that suit a constraint.
    fn constrained(&mut self, constraint: &str, len: usize) -> Option<Reg> {
        (1..=MOST_DWORDS).contains(&len).then_some(())?;
        let name = match code_of(constraint) {
            Ok(name) => name,
            Err(letters) => {
                let banks = [("vV", Bank::Vector), ("sr", Bank::Scalar), ("a", Bank::Accumulator)];
                let (_, bank) =
                    letters.chars().find_map(|letter| banks.into_iter().find(|(codes, _)| codes.contains(letter)))?;
                return self.exists(bank, 0).then(|| self.fresh(bank, len));
            }
        };
        // A wider value may be given by its first register.
        let (bank, first, _) =
            numbered(name).filter(|&(_, first, named)| named == len || named == 1 || first == VCC)?;
        let is_usable = |number| {
            number < 256 && self.exists(bank, number) && !(bank == Bank::Scalar && TEMPORARIES.contains(&number))
        };
        let suits = (first..first + len as u16).all(is_usable) && (first < VCC || bank != Bank::Scalar || len <= 2);
        (suits && u32::from(first).is_multiple_of(alignment(self.target, bank, len as u32)))
            .then(|| self.fixed(bank, first, len))
    }

    fn special_operand(&self, constraint: &str, input: Option<Value>, len: usize) -> Option<Bound> {
        let name = code_of(constraint).ok().filter(|name| numbered(name).is_none())?;
        let register = Operand::named(name.as_bytes()).filter(|register| register.exists_on(self.target))?;
        let is_usable =
            register.is(Operand::SCC) && input.is_some() || !register.is_sizeless() && len == register.dwords().into();
        is_usable.then(|| Bound::Special(register, name.into(), input))
    }

    fn bind_input(&mut self, constraint: &str, arg: Value, earlier: &[Bound]) -> Option<Bound> {
        let ty = self.e.ty(arg);
        if code_of(constraint)
            .is_err_and(|letters| letters.contains(['n', 'i', 'I', 'J', 'B', 'C', 'D']) || letters == "A")
            && let Some(bits) = self.e.f.const_bits(arg).filter(|_| !ty.is_vector())
        {
            return Some(Bound::Text(if ty.is_int() { ty.signed(bits).to_string() } else { format!("{bits:#x}") }));
        }
        if let Some(special) = self.special_operand(constraint, Some(arg), self.dwords(ty)) {
            return Some(special);
        }
        let mut words = self.words(arg);
        if ty == Type::I1
            && code_of(constraint).unwrap_or_else(|letters| letters).starts_with('v')
            && !constraint.contains("vcc")
        {
            words = smallvec![self.extended(arg, false)];
        }
        let first = match constraint.parse().ok().and_then(|tied: usize| earlier.get(tied)) {
            Some(&Bound::Output(first, len)) if len == words.len() => first,
            _ => self.constrained(constraint, words.len())?,
        };

        Some(Bound::Input(first, words.len(), words))
    }

    /// Nothing is kept in the other named registers from one instruction to the next, or the text must restore them.
    fn clobbers(&mut self, constraint: &str) -> Vec<Bound> {
        if let Some(setup) = self.out.kernel.as_mut().filter(|_| constraint.contains("flat_scratch")) {
            setup.names_flat_scratch = true;
        }
        let Some((bank, first, len)) = code_of(constraint).ok().and_then(numbered) else { return Vec::new() };
        let numbers: Vec<_> = (first..first + len as u16).filter(|&number| self.exists(bank, number)).collect();
        numbers.into_iter().map(|number| Bound::Clobber(self.fixed(bank, number, 1), 1)).collect()
    }

    /// The registers among the operands in which the compiler keeps the way to the stack.
    fn stack_registers(&self, operands: &[Bound]) -> Vec<Operand> {
        let is_kept =
            |&number: &u16| abi::leads_to_stack(self.target, number, self.out.mir.has_calls || !self.cx.is_kernel());
        let fixed = |bound: &Bound| {
            let (&Bound::Input(first, len, _) | &Bound::Output(first, len) | &Bound::Clobber(first, len)) = bound
            else {
                return None;
            };
            let group = self.out.mir.group(first);
            group.fixed.filter(|_| group.bank == Bank::Scalar).map(|number| number..number + len as u16)
        };
        let mut numbers: Vec<_> = operands.iter().filter_map(fixed).flatten().filter(is_kept).collect();
        numbers.sort_unstable();
        numbers.dedup();
        numbers.into_iter().map(|number| Operand::sgpr(number as u8)).collect()
    }

    fn bind_operands(&mut self, value: Value, constraints: &str) -> Result<Vec<Bound>, String> {
        let (e, ty) = (self.e, self.e.ty(value));
        let mut results = (0..).map_while(|index| {
            if ty.is_aggregate() { e.types().member(ty, index) } else { (index == 0 && ty != Type::VOID).then_some(ty) }
        });
        let (mut args, mut operands) = (e.f.args(value).iter(), Vec::new());
        for constraint in constraints.split(',').filter(|constraint| !constraint.is_empty()) {
            let bound = if constraint.starts_with('~') {
                operands.extend(self.clobbers(constraint));
                continue;
            } else if constraint.starts_with('=') {
                let len = results.next().map_or(0, |ty| self.dwords(ty));
                self.special_operand(constraint, None, len)
                    .or_else(|| self.constrained(constraint, len).map(|first| Bound::Output(first, len)))
            } else {
                args.next().and_then(|&arg| self.bind_input(constraint, arg, &operands))
            };
            operands.push(bound.ok_or_else(|| format!("the inline assembly constraint '{constraint}'"))?);
        }
        match (args.next(), results.next()) {
            (None, None) => Ok(operands),
            _ => Err("inline assembly whose constraints do not match its operands".into()),
        }
    }

    pub(super) fn inline_assembly(&mut self, value: Value, asm: AsmId) -> Words {
        let InlineAsm { text, constraints } = &self.e.module.asms[asm];
        self.is_memory_dirty |= self.may_write_global_memory(value);
        let operands = match self.bind_operands(value, &String::from_utf8_lossy(constraints)) {
            Ok(operands) => operands,
            Err(construct) => return self.unsupported(self.e.ty(value), construct),
        };
        let special_input = |bound: &Bound| {
            if let &Bound::Special(register, _, Some(arg)) = bound { Some((register, arg)) } else { None }
        };
        let specials: Vec<_> = operands
            .iter()
            .filter_map(special_input)
            .map(|(register, arg)| {
                let words =
                    if register.is(Operand::SCC) { smallvec![self.extended(arg, false)] } else { self.words(arg) };
                (register, run_of(self.copy(&words, Bank::Scalar), words.len()))
            })
            .collect();

        // While the way to the stack is gone, no spill may come between the instructions.
        let kept = self.stack_registers(&operands);
        let saved: Vec<_> = kept.iter().map(|&register| self.special_register(register)).collect();
        let before_inputs = self.out.mir.instrs.len();
        for bound in &operands {
            if let Bound::Input(first, _, words) = bound {
                self.assign_all(*first, words);
            }
        }
        let start = if kept.is_empty() { self.out.mir.instrs.len() } else { before_inputs };
        for (register, words) in specials {
            match register.is(Operand::SCC) {
                true => drop(self.valu(I::S_CMP_LG_U32, [words.into(), 0.into()])),
                false => self.write_special_register(register, &words),
            }
        }
        let places = operands.iter().map(|bound| self.place_operand(bound, &operands)).collect();
        self.control(I::S_NOP, 0);
        // Blank text only hides values from the optimiser, and nothing needs protecting from it.
        self.last().note = if text.trim_ascii().is_empty() {
            Note::Drain(Accesses::empty())
        } else {
            Note::Assembly(self.out.mir.assembly.len() as u32)
        };
        self.out.mir.assembly.push(Assembly { text: text.clone(), operands: places, origin: self.origin });
        let mut results = Vec::new();
        for bound in &operands {
            if let &(Bound::Input(first, len, _) | Bound::Output(first, len) | Bound::Clobber(first, len)) = bound {
                self.marker(Slot::SRC0, first, len, Traits::BARRIER);
            }
            match *bound {
                Bound::Output(first, len) => results.push(run_of(first, len)),
                Bound::Special(register, _, None) => results.push(self.special_register(register)),
                _ => {}
            }
        }
        self.glue_since(start);
        let mut words = Words::new();
        for result in results {
            let bank = if let Word::Reg(first) = result[0] { self.out.mir.bank(first) } else { Bank::Scalar };
            words.extend(run_of(self.copy(&result, bank), result.len()));
        }
        if !kept.is_empty() {
            kept.into_iter().zip(saved).for_each(|(register, words)| self.write_special_register(register, &words));
            self.glue_since(start);
        }
        // Fixed registers are free again from here.
        self.drain(Accesses::empty());
        words
    }

    /// Outputs are defined before inputs are read, so that they never share a register.
    fn place_operand(&mut self, bound: &Bound, all: &[Bound]) -> AssemblyOperand {
        let (slot, first, len) = match *bound {
            Bound::Text(ref text) | Bound::Special(_, ref text, _) => return AssemblyOperand::Text(text.clone()),
            Bound::Input(first, len, _) => (Slot::SRC0, first, len),
            Bound::Output(first, len) | Bound::Clobber(first, len) => (Slot::DST, first, len),
        };
        let is_tied = matches!(bound, Bound::Output(..))
            && all.iter().any(|other| matches!(other, &Bound::Input(input, ..) if input == first));
        self.marker(slot, first, len, if is_tied { Traits::UPDATES } else { Traits::empty() });
        AssemblyOperand::Register(self.out.mir.instrs.len() as u32 - 1, slot)
    }
}
