//! The scalar unit's integer instructions.

use madcap_amd_isa::{Flags, Inst, Role, Slot};

use super::registers::{self, EXEC, Registers, SCC, Uniform, VARIATIONS, vary};
use super::step::uniform;
use crate::bits::{low_bits, sign_extend};
use crate::memory::Word;

/// Sources are zero-extended. A result may have junk above `width`.
#[derive(Clone, Copy)]
struct Operands {
    a: u64,
    b: u64,
    scc: bool,
    /// Of the widest operand.
    width: u32,
    is_signed: bool,
}

impl Operands {
    /// `a` and `b` as the numbers that they stand for.
    fn numbers(self) -> (i128, i128) {
        let number = |bits| if self.is_signed { sign_extend(bits, self.width).into() } else { i128::from(bits) };
        (number(self.a), number(self.b))
    }

    /// The result, and whether it does not fit.
    fn overflowing(self, exact: i128) -> (u64, bool) {
        (exact as u64, Self { a: exact as u64 & low_bits(self.width), ..self }.numbers().0 != exact)
    }

    fn nonzero(self, result: u64) -> (u64, bool) {
        (result, result & low_bits(self.width) != 0)
    }

    /// `b` as the number of a bit.
    fn position(self) -> u32 {
        self.b as u32 & (self.width - 1)
    }
}

/// Gives the result and `scc`.
type Operation = fn(Operands) -> (u64, bool);

pub struct ScalarAlu {
    operation: Operation,
    sources: [Uniform; 2],
    result: Option<(u8, u8)>,
    width: u32,
    is_signed: bool,
    reads_scc: bool,
    writes_scc: bool,
    exec: ExecUse,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ExecUse {
    None,
    /// The operation gives the new `exec`, and the result is the old one.
    Saves,
    Writes,
}

impl ScalarAlu {
    pub fn decode(inst: &Inst) -> Option<Self> {
        let name = inst.op().name().strip_prefix("s_")?;
        let specs = inst.row.operands();
        if specs.iter().any(|spec| spec.ty.element.is_float()) {
            return None;
        }
        let is_type =
            |word: &&str| word.len() > 1 && word[1..].parse::<u8>().is_ok() && word.starts_with(['b', 'i', 'u']);
        let stem = name.split('_').filter(|word| !is_type(word)).collect::<Vec<_>>().join("_");
        let (stem, exec) = match (stem.strip_suffix("_saveexec"), stem.strip_suffix("_wrexec")) {
            (Some(stem), _) => (stem, ExecUse::Saves),
            (_, Some(stem)) => (stem, ExecUse::Writes),
            _ => (stem.as_str(), ExecUse::None),
        };
        let dwords = specs.iter().filter(|spec| spec.role == Role::Value).map(|spec| spec.ty.dwords).max()?;
        let old = inst.row.has(Flags::ACCUMULATES).then(|| Uniform::of(inst[Slot::DST], dwords));
        let listed = specs.iter().filter(|spec| spec.slot >= Slot::SRC0).map(|spec| match spec.slot {
            Slot::IMMEDIATE => Uniform::Constant((inst.immediate as u32).into()),
            slot => uniform(inst, slot),
        });
        let mut sources =
            old.into_iter().chain(listed).chain((exec != ExecUse::None).then(|| Uniform::register(EXEC, dwords)));
        let setting_scc = setting_scc(stem);
        Some(Self {
            operation: setting_scc.or_else(|| keeping_scc(name, stem))?,
            sources: [sources.next()?, sources.next().unwrap_or(Uniform::Constant(0))],
            result: registers::number(inst[Slot::DST]).map(|first| (first as u8, inst[Slot::DST].dwords())),
            width: 32 * u32::from(dwords),
            is_signed: name.ends_with("i32") || name.ends_with("i64"),
            reads_scc: matches!(stem, "addc" | "subb" | "cselect" | "cmov" | "cmovk"),
            writes_scc: setting_scc.is_some(),
            exec,
        })
    }

    #[inline]
    pub fn run(&self, registers: &mut Registers) {
        let (a, b) = (registers.uniform(self.sources[0]), registers.uniform(self.sources[1]));
        let scc = if self.reads_scc { registers.scalar(SCC, 1) } else { Word::default() };
        let apply = |a, b, scc: u64| {
            (self.operation)(Operands { a, b, scc: scc != 0, width: self.width, is_signed: self.is_signed })
        };
        let (bits, flag) = apply(a.bits, b.bits, scc.bits);
        let (mut value, mut new_scc) = (Word::from(bits), Word::from(u64::from(flag)));
        if a.undefined | b.undefined | scc.undefined != 0 {
            for way in 0..VARIATIONS {
                let (other, other_flag) = apply(vary(a, b.bits, way), vary(b, a.bits, way), vary(scc, 0, way));
                value.undefined |= other ^ bits;
                new_scc.undefined |= u64::from(other_flag != flag);
            }
        }
        if self.exec != ExecUse::None {
            registers.set_scalar(EXEC, (self.width / 32) as u8, value);
        }
        if let Some((first, dwords)) = self.result {
            registers.set_scalar(first.into(), dwords, if self.exec == ExecUse::Saves { b } else { value });
        }
        if self.writes_scc {
            registers.set_scalar(SCC, 1, new_scc);
        }
    }
}

fn setting_scc(stem: &str) -> Option<Operation> {
    macro_rules! compare {
        ($relation:tt) => {
            |o| (0, o.numbers().0 $relation o.numbers().1)
        };
    }
    fn shifted_sum(o: Operands, shift: u32) -> (u64, bool) {
        o.overflowing(((o.a << shift) + o.b).into())
    }
    Some(match stem.strip_prefix("cmpk_").or(stem.strip_prefix("cmp_")).unwrap_or(stem) {
        "eq" => compare!(==),
        "lg" => compare!(!=),
        "gt" => compare!(>),
        "ge" => compare!(>=),
        "lt" => compare!(<),
        "le" => compare!(<=),
        "bitcmp0" => |o| (0, o.a >> o.position() & 1 == 0),
        "bitcmp1" => |o| (0, o.a >> o.position() & 1 == 1),
        "add" | "addk" | "addc" => |o| o.overflowing(o.numbers().0 + o.numbers().1 + i128::from(o.scc)),
        "sub" | "subb" => |o| o.overflowing(o.numbers().0 - o.numbers().1 - i128::from(o.scc)),
        "lshl1_add" => |o| shifted_sum(o, 1),
        "lshl2_add" => |o| shifted_sum(o, 2),
        "lshl3_add" => |o| shifted_sum(o, 3),
        "lshl4_add" => |o| shifted_sum(o, 4),
        "min" => |o| if o.numbers().0 < o.numbers().1 { (o.a, true) } else { (o.b, false) },
        "max" => |o| if o.numbers().0 > o.numbers().1 { (o.a, true) } else { (o.b, false) },
        "abs" | "absdiff" => |o| o.nonzero((o.a.wrapping_sub(o.b) as i32).unsigned_abs().into()),
        "lshl" => |o| o.nonzero(o.a << o.position()),
        "lshr" | "ashr" => |o| o.nonzero((o.numbers().0 >> o.position()) as u64),
        "and" => |o| o.nonzero(o.a & o.b),
        "or" => |o| o.nonzero(o.a | o.b),
        "xor" => |o| o.nonzero(o.a ^ o.b),
        "nand" => |o| o.nonzero(!(o.a & o.b)),
        "nor" => |o| o.nonzero(!(o.a | o.b)),
        "xnor" => |o| o.nonzero(!(o.a ^ o.b)),
        "and_not0" => |o| o.nonzero(!o.a & o.b),
        "and_not1" => |o| o.nonzero(o.a & !o.b),
        "or_not0" => |o| o.nonzero(!o.a | o.b),
        "or_not1" => |o| o.nonzero(o.a | !o.b),
        "not" => |o| o.nonzero(!o.a),
        "bfe" => |o| {
            let (field, width) = ((o.numbers().0 >> o.position()) as u64, (o.b as u32 >> 16 & 127).min(64));
            o.nonzero(if o.is_signed && width > 0 { sign_extend(field, width) as u64 } else { field & low_bits(width) })
        },
        "bcnt0" => |o| o.nonzero((o.width - o.a.count_ones()).into()),
        "bcnt1" => |o| o.nonzero(o.a.count_ones().into()),
        "wqm" => |o| o.nonzero((0..16).map(|quad| 15 << (4 * quad)).filter(|quad| o.a & quad != 0).sum()),
        "quadmask" => |o| o.nonzero((0..16).map(|quad| u64::from(o.a >> (4 * quad) & 15 != 0) << quad).sum()),
        _ => return None,
    })
}

fn keeping_scc(name: &str, stem: &str) -> Option<Operation> {
    macro_rules! value {
        (|$o:ident| $value:expr) => {
            |$o| ($value, false)
        };
    }
    /// Counting bits gives all ones where there is none to find.
    fn count(o: Operands, bits: u64, count: fn(u64) -> u32) -> u64 {
        if bits & low_bits(o.width) == 0 { u64::MAX } else { count(bits).into() }
    }
    fn leading_zeros(o: Operands, bits: u64) -> u64 {
        count(Operands { width: 64, ..o }, bits << (64 - o.width), u64::leading_zeros)
    }
    Some(match stem {
        "mov" | "movk" => value!(|o| o.a),
        "cselect" => value!(|o| if o.scc { o.a } else { o.b }),
        "cmov" | "cmovk" => value!(|o| if o.scc { o.b } else { o.a }),
        "add_nc" => value!(|o| o.a.wrapping_add(o.b)),
        "sub_nc" => value!(|o| o.a.wrapping_sub(o.b)),
        "mul" | "mulk" => value!(|o| o.a.wrapping_mul(o.b)),
        "mul_hi" => value!(|o| ((o.numbers().0 * o.numbers().1) >> 32) as u64),
        "bfm" => value!(|o| low_bits(o.a as u32 & (o.width - 1)) << o.position()),
        "pack_ll" => value!(|o| o.a & 0xFFFF | o.b << 16),
        "pack_lh" => value!(|o| o.a & 0xFFFF | o.b & 0xFFFF_0000),
        "pack_hl" => value!(|o| o.a >> 16 | o.b << 16),
        "pack_hh" => value!(|o| o.a >> 16 | o.b & 0xFFFF_0000),
        "brev" => value!(|o| o.a.reverse_bits() >> (64 - o.width)),
        "ctz" => value!(|o| count(o, o.a, u64::trailing_zeros)),
        "ff0" => value!(|o| count(o, !o.a, u64::trailing_zeros)),
        "clz" => value!(|o| leading_zeros(o, o.a)),
        "cls" => value!(|o| leading_zeros(o, if o.numbers().0 < 0 { !o.a } else { o.a })),
        "sext" if name.ends_with("i8") => value!(|o| sign_extend(o.a, 8) as u64),
        "sext" => value!(|o| sign_extend(o.a, 16) as u64),
        "bitset0" => value!(|o| o.a & !(1 << o.position())),
        "bitset1" => value!(|o| o.a | 1 << o.position()),
        "bitreplicate" => value!(|o| (0..32).map(|bit| ((o.a >> bit & 1) * 3) << (2 * bit)).sum()),
        _ => return None,
    })
}
