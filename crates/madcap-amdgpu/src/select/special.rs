//! The operations that this back end adds to the shared IR.

use super::*;
use crate::intrinsics::{Kind, Recipe};
use crate::ops::Special;
use crate::space;
use madcap_amd_isa::Operand;

impl Selector<'_> {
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
}
