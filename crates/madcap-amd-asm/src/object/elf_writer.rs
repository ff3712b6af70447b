//! The parts of an ELF file that relocatable and linked objects share.

use object::elf;

use super::{Object, Os, Place, Symbol};

pub const HEADER_BYTES: u64 = 64;
pub const SEGMENT_BYTES: u64 = 56;
/// The size of a symbol, and of a relocation with its addend.
pub const ENTRY_BYTES: u64 = 24;
pub const SHN_LDS: u16 = 0xff00;

/// Appends integers, little-endian and each in its own width.
macro_rules! put {
    ($out:expr, $($value:expr),+) => {{ $($out.extend_from_slice(&$value.to_le_bytes());)+ }};
}
pub(crate) use put;

pub struct Strings(pub Vec<u8>);

impl Strings {
    pub fn new() -> Self {
        Self(vec![0])
    }

    pub fn add(&mut self, name: &[u8]) -> u32 {
        let start = if name.is_empty() { return 0 } else { self.0.len() as u32 };
        self.0.extend_from_slice(name);
        self.0.push(0);
        start
    }
}

#[derive(Clone, Default)]
pub struct Header {
    pub name: Vec<u8>,
    pub kind: u32,
    pub flags: u32,
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    pub link: u32,
    pub info: u32,
    pub alignment: u64,
    pub entry_size: u64,
}

impl Header {
    pub fn new(name: &[u8], kind: u32, flags: u32, alignment: u64, entry_size: u64) -> Self {
        Self { name: name.to_vec(), kind, flags, alignment: alignment.max(1), entry_size, ..Self::default() }
    }
}

/// Appends a symbol table entry. `section` gives the header index and the address of a section of the object.
pub fn put_symbol(out: &mut Vec<u8>, names: &mut Strings, symbol: &Symbol, section: impl Fn(usize) -> (usize, u64)) {
    let (index, base) = match symbol.place {
        Place::Undefined => (elf::SHN_UNDEF, 0),
        Place::Absolute => (elf::SHN_ABS, 0),
        Place::Common => (elf::SHN_COMMON, 0),
        Place::Lds => (SHN_LDS, 0),
        Place::Section(index) => (section(index).0 as u16, section(index).1),
    };
    let info = (symbol.binding as u8) << 4 | symbol.kind as u8;
    put!(
        out,
        names.add(&symbol.name),
        info,
        symbol.visibility as u8,
        index,
        base.wrapping_add(symbol.value),
        symbol.size
    );
}

/// A file in the making. Header 0 is the null section.
pub struct File {
    pub bytes: Vec<u8>,
    pub headers: Vec<Header>,
}

impl File {
    pub fn new(capacity: usize) -> Self {
        let mut bytes = Vec::with_capacity(capacity);
        bytes.resize(HEADER_BYTES as usize, 0);
        Self { bytes, headers: vec![Header::default()] }
    }

    /// Adds a section at the end of the file, and gives its index. One without contents keeps the size in its header.
    pub fn append(&mut self, mut header: Header, data: &[u8]) -> usize {
        let offset = self.bytes.len().next_multiple_of(header.alignment.min(4096) as usize);
        if header.kind != elf::SHT_NOBITS {
            header.size = data.len() as u64;
            self.bytes.resize(offset, 0);
            self.bytes.extend_from_slice(data);
        }
        self.headers.push(Header { offset: offset as u64, ..header });
        self.headers.len() - 1
    }

    /// Adds the symbol table and its names.
    pub fn append_symbols(&mut self, table: &[u8], locals: usize, names: &Strings) {
        let header = Header::new(b".symtab", elf::SHT_SYMTAB, 0, 8, ENTRY_BYTES);
        self.append(Header { link: self.headers.len() as u32 + 1, info: locals as u32, ..header }, table);
        self.append(Header::new(b".strtab", elf::SHT_STRTAB, 0, 1, 0), &names.0);
    }

    /// Adds the section headers and fills in the file's header. Any segments follow that directly.
    pub fn finish(mut self, object: &Object, segments: u16) -> Vec<u8> {
        let mut names = Strings::new();
        let own_name = &b".shstrtab"[..];
        let offsets: Vec<_> =
            self.headers.iter().map(|header| &header.name[..]).chain([own_name]).map(|name| names.add(name)).collect();
        let names_index = self.append(Header::new(own_name, elf::SHT_STRTAB, 0, 1, 0), &names.0) as u16;
        let table = self.bytes.len().next_multiple_of(8);
        self.bytes.resize(table, 0);
        for (h, name) in self.headers.iter().zip(offsets) {
            put!(
                self.bytes,
                name,
                h.kind,
                u64::from(h.flags),
                h.address,
                h.offset,
                h.size,
                h.link,
                h.info,
                h.alignment,
                h.entry_size
            );
        }
        let mut header = b"\x7fELF\x02\x01\x01".to_vec();
        header.extend([Os::ALL[object.os as usize].2, if object.os == Os::Hsa { object.version - 2 } else { 0 }]);
        header.resize(16, 0);
        let (kind, first_segment, segment_bytes) =
            if segments > 0 { (elf::ET_DYN, HEADER_BYTES, SEGMENT_BYTES) } else { (elf::ET_REL, 0, 0) };
        put!(header, kind, elf::EM_AMDGPU, 1u32, 0u64, first_segment, table as u64, object.machine_flags());
        put!(header, HEADER_BYTES as u16, segment_bytes as u16, segments, 64u16, names_index + 1, names_index);
        self.bytes[..header.len()].copy_from_slice(&header);
        self.bytes
    }
}
