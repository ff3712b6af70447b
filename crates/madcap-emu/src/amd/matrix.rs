//! Dense matrix multiplies: CDNA's MFMA and RDNA's WMMA.
//!
//! Decoding works out where each element of the four matrices lies. Products are summed as doubles and rounded once.

use std::ops::Range;

use madcap_amd_isa::{Element, Format as Encoding, Generation, Inst, Modifier, Operand, Slot, Target};

use super::Trap;
use super::registers::{self, Registers, Uniform};
use super::step::uniform;
use super::vector::{Tiny, vectorised, widen_half};
use super::wave::Wave;
use crate::bits::{low_bits, sign_extend};
use crate::fault::Fault;
use crate::float::{Format, Rounding};
use crate::memory::Word;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Number {
    Float(Format),
    /// A single, of which only ten bits of the fraction count.
    Xf32,
    Tiny(Tiny),
    Integer {
        width: u32,
        is_signed: bool,
    },
    /// A power of two, as a byte.
    Scale,
}

impl Number {
    fn named(name: &str, target: &Target) -> Option<Self> {
        let integer = |width| Self::Integer { width, is_signed: true };
        Some(match name {
            "f16" => Self::Float(Format::F16),
            "bf16" => Self::Float(Format::BF16),
            "f32" => Self::Float(Format::F32),
            "f64" => Self::Float(Format::F64),
            "xf32" => Self::Xf32,
            "i32" => integer(32),
            "i8" | "iu8" => integer(8),
            "iu4" => integer(4),
            _ => Self::Tiny(Tiny::named(name, target)?),
        })
    }

    fn width(self) -> u32 {
        match self {
            Self::Float(format) => format.width(),
            Self::Xf32 => 32,
            Self::Tiny(tiny) => tiny.width(),
            Self::Integer { width, .. } => width,
            Self::Scale => 8,
        }
    }

    #[inline(always)]
    fn decode(self, bits: u64) -> f64 {
        match self {
            Self::Float(Format::F16) => widen_half(bits as u32).into(),
            Self::Float(Format::BF16) => f32::from_bits((bits as u32) << 16).into(),
            Self::Float(format) => format.decode(bits),
            Self::Xf32 => f32::from_bits(bits as u32 & !0x1FFF).into(),
            Self::Tiny(tiny) => tiny.decode(bits as u32).into(),
            Self::Integer { width, is_signed: true } => sign_extend(bits, width) as f64,
            Self::Integer { .. } => bits as f64,
            Self::Scale if bits == 0xFF => f64::NAN,
            Self::Scale => f64::from_bits((bits + 1023 - 127) << 52),
        }
    }
}

/// A lane, and the first bit within that lane's registers.
type Spot = (u8, u16);

struct Matrix {
    registers: Range<usize>,
    /// Stands for every element.
    constant: Option<u64>,
    number: Number,
    /// By block, row and column.
    spots: Vec<Spot>,
    /// For the elements in the low half of a register, and those in the high half.
    negates: [bool; 2],
    is_absolute: bool,
}

impl Matrix {
    fn new(
        inst: &Inst,
        slot: Slot,
        number: Number,
        shape: [usize; 3],
        place: impl Fn(usize, usize, usize) -> (usize, usize),
    ) -> Self {
        let [blocks, rows, columns] = shape;
        let spot = |index: usize| {
            let (lane, item) = place(index / columns / rows, index / columns % rows, index % columns);
            (lane as u8, (item as u32 * number.width()) as u16)
        };
        let constant = match uniform(inst, slot) {
            Uniform::Constant(bits) if !inst[slot].is_vector() => Some(bits & low_bits(number.width())),
            _ => None,
        };
        let spots = (0..blocks * rows * columns).map(spot).collect();
        let first = registers::number(inst[slot]).unwrap_or(0);
        Self {
            registers: first..first + usize::from(inst[slot].dwords()),
            constant,
            number,
            spots,
            negates: [false; 2],
            is_absolute: false,
        }
    }

    #[inline(always)]
    fn word(&self, registers: &Registers, (lane, bit): Spot) -> Word {
        let (width, shift) = (self.number.width(), u32::from(bit % 32));
        let word = registers.lane(
            self.registers.start + usize::from(bit / 32),
            (shift + width).div_ceil(32) as usize,
            lane.into(),
        );
        word.rearranged(|bits| bits >> shift & low_bits(width))
    }

    /// The elements, and the indices of those that are undefined.
    #[inline(always)]
    fn read(&self, registers: &Registers) -> (Vec<f64>, Vec<usize>) {
        let mut undefined = Vec::new();
        let is_plain = self.constant.is_none() && self.negates == [false; 2] && !self.is_absolute;
        if is_plain
            && self
                .registers
                .clone()
                .all(|register| registers[register].tainted & low_bits(registers.lanes as u32) == 0)
        {
            let dwords = self.spots.iter().map(|&(lane, bit)| {
                registers[self.registers.start + usize::from(bit / 32)].bits[usize::from(lane % 64)] >> (bit % 32)
            });
            match self.number {
                Number::Float(Format::F16) => return (dwords.map(|bits| widen_half(bits).into()).collect(), undefined),
                Number::Float(Format::F32) => {
                    return (dwords.map(|bits| f32::from_bits(bits).into()).collect(), undefined);
                }
                number if matches!(number.width(), 4 | 8 | 16 | 32) => {
                    return (
                        dwords.map(|bits| number.decode(u64::from(bits) & low_bits(number.width()))).collect(),
                        undefined,
                    );
                }
                _ => {}
            }
        }
        let element = |(index, &spot): (usize, &Spot)| {
            let word = self.constant.map_or_else(|| self.word(registers, spot), Word::from);
            if word.undefined != 0 {
                undefined.push(index);
            }
            let value = self.number.decode(word.bits);
            let value = if self.is_absolute { value.abs() } else { value };
            if self.negates[usize::from(spot.1 % 32 / 16)] { -value } else { value }
        };
        (self.spots.iter().enumerate().map(element).collect(), undefined)
    }
}

pub struct Multiply {
    /// M, N and K.
    shape: [usize; 3],
    /// A, B, C and D.
    matrices: [Matrix; 4],
    /// For each element of A and of B.
    scales: Option<Box<[Matrix; 2]>>,
    saturates: bool,
    /// RDNA 3 wants each 16 lanes to hold the whole of A and B.
    is_replicated: bool,
}

impl Multiply {
    pub fn decode(inst: &Inst, target: &Target) -> Option<Self> {
        let name = inst.op().name().replace("_scale", "");
        let words: Vec<_> = name.split('_').collect();
        let [_, family @ ("mfma" | "wmma"), result, shape, rest @ ..] = &words[..] else { return None };
        // The oldest names run the type into the shape.
        let (shape, attached) = shape.split_at(shape.find(['b', 'i']).unwrap_or(shape.len()));
        let shape: Vec<usize> = shape.split('x').map(str::parse).collect::<Result<_, _>>().ok()?;
        let types: Vec<_> =
            rest.iter().copied().chain([attached]).filter(|word| word.starts_with(char::is_alphabetic)).collect();
        let number = |name: &str, modifier| match name {
            "f8f6f4" => [Tiny::Fp8, Tiny::Bf8, Tiny::Fp6, Tiny::Bf6, Tiny::Fp4]
                .get(inst.get(modifier) as usize)
                .copied()
                .map(Number::Tiny),
            _ => Number::named(name, target),
        };
        let numbers = [
            number(types.first()?, Modifier::Cbsz)?,
            number(types.last()?, Modifier::Blgp)?,
            Number::named(result, target)?,
        ];
        let shape = shape.try_into().ok()?;
        Some(if *family == "mfma" {
            Self::mfma(inst, target, shape, numbers)
        } else {
            Self::wmma(inst, target, shape, numbers)
        })
    }

    fn mfma(inst: &Inst, target: &Target, [m, n, k]: [usize; 3], [a, b, sum]: [Number; 3]) -> Self {
        let blocks = usize::from(inst[Slot::DST].dwords()) * 32 * 64 / sum.width() as usize / (m * n);
        let per_lane = k * m * blocks / 64;
        let has_formats = inst.op().name().ends_with("f8f6f4");
        let is_double = sum.width() == 64;
        let factor = |number: Number, block: usize, line: usize, depth: usize| {
            // Bytes of these wide instructions come in two runs, each over all lanes.
            let run = if has_formats && number.width() == 8 { per_lane / 2 } else { per_lane };
            let groups = k / per_lane;
            (line + m * (block + blocks * (depth / run % groups)), depth % run + depth / run / groups * run)
        };
        let modifier = |modifier, applies: bool| if applies { inst.get(modifier) as usize } else { 0 };
        let group = 64 >> modifier(Modifier::Cbsz, !has_formats && !is_double).min(6);
        let broadcast = |(lane, item)| ((lane % group + group * modifier(Modifier::Abid, group < 64)) % 64, item);
        let pattern = modifier(Modifier::Blgp, !has_formats && !is_double);
        let swizzle = |(lane, item): (usize, usize)| match pattern {
            0 => (lane, item),
            1 | 2 => (lane % 32 + 32 * (pattern - 1), item),
            3 => ((lane + 16) % 64, item),
            _ => (lane % 16 + 16 * (pattern - 4), item),
        };
        let place = |block: usize, row: usize, column: usize| match m {
            4 if is_double => (16 * row + 4 * block + column, 0),
            _ if is_double => (16 * (row % 4) + column, row / 4),
            4 => (4 * block + column, row),
            _ => (column + n * (row / 4 % (64 / n)), row % 4 + row / (256 / n) * 4 + block * m * n / 64),
        };
        let mut matrices = [
            Matrix::new(inst, Slot::SRC0, a, [blocks, m, k], |block, row, depth| {
                broadcast(factor(a, block, row, depth))
            }),
            Matrix::new(inst, Slot::SRC1, b, [blocks, k, n], |block, depth, column| {
                swizzle(factor(b, block, column, depth))
            }),
            Matrix::new(inst, Slot::SRC2, sum, [blocks, m, n], place),
            Matrix::new(inst, Slot::DST, sum, [blocks, m, n], place),
        ];
        let negations = modifier(Modifier::Neg, is_double && target.generation == Generation::Gfx94);
        (0..3).for_each(|index| matrices[index].negates = [negations >> index & 1 == 1; 2]);
        let byte = |index: u32| {
            (inst.get(Modifier::OpSel) >> index & 1 | (inst.get(Modifier::OpSelHi) >> index & 1) << 1) as usize
        };
        let scales = (inst.row.format == Encoding::MaiScale).then(|| {
            Box::new([
                Matrix::new(inst, Slot::SRC3, Number::Scale, [1, m, k], |_, row, depth| {
                    (row + m * (depth / 32), byte(0))
                }),
                Matrix::new(inst, Slot::SRC4, Number::Scale, [1, k, n], |_, depth, column| {
                    (column + n * (depth / 32), byte(1))
                }),
            ])
        });
        Self { shape: [m, n, k], matrices, scales, saturates: false, is_replicated: false }
    }

    fn wmma(inst: &Inst, target: &Target, [m, n, k]: [usize; 3], [a, b, sum]: [Number; 3]) -> Self {
        let is_replicated = target.generation == Generation::Gfx11;
        let groups = target.wave_size() as usize / 16;
        // The second of two groups of lanes comes before the first of the next two.
        let spread = |index: usize, run: usize, total: usize| match groups {
            2 => (16 * (index / run % 2), index % run + index / run / 2 * run),
            _ if run == total / 2 => (16 * (index / run) + 32 * (index % run / (run / 2)), index % (run / 2)),
            _ => (16 * (index / run), index % run),
        };
        let factor = |line: usize, depth: usize| {
            let (lane, item) = match a.width() {
                _ if is_replicated => (0, depth),
                4 if k == 16 => (16 * (depth / 8), depth % 8),
                16 => spread(depth, 4, k),
                _ => spread(depth, k / 2, k),
            };
            (lane + line, item)
        };
        let half = usize::from(inst[Slot::SRC2].has(Operand::HIGH));
        let place = |_, row: usize, column: usize| {
            let (lane, item) = match sum.width() {
                16 if is_replicated => (16 * (row % groups), row / groups * 2 + half),
                _ if is_replicated => (16 * (row % groups), row / groups),
                _ => spread(row, m / 2, m),
            };
            (lane + column, item)
        };
        let mut matrices = [
            Matrix::new(inst, Slot::SRC0, a, [1, m, k], |_, row, depth| factor(row, depth)),
            Matrix::new(inst, Slot::SRC1, b, [1, k, n], |_, depth, column| factor(column, depth)),
            Matrix::new(inst, Slot::SRC2, sum, [1, m, n], place),
            Matrix::new(inst, Slot::DST, sum, [1, m, n], place),
        ];
        for (index, matrix) in matrices[..3].iter_mut().enumerate() {
            let [low, high] = [Modifier::NegLo, Modifier::NegHi].map(|modifier| inst.get(modifier) >> index & 1 == 1);
            match (&mut matrix.number, index) {
                (Number::Integer { is_signed, .. }, 0 | 1) => *is_signed = low,
                (Number::Integer { .. }, _) => {}
                (_, 0 | 1) => matrix.negates = [low, high],
                _ => (matrix.negates, matrix.is_absolute) = ([low; 2], high),
            }
        }
        let saturates = inst.is_set(Modifier::Clamp) && inst.row.operands()[0].ty.element == Element::B32;
        Self { shape: [m, n, k], matrices, scales: None, saturates, is_replicated }
    }

    /// Every lane takes part, whatever `exec` is.
    pub fn run(&self, wave: &mut Wave) -> Result<(), Trap> {
        if self.is_replicated {
            self.check_replication(&wave.registers)?;
        }
        vectorised(
            #[inline(always)]
            || self.multiply(&mut wave.registers),
        );
        Ok(())
    }

    fn check_replication(&self, registers: &Registers) -> Result<(), Trap> {
        for matrix in &self.matrices[..2] {
            for register in matrix.registers.clone() {
                let vector = &registers[register];
                let differs =
                    |&lane: &usize| vector.bits[lane] != vector.bits[lane % 16] && vector.tainted >> lane & 1 == 0;
                if let Some(lane) = (16..registers.lanes).find(differs) {
                    let name = registers::name(register);
                    let fault =
                        Fault::new(format!("lane {lane} of {name} must repeat lane {}, and does not", lane % 16));
                    return Err(Trap { fault, lane });
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn multiply(&self, registers: &mut Registers) {
        let [m, n, k] = self.shape;
        let mut factors = [self.matrices[0].read(registers), self.matrices[1].read(registers)];
        for ((values, undefined), scales) in factors.iter_mut().zip(self.scales.iter().flat_map(|scales| scales.iter()))
        {
            let (scales, unknown) = scales.read(registers);
            values.iter_mut().zip(scales).for_each(|(value, scale)| *value *= scale);
            undefined.extend(unknown);
        }
        let [(a, undefined_in_a), (b, undefined_in_b)] = factors;
        let (mut sums, undefined_in_c) = self.matrices[2].read(registers);
        for (row, (sums, a)) in sums.chunks_exact_mut(n).zip(a.chunks_exact(k)).enumerate() {
            let b = &b[row / m * k * n..];
            if n == 4 { accumulate::<4>(sums, a, b) } else { accumulate::<16>(sums, a, b) }
        }

        let result = &self.matrices[3];
        if result.number == Number::Float(Format::F32)
            && [&undefined_in_a, &undefined_in_b, &undefined_in_c].iter().all(|list| list.is_empty())
        {
            for (&(lane, bit), sum) in result.spots.iter().zip(sums) {
                registers[result.registers.start + usize::from(bit / 32)].bits[usize::from(lane % 64)] =
                    (sum as f32).to_bits();
            }
            return result.registers.clone().for_each(|register| registers[register].tainted = 0);
        }
        let mut is_undefined = vec![false; sums.len()];
        undefined_in_a.into_iter().for_each(|index| is_undefined[index / k * n..][..n].fill(true));
        for index in undefined_in_b {
            (0..m).for_each(|row| is_undefined[(index / (k * n) * m + row) * n + index % n] = true);
        }
        undefined_in_c.into_iter().for_each(|index| is_undefined[index] = true);

        for ((&(lane, bit), sum), is_undefined) in result.spots.iter().zip(sums).zip(is_undefined) {
            let bits = match result.number {
                Number::Float(format) => format.encode(sum, Rounding::NearestEven),
                _ if self.saturates => sum as i32 as u64,
                _ => sum as i64 as u64,
            };
            let (register, lane, width) =
                (result.registers.start + usize::from(bit / 32), usize::from(lane), result.number.width());
            let mut word = Word::defined_if(!is_undefined, bits);
            if width == 16 {
                let kept = registers[register].get(lane).rearranged(|bits| bits & !(0xFFFF << (bit % 32)));
                word = kept | word.rearranged(|bits| (bits & 0xFFFF) << (bit % 32));
            }
            registers.set_lane(register, width.div_ceil(32) as usize, lane, word);
        }
    }
}

/// Adds a row of A times B to a row of sums, in strips that stay in the processor's registers.
#[inline(always)]
fn accumulate<const STRIP: usize>(sums: &mut [f64], a: &[f64], b: &[f64]) {
    let (strips, b) = (sums.as_chunks_mut::<STRIP>().0, b.as_chunks::<STRIP>().0);
    let count = strips.len();
    for (index, strip) in strips.iter_mut().enumerate() {
        let mut sums = *strip;
        for (a, b) in a.iter().zip(b[index..].iter().step_by(count)) {
            (0..STRIP).for_each(|column| sums[column] = a.mul_add(b[column], sums[column]));
        }
        *strip = sums;
    }
}
