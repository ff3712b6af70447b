//! Times `madcap llc` beside LLVM's `llc` on a folder of IR.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Instant;

use clap::Parser;

/// Time `madcap llc` beside LLVM's `llc` on every .ll file in a folder.
///
/// Each time is the least wall time of several runs, less the tool's time on an empty input.
#[derive(Parser)]
#[command(after_help = "Example:\n  cargo build --release && cargo run -p madcap-bench -- examples --gpu sm_80")]
struct Options {
    folder: PathBuf,
    /// The GPU to compile for.
    #[arg(long, default_value = "sm_80")]
    gpu: String,
    /// Only files whose names contain this.
    #[arg(long, default_value = "")]
    only: String,
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    #[arg(long, default_value = "target/release/madcap")]
    madcap: PathBuf,
    #[arg(long, default_value = "llc-22")]
    llc: PathBuf,
    /// More flags for both tools, after `--`.
    #[arg(last = true)]
    flags: Vec<String>,
}

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    compare(&Options::parse()).map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}

fn compare(options: &Options) -> Result<()> {
    let entries =
        options.folder.read_dir().map_err(|error| format!("cannot read {}: {error}", options.folder.display()))?;
    let name_of = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let mut inputs: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    inputs.retain(|path| name_of(path).ends_with(".ll") && name_of(path).contains(&options.only));
    inputs.sort();

    let scratch = tempfile::tempdir()?;
    let (empty, output) = (scratch.path().join("empty.ll"), scratch.path().join("out"));
    std::fs::write(&empty, "")?;
    let both = |input: &Path| -> Result<[f64; 2]> {
        let llc = milliseconds(options, Command::new(&options.llc), input, &output)?;
        let mut madcap = Command::new(&options.madcap);
        madcap.arg("llc");
        Ok([llc, milliseconds(options, madcap, input, &output)?])
    };
    let start_up = both(&empty)?;
    let row = |name: &str, [llc, madcap]: [f64; 2]| println!("{name:44}{llc:10.1}{madcap:11.2}{:8.1}x", llc / madcap);
    println!("{:44}{:>10}{:>11}{:>9}", "", "llc ms", "madcap ms", "ratio");
    row("start-up", start_up);
    let mut total = [0.0; 2];
    for input in &inputs {
        match both(input) {
            Ok(times) => {
                const RESOLUTION: f64 = 0.05;
                let net = [0, 1].map(|tool| (times[tool] - start_up[tool]).max(RESOLUTION));
                total = [0, 1].map(|tool| total[tool] + net[tool]);
                row(&name_of(input), net);
            }
            Err(error) => println!("{:44}left out: {error}", name_of(input)),
        }
    }
    if total[0] == 0.0 {
        return Err("there is no .ll file that both tools compile".into());
    }
    row("total", total);
    Ok(())
}

fn milliseconds(options: &Options, mut command: Command, input: &Path, output: &Path) -> Result<f64> {
    let is_nvidia = options.gpu.starts_with("sm_");
    let target = if is_nvidia {
        ["-mtriple=nvptx64-nvidia-cuda", "-filetype=asm"]
    } else {
        ["-mtriple=amdgcn-amd-amdhsa", "-filetype=obj"]
    };
    command
        .arg("-O3")
        .args(target)
        .arg(format!("-mcpu={}", options.gpu))
        .args(&options.flags)
        .arg(input)
        .arg("-o")
        .arg(output);
    let tool = Path::new(command.get_program()).display().to_string();
    let mut least = f64::INFINITY;
    for _ in 0..options.runs {
        let start = Instant::now();
        let done = command.output().map_err(|error| format!("cannot run {tool}: {error}"))?;
        least = least.min(start.elapsed().as_secs_f64() * 1e3);
        if !done.status.success() {
            return Err(format!(
                "{tool} says {}",
                String::from_utf8_lossy(&done.stderr).lines().next().unwrap_or("nothing")
            )
            .into());
        }
    }
    Ok(least)
}
