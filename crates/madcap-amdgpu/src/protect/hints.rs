//! Hints that let RDNA run other waves instead of stalling. The results are the same without them.

use madcap_amd_isa::{Format, Generation, Op as I, Target, symbolic};

use super::control;
use crate::code::{Additions, Item, Note};
use crate::operands::{Operands, Run};

/// How many vector instructions back `s_delay_alu` can name, and how far ahead its second half can reach.
const DEEPEST_DELAY: usize = 4;
const FURTHEST_SKIP: usize = 5;
const LONGEST_CLAUSE: usize = 32;

pub fn add_hints(items: &mut Vec<Item>, target: &Target) {
    let [_, (skip, _), (second, _)] = symbolic::DELAYS;
    let is_load = |item: &Item| {
        matches!(item.inst.row.format, Format::Global | Format::Mubuf | Format::Scratch)
            && item.inst[madcap_amd_isa::Slot::DATA].is_off()
            && !item.inst[madcap_amd_isa::Slot::DST].is_off()
    };
    // The last delay, while it can take a second: its index among the additions.
    let (mut out, mut results, mut open_delay) = (Additions::default(), [Run::default(); DEEPEST_DELAY], None::<usize>);
    for run in items
        .chunk_by(|a, b| is_load(a) && is_load(b) && a.inst.row.format == b.inst.row.format)
        .flat_map(|run| run.chunks(LONGEST_CLAUSE))
    {
        match run {
            [item] if item.inst.row.format.is_vector_alu() && target.generation >= Generation::Gfx11 => {
                let operands = Operands::of(&item.inst);
                if let Some(back) = results.iter().position(|&result| operands.reads(result)) {
                    let distance_from = |at: usize| (at, out.position - out.list[at].0 + out.list.len() - at - 1);
                    match open_delay.take().map(distance_from).filter(|&(_, distance)| distance <= FURTHEST_SKIP) {
                        Some((at, distance)) => {
                            let delay = &mut out.list[at].1.inst;
                            delay.immediate =
                                second.set(skip.set(delay.immediate as u32, distance as u32), back as u32 + 1) as i32;
                        }
                        None => {
                            open_delay = Some(out.list.len());
                            out.push(control(target, I::S_DELAY_ALU, back as u32 + 1));
                        }
                    }
                    results[back..].fill(Run::default());
                }
                results = [operands.writes[0], results[0], results[1], results[2]];
            }
            [Item { note: Note::None, .. }] => {}
            [_] => (open_delay, results) = Default::default(),
            _ => out.push(control(target, I::S_CLAUSE, run.len() as u32 - 1)),
        }
        out.position += run.len();
    }
    Additions::apply(out.list.iter(), items);
}
