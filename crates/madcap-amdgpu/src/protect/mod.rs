//! Adds what the hardware does not do for itself: waits for memory, wait states, and cures for its faults.

mod clauses;
mod errata;
mod hints;
mod wait_states;
mod waits;

use std::ops::Range;

use madcap_amd_isa::{Feature, Generation, Op as I, Target};

use crate::Context;
use crate::code::{Accesses, Additions, Code, Item, Note};

/// What is known at one point of the code about the instructions that may have run before it.
trait Watcher: Clone {
    /// Adds what must come before an item, and then takes note of it. `passed` is the code since ways last met.
    fn step(&mut self, passed: &[Item], item: &Item, target: &Target, out: &mut Additions);

    /// Adds what another way to this point brings, and says whether that is more.
    fn merge(&mut self, other: &Self) -> bool;
}

pub fn protect(code: &mut Code, cx: &Context<'_>) {
    let (items, target) = (&mut code.items, cx.target);
    watch(items, target, waits::InFlight::on_entry(cx.is_kernel()));
    items.retain(|item| !matches!(item.note, Note::Drain(_)));
    if crate::abi::replays_accesses(target) {
        watch(items, target, clauses::Clause::default());
    }
    if target.generation < Generation::Gfx10 {
        watch(items, target, wait_states::Recent::default());
    } else {
        watch(items, target, errata::Exposure::on_entry(cx.is_kernel()));
        if target.generation >= Generation::Gfx11 || target.has(Feature::Gfx103) {
            hints::add_hints(items, target);
        }
    }
}

/// A stretch of the code that is entered only at its start.
struct Passage<W> {
    span: Range<usize>,
    on_entry: Option<W>,
    is_stale: bool,
    additions: Additions,
}

fn falls_through(item: &Item) -> bool {
    !matches!(item.inst.op(), I::S_BRANCH | I::S_ENDPGM | I::S_SETPC_B64)
}

/// Also gives the passage at each label.
fn passages<W>(items: &[Item]) -> (Vec<Passage<W>>, Vec<u32>) {
    let (mut passages, mut labelled, mut start) = (Vec::new(), Vec::new(), 0);
    let passage = |span| Passage { span, on_entry: None, is_stale: false, additions: Additions::default() };
    for (position, item) in items.iter().enumerate() {
        let end = match item.note {
            Note::Label(label) => {
                labelled.resize(label as usize + 1, passages.len() as u32 + 1);
                position
            }
            // What follows a loop need not be looked at again with it.
            Note::Branch(label) if (label as usize) < labelled.len() => position + 1,
            _ if !falls_through(item) => position + 1,
            _ => continue,
        };
        passages.push(passage(std::mem::replace(&mut start, position + 1)..end));
    }
    passages.push(passage(start..items.len()));
    (passages, labelled)
}

impl<W: Watcher> Passage<W> {
    fn reach(&mut self, watcher: &W) {
        self.is_stale |= match &mut self.on_entry {
            Some(known) => known.merge(watcher),
            unknown => (*unknown = Some(watcher.clone()), true).1,
        };
    }
}

/// A forward data-flow analysis, in which a passage is gone through again each time that more is found to reach it.
fn watch<W: Watcher>(items: &mut Vec<Item>, target: &Target, on_entry: W) {
    let (mut passages, labelled) = passages(items);
    passages[0].reach(&on_entry);
    while passages.iter().any(|passage| passage.is_stale) {
        for index in 0..passages.len() {
            let Passage { span, on_entry, is_stale, additions } = &mut passages[index];
            let Some(mut watcher) = std::mem::take(is_stale).then(|| on_entry.clone()).flatten() else { continue };
            let (start, code, mut out) = (span.start, &items[span.clone()], std::mem::take(additions));
            out.list.clear();
            for (passed, item) in code.iter().enumerate() {
                out.position = start + passed;
                watcher.step(&code[..passed], item, target, &mut out);
                if let Note::Branch(label) = item.note {
                    passages[labelled[label as usize] as usize].reach(&watcher);
                }
            }
            passages[index].additions = out;
            if let Some(next) = passages.get_mut(index + 1).filter(|_| code.last().is_none_or(falls_through)) {
                next.reach(&watcher);
            }
        }
    }
    // Code that nothing reaches goes with the other items that are not instructions.
    for passage in passages.iter().filter(|passage| passage.on_entry.is_none()) {
        items[passage.span.clone()].iter_mut().for_each(|item| item.note = Note::Drain(Accesses::empty()));
    }
    Additions::apply(passages.iter().flat_map(|passage| &passage.additions.list), items);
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
