//! Integers of any width. Each operation is written once, over this trait, and runs on machine integers where the
//! width allows.

use std::num::Wrapping;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Shl, Shr, Sub};

use num_bigint::BigInt;

use crate::memory::Word;

/// Holds any value of up to 64 bits, signed or not, and the low 128 bits of any product.
pub type Narrow = Wrapping<i128>;
pub type Wide = BigInt;

pub trait Number:
    Clone
    + Ord
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Rem<Output = Self>
    + Neg<Output = Self>
    + Not<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Shl<usize, Output = Self>
    + Shr<usize, Output = Self>
{
    fn of(value: u64) -> Self;

    /// Of a number that is not negative.
    fn low_word(&self) -> u64;

    /// How many bits a number that is not negative needs.
    fn length(&self) -> usize;

    fn is_zero(&self) -> bool {
        *self == Self::of(0)
    }

    fn ones(width: usize) -> Self {
        (Self::of(1) << width) - Self::of(1)
    }

    /// The low `width` bits, read as unsigned.
    fn wrap(self, width: usize) -> Self {
        self & Self::ones(width)
    }

    /// Reads an unsigned number of `width` bits as signed.
    fn signed(self, width: usize) -> Self {
        let sign = Self::of(1) << (width - 1);
        (self ^ sign.clone()) - sign
    }

    /// `width` bits from `start` on, at most 64.
    fn field(&self, start: usize, width: usize) -> u64 {
        (self.clone() >> start).wrap(width).low_word()
    }

    /// The value of a lane, and its undefined bits.
    #[inline]
    fn read(words: &[Word]) -> [Self; 2] {
        let join = |part: fn(&Word) -> u64| {
            words.iter().rev().fold(Self::of(0), |high, word| high << 64 | Self::of(part(word)))
        };
        [join(|word| word.bits), join(|word| word.undefined)]
    }

    #[inline]
    fn write([bits, undefined]: [Self; 2], words: &mut [Word]) {
        for (index, word) in words.iter_mut().enumerate() {
            *word = Word { bits: bits.field(64 * index, 64), undefined: undefined.field(64 * index, 64) };
        }
    }
}

impl Number for Narrow {
    fn of(value: u64) -> Self {
        Wrapping(value.into())
    }

    fn low_word(&self) -> u64 {
        self.0 as u64
    }

    fn length(&self) -> usize {
        128 - self.0.leading_zeros() as usize
    }
}

impl Number for Wide {
    fn of(value: u64) -> Self {
        value.into()
    }

    fn low_word(&self) -> u64 {
        self.iter_u64_digits().next().unwrap_or(0)
    }

    fn length(&self) -> usize {
        self.bits() as usize
    }
}
