//! What to run, on what, and with which checks.

use std::str::FromStr;

use madcap_ir::Diagnostic;

use crate::argument::{Argument, Scalar};
use crate::memory::Space;

/// The shape of a launch, and how closely it is watched.
#[derive(Clone, Debug)]
pub struct Launch {
    /// May be left out when the module has only one kernel.
    pub kernel: Option<String>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// Dynamic shared memory.
    pub shared_bytes: u32,
    /// How many instructions the warps of one block may execute between them.
    pub step_limit: u64,
    pub skipped_checks: Vec<Check>,
}

/// A check that can be switched off. Bounds and the step limit always hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    Alignment,
    Undefined,
    Barrier,
    /// On AMD, that a load is waited for before its registers are used.
    Waits,
    /// On AMD, that instructions which the hardware does not keep apart are far enough apart.
    Hazards,
}

impl Check {
    const NAMES: &[(&str, Self)] = &[
        ("alignment", Self::Alignment),
        ("undefined", Self::Undefined),
        ("barrier", Self::Barrier),
        ("waits", Self::Waits),
        ("hazards", Self::Hazards),
    ];
}

impl FromStr for Check {
    type Err = Diagnostic;

    fn from_str(name: &str) -> Result<Self, Diagnostic> {
        Diagnostic::choose("check", name, Self::NAMES)
    }
}

impl Launch {
    pub const DEFAULT_STEP_LIMIT: u64 = 100_000_000;
    pub const MOST_THREADS_IN_A_BLOCK: u64 = 1024;
    pub const MOST_BLOCKS: u64 = i32::MAX as u64;

    pub fn new(grid: [u32; 3], block: [u32; 3]) -> Self {
        let step_limit = Self::DEFAULT_STEP_LIMIT;
        Self { kernel: None, grid, block, shared_bytes: 0, step_limit, skipped_checks: Vec::new() }
    }

    pub fn checks(&self, check: Check) -> bool {
        !self.skipped_checks.contains(&check)
    }

    /// Refuses a shape that no GPU accepts. The methods below assume that this has passed.
    pub fn validate(&self) -> Result<(), Diagnostic> {
        for (what, parts, shape, most) in [
            ("grid", "blocks", self.grid, Self::MOST_BLOCKS),
            ("block", "threads", self.block, Self::MOST_THREADS_IN_A_BLOCK),
        ] {
            let count: u128 = shape.iter().map(|&extent| u128::from(extent)).product();
            if count == 0 || count > u128::from(most) {
                return Err(Diagnostic::error(format!("a {what} holds 1 to {most} {parts}, not {count}")));
            }
        }
        Ok(())
    }

    pub fn threads_in_block(&self) -> usize {
        self.block.iter().product::<u32>() as usize
    }

    /// The coordinates of a thread from its number in the block.
    pub fn thread_id(&self, thread: usize) -> [u32; 3] {
        coordinates(thread as u32, self.block)
    }

    /// The coordinates of every block, in the order in which they run.
    pub fn blocks(&self) -> impl Iterator<Item = [u32; 3]> + use<> {
        let grid = self.grid;
        (0..grid.iter().product()).map(move |index| coordinates(index, grid))
    }

    /// Picks the kernel to run from a module's kernels, each given by its name and a handle.
    pub fn choose_kernel<'a, K>(&self, kernels: impl IntoIterator<Item = (&'a str, K)>) -> Result<K, Diagnostic> {
        const MOST_LISTED: usize = 20;
        let (names, mut handles): (Vec<&str>, Vec<K>) = kernels.into_iter().unzip();
        let error = match self.kernel.as_deref() {
            _ if names.is_empty() => return Err(Diagnostic::error("the module has no kernel")),
            None if names.len() == 1 => return Ok(handles.swap_remove(0)),
            None => Diagnostic::error(format!("the module has {} kernels: name the one to run", names.len())),
            Some(wanted) => match names.iter().position(|name| *name == wanted) {
                Some(index) => return Ok(handles.swap_remove(index)),
                None => Diagnostic::error(format!("the module has no kernel '{wanted}'")).suggest(wanted, &names),
            },
        };
        let more = if names.len() > MOST_LISTED { ", ..." } else { "" };
        Err(error.note(format!("its kernels are {}{more}", names[..names.len().min(MOST_LISTED)].join(", "))))
    }
}

fn coordinates(index: u32, [width, height, _]: [u32; 3]) -> [u32; 3] {
    [index % width, index / width % height, index / width / height]
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Buffer {
    /// What a fault calls it.
    pub name: String,
    pub bytes: Vec<u8>,
}

/// What a module says about one parameter of a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub size: usize,
    /// `None` where the module does not tell.
    pub is_float: Option<bool>,
}

/// One launch with its inputs, and afterwards its results.
#[derive(Clone, Debug)]
pub struct Run {
    pub launch: Launch,
    pub arguments: Vec<Argument>,
    /// Changed in place.
    pub buffers: Vec<Buffer>,
    /// What the kernel printed, up to a fault if there was one.
    pub printed: Vec<u8>,
    /// Instructions executed, counted once for each warp.
    pub steps: u64,
}

impl Run {
    pub fn new(launch: Launch, arguments: Vec<Argument>, buffers: Vec<Buffer>) -> Self {
        Self { launch, arguments, buffers, printed: Vec::new(), steps: 0 }
    }

    /// Copies the buffers into global memory, and gives their addresses.
    pub fn upload(&self, global: &mut Space) -> Result<Vec<u64>, Diagnostic> {
        let upload = |buffer: &Buffer| global.insert(buffer.name.as_str().into(), buffer.bytes.clone(), 256);
        Ok(self.buffers.iter().map(upload).collect::<Result<_, _>>()?)
    }

    /// Takes the buffers back from the addresses that [`Run::upload`] gave.
    pub fn download(&mut self, global: &mut Space, addresses: &[u64]) {
        for (buffer, &address) in self.buffers.iter_mut().zip(addresses) {
            buffer.bytes = global.remove(address).unwrap_or_default();
        }
    }

    /// The bytes of each argument, once they are known to suit the kernel's parameters.
    pub fn bind(
        &self,
        kernel: &str,
        parameters: &[Parameter],
        addresses: &[u64],
        pointer_size: usize,
    ) -> Result<Vec<Vec<u8>>, Diagnostic> {
        if parameters.len() != self.arguments.len() {
            let sizes: Vec<_> = parameters.iter().map(|parameter| parameter.size.to_string()).collect();
            let (wanted, given) = (parameters.len(), self.arguments.len());
            let error = Diagnostic::error(format!("kernel '{kernel}' takes {wanted} arguments, not {given}"));
            return Err(if wanted == 0 {
                error
            } else {
                error.note(format!("their sizes in bytes: {}", sizes.join(", ")))
            });
        }
        let bind = |(index, (argument, parameter)): (usize, (&Argument, &Parameter))| {
            let bad = |reason| Diagnostic::error(format!("argument {} of kernel '{kernel}' {reason}", index + 1));
            let (given, is_float, bytes) = match argument {
                Argument::Buffer(buffer) => {
                    let address = addresses.get(*buffer).ok_or_else(|| bad("names no buffer".to_owned()))?;
                    ("a buffer's address".to_owned(), Some(false), address.to_le_bytes()[..pointer_size].to_vec())
                }
                Argument::Scalar(scalar, bits) => {
                    let is_float = matches!(scalar, Scalar::Float(_));
                    (scalar.to_string(), Some(is_float), bits.to_le_bytes()[..scalar.size().min(8)].to_vec())
                }
                Argument::Bytes(bytes) => ("the aggregate".to_owned(), None, bytes.clone()),
            };
            if bytes.len() != parameter.size {
                return Err(bad(format!("has {} bytes, but {given} has {}", parameter.size, bytes.len())));
            }
            match parameter.is_float.zip(is_float) {
                Some((true, false)) => Err(bad(format!("is a float, not {given}"))),
                Some((false, true)) => Err(bad(format!("is an integer or an address, not {given}"))),
                _ => Ok(bytes),
            }
        };
        self.arguments.iter().zip(parameters).enumerate().map(bind).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn x_runs_fastest() {
        let blocks: Vec<_> = Launch::new([2, 1, 2], [1; 3]).blocks().collect();
        assert_eq!(blocks, [[0, 0, 0], [1, 0, 0], [0, 0, 1], [1, 0, 1]]);
    }
}
