//! What to run, on what, and with which checks.

use std::fmt;
use std::str::FromStr;

use madcap_ir::Diagnostic;

use crate::bits::low_bits;
use crate::float::{Format, Rounding};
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
        Self::NAMES.iter().find(|(known, _)| *known == name).map(|(_, check)| *check).ok_or_else(|| {
            let names: Vec<_> = Self::NAMES.iter().map(|(known, _)| *known).collect();
            Diagnostic::error(format!("unknown check '{name}'")).note(format!("the checks are {}", names.join(", ")))
        })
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

/// The type of a scalar argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    Signed(u32),
    Unsigned(u32),
    Float(Format),
}

impl Scalar {
    const NAMES: &[(&str, Self)] = &[
        ("i8", Self::Signed(8)),
        ("i16", Self::Signed(16)),
        ("i32", Self::Signed(32)),
        ("i64", Self::Signed(64)),
        ("u8", Self::Unsigned(8)),
        ("u16", Self::Unsigned(16)),
        ("u32", Self::Unsigned(32)),
        ("u64", Self::Unsigned(64)),
        ("f16", Self::Float(Format::F16)),
        ("bf16", Self::Float(Format::BF16)),
        ("f32", Self::Float(Format::F32)),
        ("f64", Self::Float(Format::F64)),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|(known, _)| *known == name).map(|(_, scalar)| *scalar)
    }

    pub fn size(self) -> usize {
        match self {
            Self::Signed(width) | Self::Unsigned(width) => width as usize / 8,
            Self::Float(format) => format.width() as usize / 8,
        }
    }

    /// The bits of a number, if the text is one and it is in range.
    fn parse(self, text: &str) -> Option<u64> {
        let (width, range) = match self {
            Self::Float(Format::F32) => return text.parse::<f32>().ok().map(|value| value.to_bits().into()),
            Self::Float(format) => return text.parse().ok().map(|value| format.encode(value, Rounding::NearestEven)),
            Self::Signed(width) => (width, -(1i128 << (width - 1))..1 << (width - 1)),
            Self::Unsigned(width) => (width, 0..1 << width),
        };
        let value = match text.strip_prefix("0x") {
            Some(digits) => return u64::from_str_radix(digits, 16).ok().filter(|&bits| bits <= low_bits(width)),
            None => text.parse().ok()?,
        };
        range.contains(&value).then_some(value as u64 & low_bits(width))
    }

    /// A value of this type, as people write it.
    pub fn show(self, bits: u64) -> String {
        match self {
            Self::Signed(width) => crate::bits::sign_extend(bits, width).to_string(),
            Self::Unsigned(_) => bits.to_string(),
            Self::Float(Format::F64) => format!("{:?}", f64::from_bits(bits)),
            Self::Float(format) => format!("{:?}", format.decode(bits) as f32),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMES.iter().find(|(_, scalar)| scalar == self).map_or("scalar", |(name, _)| name))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    /// The address of one of [`Run::buffers`].
    Buffer(usize),
    Scalar(Scalar, u64),
    /// An aggregate, passed by value.
    Bytes(Vec<u8>),
}

/// Reads `TYPE:VALUE` or `bytes:HEX`.
impl FromStr for Argument {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let (kind, value) = text.split_once(':').unwrap_or(("", text));
        let bad = |reason: &str| Diagnostic::error(format!("bad argument '{text}': {reason}"));
        if kind == "bytes" {
            let digits: Option<Vec<u32>> = value.chars().map(|digit| digit.to_digit(16)).collect();
            let digits =
                digits.filter(|digits| digits.len() % 2 == 0).ok_or_else(|| bad("expected pairs of hex digits"))?;
            return Ok(Self::Bytes(digits.chunks(2).map(|pair| (pair[0] * 16 + pair[1]) as u8).collect()));
        }
        let scalar = Scalar::named(kind).ok_or_else(|| {
            let names: Vec<_> = Scalar::NAMES.iter().map(|(name, _)| *name).collect();
            bad("expected FILE.npy, TYPE:VALUE or bytes:HEX").note(format!("the types are {}", names.join(", ")))
        })?;
        let bits = scalar.parse(value).ok_or_else(|| bad(&format!("'{value}' is not a value of type {scalar}")))?;
        Ok(Self::Scalar(scalar, bits))
    }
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
    fn arguments_parse_to_their_bits() {
        let bits = |text: &str| match text.parse() {
            Ok(Argument::Scalar(_, bits)) => Some(bits),
            _ => None,
        };
        assert_eq!(bits("i8:-77"), Some(0xB3));
        assert_eq!(bits("i8:0xff"), Some(0xFF));
        assert_eq!(bits("u64:18446744073709551615"), Some(u64::MAX));
        assert_eq!(bits("f16:1.5"), Some(0x3E00));
        assert_eq!(bits("f32:-inf"), Some(0xFF80_0000));
        for bad in ["i8:128", "u8:-1", "u8:0x100", "f32:1,5", "i32:", "7", "bytes:abc", "bytes:é1"] {
            assert!(bad.parse::<Argument>().is_err(), "{bad}");
        }
        assert_eq!("bytes:01fF".parse(), Ok(Argument::Bytes(vec![1, 255])));
    }

    #[test]
    fn x_runs_fastest() {
        let blocks: Vec<_> = Launch::new([2, 1, 2], [1; 3]).blocks().collect();
        assert_eq!(blocks, [[0, 0, 0], [1, 0, 0], [0, 0, 1], [1, 0, 1]]);
    }
}
