//! `madcap run`.

pub mod compare;
mod npy;

use std::borrow::Cow;
use std::fs;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use madcap::run::{Argument, Check, Cuda, Launch, Run};
use madcap::{Diagnostic, Printable, Source};

use self::npy::Array;
use crate::Failure;
use crate::compile::Contract;
use crate::files::{self, Input};

#[derive(Args)]
pub struct Options {
    /// PTX, an AMD code object or LLVM IR
    module: PathBuf,
    /// Compile IR for this GPU first. Without it, IR is interpreted
    #[arg(long)]
    gpu: Option<String>,
    /// How much to optimise IR that is compiled
    #[arg(short = 'O', value_name = "LEVEL", default_value_t = 3, value_parser = clap::value_parser!(u8).range(0..=3))]
    level: u8,
    /// Which multiplications and additions of IR may be fused. The interpreter follows only `portable`
    #[arg(long, value_name = "MODE")]
    fp_contract: Option<Contract>,
    #[arg(long, value_enum, default_value_t = Device::Cpu)]
    device: Device,
    #[command(flatten)]
    launch: LaunchOptions,
    /// Write each buffer to DIR/FILE.npy after the run, instead of printing what changed
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Device {
    /// Emulated, with checks
    Cpu,
    /// The first NVIDIA GPU, through its driver
    Cuda,
}

impl Device {
    fn open(self) -> Result<Option<Cuda>, Diagnostic> {
        match self {
            Self::Cpu => Ok(None),
            Self::Cuda => Cuda::open().map(Some),
        }
    }
}

#[derive(Args)]
struct LaunchOptions {
    /// The kernel to run, if the module has several
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Blocks in the grid
    #[arg(long, value_name = "X[,Y,Z]", value_parser = shape)]
    grid: [u32; 3],
    /// Threads in a block
    #[arg(long, value_name = "X[,Y,Z]", value_parser = shape)]
    block: [u32; 3],
    /// Dynamic shared memory
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    shared: u32,
    /// Stop when the warps of one block have executed this many instructions
    #[arg(long, value_name = "N", default_value_t = Launch::DEFAULT_STEP_LIMIT)]
    step_limit: u64,
    /// Switch checks off: alignment, undefined, barrier, waits, hazards
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    skip_check: Vec<String>,
    /// FILE.npy for a buffer, TYPE:VALUE for a scalar (i8..u64, f16, bf16, f32, f64), bytes:HEX for an aggregate
    #[arg(value_name = "ARG")]
    arguments: Vec<PathBuf>,
}

fn shape(text: &str) -> Result<[u32; 3], String> {
    let extents: Option<Vec<u32>> = text.split(',').map(|extent| extent.trim().parse().ok()).collect();
    let extents = extents.filter(|extents| extents.len() <= 3).ok_or("expected one to three numbers, such as 16,16")?;
    Ok([0, 1, 2].map(|axis| extents.get(axis).copied().unwrap_or(1)))
}

impl LaunchOptions {
    /// Reads the buffers, which are named relative to `folder`. A file that is given twice is one buffer.
    fn prepare(&self, folder: &Path) -> Result<(Run, Vec<(PathBuf, Array)>), Diagnostic> {
        let mut arrays: Vec<(PathBuf, Array)> = Vec::new();
        let identity = |path: &Path| fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let mut argument = |given: &PathBuf| {
            if !given.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy")) {
                return given.to_string_lossy().parse();
            }
            let path = folder.join(given);
            if let Some(index) = arrays.iter().position(|(known, _)| identity(known) == identity(&path)) {
                return Ok(Argument::Buffer(index));
            }
            let array = Array::read(&path)?;
            arrays.push((path, array));
            Ok(Argument::Buffer(arrays.len() - 1))
        };
        let arguments = self.arguments.iter().map(&mut argument).collect::<Result<_, _>>()?;
        let launch = Launch {
            kernel: self.kernel.clone(),
            shared_bytes: self.shared,
            step_limit: self.step_limit,
            skipped_checks: self.skip_check.iter().map(|name| name.parse::<Check>()).collect::<Result<_, _>>()?,
            ..Launch::new(self.grid, self.block)
        };
        Ok((Run::new(launch, arguments, arrays.iter().map(|(_, array)| array.buffer()).collect()), arrays))
    }
}

pub fn run(options: &Options) -> Result<(), Failure> {
    let module = Input::read(&options.module)?;
    let (mut run, arrays) = options.launch.prepare(Path::new(""))?;
    let outputs = options.out.as_deref().map(|folder| output_paths(folder, &arrays)).transpose()?;
    let (mut trace, contraction) = (madcap::Trace::default(), options.fp_contract.map(Into::into));
    let settings = options.gpu.as_ref().map(|gpu| madcap::Options {
        level: options.level,
        contraction,
        ..madcap::Options::loadable(gpu)
    });
    let code = settings.map(|settings| madcap::run::code_with(module.source(), &settings, &mut trace)).transpose()?;
    trace.warnings.iter().for_each(files::report);
    let compiled_name = format!("{} (compiled)", module.name);
    let module = match &code {
        Some(Cow::Owned(code)) => Source::new(&compiled_name, code),
        _ => module.source(),
    };
    if let Some(gpu) = options.device.open()? {
        let time = gpu.run(module, &mut run, 1)?;
        files::print(format!("the kernel took {:.1} µs on {}\n", time.as_secs_f64() * 1e6, Printable(&gpu.name()?)))?;
    } else {
        let outcome = match options.fp_contract {
            Some(Contract::Portable) => madcap::run::emulate_portably(module, &mut run),
            _ => madcap::run::emulate(module, &mut run),
        };
        print_text(&String::from_utf8_lossy(&run.printed))?;
        outcome?;
    }
    let results = arrays.iter().zip(&run.buffers).map(|((_, array), buffer)| (array, &buffer.bytes));
    if let Some(paths) = &outputs {
        let contents = results.map(|(array, bytes)| array.with_data(bytes));
        return Ok(files::write_all(paths.iter().map(PathBuf::as_path).zip(contents))?);
    }
    for change in results.filter_map(|(array, bytes)| array.describe_change(bytes)) {
        files::print(format!("{}\n", Printable(&change)))?;
    }
    Ok(())
}

/// Makes the folder, and gives each buffer's place in it.
fn output_paths(folder: &Path, arrays: &[(PathBuf, Array)]) -> Result<Vec<PathBuf>, Diagnostic> {
    let paths: Vec<_> = arrays.iter().map(|(path, _)| folder.join(path.file_name().unwrap_or_default())).collect();
    if let Some((_, twice)) = paths.iter().enumerate().find(|(index, path)| paths[..*index].contains(path)) {
        return Err(Diagnostic::error(format!("two buffers would both be written to '{}'", twice.display())));
    }
    fs::create_dir_all(folder)
        .map_err(|error| Diagnostic::error(format!("cannot make '{}': {error}", folder.display())))?;
    Ok(paths)
}

/// Prints a kernel's text with its lines and tabs, and nothing else that a terminal would obey.
fn print_text(text: &str) -> Result<(), Diagnostic> {
    files::print(text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{FFFD}"))
}
