//! Every instruction of the tables, and bytes at random. None may panic or hang.

use std::collections::BTreeSet;

use madcap_amd_isa::{Class, Form, Inst, Operand, Role, Row, Target};
use madcap_emu::Check;

use crate::{kernel, launch, run, target};

const GPUS: [&str; 7] = ["gfx700", "gfx900", "gfx942", "gfx950", "gfx1010", "gfx1100 +wavefrontsize64", "gfx1201"];

/// A kernel with room for 16 bytes of code, and where that is.
fn template(target: &Target) -> (Vec<u8>, usize) {
    let code = kernel(target, ".fill 16, 1, 0xa5; s_endpgm; s_endpgm; s_endpgm");
    let start = code.windows(16).position(|bytes| bytes == [0xA5; 16]).unwrap();
    (code, start)
}

/// Runs the template's own four instructions and `count` more, and gives what stops it.
fn stop(code: &[u8], count: u64) -> String {
    let mut launch = launch(32, &[0; 64]);
    (launch.launch.step_limit, launch.launch.skipped_checks) = (4 + count, vec![Check::Undefined]);
    run(code, launch).err().unwrap_or_default()
}

fn example(target: &Target, row: &'static Row, form: Form) -> Option<Inst> {
    let mut inst = row.has_form(target, form).then(|| Inst::from_row(target, row).in_form(form))?;
    for (index, spec) in (0..).zip(inst.clone().specs(target).filter(|spec| spec.role <= Role::Barrier)) {
        let register = match spec.class {
            class if class == Class::VCC => Operand::VCC,
            class if class.takes(Class::VGPR) => Operand::vgpr(if index == 0 { 0 } else { 16 + 8 * index }),
            class if class.takes(Class::AGPR) => Operand::agpr(0),
            class if class.takes(Class::SCALAR) => Operand::sgpr(16),
            _ => Operand::LITERAL,
        };
        inst[spec.slot] = register;
        let dwords = inst.dwords_wanted(target, &spec);
        inst[spec.slot] = if dwords == 0 { Operand::OFF } else { register.sized(dwords) };
    }
    inst.check(target).is_ok().then_some(inst)
}

#[test]
fn only_the_listed_instructions_are_not_emulated() {
    let listed =
        include_str!("not_emulated.txt").lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
    let (mut missing, mut count) = (BTreeSet::new(), 0);
    for target in GPUS.map(target) {
        let (template, start) = template(&target);
        let examples = |row| Form::ALL.into_iter().rev().find_map(|form| example(&target, row, form));
        for inst in target.rows().filter_map(examples) {
            let (mut code, mut bytes) = (template.clone(), Vec::new());
            inst.encode(&target, &mut bytes);
            code[start..start + bytes.len()].copy_from_slice(&bytes);
            if stop(&code, 1).contains(&format!("'{}' is not emulated", inst.row.name())) {
                missing.insert(inst.op().name());
            }
            count += 1;
        }
    }
    missing.retain(|name| *name != "exp" && !listed.clone().any(|part| name.contains(part)));
    assert!(missing.is_empty() && count > 6000, "of {count} instructions, these are not emulated: {missing:?}");
}

#[test]
fn damaged_files_and_random_code_end_cleanly() {
    let mut random = fastrand::Rng::with_seed(1);
    for gpu in GPUS {
        let (template, start) = template(&target(gpu));
        let mut ran = 0;
        for round in 0..600 {
            let mut code = template.clone();
            if round % 4 == 0 {
                let at = random.usize(..code.len());
                code[at] = random.u8(..);
            } else {
                // Operands with few bits set are the registers that exist.
                code[start..start + 16].iter_mut().for_each(|byte| *byte = random.u8(..) & random.u8(..));
                random.fill(&mut code[start + 2..start + 4]);
            }
            ran += usize::from(stop(&code, 2).contains("runaway"));
        }
        assert!(ran > 3, "only {ran} random programs ran on {gpu}");
    }
}
