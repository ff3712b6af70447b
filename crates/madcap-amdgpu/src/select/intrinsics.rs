//! The intrinsics that reach selection.

use madcap_amd_isa::{Feature, Form, Generation, Modifier, Operand, Slot, symbolic};

use super::integer::SHIFT_RIGHT;
use super::*;
use crate::code::Accesses;
use crate::intrinsics::{Intrinsic, Kind, Recipe};

impl Selector<'_> {
    pub(super) fn intrinsic(&mut self, value: Value, symbol: Symbol) -> Words {
        let (e, ty) = (self.e, self.e.ty(value));
        let name = e.module.symbols[symbol].display_name();
        let Some((intrinsic, shape)) = self.cx.program.intrinsic(symbol) else {
            return self.unsupported(ty, format_args!("the intrinsic '{name}'"));
        };
        self.is_memory_dirty |= self.may_write_global_memory(value);
        let is_constant = |(letter, &arg): (u8, &Value)| letter != b'k' || e.bits_of(arg).is_some();
        let selected =
            shape.bytes().zip(e.f.args(value)).all(is_constant).then(|| self.known_intrinsic(value, intrinsic));
        match selected.flatten() {
            Some(words) if words.len() == self.dwords(ty) => words,
            _ => self.unsupported(ty, format_args!("'{name}' with these arguments")),
        }
    }

    /// Nothing if the arguments do not suit it.
    fn known_intrinsic(&mut self, value: Value, intrinsic: Intrinsic) -> Option<Words> {
        let (e, ty, args) = (self.e, self.e.ty(value), self.e.f.args(value));
        let constant = |index: usize| args.get(index).and_then(|&arg| e.bits_of(arg)).unwrap_or(0) as u32;
        Some(match intrinsic {
            Intrinsic::Instruction(recipe) => self.follow(recipe, ty, args)?,
            Intrinsic::Buffer(buffer) => self.buffer_access(value, buffer)?,
            Intrinsic::MakeDescriptor => self.make_descriptor(value)?,
            Intrinsic::ScalarBufferLoad => self.scalar_buffer_load(value)?,
            Intrinsic::LoadToLds => self.load_to_lds(args)?,
            Intrinsic::Clock { is_steady } => self.clock(is_steady)?,
            Intrinsic::SaveStack if ty.space() == crate::space::PRIVATE => smallvec![self.stack_top()],
            Intrinsic::SignedDot(op) => {
                let sum = self.follow(Recipe { op, kind: Kind::Pure, roles: b"sssc" }, ty, args)?;
                self.last().inst.set(Modifier::NegLo, 0b11);
                sum
            }
            Intrinsic::DivideScale if e.ty(args[0]) == e.ty(args[1]) => {
                let [top, bottom] = [args[0], args[1]].map(|operand| self.in_vgprs(operand));
                self.scale_for_division(&top, &bottom, constant(2) != 0).concat().into()
            }
            Intrinsic::DivideUnscale if e.ty(args[3]) == Type::I1 && args[..3].iter().all(|&arg| e.ty(arg) == ty) => {
                let (sources, was_scaled) =
                    ([0, 1, 2].map(|index| self.float_source(args[index])), self.words(args[3]));
                self.unscale_quotient(sources, &was_scaled)
            }
            Intrinsic::InverseBallot => {
                let mask = self.first_lane(args[0]);
                self.sized(mask, Type::I1)
            }
            Intrinsic::WaveId => {
                let register = self.special_register(Operand::ttmp(8))[0];
                smallvec![self.bit_field(register, 25, 5, false)]
            }
            Intrinsic::Ballot => {
                let is_exact =
                    matches!(e[args[0]].op, Op::ICmp(_) | Op::FCmp(_)) && self.homes[args[0].index()] == self.position;
                let mut mask = self.words(args[0]);
                // A vector comparison leaves zeros for the inactive lanes.
                if !(is_exact && self.divergence.is_divergent(args[0]) && !self.divergence.escapes(args[0])) {
                    let instr = self.lanes_of(&Some((mask, true)));
                    [mask, _] = self.complete(instr);
                }
                self.sized(mask, ty)
            }
            Intrinsic::Compare => {
                let (operand, number) = (e.ty(args[0]), constant(2) as usize);
                let int_conditions = [0, 1, 4, 3, 2, 5, 8, 7, 6, 9].map(|index| IntCond::ALL[index]);
                let mask = match operand {
                    _ if e.ty(args[1]) != operand => return None,
                    _ if !(if operand.is_float() { 0..16 } else { 32..42 }).contains(&number) => {
                        smallvec![Word::Undef; 2]
                    }
                    Type::I1 if number == 33 && e.bits_of(args[1]) == Some(0) => {
                        return self.known_intrinsic(value, Intrinsic::Ballot);
                    }
                    _ if number == 15 => self.special_register(self.exec()),
                    Type::F16 if self.target.supports(I::V_CMP_EQ_F16) => {
                        self.float_compare(FloatCond::ALL[number], args[0], args[1])
                    }
                    Type::F32 | Type::F64 => self.float_compare(FloatCond::ALL[number], args[0], args[1]),
                    Type::I16 | Type::I32 | Type::I64 => {
                        self.vector_compare(int_conditions[number - 32], args[0], args[1])
                    }
                    _ => return None,
                };
                self.sized(mask, ty)
            }
            Intrinsic::ReadRegister => {
                let mut words = self.special_register(self.register_named_by(args[0])?);
                self.mark(Traits::BARRIER);
                // The high half of EXEC is an ordinary register in waves of 32.
                let high = words.len() - 1;
                if self.target.wave_size() == 32
                    && self.last().inst[Slot::SRC0].code() + high as u16 == Operand::EXEC.code() + 1
                {
                    words[high] = Word::Const(0);
                }
                self.sized(words, ty)
            }
            Intrinsic::SetInactive => self.words(args[0]),
            Intrinsic::ReadFirstLane => self.first_lane(args[0]),
            Intrinsic::ReadLane => self.read_lane(args[0], args[1]),
            Intrinsic::WriteLane => {
                let (words, lane, old) = (self.words(args[0]), self.word(args[1]), self.words(args[2]));
                words.into_iter().zip(old).map(|(word, old)| self.write_lane(word, lane, old)).collect()
            }
            Intrinsic::Dpp { has_old } => {
                let first = usize::from(has_old);
                let (old, words) = (has_old.then(|| self.words(args[0])), self.words(args[first]));
                let step = |(index, word): (usize, Word)| {
                    let mut instr = self.start(I::V_MOV_B32);
                    instr.inst = instr.inst.in_form(Form::Dpp);
                    for (offset, modifier) in
                        [Modifier::DppControl, Modifier::RowMask, Modifier::BankMask, Modifier::BoundCtrl]
                            .into_iter()
                            .enumerate()
                    {
                        instr.inst.set(
                            modifier,
                            constant(first + 1 + offset) & if offset == 0 { 0x1FF } else { modifier.maximum() },
                        );
                    }
                    self.bind_words(&mut instr, Slot::SRC0, &[word], Bank::Vector);
                    let old = old.as_ref().and_then(|old| old.get(index).copied()).unwrap_or(Word::Undef);
                    // A lane with no source gets zero under `bound_ctrl`, and else keeps the old value.
                    let is_unmasked = instr.inst.get(Modifier::RowMask) & instr.inst.get(Modifier::BankMask) == 15;
                    if is_unmasked
                        && (instr.inst.is_set(Modifier::BoundCtrl) || matches!(old, Word::Undef | Word::Const(0)))
                    {
                        instr.inst.set(Modifier::BoundCtrl, 1);
                        return self.complete(instr)[0][0];
                    }
                    self.update(instr, old)
                };
                words.into_iter().enumerate().map(step).collect()
            }
            Intrinsic::Dpp8 => {
                let words_of_first = self.words(args[0]);
                let step = |word| {
                    let mut instr = self.start(I::V_MOV_B32);
                    instr.inst = instr.inst.in_form(Form::Dpp8);
                    instr.inst.set(Modifier::Dpp8, constant(1) & 0xFF_FFFF);
                    self.bind_words(&mut instr, Slot::SRC0, &[word], Bank::Vector);
                    self.complete(instr)[0][0]
                };
                words_of_first.into_iter().map(step).collect()
            }
            Intrinsic::Unpack(op, bits) => {
                let word = self.word(args[0]);
                let part = self.dword(SHIFT_RIGHT, word, Word::Const(constant(1) % (32 / bits) * bits));
                let source = self.in_bank(&[part], Bank::Vector);
                self.valu(op, [Word::Reg(source).into()])
            }
            Intrinsic::Pack(op) => {
                let (sources, old) = ([args[0], args[1]].map(|float| self.float_source(float)), self.word(args[2]));
                let pair = self.valu(op, sources)[0];
                smallvec![self.alu(
                    I::V_PERM_B32,
                    [pair, old, Word::Const(if constant(3) == 0 { 0x0302_0504 } else { 0x0504_0100 })]
                )]
            }

            Intrinsic::LdsSize if self.cx.is_kernel() => {
                smallvec![Word::Const(self.cx.program.lds(self.cx).bytes as u32)]
            }

            _ => {
                self.side_effect(intrinsic, args)?;
                Words::new()
            }
        })
    }

    fn side_effect(&mut self, intrinsic: Intrinsic, args: &[Value]) -> Option<()> {
        match intrinsic {
            // One wave is always in step with itself.
            Intrinsic::Barrier if self.cx.is_kernel() && self.cx.max_group_size() <= self.target.wave_size() => {
                self.drain(Accesses::empty())
            }
            Intrinsic::Barrier if self.target.supports(I::S_BARRIER) => {
                // These GPUs cannot take a memory fault while a wave waits at a barrier.
                if self.target.generation < Generation::Gfx90a {
                    self.drain(Accesses::all());
                }
                self.control(I::S_BARRIER, 0);
            }
            Intrinsic::Barrier => {
                [I::S_BARRIER_SIGNAL, I::S_BARRIER_WAIT].into_iter().for_each(|op| self.control(op, -1))
            }
            Intrinsic::WriteRegister => {
                let (register, words) = (self.register_named_by(args[0])?, self.words(args[1]));
                (words.len() == register.dwords().into()).then(|| self.write_special_register(register, &words))?
            }
            Intrinsic::RestoreStack if self.e.ty(args[0]).space() == crate::space::PRIVATE => {
                let top = self.word(args[0]);
                self.set_stack_top(top)
            }
            Intrinsic::EndWave => self.control(I::S_ENDPGM, 0),
            Intrinsic::Trap(number) => self.control(I::S_TRAP, number),
            Intrinsic::Fence => self.drain(Accesses::empty()),

            _ => return None,
        }
        Some(())
    }

    fn sized(&self, mut mask: Words, ty: Type) -> Words {
        mask.resize(self.dwords(ty), Word::Const(0));
        mask
    }

    pub(super) fn special_register(&mut self, register: Operand) -> Words {
        let mut instr = self.start(if register.dwords() == 2 { I::S_MOV_B64 } else { I::S_MOV_B32 });
        instr.inst[Slot::SRC0] = register;
        self.complete(instr)[0].clone()
    }

    pub(super) fn first_lane(&mut self, value: Value) -> Words {
        self.words(value)
            .into_iter()
            .map(|word| if self.is_scalar(&[word]) { word } else { Word::Reg(self.copy(&[word], Bank::Scalar)) })
            .collect()
    }

    /// `s_getreg` of a field, or `s_setreg`.
    pub(super) fn hardware_register(&mut self, field: u32, new: Option<Value>) -> Words {
        let mut instr = self.start(if new.is_some() { I::S_SETREG_B32 } else { I::S_GETREG_B32 });
        if let Some(new) = new {
            let word = self.word(new);
            self.bind_words(&mut instr, Slot::SRC0, &[word], Bank::Scalar);
        }
        (instr.inst.immediate, instr.traits) = (field as i32, Traits::BARRIER);
        self.complete(instr)[0].clone()
    }

    pub(super) fn read_lane(&mut self, value: Value, lane: Value) -> Words {
        let (words, lane) = (self.words(value), self.word(lane));
        words
            .into_iter()
            .map(|word| if self.is_scalar(&[word]) { word } else { self.alu(I::V_READLANE_B32, [word, lane]) })
            .collect()
    }

    pub(super) fn write_special_register(&mut self, register: Operand, words: &[Word]) {
        let op = if register.dwords() == 2 { I::S_MOV_B64 } else { I::S_MOV_B32 };
        let mut instr = self.with_sources(op, &mut [words.into()]);
        (instr.inst[Slot::DST], instr.traits) = (register, Traits::BARRIER);
        self.push(instr);
    }

    /// The register that a metadata argument names.
    fn register_named_by(&self, argument: Value) -> Option<Operand> {
        let name = self.e.module.strings.get(self.e.f.const_bits(argument)? as usize)?;
        let is_offered = name.starts_with(b"exec") || name.starts_with(b"flat_scratch") || **name == *b"m0";
        Operand::named(name).filter(|register| is_offered && register.exists_on(self.target))
    }

    fn clock(&mut self, is_steady: bool) -> Option<Words> {
        const REAL_TIME: i32 = 131;
        const CYCLES: u32 = 29;
        let direct = if is_steady { I::S_MEMREALTIME } else { I::S_MEMTIME };
        if is_steady || self.target.supports(direct) && !self.target.has(Feature::Gfx103) {
            let mut instr =
                self.start([direct, I::S_SENDMSG_RTN_B64].into_iter().find(|&op| self.target.supports(op))?);
            self.set_immediate(&mut instr, REAL_TIME);
            instr.traits = Traits::BARRIER;
            return Some(self.complete(instr)[0].clone());
        }
        if self.target.generation < Generation::Gfx12 {
            return Some(smallvec![
                self.hardware_register(symbolic::hardware_register(CYCLES, 0, 20), None)[0],
                Word::Const(0)
            ]);
        }
        // If the high half changed while the low one was read, the moment of the change will do.
        let [before, low, high] = [CYCLES + 1, CYCLES, CYCLES + 1]
            .map(|register| self.hardware_register(symbolic::hardware_register(register, 0, 32), None)[0]);
        self.valu(I::S_CMP_EQ_U32, [before.into(), high.into()]);
        let low = self.alu(I::S_CSELECT_B32, [low, Word::Const(0)]);
        self.mark(Traits::GLUED);
        Some(smallvec![low, high])
    }

    /// Emits an instruction that leaves `old` in the lanes that it does not write.
    fn update(&mut self, mut instr: crate::mir::Instr, old: Word) -> Word {
        let result = self.copy(&[old], Bank::Vector);
        self.bind(&mut instr, Slot::DST, result, 1);
        instr.traits |= Traits::UPDATES;
        self.push(instr);
        Word::Reg(result)
    }

    fn write_lane(&mut self, word: Word, lane: Word, old: Word) -> Word {
        let [word, lane] = [word, lane].map(|operand| self.in_bank(&[operand], Bank::Scalar));
        let (result, mut instr) = (self.copy(&[old], Bank::Vector), self.start(I::V_WRITELANE_B32));
        self.bind(&mut instr, Slot::DST, result, 1);
        self.bind(&mut instr, Slot::SRC0, word, 1);
        self.bind(&mut instr, Slot::SRC1, lane, 1);
        instr.traits = Traits::UPDATES;
        if !self.target.has(Feature::WideConstantBus) {
            // M0 does not count as a second scalar operand.
            self.set_m0(Word::Reg(lane));
            (instr.inst[Slot::SRC1], instr.regs[Slot::SRC1.index()], instr.traits) =
                (Operand::M0, 0, Traits::UPDATES | Traits::GLUED);
        }
        self.push(instr);
        Word::Reg(result)
    }
}
