//! Arithmetic on two lanes. Each lane of the result takes either half of each source, negated or not, so most
//! operands that the IR builds need not be put together.

use madcap_amd_isa::{Element, Modifier, Operand, Slot};

use super::builder::{Source, run_of};
use super::*;

#[derive(Clone)]
struct Halves {
    words: Words,
    /// For the low and the high lane: whether it takes the high half, and whether it is negated.
    is_high: [bool; 2],
    is_negated: [bool; 2],
    /// A constant for both lanes, which takes the place of the words.
    inline: Option<Operand>,
}

impl From<Words> for Halves {
    fn from(words: Words) -> Self {
        Self { words, is_high: [false, true], is_negated: [false; 2], inline: None }
    }
}

/// The instruction for two 16-bit integers. Those that saturate need `clamp`, and `abs` a negation before it.
pub fn packed_integer(op: Op) -> Option<I> {
    Some(match op {
        Op::Add | Op::UAddSat => I::V_PK_ADD_U16,
        Op::Sub | Op::USubSat => I::V_PK_SUB_U16,
        Op::SAddSat => I::V_PK_ADD_I16,
        Op::SSubSat => I::V_PK_SUB_I16,
        Op::Mul => I::V_PK_MUL_LO_U16,
        Op::Shl => I::V_PK_LSHLREV_B16,
        Op::LShr => I::V_PK_LSHRREV_B16,
        Op::AShr => I::V_PK_ASHRREV_I16,
        Op::UMin => I::V_PK_MIN_U16,
        Op::UMax => I::V_PK_MAX_U16,
        Op::SMin => I::V_PK_MIN_I16,
        Op::SMax | Op::Abs => I::V_PK_MAX_I16,
        _ => return None,
    })
}

impl Selector<'_> {
    /// It serves a lone 16-bit integer too, whose other lane may hold anything.
    pub(super) fn packed_integers(&mut self, value: Value, instruction: I) -> Words {
        let Inst { op, args: [a, b, _], .. } = self.e[value];
        let first = self.halves(a);
        let operands = match op {
            Op::Abs => {
                let zero = Words::from_elem(Word::Const(0), 1).into();
                [self.emit_packed(I::V_PK_SUB_I16, &[zero, first.clone()]).into(), first]
            }
            Op::Shl | Op::LShr | Op::AShr => [self.halves(b), first],
            _ => [first, self.halves(b)],
        };
        let result = self.emit_packed(instruction, &operands);
        self.last()
            .inst
            .set(Modifier::Clamp, matches!(op, Op::UAddSat | Op::USubSat | Op::SAddSat | Op::SSubSat).into());
        result
    }

    pub(super) fn packed(&mut self, value: Value) -> Words {
        let (e, Inst { op, ty, .. }) = (self.e, self.e[value]);
        let by_width = |half, single| if ty.width() == 16 { half } else { single };
        let instruction = match op {
            Op::FAdd | Op::FSub => by_width(I::V_PK_ADD_F16, I::V_PK_ADD_F32),
            Op::FMul => by_width(I::V_PK_MUL_F16, I::V_PK_MUL_F32),
            Op::MinNum => I::V_PK_MIN_F16,
            Op::MaxNum => I::V_PK_MAX_F16,
            _ => by_width(I::V_PK_FMA_F16, I::V_PK_FMA_F32),
        };
        let of_operand = |&operand: &Value| match self.needs_quieting(value, operand) {
            true => self.operand_of(value, operand).words.into(),
            false => self.halves(operand),
        };
        let mut operands: SmallVec<[Halves; 3]> = e.f.args(value).iter().map(of_operand).collect();
        if op == Op::FSub {
            operands[1].is_negated = operands[1].is_negated.map(|is_negated| !is_negated);
        }
        self.emit_packed(instruction, &operands)
    }

    fn emit_packed(&mut self, instruction: I, operands: &[Halves]) -> Words {
        let source = |halves: &Halves| Source {
            words: halves.words.clone(),
            modifiers: if halves.is_negated[0] { Operand::NEG } else { 0 },
        };
        let mut sources: SmallVec<[Source; 3]> = operands.iter().map(source).collect();
        let mut instr = self.with_sources(instruction, &mut sources);
        for (index, &Halves { is_high, is_negated, inline, .. }) in operands.iter().enumerate() {
            if let Some(inline) = inline {
                instr.inst[Slot::source(index)] = inline.with(sources[index].modifiers);
            }
            let fields =
                [(Modifier::OpSel, is_high[0]), (Modifier::OpSelHi, is_high[1]), (Modifier::NegHi, is_negated[1])];
            for (field, is_set) in fields {
                instr.inst.set(field, instr.inst.get(field) & !(1 << index) | u32::from(is_set) << index);
            }
        }
        let [result, _] = self.complete(instr);
        result
    }

    fn halves(&mut self, operand: Value) -> Halves {
        let (mut lanes, mut is_negated) = ([Value::NONE; 2], [false; 2]);
        match self.peek(operand) {
            Some(Inst { op: Op::FNeg, args: [inner, ..], .. }) => {
                let plain = if self.e[inner].op == Op::FNeg { self.words(inner).into() } else { self.halves(inner) };
                return Halves { is_negated: plain.is_negated.map(|is_negated| !is_negated), ..plain };
            }
            Some(Inst { op: Op::Const(bits), ty, .. }) if let Some(splat) = self.splat(ty, bits.get()) => return splat,
            Some(Inst { op: Op::Build, ty, args, .. }) if ty.is_vector() => lanes.copy_from_slice(&args[..2]),
            _ => return self.words(operand).into(),
        }
        for (lane, is_negated) in lanes.iter_mut().zip(&mut is_negated) {
            if let Some(Inst { op: Op::FNeg, args: [inner, ..], .. }) = self.peek(*lane) {
                (*lane, *is_negated) = (inner, true);
            }
        }
        let found =
            if self.e.ty(operand).width() == 16 { self.short_halves(lanes) } else { Some(self.long_halves(lanes)) };
        found.map_or_else(|| self.words(operand).into(), |halves| Halves { is_negated, ..halves })
    }

    /// Both lanes take the low half of an inline constant, since generations differ in its high half.
    fn splat(&self, ty: Type, bits: u64) -> Option<Halves> {
        let element = if ty.width() == 16 { Element::F16 } else { Element::F32 };
        let inline = Some(if !ty.is_float() {
            Operand::integer((bits as i16).into())
        } else {
            Operand::inline(self.target, madcap_amd_isa::Type::new(element, 1), bits)
        }?);
        Some(Halves {
            is_high: [false; 2],
            inline,
            ..Words::from_elem(Word::Const(0), ty.width() as usize / 16).into()
        })
    }

    fn short_halves(&mut self, lanes: [Value; 2]) -> Option<Halves> {
        let [(word, low), (other, high)] = lanes.map(|lane| self.field_of(lane));
        let is_one_register = word == other && matches!(word, Word::Reg(_));
        is_one_register.then(|| Halves { is_high: [low != 0, high != 0], ..Halves::from(Words::from_elem(word, 1)) })
    }

    fn long_halves(&mut self, lanes: [Value; 2]) -> Halves {
        let words = lanes.map(|lane| self.word(lane));

        match words {
            [Word::Reg(low), Word::Reg(high)]
                if let group = self.out.mir.group(low)
                    && let first = low - (low - group.first) % 2
                    && first + 1 < group.first + Reg::from(group.len)
                    && (first..first + 2).contains(&high) =>
            {
                Halves { is_high: [low != first, high != first], ..run_of(first, 2).into() }
            }
            [low @ Word::Const(bits), high]
                if low == high
                    && let Some(splat) = self.splat(Type::F32, bits.into()) =>
            {
                splat
            }
            [low, high] if low == high => {
                Halves { is_high: [false; 2], ..Words::from_slice(&[low, Word::Undef]).into() }
            }
            _ => Words::from_slice(&words).into(),
        }
    }
}
