//! The metadata of a code object: YAML in the source, MessagePack in the note.

use std::collections::BTreeMap;
use std::fmt::Write;

use rmp::{Marker, decode, encode};
use saphyr_parser::{Event, Parser};

use crate::cursor::integer;

const NESTING_LIMIT: usize = 64;

/// The order of the variants is the order of a map's keys.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Metadata {
    Integer(i128),
    Nil,
    Boolean(bool),
    /// The bits of a double.
    Float(u64),
    Text(String),
    List(Vec<Self>),
    Map(BTreeMap<Self, Self>),
}

impl From<&str> for Metadata {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<u32> for Metadata {
    fn from(number: u32) -> Self {
        Self::Integer(number.into())
    }
}

impl From<bool> for Metadata {
    fn from(truth: bool) -> Self {
        Self::Boolean(truth)
    }
}

/// Keys whose values are text, even when they look like a number.
const TEXT_KEYS: [&str; 3] = [".name", ".symbol", ".type_name"];
const KERNEL_KEYS: &str = ".name .symbol .kernarg_segment_size .group_segment_fixed_size .private_segment_fixed_size \
    .kernarg_segment_align .wavefront_size .sgpr_count .vgpr_count .max_flat_workgroup_size";
const VALUE_KINDS: &str = "by_value global_buffer dynamic_shared_pointer sampler image pipe queue";
const ACCESSES: &str = "read_only write_only read_write";

impl Metadata {
    pub fn map<'k>(entries: impl IntoIterator<Item = (&'k str, Self)>) -> Self {
        Self::Map(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        let Self::Map(map) = self else { return None };
        map.iter().find(|entry| matches!(entry.0, Self::Text(text) if text == key)).map(|entry| entry.1)
    }

    /// The list under a key, or nothing.
    pub fn items(&self, key: &str) -> &[Self] {
        if let Some(Self::List(items)) = self.get(key) { items } else { &[] }
    }

    /// Reads YAML. An error comes with its line, counted from 1.
    pub fn from_yaml(text: &str) -> Result<Self, (usize, String)> {
        // The collections that are open, each with its items so far. A map's are keys and values in turn.
        let mut open: Vec<Vec<Self>> = vec![Vec::new()];
        for event in Parser::new_from_str(text) {
            let (event, span) = event.map_err(|error| (error.marker().line(), error.info().to_owned()))?;
            let item = match event {
                Event::Scalar(text, _, _, tag) => {
                    let items = open.last().map_or(&[][..], Vec::as_slice);
                    let named = items.len() % 2 == 1
                        && matches!(items.last(), Some(Self::Text(key)) if TEXT_KEYS.contains(&key.as_str()));
                    let textual = named || tag.as_ref().is_some_and(|tag| tag.suffix == "str");
                    match tag {
                        Some(tag) if tag.suffix == "nil" => Self::Nil,
                        _ => (!textual)
                            .then(|| Self::scalar(&text))
                            .flatten()
                            .unwrap_or_else(|| Self::Text(text.into_owned())),
                    }
                }
                Event::SequenceStart(..) | Event::MappingStart(..) if open.len() < NESTING_LIMIT => {
                    open.push(Vec::new());
                    continue;
                }
                Event::SequenceStart(..) | Event::MappingStart(..) => {
                    return Err((span.start.line(), "it is nested more than 64 deep".to_owned()));
                }
                Event::Alias(_) => return Err((span.start.line(), "aliases are not supported".to_owned())),
                Event::SequenceEnd => Self::List(open.pop().unwrap_or_default()),
                Event::MappingEnd => {
                    let mut items = open.pop().unwrap_or_default().into_iter();
                    Self::Map(std::iter::from_fn(|| items.next().zip(items.next())).collect())
                }
                Event::DocumentEnd => break,
                _ => continue,
            };
            open.last_mut().into_iter().zip([item]).for_each(|(items, item)| items.push(item));
        }
        Ok(open.pop().and_then(|mut items| items.pop()).unwrap_or(Self::Nil))
    }

    /// What LLVM takes a scalar for, quoted or not, if not for text.
    fn scalar(text: &str) -> Option<Self> {
        // PAL writes a register as its number and then its name in parentheses.
        let text = text
            .split_once(" (")
            .filter(|_| text.starts_with("0x") && text.ends_with(')'))
            .map_or(text, |parts| parts.0);
        let (digits, sign) = text.strip_prefix('-').map_or((text, 1), |digits| (digits, -1));
        let numeric = digits.starts_with(|c: char| c.is_ascii_digit())
            && digits.ends_with(|c: char| c.is_ascii_hexdigit() || c == '.');
        match text {
            "true" => Some(Self::Boolean(true)),
            "false" => Some(Self::Boolean(false)),
            _ if !numeric => None,
            _ => match integer(digits).and_then(|number| u64::try_from(number).ok()) {
                Some(number) => Some(Self::Integer(sign * i128::from(number))),
                None => text.parse::<f64>().ok().map(|number| Self::Float(number.to_bits())),
            },
        }
    }

    /// Checks what the HSA runtime needs of the metadata.
    pub fn check(&self) -> Result<(), String> {
        let list = |owner: &Self, key: &str| match owner.get(key) {
            Some(Self::List(_)) => Ok(()),
            _ => Err(format!("'{key}' must be a list")),
        };
        let has_all = |owner: &Self, keys: &str, what: &str| {
            keys.split(' ').try_for_each(|key| match owner.get(key) {
                None => Err(format!("{what} has no '{key}'")),
                Some(Self::Integer(_)) => Ok(()),
                Some(Self::Text(_)) if TEXT_KEYS.contains(&key) || key == ".value_kind" => Ok(()),
                Some(_) => Err(format!("'{key}' has the wrong type")),
            })
        };
        list(self, "amdhsa.version")?;
        list(self, "amdhsa.kernels")?;
        for kernel in self.items("amdhsa.kernels") {
            has_all(kernel, KERNEL_KEYS, "a kernel")?;
            for argument in kernel.items(".args") {
                has_all(argument, ".size .offset .value_kind", "an argument")?;
                let choices = [
                    (".value_kind", VALUE_KINDS),
                    (".address_space", "private global constant local generic region"),
                    (".access", ACCESSES),
                    (".actual_access", ACCESSES),
                ];
                for (key, known) in choices {
                    if let Some(Self::Text(text)) = argument.get(key)
                        && !text.starts_with("hidden_")
                        && !known.split(' ').any(|choice| choice == text)
                    {
                        return Err(format!("'{text}' is not a '{key}'"));
                    }
                }
            }
        }
        Ok(())
    }

    pub fn to_message_pack(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.pack(&mut bytes);
        bytes
    }

    /// Writing to memory cannot fail.
    fn pack(&self, out: &mut Vec<u8>) {
        match self {
            Self::Nil => _ = encode::write_nil(out),
            Self::Boolean(truth) => _ = encode::write_bool(out, *truth),
            Self::Integer(number @ 0..) => _ = encode::write_uint(out, *number as u64),
            Self::Integer(number) => _ = encode::write_sint(out, *number as i64),
            // As in LLVM, whatever is in the range of an f32 becomes one.
            Self::Float(bits) if (f64::from_bits(*bits) as f32).is_normal() => {
                _ = encode::write_f32(out, f64::from_bits(*bits) as f32)
            }
            Self::Float(bits) => _ = encode::write_f64(out, f64::from_bits(*bits)),
            Self::Text(text) => _ = encode::write_str(out, text),
            Self::List(items) => {
                _ = encode::write_array_len(out, items.len() as u32);
                items.iter().for_each(|item| item.pack(out));
            }
            Self::Map(entries) => {
                _ = encode::write_map_len(out, entries.len() as u32);
                entries.iter().flat_map(|(key, value)| [key, value]).for_each(|item| item.pack(out));
            }
        }
    }

    pub fn from_message_pack(mut bytes: &[u8]) -> Option<Self> {
        Self::unpack(&mut bytes, 0)
    }

    fn unpack(input: &mut &[u8], depth: usize) -> Option<Self> {
        let item = |input: &mut &[u8]| Self::unpack(input, depth + 1);
        Some(match Marker::from_u8(*input.first().filter(|_| depth < NESTING_LIMIT)?) {
            Marker::Null => decode::read_nil(input).ok().map(|()| Self::Nil)?,
            Marker::True | Marker::False => Self::Boolean(decode::read_bool(input).ok()?),
            Marker::F32 => Self::Float(f64::from(decode::read_f32(input).ok()?).to_bits()),
            Marker::F64 => Self::Float(decode::read_f64(input).ok()?.to_bits()),
            Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => {
                let length = decode::read_str_len(input).ok()? as usize;
                Self::Text(String::from_utf8_lossy(input.split_off(..length)?).into_owned())
            }
            Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => {
                Self::List((0..decode::read_array_len(input).ok()?).map(|_| item(input)).collect::<Option<_>>()?)
            }
            Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => Self::Map(
                (0..decode::read_map_len(input).ok()?)
                    .map(|_| Some((item(input)?, item(input)?)))
                    .collect::<Option<_>>()?,
            ),
            _ => Self::Integer(decode::read_int(input).ok()?),
        })
    }

    /// Appends the `.amdgpu_metadata` block.
    pub fn print(&self, out: &mut String) {
        out.push_str("\t.amdgpu_metadata\n");
        self.print_yaml(out);
        out.push_str("\t.end_amdgpu_metadata\n");
    }

    pub(crate) fn print_yaml(&self, out: &mut String) {
        out.push_str("---");
        self.yaml(0, false, out);
        out.push_str("\n...\n");
    }

    /// Writes what follows a key's colon or a list's dash. After a dash, a map starts on the same line.
    fn yaml(&self, indent: usize, after_dash: bool, out: &mut String) {
        let _ = match self {
            Self::List(items) if !items.is_empty() => items
                .iter()
                .try_for_each(|item| write!(out, "\n{:indent$}-", "").map(|()| item.yaml(indent + 2, true, out))),
            Self::Map(entries) if !entries.is_empty() => {
                entries.iter().enumerate().try_for_each(|(index, (key, value))| {
                    let mut name = String::new();
                    key.yaml(0, false, &mut name);
                    if index == 0 && after_dash {
                        write!(out, "{name}:")
                    } else {
                        write!(out, "\n{:indent$}{}:", "", name.trim_start())
                    }
                    .map(|()| value.yaml(indent + 2, false, out))
                })
            }
            Self::List(_) => write!(out, " []"),
            Self::Map(_) => write!(out, " {{}}"),
            Self::Nil => write!(out, " !nil ''"),
            Self::Boolean(truth) => write!(out, " {truth}"),
            Self::Integer(number) => write!(out, " {number}"),
            Self::Float(bits) => write!(out, " {:?}", f64::from_bits(*bits)),
            Self::Text(text) => {
                write!(out, " {}{}", if Self::scalar(text).is_some() { "!str " } else { "" }, yaml_text(text))
            }
        };
    }
}

fn yaml_text(text: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-');
    if text.chars().all(plain)
        && text.contains(|c: char| c.is_ascii_alphanumeric())
        && !text.starts_with(['-'])
        && !text.starts_with(".end_")
    {
        return text.to_owned();
    }
    let escaped = text.chars().map(|c| {
        if c.is_control() || matches!(c, '"' | '\\' | ';') { format!("\\x{:02x}", c as u32) } else { c.to_string() }
    });
    format!("\"{}\"", escaped.collect::<String>())
}
