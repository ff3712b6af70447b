//! From an instruction's name, operands and modifiers to the parts that run it.

use madcap_amd_isa::{
    Element, Flags, Form, Format as Encoding, Generation, Inst, Modifier, Operand, OperandSpec, Role, Slot, Target,
    Type,
};
use smallvec::{SmallVec, smallvec};

use super::kernel::Kernel;
use super::narrow::Tiny;
use super::{Destination, Field, Origin, Part, Source, VectorAlu, compare, convert, integer, real};
use crate::amd::cross_lane::Permutation;
use crate::amd::registers::{self, SCC, Uniform, VCC};
use crate::amd::step::uniform;
use crate::float::{Format, Rounding};

type Parts = SmallVec<[Part; 1]>;

impl VectorAlu {
    pub fn decode(inst: &Inst, target: &Target) -> Option<Self> {
        let mut parts: Parts = match inst.unpair() {
            Some([x, y]) => [parts(&x, target)?, parts(&y, target)?].into_iter().flatten().collect(),
            None => parts(inst, target)?,
        };
        for part in &mut parts {
            let narrows = part.result.and_then(|result| result.format).is_some_and(|format| format.width() == 16);
            part.is_plain = part.sources.iter().all(Source::is_plain) && !narrows && !part.clamps && part.factor == 1.0;
        }
        let permutation = inst.form().is_dpp().then(|| Box::new(Permutation::of_dpp(inst, target)));
        let is_scalar = inst.row.format.is_scalar_alu() || inst.op().name().starts_with("v_s_");
        Some(Self { parts, permutation, is_scalar })
    }
}

fn parts(inst: &Inst, target: &Target) -> Option<Parts> {
    let name = inst.op().name();
    let name = name.strip_prefix("v_s_").or(name.get(2..))?;
    let decoder = Decoder { inst, target, is_signed: name.rsplit('_').next()?.starts_with('i') };
    let is_wide = |spec: &OperandSpec| spec.role == Role::Value && spec.ty.dwords > 2;
    if inst.row.operands().iter().any(is_wide) || name.contains("_sr_") {
        None
    } else if name.split('_').any(|word| Tiny::named(word, target).is_some()) {
        decoder.tiny(name)
    } else if let Some(name) = name.strip_prefix("pk_") {
        decoder.packed(name)
    } else if is_pair(name) {
        decoder.pair(&name.replace("pk_", ""))
    } else {
        Some(smallvec![decoder.single(name)?])
    }
}

/// Whether each of two sources is converted into one half of the result.
fn is_pair(name: &str) -> bool {
    name == "pack_b32_f16" || name.starts_with("cvt_pk_") && name.contains("16_f")
}

fn float_format(element: Element) -> Option<Format> {
    match element {
        Element::F16 => Some(Format::F16),
        Element::Bf16 => Some(Format::BF16),
        Element::F32 => Some(Format::F32),
        Element::F64 => Some(Format::F64),
        _ => None,
    }
}

fn field(index: u32, width: u8) -> Field {
    Field { shift: index as u8 * width, width, is_signed: false }
}

fn sdwa_field(select: u32) -> Field {
    match select {
        0..4 => field(select, 8),
        4 | 5 => field(select - 4, 16),
        _ => Field::WHOLE,
    }
}

struct Decoder<'a> {
    inst: &'a Inst,
    target: &'a Target,
    /// Whether narrow integer sources are extended by their sign.
    is_signed: bool,
}

impl Decoder<'_> {
    fn source_specs(&self) -> impl Iterator<Item = &'static OperandSpec> + use<> {
        self.inst.row.operands().iter().filter(|spec| spec.slot.is_source())
    }

    fn is_high(&self, slot: Slot) -> bool {
        self.inst[slot].has(Operand::HIGH)
    }

    /// The bit of a list such as `op_sel_hi` that belongs to an operand.
    fn listed(&self, modifier: Modifier, slot: Slot) -> bool {
        slot.is_source() && self.inst.get(modifier) >> (slot.index() - Slot::SRC0.index()) & 1 == 1
    }

    /// One element of an operand: the second if `is_high`, where the register or pair holds two.
    fn element(&self, slot: Slot, element: Element, is_high: bool, negates: bool) -> Source {
        let operand = self.inst[slot];
        let skipped = usize::from(is_high && element.bits() == 32);
        let origin = match registers::number(operand).filter(|_| operand.is_vector()) {
            Some(first) if slot == Slot::SRC0 && self.inst.form().is_dpp() => {
                Origin::Permuted((first + skipped) as u16)
            }
            Some(first) => Origin::Vector((first + skipped) as u16),
            None => Origin::Uniform(match uniform(self.inst, slot) {
                Uniform::Register { first, .. } if skipped == 1 => Uniform::register(usize::from(first) + 1, 1),
                Uniform::Constant(bits) if skipped == 1 => Uniform::Constant(bits >> 32),
                other => other,
            }),
        };
        let sign = 1 << (element.bits().min(32) - 1);
        let is_signed = self.is_signed && !element.is_float();
        Source {
            origin,
            dwords: element.bits().div_ceil(32) as u8,
            field: if element.bits() == 16 { Field { is_signed, ..field(is_high.into(), 16) } } else { Field::WHOLE },
            keep: if operand.has(Operand::ABS) { !sign } else { u32::MAX },
            flip: if negates { sign } else { 0 },
            format: float_format(element),
            is_exact: false,
        }
    }

    /// An operand that holds one value.
    fn source(&self, &OperandSpec { slot, role, ty, .. }: &OperandSpec) -> Source {
        let (operand, mut element) = (self.inst[slot], ty.element);
        if role == Role::Mask {
            let origin = registers::number(operand)
                .map_or(Origin::Uniform(Uniform::Constant(0)), |first| Origin::Mask(first as u8));
            return Source { origin, ..Self::constant(0) };
        }
        let is_mixed_single = self.inst.row.has(Flags::MIX) && !self.listed(Modifier::OpSelHi, slot);
        if is_mixed_single {
            element = Element::F32;
        }
        let mut source =
            self.element(slot, element, element.bits() == 16 && self.is_high(slot), operand.has(Operand::NEG));
        if let Some(bits) = operand.inline_bits(Type::new(element, 1)).filter(|_| is_mixed_single) {
            source.origin = Origin::Uniform(Uniform::Constant(bits));
        }
        if self.inst.form() == Form::Sdwa && slot <= Slot::SRC1 {
            let selected =
                sdwa_field(self.inst.get(if slot == Slot::SRC0 { Modifier::Src0Sel } else { Modifier::Src1Sel }));
            if selected.width < source.field.width {
                if source.field.width == 16 && !source.field.is_signed {
                    source.keep &= 0xFFFF;
                }
                source.field = Field { is_signed: operand.has(Operand::SEXT), ..selected };
            } else {
                source.field.shift = selected.shift;
            }
        }
        source
    }

    fn constant(bits: u32) -> Source {
        let origin = Origin::Uniform(Uniform::Constant(bits.into()));
        Source { origin, dwords: 1, field: Field::WHOLE, keep: u32::MAX, flip: 0, format: None, is_exact: false }
    }

    /// One element of a packed operand, as the low or the high half of the instruction sees it.
    fn packed_source(&self, slot: Slot, element: Element, is_upper: bool) -> Source {
        let is_packed_encoding = self.inst.row.format == Encoding::Vop3p;
        let (is_high, negates) = match is_upper {
            _ if !is_packed_encoding => (is_upper, self.inst[slot].has(Operand::NEG)),
            false => (self.is_high(slot), self.inst[slot].has(Operand::NEG)),
            true => (self.listed(Modifier::OpSelHi, slot), self.listed(Modifier::NegHi, slot)),
        };
        self.element(slot, element, is_high, negates && element.is_float())
    }

    /// The result, or one element of it.
    fn destination(&self, element: Element, index: u32) -> Option<Destination> {
        let first = registers::number(self.inst[Slot::DST])? as u16;
        let is_half = element.bits() == 16;
        Some(Destination {
            first: if is_half { first } else { first + index as u16 },
            dwords: element.bits().div_ceil(32) as u8,
            field: if is_half { field(index, 16) } else { Field::WHOLE },
            preserves: index == 1,
            format: float_format(element),
            is_exact: false,
        })
    }

    /// Whether a 16-bit result leaves the high half alone. Before gfx10 most clear it.
    fn preserves_high_half(&self, stem: &str) -> bool {
        let row = self.inst.row;
        match self.target.generation {
            _ if row.format.is_scalar_alu() || !self.inst[Slot::DST].is_vector() => false,
            generation if generation < Generation::Gfx9 => false,
            generation if generation >= Generation::Gfx10 => true,
            _ => row.has(Flags::OP_SEL) && !row.format.is_short() || matches!(stem, "mac" | "madak" | "madmk"),
        }
    }

    /// A part with the instruction's modifiers.
    fn part(
        &self,
        (kernel, parameter): (Kernel, u32),
        sources: SmallVec<[Source; 3]>,
        result: Option<Destination>,
    ) -> Part {
        let from_double = sources.first().is_some_and(|source| source.format == Some(Format::F64));
        Part {
            kernel,
            parameter,
            sources,
            result,
            mask: None,
            writes_exec: false,
            is_plain: false,
            rounds_as: result.and_then(|result| result.format).filter(|_| !from_double).unwrap_or(Format::F64),
            rounding: result.filter(|result| result.format == Some(Format::BF16)).map(|_| Rounding::NearestEven),
            factor: [1.0, 2.0, 4.0, 0.5][self.inst.get(Modifier::Omod) as usize],
            // Before gfx8 the bit belongs to the second result, if there is one.
            clamps: self.inst.is_set(Modifier::Clamp)
                && (self.target.generation >= Generation::Gfx8 || self.inst[Slot::DST1].is_off()),
        }
    }

    /// The kernel and its parameter for a name without its prefix.
    fn kernel(&self, name: &str, is_half: bool) -> Option<(Kernel, u32)> {
        let (stem, ty) = name.rsplit_once('_')?;
        if let Some((_, relation)) = stem.split_once('_').filter(|_| stem.starts_with("cmp")) {
            return compare::kernel(relation, ty);
        } else if let Some(kernel) = convert::kernel(name) {
            return Some((kernel, 0));
        }
        let stem = stem.replace("_nc", "").replace("subrev", "sub").replace("lrev", "l").replace("rrev", "r");
        let stem = stem.replace("dot2acc", "dot2").replace("c_i32", "_i32").replace("dot2c", "dot2");
        let stem = if ty.ends_with("16") { stem.trim_end_matches("_legacy") } else { &stem };
        let stem = match stem {
            "fmac" | "fmaak" | "fmamk" => "fma",
            "mac" | "madak" | "madmk" => "mad",
            other => other,
        };
        if ty.contains('f') {
            let most_turns = if self.target.generation < Generation::Gfx10 { 256.0 } else { f32::MAX };
            return Some((real::kernel(stem, ty)?, most_turns.to_bits()));
        }
        let clamps = self.inst.is_set(Modifier::Clamp);
        let signs = match () {
            () if ty.starts_with("iu") => self.inst.get(Modifier::NegLo) & 3,
            () if self.is_signed => integer::SIGNED | integer::SECOND_SIGNED,
            () => 0,
        };
        let parameter = signs | if is_half { integer::HALF } else { 0 } | if clamps { integer::SATURATES } else { 0 };
        let parameter = if stem == "bitop3" { self.inst.get(Modifier::Bitop3) } else { parameter };
        Some((integer::kernel(stem, ty, clamps)?, parameter))
    }

    fn single(&self, name: &str) -> Option<Part> {
        let Self { inst, target, .. } = *self;
        let row = inst.row;
        let stem = name.rsplit_once('_')?.0;
        let mut sources = SmallVec::new();
        for spec in self.source_specs() {
            if spec.ty.count == 2 {
                sources.extend([false, true].map(|is_upper| self.packed_source(spec.slot, spec.ty.element, is_upper)));
                continue;
            }
            let mut source = self.source(spec);
            // In a dot product `neg_lo` gives the signs of integers, and `neg_hi` is `abs` for the addend.
            if name.starts_with("dot") && source.format.is_none() {
                source.flip = 0;
            } else if name.starts_with("dot") && self.listed(Modifier::NegHi, spec.slot) {
                source.keep = u32::MAX >> 1;
            }
            sources.push(source);
        }
        if name.contains("rev_") && !name.starts_with("bfrev") {
            sources.swap(0, 1);
        }
        let value = row.operand(Slot::DST).filter(|spec| spec.role == Role::Value);
        if let Some(spec) = value.filter(|_| row.has(Flags::ACCUMULATES)) {
            sources.push(self.source(spec));
        } else if row.has(Flags::READS_VCC) {
            sources.push(Source { origin: Origin::Mask(VCC as u8), ..Self::constant(0) });
        }

        let element = match value.map(|spec| spec.ty) {
            _ if name == "cvt_hi_f32_f16" => {
                sources[0] = self.element(Slot::SRC0, Element::F16, true, false);
                Element::F32
            }
            _ if name.starts_with("ashr_pk") => Element::B16,
            Some(ty) if ty.count == 1 => ty.element,
            _ => Element::B32,
        };
        let is_high = element.bits() == 16 && (self.is_high(Slot::DST) || name.contains("mixhi"));
        let mut result = value.and_then(|_| self.destination(element, is_high.into()));
        if let Some(result) = &mut result {
            result.preserves |= self.preserves_high_half(stem);
            if inst.form() == Form::Sdwa {
                let unused = inst.get(Modifier::DstUnused);
                let selected = Field { is_signed: unused == 1, ..sdwa_field(inst.get(Modifier::DstSel)) };
                if selected.width < 32 {
                    (result.field, result.preserves) = (selected, unused == 2);
                } else {
                    result.preserves = false;
                }
            }
        }

        let name = if row.has(Flags::MIX) { &format!("{}_f32", &name[..3]) } else { name };
        let mut part = self.part(self.kernel(name, element.bits() == 16)?, sources, result);
        let mask = row.operands().iter().find(|spec| spec.role == Role::Mask && !spec.slot.is_source());
        part.mask = mask.and_then(|spec| registers::number(inst[spec.slot])).map(|first| first as u8);
        part.writes_exec = name.starts_with("cmpx") || name.starts_with("cmpsx");
        if row.format == Encoding::Sopc {
            part.mask = Some(SCC as u8);
        }
        if stem.ends_with("_class") {
            part.sources[0].format = None;
        }
        let is_old_selection = target.generation < Generation::Gfx9 && ["min", "max", "med"].contains(&&name[..3]);
        if is_old_selection || matches!(stem, "div_fmas" | "div_scale") || name.starts_with("dot") {
            part.sources.iter_mut().for_each(|source| source.is_exact = true);
            part.result.iter_mut().for_each(|result| result.is_exact = stem != "div_fmas");
        }
        Some(part)
    }

    fn packed(&self, name: &str) -> Option<Parts> {
        let is_move = name == "mov_b32";
        let element = if is_move { Element::B32 } else { self.inst.row.operand(Slot::DST)?.ty.element };
        let kernel = self.kernel(name, element.bits() == 16)?;
        let half = |index: u32| {
            let accumulator = self.inst.row.has(Flags::ACCUMULATES).then_some(Slot::DST);
            let slots = self.source_specs().map(|spec| spec.slot).chain(accumulator);
            let mut sources: SmallVec<_> = slots.map(|slot| self.packed_source(slot, element, index == 1)).collect();
            if is_move {
                sources = smallvec![self.packed_source(Slot::source(index as usize), element, false)];
            } else if self.inst.row.has(Flags::REVERSED) {
                sources.swap(0, 1);
            }
            self.part(kernel, sources, self.destination(element, index))
        };
        Some(smallvec![half(0), half(1)])
    }

    fn pair(&self, name: &str) -> Option<Parts> {
        let element = if name == "pack_b32_f16" { Element::F16 } else { self.inst.row.operand(Slot::DST)?.ty.element };
        let kernel = self.kernel(name, true)?;
        let half = |(index, spec)| {
            let part = self.part(kernel, smallvec![self.source(spec)], self.destination(element, index));
            Part { rounding: name.contains("rtz").then_some(Rounding::TowardZero).or(part.rounding), ..part }
        };
        Some((0..).zip(self.source_specs()).map(half).collect())
    }

    /// Conversions and dot products of floats of 8 and 4 bits.
    fn tiny(&self, name: &str) -> Option<Parts> {
        let inst = self.inst;
        let mut words = name.rsplit('_');
        let (from, to) = (words.next()?, words.next()?);
        let specs: Vec<_> = self.source_specs().collect();
        let is_scaled = name.contains("scalef32");
        let scale = if is_scaled {
            Source { is_exact: true, ..self.source(specs.last()?) }
        } else {
            Self::constant(1f32.to_bits())
        };
        let selects = inst.get(Modifier::OpSel);
        let ty = inst.row.operand(Slot::DST)?.ty;
        match (Tiny::named(from, self.target), Tiny::named(to, self.target)) {
            (Some(b), Some(a)) => {
                let sources = specs.iter().map(|spec| self.source(spec)).collect();
                let kernel = (convert::TINY_DOT, a as u32 | (b as u32) << 8);
                Some(smallvec![self.part(kernel, sources, self.destination(Element::F32, 0))])
            }
            (Some(from), None) => {
                let count = if name.contains("pk_") { 2 } else { 1 };
                let group = match () {
                    () if !is_scaled => inst.get(Modifier::ByteSel),
                    () => selects & (32 / (count * from.width()) - 1),
                };
                let element = |index: u32| {
                    let mut source = self.source(specs[0]);
                    let shift = source.field.shift + ((group * count + index) * from.width()) as u8;
                    source.field = Field { shift: shift % 32, width: from.width() as u8, is_signed: false };
                    let half = if count == 1 && ty.element.bits() == 16 { selects >> 3 } else { index };
                    let result =
                        self.destination(ty.element, half).map(|result| Destination { preserves: true, ..result });
                    self.part((convert::FROM_TINY, from as u32), smallvec![source, scale], result)
                };
                Some((0..count).map(element).collect())
            }
            (None, Some(to)) => {
                let [a, b] = match specs[0].ty.count {
                    2 => [false, true].map(|is_upper| self.packed_source(Slot::SRC0, specs[0].ty.element, is_upper)),
                    _ => [0, 1].map(|index| self.source(specs[index])),
                };
                let field = if to == Tiny::Fp4 { field(selects >> 2, 8) } else { field(selects >> 3, 16) };
                let result =
                    self.destination(Element::B32, 0).map(|result| Destination { field, preserves: true, ..result });
                Some(smallvec![self.part((convert::TO_TINY_PAIR, to as u32), smallvec![a, b, scale], result)])
            }
            (None, None) => None,
        }
    }
}
