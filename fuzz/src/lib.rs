//! What each fuzz target does with an input. An error is a good answer, and a panic is not: libFuzzer stops at one
//! even where the library would catch it.

pub mod words;

use madcap::assembler::{self, GPUS, Target};
use madcap::run::{Argument, Buffer, Launch, Run};
use madcap::{NvidiaGpu, Options, Source};

pub fn text_ir(bytes: &[u8]) {
    if !source(bytes).is_bitcode() {
        compile(bytes);
    }
}

pub fn bitcode(bytes: &[u8]) {
    if source(bytes).is_bitcode() {
        compile(bytes);
    }
}

pub fn assembly(bytes: &[u8]) {
    // A mutated name must not make the fuzzer read this machine's files.
    if contains(&bytes.to_ascii_lowercase(), ".inc") {
        return;
    }
    let options = assembler::Options::new(amd_target(bytes));
    let kinds =
        [assembler::Emit::Listing { show_encoding: true }, assembler::Emit::Relocatable, assembler::Emit::CodeObject];
    assembler::assemble(source(bytes), &options, kinds[bytes.len() % kinds.len()]);
}

pub fn ptx(bytes: &[u8]) {
    if contains(bytes, ".version") {
        launch(bytes);
    }
}

pub fn code_object(bytes: &[u8]) {
    if bytes.starts_with(b"\x7FELF") {
        _ = assembler::link(bytes);
        _ = assembler::disassemble(bytes);
        launch(bytes);
    }
}

/// The first byte picks the GPU, and the rest is code.
pub fn disassembler(bytes: &[u8]) {
    let Some((&gpu, code)) = bytes.split_first() else { return };
    let target = Target::of(&GPUS[usize::from(gpu) % GPUS.len()]);
    let numbers = code.iter().map(|byte| format!("{byte:#04x}")).collect::<Vec<_>>().join(",");
    assembler::list_bytes(source(numbers.as_bytes()), &target, true);
    assembler::list_bytes(source(code), &target, false);

    let object_of = |text: &str| {
        let options = assembler::Options::new(target);
        let outcome = assembler::assemble(source(text.as_bytes()), &options, assembler::Emit::Relocatable);
        assert!(!outcome.failed(), "{}", outcome.diagnostics[0]);
        outcome.output
    };
    let text = assembler::disassemble(&object_of(&format!(".byte {numbers}"))).unwrap();
    assert_eq!(assembler::disassemble(&object_of(&text)).unwrap(), text, "the disassembly stands for other bytes");
}

fn source(bytes: &[u8]) -> Source<'_> {
    Source::new("input", bytes)
}

fn contains(bytes: &[u8], word: &str) -> bool {
    bytes.windows(word.len()).any(|window| window == word.as_bytes())
}

/// The first GPU that the input names, or else one picked by its length.
fn gpu_for(bytes: &[u8], gpus: &[String]) -> String {
    let words = bytes.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_');
    let mut names = words.filter(|word| word.starts_with(b"gfx") || word.starts_with(b"sm_"));
    let named = names.find_map(|name| gpus.iter().find(|gpu| gpu.as_bytes() == name));
    named.unwrap_or(&gpus[bytes.len() / 4 % gpus.len()]).clone()
}

fn amd_gpus() -> Vec<String> {
    GPUS.iter().map(|gpu| gpu.name.to_owned()).collect()
}

fn amd_target(bytes: &[u8]) -> Target {
    Target::new(&gpu_for(bytes, &amd_gpus()), "").unwrap()
}

fn compile(bytes: &[u8]) {
    let gpus = if contains(bytes, "amdg") { amd_gpus() } else { NvidiaGpu::all().map(|gpu| gpu.to_string()).collect() };
    let gpu = gpu_for(bytes, &gpus);
    let (level, optimize_ir) = [(3, true), (2, false), (0, false)][bytes.len() % 3];
    if std::env::var_os("SHOW_OPTIONS").is_some() {
        eprintln!("{gpu} at -O{level}, {} the optimiser", if optimize_ir { "with" } else { "without" });
    }
    _ = madcap::compile(source(bytes), &Options { level, optimize_ir, ..Options::loadable(&gpu) });
    launch(bytes);
}

/// Runs a kernel briefly. A refused launch says which kernels there are and what one takes, so the next does better.
fn launch(module: &[u8]) {
    let launch = Launch { step_limit: 300, shared_bytes: 256, ..Launch::new([1; 3], [66, 1, 1]) };
    let mut run = Run::new(launch, Vec::new(), vec![Buffer { name: "buffer".into(), bytes: vec![1; 4096] }]);
    for _ in 0..3 {
        let Err(error) = madcap::run::emulate(source(module), &mut run) else { return };
        let error = error.to_string();
        let list_after = |heading| error.split_once(heading).map(|(_, list)| list.split(", "));
        if let Some(mut kernels) = list_after("its kernels are ") {
            run.launch.kernel = kernels.next().map(Into::into);
        } else if let Some(sizes) = list_after("their sizes in bytes: ") {
            let argument = |size: &str| match size.parse().unwrap_or(0).min(4096) {
                8 => Argument::Buffer(0),
                size => Argument::Bytes((0..size).map(|index| if index == 0 { 70 } else { 0 }).collect()),
            };
            run.arguments = sizes.map(argument).collect();
        } else {
            return;
        }
    }
}
