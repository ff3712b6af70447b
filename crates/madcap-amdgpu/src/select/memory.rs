//! Loads, stores and atomics.

use madcap_amd_isa::{Feature, Generation, Modifier, Operand, Slot};

use super::builder::run_of;
use super::*;
use crate::mir::Instr;
use crate::ops::Special;
use crate::{abi, space};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Flat,
    Global,
    Scratch,
    Buffer,
    Lds,
}

/// By family: unsigned and signed bytes, unsigned and signed shorts, and one to four dwords.
#[rustfmt::skip]
const LOADS: [[I; 8]; 5] = [
    [I::FLAT_LOAD_U8, I::FLAT_LOAD_I8, I::FLAT_LOAD_U16, I::FLAT_LOAD_I16, I::FLAT_LOAD_B32, I::FLAT_LOAD_B64, I::FLAT_LOAD_B96, I::FLAT_LOAD_B128],
    [I::GLOBAL_LOAD_U8, I::GLOBAL_LOAD_I8, I::GLOBAL_LOAD_U16, I::GLOBAL_LOAD_I16,
     I::GLOBAL_LOAD_B32, I::GLOBAL_LOAD_B64, I::GLOBAL_LOAD_B96, I::GLOBAL_LOAD_B128],
    [I::SCRATCH_LOAD_U8, I::SCRATCH_LOAD_I8, I::SCRATCH_LOAD_U16, I::SCRATCH_LOAD_I16,
     I::SCRATCH_LOAD_B32, I::SCRATCH_LOAD_B64, I::SCRATCH_LOAD_B96, I::SCRATCH_LOAD_B128],
    [I::BUFFER_LOAD_U8, I::BUFFER_LOAD_I8, I::BUFFER_LOAD_U16, I::BUFFER_LOAD_I16,
     I::BUFFER_LOAD_B32, I::BUFFER_LOAD_B64, I::BUFFER_LOAD_B96, I::BUFFER_LOAD_B128],
    [I::DS_LOAD_U8, I::DS_LOAD_I8, I::DS_LOAD_U16, I::DS_LOAD_I16, I::DS_LOAD_B32, I::DS_LOAD_B64, I::DS_LOAD_B96, I::DS_LOAD_B128],
];

/// By family: a byte, a short, and one to four dwords.
#[rustfmt::skip]
const STORES: [[I; 6]; 5] = [
    [I::FLAT_STORE_B8, I::FLAT_STORE_B16, I::FLAT_STORE_B32, I::FLAT_STORE_B64, I::FLAT_STORE_B96, I::FLAT_STORE_B128],
    [I::GLOBAL_STORE_B8, I::GLOBAL_STORE_B16, I::GLOBAL_STORE_B32, I::GLOBAL_STORE_B64, I::GLOBAL_STORE_B96, I::GLOBAL_STORE_B128],
    [I::SCRATCH_STORE_B8, I::SCRATCH_STORE_B16, I::SCRATCH_STORE_B32, I::SCRATCH_STORE_B64, I::SCRATCH_STORE_B96, I::SCRATCH_STORE_B128],
    [I::BUFFER_STORE_B8, I::BUFFER_STORE_B16, I::BUFFER_STORE_B32, I::BUFFER_STORE_B64, I::BUFFER_STORE_B96, I::BUFFER_STORE_B128],
    [I::DS_STORE_B8, I::DS_STORE_B16, I::DS_STORE_B32, I::DS_STORE_B64, I::DS_STORE_B96, I::DS_STORE_B128],
];

const HIGH_HALF_STORES: [I; 5] = [
    I::FLAT_STORE_D16_HI_B16,
    I::GLOBAL_STORE_D16_HI_B16,
    I::SCRATCH_STORE_D16_HI_B16,
    I::BUFFER_STORE_D16_HI_B16,
    I::DS_STORE_B16_D16_HI,
];

/// By the logarithm of the number of dwords.
const SCALAR_LOADS: [I; 5] = [I::S_LOAD_B32, I::S_LOAD_B64, I::S_LOAD_B128, I::S_LOAD_B256, I::S_LOAD_B512];

impl Family {
    /// Nothing for a size that has no instruction.
    pub fn load(self, bytes: u64, is_signed: bool) -> Option<I> {
        let index = match bytes {
            1 | 2 => 2 * (bytes as usize - 1) + usize::from(is_signed),
            4 | 8 | 12 | 16 => 3 + bytes as usize / 4,
            _ => return None,
        };
        Some(LOADS[self as usize][index])
    }

    /// The mnemonic of an atomic with this [`atomic_name`]. In LDS, the one that returns the old value has its own.
    pub fn atomic(self, name: &str, returns: bool) -> String {
        let (verb, ty) = name.rsplit_once('_').unwrap_or((name, ""));
        match self {
            Self::Lds if verb == "swap" => format!("ds_storexchg_rtn_{ty}"),
            Self::Lds => format!("ds_{}{}_{ty}", verb.replace("csub", "sub_clamp"), if returns { "_rtn" } else { "" }),
            Self::Flat => format!("flat_atomic_{}", name.replace("csub", "sub_clamp")),
            Self::Global => format!("global_atomic_{name}"),
            Self::Buffer | Self::Scratch => format!("buffer_atomic_{name}"),
        }
    }

    pub fn store(self, bytes: u64) -> Option<I> {
        [1, 2, 4, 8, 12, 16].iter().position(|&size| size == bytes).map(|index| STORES[self as usize][index])
    }
}

/// The operation and type with which the mnemonics of an atomic end.
pub fn atomic_name(operation: AtomicOp, ty: Type, types: &Types) -> Option<String> {
    use AtomicOp::*;
    let (verb, kind) = match operation {
        FAdd if ty == Type::F16.vector(2) => return Some("pk_add_f16".into()),
        FAdd if ty == Type::BF16.vector(2) => return Some("pk_add_bf16".into()),
        Exchange => ("swap", 'b'),
        _ if ty.is_vector() => return None,
        And | Or | Xor => (operation.name(), 'b'),
        Add | Sub => (operation.name(), 'u'),
        SMin | SMax => (operation.name(), 'i'),
        UMin | UMax => (&operation.name()[1..], 'u'),
        FAdd | FMin | FMax => (&operation.name()[1..], 'f'),
        IncWrap => ("inc", 'u'),
        DecWrap => ("dec", 'u'),
        SubCond => ("cond_sub", 'u'),
        SubSat => ("csub", 'u'),
        Nand | FSub | FMaximum | FMinimum => return None,
    };
    Some(format!("{verb}_{kind}{}", types.bits(ty)))
}

impl Selector<'_> {
    pub(super) fn may_write_global_memory(&self, value: Value) -> bool {
        let inst = &self.e[value];
        match inst.op {
            _ if !inst.effects().contains(Flags::WRITES) => false,
            op if op.access().is_some() => !matches!(self.e.ty(inst.args[0]).space(), space::LDS | space::PRIVATE),
            _ => true,
        }
    }

    pub(super) fn family_of(&self, space: u32) -> Option<Family> {
        Some(match space {
            space::GLOBAL | space::CONSTANT if self.target.supports(I::GLOBAL_LOAD_B32) => Family::Global,
            space::GLOBAL | space::CONSTANT | space::FLAT if crate::machine::has_flat(self.target) => Family::Flat,
            space::GLOBAL | space::CONSTANT => Family::Buffer,
            space::LDS => Family::Lds,
            space::GDS if self.target.has(Feature::Gds) => Family::Lds,
            space::FAT => Family::Buffer,
            space::PRIVATE if abi::has_flat_scratch(self.target) => Family::Scratch,
            space::PRIVATE => Family::Buffer,
            _ => return None,
        })
    }

    pub(super) fn memory(&mut self, value: Value) -> Words {
        let Inst { op, ty, args: [address, operand, _], .. } = self.e[value];
        let (space, access) = (self.e.ty(address).space(), op.access().unwrap_or_default());
        let bytes = self.e.types().store_size(if ty == Type::VOID { self.e.ty(operand) } else { ty });
        if let Some(loaded) = self.scalar_access(value, access, bytes) {
            return loaded;
        }
        self.is_memory_dirty |= self.may_write_global_memory(value);
        let Some(family) = self.family_of(space) else {
            return self.unsupported(ty, format_args!("an access to address space {space}"));
        };
        if access.ordering != Ordering::NotAtomic && (bytes > 8 || access.align.bytes() < bytes) {
            return self.unsupported(ty, "an atomic that is wider than 64 bits or not aligned to its size");
        }
        self.before_access(op, access, space);
        let is_split = family == Family::Lds && access.align.bytes() < bytes;
        let started = match op {
            Op::Load(_) if is_split => {
                Some((self.start(if bytes == 8 { I::DS_LOAD_2ADDR_B32 } else { I::DS_LOAD_2ADDR_B64 }), Words::new()))
            }
            Op::Load(_) => {
                family.load(bytes, self.is_signed_load[value.index()]).map(|load| (self.start(load), Words::new()))
            }
            Op::Store(_) => self.start_store(family, operand, bytes, is_split),
            _ => self.start_atomic(value, family),
        };
        let Some((mut instr, data)) = started else { return self.no_instruction(value) };
        self.place_address(&mut instr, family, address, access.offset.into(), is_split.then_some(bytes as i64 / 2));
        self.set_cache_policy(&mut instr, op, access, space);
        let is_atomic = !matches!(op, Op::Load(_) | Op::Store(_));
        let wants_result = ty != Type::VOID && (!is_atomic || self.e.uses(value) > 0);
        instr.inst.set(Modifier::Gds, (space == space::GDS).into());
        let result = self.complete_access(instr, &data, if wants_result { self.dwords(ty) } else { 0 });
        let (reads, writes) = match space {
            space::LDS | space::GDS => (Traits::READS_LDS, Traits::WRITES_LDS),
            space::FLAT => (Traits::READS_LDS | Traits::READS_MEMORY, Traits::WRITES_LDS | Traits::WRITES_MEMORY),
            _ => (Traits::READS_MEMORY, Traits::WRITES_MEMORY),
        };
        self.mark(match op.effects() {
            effects if effects.contains(Flags::WRITES) => reads | writes,
            effects if effects.contains(Flags::READS) => reads,
            _ => Traits::empty(),
        });
        if access.is_plain() && space != space::GDS {
            self.mark(Traits::PLAIN);
        }
        self.after_access(op, access, space);
        result
    }

    /// Gives an access its data, and so many dwords of result. Emits it.
    pub(super) fn complete_access(&mut self, mut instr: Instr, data: &[Word], result_dwords: usize) -> Words {
        let row = instr.inst.row;
        if row.has(madcap_amd_isa::Flags::ATOMIC) && result_dwords > 0 {
            match self.target.generation >= Generation::Gfx12 {
                true => instr.inst.set(Modifier::Th, instr.inst.get(Modifier::Th) | 1),
                false => instr.inst.set(Modifier::Glc, 1),
            }
        }
        let mut result = Words::new();
        if row.operand(Slot::DATA1).is_some() {
            let (first, second) = data.split_at(data.len() / 2);
            self.bind_words(&mut instr, Slot::DATA, first, Bank::Vector);
            self.bind_words(&mut instr, Slot::DATA1, second, Bank::Vector);
        } else if result_dwords > 0 && row.operand(Slot::DST).is_none() {
            let first = self.copy(data, Bank::Vector);
            self.bind(&mut instr, Slot::DATA, first, data.len());
            (instr.traits, result) = (instr.traits | Traits::RETURNS_IN_DATA, run_of(first, result_dwords));
        } else if !data.is_empty() {
            self.bind_words(&mut instr, Slot::DATA, data, Bank::Vector);
        }
        if result_dwords > 0 && result.is_empty() {
            result = self.bind_result(&mut instr, Slot::DST, Bank::Vector, result_dwords);
        }
        instr.traits.set(Traits::LOAD, result_dwords > 0);
        // Before gfx9, M0 bounds every LDS address.
        if row.format == madcap_amd_isa::Format::Ds && self.target.generation < Generation::Gfx9 {
            self.out.needs_lds_bound = true;
        }
        // For the global data share it is the size, unless the instruction has its own use for it.
        if instr.inst.is_set(Modifier::Gds) && !instr.has(Traits::GLUED) {
            let declared = self.cx.numbers("amdgpu-gds-size").next().unwrap_or(0);
            self.set_m0(Word::Const(declared + self.cx.program.gds.bytes as u32));
            instr.traits |= Traits::GLUED;
        }
        self.push(instr);
        result
    }

    fn start_store(&mut self, family: Family, data: Value, bytes: u64, is_split: bool) -> Option<(Instr, Words)> {
        if is_split {
            return Some((
                self.start(if bytes == 8 { I::DS_STORE_2ADDR_B32 } else { I::DS_STORE_2ADDR_B64 }),
                self.words(data),
            ));
        }
        if let (2, (word, 16)) = (bytes, self.field_of(data))
            && self.target.supports(HIGH_HALF_STORES[family as usize])
        {
            return Some((self.start(HIGH_HALF_STORES[family as usize]), smallvec![word]));
        }
        Some((self.start(family.store(bytes)?), self.words(data)))
    }

    fn start_atomic(&mut self, value: Value, family: Family) -> Option<(Instr, Words)> {
        let Inst { op, ty, args: [_, operand, new], .. } = self.e[value];
        let (mut data, is_lds) = (self.words(operand), family == Family::Lds);
        let bits = self.e.types().bits(ty);
        let name = match op {
            Op::Atomic(operation, _) => atomic_name(operation, ty, self.e.types())?,
            // Only the old LDS instruction takes the expected value first.
            _ if is_lds && self.target.supports(I::DS_CMPST_RTN_B32) => {
                data.extend(self.words(new));
                format!("cmpst_b{bits}")
            }
            _ => {
                data.insert_from_slice(0, &self.words(new));
                format!("{}_b{bits}", if is_lds { "cmpstore" } else { "cmpswap" })
            }
        };
        let returns = is_lds && (self.e.uses(value) > 0 || name.starts_with("swap"));
        let op = self.cx.op_named(&family.atomic(&name, returns))?;
        let mut instr = self.start(op);
        if returns {
            self.bind_result(&mut instr, Slot::DST, Bank::Vector, self.dwords(ty));
        }
        Some((instr, data))
    }

    /// A uniform load from memory that no store can have left stale in the scalar cache.
    fn scalar_access(&mut self, value: Value, access: Access, bytes: u64) -> Option<Words> {
        let Inst { op: Op::Load(_), args: [address, ..], .. } = self.e[value] else { return None };
        let is_constant = access.hints.contains(Hints::INVARIANT) || self.e.ty(address).space() == space::CONSTANT;
        let is_global = matches!(self.e.ty(address).space(), space::GLOBAL | space::CONSTANT);
        if !is_global
            || !access.is_plain()
            || self.divergence.is_divergent(address)
            || !is_constant && self.is_memory_dirty
        {
            return None;
        }
        // A short value is cut from its dword.
        let offset = i64::from(access.offset);
        let is_aligned = |skipped: &i64| {
            *skipped == 0 && access.align.bytes() >= 4 || self.e.known(address).align_at(offset - skipped).bytes() >= 4
        };
        let skipped = (0..4).find(is_aligned).filter(|&skipped| skipped == 0 || skipped as u64 + bytes <= 4)?;
        let (base, start) = match &self.out.kernel {
            Some(setup) if self.e[address].op == Special::Input(Inputs::HIDDEN_ARGUMENTS).into() => {
                let start = i64::from(setup.hidden_offset);
                (self.input(Inputs::KERNARG_POINTER), start)
            }
            _ => (self.words(address), 0),
        };
        let load = |this: &mut Self, done: usize, dwords| {
            let words = this.scalar_load(&base, start + offset - skipped + 4 * done as i64, dwords);
            this.mark(if is_constant { Traits::empty() } else { Traits::READS_MEMORY });
            words
        };
        match bytes {
            12 => Some([load(self, 0, 2), load(self, 2, 1)].concat().into()),
            4.. => Some(load(self, 0, bytes as usize / 4)),
            _ => {
                let key = (address, offset - skipped);
                let dword = self.made.loaded_dwords.get(&key).copied().unwrap_or_else(|| load(self, 0, 1)[0]);
                self.made.loaded_dwords.extend(is_constant.then_some((key, dword)));
                Some(smallvec![self.bit_field(
                    dword,
                    8 * skipped as u32,
                    8 * bytes as u32,
                    self.is_signed_load[value.index()]
                )])
            }
        }
    }

    /// The number of dwords must be a power of two.
    pub(super) fn scalar_load(&mut self, base: &[Word], offset: i64, dwords: usize) -> Words {
        let mut instr = self.start(SCALAR_LOADS[dwords.ilog2() as usize]);
        let unit = if self.target.generation < Generation::Gfx8 { 4 } else { 1 };
        let mut base = Words::from(base);
        if offset >= 0 && offset % 4 == 0 && instr.inst.offset_range(self.target).contains(&(offset / unit)) {
            instr.inst.immediate = (offset / unit) as i32;
        } else {
            base = self.plus(&base, offset);
        }
        if self.target.has(Feature::NullRegister) {
            instr.inst[Slot::SOFFSET] = Operand::NULL;
        }
        self.bind_words(&mut instr, Slot::BASE, &base, Bank::Scalar);
        let result = self.bind_result(&mut instr, Slot::DST, Bank::Scalar, dwords);
        // With XNACK a load may be replayed, so it must leave its address alone.
        instr.traits =
            Traits::LOAD | if self.target.has(Feature::XnackSupport) { Traits::EARLY } else { Traits::empty() };
        self.push(instr);
        result
    }
}
