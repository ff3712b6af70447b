//! Compiles `layouts.txt`.

use std::fmt::Write;

use crate::{camel_case, generations, lines};

const SLOTS: [&str; 14] = [
    "dst", "dst1", "src0", "src1", "src2", "src3", "src4", "src5", "addr", "data", "data1", "base", "soffset",
    "sampler",
];
const OTHER_WORDS: [&str; 4] = ["op", "op_y", "imm", "more_addresses"];

pub fn compile(text: &str) -> String {
    let mut definitions: Vec<Vec<&str>> = Vec::new();
    for line in lines(text) {
        if !line.starts_with(' ') {
            definitions.push(Vec::new());
        }
        definitions.last_mut().expect("a continuation follows a layout").extend(line.split_whitespace());
    }
    let (mut layouts, mut pieces) = (Vec::new(), Vec::new());
    for definition in definitions.iter().filter(|definition| definition[1] != "-") {
        let first = pieces.len();
        let (mut mask, mut fixed) = (0u128, 0u128);
        for field in expand(&definition[3..], &definitions) {
            let (name, at) = field.split_once('@').unwrap_or_else(|| panic!("'{field}' has no position"));
            let at: u32 = at.parse().expect("a bit position");
            match u128::from_str_radix(name, 2) {
                Ok(bits) => (mask, fixed) = (mask | ((1 << name.len()) - 1) << at, fixed | bits << at),
                Err(_) => pieces.push(piece(name, at)),
            }
        }
        let code = format!(
            "Layout {{ format: Format::{}, generations: {}, dwords: {}, mask: {:?}, fixed: {:?}, pieces: ({first}, {}) }}",
            camel_case(definition[0]),
            generations(definition[1]),
            definition[2],
            dwords(mask),
            dwords(fixed),
            pieces.len(),
        );
        layouts.push((std::cmp::Reverse(mask.count_ones()), code));
    }
    // The decoder takes the first layout whose prefix fits, so longer prefixes come first.
    layouts.sort();
    let mut code = format!("static PIECES: [Piece; {}] = [{}];\n", pieces.len(), pieces.join(",\n"));
    let layouts: Vec<_> = layouts.into_iter().map(|(_, code)| code).collect();
    let _ = writeln!(code, "static LAYOUTS: [Layout; {}] = [{}];", layouts.len(), layouts.join(",\n"));
    code
}

fn dwords(bits: u128) -> [u32; 4] {
    [0, 32, 64, 96].map(|shift| (bits >> shift) as u32)
}

/// Replaces each `+name` by the fields of that fragment.
fn expand<'a>(fields: &[&'a str], definitions: &[Vec<&'a str>]) -> Vec<&'a str> {
    let fragment = |name| definitions.iter().find(|definition| definition[0] == name).expect("a fragment");
    let one = |field: &&'a str| match field.strip_prefix('+') {
        Some(name) => expand(&fragment(name)[3..], definitions),
        None => vec![*field],
    };
    fields.iter().flat_map(one).collect()
}

fn piece(field: &str, at: u32) -> String {
    let (name, range) = field.trim_end_matches(']').split_once('[').map_or((field, None), |(n, r)| (n, Some(r)));
    let source = match name.split_once('.') {
        Some((slot, flag)) => format!("Field::flag(Slot::{}, Operand::{})", slot.to_uppercase(), flag.to_uppercase()),
        None if SLOTS.contains(&name) => format!("Field::word(Slot::{}.index())", name.to_uppercase()),
        None if OTHER_WORDS.contains(&name) => format!("Field::word(Words::{})", name.to_uppercase()),
        None => format!("Field::modifier(Modifier::{})", camel_case(name)),
    };
    let bits = range.map_or(String::new(), |range| format!(".bits({})", range.replace(':', ", ")));
    format!("{source}{bits}.at({at})")
}
