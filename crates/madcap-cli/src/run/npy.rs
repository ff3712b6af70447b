//! Buffers as `.npy` files.

use std::path::Path;

use madcap::Diagnostic;
use madcap::run::{Buffer, Scalar};
use npyz::{DType, Endianness, NpyHeader, TypeChar};

use crate::files::Input;

/// An array as it was read. Its header is kept as it is, so that the type, shape and order come back unchanged.
pub struct Array {
    file: Input,
    data_start: usize,
    /// Bytes, for a type that a kernel has no scalar for.
    element: Scalar,
}

fn is_big_endian(dtype: &DType) -> bool {
    match dtype {
        DType::Plain(plain) => plain.endianness() == Endianness::Big && plain.size_field() > 1,
        DType::Array(_, element) => is_big_endian(element),
        DType::Record(fields) => fields.iter().any(|field| is_big_endian(&field.dtype)),
    }
}

fn scalar(dtype: &DType) -> Option<Scalar> {
    let DType::Plain(plain) = dtype else { return None };
    let class = match plain.type_char() {
        TypeChar::Int => 'i',
        TypeChar::Uint => 'u',
        TypeChar::Float => 'f',
        _ => return None,
    };
    Scalar::named(&format!("{class}{}", plain.size_field().checked_mul(8)?))
}

/// The header's reader recurses and backtracks on brackets, and multiplies the extents unchecked.
fn is_header_modest(bytes: &[u8]) -> bool {
    const DEEPEST: i32 = 8;
    let text = bytes.get(12..).unwrap_or_default().split(|&byte| byte == b'\n').next().unwrap_or_default();
    let step = |byte| i32::from(b"([{".contains(byte)) - i32::from(b")]}".contains(byte));
    let deepest = text.iter().fold((0, 0), |(depth, deepest), byte| (depth + step(byte), depth.max(deepest))).1;
    let shape = text.rsplit(|&byte| byte == b'(').next().unwrap_or_default();
    let extents = shape
        .split(|byte| !byte.is_ascii_digit())
        .filter_map(|digits| str::from_utf8(digits).ok()?.parse::<f64>().ok());
    deepest <= DEEPEST && extents.map(|extent| extent.max(1.0)).product::<f64>() < 1e18
}

impl Array {
    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        let file = Input::read_within(path, 16)?;
        let bad = |reason: &str| Diagnostic::error(format!("cannot use '{}' as a buffer: {reason}", file.name));
        if !file.bytes.starts_with(b"\x93NUMPY") {
            return Err(bad("it is not a .npy file"));
        }
        if !is_header_modest(&file.bytes) {
            return Err(bad("its type nests too deeply or its shape is too large"));
        }
        let mut data = file.bytes.as_slice();
        let header = NpyHeader::from_reader(&mut data).map_err(|error| bad(&error.to_string()))?;
        let dtype = header.dtype();
        let element_size = dtype.num_bytes().filter(|_| !dtype.uses_pickled_array());
        let size = element_size.ok_or_else(|| bad("it holds Python objects"))? as u128 * u128::from(header.len());
        if size != data.len() as u128 {
            return Err(bad(&format!("its header promises {size} bytes of data, and it has {}", data.len())));
        }
        if is_big_endian(&dtype) {
            return Err(bad("it is big-endian, and GPUs are little-endian"));
        }
        let data_start = file.bytes.len() - data.len();
        Ok(Self { file, data_start, element: scalar(&dtype).unwrap_or(Scalar::Unsigned(8)) })
    }

    pub fn data(&self) -> &[u8] {
        &self.file.bytes[self.data_start..]
    }

    pub fn buffer(&self) -> Buffer {
        Buffer { name: self.file.name.clone(), bytes: self.data().to_vec() }
    }

    /// The file, with other data of the same size.
    pub fn with_data(&self, data: &[u8]) -> Vec<u8> {
        [&self.file.bytes[..self.data_start], data].concat()
    }

    /// The bits of each element of `data`.
    fn elements<'a>(&self, data: &'a [u8]) -> impl Iterator<Item = u64> + use<'a> {
        data.chunks(self.element.size())
            .map(|bytes| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    }

    /// One line on how two results differ, if they do.
    pub fn describe_difference(
        &self,
        first: &[u8],
        second: &[u8],
        is_close: impl Fn(f64, f64) -> bool,
    ) -> Option<String> {
        let differs = |&(_, (a, b)): &(usize, (u64, u64))| match self.element {
            Scalar::Float(format) => !is_close(format.decode(a), format.decode(b)),
            _ => a != b,
        };
        let mut differences = self.elements(first).zip(self.elements(second)).enumerate().filter(differs);
        let ((index, (a, b)), count) = (differences.next()?, 1 + differences.count());
        let [a, b] = [a, b].map(|bits| self.element.show(bits));
        Some(format!("{}[{index}] is {a} from the first and {b} from the second ({count} differ)", self.file.name))
    }

    /// One line on how `data` differs from what was read, if it does.
    pub fn describe_change(&self, data: &[u8]) -> Option<String> {
        const SHOWN: usize = 8;
        let pairs = || self.elements(self.data()).zip(self.elements(data));
        let first = pairs().position(|(before, after)| before != after)?;
        let (changed, count) = (pairs().filter(|(before, after)| before != after).count(), pairs().count());
        let shown: Vec<_> = self.elements(data).skip(first).take(SHOWN).map(|bits| self.element.show(bits)).collect();
        let more = if first + SHOWN < count { " ..." } else { "" };
        Some(format!(
            "{}: {changed} of {count} {} changed, from [{first}]: {}{more}",
            self.file.name,
            self.element,
            shown.join(" ")
        ))
    }
}
