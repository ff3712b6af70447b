//! Putting short values into dwords and taking them out.

use super::integer::{BIT_AND, BIT_OR, SHIFT_LEFT, SHIFT_RIGHT};
use super::*;

impl Selector<'_> {
    /// The dword that holds a short value, and the bit at which the value starts in it.
    pub(super) fn field_of(&mut self, mut value: Value) -> (Word, u32) {
        let (e, width, mut start) = (self.e, self.e.types().bits(self.e.ty(value)), 0);
        while let Some(Inst { op, ty, args: [source, amount, _], .. }) = self.peek(value).filter(|_| width < 32) {
            let skipped = match op {
                Op::Bitcast | Op::Trunc | Op::ZExt | Op::SExt if !ty.is_vector() || op == Op::Bitcast => 0,
                Op::Extract(index) if madcap_opt::is_register(e.ty(source)) => index * e.types().bits(ty),
                Op::LShr | Op::AShr
                    if !ty.is_vector()
                        && let Some(amount @ ..32) = e.bits_of(amount) =>
                {
                    amount as u32
                }
                _ => break,
            };
            let room = e.types().bits(e.ty(source));
            if room > 32 || start + skipped + width > room || !skipped.is_multiple_of(width) {
                break;
            }
            (value, start) = (source, start + skipped);
        }
        (self.word(value), start)
    }

    pub(super) fn bit_field(&mut self, word: Word, start: u32, width: u32, is_signed: bool) -> Word {
        let is_scalar = self.is_scalar(&[word]);
        match word {
            Word::Const(bits) if is_signed => Word::Const(Type::int(width).signed(u64::from(bits >> start)) as u32),
            Word::Const(bits) => Word::Const(bits >> start & Type::int(width).mask() as u32),
            _ if start + width == 32 && !is_signed => self.dword(SHIFT_RIGHT, word, Word::Const(start)),
            _ if start == 0 && !is_signed => self.dword(BIT_AND, word, Word::Const(Type::int(width).mask() as u32)),
            _ if is_scalar => {
                self.alu(if is_signed { I::S_BFE_I32 } else { I::S_BFE_U32 }, [word, Word::Const(width << 16 | start)])
            }
            _ => self.alu(
                if is_signed { I::V_BFE_I32 } else { I::V_BFE_U32 },
                [word, Word::Const(start), Word::Const(width)],
            ),
        }
    }

    /// A value of at most 32 bits, extended to fill its dword.
    pub(super) fn extended(&mut self, value: Value, is_signed: bool) -> Word {
        let Inst { op, ty, .. } = self.e[value];
        let width = self.e.types().bits(ty);
        if ty == Type::I1 {
            let (one, zero) = (Word::Const(if is_signed { u32::MAX } else { 1 }), Word::Const(0));
            if !self.divergence.is_divergent(value) {
                return self.scalar_choice(value, &[one], &[zero])[0];
            }
            let mask = self.words(value);
            return self.pick(one, zero, &mask);
        }
        let is_filled = match op {
            Op::Load(_) => self.is_signed_load[value.index()] == is_signed,
            Op::ZExt => !is_signed,
            Op::FpTrunc => !is_signed && self.target.generation < madcap_amd_isa::Generation::Gfx8,
            Op::SExt => is_signed,
            _ => false,
        };
        if width >= 32 || is_filled {
            return self.word(value);
        }
        let (word, start) = self.field_of(value);
        self.bit_field(word, start, width, is_signed)
    }

    pub(super) fn extract(&mut self, value: Value, index: u32) -> Words {
        let Inst { ty, args: [whole, ..], .. } = self.e[value];
        let (whole_type, len) = (self.e.ty(whole), self.dwords(ty));
        if madcap_opt::is_register(whole_type) && self.e.types().bits(ty) < 32 {
            let word = self.word(whole);
            return smallvec![self.dword(SHIFT_RIGHT, word, Word::Const(index * ty.width()))];
        }
        let is_struct =
            whole_type.is_aggregate() && matches!(self.e.types().aggregate(whole_type).members, Members::Struct { .. });
        let start = match is_struct {
            true => {
                self.e.types().members(whole_type).take(index as usize).map(|(member, _)| self.dwords(member)).sum()
            }
            false => index as usize * len,
        };
        if self.e[whole].op.is_leaf() {
            return self.words(whole)[start..][..len].into();
        }
        self.pool[self.spans[whole.index()].0 as usize + start..][..len].into()
    }

    pub(super) fn build(&mut self, value: Value) -> Words {
        let (ty, pieces) = (self.e.ty(value), self.e.f.args(value));
        if !madcap_opt::is_register(ty) || self.dwords(ty) > 1 {
            return pieces.iter().flat_map(|&piece| self.words(piece)).collect();
        }
        smallvec![self.round_pair(pieces).unwrap_or_else(|| self.pack(pieces))]
    }

    fn pack(&mut self, pieces: &[Value]) -> Word {
        let width = 32 / pieces.len() as u32;
        let fields: SmallVec<[_; 4]> = pieces.iter().map(|&piece| self.field_of(piece)).collect();
        let words: Words = fields.iter().map(|&(word, _)| word).collect();
        let has_zero = words.iter().any(|word| matches!(word, Word::Undef | Word::Const(0)));
        if self.is_scalar(&words) || !self.target.supports(I::V_PERM_B32) || has_zero && width == 16 {
            let mut packed = Word::Const(0);
            for (&piece, start) in
                pieces.iter().zip((0..).step_by(width as usize)).filter(|(piece, _)| self.e[**piece].op != Op::Undef)
            {
                let is_last = pieces[(start / width) as usize + 1..].iter().all(|&later| self.e[later].op == Op::Undef);
                let bits = if is_last { self.word(piece) } else { self.extended(piece, false) };
                let placed = self.dword(SHIFT_LEFT, bits, Word::Const(start));
                packed = self.dword(BIT_OR, packed, placed);
            }
            return packed;
        }
        let other = words.iter().copied().find(|&word| word != words[0]).unwrap_or(words[0]);
        if width == 8 && words.iter().all(|&word| word == words[0] || word == other) {
            let bytes = fields.iter().map(|&(word, start)| start / 8 + if word == words[0] { 0 } else { 4 });
            let selector = bytes.rev().fold(0, |selector, byte| selector << 8 | byte);
            return self.alu(I::V_PERM_B32, [other, words[0], Word::Const(selector)]);
        }
        let merge = |this: &mut Self, (low, low_start): (Word, u32), (high, high_start): (Word, u32), width: u32| {
            let bytes = (0..width / 8)
                .map(|byte| low_start / 8 + byte)
                .chain((0..width / 8).map(|byte| 4 + high_start / 8 + byte));
            let selector = bytes.rev().fold(0, |selector, byte| selector << 8 | byte);
            (this.alu(I::V_PERM_B32, [high, low, Word::Const(selector)]), 0)
        };
        let halves = match fields[..] {
            [a, b, c, d] => [merge(self, a, b, 8), merge(self, c, d, 8)],
            _ => [fields[0], fields[1]],
        };
        merge(self, halves[0], halves[1], 16).0
    }
}
