//! The `madcap` command: arguments in, library call, result out.

mod compile;
mod disasm;
mod files;
mod gpus;
mod llc;
mod llvm_flags;
mod mc;
mod report;
mod run;

use std::ffi::OsString;
use std::path::Path;

use clap::{Parser, Subcommand};
use madcap::Diagnostic;

/// A small, fast GPU compiler for LLVM IR.
#[derive(Parser)]
#[command(name = "madcap", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Compile LLVM IR to what a GPU's driver loads.
    Compile(compile::Options),
    /// Run a kernel on the CPU, with checks, or on a GPU.
    Run(run::Options),
    /// Run a folder of launches from two compilers' PTX, and compare the results and times.
    Compare(run::compare::Options),
    /// List the GPUs, their features, and how far each has been verified.
    Gpus,
    /// Compile with the flags and defaults of LLVM's llc. See `madcap llc --help`.
    Llc,
    /// Assemble for AMD GPUs with the flags and defaults of LLVM's llvm-mc. See `madcap mc --help`.
    Mc,
    /// Turn an AMD code object back into source.
    Disasm(disasm::Options),
}

/// What went wrong in a command. Each diagnostic is printed, and the exit status is 1.
struct Failure(Vec<Diagnostic>);

impl From<Diagnostic> for Failure {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

/// Runs the command, whose own name is the first argument, and gives its exit status.
pub fn main(arguments: Vec<OsString>) -> u8 {
    let Err(Failure(diagnostics)) = run(arguments) else { return 0 };
    diagnostics.iter().for_each(files::report);
    1
}

fn run(arguments: Vec<OsString>) -> Result<(), Failure> {
    if let Some(arguments) = arguments_for("llc", "llc", &arguments) {
        return llc::run(arguments);
    } else if let Some(arguments) = arguments_for("mc", "llvm-mc", &arguments) {
        return mc::run(arguments);
    }
    let command = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli.command,
        Err(mistake) if mistake.use_stderr() => {
            _ = mistake.print();
            return Err(Failure(Vec::new()));
        }
        Err(help) => return Ok(help.print().map_err(files::cannot_print)?),
    };
    match command {
        Command::Compile(options) => compile::run(options),
        Command::Run(options) => run::run(&options),
        Command::Compare(options) => run::compare::compare(&options),
        Command::Gpus => gpus::run(),
        Command::Llc => llc::run(Vec::new()),
        Command::Mc => mc::run(Vec::new()),
        Command::Disasm(options) => disasm::run(&options),
    }
}

/// The arguments of a command that has LLVM's syntax, if it is chosen: by its name, or by a link to this program that is
/// named like LLVM's `tool`, with or without a version.
fn arguments_for(command: &str, tool: &str, arguments: &[OsString]) -> Option<Vec<OsString>> {
    let program = Path::new(arguments.first()?).file_stem()?.to_string_lossy();
    let is_link = program.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches('-') == tool;
    let skipped = if is_link { 1 } else { arguments.get(1).filter(|first| *first == command).map(|_| 2)? };
    Some(arguments[skipped..].to_vec())
}
