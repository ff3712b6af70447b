//! Statements and control flow: nested branches, switches and loops, and tangles of jumps that need not be reducible.

use super::Generator;
use super::memory::Address;
use crate::program::{Block, Expression, PRAGMAS, REGION_BYTES, Terminator, Vendor};
use crate::types::{I1, I32, Numeric, Type};

/// Where a statement stands.
#[derive(Clone, Copy)]
struct Context {
    nesting: u32,
    /// About how often it runs.
    repeats: u32,
    /// Whether all of the block's threads come here together.
    is_uniform: bool,
    /// Where `continue` and `break` go.
    innermost_loop: Option<[usize; 2]>,
}

const DEEPEST: u32 = 4;
const MOST_REPEATS: u32 = 40;

impl Generator {
    pub(super) fn body(&mut self) {
        let context = Context {
            nesting: 0,
            repeats: if self.index == 0 { 1 } else { 8 },
            is_uniform: self.index == 0,
            innermost_loop: None,
        };
        while self.budget > 0 {
            self.statement(context);
        }
    }

    /// Ends the current block with a return.
    pub(super) fn leave(&mut self) {
        let result = Some(self.function.result.clone()).filter(|ty| *ty != Type::Void).map(|ty| self.expression(ty, 2));
        self.function.blocks[self.block].end = Terminator::Return(result);
    }

    fn new_block(&mut self) -> usize {
        self.function.blocks.push(Block { statements: Vec::new(), end: Terminator::Return(None), pragma: None });
        self.function.blocks.len() - 1
    }

    /// Ends the current block, and goes on in another.
    fn end(&mut self, end: Terminator, next: usize) {
        self.function.blocks[self.block].end = end;
        self.block = next;
    }

    fn statements(&mut self, context: Context) {
        for _ in 0..self.rng.u32(..4) {
            self.statement(Context { nesting: context.nesting + 1, ..context });
        }
    }

    fn statement(&mut self, context: Context) {
        self.budget = self.budget.saturating_sub(1);
        let may_nest = self.budget > 0 && context.nesting < DEEPEST;
        let may_repeat = may_nest && context.repeats * 4 <= MOST_REPEATS;
        match self.weighted(&[20, 5, 5, 3, 1, 1, 2, 1, 1, 2, 3, 1, 2, 1]) {
            1 => self.store(),
            2 if may_nest => self.branch(context),
            3 if may_repeat => self.counted_loop(context),
            4 if may_nest => self.switch(context),
            5 if may_repeat => self.tangle(context),
            6 if context.nesting > 0 => self.escape(context),
            7 => self.transfer(),
            8 => self.atomic(),
            12 if may_nest => self.with_slot(context),
            13 => self.small_array(),
            9 => self.call(None, 1).into_iter().for_each(|call| self.keep(call)),
            10 if context.is_uniform && self.mix.has_meetings => self.meeting(),
            // Values that trade places around a loop make its phis depend on each other.
            11 => {
                let [a, b] = [(); 2].map(|()| self.rng.usize(..self.counters));
                if self.function.variables[a].0 == self.function.variables[b].0 {
                    let held = self.counter(self.variable(a));
                    self.assign(a, self.variable(b));
                    self.assign(b, self.variable(held));
                }
            }
            _ => {
                let (variable, depth) = (self.rng.usize(..self.counters), self.rng.u32(1..4));
                let value = self.expression(self.function.variables[variable].0.clone(), depth);
                self.assign(variable, value);
            }
        }
    }

    /// A new variable that only its maker assigns to.
    fn counter(&mut self, initial: Expression) -> usize {
        self.function.variables.push((initial.ty.clone(), initial.ty.zero().into()));
        self.assign(self.function.variables.len() - 1, initial);
        self.function.variables.len() - 1
    }

    /// Statements that have a stack slot of their own, whose space others may use before and after.
    fn with_slot(&mut self, context: Context) {
        let slot = format!("%scope{}x", self.function.prologue.len());
        self.stack_slot(&slot, REGION_BYTES, "");
        let marker = match self.vendor {
            Vendor::Nvidia => format!("p0(ptr {slot})"),
            Vendor::Amd => format!("p5(ptr addrspace(5) {slot}5)"),
        };
        let copy = |to: &str, from: &str| {
            format!(
                "call void @llvm.memcpy.p0.p0.i32(ptr align 16 {to}, ptr align 16 {from}, i32 {REGION_BYTES}, i1 false)\n"
            )
        };
        let source = self.leaf(&Type::Pointer);
        self.effect(Expression::template(
            Type::Void,
            format!("call void @llvm.lifetime.start.{marker}\n{}", copy(&slot, "$0")),
            [source],
        ));
        self.open_slots.push(slot.clone());
        self.store();
        self.statements(context);
        self.open_slots.pop();
        let kept = if self.one_in(2) { copy("$0", &slot) } else { String::new() };
        let target = self.leaf(&Type::Pointer);
        self.effect(Expression::template(Type::Void, format!("{kept}call void @llvm.lifetime.end.{marker}"), [target]));
    }

    /// Reads or writes at a cursor, and moves it on. A region has room for 16 rounds.
    fn advance(&mut self, cursor: usize) {
        let ty = self.numeric_where(|ty| [8, 16, 32, 64].contains(&ty.in_whole_bytes().bits())).unwrap_or(I32);
        let size = ty.in_whole_bytes().bits() / 8;
        let operands = vec![self.variable(cursor), Expression::literal(I32, "0")];
        let address = Address {
            lines: "%.at = getelementptr i8, ptr $0, i32 0\n".to_owned(),
            pointer_type: "ptr",
            alignment: size,
            operands,
        };
        self.load_or_store(address, ty);
        let text = format!("$r = getelementptr inbounds i8, ptr $0, i32 {size}");
        self.assign(cursor, Expression::template(Type::Cursor, text, [self.variable(cursor)]));
    }

    fn load_or_store(&mut self, address: Address, ty: Numeric) {
        if self.one_in(2) {
            let value = self.expression(ty, 1);
            self.store_to(address, ty, value);
        } else {
            let value = self.load_from(address, ty);
            self.keep(value);
        }
    }

    /// Reads or writes the element that a loop's counter, of at most so many rounds, has come to.
    fn access_by_count(&mut self, ty: Numeric, counter: usize, start: i32, step: i32, most: i32) {
        let size = 1 << (REGION_BYTES / (most * step).unsigned_abs()).min(4).ilog2();
        let (flag, operands) =
            (self.pick(&["", "nsw "]), if step > 0 { format!("$1, {start}") } else { format!("{start}, $1") });
        let lines = format!(
            "%.index = sub {flag}{ty} {operands}\n%.at = getelementptr inbounds [{size} x i8], ptr $0, {ty} %.index\n"
        );
        let operands = vec![self.leaf(&Type::Pointer), self.variable(counter)];
        self.load_or_store(Address { lines, pointer_type: "ptr", alignment: size, operands }, Numeric::int(8 * size));
    }

    /// A few accesses to an array that is small enough for registers.
    fn small_array(&mut self) {
        let (slot, bytes) = (format!("%array{}x", self.function.prologue.len()), self.pick(&[16, 32, 64]));
        let (space, source) = self.pick(&[("p0", "ptr align 16 %region"), ("p4", "ptr addrspace(4) align 16 @table")]);
        let fill =
            format!("\ncall void @llvm.memcpy.p0.{space}.i32(ptr align 16 {slot}, {source}, i32 {bytes}, i1 false)");
        self.stack_slot(&slot, bytes, &fill);
        for _ in 0..self.rng.u32(2..5) {
            let (ty, index) =
                (self.pick(&[I32, I32, Numeric::int(64)]), (!self.one_in(4)).then(|| self.expression(I32, 1)));
            let address = self.address(("ptr", &slot, bytes), ty.bits() / 8, ty.bits() / 8, index);
            self.load_or_store(address, ty);
        }
    }

    /// A condition that goes both ways more often than a random comparison does.
    fn choice(&mut self) -> Expression {
        if self.one_in(2) {
            return self.expression(I1, 2);
        }
        let text = format!("%.bit = and i32 $0, {}\n$r = icmp eq i32 %.bit, 0", 1 << self.rng.u32(..3));
        Expression::template(
            I1,
            text,
            [if self.one_in(2) { Expression::literal(I32, "%id") } else { self.expression(I32, 1) }],
        )
    }

    fn branch(&mut self, context: Context) {
        let is_uniform = context.is_uniform && self.one_in(3);
        let condition = match is_uniform {
            true => Expression::template(
                I1,
                format!("%.bit = lshr i32 %uniform, {}\n$r = trunc i32 %.bit to i1", self.rng.u32(..4)),
                [],
            ),
            false => self.choice(),
        };
        let (yes, other, join) = (self.new_block(), self.one_in(2).then(|| self.new_block()), self.new_block());
        self.end(Terminator::Branch(condition, [yes, other.unwrap_or(join)]), yes);
        for next in other.into_iter().chain([join]) {
            self.statements(Context { is_uniform, ..context });
            self.end(Terminator::Jump(join), next);
        }
    }

    fn counted_loop(&mut self, context: Context) {
        let ty = self.numeric_where(|ty| ty.is_int() && ty.lanes == 1 && (8..=64).contains(&ty.width())).unwrap_or(I32);
        let (step, start) = (self.pick(&[1i32, 1, 1, 2, 3, -1, -2]), self.pick(&[0, 0, 1, -3, 20]));
        let (kind, most) = (self.rng.u32(..3), if context.repeats == 1 && self.one_in(4) { 16 } else { 4 });
        let is_uniform = context.is_uniform && kind < 2;
        let limit = if kind == 0 {
            Expression::literal(ty, ty.splat(start + step * self.rng.i32(1..=most)))
        } else {
            let resize = match ty.width() {
                32 => "bitcast",
                ..32 => "trunc",
                _ => "zext",
            };
            let source = if is_uniform { "%uniform" } else { "$0" };
            let text = format!(
                "%.few = and i32 {source}, {}\n%.rounds = {resize} i32 %.few to {ty}\n%.span = mul {ty} %.rounds, {step}\n$r = add {ty} %.span, {}",
                most - 1,
                start + step,
            );
            Expression::template(ty, text, [self.expression(I32, 1)])
        };
        let (limit, counter) = (self.counter(limit), self.counter(Expression::literal(ty, ty.splat(start))));
        let relation =
            self.pick(&["ne", if step > 0 { "slt" } else { "sgt" }, if step > 0 && start >= 0 { "ult" } else { "ne" }]);
        let goes_on = Expression::template(
            I1,
            format!("$r = icmp {relation} {ty} $0, $1"),
            [self.variable(counter), self.variable(limit)],
        );
        // The same test, with the limit taken in or the sides exchanged.
        let goes_on = match (relation, self.rng.u32(..4)) {
            ("slt" | "sgt", 0) => {
                let text =
                    format!("%.last = sub {ty} $1, {}\n$r = icmp {}e {ty} $0, %.last", step.signum(), &relation[..2]);
                Expression::template(I1, text, [self.variable(counter), self.variable(limit)])
            }
            ("slt", 1) => Expression::template(
                I1,
                format!("$r = icmp sgt {ty} $1, $0"),
                [self.variable(counter), self.variable(limit)],
            ),
            _ => goes_on,
        };
        let cursor = self.one_in(3).then(|| {
            let start = self.leaf(&Type::Pointer);
            self.counter(Expression::template(Type::Cursor, "$r = bitcast ptr $0 to ptr", [start]))
        });
        let [header, body, latch, exit] = [(); 4].map(|()| self.new_block());
        let tests_first = self.one_in(2);
        self.end(Terminator::Jump(header), header);
        self.end(
            if tests_first { Terminator::Branch(goes_on.clone(), [body, exit]) } else { Terminator::Jump(body) },
            body,
        );
        // Threads that meet in a loop must all stay in it.
        let is_uniform = is_uniform && self.mix.has_meetings;
        let innermost_loop = (!is_uniform).then_some([latch, exit]);
        self.statements(Context { repeats: context.repeats * most as u32, is_uniform, innermost_loop, ..context });
        self.end(Terminator::Jump(latch), latch);
        cursor.into_iter().for_each(|cursor| self.advance(cursor));
        if self.one_in(2) {
            self.access_by_count(ty, counter, start, step, most);
        }
        self.function.blocks[latch].pragma = self.one_in(2).then(|| self.rng.usize(..PRAGMAS.len()));
        let text = format!("$r = add {}{ty} $0, {step}", self.pick(&["", "nsw "]));
        self.assign(counter, Expression::template(ty, text, [self.variable(counter)]));
        self.end(
            if tests_first { Terminator::Jump(header) } else { Terminator::Branch(goes_on, [header, exit]) },
            exit,
        );
    }

    /// A `continue`, a `break` or an early return.
    fn escape(&mut self, context: Context) {
        let (condition, next) = (self.choice(), self.new_block());
        let may_return = self.index > 0 || !self.mix.has_meetings;
        match context.innermost_loop {
            Some(targets) if !self.one_in(8) => {
                let target = self.pick(&targets);
                self.end(Terminator::Branch(condition, [target, next]), next);
            }
            _ if may_return && (self.index > 0 || self.one_in(3)) => {
                let away = self.new_block();
                self.end(Terminator::Branch(condition, [away, next]), away);
                self.leave();
                self.block = next;
            }
            _ => self.end(Terminator::Jump(next), next),
        }
    }

    /// A jump to one of `targets`, by cases that are dense or far apart.
    fn switch_among(&mut self, targets: &[usize]) -> Terminator {
        let ty = self.numeric_where(|ty| ty.is_int() && ty.lanes == 1 && ty.width() >= 4).unwrap_or(I32);
        let (first, stride) =
            (ty.interesting_bits(&mut self.rng), if ty.width() >= 16 { self.pick(&[1, 1, 1, 3, 1000]) } else { 1 });
        let (span, value) = (self.pick(&[3, 7, 15]), self.expression(ty, 1));
        let text = format!(
            "%.few = and {ty} $0, {}\n%.spread = mul {ty} %.few, {stride}\n$r = add {ty} %.spread, {}",
            ty.splat(span),
            ty.splat(first.clone())
        );
        let listed: Vec<_> = (0..=span).filter(|_| !self.one_in(4)).collect();
        let cases = listed.into_iter().map(|case| (ty.splat(&first + case * stride), self.pick(targets))).collect();
        Terminator::Switch(Expression::template(ty, text, [value]), self.pick(targets), cases)
    }

    fn switch(&mut self, context: Context) {
        let targets: Vec<_> = (0..self.rng.u32(2..7)).map(|_| self.new_block()).collect();
        let (end, join) = (self.switch_among(&targets), targets[targets.len() - 1]);
        self.end(end, targets[0]);
        for &next in &targets[1..] {
            self.statements(Context { is_uniform: false, ..context });
            let falls_through = self.one_in(4);
            self.end(Terminator::Jump(if falls_through { next } else { join }), next);
        }
    }

    /// Blocks that jump among each other at random, until the fuel that each one burns is gone.
    fn tangle(&mut self, context: Context) {
        let fuel = Numeric::int(8);
        let amount = self.rng.u32(2..9);
        let left = self.counter(Expression::literal(fuel, amount.to_string()));
        let nodes: Vec<_> = (0..self.rng.u32(2..6)).map(|_| self.new_block()).collect();
        let exit = self.new_block();
        let anywhere = |generator: &mut Self| match generator.rng.u32(..6) {
            0 => Terminator::Jump(generator.pick(&nodes)),
            1 => generator.switch_among(&nodes),
            _ => Terminator::Branch(generator.choice(), [generator.pick(&nodes), generator.pick(&nodes)]),
        };
        let entry = anywhere(self);
        self.end(entry, nodes[0]);
        for &next in nodes[1..].iter().chain([&exit]) {
            let burn = Expression::template(fuel, "$r = sub i8 $0, 1", [self.variable(left)]);
            self.assign(left, burn);
            self.statements(Context { repeats: context.repeats * 4, is_uniform: false, ..context });
            let (has_fuel, onward) =
                (Expression::template(I1, "$r = icmp sgt i8 $0, 0", [self.variable(left)]), self.new_block());
            self.end(Terminator::Branch(has_fuel, [onward, exit]), onward);
            let end = anywhere(self);
            self.end(end, next);
        }
    }
}
