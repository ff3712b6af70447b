//! `madcap disasm`

use std::path::PathBuf;

use clap::Args;
use madcap::{Diagnostic, assembler};

use crate::Failure;
use crate::files::{self, Input};

#[derive(Args)]
#[command(after_help = "Example:\n  madcap disasm kernel.hsaco -o kernel.s")]
pub struct Options {
    /// An AMD code object or relocatable object, or `-` for standard input.
    input: PathBuf,
    /// Where to write.
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    output: PathBuf,
}

pub fn run(options: &Options) -> Result<(), Failure> {
    let input = Input::read(&options.input)?;
    let named = |error: Diagnostic| Diagnostic { message: format!("{}: {}", input.name, error.message), ..error };
    let source = assembler::disassemble(&input.bytes).map_err(named)?;
    Ok(files::write(&options.output, source.as_bytes())?)
}
