//! `madcap compile`

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use madcap::{Contraction, Diagnostic, Trace, assembler};

use crate::files::{self, Input};
use crate::{Failure, report};

#[derive(Args)]
#[command(after_help = "Example:\n  madcap compile examples/saxpy.ll --gpu sm_80 -o saxpy.ptx")]
pub struct Options {
    /// LLVM IR as text or bitcode, AMD assembly in a `.s` file, or `-` for standard input.
    input: PathBuf,
    /// The GPU to compile for, such as sm_80 or gfx1100. `madcap gpus` lists them.
    #[arg(long)]
    gpu: String,
    /// How much to optimise.
    #[arg(short = 'O', value_name = "LEVEL", default_value_t = 3, value_parser = clap::value_parser!(u8).range(0..=3))]
    level: u8,
    /// Features to turn on or off, such as +ptx87,+no-fma.
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    features: Vec<String>,
    /// A device library, such as libdevice.10.bc or ocml.bc. Only what the input reaches is linked in.
    #[arg(long, value_name = "LIB.bc")]
    link: Vec<PathBuf>,
    /// What to write [default: asm for PTX, hsaco for AMD GPUs]
    #[arg(long)]
    emit: Option<Emit>,
    /// Which multiplications and additions may be fused.
    #[arg(long, value_name = "MODE")]
    fp_contract: Option<Contract>,
    /// Where to write, or `-` for standard output [default: the input's name with .ptx, .o or .hsaco, in the current folder]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// How many threads may share the module's functions. The code does not depend on it.
    #[arg(short, long, value_name = "N", default_value = "1")]
    jobs: std::num::NonZeroUsize,
    /// Spill to stay within so many vector registers of an AMD GPU.
    #[arg(long, value_name = "COUNT")]
    max_vgprs: Option<u32>,
    /// List each kernel's resources and what became of its multiply-adds: as text on standard error, or as JSON on
    /// standard output.
    #[arg(long, value_name = "FORMAT", num_args = 0..=1, require_equals = true, default_missing_value = "text")]
    report: Option<Report>,
    /// List the IR on standard error after these passes, or after `all`.
    #[arg(long, value_name = "PASSES", value_delimiter = ',')]
    print_after: Vec<String>,
    /// Report the time of each pass on standard error.
    #[arg(long)]
    time_passes: bool,
    /// Check the IR after each pass.
    #[arg(long)]
    verify_each: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Emit {
    Asm,
    Obj,
    Hsaco,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Report {
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Contract {
    /// None, even those marked `contract`. An explicit `llvm.fma` stays fused.
    Off,
    /// Those that the IR allows. The default.
    On,
    /// All.
    Fast,
    /// Those that the IR allows, by one rule, with the same bits on every GPU.
    Portable,
}

impl From<Contract> for Contraction {
    fn from(mode: Contract) -> Self {
        match mode {
            Contract::Off => Self::Off,
            Contract::On => Self::On,
            Contract::Fast => Self::Fast,
            Contract::Portable => Self::Portable,
        }
    }
}

pub fn run(options: Options) -> Result<(), Failure> {
    let input = Input::read(&options.input)?;
    let extension = options.input.extension().unwrap_or_default();
    if extension == "S" && needs_preprocessor(&input.bytes) {
        let error = Diagnostic::error(format!("'{}' needs the C preprocessor", input.name));
        return Err(error.note("run it through 'cpp -P' first").into());
    } else if extension.eq_ignore_ascii_case("s") || extension.eq_ignore_ascii_case("asm") {
        return assemble(&input, options);
    }
    let is_amd = madcap::Options::is_amd_gpu(&options.gpu);
    let (emit, extension) = match options.emit.unwrap_or(if is_amd { Emit::Hsaco } else { Emit::Asm }) {
        Emit::Asm => (madcap::Emit::Listing, if is_amd { "s" } else { "ptx" }),
        Emit::Obj => (madcap::Emit::Relocatable, "o"),
        Emit::Hsaco => (madcap::Emit::CodeObject, "hsaco"),
    };
    let settings = madcap::Options {
        emit,
        max_vgprs: options.max_vgprs,
        features: split_lists(options.features),
        libraries: files::libraries(&options.link)?,
        jobs: options.jobs.get(),
        level: options.level,
        report: options.report.is_some(),
        contraction: options.fp_contract.map(Into::into),
        ..madcap::Options::for_gpu(&options.gpu)
    };
    let mut trace = Trace::new(options.print_after, options.time_passes, options.verify_each);
    let code = compile_and_report(&input, &settings, &mut trace)?;
    let in_current_folder = Path::new(options.input.file_name().unwrap_or_default());
    let output = options.output.unwrap_or_else(|| default_output(in_current_folder, extension));
    files::write(&output, &code)?;
    if options.report != Some(Report::Json) {
        trace.warnings.iter().for_each(files::report);
    }
    let text = match options.report {
        None => return Ok(()),
        Some(Report::Text) => report::text(&trace),
        Some(Report::Json) if files::is_standard_stream(&output) => report::json(&trace),
        Some(Report::Json) => return Ok(files::print(report::json(&trace))?),
    };
    text.strip_suffix('\n').into_iter().for_each(files::report);
    Ok(())
}

/// The assembler would take these lines for comments.
fn needs_preprocessor(text: &[u8]) -> bool {
    let mut directives = text.split(|&byte| byte == b'\n').filter_map(|line| line.trim_ascii().strip_prefix(b"#"));
    directives.any(|rest| ["if", "define", "include"].iter().any(|word| rest.trim_ascii().starts_with(word.as_bytes())))
}

/// AMD assembly, which may include the files beside it.
fn assemble(input: &Input, options: Options) -> Result<(), Failure> {
    let mut settings = assembler::Options::new(assembler::Target::new(&options.gpu, &options.features.join(","))?);
    settings.include_paths.extend(options.input.parent().map(Path::to_owned));
    let (emit, extension) = match options.emit {
        Some(Emit::Asm) => (assembler::Emit::Listing { show_encoding: false }, "out.s"),
        Some(Emit::Obj) => (assembler::Emit::Relocatable, "o"),
        Some(Emit::Hsaco) | None => (assembler::Emit::CodeObject, "hsaco"),
    };
    let output = options
        .output
        .unwrap_or_else(|| Path::new(options.input.file_name().unwrap_or_default()).with_extension(extension));
    crate::mc::deliver(assembler::assemble(input.source(), &settings, emit), Some(&output))
}

/// The items of comma-separated lists.
pub fn split_lists(lists: impl IntoIterator<Item = String>) -> Vec<String> {
    let split = |list: String| list.split(',').map(|item| item.trim().to_owned()).collect::<Vec<_>>();
    lists.into_iter().flat_map(split).filter(|item| !item.is_empty()).collect()
}

/// Prints the trace even if compiling fails, since that is when it is most wanted.
pub fn compile_and_report(input: &Input, options: &madcap::Options, trace: &mut Trace) -> Result<Vec<u8>, Diagnostic> {
    let code = madcap::compile_traced(input.source(), options, trace);
    if let Some(text) = trace.to_string().strip_suffix('\n') {
        files::report(text);
    }
    code
}

/// Standard output for standard input, and else a name that cannot be the input's own.
pub fn default_output(input: &Path, extension: &str) -> PathBuf {
    match input.extension() {
        _ if files::is_standard_stream(input) => input.into(),
        Some(old) if old == "ll" || old == "bc" => input.with_extension(extension),
        _ => input.with_added_extension(extension),
    }
}
