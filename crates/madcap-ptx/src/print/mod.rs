//! Prints a function whose instructions have been selected.

mod arithmetic;
mod calls;
mod heading;
mod memory;
mod templates;
pub(crate) mod text;
mod variables;

use madcap_ir::*;
use madcap_opt::Editor;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(crate) use self::heading::{extents, print_heading};
use self::text::{List, Operand, put, statement};
pub(crate) use self::variables::{Mention, print_variable};
use crate::registers::{Class, Place, Registers, Virtual, split_type};
use crate::{Context, Version};

pub struct PrintedFunction {
    pub symbol: Symbol,
    /// The heading and declarations, and then the rest.
    pub(crate) text: [Vec<u8>; 2],
    /// The variables and functions that it names, some more than once.
    pub references: Vec<Symbol>,
    /// If they are asked for, each instruction's place in the input and its name.
    pub choices: Vec<(u32, String)>,
    pub(crate) version: Version,
}

type Operands<'a> = SmallVec<[Operand<'a>; 8]>;

struct Printer<'a> {
    e: &'a Editor<'a>,
    cx: &'a Context<'a>,
    name: &'a str,
    registers: Registers,
    /// By leader: its number in its class, from one, once it has been printed.
    numbers: Vec<u32>,
    class_counts: [u32; Class::ALL.len()],
    /// By block: its number in the listing.
    labels: Vec<u32>,
    /// For the names of prototypes and jump tables, and for `${:uid}`.
    serial: u32,
    line: LineId,
    /// The instruction that is being printed.
    origin: Origin,
    /// The registers that hold addresses. Each is set once, on entry, so that ptxas sees which sums are the same.
    addresses: FxHashMap<(Operand<'a>, Class), u32>,
    references: Vec<Symbol>,
    choices: Option<Vec<(u32, String)>>,
    version: Version,
    out: Vec<u8>,
}

/// Dead code must have been removed just before.
pub fn print_function(e: &Editor<'_>, cx: &Context<'_>, records_choices: bool) -> Result<PrintedFunction, Fault> {
    /// A little more than a typical instruction takes.
    const BYTES_PER_INSTRUCTION: usize = 40;
    let layout = e.dominators.reverse_postorder();
    let registers = Registers::assign(e, cx, layout);
    let mut labels = vec![0; e.f.blocks.len()];
    layout.iter().zip(0..).for_each(|(block, label)| labels[block.index()] = label);
    let mut printer = Printer {
        e,
        cx,
        name: &cx.program.names[e.f.symbol],
        numbers: vec![0; registers.count()],
        out: Vec::with_capacity(
            BYTES_PER_INSTRUCTION * e.f.blocks.values().map(|block| block.insts.len()).sum::<usize>(),
        ),
        registers,
        class_counts: Default::default(),
        labels,
        serial: 0,
        line: LineId::default(),
        origin: e.f.origin,
        addresses: FxHashMap::default(),
        references: Vec::new(),
        choices: records_choices.then(Vec::new),
        version: Version::default(),
    };
    printer.source_line(e.f.origin.line);
    printer.incoming_parameters();
    printer.blocks(layout)?;
    printer.finish()
}

impl<'a> Printer<'a> {
    fn finish(mut self) -> Result<PrintedFunction, Fault> {
        let (e, mut head) = (self.e, Vec::new());
        let version = self.version.max(print_heading(&mut head, self.cx.program, e.f.symbol, true)?);
        put!(head; "\n{\n");
        for &value in &e.f[Block::ENTRY].insts {
            if let Op::Alloca(size, align) = e[value].op {
                put!(head; "\t.local .align ", align.bytes(), " .b8 ", Operand::Frame, "[", size, "];\n");
            }
        }
        for (class, count) in Class::ALL.into_iter().zip(self.class_counts).filter(|&(_, count)| count > 0) {
            put!(head; "\t.reg ", class.type_suffix(), " ", class, "<", count + 1, ">;\n");
        }
        put!(head; "\n");
        let mut addresses: Vec<_> = self.addresses.into_iter().collect();
        addresses.sort_unstable_by_key(|&((_, class), number)| (class as u8, number));
        for ((address, class), number) in addresses {
            put!(head; "\tmov", class.type_suffix(), " ", Operand::Register(class, number), ", ", address, ";\n");
        }
        put!(self.out; "}\n");
        Ok(PrintedFunction {
            symbol: e.f.symbol,
            text: [head, self.out],
            references: self.references,
            choices: self.choices.unwrap_or_default(),
            version,
        })
    }

    #[cold]
    fn unsupported(&self, construct: impl std::fmt::Display) -> Fault {
        self.cx.unsupported(&self.e.f, self.origin, construct)
    }

    fn needs_version(&mut self, version: u16) {
        self.version = self.version.max(Version(version));
    }

    fn needs(&mut self, sm: u16, version: u16, construct: &str) -> Result<(), Fault> {
        self.needs_version(version);
        if self.cx.sm() >= sm {
            return Ok(());
        }
        Err(self.unsupported(construct).map(|error| error.note(format!("it needs sm_{sm} or later"))))
    }

    #[inline]
    fn source_line(&mut self, line: LineId) {
        if line != self.line && line != LineId::default() {
            let [old, new] = [self.line, line].map(|id| self.e.module.lines[id]);
            if old != new || self.line == LineId::default() {
                put!(self.out; "\t.loc ", new.file + 1, " ", new.line, " ", new.column, "\n");
            }
            self.line = line;
        }
    }

    fn label(&self, block: Block) -> impl text::Print + Copy + use<> {
        ("$L__BB", (self.e.f.symbol.as_u32(), ("_", self.labels[block.index()])))
    }

    fn blocks(&mut self, layout: &[Block]) -> Result<(), Fault> {
        let e = self.e;
        for (index, &block) in layout.iter().enumerate() {
            let preds = &e.f[block].preds;
            if preds[..] != layout[index.saturating_sub(1)..index]
                || preds.iter().any(|&pred| e.f[pred].succs.len() > 1)
            {
                put!(self.out; self.label(block), ":\n");
            }
            if preds.iter().any(|&pred| e.f[pred].unroll == Unroll::Never && e.dominators.dominates(block, pred)) {
                statement!(self; ".pragma \"nounroll\"");
            }
            for &value in &e.f[block].insts {
                if self.registers.shared_place(e, value).is_some() {
                    continue;
                }
                self.origin = e.f.origin_of(value);
                if e[value].op == Op::Phi {
                    let phi = self.registers.own(value);
                    let [to, from] = [phi, phi + 1].map(|register| self.numbered(register, self.class(value)));
                    self.copy(to, from);
                    continue;
                }
                self.source_line(self.origin.line);
                if e[value].op.is_terminator() {
                    for (succ, position) in self.registers.phi_edges[block.index()].clone() {
                        self.fill_inboxes(succ, position);
                    }
                    self.terminator(block, value, layout.get(index + 1).copied());
                } else {
                    let start = self.out.len();
                    self.instruction(value)?;
                    if let Some(choices) = &mut self.choices {
                        let text = String::from_utf8_lossy(&self.out[start..]);
                        let names = text.lines().filter_map(|line| line.split_whitespace().next());
                        choices.extend(names.map(|name| (self.origin.offset, name.to_owned())));
                    }
                }
            }
        }
        Ok(())
    }

    fn fill_inboxes(&mut self, block: Block, position: u32) {
        for &phi in self.e.f.phis(block) {
            let arg = self.e.f.args(phi)[position as usize];
            let is_needed = self.e[arg].op != Op::Undef || self.registers.zeroes_undef;
            if is_needed && !self.registers.inherits(self.e, block, phi, position as usize) {
                let (inbox, from) = (self.numbered(self.registers.own(phi) + 1, self.class(phi)), self.bits(arg));
                self.copy(inbox, from);
            }
        }
    }

    fn terminator(&mut self, block: Block, value: Value, next: Option<Block>) {
        let Inst { op, .. } = self.e[value];
        let fallback = match (op, &self.e.f[block].succs[..]) {
            (Op::Jump, &[target]) => target,
            (Op::Branch, &[if_true, if_false]) => {
                let (guard, taken, other) =
                    if next == Some(if_true) { ("@!", if_false, if_true) } else { ("@", if_true, if_false) };
                statement!(self; guard, self.register(self.e[value].args[0]), " bra ", self.label(taken));
                other
            }
            (Op::Switch, targets) => {
                self.serial += 1;
                let table = ("$L__table", (self.e.f.symbol.as_u32(), ("_", self.serial)));
                let (index, labels) =
                    (self.register(self.e.f.args(value)[0]), targets.iter().map(|&target| self.label(target)));
                let labels: Vec<_> = labels.collect();
                put!(self.out; table, ": .branchtargets ", List(labels), ";\n");
                return statement!(self; "brx.idx ", index, ", ", table);
            }
            (Op::Return, _) => return statement!(self; "ret"),
            // Without this, ptxas would see an edge to whatever comes next.
            _ => return statement!(self; "exit"),
        };
        if next != Some(fallback) {
            statement!(self; "bra.uni ", self.label(fallback));
        }
    }

    #[inline]
    fn class(&self, value: Value) -> Class {
        Class::of(self.e.types(), self.e.ty(value))
    }

    #[inline]
    fn numbered(&mut self, register: Virtual, class: Class) -> Operand<'a> {
        let number = &mut self.numbers[self.registers.leader(register) as usize];
        if *number == 0 {
            self.class_counts[class as usize] += 1;
            *number = self.class_counts[class as usize];
        }
        Operand::Register(class, *number)
    }

    fn temporary(&mut self, class: Class) -> Operand<'a> {
        self.class_counts[class as usize] += 1;
        Operand::Register(class, self.class_counts[class as usize])
    }

    /// The register that an instruction defines.
    #[inline]
    fn result(&mut self, value: Value) -> Operand<'a> {
        self.numbered(self.registers.own(value), self.class(value))
    }

    fn copy(&mut self, to: Operand<'a>, from: Operand<'a>) {
        if let (Operand::Register(class, _), true) = (to, to != from) {
            statement!(self; "mov", class.type_suffix(), " ", to, ", ", from);
        }
    }

    /// A value as the source of a `mov`: a register, any constant, or an address.
    #[inline]
    fn bits(&mut self, value: Value) -> Operand<'a> {
        match self.registers.place(value) {
            Place::Register(register) => self.numbered(register, self.class(value)),
            Place::Inline(leaf) => self.inline(leaf, self.e.ty(value)),
        }
    }

    /// A constant or an address, seen as a value of type `ty`.
    fn inline(&mut self, leaf: Value, ty: Type) -> Operand<'a> {
        match self.e[leaf].op {
            Op::Symbol(symbol) => {
                if self.references.last() != Some(&symbol) {
                    self.references.push(symbol);
                }
                Operand::Symbol(&self.cx.program.names[symbol])
            }
            Op::Param(index) => Operand::Param(self.name, index),
            Op::Alloca(..) => Operand::Frame,
            _ => self.immediate(self.e.packed_bits(leaf).unwrap_or(0), ty),
        }
    }

    fn immediate(&self, bits: u64, ty: Type) -> Operand<'a> {
        match ty {
            Type::F32 => Operand::Float(bits as u32),
            Type::F64 => Operand::Double(bits),
            _ => Operand::Int(Type::int(self.e.types().bits(ty)).signed(bits)),
        }
    }

    #[inline]
    fn in_register(&mut self, operand: Operand<'a>, class: Class) -> Operand<'a> {
        if let Operand::Register(..) = operand {
            return operand;
        }
        if let Operand::Symbol(_) | Operand::Frame | Operand::Param(..) = operand {
            let count = &mut self.class_counts[class as usize];
            let number = *self.addresses.entry((operand, class)).or_insert_with(|| {
                *count += 1;
                *count
            });
            return Operand::Register(class, number);
        }
        let temporary = self.temporary(class);
        self.copy(temporary, operand);
        temporary
    }

    #[inline]
    fn register(&mut self, value: Value) -> Operand<'a> {
        let operand = self.bits(value);
        self.in_register(operand, self.class(value))
    }

    /// A value for an instruction that does not care about its type: a register or a number.
    #[inline]
    fn untyped(&mut self, value: Value) -> Operand<'a> {
        match self.bits(value) {
            number @ (Operand::Int(_) | Operand::Float(_) | Operand::Double(_)) if self.e.ty(value) != Type::I1 => {
                number
            }
            other => self.in_register(other, self.class(value)),
        }
    }

    /// A value for arithmetic, which takes no half or bfloat constants.
    #[inline]
    fn source(&mut self, value: Value) -> Operand<'a> {
        if let Place::Register(register) = self.registers.place(value) {
            return self.numbered(register, self.class(value));
        }
        let ty = self.e.ty(value);
        if ty.is_float() && ty.width() == 16 { self.register(value) } else { self.untyped(value) }
    }

    /// Each register of a value that may have several, or a number in its stead.
    fn parts(&mut self, value: Value) -> Operands<'a> {
        let Some((part, count)) = split_type(self.e.ty(value)) else {
            return Operands::from_elem(self.untyped(value), 1);
        };
        let e = self.e;
        match self.registers.place(value) {
            Place::Register(first) => {
                (0..count).map(|at| self.numbered(first + at, Class::of(e.types(), part))).collect()
            }
            Place::Inline(build) if e[build].op == Op::Build => {
                e.f.args(build).iter().map(|&piece| self.untyped(piece)).collect()
            }
            Place::Inline(leaf) => {
                let lane = e.f.const_bits(leaf).unwrap_or(0);
                let packed = (0..part.lanes()).fold(0, |all, at| all | lane << (at * e.types().lane_bits(part)));
                (0..count)
                    .map(|at| self.immediate(if at == 0 || e.ty(leaf).is_vector() { packed } else { 0 }, part))
                    .collect()
            }
        }
    }
}
