//! The intrinsics that are one instruction, by the roles that their table gives the arguments.

use madcap_amd_isa::{Feature, Flags as RowFlags, Format, Modifier, Operand, Role, Slot, SourceModifiers};

use super::builder::{Source, run_of};
use super::integer::SHIFT_LEFT;
use super::*;
use crate::intrinsics::{Kind, Recipe};
use crate::mir::Instr;
use crate::space;

/// The arguments of a recipe, sorted by role.
#[derive(Default)]
struct Arguments {
    sources: SmallVec<[Value; 3]>,
    /// What the destination starts as, and whether that is the third source too.
    old: Option<(Value, bool)>,
    address: Option<Value>,
    m0: Option<Word>,
    /// Each with its role, and the number of sources before it.
    constants: SmallVec<[(u8, u32, usize); 4]>,
}

impl Selector<'_> {
    /// Nothing if the arguments do not suit it.
    pub(super) fn follow(&mut self, recipe: Recipe, ty: Type, args: &[Value]) -> Option<Words> {
        let mut sorted = Arguments::default();
        for (&role, &arg) in recipe.roles.iter().zip(args) {
            match role {
                b's' | b'v' => sorted.sources.push(arg),
                b'o' => sorted.old = Some((arg, false)),
                b'a' => (sorted.old, _) = (Some((arg, true)), sorted.sources.push(arg)),
                b'p' => sorted.address = Some(arg),
                b'm' => sorted.m0 = Some(self.word(arg)),
                b'r' => {
                    let resource = self.word(arg);
                    sorted.m0 = Some(self.dword(SHIFT_LEFT, resource, Word::Const(16)));
                }
                _ => sorted.constants.push((role, self.e.bits_of(arg)? as u32, sorted.sources.len())),
            }
        }
        let format = self.target.row(recipe.op)?.format;
        match () {
            () if recipe.roles.contains(&b'v') => {
                (0..self.dwords(ty)).map(|dword| Some(self.compute(recipe, &sorted, Some(dword))?[0])).collect()
            }
            () if format.is_vector_alu() => self.compute(recipe, &sorted, None),
            () => self.act(recipe, &sorted, ty, args),
        }
    }

    /// One vector instruction, on whole values or on one dword of the first source.
    fn compute(&mut self, Recipe { op, kind, .. }: Recipe, sorted: &Arguments, dword: Option<usize>) -> Option<Words> {
        let row = self.target.row(op)?;
        let cut = |words: Words| dword.map_or(Some(words.clone()), |dword| Some(smallvec![*words.get(dword)?]));
        let specs = row.operands().iter().filter(|spec| spec.slot.is_source());
        let mut sources = SmallVec::<[Source; 3]>::new();
        for (spec, &arg) in specs.clone().zip(&sorted.sources) {
            let takes_modifiers = spec.modifiers == SourceModifiers::Float && dword.is_none();
            let mut source = if takes_modifiers { self.float_source(arg) } else { self.words(arg).into() };
            let mut wanted = spec.ty.dwords.into();
            if sources.is_empty() {
                source.words = cut(source.words)?;
            }
            // The formats of a scaled product's factors say how many registers they fill.
            if let Some(role) = [b'C', b'B'].get(sources.len()).filter(|_| row.format == Format::MaiScale) {
                wanted =
                    *[8, 8, 6, 6, 4].get(sorted.constants.iter().find(|constant| constant.0 == *role)?.1 as usize)?;
                source.words.truncate(wanted);
            }
            sources.push((source.words.len() == wanted).then_some(source)?);
        }
        let len = row.operand(Slot::DST).map_or(0, |spec| spec.ty.dwords.into());
        let old = match sorted.old {
            Some((old, _)) => Some(cut(self.words(old)).filter(|words| words.len() == len)?),
            None => None,
        };
        if sources.len() != specs.count() {
            return None;
        }
        let swaps = matches!(op, I::V_PERMLANE16_SWAP_B32 | I::V_PERMLANE32_SWAP_B32);
        let swapped = swaps.then(|| run_of(self.copy(&sources[0].words, Bank::Vector), 1));
        swapped.iter().for_each(|copy| sources[0] = copy.clone().into());

        // An addend is updated in place, since it may overlap the result wholly or not at all.
        let is_addend = sorted.old.is_some_and(|(_, is_addend)| is_addend);
        let bank = self.matrix_bank(op);
        let starts_at_zero = is_addend
            && bank == Bank::Vector
            && !sorted.constants.iter().any(|constant| constant.0 == b'2')
            && old.iter().flatten().all(|word| matches!(word, Word::Const(0) | Word::Undef));
        let result = old.filter(|_| !starts_at_zero).map(|old| self.copy(&old, bank));
        if let Some(result) = result.filter(|_| is_addend) {
            sources[2] = run_of(result, len).into();
        }
        let mut instr = self.with_sources(op, &mut sources);
        instr.traits.set(Traits::ACCUMULATES, op == I::V_FMA_DX9_ZERO_F32);
        instr.traits.set(Traits::EARLY, starts_at_zero || kind == Kind::Apart && result.is_none());
        instr.traits.set(Traits::SWAPS, swaps);
        let mut words = match result {
            Some(result) => {
                self.bind(&mut instr, Slot::DST, result, len);
                if is_addend {
                    self.bind(&mut instr, Slot::SRC2, result, len)
                } else {
                    instr.traits |= Traits::UPDATES
                }
                self.push(instr);
                run_of(result, len)
            }
            None => self.complete(instr)[0].clone(),
        };
        // A source that is still read afterwards cannot share the result's register.
        if kind == Kind::Apart && result.is_some() {
            let start = self.out.mir.instrs.len() - 1;
            self.set_constants(sorted);
            (0..sources.len()).map(Slot::source).filter(|slot| instr.regs[slot.index()] != 0).for_each(|slot| {
                self.marker(Slot::SRC0, instr.regs[slot.index()], instr.inst[slot].dwords().into(), Traits::empty())
            });
            self.glue_since(start);
            self.mark(Traits::BARRIER);
        } else {
            self.set_constants(sorted);
        }
        words.extend(swapped.into_iter().flatten());
        Some(words)
    }

    /// Where the result of an instruction with an addend goes.
    pub(super) fn matrix_bank(&self, op: I) -> Bank {
        let is_apart = !self.target.has(Feature::UnifiedAccumulators);
        if is_apart && self.target.row(op).is_some_and(|row| row.format == Format::Mai) {
            Bank::Accumulator
        } else {
            Bank::Vector
        }
    }

    fn set_constants(&mut self, sorted: &Arguments) {
        let target = self.target;
        let inst = &mut self.last().inst;
        for &(role, bits, sources_before) in &sorted.constants {
            let mut add = |field: Modifier, bits: u32| inst.set(field, inst.get(field) | bits);
            match role {
                b'n' => add(Modifier::NegLo, bits << sources_before),
                b'c' => add(Modifier::Clamp, bits),
                b't' => add(Modifier::Bitop3, bits),
                b'C' => add(Modifier::Cbsz, bits),
                b'A' => add(Modifier::Abid, bits),
                b'B' => add(Modifier::Blgp, bits),
                b'F' => add(Modifier::Fi, bits),
                b'Z' => add(Modifier::BoundCtrl, bits),
                b'x' => {
                    add(Modifier::OpSel, (bits & 1) << (sources_before - 3));
                    add(Modifier::OpSelHi, (bits >> 1 & 1) << (sources_before - 3));
                }
                b'y' if target.generation >= madcap_amd_isa::Generation::Gfx12 => add(Modifier::ByteSel, bits),
                b'y' => add(Modifier::OpSel, (bits & 3) << 2),
                b'0'..=b'3' => add(Modifier::OpSel, (bits & 3) << (role - b'0')),
                _ => {}
            }
        }
    }

    /// A scalar or memory instruction.
    fn act(&mut self, Recipe { op, kind, .. }: Recipe, sorted: &Arguments, ty: Type, args: &[Value]) -> Option<Words> {
        let mut sources: SmallVec<[Source; 2]> = sorted.sources.iter().map(|&arg| self.words(arg).into()).collect();
        let row = self.target.row(op)?;
        let registers = || row.operands().iter().filter(|spec| spec.role == Role::Value && spec.slot.is_source());
        let mut slots = registers().filter(|spec| sorted.address.is_none() || spec.slot == Slot::DATA);
        if !sources.iter().all(|source| slots.next().is_some_and(|spec| source.words.len() == spec.ty.dwords.into())) {
            return None;
        }
        let mut instr = if row.format.is_scalar_alu() { self.with_sources(op, &mut sources) } else { self.start(op) };
        if let Some(&(_, immediate, _)) = sorted.constants.iter().find(|constant| constant.0 == b'i') {
            self.set_immediate(&mut instr, immediate as i32);
        }
        match sorted.address {
            Some(address) => {
                let family = self.family_of(self.e.ty(address).space())?;
                (family == if row.format == Format::Ds { Family::Lds } else { Family::Global }).then_some(())?;
                self.place_address(&mut instr, family, address, 0, None);
            }
            None if row.format == Format::Ds && !sources.is_empty() => {
                let first = sources.remove(0);
                // GWS reads an aligned pair of registers, and uses the first.
                let padded = [first.words[0], Word::Undef];
                let register = self.in_bank(&padded[..1 + usize::from(row.has(RowFlags::GDS_ONLY))], Bank::Vector);
                self.bind(&mut instr, Slot::ADDR, register, 1);
            }
            None => {}
        }
        if args.first().is_some_and(|&arg| self.e.ty(arg) == Type::pointer(space::GDS)) {
            instr.inst.set(Modifier::Gds, 1);
        }
        instr.traits = match kind {
            Kind::Effect => Traits::BARRIER,
            Kind::Reads => Traits::READS_LDS | Traits::READS_MEMORY,
            _ => Traits::empty(),
        };
        if let Some(m0) = sorted.m0 {
            self.set_m0(m0);
            instr.traits |= Traits::GLUED;
        }
        Some(self.complete_action(instr, sources.first().map_or(&[], |data| &data.words), ty))
    }

    fn complete_action(&mut self, instr: Instr, data: &[Word], ty: Type) -> Words {
        let row = instr.inst.row;
        match row.op {
            _ if !row.format.is_scalar_alu() && row.format != Format::Smem => {
                let result = row.operand(Slot::DST).filter(|_| !row.has(RowFlags::GDS_ONLY));
                self.complete_access(instr, data, result.map_or(0, |spec| spec.ty.dwords.into()))
            }
            I::S_BARRIER_SIGNAL_ISFIRST if ty == Type::I1 => {
                // A barrier that does not exist leaves SCC alone, and every wave is then the first.
                let start = self.out.mir.instrs.len();
                self.valu(I::S_CMP_EQ_U32, [0.into(), 0.into()]);
                self.push(instr);
                let mask = self.scc_as_mask();
                self.glue_since(start);
                mask
            }
            _ => self.complete(instr)[0].clone(),
        }
    }

    pub(super) fn set_immediate(&self, instr: &mut Instr, immediate: i32) {
        match instr.inst.row.operands().iter().find(|spec| spec.role >= Role::Barrier) {
            Some(spec) if spec.role == Role::Barrier => {
                instr.inst[spec.slot] = Operand::integer(immediate.into()).unwrap_or(Operand::M0)
            }
            None if instr.inst.row.format != Format::Ds => {}
            _ => instr.inst.immediate = immediate & 0xFFFF,
        }
    }
}
