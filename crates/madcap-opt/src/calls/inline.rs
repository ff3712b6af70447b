//! Replaces calls by copies of their callees, which have been simplified and have had their own calls inlined.
//!
//! A call is dear on a GPU: it fixes registers, needs a stack and hides address spaces. So all but large functions are
//! inlined, and those too where that leaves no other use of them.

use madcap_ir::*;

use super::transplant::transplant;
use super::{Body, CallGraph, is_discardable};
use crate::{Editor, Values};

const LARGEST: usize = 500;
/// For a call that is passed a stack slot, which could then be kept in registers.
const LARGEST_WITH_SLOT: usize = 1300;
const LARGEST_CALLED_ONCE: usize = 30_000;

/// Gives whether it inlined anything.
pub fn inline_calls(e: &mut Editor<'_>, graph: &CallGraph) -> bool {
    let (mut slots, mut changed) = (Vec::new(), false);
    for mut block in e.dominators.preorder().to_vec() {
        if !e.f[block].insts.iter().any(|&value| callee_of(e, graph, value).is_some()) {
            continue;
        }
        for value in std::mem::take(&mut e.f[block].insts) {
            match callee_of(e, graph, value) {
                Some(callee) => {
                    graph.allowance.set(graph.allowance.get() - callee.size);
                    (block, changed) = (inline(e, block, value, &callee.f, &mut slots), true);
                }
                None => e.f[block].insts.push(value),
            }
        }
    }
    if changed {
        e.f[Block::ENTRY].insts.splice(0..0, slots);
        e.control_flow_changed();
        e.apply_replacements();
    }
    changed
}

/// The body to put in the place of an instruction, if it is a call that is to be inlined.
#[inline]
fn callee_of<'g>(e: &Editor<'_>, graph: &'g CallGraph, value: Value) -> Option<&'g Body> {
    let Op::Call(call) = e[value].op else { return None };
    let args = e.f.args(value);
    let Op::Symbol(named) = e[args[0]].op else { return None };
    let (symbol, 0) = e.module.resolve(named) else { return None };
    let body = graph.bodies[symbol.index()].as_ref().filter(|body| body.is_ready)?;
    let (callee, caller) = (e.module.prototype(symbol)?, e.module.prototype(e.f.symbol)?);
    let (made, declared) = (&e.module.calls[call], &callee.signature);
    let shape = |param: &Param| (param.ty, param.by_value());
    let agrees = !declared.variadic
        && !made.variadic
        && declared.convention == Convention::Device
        && made.result.ty == declared.result.ty
        && made.params.iter().map(shape).eq(declared.params.iter().map(shape));
    let traits = callee.attributes.traits;
    if !agrees || body.size > graph.allowance.get() {
        return None;
    } else if traits.contains(FunctionTraits::ALWAYS_INLINE) {
        return Some(body);
    }
    let is_barred = traits.intersects(FunctionTraits::NO_INLINE | FunctionTraits::OPT_NONE)
        || caller.attributes.traits.contains(FunctionTraits::OPT_NONE)
        || [named, symbol].iter().any(|&symbol| e.module.symbols[symbol].linkage == Linkage::Weak)
        || !shares_float_mode(&caller.attributes, &callee.attributes);
    let passes_slot = || args[1..].iter().any(|&arg| matches!(e[e.object_of(arg)].op, Op::Alloca(..)));
    let largest = match () {
        _ if graph.mentions[symbol.index()] == 1 && is_discardable(&e.module.symbols[symbol]) => LARGEST_CALLED_ONCE,
        _ if passes_slot() => LARGEST_WITH_SLOT,
        _ => LARGEST,
    };
    (!is_barred && body.size <= largest).then_some(body)
}

/// Whether the callee treats denormals as the caller does, or is content with any way.
fn shares_float_mode(caller: &Attributes, callee: &Attributes) -> bool {
    [&["denormal-fp-math-f32", "denormal-fp-math"][..], &["denormal-fp-math"]].into_iter().all(|keys| {
        let [outer, inner] = [caller, callee].map(|attributes| {
            let mode = keys.iter().find_map(|key| attributes.get(key));
            mode.and_then(|mode| mode.split(',').next()).unwrap_or("ieee")
        });
        inner == outer || inner == "dynamic"
    })
}

/// `block` holds what comes before the call, and has the outgoing edges. Gives the block for what comes after.
fn inline(e: &mut Editor<'_>, block: Block, call: Value, callee: &Function, slots: &mut Vec<Value>) -> Block {
    e.origin = e.f.origin_of(call);
    let (first_slot, first_block) = (slots.len(), e.f.blocks.len());
    let params = e.module.prototype(callee.symbol).map_or(&[][..], |prototype| &prototype.signature.params);
    let mut args = Values::from(&e.f.args(call)[1..]);
    let mut copies = Vec::new();
    for (arg, param) in args.iter_mut().zip(params) {
        if let Some(object) = param.by_value() {
            *arg = copy_by_value(e, *arg, param, object, slots, &mut copies);
        }
    }
    transplant(callee, &mut e.f, &args, e.origin.line);
    e.cover_new_values();
    let new_blocks = (first_block..e.f.blocks.len()).map(|number| Block::from_u32(number as u32));
    let entry = Block::from_u32(first_block as u32);
    let mut insts = std::mem::take(&mut e.f[entry].insts);
    slots.extend(insts.extract_if(.., |value| matches!(e[*value].op, Op::Alloca(..))));
    e.f[entry].insts = insts;

    // Markers let the slots of different calls share their bytes.
    let starts = new_blocks.clone().flat_map(|block| &e.f[block].insts).filter(|&&v| e[v].op == Op::LifetimeStart);
    let marked: rustc_hash::FxHashSet<_> = starts.map(|&start| e.object_of(e[start].args[0])).collect();
    let unmarked: Values = slots[first_slot..].iter().copied().filter(|slot| !marked.contains(slot)).collect();
    let mark = |e: &mut Editor<'_>, block: Block, op: Op| {
        for &slot in &unmarked {
            let marker = e.make(op, Type::VOID, &[slot]);
            e.f[block].insts.push(marker);
        }
    };
    mark(e, block, Op::LifetimeStart);
    e.f[block].insts.extend(copies);

    let exits: Vec<_> = new_blocks.filter(|&block| e[e.f.terminator(block)].op == Op::Return).collect();
    let results: Values = exits.iter().map(|&exit| e[e.f.terminator(exit)].args[0]).collect();
    let (ty, mut result) = (e.ty(call), results.first().copied());
    let rest = if exits == [entry] {
        let mut insts = std::mem::take(&mut e.f[entry].insts);
        insts.pop();
        e.f[block].insts.extend(insts);
        block
    } else {
        let rest = e.f.add_block();
        e.f.move_successors(block, rest);
        for (from, to) in exits.iter().map(|&exit| (exit, rest)).chain([(block, entry)]) {
            if from != block {
                e.f[from].insts.pop();
            }
            e.end_with(from, Op::Jump, &[], &[to]);
            e.f[to].preds.push(from);
        }
        if ty != Type::VOID && exits.len() > 1 {
            result = Some(e.make(Op::Phi, ty, &results));
            e.f[rest].insts.extend(result);
        }
        rest
    };
    mark(e, rest, Op::LifetimeEnd);
    if ty != Type::VOID {
        let result = result.unwrap_or_else(|| e.undef(ty));
        e.replace(call, result);
    }
    rest
}

/// The callee's own copy of an object, with the instructions that fill it added to `code`.
fn copy_by_value(
    e: &mut Editor<'_>,
    source: Value,
    param: &Param,
    object: Type,
    slots: &mut Vec<Value>,
    code: &mut Vec<Value>,
) -> Value {
    let (size, natural) = (e.types().size(object), Align::of(e.types().align(object)));
    let (align, stack) = (param.align.unwrap_or(natural), Type::pointer(e.types().layout.stack_space));
    let slot = *slots.push_mut(e.make(Op::Alloca(size as u32, align.max(natural)), stack, &[]));
    let length = e.constant(Type::I32, size);
    let transfer = Transfer { to: align.max(natural), from: param.align.unwrap_or_default(), volatile: false };
    code.push(e.make(Op::MemCopy(transfer), Type::VOID, &[slot, source, length]));
    if param.ty == stack { slot } else { *code.push_mut(e.make(Op::SpaceCast, param.ty, &[slot])) }
}
