//! Calls, returns, and the addresses of symbols.

use madcap_amd_isa::{Operand, Slot};

use super::builder::run_of;
use super::entry::{ALL_ITEMS, ITEM_STARTS};
use super::integer::{BIT_OR, SHIFT_LEFT};
use super::*;
use crate::code::Note;

use crate::{abi, space};

impl Selector<'_> {
    /// Puts dwords in fixed registers, and gives the markers that keep them there for the instruction that follows.
    fn pass(&mut self, outgoing: &[(Bank, u16, Words)]) {
        let mut fixed = Vec::new();
        for (bank, number, words) in outgoing.iter().filter(|(.., words)| !words.is_empty()) {
            fixed.push((self.fixed(*bank, *number, words.len()), words.len()));
            self.assign_all(fixed[fixed.len() - 1].0, words);
            self.mark(Traits::BARRIER);
        }
        self.passed = fixed;
    }

    fn keep_passed(&mut self) {
        for (first, len) in std::mem::take(&mut self.passed) {
            self.marker(Slot::SRC0, first, len, Traits::BARRIER);
        }
    }

    pub(super) fn exit(&mut self) {
        if self.cx.is_kernel() {
            self.control(I::S_ENDPGM, 0);
            return self.mark(Traits::RETURN);
        }
        let outgoing = [
            (Bank::Vector, 0, std::mem::take(&mut self.result)),
            (Bank::Scalar, abi::RETURN_ADDRESS, self.return_address.clone()),
        ];
        self.pass(&outgoing);
        self.keep_passed();
        let mut instr = self.start(I::S_SETPC_B64);
        (instr.inst[Slot::SRC0], instr.traits) =
            (Operand::sgpr(abi::RETURN_ADDRESS as u8).sized(2), Traits::BARRIER | Traits::RETURN);
        self.push(instr);
    }

    pub(super) fn call(&mut self, value: Value, scalars: usize) -> Words {
        let (args, inputs) = (self.e.f.args(value), self.cx.program.callee_inputs);
        self.is_memory_dirty = true;
        match self.e[args[0]].op {
            Op::Symbol(callee) => self.out.callees.push(callee),
            _ => self.out.calls_indirectly = true,
        }
        let callee = self.words(args[0]);
        let callee = self.copy(&callee, Bank::Scalar);
        self.out.mir.group_mut(callee).is_temporary = true;
        let mut outgoing = vec![(Bank::Vector, 0, args[1 + scalars..].iter().map(|&dword| self.word(dword)).collect())];
        for (number, &dword) in abi::argument_sgprs(self.target).zip(&args[1..][..scalars]) {
            outgoing.push((Bank::Scalar, number as u16, self.words(dword)));
        }
        for (input, number, len) in abi::CALLEE_INPUTS.into_iter().filter(|(input, ..)| inputs.contains(*input)) {
            outgoing.push((Bank::Scalar, number, self.input(input).into_iter().take(len.into()).collect()));
        }
        if inputs.intersects(ALL_ITEMS) {
            outgoing.push((Bank::Vector, abi::ARGUMENT_VGPRS as u16, smallvec![self.packed_items()]));
        }
        self.pass(&outgoing);
        let start = self.out.mir.instrs.len();
        self.keep_passed();
        let mut instr = self.start(I::S_SWAPPC_B64);
        (instr.inst[Slot::DST], instr.traits) =
            (Operand::sgpr(abi::RETURN_ADDRESS as u8).sized(2), Traits::BARRIER | Traits::CALL);
        self.bind(&mut instr, Slot::SRC0, callee, 2);
        self.push(instr);

        self.made.forget_copies();
        let len = self.dwords(self.e.ty(value));
        let results = (len > 0).then(|| self.fixed(Bank::Vector, 0, len));
        results.into_iter().for_each(|first| self.marker(Slot::DST, first, len, Traits::BARRIER));
        self.glue_since(start);
        let copies = results.into_iter().flat_map(|first| run_of(first, len));
        let words = copies.map(|word| Word::Reg(self.copy(&[word], Bank::Vector))).collect();
        self.drain(crate::code::Accesses::empty());
        words
    }

    fn packed_items(&mut self) -> Word {
        if let Some(packed) = self.inputs.get(&ALL_ITEMS.bits()) {
            return packed[0];
        }
        abi::ITEMS.into_iter().zip(ITEM_STARTS).fold(Word::Const(0), |packed, (item, start)| {
            let id = self.input(item)[0];
            let placed = self.dword(SHIFT_LEFT, id, Word::Const(start));
            self.dword(BIT_OR, packed, placed)
        })
    }

    /// A symbol that the loader may bind elsewhere is reached through the global offset table.
    pub(super) fn symbol_address(&mut self, symbol: Symbol) -> Words {
        if let Some(earlier) = self.made.symbols.get(&symbol) {
            return earlier.clone();
        }
        let data = &self.e.module.symbols[symbol];
        if !matches!(data.space, space::FLAT | space::GLOBAL | space::CONSTANT) {
            return self.unsupported(Type::I64, format_args!("a variable in address space {}", data.space));
        }
        let through_table = data.linkage != Linkage::Internal && data.visibility == Visibility::Default;
        let (start, address) = (self.out.mir.instrs.len(), self.fresh(Bank::Scalar, 2));
        let mut instr = self.start(I::S_GETPC_B64);
        self.bind(&mut instr, Slot::DST, address, 2);
        self.push(instr);
        // gfx12 does not extend the sign of the 48-bit address.
        let extension = (self.target.generation == madcap_amd_isa::Generation::Gfx12).then_some((I::S_SEXT_I32_I16, 1));
        for (op, half) in extension.into_iter().chain([(I::S_ADD_U32, 0), (I::S_ADDC_U32, 1)]) {
            let mut instr = self.start(op);
            self.bind(&mut instr, Slot::DST, address + half, 1);
            self.bind(&mut instr, Slot::SRC0, address + half, 1);
            if op != I::S_SEXT_I32_I16 {
                (instr.inst[Slot::SRC1], instr.note) =
                    (Operand::LITERAL, Note::Distance { symbol, through_table, high: half == 1 });
            }
            self.push(instr);
        }
        self.glue_since(start);
        let words = if through_table { self.scalar_load(&run_of(address, 2), 0, 2) } else { run_of(address, 2) };
        self.made.symbols.insert(symbol, words.clone());
        words
    }
}
