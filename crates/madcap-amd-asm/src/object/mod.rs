//! A relocatable object in memory, which the assembler and the code generator fill.

pub(crate) mod elf_writer;
mod link;
mod read;
mod relocatable;

use madcap_amd_isa::{Setting, Target};
use object::elf;

use crate::metadata::Metadata;

/// The runtime that an object is for: the third part of the triple.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Os {
    #[default]
    Hsa,
    Pal,
    Mesa,
    None,
}

impl Os {
    const ALL: [(Self, &str, u8); 4] =
        [(Self::Hsa, "amdhsa", 64), (Self::Pal, "amdpal", 65), (Self::Mesa, "mesa3d", 66), (Self::None, "unknown", 0)];

    pub fn of_triple(triple: &str) -> Self {
        Self::ALL[..3].iter().find(|os| triple.split('-').any(|part| part == os.1)).map_or(Self::None, |os| os.0)
    }

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }
}

#[derive(Clone, Debug)]
pub struct Object {
    pub target: Target,
    pub os: Os,
    /// The code object version, from 4 to 6.
    pub version: u8,
    pub sections: Vec<Section>,
    pub symbols: Vec<Symbol>,
}

#[derive(Clone, Debug, Default)]
pub struct Section {
    pub name: Vec<u8>,
    /// ELF's `SHT_*`.
    pub kind: u32,
    /// ELF's `SHF_*`.
    pub flags: u32,
    pub alignment: u64,
    pub entry_size: u64,
    /// Where it is loaded, if it was read from a linked object.
    pub address: u64,
    /// The symbol that names its COMDAT group.
    pub group: Option<usize>,
    pub data: Vec<u8>,
    /// In a section without contents, the bytes beyond `data`, which are only counted.
    pub zeros: u64,
    pub relocations: Vec<Relocation>,
}

impl Section {
    /// An empty section with the type and flags that its name implies.
    pub fn named(name: &[u8]) -> Self {
        let is =
            |prefix: &str| name.strip_prefix(prefix.as_bytes()).is_some_and(|rest| matches!(rest, [] | [b'.', ..]));
        let writable = elf::SHF_ALLOC | elf::SHF_WRITE;
        let (kind, flags) = match () {
            () if is(".text") || is(".init") || is(".fini") => (elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_EXECINSTR),
            () if is(".rodata") => (elf::SHT_PROGBITS, elf::SHF_ALLOC),
            () if is(".data") => (elf::SHT_PROGBITS, writable),
            () if is(".bss") => (elf::SHT_NOBITS, writable),
            () if is(".init_array") => (elf::SHT_INIT_ARRAY, writable),
            () if is(".fini_array") => (elf::SHT_FINI_ARRAY, writable),
            () if name.starts_with(b".note") => (elf::SHT_NOTE, 0),
            () => (elf::SHT_PROGBITS, 0),
        };
        Self { name: name.to_vec(), kind, flags, alignment: if name == b".text" { 4 } else { 1 }, ..Self::default() }
    }

    pub fn is_code(&self) -> bool {
        self.flags & elf::SHF_EXECINSTR != 0
    }

    pub fn is_loaded(&self) -> bool {
        self.flags & elf::SHF_ALLOC != 0
    }

    /// Whether its bytes are in the file, unlike those of `.bss`.
    pub fn has_contents(&self) -> bool {
        self.kind != elf::SHT_NOBITS
    }

    pub fn size(&self) -> u64 {
        self.data.len() as u64 + self.zeros
    }

    /// Pads to a power of two, code with `s_nop`.
    pub fn align(&mut self, alignment: u64) {
        self.alignment = self.alignment.max(alignment);
        if !self.has_contents() {
            self.zeros += self.size().next_multiple_of(alignment) - self.size();
            return;
        }
        let end = self.data.len().next_multiple_of(alignment as usize);
        let nops = if self.is_code() { (end - self.data.len()) / 4 } else { 0 };
        self.data.resize(end - 4 * nops, 0);
        self.data.extend(S_NOP.to_le_bytes().repeat(nops));
    }

    /// Appends an ELF note.
    pub fn push_note(&mut self, owner: &str, kind: u32, contents: &[u8]) {
        self.align(4);
        self.data.extend([owner.len() as u32 + 1, contents.len() as u32, kind].map(u32::to_le_bytes).as_flattened());
        self.data.extend(owner.bytes().chain([0]));
        self.align(4);
        self.data.extend(contents);
        self.align(4);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Binding {
    #[default]
    Local,
    Global,
    Weak,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Visibility {
    #[default]
    Default,
    Internal,
    Hidden,
    Protected,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SymbolKind {
    #[default]
    None = 0,
    Object = 1,
    Function = 2,
    /// The name of the source file.
    File = 4,
    /// A kernel of code object v2.
    HsaKernel = 10,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Place {
    #[default]
    Undefined,
    Absolute,
    Section(usize),
    /// For the linker to allocate. The value is the alignment.
    Common,
    Lds,
}

#[derive(Clone, Debug, Default)]
pub struct Symbol {
    pub name: Vec<u8>,
    pub place: Place,
    pub value: u64,
    pub size: u64,
    pub binding: Binding,
    pub visibility: Visibility,
    pub kind: SymbolKind,
}

/// The values are ELF's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelocationKind {
    Abs32Lo = 1,
    Abs32Hi = 2,
    Abs64 = 3,
    Rel32 = 4,
    Rel64 = 5,
    Abs32 = 6,
    GotPcRel = 7,
    GotPcRel32Lo = 8,
    GotPcRel32Hi = 9,
    Rel32Lo = 10,
    Rel32Hi = 11,
    /// The distance of a branch.
    Rel16 = 14,
}

impl RelocationKind {
    pub const ALL: [Self; 12] = {
        use RelocationKind::*;
        [Abs32Lo, Abs32Hi, Abs64, Rel32, Rel64, Abs32, GotPcRel, GotPcRel32Lo, GotPcRel32Hi, Rel32Lo, Rel32Hi, Rel16]
    };

    /// What follows `symbol@` to ask for this kind. Empty for those that follow from the place.
    pub fn specifier(self) -> &'static str {
        match self {
            Self::Abs32Lo => "abs32@lo",
            Self::Abs32Hi => "abs32@hi",
            Self::Abs64 => "abs64",
            Self::Rel64 => "rel64",
            Self::GotPcRel => "gotpcrel",
            Self::GotPcRel32Lo => "gotpcrel32@lo",
            Self::GotPcRel32Hi => "gotpcrel32@hi",
            Self::Rel32Lo => "rel32@lo",
            Self::Rel32Hi => "rel32@hi",
            Self::Rel32 | Self::Abs32 | Self::Rel16 => "",
        }
    }

    pub fn is_relative(self) -> bool {
        !matches!(self, Self::Abs32Lo | Self::Abs32Hi | Self::Abs64 | Self::Abs32)
    }

    pub fn uses_got(self) -> bool {
        matches!(self, Self::GotPcRel | Self::GotPcRel32Lo | Self::GotPcRel32Hi)
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::Abs64 | Self::Rel64 => 8,
            Self::Rel16 => 2,
            _ => 4,
        }
    }

    /// What goes into the field for an address or a distance. `None` if it does not fit.
    pub fn field(self, value: i64) -> Option<i64> {
        match self {
            Self::Abs32Hi | Self::GotPcRel32Hi | Self::Rel32Hi => Some(value >> 32),
            Self::Rel16 => i16::try_from(value.wrapping_sub(4) / 4).ok().map(i64::from),
            _ => Some(value),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Referent {
    Symbol(usize),
    /// The start of a section.
    Section(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u64,
    pub kind: RelocationKind,
    pub referent: Referent,
    pub addend: i64,
}

pub(crate) const S_NOP: u32 = 0xbf80_0000;
/// The type of the note that holds the metadata.
pub(crate) const METADATA_NOTE: u32 = 32;

impl Object {
    pub const DEFAULT_VERSION: u8 = 6;

    /// An object for the HSA runtime, with no sections.
    pub fn new(target: Target) -> Self {
        Self { target, os: Os::Hsa, version: Self::DEFAULT_VERSION, sections: Vec::new(), symbols: Vec::new() }
    }

    /// The index of the section with this name, which is added if need be.
    pub fn section(&mut self, name: &str) -> usize {
        self.sections.iter().position(|section| section.name == name.as_bytes()).unwrap_or_else(|| {
            self.sections.push(Section::named(name.as_bytes()));
            self.sections.len() - 1
        })
    }

    pub fn add_symbol(&mut self, symbol: Symbol) -> usize {
        self.symbols.push(symbol);
        self.symbols.len() - 1
    }

    pub fn add_metadata(&mut self, metadata: &Metadata) {
        self.add_note("AMDGPU", METADATA_NOTE, &metadata.to_message_pack());
    }

    pub(crate) fn add_note(&mut self, owner: &str, kind: u32, contents: &[u8]) {
        let index = self.section(".note");
        self.sections[index].flags |= if self.os == Os::Hsa { elf::SHF_ALLOC } else { 0 };
        self.sections[index].push_note(owner, kind, contents);
    }

    /// The flags of the ELF header.
    fn machine_flags(&self) -> u32 {
        let Target { gpu, xnack, sramecc, .. } = self.target;
        let in_use = |setting| u32::from(matches!(setting, Setting::Any | Setting::On));
        let modes = if self.os == Os::Hsa {
            xnack as u32 | (sramecc as u32) << 2
        } else {
            in_use(xnack) | in_use(sramecc) << 1
        };
        u32::from(gpu.machine) | modes << 8 | u32::from(gpu.is_generic() && self.version >= 6) << 24
    }
}
