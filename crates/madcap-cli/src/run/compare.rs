//! `madcap compare`: the same launches from two compilers' code.

use std::fs;
use std::path::{Path, PathBuf};

use clap::{Args, FromArgMatches};
use madcap::run::{Cuda, Run};
use madcap::{Diagnostic, Printable};

use super::{Device, LaunchOptions};
use crate::Failure;
use crate::files::{self, Input};

#[derive(Args)]
pub struct Options {
    /// A folder of NAME.run files, each with the launch flags and arguments of `madcap run`
    launches: PathBuf,
    /// A folder with one compiler's NAME.ptx for each launch
    first: PathBuf,
    /// The same from the other compiler
    second: PathBuf,
    /// On the CPU, the cost is in instructions executed
    #[arg(long, value_enum, default_value_t = Device::Cuda)]
    device: Device,
    /// Take the shortest time of this many runs on the GPU
    #[arg(long, value_name = "N", default_value_t = 10)]
    repeat: u32,
    /// Floats agree within this fraction of the second's magnitude, plus --atol
    #[arg(long, value_name = "X", default_value_t = 0.0)]
    rtol: f64,
    #[arg(long, value_name = "X", default_value_t = 0.0)]
    atol: f64,
}

pub fn compare(options: &Options) -> Result<(), Failure> {
    let (launches, gpu) = (launch_files(&options.launches)?, options.device.open()?);
    let unit =
        gpu.as_ref().map_or(Ok("instructions".to_owned()), |gpu| gpu.name().map(|name| format!("µs on {name}")))?;
    files::print(format!("{:28} {:>12} {:>12} {:>7}  ({})\n", "launch", "first", "second", "ratio", Printable(&unit)))?;
    let (mut errors, mut ratios) = (Vec::new(), Vec::new());
    for path in &launches {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let outcome = match options.compare_one(path, gpu.as_ref()) {
            Ok([first, second]) => {
                ratios.push(first / second);
                format!("{first:12.1} {second:12.1} {:7.3}", first / second)
            }
            Err(error) => {
                errors.push(error.note(format!("in the launch '{}'", path.display())));
                "failed".to_owned()
            }
        };
        files::print(format!("{:28} {outcome}\n", Printable(&name).to_string()))?;
    }
    files::print(format!("{} of {} launches agree\n", ratios.len(), launches.len()))?;
    if !ratios.is_empty() {
        let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
        files::print(format!("geometric mean of first over second: {mean:.3}\n"))?;
    }
    if errors.is_empty() { Ok(()) } else { Err(Failure(errors)) }
}

fn launch_files(folder: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> =
        entries.map_err(|error| Diagnostic::error(format!("cannot read '{}': {error}", folder.display())))?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "run"));
    paths.sort();
    if paths.is_empty() {
        Err(Diagnostic::error(format!("'{}' has no .run file", folder.display())))
    } else {
        Ok(paths)
    }
}

fn read_launch(path: &Path) -> Result<LaunchOptions, Diagnostic> {
    let file = Input::read(path)?;
    let text = String::from_utf8_lossy(file.source().text);
    let words = text.lines().filter(|line| !line.trim_start().starts_with('#')).flat_map(str::split_whitespace);
    let command = LaunchOptions::augment_args(clap::Command::new("launch").no_binary_name(true));
    let launch = command.try_get_matches_from(words).and_then(|matches| LaunchOptions::from_arg_matches(&matches));
    launch.map_err(|error| {
        let text = error.to_string();
        let reason = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        Diagnostic::error(reason.split_whitespace().collect::<Vec<_>>().join(" "))
    })
}

impl Options {
    /// Gives both costs, if the results agree.
    fn compare_one(&self, launch: &Path, gpu: Option<&Cuda>) -> Result<[f64; 2], Diagnostic> {
        let (fresh, arrays) = read_launch(launch)?.prepare(&self.launches)?;
        let measure = |folder: &Path| -> Result<(Run, f64), Diagnostic> {
            let module = Input::read(&folder.join(launch.with_extension("ptx").file_name().unwrap_or_default()))?;
            let mut run = fresh.clone();
            let cost = match gpu {
                Some(gpu) => gpu.run(module.source(), &mut run, self.repeat)?.as_secs_f64() * 1e6,
                None => madcap::run::emulate(module.source(), &mut run).map(|()| run.steps as f64)?,
            };
            Ok((run, cost))
        };
        let ((first, first_cost), (second, second_cost)) = (measure(&self.first)?, measure(&self.second)?);
        let is_close = |a: f64, b: f64| {
            a == b || (a.is_nan() && b.is_nan()) || (b.is_finite() && (a - b).abs() <= self.atol + self.rtol * b.abs())
        };
        let mut buffers = arrays.iter().zip(first.buffers.iter().zip(&second.buffers));
        match buffers
            .find_map(|((_, array), (first, second))| array.describe_difference(&first.bytes, &second.bytes, is_close))
        {
            Some(difference) => Err(Diagnostic::error(difference)),
            None => Ok([first_cost, second_cost]),
        }
    }
}
