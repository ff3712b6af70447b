//! `madcap gpus`

use madcap::NvidiaGpu;
use madcap::assembler::{Feature, GPUS};

use crate::{Failure, files};

const NOTES: &str = "
Each NVIDIA GPU also has what those above it have, except that `a` and `f` features stay within a family.
Features for --features and -mattr: +ptx32 to +ptx94, +no-fma, +short-ptr, +relaxed-rmw.
`ptxas` means that NVIDIA's assembler takes the code, and `emulated` that it gives the right answers under
`madcap run`. None has been run on hardware.
";

pub fn run() -> Result<(), Failure> {
    let mut text = format!("{:10}{:6}{:18}{}\n", "GPU", "PTX", "VERIFIED", "ADDS");
    for gpu in NvidiaGpu::all() {
        let (name, version) = (gpu.to_string(), gpu.first_version().to_string());
        text += format!("{name:10}{version:6}{:18}{}", verification(gpu), gpu.additions()).trim_end();
        text.push('\n');
    }
    Ok(files::print(text + NOTES + &amd_gpus())?)
}

fn amd_gpus() -> String {
    let mut text = format!("\n{:17}{:26}{}\n", "GPU", "ALSO CALLED", "FEATURES TO CHOOSE");
    for gpu in GPUS {
        let choices = [
            (Feature::BothWaveSizes, "wavefrontsize64 cumode"),
            (Feature::True16, "real-true16"),
            (Feature::XnackSupport, "xnack"),
            (Feature::SramEccSupport, "sramecc"),
            (Feature::UnifiedAccumulators, "tgsplit"),
        ];
        let choices: Vec<_> =
            choices.into_iter().filter(|choice| gpu.features.has(choice.0)).map(|choice| choice.1).collect();
        text += format!("{:17}{:26}{}", gpu.name, gpu.aliases().collect::<Vec<_>>().join(" "), choices.join(" "))
            .trim_end();
        text.push('\n');
    }
    text + "\nThe assembler's encodings for AMD GPUs are checked against llvm-mc, and compiled code for each is emulated.\n\
            None has been run on hardware.\n"
}

fn verification(gpu: NvidiaGpu) -> &'static str {
    match () {
        _ if gpu.sm < 50 => "ptxas as sm_50, emulated",
        _ if gpu.first_version().0 > 88 => "emulated",
        _ => "ptxas, emulated",
    }
}
