//! Finds the row for a mnemonic, or explains why there is none.

use madcap_amd_isa::{Flags, Form, GPUS, Generation, Row, Target, mnemonics};

use crate::cursor::{Parsed, Problem, lossy, problem};

/// The row, and the forms that the suffix leaves.
#[inline]
pub fn look_up(target: &Target, mnemonic: &[u8], at: usize) -> Parsed<(&'static Row, &'static [Form])> {
    let (name, suffix, forms): (_, _, &[Form]) = match mnemonic {
        [name @ .., b'_', b'e', b'3', b'2'] => (name, "_e32", &[Form::E32, Form::Plain, Form::Dual]),
        [name @ .., b'_', b'e', b'6', b'4'] => (name, "_e64", &[Form::E64]),
        [name @ .., b'_', b'e', b'6', b'4', b'_', b'd', b'p', b'p'] => {
            (name, "_e64_dpp", &[Form::E64Dpp, Form::E64Dpp8])
        }
        [name @ .., b'_', b'd', b'p', b'p'] => (name, "_dpp", &[Form::Dpp, Form::Dpp8]),
        [name @ .., b'_', b's', b'd', b'w', b'a'] => (name, "_sdwa", &[Form::Sdwa]),
        _ => (mnemonic, "", &Form::ALL),
    };
    let Some(row) = target.row_named(name) else {
        return match mnemonic.iter().any(u8::is_ascii_uppercase) {
            true => look_up(target, &mnemonic.to_ascii_lowercase(), at),
            false => Err(missing(target, name, at)),
        };
    };
    let forms: &[Form] = match suffix {
        "_e32" if row.has(Flags::AS_E32) => &[Form::E64],
        "_e64" if row.has(Flags::AS_E32) => &[],
        // Before gfx8, the later names of additions mean their long forms.
        _ if target.generation < Generation::Gfx8 && name != row.name().as_bytes() => {
            if suffix.is_empty() {
                &[Form::E64]
            } else {
                &[]
            }
        }
        _ => forms,
    };
    if suffix.is_empty() || forms.iter().any(|&form| row.has_form(target, form)) {
        return Ok((row, forms));
    }
    let mut problem = problem(at, format!("{} variant of this instruction is not supported", &suffix[1..]));
    let has_variant =
        |other: &Target| other.row(row.op).is_some_and(|row| forms.iter().any(|&form| row.has_form(other, form)));
    problem.diagnostic.notes.extend(gpus_with(has_variant).map(|gpus| format!("it is available on {gpus}")));
    Err(problem)
}

#[cold]
fn missing(target: &Target, name: &[u8], at: usize) -> Box<Problem> {
    let text = lossy(name);
    let Some(gpus) = gpus_with(|other| other.row_named(name).is_some()) else {
        let mut problem = problem(at, format!("invalid instruction '{text}'"));
        let close = |known: &&str| {
            known.len().abs_diff(name.len()) <= 2
                && known.as_bytes().first() == name.first()
                && target.row_named(known.as_bytes()).is_some()
        };
        problem.diagnostic = problem.diagnostic.suggest(&text, mnemonics().filter(close));
        return problem;
    };
    let mut problem = problem(at, "instruction not supported on this GPU");
    problem.diagnostic.notes.push(format!("'{text}' is not on {}, but on {gpus}", target.gpu.name));
    let renamed = GPUS.iter().find_map(|gpu| target.row(Target::of(gpu).row_named(name)?.op));
    let renamed = renamed.filter(|_| !name.starts_with(b"v_dual"));
    problem.diagnostic.notes.extend(renamed.map(|row| format!("on this GPU the same operation is '{}'", row.name())));
    problem
}

/// The GPUs that pass a test, with runs of neighbours shortened: `gfx600 to gfx705, gfx90a`.
pub fn gpus_with(test: impl Fn(&Target) -> bool) -> Option<String> {
    let real: Vec<_> =
        GPUS.iter().filter(|gpu| !gpu.is_generic()).map(|gpu| (gpu.name, test(&Target::of(gpu)))).collect();
    let runs = real.chunk_by(|a, b| a.1 == b.1).filter(|run| run[0].1).map(|run| match run {
        [(first, _), _, .., (last, _)] => format!("{first} to {last}"),
        _ => run.iter().map(|gpu| gpu.0).collect::<Vec<_>>().join(", "),
    });
    Some(runs.collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty())
}
