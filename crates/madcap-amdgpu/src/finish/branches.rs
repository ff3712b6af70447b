//! Removes the branches that only reach the next instruction, or that skip less than they cost.

use madcap_amd_isa::{Format, Modifier, Op as I, Operand, Slot, Target};

use super::instruction;
use crate::code::{Additions, Item, Note};

/// So many instructions run with no lanes in about the time that a branch takes.
const LONGEST_UNSKIPPED: usize = 12;

pub fn inverted(op: I) -> Option<I> {
    const PAIRS: [[I; 2]; 2] = [[I::S_CBRANCH_SCC0, I::S_CBRANCH_SCC1], [I::S_CBRANCH_EXECZ, I::S_CBRANCH_EXECNZ]];
    PAIRS.into_iter().find_map(|[a, b]| if op == a { Some(b) } else { (op == b).then_some(a) })
}

/// Vector instructions do nothing without lanes. Scalar ones may act on what another has left undefined.
fn is_harmless_without_lanes(item: &Item) -> bool {
    let (format, result) = (item.inst.row.format, item.inst[Slot::DST]);
    let is_plain_scalar =
        format.is_scalar_alu() && format != Format::Sopp && !result.is_off() && item.inst.op() != I::S_SWAPPC_B64;
    let acts_once = format == Format::Smem
        || item.inst.is_set(Modifier::Gds)
        || matches!(item.inst.op(), I::DS_APPEND | I::DS_CONSUME | I::S_SENDMSG_RTN_B32 | I::S_SENDMSG_RTN_B64);
    let wakes_lanes = result.is(Operand::EXEC) && item.inst[Slot::SRC0].is_constant();
    let writes_stack_pointer = result.is(Operand::sgpr(crate::abi::STACK_POINTER as u8));
    item.note == Note::None
        && !acts_once
        && !wakes_lanes
        && !writes_stack_pointer
        && (is_plain_scalar || !format.is_scalar_alu())
}

/// Takes the position at which each block ends. Labels then stand for the blocks that are branched to.
pub fn tidy(items: &mut Vec<Item>, ends: &[usize], target: &Target) {
    let starts = || [&0].into_iter().chain(ends);
    let mut rest = &mut items[..];
    let mut blocks: Vec<_> =
        starts().zip(ends).map(|(start, end)| rest.split_off_mut(..end - start).unwrap_or_default()).collect();
    shorten_forward_branches(&mut blocks, target);
    close_loops(&mut blocks, target);
    let (is_target, lengths) =
        (targets(&blocks), blocks.iter().map(|block| block.len()).chain([0]).collect::<Vec<_>>());
    let mut labels = Additions::default();
    for (index, (&start, len)) in starts().zip(lengths).enumerate() {
        if is_target[index] {
            labels.push(Item { note: Note::Label(index as u32), ..instruction(target, I::S_NOP).into() });
        }
        if len > 0 && start != labels.position {
            items.copy_within(start..start + len, labels.position);
        }
        labels.position += len;
    }
    items.truncate(labels.position);
    Additions::apply(labels.list.iter(), items);
}

/// By block, and then for the end of the code.
fn targets(blocks: &[&mut [Item]]) -> Vec<bool> {
    let mut is_target = vec![false; blocks.len() + 1];
    // Only the last two items of a block can be branches.
    for item in blocks.iter().flat_map(|block| block.iter().rev().take(2)) {
        if let Note::Branch(to) = item.note {
            is_target[to as usize] = true;
        }
    }
    is_target
}

/// A branch over a jump becomes the opposite branch to where the jump goes.
fn close_loops(blocks: &mut [&mut [Item]], target: &Target) {
    let is_target = targets(blocks);
    let filled: Vec<_> = (0..blocks.len()).filter(|&index| !blocks[index].is_empty()).collect();
    for &[first, second, third] in filled.array_windows() {
        if let (Some(&branch), &[jump]) = (blocks[first].last(), &blocks[second][..])
            && (branch.note, jump.inst.op()) == (Note::Branch(third as u32), I::S_BRANCH)
            && !is_target[first + 1..=second].contains(&true)
            && let Some(op) = inverted(branch.inst.op())
        {
            blocks[first]
                .last_mut()
                .into_iter()
                .for_each(|last| *last = Item { inst: instruction(target, op), ..jump });
            blocks[second] = &mut [];
        }
    }
}

fn shorten_forward_branches(blocks: &mut [&mut [Item]], target: &Target) {
    // By block: where the wave goes on from there, past blocks that do nothing. It is known for those further down.
    let mut landings: Vec<u32> = (0..=blocks.len() as u32).collect();
    let mut next_filled = landings.clone();
    for index in (0..blocks.len()).rev() {
        let (items, later) = blocks[index..].split_first_mut().unwrap_or_else(|| unreachable!());
        let next = landings[index + 1];
        for item in items.iter_mut().rev().take(2) {
            if let Note::Branch(to) = &mut item.note {
                *to = landings[*to as usize];
            }
        }
        while items.last().is_some_and(|last| last.note == Note::Branch(next)) {
            items.split_off_last_mut();
        }
        if let [.., first, second] = &mut items[..]
            && (first.note, second.inst.op()) == (Note::Branch(next), I::S_BRANCH)
            && let Some(op) = inverted(first.inst.op())
        {
            (first.inst, first.note) = (instruction(target, op), second.note);
            items.split_off_last_mut();
        }
        if let Some(&Item { inst, note: Note::Branch(to), .. }) = items.last()
            && inst.op() == I::S_CBRANCH_EXECZ
            && to as usize > index
        {
            let filled = std::iter::successors(Some(next_filled[index + 1]), |&block| {
                next_filled.get(block as usize + 1).copied()
            });
            let mut skipped =
                filled.take_while(|&block| block < to).flat_map(|block| later[block as usize - index - 1].iter());
            if skipped.by_ref().take(LONGEST_UNSKIPPED).all(is_harmless_without_lanes) && skipped.next().is_none() {
                items.split_off_last_mut();
            }
        }
        match items[..] {
            [] => (landings[index], next_filled[index]) = (next, next_filled[index + 1]),
            [Item { inst, note: Note::Branch(to), .. }] if inst.op() == I::S_BRANCH && to as usize > index => {
                landings[index] = to
            }
            _ => {}
        }
    }
}
