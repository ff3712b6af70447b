//! Reads `table.txt`, which has the intrinsics that are one instruction.

use madcap_amd_isa::{Op as I, Target};
use madcap_ir::{Signature, Type};

use super::is_overload;
use crate::machine::op_named;

/// The head of the table explains the kinds and the roles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Recipe {
    pub op: I,
    pub kind: Kind,
    pub roles: &'static [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Pure,
    Apart,
    Lane,
    Wave,
    Scalar,
    Reads,
    Effect,
}

impl Recipe {
    pub fn named(name: &str, signature: &Signature, target: &Target) -> Option<Self> {
        let rows = include_str!("table.txt").lines().filter(|row| row.as_bytes().first() == name.as_bytes().first());
        rows.into_iter().find_map(|row| Self::from_row(row, name, signature, target))
    }

    fn from_row(row: &'static str, name: &str, signature: &Signature, target: &Target) -> Option<Self> {
        let mut columns = row.split_ascii_whitespace();
        let pattern = columns.next()?;
        let fits =
            pattern.strip_suffix('*').map_or_else(|| is_overload(name, pattern), |start| name.starts_with(start));
        let op = match columns.next().filter(|_| fits)? {
            "=" => {
                let parts = name.split('.').take_while(|part| !part.starts_with('v') && *part != "tied");
                target.row_named(parts.fold("v".to_owned(), |mnemonic, part| mnemonic + "_" + part).as_bytes())?.op
            }
            mnemonic if mnemonic.ends_with('%') => {
                let ty = signature.params.first()?.ty;
                [Type::F16, Type::F32, Type::F64].contains(&ty).then_some(())?;
                op_named(target, &mnemonic.replace('%', &format!("f{}", ty.width())))?
            }
            mnemonic => op_named(target, mnemonic)?,
        };
        let kind = match columns.next()? {
            "pure" => Kind::Pure,
            "apart" => Kind::Apart,
            "lane" => Kind::Lane,
            "wave" => Kind::Wave,
            "scalar" => Kind::Scalar,
            "reads" => Kind::Reads,
            _ => Kind::Effect,
        };
        let roles = columns.next().unwrap_or_default().as_bytes();
        // Lowering reasons about the value of a lane's number.
        let is_well_typed = kind != Kind::Lane || signature.params.iter().all(|param| param.ty == Type::I32);
        (roles.len() == signature.params.len() && is_well_typed).then_some(Self { op, kind, roles })
    }
}
