//! Compiles and runs one program, and compares it with the interpreter.

use std::fmt;
use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::process::Command;

use madcap::run::{Buffer, Run, emulate, emulate_portably};
use madcap::{Options, Source, Trace};

use crate::program::{Pointers, Program};

#[derive(Clone, Debug)]
pub enum Compiler {
    Madcap,
    /// A program with llc's flags, and its first arguments.
    Command(Vec<String>),
}

#[derive(Clone, Debug)]
pub struct Trial {
    pub compiler: Compiler,
    /// With any one feature after it, as in `gfx1100+wavefrontsize64`.
    pub gpu: String,
    pub max_vgprs: Option<u32>,
    pub level: u8,
    /// A `ptxas` that must accept the code too.
    pub ptxas: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The program or the interpreter is at fault, not the compiler.
    Interpreter(String),
    Panic(String),
    Refused(String),
    Ptxas(String),
    Emulator(String),
    Differs(String),
}

impl Failure {
    /// What is left without the numbers and places, which stays the same as a program shrinks.
    pub fn kind(&self) -> String {
        let text = self.to_string();
        let text = text.split(", in function").next().unwrap_or_default();
        match self {
            Self::Differs(_) => "differs".to_owned(),
            _ => text
                .split_whitespace()
                .filter(|word| !word.contains(|c: char| c.is_ascii_digit()))
                .collect::<Vec<_>>()
                .join(" "),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Interpreter(message) => write!(f, "the interpreter stops: {message}"),
            Self::Panic(message) => write!(f, "the compiler panics: {message}"),
            Self::Refused(message) => write!(f, "the compiler refuses: {message}"),
            Self::Ptxas(message) => write!(f, "ptxas refuses: {message}"),
            Self::Emulator(message) => write!(f, "the emulator stops: {message}"),
            Self::Differs(message) => f.write_str(message),
        }
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.flags().join(" "))
    }
}

fn catching_panics<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        text.unwrap_or("?").lines().next().unwrap_or_default().to_owned()
    })
}

/// Runs IR or compiled code.
fn results(mut run: Run, module: &[u8], is_portable: bool) -> Result<Run, String> {
    let emulate = if is_portable { emulate_portably } else { emulate };
    catching_panics(|| emulate(Source::new("program", module), &mut run))?.map_err(|error| error.message)?;
    Ok(run)
}

/// Runs a tool on a file, and gives its output or its first complaint.
fn run_tool(command: &mut Command, input: &[u8]) -> Result<Vec<u8>, String> {
    let mut run = || {
        let mut file = tempfile::NamedTempFile::new()?;
        file.write_all(input)?;
        command.arg(file.path()).output()
    };
    let output = run().map_err(|error| format!("cannot run {}: {error}", command.get_program().display()))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    let complaint = errors
        .lines()
        .next()
        .map(|line| line.split_once("error").map_or(line, |(_, reason)| reason.trim_start_matches([' ', ':'])));
    if output.status.success() { Ok(output.stdout) } else { Err(complaint.unwrap_or("it crashed").to_owned()) }
}

impl Program {
    /// The right results, from the interpreter. `text` is the program as it prints.
    pub fn interpret(&self, text: &str) -> Result<Run, Failure> {
        let mut run = self.run();
        run.launch.step_limit = self.step_limit;
        results(run, text.as_bytes(), self.is_portable).map_err(Failure::Interpreter)
    }
}

impl Trial {
    fn flags(&self) -> [String; 3] {
        [
            format!("-mcpu={}", self.gpu.trim_end_matches(self.features())),
            format!("-mattr={}", self.features()),
            format!("-O{}", self.level),
        ]
    }

    fn features(&self) -> &str {
        if self.gpu.starts_with("sm_") { "+ptx88" } else { self.gpu.find('+').map_or("", |plus| &self.gpu[plus..]) }
    }

    fn compile(&self, text: &str, is_portable: bool) -> Result<Vec<u8>, Failure> {
        match &self.compiler {
            Compiler::Madcap => {
                let features = self.features().split_terminator(',').map(str::to_owned).collect();

                let options = Options {
                    features,
                    level: self.level,
                    contraction: is_portable.then_some(madcap::Contraction::Portable),
                    optimize_ir: self.level != 2,
                    max_vgprs: self.max_vgprs,
                    ..Options::loadable(self.gpu.trim_end_matches(self.features()))
                };
                let compile = || {
                    madcap::compile_traced(
                        Source::new("program", text.as_bytes()),
                        &options,
                        &mut Trace::new(Vec::new(), false, true),
                    )
                };
                catching_panics(compile).map_err(Failure::Panic)?.map_err(|error| Failure::Refused(error.message))
            }
            Compiler::Command(words) => {
                let mut command = Command::new(words.first().map_or("", String::as_str));
                run_tool(command.args(words.iter().skip(1)).args(self.flags()).args(["-o", "-"]), text.as_bytes())
                    .map_err(Failure::Refused)
            }
        }
    }

    pub fn check(&self, program: &Program) -> Result<(), Failure> {
        let text = program.to_string();
        self.check_against(program, &text, &program.interpret(&text)?)
    }

    pub fn check_against(&self, program: &Program, text: &str, wanted: &Run) -> Result<(), Failure> {
        let code = self.compile(text, program.is_portable)?;
        // ptxas has dropped 32-bit addresses.
        if let Some(ptxas) = self.ptxas.as_ref().filter(|_| program.pointers != Pointers::Narrow) {
            run_tool(Command::new(ptxas).args([&format!("-arch={}", self.gpu), "-O0", "-o", "/dev/null"]), &code)
                .map_err(Failure::Ptxas)?;
        }
        let got = results(program.run(), &code, false).map_err(Failure::Emulator)?;
        let Some((got, wanted)) = got.buffers.iter().zip(&wanted.buffers).find(|(got, wanted)| got != wanted) else {
            return Ok(());
        };
        let offset = got.bytes.iter().zip(&wanted.bytes).position(|(got, wanted)| got != wanted).unwrap_or(0) & !7;
        let word = |buffer: &Buffer| {
            buffer.bytes[offset..offset + 8].iter().rev().map(|byte| format!("{byte:02x}")).collect::<String>()
        };
        Err(Failure::Differs(format!(
            "the 8 bytes at {}+{offset} are 0x{}, not 0x{}",
            got.name,
            word(got),
            word(wanted)
        )))
    }
}
