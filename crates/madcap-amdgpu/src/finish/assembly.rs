//! The text of inline assembly, with its operands filled in.

use madcap_amd_isa::Operand;
use madcap_ir::Fault;

use super::numbered;
use crate::Context;
use crate::allocate::{Allocation, VCC};
use crate::mir::{Assembly, AssemblyOperand, Mir};

/// Puts the operands of inline assembly in the places of `$0` and `${0}`.
pub fn fill_in(assembly: &Assembly, mir: &Mir, allocation: &Allocation, cx: &Context<'_>) -> Result<String, Fault> {
    let text = String::from_utf8_lossy(&assembly.text);
    let (mut filled, mut rest) = (String::new(), &text[..]);
    while let Some((before, after)) = rest.split_once('$') {
        filled += before;
        let name;
        (name, rest) = match after.strip_prefix('{').and_then(|inside| inside.split_once('}')) {
            Some(parts) => parts,
            None if after.starts_with('$') => after.split_at(1),
            None => after.split_at(after.bytes().take_while(u8::is_ascii_digit).count()),
        };
        filled += &match name
            .split(':')
            .next()
            .and_then(|number| number.parse().ok())
            .and_then(|index: usize| assembly.operands.get(index))
        {
            Some(AssemblyOperand::Text(text)) => text.clone(),
            Some(&AssemblyOperand::Register(index, slot)) => {
                register_text(numbered(&mir.instrs[index as usize], allocation)[slot])
            }
            None if name == "$" => name.into(),
            None if name == ":uid" => format!("{}{}", cx.symbol.as_u32(), assembly.origin.offset),
            None => return Err(cx.unsupported(assembly.origin, format_args!("the inline assembly operand '${name}'"))),
        };
    }
    Ok(filled + rest)
}

fn register_text(operand: Operand) -> String {
    let (file, first) = (
        if operand.is_agpr() {
            'a'
        } else if operand.is_vector() {
            'v'
        } else {
            's'
        },
        u32::from(operand.index()),
    );
    match (operand.dwords(), !operand.is_vector() && first >= VCC.into()) {
        (1, true) => ["vcc_lo", "vcc_hi"][first as usize % 2].into(),
        (_, true) => "vcc".into(),
        (1, _) => format!("{file}{first}"),
        (len, _) => format!("{file}[{first}:{}]", first + u32::from(len) - 1),
    }
}
