//! Gives every symbol a name that PTX can spell. Those that it can already spell keep theirs.

use cranelift_entity::PrimaryMap;
use madcap_ir::{Module, Symbol};
use rustc_hash::FxHashSet;

pub fn assign(module: &Module) -> PrimaryMap<Symbol, String> {
    let names = module.symbols.values().map(|symbol| &*symbol.name);
    let taken: FxHashSet<&[u8]> = names.clone().collect();
    let mut made = FxHashSet::default();
    let spell = |name: &[u8]| {
        if is_identifier(name) && !is_reserved(name) {
            return String::from_utf8_lossy(name).into_owned();
        }
        let mut spelled = String::from(if name.first().is_some_and(u8::is_ascii_alphabetic) { "" } else { "_$" });
        name.iter().for_each(|&byte| if is_letter(byte) { spelled.push(byte.into()) } else { spelled.push_str("_$_") });
        if is_reserved(name) || taken.contains(spelled.as_bytes()) || made.contains(&spelled) {
            let mut numbered = (made.len()..).map(|number| format!("{spelled}${number}"));
            spelled =
                numbered.find(|name| !taken.contains(name.as_bytes()) && !made.contains(name)).unwrap_or_default();
        }
        made.insert(spelled.clone());
        spelled
    };
    names.map(spell).collect()
}

fn is_letter(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$'
}

fn is_identifier(name: &[u8]) -> bool {
    matches!(name, [b'a'..=b'z' | b'A'..=b'Z', ..] | [b'_' | b'$', _, ..]) && name.iter().all(|&byte| is_letter(byte))
}

/// The names that PTX defines, and those that are used inside functions.
fn is_reserved(name: &[u8]) -> bool {
    let stem = &name[..name.iter().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |last| last + 1)];
    let is_numbered = stem.len() < name.len();
    matches!(name, b"WARP_SZ" | b"__local_depot" | b"generic" | b"function_name" | b"inlined_at")
        || is_numbered && matches!(stem, b"param" | b"retval" | b"func_retval" | b"prototype_")
        || name.starts_with(b"$L__")
}
