//! The intrinsics that reach selection.

use madcap_amd_isa::{Feature, Form, Format, Generation, Modifier, Operand, Slot};

use super::builder::{Source, run_of};
use super::integer::{BIT_OR, SHIFT_LEFT, SHIFT_RIGHT};
use super::memory::Family;
use super::*;
use crate::code::Accesses;
use crate::intrinsics::Intrinsic;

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
        let moves_data = !matches!(intrinsic, Intrinsic::Ballot | Intrinsic::Compare | Intrinsic::Alu(_));
        if moves_data && ty == Type::I1 {
            return None;
        }
        Some(match intrinsic {
            Intrinsic::Alu(op) | Intrinsic::CountLanes(op) => self.single_instruction(op, args)?,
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
                    Type::F32 | Type::F64 => self.float_compare(
                        *FloatCond::ALL.get(number).filter(|_| (1..15).contains(&number))?,
                        args[0],
                        args[1],
                    ),
                    Type::I16 | Type::I32 | Type::I64 => {
                        self.vector_compare(*int_conditions.get(number.wrapping_sub(32))?, args[0], args[1])
                    }
                    Type::I1 if number == 33 && e.bits_of(args[1]) == Some(0) => {
                        return self.known_intrinsic(value, Intrinsic::Ballot);
                    }
                    _ => return None,
                };
                self.sized(mask, ty)
            }
            Intrinsic::ReadRegister => match &**e.module.strings.get(e.f.const_bits(args[0])? as usize)? {
                b"exec" => {
                    let exec = self.special_register(self.exec());
                    self.sized(exec, ty)
                }
                b"exec_lo" => self.special_register(Operand::EXEC),
                b"exec_hi" if self.target.wave_size() == 32 => smallvec![Word::Const(0)],
                b"exec_hi" => smallvec![self.special_register(self.exec())[1]],
                _ => return None,
            },
            Intrinsic::ReadFirstLane => self.first_lane(args[0]),
            Intrinsic::ReadLane => {
                let (words, lane) = (self.words(args[0]), self.word(args[1]));
                words
                    .into_iter()
                    .map(|word| if self.is_scalar(&[word]) { word } else { self.alu(I::V_READLANE_B32, [word, lane]) })
                    .collect()
            }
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
                    self.update(instr, old.as_ref().and_then(|old| old.get(index).copied()).unwrap_or(Word::Undef))
                };
                words.into_iter().enumerate().map(step).collect()
            }
            Intrinsic::PermuteRow(op) => {
                let (old, words, selectors) =
                    (self.words(args[0]), self.words(args[1]), [self.word(args[2]), self.word(args[3])]);
                let step = |(old, word): (Word, Word)| {
                    let mut instr = self.with_sources(op, &mut [word, selectors[0], selectors[1]].map(Source::from));
                    instr.inst.set(Modifier::OpSel, constant(4) | constant(5) << 1);
                    self.update(instr, old)
                };
                old.into_iter().zip(words).map(step).collect()
            }
            Intrinsic::Exchange(op) => {
                let (mut instr, first, second) = (self.start(op), self.word(args[0]), self.words(args[1]));
                self.bind_words(&mut instr, Slot::ADDR, &[first], Bank::Vector);
                let is_swizzle = op == I::DS_SWIZZLE_B32;
                instr.inst.immediate = if is_swizzle { constant(1) as i32 & 0xFFFF } else { 0 };
                self.complete_access(instr, if is_swizzle { &[] } else { &second }, 1)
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
            Intrinsic::Transpose(op) if e.ty(args[0]).space() == crate::space::LDS => {
                let mut instr = self.start(op);
                let dwords = instr.inst.row.operand(Slot::DST)?.ty.dwords;
                self.place_address(&mut instr, Family::Lds, args[0], 0, None);
                instr.traits = Traits::READS_LDS;
                self.complete_access(instr, &[], dwords.into())
            }
            Intrinsic::LdsSize if self.cx.is_kernel() => {
                smallvec![Word::Const(self.cx.program.lds(self.cx).bytes as u32)]
            }
            Intrinsic::ReadState(op) => {
                let mut instr = self.start(op);
                (instr.inst.immediate, instr.traits) = (constant(0) as i32 & 0xFFFF, Traits::BARRIER);
                self.complete(instr)[0].clone()
            }
            Intrinsic::Matrix(op) => self.matrix(op, args)?,
            Intrinsic::MakeDescriptor => {
                let (base, stride) = (Some(self.words(args[0])).filter(|base| base.len() == 2)?, self.word(args[1]));
                let high = self.bit_field(base[1], 0, 16, false);
                let stride = self.dword(SHIFT_LEFT, stride, Word::Const(16));
                let words = [base[0], self.dword(BIT_OR, high, stride), self.word(args[2]), self.word(args[3])];
                if self.divergence.is_divergent(value) {
                    words.into()
                } else {
                    run_of(self.in_bank(&words, Bank::Scalar), 4)
                }
            }
            Intrinsic::BufferLoad | Intrinsic::BufferStore | Intrinsic::BufferAtomic(_) => {
                self.buffer_access(value, intrinsic)?
            }
            _ => {
                self.side_effect(intrinsic, args, constant(0))?;
                Words::new()
            }
        })
    }

    fn side_effect(&mut self, intrinsic: Intrinsic, args: &[Value], immediate: u32) -> Option<()> {
        match intrinsic {
            Intrinsic::Control(op) => self.control(op, immediate as i32),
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
            Intrinsic::SendMessage => {
                let payload = self.word(args[1]);
                self.set_m0(payload);
                self.control(I::S_SENDMSG, immediate as i32);
                self.mark(Traits::GLUED);
            }
            Intrinsic::SetRegister => {
                let (mut instr, word) = (self.start(I::S_SETREG_B32), self.word(args[1]));
                self.bind_words(&mut instr, Slot::SRC0, &[word], Bank::Scalar);
                (instr.inst.immediate, instr.traits) = (immediate as i32 & 0xFFFF, Traits::BARRIER);
                self.push(instr);
            }
            Intrinsic::Trap(number) => self.control(I::S_TRAP, number),
            Intrinsic::Fence => self.drain(Accesses::empty()),
            Intrinsic::Hint => {}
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

    /// A constant after the instruction's own operands asks for clamping.
    pub(super) fn single_instruction(&mut self, op: I, args: &[Value]) -> Option<Words> {
        let specs =
            || self.target.row(op).into_iter().flat_map(|row| row.operands()).filter(|spec| spec.slot.is_source());
        let (operands, clamp) = args.split_at_checked(specs().count())?;
        if !specs().zip(operands).all(|(spec, &arg)| self.dwords(self.e.ty(arg)) == spec.ty.dwords.into()) {
            return None;
        }
        let takes_modifiers = self.target.row(op)?.format != Format::Vop3p;
        let source = |&arg: &Value| if takes_modifiers { self.float_source(arg) } else { self.words(arg).into() };
        let mut sources: SmallVec<[_; 3]> = operands.iter().map(source).collect();
        let mut instr = self.with_sources(op, &mut sources);
        if clamp.first().is_some_and(|&clamp| self.e.bits_of(clamp) == Some(1)) {
            instr.inst.set(Modifier::Clamp, 1);
        }
        instr.traits.set(Traits::ACCUMULATES, op == I::V_FMA_DX9_ZERO_F32);
        Some(self.complete(instr)[0].clone())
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

    /// The accumulator is updated in place, since it may overlap the result wholly or not at all.
    fn matrix(&mut self, op: I, args: &[Value]) -> Option<Words> {
        let (e, mut instr) = (self.e, self.start(op));
        let row = instr.inst.row;
        // WMMA has a flag before each factor, and MFMA has all its flags last.
        let is_matrix = |&(index, &arg): &(usize, &Value)| {
            if row.format == Format::Mai { index < 3 } else { e.ty(arg) != Type::I1 }
        };
        let (matrices, controls): (Vec<_>, Vec<_>) = args.iter().enumerate().partition(is_matrix);
        let controls = controls
            .iter()
            .map(|&(_, &control)| e.bits_of(control).map(|bits| bits as u32))
            .collect::<Option<Vec<_>>>()?;
        let (&[(_, &a), (_, &b), (_, &c)], true) = (&matrices[..], self.target.generation != Generation::Gfx9) else {
            return None;
        };
        match (row.format, &controls[..]) {
            (Format::Mai, &[cbsz, abid, blgp]) => {
                [(Modifier::Cbsz, cbsz), (Modifier::Abid, abid), (Modifier::Blgp, blgp)]
                    .into_iter()
                    .for_each(|(field, bits)| instr.inst.set(field, bits & field.maximum()));
            }
            (Format::Vop3p, [] | [0] | [_, _, _]) => {}
            _ => return None,
        }
        let words = [a, b, c].map(|matrix| self.words(matrix));
        if !words.iter().zip(0..).all(|(words, index)| {
            row.operand(Slot::source(index)).is_some_and(|spec| usize::from(spec.ty.dwords) == words.len())
        }) {
            return None;
        }
        self.bind_words(&mut instr, Slot::SRC0, &words[0], Bank::Vector);
        self.bind_words(&mut instr, Slot::SRC1, &words[1], Bank::Vector);
        if let (Format::Vop3p, &[a_is_signed, b_is_signed, clamp]) = (row.format, &controls[..]) {
            instr.inst.set(Modifier::NegLo, a_is_signed | b_is_signed << 1);
            instr.inst.set(Modifier::Clamp, clamp);
        }
        let len = words[2].len();
        let is_zero = words[2].iter().all(|word| matches!(word, Word::Const(0) | Word::Undef));
        let result = match words[2][0] {
            _ if is_zero => self.fresh(Bank::Vector, len),
            _ => self.copy(&words[2], Bank::Vector),
        };
        self.bind(&mut instr, Slot::DST, result, len);
        if is_zero {
            (instr.inst[Slot::SRC2], instr.traits) = (Operand::integer(0)?, Traits::EARLY);
        } else {
            self.bind(&mut instr, Slot::SRC2, result, len);
        }
        self.push(instr);
        Some(run_of(result, len))
    }

    fn buffer_access(&mut self, value: Value, intrinsic: Intrinsic) -> Option<Words> {
        let (e, ty, args) = (self.e, self.e.ty(value), self.e.f.args(value));
        let (data, rest) = args.split_at(usize::from(intrinsic != Intrinsic::BufferLoad));
        let (&[descriptor, ref index @ ..], &[mut offset, scalar_offset, policy]) = rest.split_last_chunk()? else {
            return None;
        };
        let bytes = e.types().store_size(data.first().map_or(ty, |&data| e.ty(data)));
        let op = match intrinsic {
            Intrinsic::BufferAtomic(name) => self.cx.op_named(&format!("buffer_atomic_{name}"))?,
            Intrinsic::BufferLoad => Family::Buffer.load(bytes, false)?,
            _ => Family::Buffer.store(bytes)?,
        };
        let mut data = data.first().map(|&data| self.words(data)).unwrap_or_default();
        let (descriptor_words, mut instr) = (self.words(descriptor), self.start(op));
        let is_packed = |len: usize| len == 0 || len == bytes.div_ceil(4) as usize;
        let is_uniform = !self.divergence.is_divergent(descriptor) && !self.divergence.is_divergent(scalar_offset);
        if descriptor_words.len() != 4
            || !is_uniform
            || !is_packed(data.len())
            || !is_packed(self.dwords(ty))
            || !self.target.supports(op)
        {
            return None;
        }
        // A sum that wraps would be in bounds where its parts are not.
        if let Some(Inst { op: Op::Add | Op::Or, flags, args: [base, added, _], .. }) = self.peek(offset)
            && flags.intersects(Flags::NUW | Flags::DISJOINT)
            && let Some(added) =
                e.bits_of(added).filter(|&added| instr.inst.offset_range(self.target).contains(&(added as i64)))
        {
            (offset, instr.inst.immediate) = (base, added as i32);
        }
        let (offset, scalar_offset, policy) = (self.word(offset), self.word(scalar_offset), e.bits_of(policy)? as u32);
        self.bind_words(&mut instr, Slot::BASE, &descriptor_words, Bank::Scalar);
        let address: Words =
            index.iter().map(|&index| self.word(index)).chain((offset != Word::Const(0)).then_some(offset)).collect();
        if !address.is_empty() {
            self.bind_words(&mut instr, Slot::ADDR, &address, Bank::Vector);
        }
        instr.inst.set(Modifier::Idxen, index.len() as u32);
        instr.inst.set(Modifier::Offen, (offset != Word::Const(0)).into());
        instr.inst[Slot::SOFFSET] = self.no_offset();
        if scalar_offset != Word::Const(0) {
            self.bind_words(&mut instr, Slot::SOFFSET, &[scalar_offset], Bank::Scalar);
        }
        let is_atomic = matches!(intrinsic, Intrinsic::BufferAtomic(_));
        let fields: &[_] = match self.target.generation {
            Generation::Gfx12 => &[(Modifier::Th, 0), (Modifier::Scope, 3)],
            _ => &[(Modifier::Glc, 0), (Modifier::Slc, 1), (Modifier::Dlc, 2), (Modifier::Scc, 4)],
        };
        for &(field, shift) in
            fields.iter().filter(|(field, _)| instr.inst.admits(self.target, *field)).collect::<Vec<_>>()
        {
            instr.inst.set(field, (policy & !u32::from(is_atomic)) >> shift & field.maximum());
        }
        let is_unused = is_atomic && e.uses(value) == 0;
        if intrinsic == Intrinsic::BufferLoad {
            data.clear();
        }
        let result = self.complete_access(instr, &data, if is_unused { 0 } else { self.dwords(ty) });
        let is_volatile = policy >> 31 != 0;
        self.mark(if intrinsic == Intrinsic::BufferLoad && !is_volatile {
            Traits::READS_MEMORY
        } else {
            Traits::READS_MEMORY | Traits::WRITES_MEMORY
        });
        Some(if is_unused { smallvec![Word::Undef; self.dwords(ty)] } else { result })
    }
}
