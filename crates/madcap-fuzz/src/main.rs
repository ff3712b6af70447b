//! The long run of random programs.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Mutex;
use std::{fs, io, panic, thread};

use clap::Parser;
use madcap::run::Argument;
use madcap_fuzz::{Compiler, Failure, Program, Trial, Vendor, generate, shrink};
use npyz::WriterBuilder;

/// Compares madcap's interpreter with compiled and emulated code on random programs, and shrinks those that differ.
#[derive(Parser)]
struct Options {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many programs
    #[arg(long, default_value_t = 1000)]
    count: u64,
    /// Each program is compiled once at each of these -O levels. Level 2 is as `madcap llc`, without the optimiser
    #[arg(long, value_delimiter = ',', default_value = "0,1,2,3")]
    levels: Vec<u8>,
    /// The compilations take turns among these GPUs, of one vendor
    #[arg(long, value_delimiter = ',', default_value = "sm_52,sm_80,sm_90,sm_100")]
    gpus: Vec<String>,
    /// Keep AMD code within so many vector registers, to test spilling
    #[arg(long, value_name = "COUNT")]
    max_vgprs: Option<u32>,
    /// Test this command, which takes llc's flags, instead of madcap
    #[arg(long, value_name = "COMMAND")]
    llc: Option<String>,
    /// Also have this ptxas assemble the code
    #[arg(long, value_name = "PATH")]
    ptxas: Option<String>,
    /// Shrink failures, and write each to DIR/SEED.ll with its input in DIR/SEED/
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// How many failures of one kind to show
    #[arg(long, default_value_t = 3)]
    show: usize,
    /// Make float programs, and run both sides under --fp-contract=portable
    #[arg(long, conflicts_with = "llc")]
    portable: bool,
    /// Print the programs instead of running them
    #[arg(long)]
    print: bool,
    #[arg(short, long, default_value_t = 1)]
    jobs: usize,
}

impl Options {
    fn program(&self, seed: u64) -> Program {
        let generate = if self.portable { madcap_fuzz::generate_portable } else { generate };
        generate(seed, if self.gpus.iter().any(|gpu| gpu.starts_with("gfx")) { Vendor::Amd } else { Vendor::Nvidia })
    }

    fn trial(&self, seed: u64, level: u8) -> Trial {
        let command = |line: &String| Compiler::Command(line.split_whitespace().map(str::to_owned).collect());
        let gpu = self.gpus[(seed.wrapping_add(level.into()) % self.gpus.len() as u64) as usize].clone();
        Trial {
            compiler: self.llc.as_ref().map_or(Compiler::Madcap, command),
            gpu,
            level,
            max_vgprs: self.max_vgprs,
            ptxas: self.ptxas.clone(),
        }
    }

    fn check(&self, seed: u64, program: &Program) -> Result<(), (Trial, Failure)> {
        let text = program.to_string();
        let wanted = program.interpret(&text).map_err(|failure| (self.trial(seed, 0), failure))?;
        let mut trials = self.levels.iter().map(|&level| self.trial(seed, level));
        trials.try_for_each(|trial| trial.check_against(program, &text, &wanted).map_err(|failure| (trial, failure)))
    }

    fn save(&self, seed: u64, program: &Program, trial: &Trial, failure: &Failure) -> io::Result<()> {
        let Some(folder) = &self.out else { return Ok(()) };
        let small =
            shrink(program, |candidate| trial.check(candidate).is_err_and(|other| other.kind() == failure.kind()));
        let (failure, inputs) =
            (trial.check(&small).err().unwrap_or_else(|| failure.clone()), folder.join(seed.to_string()));
        fs::create_dir_all(&inputs)?;
        let mut arguments = format!("--grid {} --block {}", small.blocks, small.threads);
        for buffer in small.run().buffers {
            let path = inputs.join(format!("{}.npy", buffer.name));
            let mut file = npyz::WriteOptions::new()
                .default_dtype()
                .shape(&[buffer.bytes.len() as u64])
                .writer(fs::File::create(&path)?)
                .begin_nd()?;
            file.extend(buffer.bytes).and_then(|()| file.finish())?;
            arguments += &format!(" {}", path.display());
        }
        for argument in small.run().arguments {
            match argument {
                Argument::Scalar(ty, bits) => arguments += &format!(" {ty}:{bits:#x}"),
                Argument::Bytes(bytes) => {
                    arguments += &bytes.iter().fold(" bytes:".to_owned(), |text, byte| format!("{text}{byte:02x}"))
                }
                Argument::Buffer(_) => {}
            }
        }
        let text = format!("; {trial}: {failure}\n; madcap run MODULE {arguments}\n{small}");
        fs::write(folder.join(format!("{seed}.ll")), text)
    }
}

fn main() -> ExitCode {
    let options = Options::parse();
    let seeds = options.seed..options.seed.saturating_add(options.count);
    if options.print {
        let printed = seeds.into_iter().try_for_each(|seed| writeln!(io::stdout(), "{}", options.program(seed)));
        return if printed.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    // A panic is a failure like any other, and is reported as one.
    panic::set_hook(Box::new(|_| {}));
    let (seeds, kinds) = (Mutex::new(seeds), Mutex::new(BTreeMap::<String, usize>::new()));
    let work = || {
        while let Some(seed) = seeds.lock().ok().and_then(|mut seeds| seeds.next()) {
            let program = options.program(seed);
            let Err((trial, failure)) = options.check(seed, &program) else { continue };
            let seen = kinds
                .lock()
                .map_or(0, |mut kinds| *kinds.entry(failure.kind()).and_modify(|count| *count += 1).or_insert(1));
            if seen <= options.show {
                println!("seed {seed}, {trial}: {failure}");
                options
                    .save(seed, &program, &trial, &failure)
                    .unwrap_or_else(|error| eprintln!("error: cannot save seed {seed}: {error}"));
            }
        }
    };
    let has_finished = thread::scope(|scope| {
        let workers: Vec<_> = (0..options.jobs.max(1)).map(|_| scope.spawn(work)).collect();
        workers.into_iter().filter_map(|worker| worker.join().err()).count() == 0
    });
    let Some(kinds) = kinds.into_inner().ok().filter(|_| has_finished) else {
        eprintln!("error: the generator or the shrinker panicked");
        return ExitCode::FAILURE;
    };
    kinds.iter().for_each(|(kind, count)| println!("{count:7} {kind}"));
    println!("{} of {} programs agree", options.count - kinds.values().sum::<usize>() as u64, options.count);
    if kinds.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
