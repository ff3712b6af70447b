//! Accesses through buffer descriptors, and loads that go straight to LDS.

use madcap_amd_isa::{Feature, Generation, Modifier, Slot};

use super::builder::run_of;
use super::integer::{BIT_OR, SHIFT_LEFT, SHIFT_RIGHT};
use super::memory::atomic_name;
use super::*;
use crate::intrinsics::{Action, Buffer, Conversion};
use crate::mir::Instr;
use crate::{abi, space};

impl Selector<'_> {
    pub(super) fn make_descriptor(&mut self, value: Value) -> Option<Words> {
        let args = self.e.f.args(value);
        let (base, stride) = (Some(self.words(args[0])).filter(|base| base.len() == 2)?, self.word(args[1]));
        let high = self.bit_field(base[1], 0, 16, false);
        let stride = self.dword(SHIFT_LEFT, stride, Word::Const(16));
        let mut words: Words =
            smallvec![base[0], self.dword(BIT_OR, high, stride), self.word(args[2]), self.word(args[3])];
        if !self.divergence.is_divergent(value) {
            words = run_of(self.in_bank(&words, Bank::Scalar), 4);
        }
        if self.e.ty(value).space() == space::FAT {
            words.insert(0, Word::Const(0));
        }
        Some(words)
    }

    /// Nothing if the arguments do not suit it.
    pub(super) fn buffer_access(&mut self, value: Value, buffer: Buffer) -> Option<Words> {
        let (e, ty, args) = (self.e, self.e.ty(value), self.e.f.args(value));
        let (data, policy) = (&args[..buffer.descriptor()], e.bits_of(*args.last()?)? as u32);
        let moved = data.first().map_or(ty, |&data| e.ty(data));
        let is_d16 = buffer.conversion != Conversion::None && !moved.is_compound() && e.types().lane_bits(moved) == 16;
        let op = self.buffer_op(buffer, moved, args).filter(|&op| self.target.supports(op))?;
        let mut instr = self.start(op);
        let data: Words =
            data.iter().flat_map(|&data| if is_d16 { self.split_components(data) } else { self.words(data) }).collect();
        let spec = instr.inst.row.operand(if data.is_empty() { Slot::DST } else { Slot::DATA })?;
        let len = usize::from(instr.inst.dwords_wanted(self.target, spec));
        if !data.is_empty() && data.len() != len {
            return None;
        }

        let [descriptor, scalar_offset] =
            [buffer.descriptor(), buffer.scalar_offset()].map(|place| self.words(args[place]));
        let (&offset, index) = args[buffer.address()].split_last()?;
        let constant = e.bits_of(args[args.len() - 2]).map(|bits| bits as u32);
        let offset = match buffer.action {
            Action::LoadToLds => (instr.inst.immediate = constant? as i32, self.word(offset)).1,
            _ => self.fold_buffer_offset(&mut instr, offset),
        };
        if buffer.conversion == Conversion::Argument {
            instr.inst.set(Modifier::Format, constant?);
        }

        let index = index.first().map(|&index| self.word(index));
        self.place_in_buffer(
            &mut instr,
            (descriptor.len() == 4).then_some(&descriptor)?,
            index,
            offset,
            scalar_offset[0],
        );
        let is_atomic = matches!(buffer.action, Action::Atomic(_) | Action::CompareSwap);
        self.set_policy_bits(&mut instr, policy & !u32::from(is_atomic));
        if buffer.action == Action::LoadToLds {
            return self.complete_load_to_lds(instr, args[1]);
        }

        let is_unused = is_atomic && e.uses(value) == 0;
        let wanted = if is_unused || ty == Type::VOID {
            0
        } else if is_atomic {
            self.dwords(ty).min(len)
        } else {
            len
        };

        let result = self.complete_access(instr, &data, wanted);
        let stays = buffer.action != Action::Load || policy >> 31 != 0;
        self.mark(if stays { Traits::READS_MEMORY | Traits::WRITES_MEMORY } else { Traits::READS_MEMORY });
        let target = self.target;
        self.last().inst.check_rules(target).ok()?;
        Some(match () {
            () if wanted == 0 => smallvec![Word::Undef; self.dwords(ty)],
            () if is_d16 => self.join_components(&result, ty),
            () => result,
        })
    }

    fn buffer_op(&self, buffer: Buffer, ty: Type, args: &[Value]) -> Option<I> {
        let (types, verb) = (self.e.types(), if buffer.action == Action::Store { "store" } else { "load" });
        match buffer.action {
            Action::LoadToLds => Family::Buffer.load(self.e.bits_of(args[2])?, false),
            _ if ty.is_compound() || !types.is_sized(ty) => None,
            Action::Atomic(operation) => {
                self.cx.op_named(&Family::Buffer.atomic(&atomic_name(operation, ty, types)?, true))
            }
            Action::CompareSwap => self.cx.op_named(&format!("buffer_atomic_cmpswap_b{}", types.bits(ty))),
            _ if buffer.conversion != Conversion::None => {
                let typed = if buffer.conversion == Conversion::Argument { "t" } else { "" };
                let size = [(16, "d16_"), (32, "")].into_iter().find(|&(bits, _)| bits == types.lane_bits(ty))?.1;
                self.cx.op_named(&format!("{typed}buffer_{verb}_{size}format_{}", "xyzw".get(..ty.lanes() as usize)?))
            }
            Action::Store => Family::Buffer.store(types.store_size(ty)),
            _ => Family::Buffer.load(types.store_size(ty), false),
        }
    }

    /// Some GPUs take each 16-bit component in a register of its own, and the others in pairs.
    fn split_components(&mut self, data: Value) -> Words {
        let (words, is_paired) = (self.words(data), madcap_opt::part_type(self.e.ty(data)).is_vector());
        self.regroup_halves(&words, is_paired, !self.target.has(Feature::UnpackedD16))
    }

    fn join_components(&mut self, words: &[Word], ty: Type) -> Words {
        let mut halves =
            self.regroup_halves(words, !self.target.has(Feature::UnpackedD16), madcap_opt::part_type(ty).is_vector());
        halves.truncate(self.dwords(ty));
        halves
    }

    fn regroup_halves(&mut self, words: &[Word], are_paired: bool, want_paired: bool) -> Words {
        match (are_paired, want_paired) {
            (true, false) => {
                words.iter().flat_map(|&pair| [pair, self.dword(SHIFT_RIGHT, pair, Word::Const(16))]).collect()
            }
            (false, true) => {
                let pair = |halves: &[Word]| {
                    let &[low, high] = halves else { return halves[0] };
                    let (low, high) =
                        (self.bit_field(low, 0, 16, false), self.dword(SHIFT_LEFT, high, Word::Const(16)));
                    self.dword(BIT_OR, low, high)
                };
                words.chunks(2).map(pair).collect()
            }
            _ => words.into(),
        }
    }

    /// Moves a constant from an offset into the instruction. A sum that wraps would be in bounds where its parts are not.
    fn fold_buffer_offset(&mut self, instr: &mut Instr, offset: Value) -> Word {
        let range = instr.inst.offset_range(self.target);
        let fitting = |constant| self.e.bits_of(constant).filter(|&bits| range.contains(&(bits as i64)));
        let (rest, immediate) = match self.peek(offset) {
            _ if let Some(bits) = fitting(offset) => (Word::Const(0), bits),
            Some(Inst { op: Op::Add | Op::Or, flags, args: [base, added, _], .. })
                if flags.intersects(Flags::NUW | Flags::DISJOINT)
                    && let Some(bits) = fitting(added) =>
            {
                (self.word(base), bits)
            }
            _ => (self.word(offset), 0),
        };
        instr.inst.immediate = immediate as i32;
        rest
    }

    pub(super) fn place_in_buffer(
        &mut self,
        instr: &mut Instr,
        descriptor: &[Word],
        index: Option<Word>,
        offset: Word,
        scalar_offset: Word,
    ) {
        self.bind_words(instr, Slot::BASE, descriptor, Bank::Scalar);
        let address: Words = index.into_iter().chain((offset != Word::Const(0)).then_some(offset)).collect();
        if !address.is_empty() {
            self.bind_words(instr, Slot::ADDR, &address, Bank::Vector);
        }
        instr.inst.set(Modifier::Idxen, index.is_some().into());
        instr.inst.set(Modifier::Offen, (offset != Word::Const(0)).into());
        instr.inst[Slot::SOFFSET] = abi::no_offset(self.target);
        if scalar_offset != Word::Const(0) {
            self.bind_words(instr, Slot::SOFFSET, &[scalar_offset], Bank::Scalar);
        }
    }

    /// From the last argument of an intrinsic.
    fn set_policy_bits(&self, instr: &mut Instr, policy: u32) {
        let fields: &[_] = match self.target.generation {
            Generation::Gfx12 => &[(Modifier::Th, 0), (Modifier::Scope, 3)],
            _ => &[(Modifier::Glc, 0), (Modifier::Slc, 1), (Modifier::Dlc, 2), (Modifier::Scc, 4)],
        };
        for &(field, shift) in fields {
            if instr.inst.modifiers(self.target).any(|admitted| admitted == field) {
                instr.inst.set(field, policy >> shift);
            }
        }
    }

    /// The arguments are the source, the destination, the bytes for each lane, an offset to both, and the policy.
    pub(super) fn load_to_lds(&mut self, args: &[Value]) -> Option<Words> {
        let [bytes, offset, policy] = [2, 3, 4].map(|index| self.e.bits_of(args[index]).unwrap_or(0));
        let family = self
            .family_of(self.e.ty(args[0]).space())
            .filter(|family| matches!(family, Family::Global | Family::Buffer))?;
        let op = match (family, self.target.generation) {
            (Family::Global, Generation::Gfx94) => {
                let sizes = [(1, "ubyte"), (2, "ushort"), (4, "dword"), (12, "dwordx3"), (16, "dwordx4")];
                self.cx
                    .op_named(&format!("global_load_lds_{}", sizes.into_iter().find(|&(size, _)| size == bytes)?.1))?
            }
            _ => family.load(bytes, false)?,
        };
        let mut instr = self.start(op);
        self.place_address(&mut instr, family, args[0], 0, None);
        instr.inst.immediate = offset as i32;
        self.set_policy_bits(&mut instr, policy as u32);
        self.complete_load_to_lds(instr, args[1])
    }

    fn complete_load_to_lds(&mut self, mut instr: Instr, destination: Value) -> Option<Words> {
        if !instr.inst.row.has(madcap_amd_isa::Flags::LDS_ONLY) {
            instr.inst.admits(self.target, Modifier::Lds).then(|| instr.inst.set(Modifier::Lds, 1))?;
        }
        instr.inst.check_rules(self.target).ok()?;
        let destination = self.word(destination);
        self.set_m0(destination);
        instr.traits = Traits::GLUED | Traits::READS_MEMORY | Traits::WRITES_LDS;
        self.push(instr);
        Some(Words::new())
    }

    /// By the scalar unit if the offset is uniform. The arguments are the descriptor, the offset and the policy.
    pub(super) fn scalar_buffer_load(&mut self, value: Value) -> Option<Words> {
        let (ty, args) = (self.e.ty(value), self.e.f.args(value));
        let (descriptor, offset) = (Some(self.words(args[0])).filter(|words| words.len() == 4)?, self.word(args[1]));
        let (bytes, policy) = (self.e.types().store_size(ty), self.e.bits_of(args[2])? as u32);
        if bytes >= 4 && bytes.is_power_of_two() && !self.divergence.is_divergent(args[1]) {
            let mut instr = self.start(self.cx.op_named(&format!("s_buffer_load_b{}", 8 * bytes))?);
            self.bind_words(&mut instr, Slot::BASE, &descriptor, Bank::Scalar);
            self.bind_words(&mut instr, Slot::SOFFSET, &[offset], Bank::Scalar);
            self.set_policy_bits(&mut instr, policy);
            let result = self.bind_result(&mut instr, Slot::DST, Bank::Scalar, bytes as usize / 4);
            instr.traits = Traits::LOAD | Traits::EARLY;
            self.push(instr);
            return Some(result);
        }
        let mut words = Words::new();
        let step = if self.target.generation == Generation::Gfx6 && bytes == 12 { 4 } else { 16 };
        for done in (0..bytes).step_by(step) {
            let size = (bytes - done).min(step as u64);
            let mut instr = self.start(Family::Buffer.load(size, false)?);
            instr.inst.immediate = (done < 64).then_some(done as i32)?;
            self.place_in_buffer(&mut instr, &descriptor, None, offset, Word::Const(0));
            self.set_policy_bits(&mut instr, policy);
            words.extend(self.complete_access(instr, &[], size.div_ceil(4) as usize));
        }
        Some(words)
    }
}
