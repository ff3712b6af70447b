//! Runs a kernel that is written for one vendor on both.

use madcap::run::{Argument, Buffer, Launch, Run, emulate};
use madcap::{Contraction, Options, Source, Trace};

pub const GPUS: [(&str, u8); 6] =
    [("sm_52", 0), ("sm_90", 3), ("gfx803", 0), ("gfx90a", 3), ("gfx1100", 0), ("gfx1201", 3)];

/// NVIDIA's words and AMD's.
const DIALECTS: [[&str; 2]; 4] = [
    ["ptx_kernel", "amdgpu_kernel"],
    ["nvvm.read.ptx.sreg.tid", "amdgcn.workitem.id"],
    ["nvvm.barrier.cta.sync.aligned.all(i32)", "amdgcn.s.barrier()"],
    ["nvvm.barrier.cta.sync.aligned.all(i32 0)", "amdgcn.s.barrier()"],
];

#[derive(Clone, Default)]
pub struct Job<'a> {
    pub ir: &'a str,
    pub kernel: Option<&'a str>,
    pub threads: u32,
    /// These are the first arguments.
    pub buffers: Vec<Vec<u8>>,
    /// The rest, as `madcap run` spells them.
    pub scalars: &'a [&'a str],
    pub contraction: Option<Contraction>,
}

impl Job<'_> {
    /// The first buffer afterwards.
    pub fn run(&self, (gpu, level): (&str, u8)) -> Vec<u8> {
        let own = usize::from(Options::is_amd_gpu(gpu));
        let ir = DIALECTS.iter().fold(self.ir.to_owned(), |ir, words| ir.replace(words[1 - own], words[own]));
        let options = Options { level, contraction: self.contraction, ..Options::loadable(gpu) };
        let mut trace = Trace::new(Vec::new(), false, true);
        let code = madcap::compile_traced(Source::new("k.ll", ir.as_bytes()), &options, &mut trace);
        let code = code.unwrap_or_else(|error| panic!("{gpu}: {error}\n{ir}"));
        let scalars = self.scalars.iter().map(|text| text.parse().unwrap());
        let arguments = (0..self.buffers.len()).map(Argument::Buffer).chain(scalars).collect();
        let buffers = self.buffers.iter().map(|bytes| Buffer { name: "data".into(), bytes: bytes.clone() }).collect();
        let mut launch = Launch::new([1; 3], [self.threads, 1, 1]);
        (launch.kernel, launch.shared_bytes) = (self.kernel.map(Into::into), 1024);
        let mut run = Run::new(launch, arguments, buffers);
        emulate(Source::new("k", &code), &mut run).unwrap_or_else(|error| panic!("{gpu}: {error}\n{ir}"));
        run.buffers.swap_remove(0).bytes
    }

    #[track_caller]
    pub fn gives(&self, wanted: &[u8]) {
        for gpu in GPUS {
            assert_eq!(self.run(gpu)[..wanted.len()], *wanted, "{gpu:?}\n{}", self.ir);
        }
    }
}

pub fn words(numbers: impl IntoIterator<Item = u32>) -> Vec<u8> {
    numbers.into_iter().flat_map(u32::to_le_bytes).collect()
}
