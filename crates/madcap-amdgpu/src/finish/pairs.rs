//! Joins two independent vector instructions into one: a dual-issue one on RDNA, and a packed one on CDNA.

use madcap_amd_isa::{Flags, Form, Format, Inst, Modifier, Op as I, Operand, Slot, Target};

use super::instruction;
use crate::code::{Item, Note};
use crate::operands::{Operands, Run};
use crate::select::commuted;

/// How far an instruction may move up to its partner.
const WINDOW: usize = 16;

#[derive(Clone, Copy)]
pub enum Pairing {
    Dual,
    Packed,
}

impl Pairing {
    pub fn of(target: &Target) -> Option<Self> {
        let is_dual = target.dual_row(I::V_MOV_B32).is_some() && target.wave_size() == 32;
        is_dual.then_some(Self::Dual).or(target.supports(I::V_PK_FMA_F32).then_some(Self::Packed))
    }

    fn suits(self, inst: &Inst, target: &Target) -> bool {
        match self {
            Self::Dual => {
                inst.form() == Form::E32 && inst.row.format != Format::Vopc && target.dual_row(inst.op()).is_some()
            }
            Self::Packed => packed_op(inst).is_some() && inst.form() <= Form::E64 && !inst.is_set(Modifier::Clamp),
        }
    }

    /// Gives how many items of the block are left.
    pub fn apply(self, items: &mut [Item], target: &Target) -> usize {
        // A bit for each of the last items, the latest lowest, that could take a partner.
        let (mut len, mut single) = (0, 0u32);
        let mut operands = [None; WINDOW];
        for next in 0..items.len() {
            let suits = self.suits(&items[next].inst, target);
            single &= (1 << WINDOW) - 1;
            if suits
                && single != 0
                && let Some((back, both)) =
                    self.partner(&items[..len], &items[next].inst, single, &mut operands, target)
            {
                (items[len - 1 - back].inst, operands[(len - 1 - back) % WINDOW]) = (both, None);
                single &= !(1 << back);
                continue;
            }
            if len != next {
                items[len] = items[next];
            }
            operands[len % WINDOW] = None;
            (len, single) = (len + 1, single << 1 | u32::from(suits));
        }
        len
    }

    /// How many items it passes on its way up, and the pair. `operands` remembers those of the last items.
    fn partner(
        self,
        items: &[Item],
        inst: &Inst,
        single: u32,
        operands: &mut [Option<Operands>; WINDOW],
        target: &Target,
    ) -> Option<(usize, Inst)> {
        let (own, join) = (
            Operands::of(inst),
            match self {
                Self::Dual => dual,
                Self::Packed => packed,
            },
        );
        for (back, (at, earlier)) in items.iter().enumerate().rev().take(single.ilog2() as usize + 1).enumerate() {
            let passed = operands[at % WINDOW].get_or_insert_with(|| Operands::of(&earlier.inst));
            let is_fence = earlier.note != Note::None
                || earlier.inst.op() == I::S_SWAPPC_B64
                || earlier.inst.row.format.is_scalar_alu()
                    && (passed.writes[0].is_empty() || passed.changes_lanes(&earlier.inst));
            if is_fence
                || passed.writes.iter().any(|&result| !result.is_empty() && (own.reads(result) || own.writes(result)))
            {
                break;
            }
            if single >> back & 1 == 1
                && let Some(both) = join(&earlier.inst, inst, target)
            {
                return Some((back, both));
            }
            if passed.reads(own.writes[0]) {
                break;
            }
        }
        None
    }
}

fn dual(x: &Inst, y: &Inst, target: &Target) -> Option<Inst> {
    if (x[Slot::DST].index() ^ y[Slot::DST].index()) & 1 == 0 {
        return None;
    }
    let either_way = |inst: &Inst| {
        let row = commuted(inst.op()).filter(|_| inst[Slot::SRC0].is_vector()).and_then(|op| target.row(op));
        let swapped = row.map(|row| {
            let mut swapped = *inst;
            swapped.row = row;
            swapped.operands.swap(Slot::SRC0.index(), Slot::SRC1.index());
            swapped
        });
        [*inst].into_iter().chain(swapped)
    };

    let pairs = either_way(y).filter_map(|y| Inst::pair(target, x, &y).or_else(|| Inst::pair(target, &y, x)));
    pairs.into_iter().find(|pair| pair.check_rules(target).is_ok() && pair.check(target).is_ok())
}

fn packed_op(inst: &Inst) -> Option<I> {
    match inst.op() {
        I::V_ADD_F32 | I::V_SUB_F32 => Some(I::V_PK_ADD_F32),
        I::V_MUL_F32 => Some(I::V_PK_MUL_F32),
        I::V_FMA_F32 | I::V_FMAC_F32 => Some(I::V_PK_FMA_F32),
        _ => None,
    }
}

/// Each source of a packed instruction is an aligned pair of registers, from which each half takes either.
fn packed(x: &Inst, y: &Inst, target: &Target) -> Option<Inst> {
    let [low, high] = if x[Slot::DST].index() < y[Slot::DST].index() { [x, y] } else { [y, x] };
    let (op, result) = (packed_op(x)?, low[Slot::DST]);
    if Some(op) != packed_op(y) || !result.index().is_multiple_of(2) || high[Slot::DST].index() != result.index() + 1 {
        return None;
    }
    let sources = |inst: &Inst| {
        let second = inst[Slot::SRC1];
        let second = if inst.op() == I::V_SUB_F32 {
            second.without(Operand::NEG).with(!second.flags() & Operand::NEG)
        } else {
            second
        };
        [inst[Slot::SRC0], second, inst[if inst.row.has(Flags::ACCUMULATES) { Slot::DST } else { Slot::SRC2 }]]
    };
    let ([a, b, c], lows) = (sources(high), sources(low));
    [[a, b, c], [b, a, c]].into_iter().find_map(|highs| {
        let mut both = instruction(target, op);
        both[Slot::DST] = result.sized(2);
        for (index, (low, high)) in lows.into_iter().zip(highs).enumerate().filter(|(_, (low, _))| !low.is_off()) {
            let is_register = !Run::of(low).is_empty();
            let (pair, [from_low, from_high]) = match is_register {
                _ if low.has(Operand::ABS) || high.has(Operand::ABS) => return None,
                true if low.code() / 2 == high.code() / 2 => {
                    (Operand::from_code(low.code() & !1).sized(2), [low, high].map(|source| source.code() % 2 == 1))
                }
                false if low.is_inline() && low.code() == high.code() => (low.without(Operand::NEG), [false; 2]),
                _ => return None,
            };
            both[Slot::source(index)] = pair.with(low.flags() & Operand::NEG);
            for (field, is_set) in
                [(Modifier::OpSel, from_low), (Modifier::OpSelHi, from_high), (Modifier::NegHi, high.has(Operand::NEG))]
            {
                both.set(field, both.get(field) & !(1 << index) | u32::from(is_set) << index);
            }
        }
        both.check(target).is_ok().then_some(both)
    })
}
