//! Device-side `printf`, whose values lie in one buffer, each at its natural alignment.

use crate::address_map::AddressMap;
use crate::bits::{low_bits, sign_extend};
use crate::fault::Fault;

const WIDEST_FIELD: usize = 4096;

struct Values<'a> {
    memory: &'a mut AddressMap,
    thread: usize,
    address: u64,
    count: u64,
}

impl Values<'_> {
    fn next(&mut self, size: usize) -> Result<u64, Fault> {
        let address = self.address.checked_next_multiple_of(size as u64).unwrap_or(0);
        self.address = address.wrapping_add(size as u64);
        self.count += 1;
        self.memory.peek(self.thread, address, size)
    }

    /// A width or precision: digits, or `*` for the next value.
    fn number(&mut self, rest: &mut &[u8]) -> Result<i64, Fault> {
        if take(rest, b"*").is_empty() {
            let digits = take(rest, b"0123456789").iter();
            return Ok(digits.fold(0, |number, digit| (number * 10 + i64::from(digit - b'0')).min(1 << 31)));
        }
        Ok(sign_extend(self.next(4)?, 32))
    }
}

/// Splits off the leading bytes that are in `set`.
fn take<'a>(rest: &mut &'a [u8], set: &[u8]) -> &'a [u8] {
    let taken;
    (taken, *rest) = rest.split_at(rest.iter().take_while(|byte| set.contains(byte)).count());
    taken
}

/// Appends the text to `out`, and gives the number of values used.
pub fn format(
    out: &mut Vec<u8>,
    memory: &mut AddressMap,
    thread: usize,
    format: u64,
    values: u64,
) -> Result<u64, Fault> {
    let format = memory.string(thread, format)?;
    let mut values = Values { memory, thread, address: values, count: 0 };
    let mut rest = format.as_slice();
    while let Some(&byte) = rest.split_off_first() {
        if byte == b'%' { convert(out, &mut rest, &mut values)? } else { out.push(byte) }
    }
    Ok(values.count)
}

fn convert(out: &mut Vec<u8>, rest: &mut &[u8], values: &mut Values<'_>) -> Result<(), Fault> {
    let flags = take(rest, b"-+ #0");
    let has = |flag| flags.contains(&flag);
    let width = values.number(rest)?;
    let precision = if take(rest, b".").is_empty() { -1 } else { values.number(rest)? };
    let precision = usize::try_from(precision).ok().map(|precision| precision.min(WIDEST_FIELD));
    let pointer_size = values.memory.pointer_size;
    let (size, integer_width) = match take(rest, b"hlzjt") {
        b"" => (4, 32),
        b"h" => (4, 16),
        b"hh" => (4, 8),
        b"ll" | b"j" => (8, 64),
        _ => (pointer_size, 8 * pointer_size as u32),
    };
    let sign = |is_negative| match is_negative {
        true => "-",
        false if has(b'+') => "+",
        false if has(b' ') => " ",
        false => "",
    };
    let pad_digits = |digits: String| match precision {
        Some(0) if digits == "0" => Vec::new(),
        _ => format!("{digits:0>0$}", precision.unwrap_or(1)).into_bytes(),
    };
    let conversion = rest.split_off_first().copied().unwrap_or(b'%');
    let (prefix, body, pads_with_zeros) = match conversion.to_ascii_lowercase() {
        b'%' => ("", b"%".to_vec(), false),
        b'c' => ("", vec![values.next(4)? as u8], false),
        b'p' => ("0x", format!("{:x}", values.next(pointer_size)?).into_bytes(), false),
        b's' => {
            let address = values.next(pointer_size)?;
            let mut text =
                if address == 0 { b"(null)".to_vec() } else { values.memory.string(values.thread, address)? };
            text.truncate(precision.unwrap_or(usize::MAX));
            ("", text, false)
        }
        b'd' | b'i' => {
            let value = sign_extend(values.next(size)?, integer_width);
            (sign(value < 0), pad_digits(value.unsigned_abs().to_string()), precision.is_none())
        }
        radix @ (b'u' | b'x' | b'o') => {
            let value = values.next(size)? & low_bits(integer_width);
            let (prefix, digits) = match radix {
                b'u' => ("", value.to_string()),
                b'x' => ("0x", format!("{value:x}")),
                _ => ("0", format!("{value:o}")),
            };
            (if has(b'#') && value != 0 { prefix } else { "" }, pad_digits(digits), precision.is_none())
        }
        style @ (b'f' | b'e' | b'g') => {
            let value = f64::from_bits(values.next(8)?);
            let digits = float_digits(value.abs(), style, precision.unwrap_or(6), has(b'#'));
            (sign(value.is_sign_negative()), digits.into_bytes(), value.is_finite())
        }
        _ => return Err(Fault::not_emulated(&format!("%{}", conversion.escape_ascii()))),
    };
    let padding = (width.unsigned_abs() as usize).min(WIDEST_FIELD).saturating_sub(prefix.len() + body.len());
    let (before, zeros, after) = match () {
        () if has(b'-') || width < 0 => (0, 0, padding),
        () if has(b'0') && pads_with_zeros => (0, padding, 0),
        () => (padding, 0, 0),
    };
    let mut field = [&b" ".repeat(before), prefix.as_bytes(), &b"0".repeat(zeros), &body, &b" ".repeat(after)].concat();
    if conversion.is_ascii_uppercase() {
        field.make_ascii_uppercase();
    }
    out.append(&mut field);
    Ok(())
}

fn float_digits(magnitude: f64, style: u8, precision: usize, keeps_zeros: bool) -> String {
    if !magnitude.is_finite() {
        return magnitude.to_string().to_lowercase();
    }
    let scientific = |precision: usize| {
        let text = format!("{magnitude:.precision$e}");
        let (digits, exponent) = text.split_once('e').unwrap_or_default();
        (digits.to_owned(), exponent.parse::<i64>().unwrap_or(0))
    };
    let trim = |digits: String| match digits.contains('.') && style == b'g' && !keeps_zeros {
        true => digits.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => digits,
    };
    let significant = precision.max(1);
    let (digits, exponent) = scientific(if style == b'g' { significant - 1 } else { precision });
    match style {
        b'f' => format!("{magnitude:.precision$}"),
        b'g' if (-4..significant as i64).contains(&exponent) => {
            trim(format!("{magnitude:.0$}", (significant as i64 - 1 - exponent) as usize))
        }
        _ => format!("{}e{exponent:+03}", trim(digits)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Launch;

    fn print(text: &str, values: &[u64]) -> String {
        let mut memory = AddressMap::new(&Launch::new([1; 3], [1; 3]), 8);
        let text = memory.global.insert("format".into(), format!("{text}\0").into_bytes(), 1).unwrap();
        let bytes = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        let values = memory.global.insert("values".into(), bytes, 8).unwrap();
        let mut out = Vec::new();
        format(&mut out, &mut memory, 0, text, values).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn prints_as_c_does() {
        assert_eq!(print("%05d|%-4u|%#llX|%c%%", &[7 << 32 | 0xFFFF_FFD6, 0xABC, 65]), "-0042|7   |0XABC|A%");
        let floats = [1.5, 12345.678, 0.0001, 1e10, f64::INFINITY].map(f64::to_bits);
        assert_eq!(print("%+.2f %.3e %g %g %5f", &floats), "+1.50 1.235e+04 0.0001 1e+10   inf");
    }
}
