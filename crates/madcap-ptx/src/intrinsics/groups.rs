//! The signatures of the table, and how the groups that a template names become single registers.

use madcap_ir::*;

use crate::space;

/// A parameter or a result.
#[derive(Clone, Copy)]
pub struct Slot {
    letter: u8,
    /// One for a scalar.
    lanes: u32,
}

impl Slot {
    pub fn ty(self) -> Type {
        let lane = match self.letter {
            b'p' | b'y' => Type::I1,
            b'h' | b'k' => Type::I16,
            b'r' | b'i' => Type::I32,
            b'l' | b'j' => Type::I64,
            b'q' => Type::I128,
            b'f' => Type::F32,
            b'd' => Type::F64,
            b'e' => Type::F16,
            b'E' => Type::F16.vector(2),
            b'b' => Type::BF16,
            b'B' => Type::BF16.vector(2),
            b'Q' => Type::I8.vector(4),
            b'a' => Type::pointer(space::FLAT),
            b'g' | b'n' => Type::pointer(space::GLOBAL),
            b's' => Type::pointer(space::SHARED),
            b'c' => Type::pointer(space::CONSTANT),
            b't' => Type::pointer(space::LOCAL),
            b'C' => Type::pointer(space::CLUSTER),
            b'T' => Type::pointer(space::TENSOR),
            b'P' => Type::pointer(space::PARAM),
            _ => Type::VOID,
        };
        if self.lanes > 1 { lane.vector(self.lanes) } else { lane }
    }

    /// Older LLVM had integers for bfloats, and no address space for a cluster's shared memory.
    pub fn takes(self, ty: Type) -> bool {
        ty == self.ty()
            || matches!((self.letter, ty), (b'b', Type::I16) | (b'B', Type::I32))
            || self.letter == b'C' && ty == Type::pointer(space::SHARED)
    }

    pub fn is_constant(self) -> bool {
        b"ijky".contains(&self.letter)
    }

    pub fn is_name(self) -> bool {
        self.letter == b'n'
    }

    /// Whether arithmetic takes a number in the place of a register of this type.
    pub fn has_literals(self) -> bool {
        b"hrlfd".contains(&self.letter)
    }
}

/// The slots of each group in one side of a signature.
pub fn parse(mut text: &str) -> Option<Vec<Vec<Slot>>> {
    let mut groups = Vec::new();
    while let Some(end) = text.find(|c: char| c.is_ascii_alphabetic() && c != 'v') {
        let (factors, letter) = (text[..end].trim_end_matches('v'), text.as_bytes()[end]);
        let count = factors.split_terminator('*').map(|factor| factor.parse::<u32>().ok()).product::<Option<u32>>()?;
        let (lanes, count) = if text[..end].ends_with('v') { (count, 1) } else { (1, count) };
        groups.push(vec![Slot { letter, lanes }; count as usize]);
        text = &text[end + 1..];
    }
    Some(groups)
}

/// Renumbers a template by registers.
pub fn flatten<'g>(template: &str, groups: impl Iterator<Item = &'g Vec<Slot>>) -> Option<String> {
    const EMPTY: char = '~';
    let mut end = 0;
    let range_of = |group: &Vec<Slot>| {
        let start = end;
        end += group.iter().map(|slot| slot.lanes).sum::<u32>();
        start..end
    };
    let ranges: Vec<_> = groups.map(range_of).collect();
    let mut parts = template.split('$');
    let mut text = parts.next()?.to_owned();
    for part in parts {
        let (kind, rest) = part.split_at(usize::from(part.starts_with(['?', '#'])));
        let (digits, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        let range = ranges.get(digits.parse::<usize>().ok()?)?;
        for index in range.clone() {
            text.extend([if index > range.start { ", $" } else { "$" }, kind, itoa::Buffer::new().format(index)]);
        }
        text.extend(range.is_empty().then_some(EMPTY));
        text.push_str(rest);
    }
    if text.contains(EMPTY) {
        text = [", {~}", ", [~]", ", ~", "~, "].into_iter().fold(text, |text, empty| text.replace(empty, ""));
    }
    while text.contains('{')
        && let Some((before, rest)) = text.split_once("{4 ")
    {
        let (values, after) = rest.split_once('}')?;
        let padding = values.rfind(',').filter(|_| values.split(',').count() == 3).map_or("", |last| &values[last..]);
        text = [before, "{", values, padding, "}", after].concat();
    }
    Some(text)
}
