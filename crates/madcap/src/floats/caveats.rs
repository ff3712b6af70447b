//! The operations whose bits no rule can make the same on every GPU.

use std::collections::HashSet;

use madcap_ir::*;
use madcap_llvm::Input;

use super::{Places, in_program};

/// Parts of the names of intrinsics that only move floats.
const MOVES: &[&str] = &[
    "shfl",
    "shuffle",
    "readlane",
    "readfirstlane",
    "writelane",
    "permlane",
    "permute",
    "dpp",
    "swizzle",
    "inactive",
    "ldg",
    "ldu",
    "load",
    "store",
    "ldmatrix",
    "stmatrix",
    ".ld.",
    ".st.",
    "wwm",
    "wqm",
    "class",
    "fcmp",
];
const MATRICES: &[&str] = &["mma", "mfma", "dot"];
const FLOAT_FORMATS: &[&str] = &["f16", "f32", "f64", "fp8", "bf8", "e4m3", "e5m2", "f8f6f4"];
const APPROXIMATIONS: &[&str] = &["approx", ".full", ".rcp", ".rsq", ".sqrt", ".exp", ".log", ".sin", ".cos", "tanh"];
const ROUNDINGS: &[&str] = &["rn", "rz", "rm", "rp"];

fn has_floats(types: &Types, ty: Type) -> bool {
    const MOST_MEMBERS: usize = 64;
    ty.is_float() || ty.is_aggregate() && types.members(ty).take(MOST_MEMBERS).any(|(member, _)| member.is_float())
}

/// What an instruction is, if its result may differ between GPUs.
pub fn caveat(module: &Module, f: &Function, value: Value) -> Option<String> {
    let mut types = f.args(value).iter().chain([&value]).map(|&value| f[value].ty);
    let mut takes_floats = || types.any(|ty| has_floats(&module.types, ty));
    let mentions = |text: &str, words: &[&str]| words.iter().any(|word| text.contains(word));
    match f[value].op {
        Op::Atomic(operation, _) if operation.is_float() => Some("a float atomic".into()),
        Op::Asm(asm) if takes_floats() || mentions(&String::from_utf8_lossy(&module.asms[asm].text), FLOAT_FORMATS) => {
            Some("inline assembly".into())
        }
        Op::Call(_) if let Op::Symbol(callee) = f[f.args(value)[0]].op => {
            let is_outside = module.prototype(callee).is_some_and(|prototype| !prototype.has_body);
            (is_outside && takes_floats()).then(|| {
                format!("the call to '{}', which is defined elsewhere,", module.symbols[callee].display_name())
            })
        }
        Op::Intrinsic(symbol) => {
            let name = module.symbols[symbol].display_name();
            let is_exact = name.starts_with("llvm.nvvm.")
                && name.split('.').any(|part| ROUNDINGS.contains(&part))
                && !name.contains("ftz");
            let kind = match () {
                _ if !takes_floats() && !mentions(&name, FLOAT_FORMATS) => return None,
                _ if name.contains("atomic") || name.contains(".red.") => "the float atomic",
                _ if mentions(&name, MOVES) => return None,
                _ if mentions(&name, MATRICES) => "the matrix instruction",
                _ if is_exact => return None,
                _ if mentions(&name, APPROXIMATIONS) => "the approximate intrinsic",
                _ => "the vendor's intrinsic",
            };
            Some(format!("{kind} '{name}'"))
        }
        _ => None,
    }
}

/// One warning for each construct on each line. In a library, it is one for each construct and caller's line.
pub fn warnings(module: &Module, input: Input<'_>, found: impl Iterator<Item = (Origin, String)>) -> Vec<Diagnostic> {
    let (places, mut seen) = (Places::new(input.source), HashSet::new());
    let warn = |(origin, construct): (Origin, String)| {
        let (in_program, is_linked) = (in_program(module, origin), input.is_in_library(origin.offset));
        let line = in_program.as_ref().map(|place| (place.file.clone(), place.line));
        let offset = (line.is_none() && !is_linked).then_some(origin.offset);
        let message = format!("{construct} may give other bits on other GPUs");
        seen.insert((construct, line, offset)).then(|| {
            let warning = match is_linked {
                true => Diagnostic { severity: Severity::Warning, ..input.explain(Fault::new(origin.offset, message)) },
                false => Diagnostic::warning(message).at(places.in_input(origin.offset)),
            };
            let note = in_program.map(|place| format!("from {}:{}:{}", place.file, place.line, place.column));
            note.into_iter().fold(warning, Diagnostic::note)
        })
    };
    found.filter_map(warn).collect()
}
