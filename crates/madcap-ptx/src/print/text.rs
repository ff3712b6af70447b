//! Appending to a listing, without the cost of `format!`.

use crate::registers::Class;

pub trait Print {
    fn print(self, out: &mut Vec<u8>);
}

/// Appends each part. All are evaluated before any is printed, so evaluating one may itself append whole lines.
macro_rules! put {
    (@nest) => { () };
    (@nest $first:expr $(, $rest:expr)*) => { ($first, put!(@nest $($rest),*)) };
    ($out:expr; $($part:expr),* $(,)?) => {{
        let parts = put!(@nest $($part),*);
        $crate::print::text::Print::print(parts, &mut $out)
    }};
}

/// Appends one instruction.
macro_rules! statement {
    ($printer:expr; $($part:expr),* $(,)?) => { put!($printer.out; "\t", $($part,)* ";\n") };
}

pub(crate) use {put, statement};

impl Print for () {
    #[inline]
    fn print(self, _: &mut Vec<u8>) {}
}

impl<A: Print, B: Print> Print for (A, B) {
    #[inline(always)]
    fn print(self, out: &mut Vec<u8>) {
        self.0.print(out);
        self.1.print(out);
    }
}

impl<T: Print> Print for Option<T> {
    #[inline]
    fn print(self, out: &mut Vec<u8>) {
        self.into_iter().for_each(|part| part.print(out));
    }
}

impl Print for &str {
    #[inline(always)]
    fn print(self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.as_bytes());
    }
}

macro_rules! print_integers {
    ($($integer:ty)*) => {$(
        impl Print for $integer {
            #[inline]
            fn print(self, out: &mut Vec<u8>) {
                itoa::Buffer::new().format(self).print(out);
            }
        }
    )*};
}

print_integers!(u8 u64 usize);

/// Appends up to eight bytes by a copy of a fixed size, which needs no call.
#[inline(always)]
fn put_packed(out: &mut Vec<u8>, bytes: u64, count: usize) {
    let end = out.len() + count;
    out.extend_from_slice(&bytes.to_le_bytes());
    out.truncate(end);
}

/// The digits of a number below 1000, lowest byte first, and in the top byte how many they are.
static DIGITS: [u32; 1000] = {
    let (mut table, mut number) = ([0; 1000], 0);
    while number < 1000 {
        let (higher, last) = (if number < 10 { 0 } else { table[number / 10] }, b'0' as u32 + number as u32 % 10);
        table[number] = higher + (1 << 24) + (last << (8 * (higher >> 24)));
        number += 1;
    }
    table
};

impl Print for u32 {
    #[inline]
    fn print(self, out: &mut Vec<u8>) {
        match DIGITS.get(self as usize) {
            Some(&digits) => put_packed(out, digits.into(), (digits >> 24) as usize),
            None => print_long(self, out),
        }
    }
}

#[inline(never)]
fn print_long(number: u32, out: &mut Vec<u8>) {
    (number / 10).print(out);
    out.push(b'0' + (number % 10) as u8);
}

impl Print for i64 {
    fn print(self, out: &mut Vec<u8>) {
        match u32::try_from(self) {
            Ok(small) => small.print(out),
            Err(_) => itoa::Buffer::new().format(self).print(out),
        }
    }
}

/// The low digits of a number, so many of them.
pub struct Hex(pub u64, pub u32);

impl Print for Hex {
    fn print(self, out: &mut Vec<u8>) {
        out.extend((0..self.1).rev().map(|digit| b"0123456789ABCDEF"[(self.0 >> (4 * digit) & 15) as usize]));
    }
}

/// Items with commas between them.
pub struct List<I>(pub I);

impl<I: IntoIterator<Item: Print>> Print for List<I> {
    #[inline]
    fn print(self, out: &mut Vec<u8>) {
        for (index, item) in self.0.into_iter().enumerate() {
            ((index > 0).then_some(", "), item).print(out);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Operand<'a> {
    Register(Class, u32),
    Int(i64),
    Float(u32),
    Double(u64),
    Symbol(&'a str),
    /// A parameter of the function with this name.
    Param(&'a str, u32),
    Frame,
}

/// How the names of a class's registers start.
impl Print for Class {
    #[inline(always)]
    fn print(self, out: &mut Vec<u8>) {
        let (prefix, length) = self.packed_prefix();
        put_packed(out, prefix.into(), length);
    }
}

impl Print for Operand<'_> {
    #[inline]
    fn print(self, out: &mut Vec<u8>) {
        match self {
            Self::Register(class, number) => (class, number).print(out),
            _ => self.print_other(out),
        }
    }
}

impl Operand<'_> {
    #[inline(never)]
    fn print_other(self, out: &mut Vec<u8>) {
        match self {
            Self::Register(..) => self.print(out),
            Self::Int(number) => number.print(out),
            Self::Float(bits) => ("0f", Hex(bits.into(), 8)).print(out),
            Self::Double(bits) => ("0d", Hex(bits, 16)).print(out),
            Self::Symbol(name) => name.print(out),
            Self::Param(function, index) => (function, ("_param_", index)).print(out),
            Self::Frame => "__local_depot".print(out),
        }
    }
}

/// `[base+offset]`
#[derive(Clone, Copy)]
pub struct Address<B>(pub B, pub i64);

impl<B: Print> Print for Address<B> {
    #[inline]
    fn print(self, out: &mut Vec<u8>) {
        ("[", (self.0, ((self.1 != 0).then_some(("+", self.1)), "]"))).print(out);
    }
}
