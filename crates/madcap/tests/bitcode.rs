//! Each `tests/bitcode/NAME.VERSION.bc` is made by `llvm-as-VERSION -o NAME.VERSION.bc < NAME.ll`.

use madcap::{Diagnostic, Library, Options, Source, Trace};

const MODULES: [(&str, &[u8], &[u8]); 4] = [
    ("sm_80", include_bytes!("bitcode/typed.ll"), include_bytes!("bitcode/typed.13.bc")),
    ("sm_80", include_bytes!("bitcode/typed.ll"), include_bytes!("bitcode/typed.22.bc")),
    ("gfx1100", include_bytes!("bitcode/opaque.ll"), include_bytes!("bitcode/opaque.22.bc")),
    ("sm_70", include_bytes!("bitcode/nvvm.ll"), include_bytes!("bitcode/nvvm.7.bc")),
];
const LIBRARY: &[u8] = include_bytes!("bitcode/library.19.bc");

/// The IR as it was read, which shows every flag, and then the code.
fn outcome(bytes: &[u8], options: &Options) -> Result<String, Diagnostic> {
    let mut trace = Trace::new(vec!["read".into()], false, true);
    let code = madcap::compile_traced(Source::new("in.bc", bytes), options, &mut trace)?;
    Ok(format!("{trace}{}", String::from_utf8_lossy(&code)))
}

fn calling(name: &str, library: &[u8]) -> Result<String, Diagnostic> {
    let module =
        format!("declare i32 @{name}(i32)\ndefine i32 @f(i32 %x) {{ %y = call i32 @{name}(i32 %x) ret i32 %y }}");
    let libraries = vec![Library::new("lib.bc", library.into())?];
    outcome(module.as_bytes(), &Options { libraries, ..Options::for_gpu("sm_80") })
}

#[test]
fn bitcode_gives_what_its_text_gives() {
    for (gpu, text, bitcode) in MODULES {
        for level in [0, 3] {
            let options = Options { level, ..Options::for_gpu(gpu) };
            let (got, wanted) = (outcome(bitcode, &options).unwrap(), outcome(text, &options).unwrap());
            got.lines().zip(wanted.lines()).for_each(|(got, wanted)| assert_eq!(got, wanted));
            assert!(got == wanted && got.contains(".loc"));
        }
    }
}

#[test]
fn a_wrapper_and_padding_change_nothing() {
    let (gpu, _, bitcode) = MODULES[2];
    let header = [0x0B17_C0DE, 0, 20, bitcode.len() as u32, 0].map(u32::to_le_bytes);
    let wrapped = [header.as_flattened(), bitcode, &[0; 12]].concat();
    // With no GPU, the triple has to be found.
    let options = Options { gpu: None, level: 0, ..Options::default() };
    assert!(outcome(&wrapped, &options).unwrap_or_else(|error| error.message).contains("gfx700"));
    assert_eq!(outcome(&wrapped, &Options::for_gpu(gpu)).unwrap(), outcome(bitcode, &Options::for_gpu(gpu)).unwrap());
}

#[test]
fn only_what_is_reached_is_decoded() {
    let code = calling("scaled", LIBRARY).unwrap();
    assert!(code.contains("mul.lo") && !code.contains(".extern"), "{code}");
    assert_eq!(
        calling("jumps", LIBRARY).unwrap_err().to_string(),
        "lib.bc: error: GPUs have no 'indirectbr'\nnote: in '@jumps'"
    );
    let whole = outcome(LIBRARY, &Options::for_gpu("sm_80")).unwrap_err();
    assert_eq!(whole.to_string(), "in.bc: error: GPUs have no thread-local variables\nnote: in '@per_thread'");
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    let (gpu, _, bitcode) = MODULES[0];
    for length in (4..bitcode.len() - 8).step_by(7) {
        let error = outcome(&bitcode[..length], &Options::for_gpu(gpu)).unwrap_err();
        assert!(error.to_string().starts_with("in.bc: error: the bitcode is damaged"), "{length}: {error}");
    }
}

/// Whatever is done to a file, it compiles or gets an error. `ROUNDS` sets how long to try.
#[test]
fn damage_gets_an_error_or_code() {
    for seed in 0..std::env::var("ROUNDS").map_or(2000, |rounds| rounds.parse().unwrap()) {
        let mut random = fastrand::Rng::with_seed(seed);
        let module = MODULES.get(random.usize(..=MODULES.len()));
        let mut bytes = module.map_or(LIBRARY, |(_, _, bitcode)| bitcode).to_vec();
        for _ in 0..random.usize(1..3) {
            let at = random.usize(4..bytes.len());
            bytes[at] ^= if random.bool() { 1 << random.u8(..8) } else { random.u8(..) };
        }
        let attempt = || match module {
            Some((gpu, ..)) => outcome(&bytes, &Options::for_gpu(gpu)),
            None => calling("scaled", &bytes),
        };
        if let Err(error) = madcap::contained(attempt) {
            assert!(!error.notes.iter().any(|note| note.contains("fault in madcap")), "seed {seed}: {error}");
        }
    }
}
