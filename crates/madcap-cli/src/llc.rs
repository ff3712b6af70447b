//! `madcap llc`: the flags and defaults of LLVM's `llc`.

use std::ffi::OsString;

use madcap::{Contraction, Diagnostic, Emit, Options, Trace};

use crate::compile::{compile_and_report, default_output, split_features};
use crate::files::{self, Input};
use crate::llvm_flags::Takes::{Joined, Switch, Value};
use crate::llvm_flags::{Arguments, Flag, flag, help};
use crate::{Failure, gpus};

const INTRODUCTION: &str = "\
Compile LLVM IR with the flags and defaults of LLVM's llc.

Usage: madcap llc [FLAGS] [INPUT]

Without an input, reads standard input and writes standard output. With one, writes beside it, as INPUT.s.

Example:
  madcap llc -mtriple=nvptx64-nvidia-cuda -mcpu=sm_80 -O3 kernel.ll -o kernel.ptx";

const FLAGS: &[Flag] = &[
    flag("o", Value("FILE"), "Where to write, or - for standard output"),
    flag("mtriple", Value("TRIPLE"), "Overrules the module's target triple"),
    flag("march", Value("ARCH"), "amdgcn, nvptx64, nvptx, ptx64 or ptx32; overrules the triple"),
    flag("mcpu", Value("GPU"), "Such as sm_80 or gfx1100, or help for a list"),
    flag("mattr", Value("LIST"), "Features, such as +ptx87,+no-fma"),
    flag("O", Joined("LEVEL"), "0 to 3 [default: 2]"),
    flag("filetype", Value("TYPE"), "asm, obj for AMD GPUs, or null to write nothing"),
    flag("fp-contract", Value("MODE"), "Fuse no multiply-adds (off), those allowed (on) or all (fast)"),
    flag("denormal-fp-math-f32", Value("MODE"), "preserve-sign flushes f32 denormals where a function does not say"),
    flag("denormal-fp-math", Value("MODE"), "The same, unless the flag for f32 is given"),
    flag("nvptx-short-ptr", Switch, "32-bit pointers to shared, constant and local memory"),
    flag("nvptx-fma-level", Value("N"), "0 is -fp-contract=off, and 1 and 2 are fast"),
    flag("nvptx-prec-divf32", Value("N"), "f32 division: 0 approximate, 1 within 2 ulp, 2 exact [default: 2]"),
    flag("nvptx-prec-sqrtf32", Switch, "An exactly rounded f32 square root [default: true]"),
    flag("print-after", Value("PASSES"), "List the IR on standard error after these passes"),
    flag("print-after-all", Switch, "List the IR on standard error after every pass"),
    flag("time-passes", Switch, "Report the time of each pass on standard error"),
    flag("verify-machineinstrs", Switch, "Check the IR after each pass"),
    flag("version", Switch, "Print the version"),
    flag("help", Switch, "Print this text"),
    flag("h", Switch, "The same"),
    // These allow what madcap does not do, or choose among things that PTX or madcap does not have.
    flag("addrsig", Switch, ""),
    flag("asm-verbose", Switch, ""),
    flag("code-model", Value(""), ""),
    flag("data-sections", Switch, ""),
    flag("debugger-tune", Value(""), ""),
    flag("disable-lsr", Switch, ""),
    flag("disable-tail-calls", Switch, ""),
    flag("disable-verify", Switch, ""),
    flag("dwarf-directory", Switch, ""),
    flag("dwarf-version", Value(""), ""),
    flag("enable-approx-func-fp-math", Switch, ""),
    flag("enable-misched", Switch, ""),
    flag("enable-no-infs-fp-math", Switch, ""),
    flag("enable-no-nans-fp-math", Switch, ""),
    flag("enable-no-signed-zeros-fp-math", Switch, ""),
    flag("enable-no-trapping-fp-math", Switch, ""),
    flag("enable-post-misched", Switch, ""),
    flag("enable-unsafe-fp-math", Switch, ""),
    flag("fast-isel", Switch, ""),
    flag("float-abi", Value(""), ""),
    flag("frame-pointer", Value(""), ""),
    flag("function-sections", Switch, ""),
    flag("global-isel", Switch, ""),
    flag("no-integrated-as", Switch, ""),
    flag("no-trap-after-noreturn", Switch, ""),
    flag("nvptx-mad-wide-opt", Switch, ""),
    flag("nvptx-sched4reg", Switch, ""),
    flag("opaque-pointers", Switch, ""),
    flag("relocation-model", Value(""), ""),
    flag("trap-unreachable", Switch, ""),
    flag("x", Value(""), ""),
];

pub fn run(arguments: Vec<OsString>) -> Result<(), Failure> {
    let arguments = Arguments::parse(FLAGS, arguments)?;
    if arguments.is_on("help") || arguments.is_on("h") {
        return Ok(files::print(help(INTRODUCTION, FLAGS))?);
    }
    if arguments.is_on("version") {
        return Ok(files::print(concat!("madcap ", env!("CARGO_PKG_VERSION"), "\n"))?);
    }
    if arguments.values("mcpu").chain(arguments.values("mattr")).any(|value| value == "help") {
        return gpus::run();
    }
    let filetype = choice(&arguments, "filetype", &["asm", "null", "obj"])?;
    let (emit, extension) = if filetype == Some(2) { (Emit::Relocatable, "o") } else { (Emit::Listing, "s") };
    let mut print_after = split_features(arguments.values("print-after"));
    print_after.extend(arguments.is_on("print-after-all").then(|| "all".into()));
    let mut trace = Trace::new(print_after, arguments.is_on("time-passes"), arguments.is_on("verify-machineinstrs"));
    let options = Options { emit, ..options(&arguments)? };
    let code = compile_and_report(&Input::read(&arguments.input)?, &options, &mut trace)?;
    trace.warnings.iter().for_each(files::report);
    if filetype != Some(1) {
        files::write(&arguments.path("o").unwrap_or_else(|| default_output(&arguments.input, extension)), &code)?;
    }
    Ok(())
}

fn options(arguments: &Arguments) -> Result<Options, Diagnostic> {
    const MODES: &[&str] = &["preserve-sign", "ieee", "positive-zero", "dynamic"];
    let mut features = split_features(arguments.values("mattr"));
    features.extend(arguments.is_on("nvptx-short-ptr").then(|| "+short-ptr".into()));
    let by_level = choice(arguments, "nvptx-fma-level", &["0", "1", "2"])?.map(|level| if level == 0 { 0 } else { 2 });
    let contraction = choice(arguments, "fp-contract", &["off", "on", "fast", "portable"])?.or(by_level);
    let denormals = choice(arguments, "denormal-fp-math-f32", MODES)?.or(choice(arguments, "denormal-fp-math", MODES)?);
    Ok(Options {
        gpu: arguments.value("mcpu").filter(|gpu| !gpu.is_empty() && gpu != "generic"),
        triple: match (arguments.value("march"), arguments.value("mtriple")) {
            (Some(architecture), Some(triple)) => {
                Some(architecture + triple.find('-').map_or("", |dash| &triple[dash..]))
            }
            (architecture, triple) => architecture.or(triple),
        },
        features,
        libraries: Vec::new(),
        emit: Emit::Listing,
        max_vgprs: None,
        report: false,
        jobs: 1,
        optimize_ir: false,
        level: choice(arguments, "O", &["0", "1", "2", "3"])?.unwrap_or(2) as u8,
        contraction: contraction
            .map(|index| [Contraction::Off, Contraction::On, Contraction::Fast, Contraction::Portable][index]),
        division_precision: choice(arguments, "nvptx-prec-divf32", &["0", "1", "2", "3"])?.unwrap_or(2) as u8,
        exact_sqrt: arguments.switch("nvptx-prec-sqrtf32").unwrap_or(true),
        flush_denormals: denormals == Some(0),
    })
}

/// Which of `choices` a flag was given, if it was given.
fn choice(arguments: &Arguments, name: &'static str, choices: &[&str]) -> Result<Option<usize>, Diagnostic> {
    let index_of = |value: String| {
        let error = || Diagnostic::error(format!("'-{name}' takes one of {}, not '{value}'", choices.join(", ")));
        choices.iter().position(|choice| *choice == value).ok_or_else(error)
    };
    arguments.value(name).map(index_of).transpose()
}
