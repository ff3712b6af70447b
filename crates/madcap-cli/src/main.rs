//! The `madcap` command: arguments in, library call, result out.

mod files;
mod llvm_flags;
mod run;

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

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
    /// Run a kernel on the CPU, with checks, or on a GPU.
    Run(run::Options),
}

/// What went wrong in a command. Each diagnostic is printed, and the exit status is 1.
struct Failure(Vec<Diagnostic>);

impl From<Diagnostic> for Failure {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

fn main() -> ExitCode {
    match run(env::args_os().collect()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Failure(diagnostics)) => {
            diagnostics.iter().for_each(files::report);
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: Vec<OsString>) -> Result<(), Failure> {
    let command = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli.command,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { Err(Failure(Vec::new())) } else { Ok(()) };
        }
    };
    match command {
        Command::Run(options) => run::run(&options),
    }
}
