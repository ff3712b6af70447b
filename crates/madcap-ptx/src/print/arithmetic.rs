//! The instructions that compute in registers.

use madcap_opt::{Machine, is_register};

use super::*;
use crate::ops::TargetOp;

/// `.s32`, `.f16x2` and so on. `letter` is `s`, `u` or `b`, for an integer or pointer.
pub fn type_suffix(types: &Types, ty: Type, letter: char) -> &'static str {
    match (ty.kind(), ty.is_vector()) {
        (Kind::Half, false) if letter != 'b' => ".f16",
        (Kind::Half, true) if letter != 'b' => ".f16x2",
        (Kind::BFloat, false) if letter != 'b' => ".bf16",
        (Kind::BFloat, true) if letter != 'b' => ".bf16x2",
        (Kind::Float, _) if letter != 'b' => ".f32",
        (Kind::Double, _) if letter != 'b' => ".f64",
        _ => {
            let names = match letter {
                's' => [".s8", ".s16", ".s32", ".s64"],
                'u' => [".u8", ".u16", ".u32", ".u64"],
                _ => [".b8", ".b16", ".b32", ".b64"],
            };
            match types.bits(ty) {
                1 => ".pred",
                bits => names[(bits / 8).max(1).ilog2().min(3) as usize],
            }
        }
    }
}

/// The operations that are one instruction with the same operands: its name, and the kind of its integer type.
#[inline]
fn direct(op: Op) -> Option<(&'static str, char)> {
    Some(match op {
        Op::Add | Op::PtrAdd => ("add", 's'),
        Op::Sub => ("sub", 's'),
        Op::Mul => ("mul.lo", 's'),
        Op::MulHiS => ("mul.hi", 's'),
        Op::MulHiU => ("mul.hi", 'u'),
        Op::SDiv => ("div", 's'),
        Op::UDiv => ("div", 'u'),
        Op::SRem => ("rem", 's'),
        Op::URem => ("rem", 'u'),
        Op::And => ("and", 'b'),
        Op::Or => ("or", 'b'),
        Op::Xor => ("xor", 'b'),
        Op::SMin => ("min", 's'),
        Op::UMin => ("min", 'u'),
        Op::SMax => ("max", 's'),
        Op::UMax => ("max", 'u'),
        Op::Abs => ("abs", 's'),
        Op::BitReverse => ("brev", 'b'),
        _ => return None,
    })
}

impl<'a> Printer<'a> {
    pub(super) fn suffix(&self, ty: Type, letter: char) -> &'static str {
        type_suffix(self.e.types(), ty, letter)
    }

    fn flush(&self, ty: Type) -> &'static str {
        if self.cx.flushes && ty == Type::F32 { ".ftz" } else { "" }
    }

    /// `opcode result, sources...`
    #[inline]
    fn compute(&mut self, opcode: impl text::Print, value: Value, sources: &[Value]) {
        let operands = self.operands_of(value, sources);
        put!(self.out; "\t", opcode);
        self.finish_statement(&operands[..=sources.len()]);
    }

    /// A result and up to three sources. This and the next are apart from `compute`, which has many instances.
    #[inline(never)]
    fn operands_of(&mut self, value: Value, sources: &[Value]) -> [Operand<'a>; 4] {
        let mut operands = [Operand::Frame; 4];
        operands[1..].iter_mut().zip(sources).for_each(|(operand, &source)| *operand = self.source(source));
        operands[0] = self.result(value);
        operands
    }

    #[inline(never)]
    fn finish_statement(&mut self, operands: &[Operand<'a>]) {
        put!(self.out; " ", List(operands.iter().copied()), ";\n");
    }

    pub(super) fn instruction(&mut self, value: Value) -> Result<(), Fault> {
        let e = self.e;
        let (Inst { op, ty, args: [a, b, c], .. }, args) = (e[value], e.f.args(value));
        match op {
            Op::Load(_) | Op::Store(_) | Op::Atomic(..) | Op::CompareSwap(_) | Op::Fence(..) => {
                return self.memory(value);
            }
            Op::SpaceCast | Op::DynamicAlloca(_) => return self.address(value),
            Op::Intrinsic(symbol) => return self.intrinsic(value, symbol),
            Op::Asm(asm) => return self.inline_asm(value, asm),
            Op::Target(code) => return self.target_op(value, TargetOp::from_code(code)),
            Op::AddLimbs | Op::SubLimbs => self.carry_chain(value),

            _ if !self.has_legal_types(value) => return Err(self.no_instruction(value)),
            Op::Sub if e.bits_of(a) == Some(0) => self.compute(("neg", self.suffix(ty, 's')), value, &[b]),
            Op::Xor if e.bits_of(b) == Some(ty.mask()) => self.compute(("not", self.suffix(ty, 'b')), value, &[a]),
            Op::And | Op::Or | Op::Xor if ty.is_vector() => self.compute((op.name(), ".b32"), value, args),
            _ if let Some((name, letter)) = direct(op) => self.compute((name, self.suffix(ty, letter)), value, args),
            Op::Shl | Op::LShr | Op::AShr => self.shift(value),
            Op::FunnelShl => self.compute("shf.l.wrap.b32", value, &[b, a, c]),
            Op::FunnelShr => self.compute("shf.r.wrap.b32", value, &[b, a, c]),
            Op::ByteSwap => statement!(self; "prmt.b32 ", self.result(value), ", ", self.source(a), ", 0, 0x0123"),
            Op::Ctpop | Op::Ctlz => self.count_bits(value),
            Op::ICmp(cond) => {
                let name = ["eq", "ne", "lt", "ge", "gt", "le"][cond.unsigned() as usize];
                let letter = if cond.is_signed() {
                    's'
                } else if cond.is_equality() {
                    'b'
                } else {
                    'u'
                };
                self.compute(("setp.", (name, self.suffix(e.ty(a), letter))), value, args);
            }
            Op::FCmp(cond) => self.compare_floats(value, cond),
            Op::Select => {
                let suffix = self.suffix(ty, if ty == Type::F32 || ty == Type::F64 { 'f' } else { 'b' });
                let sources = [self.untyped(b), self.untyped(c), self.register(a)];
                statement!(self; "selp", suffix, " ", self.result(value), ", ", List(sources));
            }
            Op::Build => self.pack(value),
            Op::Extract(index) => self.unpack(value, index),
            _ if op.shape() == Shape::Convert => self.convert(value),
            _ => return self.float_arithmetic(value),
        }
        Ok(())
    }

    /// Legalisation leaves what it has no expansion for.
    #[inline]
    fn has_legal_types(&self, value: Value) -> bool {
        let is_legal = |ty| is_register(ty) || ty == Type::I8;
        is_legal(self.e.ty(value)) && self.e.f.args(value).first().is_some_and(|&first| is_legal(self.e.ty(first)))
    }

    #[cold]
    pub(super) fn no_instruction(&self, value: Value) -> Fault {
        let (e, inst) = (self.e, self.e[value]);
        let mut types = e.f.args(value).iter().map(|&arg| e.ty(arg)).chain([inst.ty]).filter(|ty| !ty.is_pointer());
        let ty = types.clone().find(|&ty| !is_register(ty) && ty != Type::VOID).or(types.next()).unwrap_or(inst.ty);
        self.unsupported(format_args!("'{}' of '{}'", inst.op.name(), e.types().name(ty)))
    }

    fn target_op(&mut self, value: Value, op: TargetOp) -> Result<(), Fault> {
        let (ty, args) = (self.e.ty(value), self.e.f.args(value));
        match op {
            TargetOp::Mad => self.compute(("mad.lo", self.suffix(ty, 's')), value, args),
            TargetOp::WideSigned => self.compute("mul.wide.s32", value, args),
            TargetOp::WideUnsigned => self.compute("mul.wide.u32", value, args),
            TargetOp::RoundPair => self.compute(("cvt.rn", (self.suffix(ty, 'f'), ".f32")), value, &[args[1], args[0]]),
            TargetOp::Permute => self.compute("prmt.b32", value, args),
            TargetOp::Log2 => self.compute(("lg2.approx", (self.flush(ty), ".f32")), value, args),
            TargetOp::Sin => self.compute(("sin.approx", (self.flush(ty), ".f32")), value, args),
            TargetOp::Cos => self.compute(("cos.approx", (self.flush(ty), ".f32")), value, args),
            TargetOp::Tanh => {
                self.needs_version(70);
                self.compute("tanh.approx.f32", value, args);
            }
            TargetOp::IsLocal => statement!(self; "isspacep.local ", self.result(value), ", ", self.register(args[0])),
            TargetOp::SaveStack | TargetOp::RestoreStack => return self.stack_top(value),
            TargetOp::Trap => statement!(self; "trap"),
            TargetOp::StoreResult => self.store_result(args),
            TargetOp::Call => self.call(value, None),
            TargetOp::CallIndirect(call) => self.call(value, Some(call)),
        }
        Ok(())
    }

    fn shift(&mut self, value: Value) {
        let Inst { op, ty, args: [shifted, amount, _], .. } = self.e[value];
        let mut amount = self.source(amount);
        if matches!(amount, Operand::Register(Class::B16 | Class::B64, _)) {
            let own_size = std::mem::replace(&mut amount, self.temporary(Class::B32));
            statement!(self; "cvt.u32", self.suffix(ty, 'u'), " ", amount, ", ", own_size);
        }
        let (name, letter) = match op {
            Op::Shl => ("shl", 'b'),
            Op::LShr => ("shr", 'u'),
            _ => ("shr", 's'),
        };
        statement!(self; name, self.suffix(ty, letter), " ", self.result(value), ", ", self.source(shifted), ", ", amount);
    }

    fn count_bits(&mut self, value: Value) {
        let Inst { op, ty, args: [source, ..], .. } = self.e[value];
        let count = if ty == Type::I32 { self.result(value) } else { self.temporary(Class::B32) };
        statement!(self; if op == Op::Ctpop { "popc" } else { "clz" }, self.suffix(ty, 'b'), " ", count, ", ", self.source(source));
        if ty != Type::I32 {
            statement!(self; "cvt.u64.u32 ", self.result(value), ", ", count);
        }
    }

    fn carry_chain(&mut self, value: Value) {
        let name = if self.e[value].op == Op::AddLimbs { "add" } else { "sub" };
        let sources: Operands<'a> = self.e.f.args(value).iter().map(|&limb| self.source(limb)).collect();
        let (left, right) = sources.split_at(sources.len() / 2);
        self.needs_version(43);
        for (index, (&a, &b)) in left.iter().zip(right).enumerate() {
            let limb = self.numbered(self.registers.own(value) + index as u32, Class::B64);
            let (takes_carry, gives_carry) = ((index > 0).then_some("c"), (index + 1 < left.len()).then_some(".cc"));
            statement!(self; name, takes_carry, gives_carry, ".s64 ", List([limb, a, b]));
        }
    }

    fn pack(&mut self, value: Value) {
        let e = self.e;
        let pieces = e.f.args(value);
        let &[a, b, c, d] = pieces else {
            let halves = [self.register(pieces[0]), self.register(pieces[1])];
            return statement!(self; "mov", self.class(value).type_suffix(), " ", self.result(value), ", {", List(halves), "}");
        };
        let pairs = [[a, b], [c, d]].map(|[low, high]| {
            if e[high].op == Op::Undef {
                return self.untyped(low);
            }
            let pair = self.temporary(Class::B32);
            statement!(self; "prmt.b32 ", List([pair, self.untyped(low), self.untyped(high)]), ", 0x3340");
            pair
        });
        statement!(self; "prmt.b32 ", self.result(value), ", ", List(pairs), ", 0x5410");
    }

    fn unpack(&mut self, value: Value, index: u32) {
        let whole = self.e[value].args[0];
        let (source, piece) = (self.register(whole), self.result(value));
        if self.e.ty(value) == Type::I8 {
            return statement!(self; "prmt.b32 ", piece, ", ", source, ", 0, 0x777", index);
        }
        let mut halves = [self.temporary(self.class(value)); 2];
        halves[index as usize] = piece;
        statement!(self; "mov", self.class(whole).type_suffix(), " {", List(halves), "}, ", source);
    }

    fn convert(&mut self, value: Value) {
        let Inst { op, ty: to, args: [source, ..], .. } = self.e[value];
        let from = self.e.ty(source);
        if from == Type::I1 {
            let one = if op == Op::SExt { ", -1, 0, " } else { ", 1, 0, " };
            return statement!(self; "selp", self.suffix(to, 'b'), " ", self.result(value), one, self.register(source));
        }
        let rounding = match op {
            Op::FpTrunc | Op::SiToFp | Op::UiToFp => ".rn",
            Op::FpToSi | Op::FpToUi => ".rzi",
            _ => "",
        };
        let flush = match op {
            _ if from == Type::BF16 || to == Type::BF16 => "",
            Op::FpTrunc => self.flush(to),
            _ => self.flush(from),
        };
        let letter = if matches!(op, Op::SExt | Op::SiToFp | Op::FpToSi) { 's' } else { 'u' };
        let (types, source) = ((self.suffix(to, letter), self.suffix(from, letter)), self.register(source));
        statement!(self; "cvt", rounding, flush, types, " ", self.result(value), ", ", source);
    }

    fn compare_floats(&mut self, value: Value, cond: FloatCond) {
        const NAMES: [&str; 16] =
            ["", "eq", "gt", "ge", "lt", "le", "ne", "num", "nan", "equ", "gtu", "geu", "ltu", "leu", "neu", ""];
        let Inst { args: [a, b, _], .. } = self.e[value];
        let ty = self.e.ty(a);
        match NAMES[cond as usize] {
            "" => statement!(self; "mov.pred ", self.result(value), ", ", u8::from(cond == FloatCond::True)),
            name => self.compute(("setp.", (name, (self.flush(ty), self.suffix(ty, 'f')))), value, &[a, b]),
        }
    }

    /// Sums and products always say `.rn`, which forbids ptxas to fuse them: all fusing has been decided.
    fn float_arithmetic(&mut self, value: Value) -> Result<(), Fault> {
        let (e, target) = (self.e, self.cx.target());
        let (Inst { op, ty, flags, args: [a, b, _], .. }, mut args) = (e[value], e.f.args(value));
        if !ty.is_float() || !self.cx.supports(op, ty, ty) {
            return Err(self.no_instruction(value));
        }
        if ty.kind() == Kind::BFloat && self.cx.sm() < 90 && matches!(op, Op::FAdd | Op::FSub | Op::FMul) {
            self.bfloat_by_fma(value);
            return Ok(());
        }
        let (is_single, suffix) = (ty == Type::F32, self.suffix(ty, 'f'));
        let approximates = is_single && flags.contains(Flags::AFN);
        let is_reciprocal = e.f.const_bits(a) == Some(if is_single { 1f32.to_bits().into() } else { 1f64.to_bits() });
        let name = match op {
            Op::FAdd => "add.rn",
            Op::FSub => "sub.rn",
            Op::FMul => "mul.rn",
            Op::Fma if target.spells_mad && ty.width() > 16 => "mad.rn",
            Op::Fma => "fma.rn",
            Op::FDiv if is_reciprocal => {
                args = &args[1..];
                if approximates || is_single && target.division_precision < 2 { "rcp.approx" } else { "rcp.rn" }
            }
            Op::FDiv if approximates || is_single && target.division_precision == 0 => "div.approx",
            Op::FDiv if is_single && target.division_precision == 1 => "div.full",
            Op::FDiv => "div.rn",
            Op::Sqrt if approximates || is_single && !target.exact_sqrt => "sqrt.approx",
            Op::Sqrt => "sqrt.rn",
            Op::MinNum | Op::Minimum => "min",
            Op::MaxNum | Op::Maximum => "max",
            Op::Floor => "cvt.rmi",
            Op::Ceil => "cvt.rpi",
            Op::RoundToZero => "cvt.rzi",
            Op::RoundEven => "cvt.rni",
            Op::Exp2 => "ex2.approx",
            // These only change the sign, so they never flush.
            Op::FNeg | Op::FAbs | Op::CopySign => {
                let name = op.name().trim_start_matches('f');
                let swapped = [b, a];
                self.compute((name, suffix), value, if op == Op::CopySign { &swapped } else { args });
                return Ok(());
            }
            _ => return Err(self.no_instruction(value)),
        };
        let propagates_nan = matches!(op, Op::Minimum | Op::Maximum).then_some(".NaN");
        let source_type = name.starts_with("cvt").then_some(suffix);
        self.compute((name, (self.flush(ty), (propagates_nan, (suffix, source_type)))), value, args);
        Ok(())
    }

    /// Before sm_90, bfloats have only a fused multiply-add.
    fn bfloat_by_fma(&mut self, value: Value) {
        let Inst { op, ty, args: [a, b, _], .. } = self.e[value];
        let lane: u64 = match op {
            Op::FAdd => 0x3F80,
            Op::FSub => 0xBF80,
            _ => 0x8000,
        };
        let constant = self.in_register(self.immediate(lane << 16 | lane, ty), self.class(value));
        let (a, b) = (self.register(a), self.register(b));
        let sources = if op == Op::FMul { [a, b, constant] } else { [b, constant, a] };
        statement!(self; "fma.rn", self.suffix(ty, 'f'), " ", self.result(value), ", ", List(sources));
    }
}
