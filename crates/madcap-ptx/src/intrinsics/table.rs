//! Reads `table.txt`, whose head describes its notation. It is searched once for each declaration in a module.

use madcap_ir::*;

use super::{Instruction, Intrinsic, Needs};
use crate::{Gpu, Version, space};

const TABLE: &str = include_str!("table.txt");

fn rows() -> impl Iterator<Item = &'static str> {
    let mut start = 0;
    let lines = memchr::memchr_iter(b'\n', TABLE.as_bytes())
        .map(move |end| &TABLE[std::mem::replace(&mut start, end + 1)..end]);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#'))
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
    let Some((choices, rest)) = pattern[fixed..].strip_prefix('{').and_then(|rest| rest.split_once('}')) else {
        return name.is_none_or(is_pointer_suffix).then(|| found(picks))?;
    };
    choices.split(',').find_map(|choice| {
        let taken = after(name, choice.split('=').next()?)?;
        picks.push(choice);
        let result = expand(rest, name.map(|name| &name[taken..]), picks, found);
        picks.pop();
        result
    })
}

fn is_pointer_suffix(rest: &str) -> bool {
    let is_pointer = |part: &str| matches!(part.as_bytes(), [b'p', b'0'..=b'9', ..]);
    rest.is_empty() || rest.strip_prefix('.').is_some_and(|parts| parts.split('.').all(is_pointer))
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

fn type_of(letter: u8) -> Type {
    match letter {
        b'p' | b'y' => Type::I1,
        b'h' | b'k' => Type::I16,
        b'r' | b'i' => Type::I32,
        b'l' | b'j' => Type::I64,
        b'f' => Type::F32,
        b'd' => Type::F64,
        b'e' => Type::F16,
        b'E' => Type::F16.vector(2),
        b'b' => Type::BF16,
        b'B' => Type::BF16.vector(2),
        b'a' => Type::pointer(space::FLAT),
        b'g' => Type::pointer(space::GLOBAL),
        b's' => Type::pointer(space::SHARED),
        b'c' => Type::pointer(space::CONSTANT),
        b't' => Type::pointer(space::LOCAL),
        b'C' => Type::pointer(space::CLUSTER),
        _ => Type::VOID,
    }
}

/// One member of a row's family, and the letters of its results.
fn instantiate(row: &str, picks: &[&str]) -> Option<(Instruction, Vec<u8>)> {
    let mut columns = row.split(" | ").skip(1).map(|column| substitute(column, picks));
    let (signature, needs, effects, mut template) =
        (columns.next()?, columns.next()?, columns.next()?, columns.next()?);
    let (results, params) = signature.split_once(':')?;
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
    Some((Instruction { template, params: params.into(), needs: Needs::parse(&needs)?, effects }, results.into()))
}

pub fn look_up(types: &Types, name: &str, signature: &Signature) -> Intrinsic {
    let results: Vec<_> = match signature.result.ty {
        Type::VOID => Vec::new(),
        ty if ty.is_aggregate() => types.members(ty).map(|(member, _)| member).take(256).collect(),
        ty => vec![ty],
    };
    let mut is_known = false;
    let could_match = |row: &&str| row.starts_with('{') || row.as_bytes().first() == name.as_bytes().first();
    let instruction = rows().filter(could_match).find_map(|row| {
        expand(row, Some(name), &mut Vec::new(), &mut |picks| {
            is_known = true;
            let (instruction, result_letters) = instantiate(row, picks)?;
            let fits = result_letters.into_iter().map(type_of).eq(results.iter().copied())
                && instruction.params.iter().map(|&letter| type_of(letter)).eq(signature.params.iter().map(|p| p.ty));
            fits.then_some(instruction)
        })
    });
    instruction.map_or(if is_known { Intrinsic::Mistyped } else { Intrinsic::Unknown }, Intrinsic::Instruction)
}

/// For every intrinsic in the table: the first GPU and PTX version that have it, and LLVM IR for the body of a
/// function `(ptr %memory)` that calls it. This is how the table is checked against ptxas.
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

fn sample_call(name: &str, instruction: &Instruction, results: &[u8]) -> String {
    let mut body = String::new();
    let argument = |(index, &letter): (usize, &u8)| {
        let ty = type_of(letter);
        match letter {
            b'i' | b'j' | b'k' => format!("{ty} {}", if name.contains("wait") { 1 } else { 128 }),
            b'y' => format!("{ty} true"),
            _ => {
                body += &format!("  %a{index} = load volatile {ty}, ptr %memory\n");
                format!("{ty} %a{index}")
            }
        }
    };
    let call =
        format!("@{name}({})", instruction.params.iter().enumerate().map(argument).collect::<Vec<_>>().join(", "));
    let types: Vec<_> = results.iter().map(|&letter| type_of(letter).to_string()).collect();
    let ty = match &types[..] {
        [] => return format!("{body}  call void {call}\n"),
        [only] => only.clone(),
        _ => format!("{{ {} }}", types.join(", ")),
    };
    format!("{body}  %r = call {ty} {call}\n  store volatile {ty} %r, ptr %memory\n")
}
