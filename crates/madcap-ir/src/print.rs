//! A readable listing of a function, for `--print-after` and for tests. Nothing reads it back.

use std::fmt::{self, Display, Formatter};

use crate::diagnostic::Printable;
use crate::*;

/// Values and blocks are numbered in order of appearance, so that a listing does not show what passes have deleted.
pub struct Listing<'a> {
    module: &'a Module,
    f: &'a Function,
    target_name: &'a dyn Fn(u32) -> String,
    order: Vec<Block>,
    block_numbers: Vec<usize>,
    value_numbers: Vec<usize>,
}

impl<'a> Listing<'a> {
    /// `target_name` names each [`Op::Target`].
    pub fn new(module: &'a Module, f: &'a Function, target_name: &'a dyn Fn(u32) -> String) -> Self {
        let order = Dominators::of(f).reverse_postorder().to_vec();
        let (mut block_numbers, mut value_numbers) = (vec![usize::MAX; f.blocks.len()], vec![0; f.value_count()]);
        for (number, block) in order.iter().enumerate() {
            block_numbers[block.index()] = number;
        }
        let results = order.iter().flat_map(|&block| &f[block].insts).filter(|&&value| f[value].ty != Type::VOID);
        for (number, value) in results.enumerate() {
            value_numbers[value.index()] = number;
        }
        Self { module, f, target_name, order, block_numbers, value_numbers }
    }

    fn symbol(&self, out: &mut Formatter<'_>, symbol: Symbol) -> fmt::Result {
        write!(out, "@{}", Printable(&self.module.symbols[symbol].display_name()))
    }

    fn operand(&self, out: &mut Formatter<'_>, value: Value) -> fmt::Result {
        let Inst { op, ty, .. } = self.f[value];
        match op {
            Op::Const(bits) => match ty.kind() {
                Kind::Int if (2..=64).contains(&ty.width()) => write!(out, "{}", ty.signed(bits.get())),
                Kind::Float => write!(out, "{:?}", f32::from_bits(bits.get() as u32)),
                Kind::Double => write!(out, "{:?}", f64::from_bits(bits.get())),
                Kind::Half | Kind::BFloat => write!(out, "{:#06x}", bits.get()),
                _ => write!(out, "{}", bits.get()),
            },
            Op::Undef => out.write_str("undef"),
            Op::Symbol(symbol) => self.symbol(out, symbol),
            Op::Param(index) => write!(out, "%arg{index}"),
            _ => write!(out, "%{}", self.value_numbers[value.index()]),
        }
    }

    fn payload(&self, out: &mut Formatter<'_>, value: Value) -> fmt::Result {
        match self.f[value].op {
            Op::ICmp(cond) => write!(out, " {}", cond.name()),
            Op::FCmp(cond) => write!(out, " {}", cond.name()),
            Op::IsFpClass(classes) => write!(out, " {classes:#x}"),
            Op::Extract(index) | Op::Insert(index) => write!(out, "[{index}]"),
            Op::Shuffle(_) => {
                let lanes: Vec<_> = self.f.shuffle_mask(value).iter().map(|&lane| lane as i32).collect();
                write!(out, "{lanes:?}")
            }
            Op::Alloca(size, align) => write!(out, " size {size} align {}", align.bytes()),
            Op::DynamicAlloca(align) => write!(out, " align {}", align.bytes()),
            Op::Atomic(operation, _) => write!(out, " {}", operation.name()),
            Op::Fence(ordering, scope) => write!(out, " {}", format!("{ordering:?} {scope:?}").to_lowercase()),
            Op::Intrinsic(symbol) => out.write_str(" ").and_then(|()| self.symbol(out, symbol)),
            Op::Asm(asm) => write!(out, " {:?}", String::from_utf8_lossy(&self.module.asms[asm].text)),
            Op::Target(code) => write!(out, " {}", (self.target_name)(code)),
            _ => Ok(()),
        }
    }

    fn access(out: &mut Formatter<'_>, access: Access) -> fmt::Result {
        if access.offset != 0 {
            write!(out, ", offset {}", access.offset)?;
        }
        write!(out, ", align {}", access.align.bytes())?;
        if access.ordering != Ordering::NotAtomic {
            write!(out, ", {}", format!("{:?} {:?}", access.ordering, access.scope).to_lowercase())?;
        }
        access.hints.iter_names().try_for_each(|(name, _)| write!(out, ", {}", name.to_lowercase()))
    }

    fn blocks(&self, out: &mut Formatter<'_>, lead: &str, blocks: &[Block]) -> fmt::Result {
        blocks.iter().enumerate().try_for_each(|(index, block)| {
            out.write_str(if index == 0 { lead } else { ", " })?;
            match self.block_numbers[block.index()] {
                usize::MAX => out.write_str("unreachable"),
                number => write!(out, "b{number}"),
            }
        })
    }

    fn inst(&self, out: &mut Formatter<'_>, value: Value) -> fmt::Result {
        let inst = &self.f[value];
        if inst.ty != Type::VOID {
            self.operand(out, value)?;
            write!(out, ": {} = ", Printable(&self.module.types.name(inst.ty)))?;
        }
        out.write_str(inst.op.name())?;
        self.payload(out, value)?;
        inst.flags.iter_names().try_for_each(|(name, _)| write!(out, " {}", name.to_lowercase()))?;
        for (index, &arg) in self.f.args(value).iter().enumerate() {
            out.write_str(if index == 0 { " " } else { ", " })?;
            self.operand(out, arg)?;
        }
        inst.op.access().map_or(Ok(()), |access| Self::access(out, access))
    }
}

impl Display for Listing<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let param = |&value: &Value| self.module.types.name(self.f[value].ty);
        out.write_str("function ")?;
        self.symbol(out, self.f.symbol)?;
        writeln!(out, "({}) {{", Printable(&self.f.params.iter().map(param).collect::<Vec<_>>().join(", ")))?;
        for (number, &block) in self.order.iter().enumerate() {
            write!(out, "b{number}:")?;
            self.blocks(out, " from ", &self.f[block].preds)?;
            for &value in &self.f[block].insts {
                out.write_str("\n  ")?;
                self.inst(out, value)?;
            }
            self.blocks(out, " -> ", &self.f[block].succs)?;
            out.write_str("\n")?;
        }
        out.write_str("}\n")
    }
}
