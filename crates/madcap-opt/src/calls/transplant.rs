//! Copies a body into another function.

use madcap_ir::*;

use crate::Values;

/// Adds the blocks of `from` to `to`, with `args` for its parameters. The first new block is the entry. An instruction
/// without a source line gets `line`.
pub fn transplant(from: &Function, to: &mut Function, args: &[Value], line: LineId) {
    let mut values = vec![Value::NONE; from.value_count()];
    from.params.iter().zip(args).for_each(|(param, &arg)| values[param.index()] = arg);
    let live = || from.blocks.iter().filter(|(_, data)| !data.insts.is_empty());
    let mut blocks = vec![Block::ENTRY; from.blocks.len()];
    live().for_each(|(block, _)| blocks[block.index()] = to.add_block());
    for (block, data) in live() {
        let copy = |&value: &Value| {
            let (Inst { mut op, ty, flags, .. }, mut origin) = (from[value], from.origin_of(value));
            if let Op::Shuffle(_) = op {
                op = to.shuffle(from.shuffle_mask(value));
            }
            if origin.line == LineId::default() {
                origin.line = line;
            }
            values[value.index()] = to.create(op, ty, flags, from.args(value), origin);
            values[value.index()]
        };
        let insts = data.insts.iter().map(copy).collect();
        let [preds, succs] = [&data.preds, &data.succs].map(|list| list.iter().map(|b| blocks[b.index()]).collect());
        to[blocks[block.index()]] = BlockData { insts, preds, succs, unroll: data.unroll };
    }
    for value in from.placed() {
        for (position, &arg) in from.args(value).iter().enumerate() {
            if values[arg.index()] == Value::NONE {
                values[arg.index()] = to.leaf(from[arg].op, from[arg].ty);
            }
            to.args_mut(values[value.index()])[position] = values[arg.index()];
        }
    }
}

/// The same function, with nothing in its arena that is not in use.
pub fn compacted(f: &Function) -> Function {
    let mut copy = Function::new(f.symbol, f.origin, 2 * f.placed().count());
    let params: Values = f.params.iter().map(|&param| copy.leaf(f[param].op, f[param].ty)).collect();
    copy.params = params.to_vec();
    transplant(f, &mut copy, &params, LineId::default());
    copy
}
