//! NVIDIA's operations across the lanes of a warp, which PTX and NVVM's intrinsics both have.

use crate::bits::lanes_of;
use crate::float::{maximum_number, minimum_number};
use crate::memory::Word;

pub const WARP_SIZE: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Add,
    And,
    Or,
    Xor,
    SignedMin,
    SignedMax,
    UnsignedMin,
    UnsignedMax,
    Float { is_max: bool, takes_magnitude: bool, keeps_nan: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collective {
    /// Only waits.
    Sync,
    ActiveMask,
    Elect,
    Shuffle(Shuffle),
    All,
    Any,
    Uniform,
    Ballot,
    MatchAny,
    MatchAll,
    Reduce(Reduction),
}

impl Collective {
    /// The value and the predicate that `lane` receives. `operand(lane, index)` reads any member's operands.
    pub fn result(self, lane: usize, members: u32, operand: impl Fn(usize, usize) -> Word) -> [Word; 2] {
        let select = |test: &dyn Fn(Word) -> bool| {
            lanes_of(members).filter(|&other| test(operand(other, 0))).fold(0u64, |mask, other| mask | 1 << other)
        };
        let all = u64::from(members);
        let same = || select(&|value| value.bits == operand(lane, 0).bits);
        let (value, predicate) = match self {
            Self::Sync | Self::ActiveMask => return [all.into(), 0.into()],
            Self::Elect => {
                let leader = members.trailing_zeros();
                return [u64::from(leader).into(), u64::from(lane as u32 == leader).into()];
            }
            Self::Shuffle(shuffle) => return shuffle.result(lane, members, operand),
            Self::Ballot => {
                let ballot =
                    Word { bits: select(&|vote| vote.bits != 0), undefined: select(&|vote| vote.undefined != 0) };
                return [ballot, 0.into()];
            }
            Self::All => ((select(&|vote| vote.bits != 0) == all).into(), false),
            Self::Any => ((select(&|vote| vote.bits != 0) != 0).into(), false),
            Self::Uniform => ((same() == all).into(), false),
            Self::MatchAny => (same(), false),
            Self::MatchAll => (if same() == all { all } else { 0 }, same() == all),
            Self::Reduce(reduction) => {
                let values = lanes_of(members).map(|other| operand(other, 0).bits as u32);
                (values.reduce(|a, b| reduction.combine(a, b)).unwrap_or(0).into(), false)
            }
        };
        let is_defined = select(&|value| value.undefined != 0) == 0;
        [value, predicate.into()].map(|bits| Word::defined_if(is_defined, bits))
    }
}

impl Shuffle {
    fn result(self, lane: usize, members: u32, operand: impl Fn(usize, usize) -> Word) -> [Word; 2] {
        let (distance, control) = (operand(lane, 1), operand(lane, 2));
        if distance.undefined & 0x1F | control.undefined & 0x1F1F != 0 {
            return [Word::UNDEFINED; 2];
        }
        let (own, distance) = (lane as i64, distance.bits as i64 & 31);
        let (clamp, segment) = (control.bits as i64 & 31, control.bits as i64 >> 8 & 31);
        let limit = own & segment | clamp & !segment;
        let source = match self {
            Self::Up => own - distance,
            Self::Down => own + distance,
            Self::Butterfly => own ^ distance,
            Self::Index => own & segment | distance & !segment,
        };
        let is_in_range = if self == Self::Up { source >= limit } else { source <= limit };
        let source = if is_in_range { source as usize } else { lane };
        [if members >> source & 1 == 1 { operand(source, 0) } else { Word::UNDEFINED }, u64::from(is_in_range).into()]
    }
}

impl Reduction {
    fn combine(self, a: u32, b: u32) -> u32 {
        match self {
            Self::Add => a.wrapping_add(b),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::SignedMin => (a as i32).min(b as i32) as u32,
            Self::SignedMax => (a as i32).max(b as i32) as u32,
            Self::UnsignedMin => a.min(b),
            Self::UnsignedMax => a.max(b),
            Self::Float { is_max, takes_magnitude, keeps_nan } => {
                let [a, b] =
                    [a, b].map(|bits| f64::from(f32::from_bits(bits & u32::MAX >> u32::from(takes_magnitude))));
                let result = if is_max { maximum_number(a, b) } else { minimum_number(a, b) };
                if result.is_nan() || (keeps_nan && (a.is_nan() || b.is_nan())) {
                    u32::MAX >> 1
                } else {
                    (result as f32).to_bits()
                }
            }
        }
    }
}

/// What a barrier makes of its threads' predicates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tally {
    Count,
    All,
    Any,
}

impl Tally {
    pub fn result(self, true_threads: usize, threads: usize) -> u64 {
        match self {
            Self::Count => true_threads as u64,
            Self::All => (true_threads == threads).into(),
            Self::Any => (true_threads != 0).into(),
        }
    }
}
