//! The family of buffer intrinsics, whose names say what they do and which arguments they take.

use madcap_ir::{AtomicOp, Signature, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer {
    pub action: Action,
    /// Whether it takes an index before its offsets.
    pub is_indexed: bool,
    pub conversion: Conversion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Load,
    /// A load that stays where it is.
    AtomicLoad,
    LoadToLds,
    Store,
    Atomic(AtomicOp),
    CompareSwap,
}

/// Where the format of the elements in memory is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conversion {
    None,
    Descriptor,
    Argument,
}

impl Buffer {
    pub fn named(stem: &str, signature: &Signature) -> Option<Self> {
        let (addressing, rest) = stem.split_once('.').filter(|(first, _)| matches!(*first, "raw" | "struct"))?;
        let (action, conversion) = match rest.strip_prefix("ptr.").unwrap_or(rest) {
            "buffer.load" => (Action::Load, Conversion::None),
            "buffer.load.format" => (Action::Load, Conversion::Descriptor),
            "tbuffer.load" => (Action::Load, Conversion::Argument),
            "buffer.store" => (Action::Store, Conversion::None),
            "buffer.store.format" => (Action::Store, Conversion::Descriptor),
            "tbuffer.store" => (Action::Store, Conversion::Argument),
            "buffer.load.lds" => (Action::LoadToLds, Conversion::None),
            "atomic.buffer.load" | "atomic.buffer.load.ptr" => (Action::AtomicLoad, Conversion::None),
            "buffer.atomic.cmpswap" => (Action::CompareSwap, Conversion::None),
            other => (Action::Atomic(atomic(other.strip_prefix("buffer.atomic.")?)?), Conversion::None),
        };
        let buffer = Self { action, is_indexed: addressing == "struct", conversion };
        let count =
            buffer.scalar_offset() + 2 + usize::from(action == Action::LoadToLds || conversion == Conversion::Argument);
        let takes_numbers = || signature.params[buffer.address().start..].iter().all(|param| param.ty.is_small_int());
        let has_no_stray_result =
            signature.result.ty == Type::VOID || !matches!(action, Action::Store | Action::LoadToLds);
        (signature.params.len() == count && takes_numbers() && has_no_stray_result).then_some(buffer)
    }

    /// Its place among the arguments. The data comes before it.
    pub fn descriptor(self) -> usize {
        match self.action {
            Action::Load | Action::AtomicLoad | Action::LoadToLds => 0,
            Action::Store | Action::Atomic(_) => 1,
            Action::CompareSwap => 2,
        }
    }

    /// The places of the index, if there is one, and of each lane's offset.
    pub fn address(self) -> std::ops::Range<usize> {
        let start = self.descriptor() + if self.action == Action::LoadToLds { 3 } else { 1 };
        start..start + 1 + usize::from(self.is_indexed)
    }

    pub fn scalar_offset(self) -> usize {
        self.address().end
    }
}

fn atomic(name: &str) -> Option<AtomicOp> {
    Some(match name {
        "swap" => AtomicOp::Exchange,
        "smin" => AtomicOp::SMin,
        "smax" => AtomicOp::SMax,
        "inc" => AtomicOp::IncWrap,
        "dec" => AtomicOp::DecWrap,
        "cond.sub.u32" => AtomicOp::SubCond,
        "sub.clamp.u32" | "csub" => AtomicOp::SubSat,
        _ => AtomicOp::from_name(name.as_bytes())?,
    })
}
