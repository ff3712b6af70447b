//! The constraints of inline assembly.

use crate::registers::Class;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    Register(Class),
    /// Starts out in the register of this output.
    Tied(usize),
    /// A number or a symbol.
    Immediate,
    /// A pointer, printed as `[address]`'s inside.
    Address,
}

#[derive(Clone, Debug, Default)]
pub struct Constraints {
    pub outputs: Vec<Class>,
    pub inputs: Vec<Input>,
    /// What each `$n` is: an index into the outputs and then the inputs.
    pub numbering: Vec<usize>,
}

impl Constraints {
    /// An error is the constraint that is not understood.
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        let mut constraints = Self::default();
        let mut is_output = Vec::new();
        for constraint in text.split(|&byte| byte == b',').filter(|c| !matches!(c, [] | [b'~', ..])) {
            let unknown = || String::from_utf8_lossy(constraint).into_owned();
            let letters = &constraint[constraint.iter().take_while(|byte| b"=&%*".contains(byte)).count()..];
            let class = letters.iter().find_map(|&letter| class_of(letter));
            let tied = std::str::from_utf8(letters).ok().and_then(|digits| digits.parse::<usize>().ok());
            let is_memory = letters.contains(&b'm') && class.is_none();
            is_output.push(constraint[0] == b'=' && !is_memory);
            let input = match (class, tied) {
                _ if is_memory => Input::Address,
                _ if constraint.contains(&b'*') || letters.starts_with(b"{") => return Err(unknown()),
                (Some(class), _) if constraint[0] == b'=' => {
                    constraints.outputs.push(class);
                    continue;
                }
                _ if constraint[0] == b'=' => return Err(unknown()),
                (Some(class), _) => Input::Register(class),
                (_, Some(number)) if is_output.get(number) == Some(&true) => {
                    Input::Tied(is_output[..number].iter().filter(|&&output| output).count())
                }
                _ if matches!(letters, b"n" | b"i" | b"s") => Input::Immediate,
                _ => return Err(unknown()),
            };
            constraints.inputs.push(input);
        }
        let (mut outputs, mut inputs) = (0.., constraints.outputs.len()..);
        constraints.numbering =
            is_output.iter().filter_map(|&output| if output { outputs.next() } else { inputs.next() }).collect();
        Ok(constraints)
    }

    pub fn class_of(&self, input: Input) -> Option<Class> {
        match input {
            Input::Register(class) => Some(class),
            Input::Tied(output) => Some(self.outputs[output]),
            Input::Immediate | Input::Address => None,
        }
    }
}

fn class_of(letter: u8) -> Option<Class> {
    Some(match letter {
        b'b' => Class::Predicate,
        b'c' | b'h' => Class::B16,
        b'r' | b'f' => Class::B32,
        b'l' | b'N' | b'd' => Class::B64,
        b'q' => Class::B128,
        _ => return None,
    })
}
