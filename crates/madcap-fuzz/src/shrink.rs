//! Cuts a program down while it keeps failing in the same way.

use crate::program::{Expression, Form, Function, Program, Terminator};
use crate::types::Type;

/// `still_fails` must turn down a program that the interpreter finds fault with, as a cut can make a loop endless.
pub fn shrink(program: &Program, still_fails: impl FnMut(&Program) -> bool) -> Program {
    let text = program.to_string();
    let step_limit = program.interpret(&text).map_or(program.step_limit, |run| 2 * run.steps + 1000);
    let mut shrinker = Shrinker { text, best: Program { step_limit, ..program.clone() }, still_fails };
    loop {
        let before = shrinker.text.len();
        shrinker.attempt(|program| program.uses_slots = false);
        for function in 0..shrinker.best.functions.len() {
            shrinker.cut_edges(function);
            shrinker.cut_statements(function);
            shrinker.cut_expressions(function);
        }
        if shrinker.text.len() >= before {
            return shrinker.best;
        }
    }
}

struct Shrinker<F> {
    best: Program,
    text: String,
    still_fails: F,
}

fn roots(function: &mut Function) -> Vec<&mut Expression> {
    let reachable = function.reachable();
    let blocks = function.blocks.iter_mut().enumerate().filter(|(index, _)| reachable.contains(index));
    let of_block = blocks.flat_map(|(_, block)| {
        let last = match &mut block.end {
            Terminator::Branch(value, _) | Terminator::Switch(value, ..) | Terminator::Return(Some(value)) => {
                Some(value)
            }
            _ => None,
        };
        block.statements.iter_mut().map(|statement| &mut statement.value).chain(last)
    });
    of_block.collect()
}

/// An expression by its number, counting parents before their operands.
fn nth_expression(function: &mut Function, index: usize) -> Option<&mut Expression> {
    let mut unvisited = roots(function);
    for _ in 0..index {
        if let Form::Template(_, operands) = &mut unvisited.pop()?.form {
            unvisited.extend(operands);
        }
    }
    unvisited.pop()
}

fn parts_of_type(expression: &Expression, ty: &Type, parts: &mut Vec<Expression>) {
    let Form::Template(_, operands) = &expression.form else { return };
    for operand in operands {
        if operand.ty == *ty { parts.push(operand.clone()) } else { parts_of_type(operand, ty, parts) }
    }
}

/// What might stand in for an expression, the plainest first.
fn simpler(expression: &Expression) -> Vec<Expression> {
    let ty = &expression.ty;
    let mut choices = match ty {
        Type::Void => return Vec::new(),
        Type::Numeric(numeric) => vec![ty.zero(), numeric.splat(1)],
        _ => vec![ty.zero()],
    };
    if let Form::Literal(text) = &expression.form {
        choices.truncate(choices.iter().position(|choice| **choice == **text).unwrap_or(choices.len()));
    }
    let mut choices = choices.into_iter().map(|text| Expression::literal(ty.clone(), text)).collect();
    parts_of_type(expression, ty, &mut choices);
    choices
}

impl<F: FnMut(&Program) -> bool> Shrinker<F> {
    fn attempt(&mut self, change: impl FnOnce(&mut Program)) -> bool {
        let mut candidate = self.best.clone();
        change(&mut candidate);
        let text = candidate.to_string();
        let is_kept = text == self.text || (self.still_fails)(&candidate);
        if is_kept {
            (self.best, self.text) = (candidate, text);
        }
        is_kept
    }

    fn cut_edges(&mut self, function: usize) {
        for block in self.best.functions[function].reachable() {
            let end = self.best.functions[function].blocks[block].end.clone();
            let mut targets = end.successors();
            targets.sort_unstable_by_key(|&to| std::cmp::Reverse(to));
            targets.dedup();
            if !matches!(end, Terminator::Jump(_)) {
                targets.into_iter().any(|to| {
                    self.attempt(|program| program.functions[function].blocks[block].end = Terminator::Jump(to))
                });
            }
            if let Terminator::Switch(_, _, cases) = &self.best.functions[function].blocks[block].end {
                for case in (0..cases.len()).rev() {
                    self.attempt(|program| {
                        if let Terminator::Switch(_, _, cases) = &mut program.functions[function].blocks[block].end {
                            cases.remove(case);
                        }
                    });
                }
            }
            while self.absorb_successor(function, block) {}
        }
    }

    /// Joins a block with the one that it jumps to, if nothing else leads there.
    fn absorb_successor(&mut self, index: usize, block: usize) -> bool {
        let function = &self.best.functions[index];
        let (Terminator::Jump(next), reachable) = (function.blocks[block].end.clone(), function.reachable()) else {
            return false;
        };
        let edges =
            reachable.iter().flat_map(|&from| function.blocks[from].end.successors()).filter(|&to| to == next).count();
        reachable.contains(&block)
            && edges == 1
            && self.attempt(|program| {
                let blocks = &mut program.functions[index].blocks;
                let absorbed = blocks[next].clone();
                blocks[block].statements.extend(absorbed.statements);
                blocks[block].end = absorbed.end;
            })
    }

    fn cut_statements(&mut self, function: usize) {
        for block in self.best.functions[function].reachable().into_iter().rev() {
            let count = |shrinker: &Self| shrinker.best.functions[function].blocks[block].statements.len();
            let mut run = count(self);
            while run > 0 {
                for start in (0..count(self)).step_by(run).rev() {
                    let end = (start + run).min(count(self));
                    self.attempt(|program| {
                        drop(program.functions[function].blocks[block].statements.drain(start..end))
                    });
                }
                run /= 2;
            }
        }
    }

    fn cut_expressions(&mut self, function: usize) {
        let mut index = 0;
        while let Some(expression) = nth_expression(&mut self.best.functions[function], index) {
            let is_cut = simpler(expression).into_iter().any(|choice| {
                self.attempt(|program| {
                    nth_expression(&mut program.functions[function], index)
                        .into_iter()
                        .for_each(|old| *old = choice.clone())
                })
            });
            index += usize::from(!is_cut);
        }
    }
}
