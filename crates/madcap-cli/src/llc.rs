//! `madcap llc`: the flags and defaults of LLVM's `llc`.

use std::ffi::OsString;

use madcap::{Contraction, Diagnostic, Emit, Options, Trace};

use crate::compile::{compile_and_report, default_output, split_lists};
use crate::files::{self, Input};
use crate::llvm_flags::Takes::{Joined, Switch, Value};
use crate::llvm_flags::{Arguments, Flag, flag};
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
    if let Some(answer) = arguments.answer(INTRODUCTION, FLAGS) {
        return Ok(files::print(answer)?);
    }
    if arguments.values("mcpu").chain(arguments.values("mattr")).any(|value| value == "help") {
        return gpus::run();
    }
    let kinds = [("asm", Some(Emit::Listing)), ("null", None), ("obj", Some(Emit::Relocatable))];
    let emit = arguments.choice("filetype", &kinds)?.unwrap_or(Some(Emit::Listing));
    let mut print_after = split_lists(arguments.values("print-after"));
    print_after.extend(arguments.is_on("print-after-all").then(|| "all".into()));
    let mut trace = Trace::new(print_after, arguments.is_on("time-passes"), arguments.is_on("verify-machineinstrs"));
    let options = Options { emit: emit.unwrap_or(Emit::Listing), ..options(&arguments)? };
    let code = compile_and_report(&Input::read(&arguments.input)?, &options, &mut trace)?;
    trace.warnings.iter().for_each(files::report);
    if let Some(emit) = emit {
        let extension = if emit == Emit::Listing { "s" } else { "o" };
        files::write(&arguments.path("o").unwrap_or_else(|| default_output(&arguments.input, extension)), &code)?;
    }
    Ok(())
}

fn options(arguments: &Arguments) -> Result<Options, Diagnostic> {
    use Contraction::{Fast, Off, On, Portable};
    const FLUSHES: &[(&str, bool)] =
        &[("preserve-sign", true), ("ieee", false), ("positive-zero", false), ("dynamic", false)];
    const LEVELS: &[(&str, u8)] = &[("0", 0), ("1", 1), ("2", 2), ("3", 3)];
    let mut features = split_lists(arguments.values("mattr"));
    features.extend(arguments.is_on("nvptx-short-ptr").then(|| "+short-ptr".into()));
    let by_level = arguments.choice("nvptx-fma-level", &[("0", Off), ("1", Fast), ("2", Fast)])?;
    let by_name =
        arguments.choice("fp-contract", &[("off", Off), ("on", On), ("fast", Fast), ("portable", Portable)])?;
    let flushes = arguments.choice("denormal-fp-math-f32", FLUSHES)?.or(arguments.choice("denormal-fp-math", FLUSHES)?);
    Ok(Options {
        gpu: arguments.value("mcpu").filter(|gpu| !gpu.is_empty() && gpu != "generic"),
        triple: match (arguments.value("march"), arguments.value("mtriple")) {
            (Some(architecture), Some(triple)) => {
                Some(architecture + triple.find('-').map_or("", |dash| &triple[dash..]))
            }
            (architecture, triple) => architecture.or(triple),
        },
        features,
        optimize_ir: false,
        level: arguments.choice("O", LEVELS)?.unwrap_or(2),
        contraction: by_name.or(by_level),
        division_precision: arguments.choice("nvptx-prec-divf32", LEVELS)?.unwrap_or(2),
        exact_sqrt: arguments.switch("nvptx-prec-sqrtf32").unwrap_or(true),
        flush_denormals: flushes.unwrap_or(false),
        ..Options::default()
    })
}
