//! `madcap mc`: the assembler and disassembler behind the flags of `llvm-mc`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use madcap::Diagnostic;
use madcap::assembler::{self, Emit, GPUS, Options, Os, Outcome, Target};

use crate::Failure;
use crate::files::{self, Input};
use crate::llvm_flags::Takes::{Joined, Switch, Value};
use crate::llvm_flags::{Arguments, Flag, flag};

const INTRODUCTION: &str = "Assemble or disassemble AMD GPU code, as LLVM's llvm-mc does.

Usage: madcap mc [FLAGS] [INPUT]

Example:
  madcap mc -triple=amdgcn-amd-amdhsa -mcpu=gfx1100 -filetype=obj kernel.s -o kernel.o";

const FLAGS: &[Flag] = &[
    flag("triple", Value("TRIPLE"), "Such as amdgcn-amd-amdhsa, the default"),
    flag("arch", Value("amdgcn"), "The same as -triple=amdgcn"),
    flag("mcpu", Value("GPU"), "Such as gfx942 or tonga; `help` lists them"),
    flag("mattr", Value("LIST"), "Features, such as +wavefrontsize64,-xnack"),
    flag("filetype", Value("KIND"), "asm (the default), obj, hsaco (linked) or null"),
    flag("o", Value("FILE"), "Where to write; standard output by default"),
    flag("show-encoding", Switch, "Show each instruction's bytes in a listing"),
    flag("disassemble", Switch, "Read bytes written as numbers, such as 0x00,0x00,0x81,0xbf"),
    flag("I", Joined("DIR"), "Look for included files here too"),
    flag("defsym", Value("NAME=N"), "Define a symbol"),
    flag("amdhsa-code-object-version", Value("N"), "4, 5 or 6, the default"),
    flag("no-warn", Switch, "Show no warnings"),
    flag("fatal-warnings", Switch, "Treat warnings as errors"),
    flag("help", Switch, "Show this"),
    flag("version", Switch, "Show the version"),
    flag("assemble", Switch, ""),
    flag("asm-macro-max-nesting-depth", Value(""), ""),
    flag("dwarf-version", Value(""), ""),
    flag("no-deprecated-warn", Switch, ""),
    flag("position-independent", Switch, ""),
    flag("preserve-comments", Switch, ""),
];

pub fn run(arguments: Vec<OsString>) -> Result<(), Failure> {
    let arguments = Arguments::parse(FLAGS, arguments)?;
    if let Some(answer) = arguments.answer(INTRODUCTION, FLAGS) {
        return Ok(files::print(answer)?);
    } else if arguments.value("mcpu").as_deref() == Some("help") {
        return Ok(files::print(
            GPUS.iter()
                .flat_map(|gpu| [gpu.name].into_iter().chain(gpu.aliases()))
                .map(|name| format!("{name}\n"))
                .collect::<String>(),
        )?);
    }
    let (options, show_encoding) = (options(&arguments)?, arguments.is_on("show-encoding"));
    let listing = Emit::Listing { show_encoding };
    let kinds =
        [("asm", Some(listing)), ("obj", Some(Emit::Relocatable)), ("hsaco", Some(Emit::CodeObject)), ("null", None)];
    let emit = arguments.choice("filetype", &kinds)?.unwrap_or(Some(listing));
    let input = Input::read(&arguments.input)?;
    let mut outcome = if arguments.is_on("disassemble") {
        let Outcome { output, diagnostics, printed } =
            assembler::list_bytes(input.source(), &options.target, show_encoding);
        Outcome { output: output.into_bytes(), diagnostics, printed }
    } else {
        assembler::assemble(input.source(), &options, emit.unwrap_or(Emit::Relocatable))
    };
    if arguments.is_on("fatal-warnings") {
        outcome.diagnostics.iter_mut().for_each(|diagnostic| diagnostic.severity = madcap::Severity::Error);
    } else if arguments.is_on("no-warn") {
        outcome.diagnostics.retain(|diagnostic| diagnostic.severity == madcap::Severity::Error);
    }
    let output = arguments.path("o").unwrap_or_else(|| "-".into());
    deliver(outcome, emit.and(Some(&output)))
}

/// Reports the diagnostics and writes the output. After an error only standard output is written, as `llvm-mc` does.
pub fn deliver(outcome: Outcome<Vec<u8>>, output: Option<&Path>) -> Result<(), Failure> {
    let failed = outcome.failed();
    outcome.diagnostics.iter().for_each(files::report);
    files::print(&outcome.printed)?;
    if let Some(path) = output.filter(|path| !failed || files::is_standard_stream(path)) {
        files::write(path, &outcome.output)?;
    }
    if failed { Err(Failure(Vec::new())) } else { Ok(()) }
}

fn options(arguments: &Arguments) -> Result<Options, Diagnostic> {
    let triple =
        arguments.value("triple").or_else(|| arguments.value("arch")).unwrap_or_else(|| "amdgcn-amd-amdhsa".to_owned());
    if !triple.starts_with("amdgcn") && !triple.starts_with("amdgpu") {
        return Err(Diagnostic::error(format!("cannot assemble for '{triple}'"))
            .note("the triple must start with 'amdgcn' or 'amdgpu'"));
    }
    let os = Os::of_triple(&triple);
    let gpu = arguments.value("mcpu").filter(|gpu| !matches!(gpu.as_str(), "" | "generic" | "generic-hsa"));
    let gpu = gpu.as_deref().unwrap_or(if os == Os::Hsa { "gfx700" } else { "gfx600" });
    let mut options =
        Options { os, ..Options::new(Target::new(gpu, &arguments.values("mattr").collect::<Vec<_>>().join(","))?) };
    let version = arguments.choice("amdhsa-code-object-version", &[("4", 4), ("5", 5), ("6", 6)])?;
    options.version = version.unwrap_or(options.version);
    options.include_paths = arguments.values("I").map(PathBuf::from).collect();
    options.definitions = arguments.values("defsym").map(|text| definition(&text)).collect::<Result<_, _>>()?;
    Ok(options)
}

fn definition(text: &str) -> Result<(String, i64), Diagnostic> {
    let parsed = text
        .split_once('=')
        .filter(|(name, _)| !name.is_empty())
        .and_then(|(name, value)| Some((name.to_owned(), assembler::parse_integer(value)?)));
    parsed.ok_or_else(|| Diagnostic::error(format!("-defsym takes NAME=NUMBER, not '{text}'")))
}
