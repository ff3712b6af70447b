//! Where one block computes `base + 1`, `base + 2` and so on, and another adds the same `x` to each, the second takes its
//! sums from `x + base`. One register then lives between the two blocks instead of many, for one more instruction.

use madcap_ir::*;
use rustc_hash::FxHashMap;

use crate::Editor;

const FEWEST_SUMS: u32 = 3;

/// `x op (base op constant)`.
struct Sum {
    shared: (Op, [Value; 2]),
    constant: u64,
    flags: Flags,
}

fn sum_in(e: &Editor<'_>, value: Value, block: Block) -> Option<Sum> {
    let Inst { op: op @ (Op::Add | Op::Or), ty: Type::I32, flags, args: [a, b, _], .. } = e[value] else { return None };
    [(a, b), (b, a)].into_iter().find_map(|(x, earlier)| {
        let is_disjoint = e[earlier].flags.contains(Flags::DISJOINT);
        let (base, constant) = e.with_constant(earlier, if is_disjoint { Op::Or } else { op })?;
        let kept = if is_disjoint { Flags::DISJOINT | Flags::NUW } else { e[earlier].flags & Flags::NUW };
        (e.home(earlier) != block && e.bits_of(x).is_none()).then_some(Sum {
            shared: (op, [x, base]),
            constant,
            flags: flags & kept,
        })
    })
}

pub fn share_bases(e: &mut Editor<'_>) {
    let (mut sums, mut counts) = (FxHashMap::default(), FxHashMap::default());
    for &block in &e.dominators.preorder()[1..] {
        for (value, sum) in e.f[block].insts.iter().filter_map(|&value| Some((value, sum_in(e, value, block)?))) {
            *counts.entry(sum.shared).or_insert(0) += 1;
            sums.insert(value, sum.shared);
        }
    }
    sums.retain(|_, shared| counts[shared] >= FEWEST_SUMS);
    if sums.is_empty() {
        return;
    }
    e.sweep(|e, value| {
        let Sum { shared: (op, operands), constant, flags } =
            sum_in(e, value, e.block()).filter(|_| sums.contains_key(&value))?;
        let (shared, constant) = (e.emit(op, Type::I32, &operands), e.constant(Type::I32, constant));
        Some(e.flagged(op, Type::I32, flags, &[shared, constant]))
    });
}
