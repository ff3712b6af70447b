//! Emits instructions, and puts each operand where the instruction can take it from.

use madcap_amd_isa::{Class, Feature, Flags as RowFlags, Form, Inst as Machine, Operand, OperandSpec, Role, Slot};

use super::*;
use crate::mir::Instr;

/// A source operand, with its `neg` and `abs` modifiers.
#[derive(Clone)]
pub struct Source {
    pub words: Words,
    pub modifiers: u32,
}

impl From<Word> for Source {
    fn from(word: Word) -> Self {
        Self { words: smallvec![word], modifiers: 0 }
    }
}

impl From<u32> for Source {
    fn from(bits: u32) -> Self {
        Word::Const(bits).into()
    }
}

impl From<Words> for Source {
    fn from(words: Words) -> Self {
        Self { words, modifiers: 0 }
    }
}

impl From<&[Word]> for Source {
    fn from(words: &[Word]) -> Self {
        Words::from_slice(words).into()
    }
}

#[inline]
pub fn run_of(first: Reg, len: usize) -> Words {
    if len <= 4 {
        return Words::from_buf_and_len([0, 1, 2, 3].map(|index| Word::Reg(first + index)), len);
    }
    (first..first + len as Reg).map(Word::Reg).collect()
}

/// The bits of an operand that is wholly constant and repeats no more than two dwords.
fn constant_bits(words: &[Word]) -> Option<u64> {
    let bits = |word: &Word| match *word {
        Word::Undef => Some(0),
        Word::Const(bits) => Some(u64::from(bits)),
        Word::Reg(_) => None,
    };
    match words {
        [only] => bits(only),
        [low, high] => Some(bits(low)? | bits(high)? << 32),
        _ => words.iter().all(|word| bits(word) == Some(0)).then_some(0),
    }
}

/// The instruction that does the same with its first two sources exchanged.
pub fn commuted(op: I) -> Option<I> {
    const PAIRS: [(I, I); 5] = [
        (I::V_SUB_F32, I::V_SUBREV_F32),
        (I::V_SUB_F16, I::V_SUBREV_F16),
        (I::V_SUB_NC_U32, I::V_SUBREV_NC_U32),
        (I::V_SUB_CO_U32, I::V_SUBREV_CO_U32),
        (I::V_SUB_CO_CI_U32, I::V_SUBREV_CO_CI_U32),
    ];
    match op {
        I::V_ADD_F32
        | I::V_MUL_F32
        | I::V_MIN_F32
        | I::V_MAX_F32
        | I::V_FMAC_F32
        | I::V_MAC_F32
        | I::V_MUL_DX9_ZERO_F32 => Some(op),
        I::V_ADD_F16 | I::V_MUL_F16 | I::V_MIN_F16 | I::V_MAX_F16 | I::V_FMAC_F16 | I::V_FMAC_F64 => Some(op),
        I::V_ADD_NC_U32 | I::V_ADD_CO_U32 | I::V_ADD_CO_CI_U32 | I::V_MUL_U32_U24 | I::V_MUL_I32_I24 => Some(op),
        I::V_AND_B32 | I::V_OR_B32 | I::V_XOR_B32 | I::V_MIN_U32 | I::V_MAX_U32 | I::V_MIN_I32 | I::V_MAX_I32 => {
            Some(op)
        }
        _ => PAIRS.into_iter().find(|&(plain, _)| plain == op).map(|(_, reversed)| reversed),
    }
}

/// What is left of an instruction's share of scalar operands.
struct Bus {
    room: usize,
    taken: SmallVec<[Words; 2]>,
}

impl Bus {
    fn take(&mut self, words: &[Word]) -> bool {
        if self.taken.iter().any(|taken| taken[..] == *words) {
            return true;
        }
        self.taken.push(Words::from_slice(words));
        self.taken.len() <= self.room || self.taken.pop().is_none()
    }
}

impl Selector<'_> {
    /// An instruction with no operands yet. Selection asks only for what the GPU has, so the fault is a last resort.
    #[inline]
    pub(super) fn start(&mut self, op: I) -> Instr {
        let inst = Machine::new(self.target, op).unwrap_or_else(|| {
            self.unsupported(Type::VOID, format_args!("the instruction '{}'", op.name()));
            crate::finish::instruction(self.target, I::S_NOP)
        });
        Instr::new(inst, self.origin)
    }

    #[inline]
    pub(super) fn push(&mut self, instr: Instr) {
        let index = self.out.mir.add(instr);
        self.out.mir.blocks[self.block].code.push(index);
    }

    pub(super) fn fresh(&mut self, bank: Bank, len: usize) -> Reg {
        self.out.mir.new_group(bank, len as u8)
    }

    pub(super) fn fresh_mask(&mut self) -> Reg {
        let mask = self.fresh(Bank::Scalar, self.dwords(Type::I1));
        self.out.mir.group_mut(mask).is_mask = true;
        mask
    }

    pub(super) fn fixed(&mut self, bank: Bank, number: u16, len: usize) -> Reg {
        let reg = self.fresh(bank, len);
        self.out.mir.group_mut(reg).fixed = Some(number);
        reg
    }

    pub(super) fn bind(&self, instr: &mut Instr, slot: Slot, reg: Reg, len: usize) {
        instr.inst[slot] = self.out.mir.bank(reg).operand(0, len as u8);
        instr.regs[slot.index()] = reg;
    }

    /// Binds a slot to new registers, and gives them.
    pub(super) fn bind_result(&mut self, instr: &mut Instr, slot: Slot, bank: Bank, len: usize) -> Words {
        let first = self.fresh(bank, len);
        self.bind(instr, slot, first, len);
        run_of(first, len)
    }

    pub(super) fn bind_words(&mut self, instr: &mut Instr, slot: Slot, words: &[Word], bank: Bank) {
        let first = self.in_bank(words, bank);
        self.bind(instr, slot, first, words.len());
    }

    /// Only a uniform value may be moved from a vector register to a scalar one.
    pub(super) fn assign(&mut self, to: Reg, from: Word) {
        let (bank, from_bank) =
            (self.out.mir.bank(to), if let Word::Reg(reg) = from { Some(self.out.mir.bank(reg)) } else { None });
        // Accumulators take only VGPRs and inline constants, and give only to VGPRs.
        let is_direct = match (bank, from) {
            (Bank::Scalar, _) => from_bank != Some(Bank::Accumulator),
            (Bank::Accumulator, Word::Const(bits)) => bits <= 64,
            (Bank::Accumulator, _) => from_bank != Some(Bank::Scalar),
            (Bank::Vector, _) => true,
        };
        if !is_direct {
            let carrier = self.copy(&[from], Bank::Vector);
            return self.assign(to, Word::Reg(carrier));
        }
        let mut instr = self.start(match (bank, from_bank) {
            (Bank::Scalar, Some(Bank::Vector)) => I::V_READFIRSTLANE_B32,
            (Bank::Scalar, _) => I::S_MOV_B32,
            _ => I::V_MOV_B32,
        });
        self.bind(&mut instr, Slot::DST, to, 1);
        match from {
            Word::Undef => instr.traits = Traits::MARKER,
            Word::Const(bits) => drop(instr.inst.set_constant(self.target, Slot::SRC0, bits.into())),
            Word::Reg(reg) => self.bind(&mut instr, Slot::SRC0, reg, 1),
        }
        instr.traits.set(Traits::COPY, from_bank == Some(bank));
        self.push(instr);
    }

    pub(super) fn assign_all(&mut self, to: Reg, from: &[Word]) {
        from.iter().zip(to..).for_each(|(&word, reg)| self.assign(reg, word));
    }

    /// New registers with these contents, which the caller may change.
    pub(super) fn copy(&mut self, words: &[Word], bank: Bank) -> Reg {
        let first = self.fresh(bank, words.len());
        self.assign_all(first, words);
        first
    }

    /// The first of a run of registers, suitably aligned, that hold these dwords.
    pub(super) fn in_bank(&mut self, words: &[Word], bank: Bank) -> Reg {
        if let Word::Reg(first) = words[0] {
            let (group, len) = (self.out.mir.group(first), words.len() as u32);
            let align = crate::allocate::alignment(self.target, bank, len);
            let is_run = words.iter().zip(first..).all(|(&word, reg)| word == Word::Reg(reg));
            if group.bank == bank
                && is_run
                && first + len <= group.first + Reg::from(group.len)
                && (first - group.first).is_multiple_of(align)
            {
                return first;
            }
        }
        let key = (Words::from_slice(words), bank);
        if let Some(&earlier) = self.made.copies.get(&key) {
            return earlier;
        }
        let first = self.copy(words, bank);
        self.made.copies.insert(key, first);
        first
    }

    fn inline(&self, spec: &OperandSpec, words: &[Word]) -> Option<Operand> {
        let bits = constant_bits(words).filter(|_| spec.class.takes(Class::INLINE))?;
        match spec.role {
            Role::Mask => None,
            _ if spec.ty.is_half() => Operand::inline(self.target, spec.ty, bits & 0xFFFF),
            // What an inline constant puts in the high half of a packed operand differs between generations.
            _ if spec.ty.count > 1 => Operand::integer(0).filter(|_| bits == 0),
            _ => Operand::inline(self.target, spec.ty, bits),
        }
    }

    fn literal(&self, spec: &OperandSpec, words: &[Word]) -> Option<u32> {
        match (words, spec.ty.element) {
            _ if spec.role == Role::Mask => None,
            // llvm-mc would make an inline constant of some, which these GPUs read as a float.
            (_, madcap_amd_isa::Element::F16) if !self.target.has(Feature::HalfInlineConstants) => None,
            (&[Word::Const(bits)], _) => Some(if spec.ty.is_half() { bits & 0xFFFF } else { bits }),
            (&[Word::Const(0), Word::Const(high)], madcap_amd_isa::Element::F64) => Some(high),
            _ => None,
        }
    }

    /// Before gfx10 only the short forms take a literal, as their first source. Arranges that if it can.
    fn prefers_short_form(&self, op: &mut I, sources: &mut [Source]) -> bool {
        let Some(row) = self.target.row(*op).filter(|_| !self.target.has(Feature::Vop3Literal)) else { return false };
        let is_literal = |source: &Source, slot| {
            row.operand(slot).is_some_and(|spec| {
                self.literal(spec, &source.words).is_some() && self.inline(spec, &source.words).is_none()
            })
        };
        let has_mask = || row.operands().iter().any(|spec| spec.role == Role::Mask);
        if !row.format.is_short() || sources.iter().any(|source| source.modifiers != 0) || has_mask() {
            return false;
        }
        match sources {
            [only] => is_literal(only, Slot::SRC0),
            [first, second] if is_literal(first, Slot::SRC0) => !self.is_scalar(&second.words),
            [first, second] if is_literal(second, Slot::SRC1) && !self.is_scalar(&first.words) => {
                commuted(*op).map(|other| (*op = other, std::mem::swap(first, second))).is_some()
            }
            _ => false,
        }
    }

    /// An ALU instruction with its sources in place, and no destination yet.
    pub(super) fn with_sources(&mut self, mut op: I, sources: &mut [Source]) -> Instr {
        let is_short = self.prefers_short_form(&mut op, sources);
        let mut instr = self.start(op);
        let (row, target) = (instr.inst.row, self.target);
        if !is_short && row.format.is_short() && row.has_form(target, Form::E64) {
            instr.inst = instr.inst.in_form(Form::E64);
        }
        let is_scalar = row.format.is_scalar_alu();
        let mut bus = Bus {
            room: if is_scalar { usize::MAX } else { instr.inst.constant_bus_limit(target) },
            taken: SmallVec::new(),
        };
        if matches!(op, I::V_DIV_FMAS_F32 | I::V_DIV_FMAS_F64) {
            bus.room -= 1;
        }
        let (form, mut later) = (instr.inst.form(), SmallVec::<[_; 3]>::new());
        for (spec, source) in row.operands().iter().filter(|spec| spec.slot.is_source()).zip(&*sources) {
            match source.words[..] {
                // What cannot be in a vector register has first call on the bus.
                _ if !spec.class.takes(Class::VGPR) => {
                    self.place_source(&mut instr, &row.operand_in(target, form, *spec), source, &mut bus)
                }
                [Word::Reg(reg)] if self.out.mir.bank(reg) == Bank::Vector => {
                    (instr.inst[spec.slot], instr.regs[spec.slot.index()]) =
                        (Operand::vgpr(0).with(source.modifiers), reg)
                }
                _ => later.push((spec, source)),
            }
        }
        for (&spec, source) in later {
            self.place_source(&mut instr, &row.operand_in(target, form, spec), source, &mut bus);
        }
        instr
    }

    fn place_source(&mut self, instr: &mut Instr, spec: &OperandSpec, source: &Source, bus: &mut Bus) {
        let words = &source.words[..];
        if let Some(inline) = self.inline(spec, words).filter(|_| spec.role != Role::Constant) {
            instr.inst[spec.slot] = inline;
        } else if let Some(bits) = self.literal(spec, words)
            && (spec.class.takes(Class::LITERAL) || spec.role == Role::Constant)
            && (!instr.inst.has_literal() || instr.inst.literal == bits)
            && bus.take(&[Word::Const(bits), Word::Undef, Word::Undef])
        {
            (instr.inst[spec.slot], instr.inst.literal) = (Operand::LITERAL, bits);
        } else {
            let can_be_scalar = spec.class.takes(Class::SCALAR) && self.is_scalar(words);
            let is_scalar =
                (can_be_scalar || !spec.class.takes(Class::VGPR)) && bus.take(words) || !spec.class.takes(Class::VGPR);
            self.bind_words(instr, spec.slot, words, if is_scalar { Bank::Scalar } else { Bank::Vector });
        }
        instr.inst[spec.slot] = instr.inst[spec.slot].with(source.modifiers);
    }

    /// Gives an ALU instruction new destinations, emits it, and returns those.
    pub(super) fn complete(&mut self, mut instr: Instr) -> [Words; 2] {
        let mut results = [Words::new(), Words::new()];
        for spec in instr.inst.row.operands().iter().filter(|spec| spec.slot <= Slot::DST1) {
            let first = match spec.role {
                Role::Mask => self.fresh_mask(),
                _ => self.fresh(
                    if spec.class.takes(Class::VGPR) { Bank::Vector } else { Bank::Scalar },
                    spec.ty.dwords.into(),
                ),
            };
            let len = self.out.mir.group(first).len.into();
            self.bind(&mut instr, spec.slot, first, len);
            results[spec.slot.index()] = run_of(first, len);
        }
        self.push(instr);
        results
    }

    /// Any ALU instruction, vector or scalar.
    pub(super) fn valu<const N: usize>(&mut self, op: I, mut sources: [Source; N]) -> Words {
        let instr = self.with_sources(op, &mut sources);
        let [result, _] = self.complete(instr);
        result
    }

    /// The same with sources and a result of one dword.
    pub(super) fn alu<const N: usize>(&mut self, op: I, sources: [Word; N]) -> Word {
        self.valu(op, sources.map(Source::from)).first().copied().unwrap_or(Word::Undef)
    }

    /// The scalar instruction if the operands allow it, else the vector one. The operands are in the scalar one's order.
    pub(super) fn either(&mut self, [scalar, vector]: [I; 2], a: &[Word], b: &[Word]) -> Words {
        match self.target.row(vector) {
            _ if self.is_scalar(a) && self.is_scalar(b) && self.target.supports(scalar) => {
                self.valu(scalar, [a.into(), b.into()])
            }
            Some(row) if row.has(RowFlags::REVERSED) || row.op.name().contains("rev_") => {
                self.valu(vector, [b.into(), a.into()])
            }
            _ => self.valu(vector, [a.into(), b.into()]),
        }
    }

    /// The instruction for masks of this wave size.
    pub(super) fn for_masks(&self, [narrow, wide]: [I; 2]) -> I {
        if self.target.wave_size() == 32 { narrow } else { wide }
    }

    /// `if_true` in the lanes of a mask, and `if_false` in the others.
    pub(super) fn pick(&mut self, if_true: Word, if_false: Word, mask: &[Word]) -> Word {
        self.valu(I::V_CNDMASK_B32, [if_false.into(), if_true.into(), mask.into()])[0]
    }

    /// An instruction with no register operands, which nothing moves past.
    pub(super) fn control(&mut self, op: I, immediate: i32) {
        let mut instr = self.start(op);
        self.set_immediate(&mut instr, immediate);
        instr.traits = Traits::BARRIER;
        self.push(instr);
    }

    /// A marker that defines or reads registers where no instruction does.
    pub(super) fn marker(&mut self, slot: Slot, first: Reg, len: usize, traits: Traits) {
        let mut instr = self.start(I::S_NOP);
        self.bind(&mut instr, slot, first, len);
        instr.traits = traits | Traits::MARKER;
        self.push(instr);
    }

    /// Glues together all that has been emitted since there were `start` instructions.
    pub(super) fn glue_since(&mut self, start: usize) {
        self.out.mir.instrs[start..].iter_mut().skip(1).for_each(|instr| instr.traits |= Traits::GLUED);
    }

    /// Sets M0 for the instruction that comes next, which must then be glued.
    pub(super) fn set_m0(&mut self, value: Word) {
        let mut instr = self.with_sources(I::S_MOV_B32, &mut [value.into()]);
        instr.inst[Slot::DST] = Operand::M0;
        self.push(instr);
    }
}
