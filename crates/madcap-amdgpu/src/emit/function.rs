//! Instructions, labels and source lines.

use madcap_amd_isa::{Op as I, Target};
use madcap_ir::LineId;

use super::*;
use crate::abi;
use crate::allocate::TEMPORARIES;
use crate::code::{Inputs, Item, KernelSetup, Note};
use crate::finish::inverted;

/// In bytes, with some to spare for the padding that the assembler may add.
const BRANCH_REACH: usize = 120_000;
const FAR_BRANCH_BYTES: usize = 32;
const LONGEST_INSTRUCTION: usize = 20;

/// No fewer bytes than an item takes.
fn size_bound(item: &Item, code: &Code, target: &Target) -> usize {
    match item.note {
        Note::Branch(_) => FAR_BRANCH_BYTES,
        Note::Label(_) => 0,
        Note::Assembly(index) => LONGEST_INSTRUCTION * code.assembly[index as usize].lines().count(),
        _ => item.inst.size(target),
    }
}

/// The positions of the branches that may not reach their labels, in order.
fn far_branches(code: &Code, target: &Target) -> Vec<usize> {
    if code.assembly.is_empty() && code.items.len() * FAR_BRANCH_BYTES <= BRANCH_REACH {
        return Vec::new();
    }
    let (mut labels, mut branches, mut offset) = (Vec::new(), Vec::new(), 0);
    for (position, item) in code.items.iter().enumerate() {
        offset += size_bound(item, code, target);
        match item.note {
            Note::Label(label) => labels.resize(label as usize + 1, offset),
            Note::Branch(label) => branches.push((position, offset, label as usize)),
            _ => {}
        }
    }
    branches
        .into_iter()
        .filter(|&(_, offset, label)| offset.abs_diff(labels[label]) > BRANCH_REACH)
        .map(|(position, ..)| position)
        .collect()
}

impl Listing<'_> {
    pub fn add(&mut self, mut code: Code) {
        let (number, name) = (code.symbol.as_u32(), self.declare(code.symbol));
        put_line!(
            self.text,
            "\t.p2align {}\n\t.type {name},@function\n{name}:",
            if code.kernel.is_some() { 8 } else { 2 }
        );
        if let Some(setup) = code.kernel.as_ref().filter(|setup| setup.preloaded_dwords > 0) {
            self.write_preload_fallback(setup, number);
        }
        self.write_items(&mut code);
        put_line!(self.text, ".Lend{number}:\n\t.size {name}, .Lend{number}-{name}\n");
        code.items = Vec::new();
        let symbol = code.symbol;
        self.functions[symbol] = Some(code);
    }

    fn write_items(&mut self, code: &mut Code) {
        let (target, number) = (self.program.target, code.symbol.as_u32());
        let far_branches = far_branches(code, target);
        if !far_branches.is_empty() {
            code.usage.sgprs = code.usage.sgprs.max(TEMPORARIES.end.into());
        }
        let (mut line, mut since_getpc) = (LineId::default(), 0);
        for (position, item) in code.items.iter().enumerate() {
            if item.line != LineId::default() && std::mem::replace(&mut line, item.line) != item.line {
                self.place_encoded();
                let place = self.program.module.lines[line];
                put_line!(self.text, "\t.loc {} {} {}", place.file + 1, place.line, place.column);
            }
            if let (Note::None, Some(encoded)) = (item.note, &mut self.encoded) {
                let start = encoded.len();
                item.inst.encode(target, encoded);
                since_getpc = if item.inst.op() == I::S_GETPC_B64 { 0 } else { since_getpc + encoded.len() - start };
                continue;
            }
            self.place_encoded();
            let expression = match item.note {
                Note::Assembly(text) => {
                    put_line!(self.text, "\t;;#ASMSTART\n\t{}\n\t;;#ASMEND", code.assembly[text as usize]);
                    continue;
                }
                Note::Label(label) => {
                    put_line!(self.text, ".LBB{number}_{label}:");
                    continue;
                }
                Note::Branch(to) if far_branches.binary_search(&position).is_ok() => {
                    self.write_far_branch(item.inst.op(), &format!(".LBB{number}_{to}"));
                    continue;
                }
                Note::Branch(to) => Some(format!(".LBB{number}_{to}")),
                Note::Distance { symbol, through_table, high } => {
                    let (kind, half) =
                        (if through_table { "gotpcrel32" } else { "rel32" }, if high { "hi" } else { "lo" });
                    Some(format!("{}@{kind}@{half}+{}", self.name(symbol), since_getpc + 4))
                }
                _ => None,
            };
            since_getpc = if item.inst.op() == I::S_GETPC_B64 { 0 } else { since_getpc + item.inst.size(target) };
            self.text.push('\t');
            item.inst.print_with(target, expression.as_deref(), &mut self.text);
            self.text.push('\n');
        }
        self.place_encoded();
    }

    /// Firmware that preloads arguments skips the first 256 bytes. For other firmware, those load them.
    fn write_preload_fallback(&mut self, setup: &KernelSetup, number: u32) {
        let registers = abi::kernel_registers(self.program.target, &mut setup.clone());
        let base = registers
            .inputs
            .iter()
            .find(|(input, ..)| *input == Inputs::KERNARG_POINTER)
            .map_or(0, |&(_, first, _)| first);
        let mut done = 0;
        while done < setup.preloaded_dwords {
            let first = u32::from(registers.preloaded) + done;
            let len = (1 << (setup.preloaded_dwords - done).ilog2()).min(if first.is_multiple_of(4) {
                8
            } else {
                2 - first % 2
            });
            let (suffix, last) = (if len > 1 { format!("x{len}") } else { String::new() }, first + len - 1);
            put_line!(self.text, "\ts_load_dword{suffix} s[{first}:{last}], s[{base}:{}], {:#x}", base + 1, 4 * done);
            done += len;
        }
        put_line!(
            self.text,
            "\ts_waitcnt lgkmcnt(0)\n\ts_branch .Lpreloaded{number}\n\t.p2align 8\n.Lpreloaded{number}:"
        );
    }

    pub(super) fn place_encoded(&mut self) {
        if let Some(end) = self.encoded.as_ref().map(Vec::len).filter(|&end| end > self.placed) {
            put_line!(self.text, ".encoded {},{end}", std::mem::replace(&mut self.placed, end));
        }
    }

    fn write_far_branch(&mut self, op: I, label: &str) {
        let (here, low, high) = (format!(".Lfar{}", self.text.len()), TEMPORARIES.start, TEMPORARIES.start + 1);
        if let Some(opposite) = inverted(op) {
            put_line!(self.text, "\t{} {here}_end", opposite.name());
        }
        put_line!(self.text, "\ts_getpc_b64 s[{low}:{high}]\n{here}:");
        put_line!(
            self.text,
            "\ts_add_u32 s{low}, s{low}, ({label}-{here})&4294967295\n\ts_addc_u32 s{high}, s{high}, ({label}-{here})>>32"
        );
        put_line!(self.text, "\ts_setpc_b64 s[{low}:{high}]\n{here}_end:");
    }
}
