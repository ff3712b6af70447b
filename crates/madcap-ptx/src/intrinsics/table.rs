//! Reads `table.txt`, whose head describes its notation. It is searched once for each declaration in a module.

use madcap_ir::*;

use super::{Instruction, Intrinsic, Needs, Slot, groups};
use crate::{Gpu, Version};

const TABLE: &str = include_str!("table.txt");

fn lines() -> impl Iterator<Item = &'static str> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', TABLE.as_bytes()).map(move |end| &TABLE[std::mem::replace(&mut start, end + 1)..end])
}

fn rows() -> impl Iterator<Item = &'static str> {
    lines().filter(|line| !matches!(line.as_bytes().first(), None | Some(b'#' | b'A'..=b'Z')))
}

/// The choices of a list, with those of the lists that it names.
fn choices(list: &'static str, all: &mut Vec<&'static str>) {
    for choice in list.split(',') {
        let is_named = choice.starts_with(|c: char| c.is_ascii_uppercase());
        match is_named.then(|| lines().find_map(|line| line.strip_prefix(choice)?.strip_prefix(": "))).flatten() {
            Some(named) => choices(named, all),
            None => all.push(choice),
        }
    }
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
    let fixed = pattern.bytes().position(|byte| byte == b'{' || byte == b' ')?;
    let taken = after(name, &pattern[..fixed])?;
    let name = name.map(|name| &name[taken..]);
    let Some((list, rest)) = pattern[fixed..].strip_prefix('{').and_then(|rest| rest.split_once('}')) else {
        return name.is_none_or(is_type_suffix).then(|| found(picks))?;
    };
    let mut all = Vec::new();
    choices(list, &mut all);
    all.into_iter().find_map(|choice| {
        let taken = after(name, choice.split('=').next()?)?;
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
    let mut parts = column.split('<');
    let mut text = parts.next().unwrap_or_default().to_owned();
    for (reference, rest) in parts.filter_map(|part| part.split_once('>')) {
        let reference = reference.as_bytes();
        let value = reference.get(1).map_or(0, |letter| usize::from(letter - b'a') + 1);
        let pick = picks[usize::from(reference[0] - b'0')].split('=').nth(value).unwrap_or_default();
        text.extend(pick.chars().map(|c| if c == ';' { ',' } else { c }));
        text.push_str(rest);
    }
    text
}

/// One member of a row's family, and its results.
fn instantiate(row: &str, picks: &[&str]) -> Option<(Instruction, Vec<Slot>)> {
    let mut columns = row.split(" | ").skip(1).map(|column| substitute(column, picks));
    let (signature, needs, effects, mut template) =
        (columns.next()?, columns.next()?, columns.next()?, columns.next()?);
    let (results, params) = signature.split_once(':')?;
    let (results, params) = (groups::parse(results)?, groups::parse(params)?);
    if !template.contains('$') {
        let operands: Vec<_> = (0..results.len() + params.len()).map(|index| format!(" ${index}")).collect();
        template.push_str(&operands.join(","));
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
    let could_match = |row: &&str| row.starts_with('{') || row.as_bytes().first() == name.as_bytes().first();
    let params: Vec<_> = signature.params.iter().map(|param| param.ty).collect();
    let fit = |slots: &[Slot], types: &[Type]| {
        slots.len() == types.len() && slots.iter().zip(types).all(|(slot, &ty)| slot.takes(ty))
    };
    let instruction = rows().filter(could_match).find_map(|row| {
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
    for row in rows() {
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
