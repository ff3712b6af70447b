//! Every row of the tables, in every form, through the encoder, the decoder, the printer and the parser.

mod common;

use madcap_amd_asm::object::Object;
use madcap_amd_asm::{Options, assemble, disassemble};
use madcap_amd_isa::{Inst, Op, Target};
use madcap_ir::diagnostic::Source;

fn code_of(target: &Target, text: &str) -> Result<Vec<u8>, String> {
    let outcome = assemble(Source::new("test.s", text.as_bytes()), &Options::new(*target));
    let failure = outcome.diagnostics.first().map(ToString::to_string);
    failure.map_or(Ok(outcome.output.sections.into_iter().flat_map(|section| section.data).collect()), Err)
}

#[test]
fn every_row_survives_encode_decode_print_and_parse() {
    let (mut seen, mut faults) = (vec![false; Op::COUNT], Vec::new());
    for (target, _) in common::targets() {
        for inst in common::instructions(&target, 1) {
            let mut bytes = Vec::new();
            inst.encode(&target, &mut bytes);
            assert_eq!(inst.size(&target), bytes.len());
            let text = inst.display(&target).to_string();
            let decoded = Inst::decode(&target, &bytes)
                .filter(|found| found.1 == bytes.len())
                .map(|found| found.0.display(&target).to_string());
            let decoded = decoded.unwrap_or_default();
            for shown in [&text, &decoded].into_iter().skip(usize::from(decoded == text)) {
                let again = code_of(&target, shown);
                if again.as_ref() != Ok(&bytes) {
                    faults.push(format!("{target}: {text} is {bytes:02x?}, but '{shown}' is {again:02x?}"));
                }
            }
            inst.unpair().map_or(vec![inst], Vec::from).iter().for_each(|half| seen[half.op() as usize] = true);
        }
    }
    assert!(
        faults.is_empty(),
        "{} faults:\n{}",
        faults.len(),
        faults.iter().step_by(faults.len() / 40 + 1).cloned().collect::<Vec<_>>().join("\n")
    );
    assert_eq!(seen.iter().position(|seen| !seen), None, "an operation is on none of the GPUs");
}

#[test]
fn any_bytes_disassemble_to_source_that_gives_them_back() {
    let mut rng = fastrand::Rng::with_seed(2);
    for (target, _) in common::targets() {
        let mut code = Vec::new();
        for inst in common::instructions(&target, 3).into_iter().step_by(5) {
            let start = code.len();
            inst.encode(&target, &mut code);
            let bit = rng.usize(8 * start..8 * code.len());
            code[bit / 8] ^= 1 << (bit % 8);
        }
        let mut object = Object::new(target);
        let text = object.section(".text");
        object.sections[text].data = code.clone();
        let again = code_of(&target, &disassemble(&object)).unwrap_or_else(|error| panic!("{target}: {error}"));
        let differs = code.iter().zip(&again).position(|(a, b)| a != b).map(|at| at & !3);
        assert_eq!(
            differs.map(|at| (&code[at.saturating_sub(4)..at + 8], &again[at.saturating_sub(4)..at + 8])),
            None,
            "{target}"
        );
        assert_eq!(again.len(), code.len());
    }
}
