//! Adds what the hardware does not do for itself: waits for memory, wait states, and cures for its faults.

mod clauses;
mod errata;
mod hints;
mod wait_states;
mod waits;

use madcap_amd_isa::{Feature, Generation, Op as I, Setting, Target};

use crate::code::{Code, CodeBlock, Item, Note};

/// What is known at one point of the code about the instructions that may have run before it.
trait Watcher: Clone {
    /// Appends what must come before an item, and then takes note of the item.
    fn step(&mut self, item: &Item, target: &Target, out: &mut Vec<Item>);

    /// Adds what another way to this point brings, and says whether that is more.
    fn merge(&mut self, other: &Self) -> bool;
}

pub fn protect(code: &mut Code, target: &Target) {
    let is_kernel = code.kernel.is_some();
    watch(&mut code.blocks, target, waits::InFlight::on_entry(is_kernel));
    if matches!(target.xnack, Setting::Any | Setting::On) {
        watch(&mut code.blocks, target, clauses::Clause::default());
    }
    if target.generation < Generation::Gfx10 {
        watch(&mut code.blocks, target, wait_states::Recent::default());
    } else {
        watch(&mut code.blocks, target, errata::Exposure::on_entry(is_kernel));
        if target.generation >= Generation::Gfx11 || target.has(Feature::Gfx103) {
            code.blocks.iter_mut().for_each(|block| hints::add_hints(&mut block.items, target));
        }
    }
}

/// A forward data-flow analysis, in which a block is rewritten each time that more is found to reach it.
fn watch<W: Watcher>(blocks: &mut [CodeBlock], target: &Target, on_entry: W) {
    let (mut entries, mut is_stale) = (vec![None::<W>; blocks.len() + 1], vec![false; blocks.len() + 1]);
    let mut rewritten = vec![Vec::new(); blocks.len()];
    (entries[0], is_stale[0]) = (Some(on_entry), true);
    while is_stale[..blocks.len()].contains(&true) {
        for (index, (block, out)) in blocks.iter().zip(&mut rewritten).enumerate() {
            let Some(mut watcher) = std::mem::take(&mut is_stale[index]).then(|| entries[index].clone()).flatten()
            else {
                continue;
            };
            let mut reach = |next: usize, watcher: &W| {
                is_stale[next] |= match &mut entries[next] {
                    Some(known) => known.merge(watcher),
                    unknown => (*unknown = Some(watcher.clone()), true).1,
                }
            };
            out.clear();
            out.reserve(block.items.len() + block.items.len() / 4);
            for item in &block.items {
                watcher.step(item, target, out);
                out.extend((!matches!(item.note, Note::Drain(_))).then_some(item));
                if let Note::Branch(to) = item.note {
                    reach(to as usize, &watcher);
                }
            }
            if !block
                .items
                .last()
                .is_some_and(|last| matches!(last.inst.op(), I::S_BRANCH | I::S_ENDPGM | I::S_SETPC_B64))
            {
                reach(index + 1, &watcher);
            }
        }
    }
    blocks.iter_mut().zip(rewritten).for_each(|(block, items)| block.items = items);
}

/// Says whether any was new.
fn unite<T: Copy + PartialEq>(known: &mut Vec<T>, more: &[T]) -> bool {
    let before = known.len();
    more.iter().for_each(|new| known.extend((!known.contains(new)).then_some(new)));
    known.len() > before
}

/// An instruction whose only operand is a number.
fn control(target: &Target, op: I, immediate: u32) -> Item {
    let mut inst = crate::finish::instruction(target, op);
    inst.immediate = immediate as i32;
    if let [register, _] = inst.row.operands() {
        inst[register.slot] = madcap_amd_isa::Operand::NULL;
    }
    inst.into()
}

/// Whether code that this function cannot see runs next.
fn leaves(item: &Item) -> bool {
    matches!(item.inst.op(), I::S_SWAPPC_B64 | I::S_SETPC_B64) || matches!(item.note, Note::Assembly(_))
}
