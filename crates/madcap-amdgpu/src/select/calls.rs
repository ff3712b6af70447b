//! What a function starts with and ends with, its stack frame, calls, and inline assembly.

use madcap_amd_isa::{Feature, Operand, Slot};

use super::builder::run_of;
use super::integer::{BIT_AND, BIT_OR, SHIFT_LEFT, SHIFT_RIGHT};
use super::*;
use crate::code::Note;

use crate::intrinsics::{Intrinsic, Kind, Recipe};
use crate::ops::Special;
use crate::{abi, space};

const ALL_ITEMS: Inputs = Inputs::ITEM_X.union(Inputs::ITEM_Y).union(Inputs::ITEM_Z);

impl Selector<'_> {
    /// Ordinary registers with what some fixed ones hold when the function starts.
    fn receive(&mut self, incoming: &[(Bank, u16, usize)]) -> Vec<Words> {
        let fixed: Vec<_> = incoming.iter().map(|&(bank, number, len)| self.fixed(bank, number, len)).collect();
        for (&first, &(_, _, len)) in fixed.iter().zip(incoming) {
            self.marker(Slot::DST, first, len, Traits::BARRIER);
        }
        fixed
            .into_iter()
            .zip(incoming)
            .map(|(first, &(bank, _, len))| run_of(self.copy(&run_of(first, len), bank), len))
            .collect()
    }

    pub(super) fn entry(&mut self) {
        let (e, mut inputs, mut argument_count, mut has_frame) = (self.e, Inputs::empty(), 0, false);
        for value in e.f.placed() {
            has_frame |= matches!(e[value].op, Op::Alloca(..));
            self.out.has_dynamic_slots |= matches!(e[value].op, Op::DynamicAlloca(_));
            self.out.mir.has_calls |= self.out.has_dynamic_slots
                || matches!(self.cx.intrinsic(&e[value]), Some(Intrinsic::SaveStack | Intrinsic::RestoreStack));
            match Special::of(e[value].op) {
                Some(Special::Input(input)) => inputs |= input,
                Some(Special::Argument(index)) => argument_count = argument_count.max(index + 1),
                Some(Special::OutgoingArea(bytes)) => {
                    self.out.mir.outgoing_bytes = self.out.mir.outgoing_bytes.max(bytes)
                }
                Some(Special::ScalarArgument(number)) => drop(self.scalar_arguments.insert(number, Word::Undef)),
                Some(Special::Call(_)) => {
                    (self.out.mir.has_calls, inputs) = (true, inputs | self.cx.program.callee_inputs)
                }
                _ => {}
            }
        }
        if self.cx.is_kernel() {
            let may_reach_stack = (has_frame || self.out.mir.has_calls) && crate::machine::has_flat(self.target);
            inputs.set(Inputs::FLAT_SCRATCH_INIT, may_reach_stack && !abi::has_flat_scratch(self.target));
            self.kernel_entry(inputs);
        } else {
            self.function_entry(inputs, argument_count);
        }
    }

    fn kernel_entry(&mut self, mut inputs: Inputs) {
        let (e, cx, target) = (self.e, self.cx, self.target);
        let (arguments, kernarg_align) = abi::kernel_arguments(e.types(), &cx.prototype.signature);
        let (explicit_bytes, lds) = (arguments.last().map_or(0, |(offset, size)| offset + size), cx.program.lds(cx));
        let (hidden_offset, has_hidden) =
            (explicit_bytes.next_multiple_of(8), inputs.contains(Inputs::HIDDEN_ARGUMENTS));
        inputs |= Inputs::GROUP_X | if inputs.contains(Inputs::ITEM_Z) { ALL_ITEMS } else { Inputs::ITEM_X };
        inputs
            .set(Inputs::KERNARG_POINTER, explicit_bytes > 0 || has_hidden || inputs.contains(Inputs::KERNARG_POINTER));
        inputs.set(Inputs::SCRATCH_DESCRIPTOR, !abi::has_flat_scratch(target));
        if lds.bytes > target.lds_bytes().into() {
            self.unsupported(
                Type::VOID,
                format_args!("{} bytes of LDS, where the limit is {},", lds.bytes, target.lds_bytes()),
            );
        }
        let is_preloaded =
            |param: &&Param| param.traits.contains(ParamTraits::IN_REGISTER) && target.has(Feature::KernargPreload);
        let leading = cx.prototype.signature.params.iter().take_while(is_preloaded).zip(&arguments);
        let preloaded_dwords = leading.last().map_or(0, |(_, (offset, size))| (offset + size).div_ceil(4));
        let mut setup = KernelSetup {
            inputs,
            user_sgprs: 0,
            preloaded_dwords,
            arguments,
            hidden_offset,
            kernarg_bytes: if has_hidden {
                hidden_offset + abi::HIDDEN_ARGUMENT_BYTES
            } else {
                explicit_bytes.next_multiple_of(4)
            },
            kernarg_align: kernarg_align.max(if has_hidden { 8 } else { 4 }),
            lds_bytes: lds.bytes as u32,
            uses_dynamic_lds: lds.is_dynamic,
            names_flat_scratch: false,
            max_group_size: cx.max_group_size(),
            flushes: cx.flushes,
        };
        let mut registers = abi::kernel_registers(target, &mut setup);
        self.out.wave_offset = registers.wave_offset;
        self.out.flat_scratch_init = registers
            .inputs
            .iter()
            .find(|(input, ..)| *input == Inputs::FLAT_SCRATCH_INIT)
            .map(|&(_, number, _)| number);
        registers
            .inputs
            .retain(|(input, ..)| !input.intersects(Inputs::SCRATCH_DESCRIPTOR | Inputs::FLAT_SCRATCH_INIT));

        let item_count = abi::ITEMS.iter().filter(|&&item| inputs.contains(item)).count() as u16;
        let vgprs = if target.has(Feature::PackedWorkItemIds) { 1 } else { item_count };
        self.out.input_vgprs = vgprs.into();
        let scalars = registers.inputs.iter().map(|&(_, number, len)| (Bank::Scalar, number, len.into()));
        let preloaded = (0..setup.preloaded_dwords as u16).map(|dword| (Bank::Scalar, registers.preloaded + dword, 1));
        let received = self.receive(
            &scalars.chain(preloaded).chain((0..vgprs).map(|number| (Bank::Vector, number, 1))).collect::<Vec<_>>(),
        );
        let (scalars, rest) = received.split_at(registers.inputs.len());
        let (preloaded, items) = rest.split_at(setup.preloaded_dwords as usize);
        self.inputs.extend(registers.inputs.iter().map(|(input, ..)| input.bits()).zip(scalars.iter().cloned()));
        if vgprs < item_count {
            self.unpack_items(items[0][0]);
        } else {
            self.inputs.extend(abi::ITEMS.iter().map(Inputs::bits).zip(items.iter().cloned()));
        }
        if target.has(Feature::ArchitectedSgprs) {
            let [x, y_and_z] = [9, 7].map(|number| self.special_register(Operand::ttmp(number))[0]);
            let ids = [x, self.bit_field(y_and_z, 0, 16, false), self.bit_field(y_and_z, 16, 16, false)];
            self.inputs.extend(abi::GROUPS.iter().map(Inputs::bits).zip(ids.map(|id| smallvec![id])));
        }
        let kernarg = self.input(Inputs::KERNARG_POINTER);
        let hidden = self.plus(&kernarg, hidden_offset.into());
        self.inputs.insert(Inputs::HIDDEN_ARGUMENTS.bits(), hidden);
        self.load_parameters(&kernarg, &preloaded.concat(), &setup);
        self.out.kernel = Some(setup);
        if !crate::machine::has_flat(target) {
            self.raw_descriptor = Some(self.copy(&super::memory::raw_descriptor([Word::Const(0); 2]), Bank::Scalar));
        }
    }

    fn unpack_items(&mut self, packed: Word) {
        self.inputs.insert(ALL_ITEMS.bits(), smallvec![packed]);
        for (item, start) in abi::ITEMS.into_iter().zip([0, 10, 20]) {
            let id = self.bit_field(packed, start, 10, false);
            self.inputs.insert(item.bits(), smallvec![id]);
        }
    }

    /// Loads the parameters that are used, with as few instructions as reach no further than the arguments do.
    fn load_parameters(&mut self, kernarg: &[Word], preloaded: &[Word], setup: &KernelSetup) {
        let (e, params) = (self.e, &self.cx.prototype.signature.params);
        let is_wanted = |&index: &usize| {
            crate::lower::is_loaded_at_entry(e.types(), &params[index]) && e.uses(e.f.params[index]) > 0
        };
        let wanted: Vec<_> = (0..params.len()).filter(is_wanted).collect();
        let end_of = |index: usize| setup.arguments[index].0 + setup.arguments[index].1;
        let (arrived, mut rest) =
            wanted.split_at(wanted.partition_point(|&index| end_of(index) as usize <= 4 * preloaded.len()));
        for &index in arrived {
            self.define(
                e.f.params[index],
                preloaded[setup.arguments[index].0 as usize / 4..][..self.dwords(params[index].ty)].into(),
            );
        }
        while let Some(&first) = rest.first() {
            // Starting at an even dword keeps each pointer in an even pair of registers.
            let start = setup.arguments[first].0 & !7;
            let within = |bytes: u32| rest.iter().take_while(|&&index| end_of(index) <= start + bytes).count();
            let is_safe = |bytes: &u32| start + bytes <= setup.kernarg_bytes.next_multiple_of(16);
            let is_worthwhile = |bytes: &u32| *bytes <= 8 || within(*bytes) > within(bytes / 2);
            let bytes = [64, 32, 16, 8]
                .into_iter()
                .filter(is_safe)
                .find(is_worthwhile)
                .filter(|&bytes| within(bytes) > 0)
                .unwrap_or(16);
            let loaded = self.scalar_load(kernarg, start.into(), bytes as usize / 4);
            for &index in rest.split_off(..within(bytes).max(1)).unwrap_or_default() {
                let words = loaded
                    .iter()
                    .skip((setup.arguments[index].0 - start) as usize / 4)
                    .take(self.dwords(params[index].ty));
                self.define(e.f.params[index], words.copied().collect());
            }
        }
    }

    fn function_entry(&mut self, inputs: Inputs, argument_count: u32) {
        let passed: Vec<_> = abi::CALLEE_INPUTS.into_iter().filter(|(input, ..)| inputs.contains(*input)).collect();
        let scalars = passed.iter().map(|&(_, number, len)| (Bank::Scalar, number, len.into()));
        let others = [(Bank::Scalar, abi::RETURN_ADDRESS, 2), (Bank::Vector, abi::ARGUMENT_VGPRS as u16, 1)];
        let others = &others[..1 + usize::from(inputs.intersects(ALL_ITEMS))];
        let arguments = (0..argument_count as u16).map(|number| (Bank::Vector, number, 1));
        let mut numbers: Vec<_> = self.scalar_arguments.keys().copied().collect();
        numbers.sort_unstable();
        let scalars = scalars.chain(numbers.iter().map(|&number| (Bank::Scalar, number as u16, 1)));
        let mut received =
            self.receive(&scalars.chain(arguments).chain(others.iter().copied()).collect::<Vec<_>>()).into_iter();
        self.inputs.extend(passed.iter().map(|(input, ..)| input.bits()).zip(received.by_ref()));
        self.scalar_arguments = numbers.into_iter().zip(received.by_ref().map(|words| words[0])).collect();
        self.arguments = received.by_ref().take(argument_count as usize).map(|words| words[0]).collect();
        self.return_address = received.next().unwrap_or_default();
        received.for_each(|packed| self.unpack_items(packed[0]));
        // A callee's frame begins after the arguments that it was given.
        self.out.mir.frame_bytes = crate::lower::stack_argument_bytes(self.cx);
    }

    /// The address of each lane's stack at the start of this function's frame, or at the stack pointer.
    fn stack_address(&mut self, register: u16) -> Word {
        let scaled = self.special_register(Operand::sgpr(register as u8))[0];
        self.dword(SHIFT_RIGHT, scaled, Word::Const(abi::stack_scale(self.target).ilog2()))
    }

    pub(super) fn stack_top(&mut self) -> Word {
        self.stack_address(abi::STACK_POINTER)
    }

    pub(super) fn set_stack_top(&mut self, top: Word) {
        let scaled = self.dword(SHIFT_LEFT, top, Word::Const(abi::stack_scale(self.target).ilog2()));
        self.write_special_register(Operand::sgpr(abi::STACK_POINTER as u8), &[scaled]);
    }

    /// The size is the same in all lanes.
    pub(super) fn dynamic_slot(&mut self, size: Value, align: Align) -> Words {
        let round_up = |this: &mut Self, word, multiple: u32| {
            let raised = this.add(word, Word::Const(multiple.wrapping_sub(1)));
            this.dword(BIT_AND, raised, Word::Const(multiple.wrapping_neg()))
        };
        let (top, size) = (self.stack_top(), self.word(size));
        let start =
            if align.bytes() > abi::STACK_ALIGN.into() { round_up(self, top, align.bytes() as u32) } else { top };
        let size = round_up(self, size, abi::STACK_ALIGN);
        let end = self.add(start, size);
        self.set_stack_top(end);
        smallvec![start]
    }

    fn frame_base(&mut self) -> Word {
        match self.out.mir.has_calls {
            _ if self.cx.is_kernel() => Word::Const(0),
            true => self.stack_address(abi::FRAME_POINTER),
            false => self.stack_address(abi::STACK_POINTER),
        }
    }

    pub(super) fn frame(&mut self, size: u32, align: Align) -> Words {
        let slack = if self.cx.is_kernel() { 0 } else { (align.bytes() as u32).saturating_sub(abi::STACK_ALIGN) };
        let (base, start) = (self.frame_base(), self.out.mir.frame_bytes);
        self.out.mir.frame_bytes += size + slack;
        let address = self.add(base, Word::Const(start + slack));
        smallvec![self.dword(
            BIT_AND,
            address,
            Word::Const(if slack > 0 { (align.bytes() as u32).wrapping_neg() } else { u32::MAX })
        )]
    }

    pub(super) fn special(&mut self, value: Value) -> Words {
        let args = self.e.f.args(value);
        match Special::of(self.e[value].op) {
            Some(Special::Input(input)) => self.input(input).into_iter().take(self.dwords(self.e.ty(value))).collect(),
            Some(Special::Argument(index)) => smallvec![self.arguments[index as usize]],
            Some(Special::IncomingArea(_)) => smallvec![self.frame_base()],
            Some(Special::OutgoingArea(_)) => smallvec![self.stack_top()],
            Some(Special::Aperture(space)) => {
                let register = if space == space::LDS { Operand::SHARED_BASE } else { Operand::PRIVATE_BASE };
                smallvec![self.special_register(register.sized(2))[1]]
            }
            Some(Special::FirstLane) => self.first_lane(args[0]),
            Some(Special::HalvesAgree) => {
                let words: Words = args.iter().flat_map(|&arg| self.words(arg)).collect();
                let (left, right) = words.split_at(words.len() / 2);
                let masks: Vec<_> = left
                    .iter()
                    .zip(right)
                    .filter(|(a, b)| a != b)
                    .map(|(&a, &b)| self.valu(I::V_CMP_EQ_U32, [b.into(), a.into()]))
                    .collect();
                let all = masks
                    .into_iter()
                    .reduce(|a, b| self.valu(self.for_masks(super::control::AND), [a.into(), b.into()]));
                all.unwrap_or_else(|| smallvec![Word::Const(u32::MAX); self.dwords(Type::I1)])
            }
            Some(Special::Call(scalars)) => self.call(value, scalars as usize),
            Some(Special::ScalarArgument(number)) => smallvec![self.scalar_arguments[&number]],
            Some(Special::EnterWholeWave) => self.enter_whole_wave(),
            Some(Special::LeaveWholeWave) => self.leave_whole_wave(args[0], args[1]),
            Some(Special::Divide) => self.divide(value),
            Some(Special::ReadLane) => self.read_lane(args[0], args[1]),
            Some(Special::ActiveLanes) => {
                let instr = self.lanes_of(&None);
                self.complete(instr)[0].clone()
            }
            Some(Special::ReadHardware(field)) => self.hardware_register(field, None),
            Some(Special::WriteHardware(field)) => self.hardware_register(field, Some(args[0])),
            Some(Special::FatPointer) => [self.word(args[0])].into_iter().chain(self.words(args[1])).collect(),
            Some(Special::Descriptor) => self.words(args[0])[1..].into(),
            Some(Special::Permute)
                if let Some(words) =
                    self.follow(Recipe { op: I::DS_BPERMUTE_B32, kind: Kind::Wave, roles: b"ss" }, Type::I32, args) =>
            {
                words
            }
            Some(Special::Result) => {
                self.result = args.iter().map(|&dword| self.word(dword)).collect();
                Words::new()
            }
            Some(Special::Instruction(op))
                if let Some(words) =
                    self.follow(Recipe { op, kind: Kind::Pure, roles: b"sss" }, self.e.ty(value), args) =>
            {
                words
            }
            _ => self.no_instruction(value),
        }
    }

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

    fn call(&mut self, value: Value, scalars: usize) -> Words {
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
        // Copies from before the call would have to live across it.
        self.copies.clear();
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
        abi::ITEMS.into_iter().zip([0, 10, 20]).fold(Word::Const(0), |packed, (item, start)| {
            let id = self.input(item)[0];
            let placed = self.dword(SHIFT_LEFT, id, Word::Const(start));
            self.dword(BIT_OR, packed, placed)
        })
    }

    /// A symbol that the loader may bind elsewhere is reached through the global offset table.
    pub(super) fn symbol_address(&mut self, symbol: Symbol) -> Words {
        let key = (smallvec![Word::Undef, Word::Undef, Word::Const(symbol.as_u32())], Bank::Accumulator);
        if let Some(&earlier) = self.copies.get(&key) {
            return run_of(earlier, 2);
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
        if let Word::Reg(first) = words[0] {
            self.copies.insert(key, first);
        }
        words
    }
}
