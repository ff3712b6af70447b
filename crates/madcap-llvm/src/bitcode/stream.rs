//! The bitstream container: nested blocks of records, which abbreviations compress.
//!
//! A block states its length, so one that is not wanted costs nothing. No record has many more operands than it has
//! bits, which bounds the time and memory that any input can ask for.

use std::ops::Range;

use madcap_ir::Fault;

use crate::Result;

#[cold]
pub fn damaged(offset: u32, what: &str) -> Fault {
    Fault::new(offset, format!("the bitcode is damaged near byte {offset}: {what}"))
}

#[derive(Clone, Copy)]
struct Bits<'a> {
    bytes: &'a [u8],
    at: u64,
}

impl Bits<'_> {
    /// Up to 32 bits. Past the end they are zero, and the block notices when the record is over.
    #[inline]
    fn fixed(&mut self, width: u8) -> u64 {
        let rest = self.bytes.get((self.at / 8) as usize..).unwrap_or_default();
        let word = match rest.first_chunk() {
            Some(&chunk) => u64::from_le_bytes(chunk),
            None => rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        let bits = word >> (self.at % 8) & ((1 << width) - 1);
        self.at += u64::from(width);
        bits
    }

    /// A number in chunks, each with a top bit that says whether another follows.
    #[inline]
    fn variable(&mut self, width: u8) -> u64 {
        let (more, mut number, mut shift) = (1 << (width - 1), 0, 0);
        loop {
            let chunk = self.fixed(width);
            number |= (chunk & !more) << shift;
            shift += width - 1;
            if chunk < more || shift >= 64 {
                return number;
            }
        }
    }

    #[inline]
    fn scalar(&mut self, scalar: Scalar) -> u64 {
        const LETTERS: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
        match scalar {
            Scalar::Literal(value) => value,
            Scalar::Fixed(width) => self.fixed(width),
            Scalar::Variable(width) => self.variable(width),
            Scalar::Letter => LETTERS[self.fixed(6) as usize].into(),
        }
    }

    fn align(&mut self) {
        self.at = self.at.next_multiple_of(32);
    }
}

#[derive(Clone, Copy)]
enum Scalar {
    Literal(u64),
    Fixed(u8),
    Variable(u8),
    Letter,
}

#[derive(Default)]
struct Abbreviation {
    scalars: Vec<Scalar>,
    array: Option<Scalar>,
    has_blob: bool,
}

/// The abbreviations with which each kind of block starts.
#[derive(Default)]
pub struct BlockInfo([Vec<Abbreviation>; 32]);

impl BlockInfo {
    pub fn read(bytes: &[u8], extent: Extent) -> Result<Self> {
        let (mut info, mut block) = (Self::default(), Block::plain(bytes, extent));
        let (mut record, mut kind) = (Record::default(), usize::MAX);
        loop {
            let entry = block.next(&mut record)?;
            let defined = block.own.drain(..);
            if let Some(list) = info.0.get_mut(kind) {
                list.extend(defined);
            }
            match (entry, &record.operands[..]) {
                (Entry::End, _) => return Ok(info),
                (Entry::Record, &[id]) if record.code == 1 => kind = id as usize,
                _ => {}
            }
        }
    }

    pub fn open<'a>(&'a self, bytes: &'a [u8], extent: Extent) -> Block<'a> {
        Block { inherited: self.0.get(extent.id as usize).map_or(&[], Vec::as_slice), ..Block::plain(bytes, extent) }
    }
}

/// Where a block's contents are, in bits.
#[derive(Clone, Copy)]
pub struct Extent {
    pub id: u64,
    width: u8,
    start: u64,
    end: u64,
}

impl Extent {
    /// The top level of a file, after its magic number.
    pub fn top(bytes: Range<usize>) -> Self {
        Self { id: u64::MAX, width: 2, start: bytes.start as u64 * 8, end: bytes.end as u64 * 8 }
    }

    pub fn bytes(&self) -> Range<u32> {
        (self.start / 8) as u32..(self.end / 8) as u32
    }
}

#[derive(Default)]
pub struct Record {
    pub code: u64,
    /// In bytes.
    pub offset: u32,
    pub operands: Vec<u64>,
    pub blob: Range<usize>,
}

impl Record {
    pub fn view(&self) -> Operands<'_> {
        Operands { rest: &self.operands, offset: self.offset }
    }
}

/// What is left of a record's operands.
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    pub rest: &'a [u64],
    pub offset: u32,
}

impl<'a> Operands<'a> {
    #[inline]
    pub fn optional(&mut self) -> Option<u64> {
        self.rest.split_off_first().copied()
    }

    #[inline]
    pub fn take(&mut self) -> Result<u64> {
        self.optional().ok_or_else(|| self.damaged("a record is too short"))
    }

    #[inline]
    pub fn several(&mut self, count: u64) -> Result<&'a [u64]> {
        self.rest.split_off(..count as usize).ok_or_else(|| self.damaged("a record is too short"))
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u64; N]> {
        let taken = self.several(N as u64)?;
        Ok(std::array::from_fn(|index| taken[index]))
    }

    /// Newer writers add operands at the end, and zero is the default of each.
    pub fn padded<const N: usize>(&self) -> [u64; N] {
        std::array::from_fn(|index| self.rest.get(index).copied().unwrap_or(0))
    }

    /// Steps over a range of integers of this width.
    pub fn skip_range(&mut self, width: u64) -> Result<()> {
        let words = if width > 64 { self.take().map(|counts| (counts >> 32) + (counts & 0xFFFF_FFFF))? } else { 2 };
        self.several(words).map(drop)
    }

    #[cold]
    pub fn damaged(&self, what: &str) -> Fault {
        damaged(self.offset, what)
    }
}

pub fn bytes_of(characters: &[u64]) -> impl ExactSizeIterator<Item = u8> {
    characters.iter().map(|&character| character as u8)
}

pub fn string_of(characters: &[u64]) -> String {
    String::from_utf8_lossy(&bytes_of(characters).collect::<Vec<_>>()).into_owned()
}

/// A signed number has its sign in the lowest bit.
pub fn signed(number: u64) -> u64 {
    match number {
        1 => 1 << 63,
        _ if number & 1 == 1 => (number >> 1).wrapping_neg(),
        _ => number >> 1,
    }
}

/// The lengths that open a blob of strings.
pub fn string_lengths(bytes: &[u8]) -> impl Iterator<Item = u64> {
    let mut bits = Bits { bytes, at: 0 };
    std::iter::from_fn(move || (bits.at < bytes.len() as u64 * 8).then(|| bits.variable(6)))
}

pub enum Entry {
    Record,
    /// It has been stepped over.
    Block(Extent),
    End,
}

pub struct Block<'a> {
    bits: Bits<'a>,
    width: u8,
    end: u64,
    inherited: &'a [Abbreviation],
    own: Vec<Abbreviation>,
}

impl<'a> Block<'a> {
    /// A block that inherits no abbreviations.
    pub fn plain(bytes: &'a [u8], Extent { width, start, end, .. }: Extent) -> Self {
        Self { bits: Bits { bytes, at: start }, width, end, inherited: &[], own: Vec::new() }
    }

    pub fn offset(&self) -> u32 {
        (self.bits.at.min(self.end) / 8) as u32
    }

    pub fn bits_left(&self) -> u64 {
        self.end.saturating_sub(self.bits.at)
    }

    /// Calls `visit` for each record, and steps over nested blocks.
    pub fn for_each(mut self, mut visit: impl FnMut(&Record) -> Result<()>) -> Result<()> {
        let mut record = Record::default();
        loop {
            match self.next(&mut record)? {
                Entry::Record => visit(&record)?,
                Entry::Block(_) => {}
                Entry::End => return Ok(()),
            }
        }
    }

    pub fn next(&mut self, record: &mut Record) -> Result<Entry> {
        /// The literals of an abbreviation take no bits.
        const FREE_OPERANDS: u64 = 16;
        loop {
            let start = self.bits.at;
            record.offset = self.offset();
            record.operands.clear();
            let entry = match self.bits.fixed(self.width) {
                0 => Ok(Some(Entry::End)),
                1 => self.nested().map(Entry::Block).map(Some),
                2 => self.abbreviation().map(|defined| self.own.push(defined)).map(|()| None),
                3 => self.unabbreviated(record).map(|()| Some(Entry::Record)),
                id => self.abbreviated(id as usize - 4, record).map(|()| Some(Entry::Record)),
            };
            match entry {
                _ if self.bits.at > self.end => return Err(damaged(record.offset, "it is cut short")),
                _ if record.operands.len() as u64 > self.bits.at - start + FREE_OPERANDS => {
                    return Err(damaged(record.offset, "a record has more operands than bits"));
                }
                Ok(Some(entry)) => return Ok(entry),
                Ok(None) => {}
                Err(what) => return Err(damaged(record.offset, what)),
            }
        }
    }

    fn nested(&mut self) -> Checked<Extent> {
        let (id, width) = (self.bits.variable(8), self.bits.variable(4));
        self.bits.align();
        let length = self.bits.fixed(32) * 32;
        let start = self.bits.at;
        self.bits.at += length;
        (2..=32)
            .contains(&width)
            .then_some(Extent { id, width: width as u8, start, end: self.bits.at })
            .ok_or("a block is malformed")
    }

    fn abbreviation(&mut self) -> Checked<Abbreviation> {
        const MALFORMED: &str = "an abbreviation is malformed";
        let (mut defined, mut is_element) = (Abbreviation::default(), false);
        for left in (0..count(&mut self.bits, 5, self.end)?).rev() {
            let bits = &mut self.bits;
            let scalar = match if bits.fixed(1) == 1 { None } else { Some(bits.fixed(3)) } {
                None => Scalar::Literal(bits.variable(8)),
                Some(encoding @ (1 | 2)) => match bits.variable(5) {
                    0 => Scalar::Literal(0),
                    width @ 1..=32 if encoding == 1 => Scalar::Fixed(width as u8),
                    width @ 2..=32 => Scalar::Variable(width as u8),
                    _ => return Err(MALFORMED),
                },
                Some(4) => Scalar::Letter,
                Some(3) if left == 1 => {
                    is_element = true;
                    continue;
                }
                Some(5) if left == 0 && !is_element => {
                    defined.has_blob = true;
                    continue;
                }
                _ => return Err(MALFORMED),
            };
            if is_element { defined.array = Some(scalar) } else { defined.scalars.push(scalar) }
        }
        if defined.scalars.is_empty() { Err(MALFORMED) } else { Ok(defined) }
    }

    #[inline]
    fn unabbreviated(&mut self, record: &mut Record) -> Checked<()> {
        let mut bits = self.bits;
        (record.code, record.blob) = (bits.variable(6), 0..0);
        let length = count(&mut bits, 6, self.end)?;
        record.operands.extend((0..length).map(|_| bits.variable(6)));
        self.bits = bits;
        Ok(())
    }

    #[inline]
    fn abbreviated(&mut self, index: usize, record: &mut Record) -> Checked<()> {
        let abbreviation = self.inherited.get(index).or_else(|| self.own.get(index - self.inherited.len()));
        let Abbreviation { scalars, array, has_blob } = abbreviation.ok_or("an abbreviation is not defined")?;
        let mut bits = self.bits;
        (record.code, record.blob) = (bits.scalar(scalars[0]), 0..0);
        record.operands.extend(scalars[1..].iter().map(|&scalar| bits.scalar(scalar)));
        if let &Some(element) = array {
            let length = count(&mut bits, 6, self.end)?;
            record.operands.extend((0..length).map(|_| bits.scalar(element)));
        } else if *has_blob {
            let length = count(&mut bits, 6, self.end)?;
            bits.align();
            record.blob = (bits.at / 8) as usize..(bits.at / 8 + length) as usize;
            bits.at += length * 8;
            bits.align();
        }
        self.bits = bits;
        Ok(())
    }
}

type Checked<T> = std::result::Result<T, &'static str>;

/// How many things follow, each of at least one bit.
#[inline]
fn count(bits: &mut Bits<'_>, width: u8, end: u64) -> Checked<u64> {
    Some(bits.variable(width)).filter(|&count| count <= end.saturating_sub(bits.at)).ok_or("it is cut short")
}
