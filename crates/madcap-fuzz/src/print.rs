//! A program as LLVM IR.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use crate::program::{Expression, Form, Function, PRAGMAS, Pointers, Program, Terminator, Vendor};

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut functions, mut declarations) = (String::new(), BTreeSet::new());
        for (index, function) in self.functions.iter().enumerate() {
            if index == 0 || mentions(&functions, &format!("@f{index}")) {
                Printer::new(self, function, &mut declarations).print(&mut functions)?;
            }
        }
        let triple = match (self.vendor, self.pointers) {
            (Vendor::Amd, _) => "amdgcn-amd-amdhsa",
            (_, Pointers::Narrow) => "nvptx-nvidia-cuda",
            _ => "nvptx64-nvidia-cuda",
        };
        if self.pointers == Pointers::Short {
            writeln!(
                f,
                "target datalayout = \"e-p3:32:32-p4:32:32-p5:32:32-p6:32:32-p7:32:32-i64:64-i128:128-v16:16-v32:32-n16:32:64\""
            )?;
        }
        writeln!(f, "target triple = \"{triple}\"\n")?;
        for (name, definition) in self.globals.iter().rev() {
            if mentions(&functions, name) {
                functions.insert_str(0, &format!("{name} = {definition}\n"));
            }
        }
        f.write_str(&functions)?;
        for (index, pragma) in
            PRAGMAS.iter().enumerate().filter(|(index, _)| mentions(&functions, &format!("!{index}")))
        {
            writeln!(f, "!{index} = distinct !{{!{index}, !{{!\"llvm.loop.unroll.{pragma}}}}}")?;
        }
        declarations
            .iter()
            .filter(|(name, _)| mentions(&functions, name))
            .try_for_each(|(_, line)| writeln!(f, "{line}"))
    }
}

fn mentions(text: &str, name: &str) -> bool {
    text.match_indices(name)
        .any(|(at, _)| !text[at + name.len()..].starts_with(|c: char| c.is_alphanumeric() || c == '.' || c == '_'))
}

/// The name and declaration of the intrinsic that a line calls. The value of each argument must be one word.
fn declaration(line: &str) -> Option<(String, String)> {
    let (result, call) = line.split_once("call ")?.1.split_once(" @llvm.")?;
    let (name, arguments) = call.strip_suffix(')')?.split_once('(')?;
    let types = arguments.split(", ").filter_map(|argument| argument.rsplit_once(' ')?.0.split(" align").next());
    Some((format!("@llvm.{name}"), format!("declare {result} @llvm.{name}({})", types.collect::<Vec<_>>().join(", "))))
}

/// What a variable holds at some point.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Held<'a> {
    Literal(&'a str),
    /// By its block and statement.
    Result(usize, usize),
    /// By its block and variable.
    Phi(usize, usize),
}

struct Printer<'a> {
    program: &'a Program,
    function: &'a Function,
    declarations: &'a mut BTreeSet<(String, String)>,
    order: Vec<usize>,
    /// For each block, the source of each edge into it.
    edges: Vec<Vec<usize>>,
    /// For each block, what the variables hold as it starts and as it ends.
    starts: Vec<Vec<Held<'a>>>,
    ends: Vec<Vec<Held<'a>>>,
    /// In the order in which they were first used.
    used_phis: Vec<(usize, usize)>,
    temporaries: usize,
}

impl<'a> Printer<'a> {
    fn new(program: &'a Program, function: &'a Function, declarations: &'a mut BTreeSet<(String, String)>) -> Self {
        let (order, count) = (function.reachable(), function.blocks.len());
        let mut edges = vec![Vec::new(); count];
        for &from in &order {
            function.blocks[from].end.successors().into_iter().for_each(|to| edges[to].push(from));
        }
        let (starts, ends) = (vec![Vec::new(); count], vec![Vec::new(); count]);
        let mut printer =
            Self { program, function, declarations, order, edges, starts, ends, used_phis: Vec::new(), temporaries: 0 };
        while printer.place_phis() {}
        printer
    }

    /// One sweep, which puts a phi wherever the edges seen so far disagree. Says whether anything changed.
    fn place_phis(&mut self) -> bool {
        let mut has_changed = false;
        for &block in &self.order {
            let start = |(variable, (_, initial)): (usize, &'a (_, std::rc::Rc<str>))| {
                let mut incoming = self.edges[block].iter().filter_map(|&from| self.ends[from].get(variable).copied());
                let (first, phi) = (incoming.next().unwrap_or(Held::Literal(initial)), Held::Phi(block, variable));
                if self.starts[block].get(variable) == Some(&phi) || incoming.any(|held| held != first) {
                    phi
                } else {
                    first
                }
            };
            let mut held: Vec<_> = self.function.variables.iter().enumerate().map(start).collect();
            has_changed |= held != self.starts[block];
            self.starts[block].clone_from(&held);
            (0..self.function.blocks[block].statements.len()).for_each(|index| self.assign(&mut held, block, index));
            self.ends[block] = held;
        }
        has_changed
    }

    fn assign(&self, held: &mut [Held<'a>], block: usize, index: usize) {
        let statement = &self.function.blocks[block].statements[index];
        let Some(variable) = statement.assigns else { return };
        held[variable] = match &statement.value.form {
            Form::Literal(text) => Held::Literal(text),
            Form::Variable(other) => held[*other],
            Form::Template(..) => Held::Result(block, index),
        };
    }

    fn name(&mut self, held: Held<'_>) -> String {
        match held {
            Held::Literal(text) => text.to_owned(),
            Held::Result(block, index) => format!("%s{block}.{index}"),
            Held::Phi(block, variable) => {
                self.used_phis.extend((!self.used_phis.contains(&(block, variable))).then_some((block, variable)));
                format!("%v{variable}.{block}")
            }
        }
    }

    fn slot_pointer(&self) -> &'static str {
        if self.program.vendor == Vendor::Amd { "ptr addrspace(5)" } else { "ptr" }
    }

    /// Prints what computes an expression, and gives its value.
    fn evaluate(
        &mut self,
        out: &mut String,
        expression: &Expression,
        held: &[Held<'_>],
        name: Option<String>,
    ) -> Result<String, fmt::Error> {
        self.temporaries += 1;
        let temporary = format!("%t{}", self.temporaries);
        let (template, operands) = match &expression.form {
            Form::Literal(text) => return Ok(text.to_string()),
            Form::Variable(variable) if self.program.uses_slots => {
                writeln!(out, "  {temporary} = load {}, {} %slot{variable}", expression.ty, self.slot_pointer())?;
                return Ok(temporary);
            }
            Form::Variable(variable) => return Ok(self.name(held[*variable])),
            Form::Template(template, operands) => (template, operands),
        };
        let operands =
            operands.iter().map(|operand| self.evaluate(out, operand, held, None)).collect::<Result<Vec<_>, _>>()?;
        let result = name.unwrap_or_else(|| temporary.clone());
        for line in template.lines() {
            self.declarations.extend(declaration(line));
            let line = line.replace("%.", &format!("{temporary}."));
            let mut pieces = line.split('$');
            write!(out, "  {}", pieces.next().unwrap_or_default())?;
            for (key, rest) in pieces.map(|piece| piece.split_at(1)) {
                write!(out, "{}{rest}", key.parse().map_or(&result, |index: usize| &operands[index]))?;
            }
            out.push('\n');
        }
        Ok(result)
    }

    fn block(&mut self, block: usize) -> Result<String, fmt::Error> {
        let (mut out, mut held, function) = (String::new(), self.starts[block].clone(), self.function);
        for (index, statement) in function.blocks[block].statements.iter().enumerate() {
            let value = self.evaluate(&mut out, &statement.value, &held, Some(format!("%s{block}.{index}")))?;
            self.assign(&mut held, block, index);
            if let Some(variable) = statement.assigns.filter(|_| self.program.uses_slots) {
                writeln!(out, "  store {} {value}, {} %slot{variable}", statement.value.ty, self.slot_pointer())?;
            }
        }
        let mut typed =
            |value: &Expression| Ok(format!("{} {}", value.ty, self.evaluate(&mut out, value, &held, None)?));
        let end = match &function.blocks[block].end {
            Terminator::Jump(to) => format!("br label %b{to}"),
            Terminator::Branch(condition, [yes, no]) => {
                format!("br {}, label %b{yes}, label %b{no}", typed(condition)?)
            }
            Terminator::Switch(selector, default, cases) => {
                let cases: String =
                    cases.iter().map(|(case, to)| format!(" {} {case}, label %b{to}", selector.ty)).collect();
                format!("switch {}, label %b{default} [{cases} ]", typed(selector)?)
            }
            Terminator::Return(Some(value)) => format!("ret {}", typed(value)?),
            Terminator::Return(None) => "ret void".to_owned(),
        };
        let pragma = function.blocks[block].pragma.map_or(String::new(), |index| format!(", !llvm.loop !{index}"));
        Ok(format!("{out}  {end}{pragma}\n"))
    }

    fn print(mut self, out: &mut String) -> fmt::Result {
        let (function, mut blocks) = (self.function, self.order.clone());
        blocks.sort_unstable();
        let mut bodies = vec![String::new(); function.blocks.len()];
        for &block in &blocks {
            bodies[block] = self.block(block)?;
        }
        let mut next = 0;
        while let Some(&(block, variable)) = self.used_phis.get(next) {
            let incoming = self.edges[block]
                .clone()
                .into_iter()
                .map(|from| format!("[ {}, %b{from} ]", self.name(self.ends[from][variable])));
            let phi = format!(
                "  %v{variable}.{block} = phi {} {}\n",
                function.variables[variable].0,
                incoming.collect::<Vec<_>>().join(", ")
            );
            bodies[block].insert_str(0, &phi);
            next += 1;
        }
        let mut body = std::mem::take(&mut bodies[0]);
        blocks[1..].iter().try_for_each(|&block| write!(body, "b{block}:\n{}", bodies[block]))?;

        let space = if self.program.vendor == Vendor::Amd { ", addrspace(5)" } else { "" };
        for (variable, (ty, initial)) in function.variables.iter().enumerate().filter(|_| self.program.uses_slots) {
            let (slot, pointer) = (format!("%slot{variable}"), self.slot_pointer());
            if mentions(&body, &slot) {
                body.insert_str(
                    0,
                    &format!("  {slot} = alloca {ty}{space}\n  store {ty} {initial}, {pointer} {slot}\n"),
                );
            }
        }
        for lines in function.prologue.iter().rev() {
            if lines.split(' ').next().is_some_and(|name| mentions(&body, name)) {
                self.declarations.extend(lines.lines().filter_map(declaration));
                body.insert_str(0, &format!("  {}\n", lines.replace('\n', "\n  ")));
            }
        }
        writeln!(out, "\ndefine {} {{\nb0:\n{body}}}\n", function.header)
    }
}
