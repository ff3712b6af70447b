//! Compiles each `tests/files/*/NAME.ll` and compares the outcome with `NAME.out`. `BLESS=1` rewrites those.

#[path = "common/cases.rs"]
mod cases;

use cases::Case;
use libtest_mimic::{Arguments, Failed, Trial};

fn main() -> std::process::ExitCode {
    let checks: [(&str, Check); 2] = [("output", matches_expected), ("damage", survives_damage)];
    let trials = checks.into_iter().flat_map(|(kind, check)| {
        cases::all().into_iter().map(move |case| Trial::test(format!("{kind}::{}", case.name()), move || check(&case)))
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}

type Check = fn(&Case) -> Result<(), Failed>;

fn matches_expected(case: &Case) -> Result<(), Failed> {
    let outcome = |text: &[u8]| case.compile(text).unwrap_or_else(|error| format!("{error}\n"));
    let (got, path) = (outcome(&case.text), case.path.with_extension("out"));
    if std::env::var_os("BLESS").is_some() {
        std::fs::write(&path, &got)?;
    }
    let wanted = std::fs::read_to_string(&path)?.replace("\r\n", "\n");
    if let Some((line, (got, wanted))) = got.lines().zip(wanted.lines()).enumerate().find(|(_, (a, b))| a != b) {
        return Err(format!("line {} is\n{got}\ninstead of\n{wanted}", line + 1).into());
    }
    assert_eq!(got.len(), wanted.len());
    let as_windows_saves_it = format!("\u{FEFF}{} ; größe", String::from_utf8_lossy(&case.text).replace('\n', "\r\n"));
    assert_eq!(outcome(as_windows_saves_it.as_bytes()), got);
    if let Ok(code) = case.compile(&case.text) {
        assert_eq!(outcome(&without_short_cuts(&case.text)), code);
    }
    Ok(())
}

/// The reader takes whole phrases only where they have spaces.
fn without_short_cuts(text: &[u8]) -> Vec<u8> {
    let (mut in_string, mut in_comment) = (false, false);
    let respell = |&byte: &u8| {
        in_comment = byte != b'\n' && (in_comment || byte == b';' && !in_string);
        in_string ^= byte == b'"' && !in_comment;
        if byte == b' ' && !in_string && !in_comment { b'\t' } else { byte }
    };
    text.iter().map(respell).collect()
}

/// Whatever is done to an input, it compiles or gets an error that points into it. `ROUNDS` sets how long to try.
fn survives_damage(case: &Case) -> Result<(), Failed> {
    let words: Vec<_> = case.text.split_inclusive(|byte| b" \n(,".contains(byte)).collect();
    for seed in 0..std::env::var("ROUNDS").map_or(Ok(60), |rounds| rounds.parse())? {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut damaged = words.clone();
        for _ in 0..random.usize(1..3) {
            let at = random.usize(..damaged.len());
            // Putting a word in the place of one that starts alike gets past the parser most often.
            let alike: Vec<_> = words.iter().filter(|word| word.first() == damaged[at].first()).collect();
            damaged[at] = match random.u8(..8) {
                0 => b"",
                1 => words[random.usize(..words.len())],
                _ => random.choice(alike).copied().unwrap_or_default(),
            };
        }
        let text = damaged.concat();
        let outcome = std::panic::catch_unwind(|| case.compile(&text));
        let is_fine = |error: &madcap::Diagnostic| !error.notes.iter().any(|note| note.contains("fault in madcap"));
        if !outcome.as_ref().is_ok_and(|outcome| outcome.as_ref().err().is_none_or(is_fine)) {
            return Err(format!("{:?} with seed {seed} on\n{}", outcome.ok(), String::from_utf8_lossy(&text)).into());
        }
    }
    Ok(())
}
