//! Hints that let RDNA run other waves instead of stalling. The results are the same without them.

use madcap_amd_isa::{Format, Generation, Op as I, Target, symbolic};

use super::control;
use crate::code::{Item, Note};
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
    let (mut out, mut results, mut open_delay) =
        (Vec::with_capacity(items.len() * 5 / 4), [Run::default(); DEEPEST_DELAY], None);
    for run in items
        .chunk_by(|a, b| is_load(a) && is_load(b) && a.inst.row.format == b.inst.row.format)
        .flat_map(|run| run.chunks(LONGEST_CLAUSE))
    {
        match run {
            [item] if item.inst.row.format.is_vector_alu() && target.generation >= Generation::Gfx11 => {
                let operands = Operands::of(&item.inst);
                if let Some(back) = results.iter().position(|&result| operands.reads(result)) {
                    match open_delay.take().filter(|&at| out.len() - at <= FURTHEST_SKIP + 1) {
                        Some(at) => {
                            let distance = (out.len() - at - 1) as u32;
                            let delay: &mut Item = &mut out[at];
                            delay.inst.immediate =
                                second.set(skip.set(delay.inst.immediate as u32, distance), back as u32 + 1) as i32;
                        }
                        None => {
                            open_delay = Some(out.len());
                            out.push(control(target, I::S_DELAY_ALU, back as u32 + 1));
                        }
                    }
                    results[back..].fill(Run::default());
                }
                results.rotate_right(1);
                results[0] = operands.writes[0];
            }
            [item] => open_delay = open_delay.filter(|_| item.note == Note::None),
            _ => out.push(control(target, I::S_CLAUSE, run.len() as u32 - 1)),
        }
        out.extend(run);
    }
    *items = out;
}
