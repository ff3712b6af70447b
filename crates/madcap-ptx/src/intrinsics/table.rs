//! Reads `table.txt`, whose head describes its notation. It is searched once for each declaration in a module.

use madcap_ir::*;

use super::{Instruction, Intrinsic, Needs, Slot, groups};
use crate::{Gpu, Version};

const TABLE: &str = include_str!("table.txt");

/// A row, or a named list of choices.
#[derive(Clone, Copy)]
struct Line {
    start: u16,
    end: u16,
    /// The first bytes of every name that it has, lowest first, and their mask.
    key: u64,
    mask: u64,
}

/// With room to spare, which is filled with lines that match nothing.
static LINES: [Line; 320] = {
    let (mut lines, text) = ([Line { start: 0, end: 0, key: 1, mask: 0 }; 320], TABLE.as_bytes());
    assert!(text.len() <= u16::MAX as usize);
    let (mut count, mut start) = (0, 0);
    while start < text.len() {
        let (mut end, mut key, mut mask, mut is_fixed) = (start, 0, 0, true);
        while text[end] != b'\n' {
            is_fixed &= end < start + 8 && !matches!(text[end], b'{' | b' ' | b':');
            if is_fixed {
                (key, mask) = (key | (text[end] as u64) << (8 * (end - start)), mask << 8 | 0xFF);
            }
            end += 1;
        }
        if end > start && text[start] != b'#' {
            lines[count] = Line { start: start as u16, end: end as u16, key, mask };
            count += 1;
        }
        start = end + 1;
    }
    lines
};

impl Line {
    fn text(&self) -> &'static str {
        &TABLE[self.start.into()..self.end.into()]
    }
}

fn is_row(line: &&str) -> bool {
    !matches!(line.as_bytes().first(), None | Some(b'A'..=b'Z'))
}

/// The lines that might have a name.
fn lines_for(name: &str) -> impl Iterator<Item = &'static str> + use<> {
    let key = name.bytes().take(8).rfold(0, |key, byte| key << 8 | u64::from(byte));
    LINES.iter().filter(move |line| key & line.mask == line.key).map(Line::text)
}

/// Gives what `visit` first finds among the choices of a list, and of the lists that it names.
fn find_choice<T>(list: &'static str, visit: &mut dyn FnMut(&'static str) -> Option<T>) -> Option<T> {
    pieces(list, b',').find_map(|choice| match choice.as_bytes().first() {
        Some(b'A'..=b'Z')
            if let Some(named) = lines_for(choice).find_map(|line| line.strip_prefix(choice)?.strip_prefix(": ")) =>
        {
            find_choice(named, visit)
        }
        _ => visit(choice),
    })
}

/// Like `str::split`, which is slow to start on texts as short as these.
fn pieces(text: &str, separator: u8) -> impl Iterator<Item = &str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest?;
        let end = find_any(text.as_bytes(), [separator]);
        rest = end.map(|end| &text[end + 1..]);
        Some(&text[..end.unwrap_or(text.len())])
    })
}

/// Like `str::split_once`, for the same reason.
fn cut(text: &str, separator: u8) -> Option<(&str, &str)> {
    find_any(text.as_bytes(), [separator]).map(|end| (&text[..end], &text[end + 1..]))
}

/// Calls `found` with the picks of each name in a row that `name` could be, or of all names if there is none, until it
/// gives something.
fn expand<T>(
    pattern: &'static str,
    name: Option<&str>,
    picks: &mut Vec<&'static str>,
    found: &mut impl FnMut(&[&'static str]) -> Option<T>,
) -> Option<T> {
    let after =
        |name: Option<&'_ str>, text: &str| name.map_or(Some(0), |name| name.starts_with(text).then_some(text.len()));
    let fixed = find_any(pattern.as_bytes(), *b"{ ")?;
    let taken = after(name, &pattern[..fixed])?;
    let name = name.map(|name| &name[taken..]);
    let Some((list, rest)) = pattern[fixed..].strip_prefix('{').and_then(|rest| cut(rest, b'}')) else {
        return name.is_none_or(is_type_suffix).then(|| found(picks))?;
    };
    find_choice(list, &mut |choice| {
        let taken = after(name, pieces(choice, b'=').next()?)?;
        picks.push(choice);
        let result = expand(rest, name.map(|name| &name[taken..]), picks, found);
        picks.pop();
        result
    })
}

fn is_type_suffix(rest: &str) -> bool {
    let is_type = |part: &str| {
        matches!(
            part.as_bytes(),
            [b'p', b'0'..=b'9', ..] | [b'i' | b'f' | b'v', b'1'..=b'9', .., b'0'..=b'9'] | b"bf16"
        )
    };
    rest.is_empty() || rest.strip_prefix('.').is_some_and(|parts| parts.split('.').all(is_type))
}

/// Fills in each `<0>` and `<0a>`.
fn substitute(column: &str, picks: &[&str]) -> String {
    let mut parts = pieces(column, b'<');
    let mut text = String::with_capacity(2 * column.len());
    text.extend(parts.next());
    for (reference, rest) in parts.filter_map(|part| cut(part, b'>')) {
        let reference = reference.as_bytes();
        let value = reference.get(1).map_or(0, |letter| usize::from(letter - b'a') + 1);
        let pick = pieces(picks[usize::from(reference[0] - b'0')], b'=').nth(value).unwrap_or_default();
        text.extend(pick.chars().map(|c| if c == ';' { ',' } else { c }));
        text.push_str(rest);
    }
    text
}

/// One member of a row's family, and its results.
fn instantiate(row: &str, picks: &[&str]) -> Option<(Instruction, Vec<Slot>)> {
    let (_, rest) = cut(row, b'|')?;
    let (signature, rest) = cut(rest, b'|')?;
    let (needs, rest) = cut(rest, b'|')?;
    let (effects, template) = cut(rest, b'|')?;
    let [signature, needs, effects, mut template] =
        [signature, needs, effects, template].map(|column| substitute(column.trim_ascii(), picks));
    let (results, params) = cut(&signature, b':')?;
    let (results, params) = (groups::parse(results)?, groups::parse(params)?);
    if !template.contains('$') {
        for index in 0..results.len() + params.len() {
            template.extend([if index == 0 { " $" } else { ", $" }, itoa::Buffer::new().format(index)]);
        }
    }
    if !template.ends_with("; }") {
        template.push(';');
    }
    let effect = |letter| match letter {
        'r' => Flags::READS,
        'w' => Flags::READS | Flags::WRITES,
        'c' => Flags::CONVERGENT,
        _ => Flags::empty(),
    };
    let effects = effects.chars().map(effect).collect();
    let template = groups::flatten(&template, results.iter().chain(&params))?;
    Some((Instruction { template, params: params.concat(), needs: Needs::parse(&needs)?, effects }, results.concat()))
}

pub fn look_up(types: &Types, name: &str, signature: &Signature) -> Intrinsic {
    let results: Vec<_> = match signature.result.ty {
        Type::VOID => Vec::new(),
        ty if ty.is_aggregate() => types.members(ty).map(|(member, _)| member).take(256).collect(),
        ty => vec![ty],
    };
    let mut is_known = false;
    let params: Vec<_> = signature.params.iter().map(|param| param.ty).collect();
    let fit = |slots: &[Slot], types: &[Type]| {
        slots.len() == types.len() && slots.iter().zip(types).all(|(slot, &ty)| slot.takes(ty))
    };
    let instruction = lines_for(name).filter(is_row).find_map(|row| {
        expand(row, Some(name), &mut Vec::new(), &mut |picks| {
            is_known = true;
            let (instruction, slots) = instantiate(row, picks)?;
            (fit(&slots, &results) && fit(&instruction.params, &params)).then_some(instruction)
        })
    });
    instruction.map_or(if is_known { Intrinsic::Mistyped } else { Intrinsic::Unknown }, Intrinsic::Instruction)
}

/// For every intrinsic in the table: the first GPU and PTX version that have it, and LLVM IR for the body of a
/// function `(ptr %memory)` that calls it, in a module that has a `@texture`. This is how the table is checked against ptxas.
pub fn sample_calls() -> Vec<(Option<(Gpu, Version)>, String)> {
    let mut samples = Vec::new();
    for row in LINES.iter().map(Line::text).filter(is_row) {
        expand(row, None, &mut Vec::new(), &mut |picks| {
            let sample = instantiate(row, picks).map(|(instruction, results)| {
                let gpu = Gpu::all().find(|&gpu| instruction.needs.are_met_by(gpu));
                (
                    gpu.map(|gpu| (gpu, instruction.needs.version)),
                    sample_call(&name_of(row, picks), &instruction, &results),
                )
            });
            samples.push(sample.unwrap_or((None, row.into())));
            None::<()>
        });
    }
    samples
}

fn name_of(row: &str, picks: &[&str]) -> String {
    let pattern = row.split(" | ").next().unwrap_or_default();
    let fixed = pattern.split(['{', '}']).step_by(2);
    let picked = picks.iter().filter_map(|pick| pick.split('=').next()).chain([""]);
    let name: String = fixed.zip(picked).flat_map(|(fixed, picked)| [fixed, picked]).collect();
    name.strip_prefix('/').map_or(format!("llvm.nvvm.{name}"), |name| format!("llvm.{name}"))
}

fn sample_call(name: &str, instruction: &Instruction, results: &[Slot]) -> String {
    let mut body = String::new();
    let takes_size = ["maxnreg", "L2.evict", "discard", "fence"].iter().any(|word| name.contains(word));
    let argument = |(index, slot): (usize, &Slot)| match slot.ty() {
        ty if slot.is_name() => format!("{ty} @texture"),
        ty if slot.is_constant() && takes_size => format!("{ty} 128"),
        ty if slot.is_constant() => format!("{ty} {}", u8::from(ty == Type::I1 || name.contains("tcgen05"))),
        ty => {
            body += &format!("  %a{index} = load volatile {ty}, ptr %memory\n");
            format!("{ty} %a{index}")
        }
    };
    let call =
        format!("@{name}({})", instruction.params.iter().enumerate().map(argument).collect::<Vec<_>>().join(", "));
    let types: Vec<_> = results.iter().map(|slot| slot.ty().to_string()).collect();
    let ty = match &types[..] {
        [] => return format!("{body}  call void {call}\n"),
        [only] => only.clone(),
        _ => format!("{{ {} }}", types.join(", ")),
    };
    format!("{body}  %r = call {ty} {call}\n  store volatile {ty} %r, ptr %memory\n")
}
