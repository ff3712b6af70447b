//! What a kernel or a function is given when it starts.

use super::builder::run_of;
use super::*;
use crate::abi;
use crate::intrinsics::Intrinsic;
use crate::ops::Special;
use madcap_amd_isa::{Feature, Operand, Slot};

pub const ALL_ITEMS: Inputs = Inputs::ITEM_X.union(Inputs::ITEM_Y).union(Inputs::ITEM_Z);
/// Where each number starts in a register that has all three, and how many bits it has.
pub const ITEM_STARTS: [u32; 3] = [0, ITEM_BITS, 2 * ITEM_BITS];
const ITEM_BITS: u32 = 10;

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
            /// The trap temporaries with the number of the group along x, and with those along y and z.
            const GROUP_TTMPS: [u8; 2] = [9, 7];
            let [x, y_and_z] = GROUP_TTMPS.map(|number| self.special_register(Operand::ttmp(number))[0]);
            let ids = [x, self.bit_field(y_and_z, 0, 16, false), self.bit_field(y_and_z, 16, 16, false)];
            self.inputs.extend(abi::GROUPS.iter().map(Inputs::bits).zip(ids.map(|id| smallvec![id])));
        }
        let kernarg = self.input(Inputs::KERNARG_POINTER);
        let hidden = self.plus(&kernarg, hidden_offset.into());
        self.inputs.insert(Inputs::HIDDEN_ARGUMENTS.bits(), hidden);
        self.load_parameters(&kernarg, &preloaded.concat(), &setup);
        self.out.kernel = Some(setup);
        if !crate::machine::has_flat(target) {
            self.raw_descriptor = Some(self.copy(&super::addresses::raw_descriptor([Word::Const(0); 2]), Bank::Scalar));
        }
    }

    fn unpack_items(&mut self, packed: Word) {
        self.inputs.insert(ALL_ITEMS.bits(), smallvec![packed]);
        for (item, start) in abi::ITEMS.into_iter().zip(ITEM_STARTS) {
            let id = self.bit_field(packed, start, ITEM_BITS, false);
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
}
