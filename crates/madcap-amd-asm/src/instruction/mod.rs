//! Reads one instruction.
//!
//! The operands and modifiers are read once, without regard to the form. Then each form that the mnemonic allows is
//! tried, shortest first, until one takes them all; only that one is checked against the rules that tie them together.

mod immediates;
mod matching;
mod mnemonic;
mod modifiers;
mod values;

use madcap_amd_isa::{Form, Inst, Operand, Role, Row, Target};
use smallvec::SmallVec;

pub use self::mnemonic::gpus_with;
use self::modifiers::Given;
use self::values::Written;
use crate::cursor::{Cursor, Parsed, ensure, problem};
use crate::expression::Expr;
use crate::symbols::Symbols;

pub struct Instruction {
    pub inst: Inst,
    /// The branch target or the literal, if its value is not yet known.
    pub pending: Option<Expr>,
}

/// An instruction's text, taken apart.
#[derive(Default)]
struct Parts {
    values: SmallVec<[Written; 6]>,
    modifiers: SmallVec<[Given; 8]>,
    /// The entries of an image address after the first.
    more_addresses: SmallVec<[Operand; 4]>,
}

pub struct Reader<'a, 't> {
    pub cursor: &'a mut Cursor<'t>,
    pub symbols: &'a mut Symbols,
    pub target: &'a Target,
    /// One more than the highest VGPR, SGPR and AGPR that the instruction names.
    pub registers_used: [u16; 3],
}

impl Reader<'_, '_> {
    /// Reads what follows a mnemonic that began at `start`.
    pub fn instruction(&mut self, mnemonic: &[u8], start: usize) -> Parsed<Instruction> {
        let mut parts = Parts::default();
        let (row, forms) = mnemonic::look_up(self.target, mnemonic, start)?;
        self.parts(row, &mut parts)?;
        let mut instruction = self.best_form(row, forms, &parts, start)?;
        if row.shortest_form() == Form::Dual && self.at_pair() {
            self.second_half(&mut instruction, start)?;
        } else {
            let inst = &instruction.inst;
            let checked =
                if inst.form() == Form::Dual { inst.check(self.target) } else { inst.check_rules(self.target) };
            checked.map_err(|fault| matching::explain(inst, self.target, &parts, fault, start))?;
        }
        ensure(self.cursor.at_end(), self.cursor.at, "invalid operand for instruction")?;
        Ok(instruction)
    }

    fn at_pair(&self) -> bool {
        self.cursor.peek() == b':' && self.cursor.peek_ahead(1) == b':'
    }

    fn second_half(&mut self, first: &mut Instruction, start: usize) -> Parsed<()> {
        self.cursor.advance(2);
        let (at, mut parts) = (self.cursor.at, Parts::default());
        let (row, forms) = mnemonic::look_up(self.target, self.cursor.word(), at)?;
        ensure(row.shortest_form() == Form::Dual, at, "expected a v_dual instruction after '::'")?;
        self.parts(row, &mut parts)?;
        let second = self.best_form(row, forms, &parts, at)?;
        let (x, y) = (&first.inst, &second.inst);
        let clash = x.has_literal() && y.has_literal() && (x.literal != y.literal || first.pending != second.pending);
        ensure(!clash, at, "only one unique literal operand is allowed")?;
        first.inst =
            Inst::pair(self.target, x, y).ok_or_else(|| problem(start, "this instruction can only follow '::'"))?;
        first.pending = first.pending.or(second.pending);
        first.inst.check_rules(self.target).map_err(|fault| problem(start, fault.message))
    }

    fn parts(&mut self, row: &'static Row, parts: &mut Parts) -> Parsed<()> {
        let specs = row.operands();
        while !self.cursor.at_end() && !self.at_pair() {
            let spec = specs.get(parts.values.len()).filter(|_| parts.modifiers.iter().all(|given| given.is_leading));
            let value = match spec {
                Some(spec) if spec.role >= Role::Param && !self.at_modifier() => Some(self.immediate(row, spec.role)?),
                Some(spec) => self.value(row, spec, &mut parts.more_addresses)?,
                None => None,
            };
            match value {
                Some(value) => parts.values.push(value),
                None => self.modifier(row, parts)?,
            }
            self.cursor.eat(b',');
        }
        Ok(())
    }
}
