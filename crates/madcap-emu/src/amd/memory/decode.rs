//! From the name and operands of a vector memory instruction to its pieces.

use madcap_amd_isa::{Flags, Format, Inst, Modifier, Setting, Slot, Target};
use smallvec::smallvec;

use super::address::Addressing;
use super::atomic::Atomic;
use super::{Afterwards, Half, Operation, Piece, VectorAccess};
use crate::amd::registers::{self, STAGING};

/// The bytes and the sign of the last type in a name.
pub fn element(name: &str) -> Option<(u8, bool)> {
    name.rsplit('_').find_map(|word| {
        Some(match word {
            "b8" | "u8" | "ubyte" => (1, false),
            "i8" | "sbyte" => (1, true),
            "b16" | "u16" | "ushort" => (2, false),
            "i16" | "sshort" => (2, true),
            "b32" | "dword" => (4, false),
            "b64" | "dwordx2" => (8, false),
            "b96" | "dwordx3" => (12, false),
            "b128" | "dwordx4" => (16, false),
            "b256" => (32, false),
            "b512" => (64, false),
            _ => return None,
        })
    })
}

impl VectorAccess {
    pub fn decode(inst: &Inst, target: &Target) -> Option<Self> {
        let (row, name) = (inst.row, inst.op().name().split_once('_')?.1);
        let is_unusual =
            ["format", "src2", "block", "load_tr", "tr_b6", "store_lds"].iter().any(|part| name.contains(part));
        if is_unusual || inst.is_set(Modifier::Gds) || inst.is_set(Modifier::Tfe) {
            return None;
        }
        let number = |slot| registers::number(inst[slot]);
        let mut afterwards = Afterwards::Nothing;
        let shift = if name.contains("d16_hi") { 16 } else { 0 };
        let mut piece = if let Some((_, width)) = name.split_once("b64_tr_b") {
            afterwards = Afterwards::Transpose { result: number(Slot::DST)?, width: width.parse().ok()? };
            Piece { operation: Operation::Load { is_signed: false, half: None }, offset: 0, size: 8, register: STAGING }
        } else if name.starts_with("load_") {
            if number(Slot::DST).is_none() {
                afterwards = Afterwards::Lds(inst.immediate);
            }
            let (size, is_signed) = element(name)?;
            let preserves_other = matches!(target.sramecc, Setting::Unsupported | Setting::Off);
            let operation =
                Operation::Load { is_signed, half: name.contains("d16").then_some(Half { shift, preserves_other }) };
            Piece { operation, offset: 0, size, register: number(Slot::DST).unwrap_or(STAGING) }
        } else if name.starts_with("store_") {
            Piece {
                operation: Operation::Store { shift },
                offset: 0,
                size: element(name)?.0,
                register: number(Slot::DATA)?,
            }
        } else {
            let (update, size) = Atomic::named(name.trim_start_matches("atomic_"))?;
            let data = number(Slot::DATA)?;
            let second = number(Slot::DATA1).unwrap_or(data + usize::from(inst[Slot::DATA].dwords() - size / 4));
            let returned_in_data = (row.format.is_buffer() && inst.returns()).then_some(data);
            let register = number(Slot::DST).or(returned_in_data).unwrap_or(STAGING);
            Piece { operation: Operation::Atomic { update, operands: [data, second] }, offset: 0, size, register }
        };

        let addressing = Addressing::decode(inst)?;
        if !row.has(Flags::TWO_OFFSETS) {
            piece.offset = if row.format == Format::Ds { inst.immediate as u32 } else { 0 };
            return Some(Self { addressing, pieces: smallvec![piece], afterwards });
        }
        let stride = u32::from(piece.size) * if name.contains("stride64") { 64 } else { 1 };
        let mut second = Piece { offset: inst.get(Modifier::Offset1) * stride, ..piece };
        piece.offset = inst.get(Modifier::Offset0) * stride;
        match piece.operation {
            Operation::Load { .. } => second.register += usize::from(piece.size / 4),
            Operation::Store { .. } => second.register = number(Slot::DATA1)?,
            Operation::Atomic { .. } => return None,
        }
        Some(Self { addressing, pieces: smallvec![piece, second], afterwards })
    }
}
