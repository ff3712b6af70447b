//! A short run of random programs. `madcap-fuzz` makes a long one.

use madcap_fuzz::{Compiler, Failure, Program, Trial, Vendor, generate, shrink};

fn trial(seed: u64) -> Trial {
    let gpu = ["sm_52", "sm_80", "sm_90", "sm_100"][seed as usize / 4 % 4].to_owned();
    Trial { compiler: Compiler::Madcap, gpu, level: seed as u8 % 4, max_vgprs: None, ptxas: None }
}

#[test]
fn compiled_code_agrees_with_the_interpreter() {
    for seed in 0..160 {
        assert_eq!(trial(seed).check(&generate(seed, Vendor::Nvidia)), Ok(()), "seed {seed} with {}", trial(seed));
    }
}

#[test]
fn amd_code_agrees_with_the_interpreter() {
    let gpus = [
        "gfx803",
        "gfx900",
        "gfx90a",
        "gfx942",
        "gfx950",
        "gfx1010",
        "gfx1030",
        "gfx1100",
        "gfx1100+wavefrontsize64",
        "gfx1151",
        "gfx1201",
    ];
    for seed in 0..176 {
        let trial = Trial {
            gpu: gpus[seed as usize % gpus.len()].to_owned(),
            max_vgprs: (seed % 3 == 0).then_some(24),
            ..trial(seed)
        };
        assert_eq!(trial.check(&generate(seed, Vendor::Amd)), Ok(()), "seed {seed} with {trial}");
    }
}

#[test]
fn a_planted_fault_is_found_and_shrunk() {
    let miscompiles = |program: &Program| {
        let text = program.to_string();
        let outcome = program
            .interpret(&text)
            .and_then(|wanted| trial(3).check_against(program, &text.replace(" sext i8 ", " zext i8 "), &wanted));
        matches!(outcome, Err(Failure::Differs(_)))
    };
    let lines = |program: &Program| program.to_string().lines().count();
    let mut programs = (0..2000).map(|seed| generate(seed, Vendor::Nvidia));
    let failing = programs
        .find(|program| {
            (150..300).contains(&lines(program)) && program.to_string().contains(" sext i8 ") && miscompiles(program)
        })
        .unwrap();
    let small = shrink(&failing, miscompiles);
    assert!(miscompiles(&small) && lines(&small) < 40, "{small}");
}

#[test]
fn portable_floats_have_the_same_bits_everywhere() {
    let gpus = ["sm_52", "sm_80", "gfx700", "gfx900", "gfx942", "gfx1100"];
    for seed in 0..96 {
        let trial = Trial { gpu: gpus[seed as usize / 4 % gpus.len()].to_owned(), ..trial(seed) };
        let vendor = if trial.gpu.starts_with("sm_") { Vendor::Nvidia } else { Vendor::Amd };
        assert_eq!(trial.check(&madcap_fuzz::generate_portable(seed, vendor)), Ok(()), "seed {seed} with {trial}");
    }
}
