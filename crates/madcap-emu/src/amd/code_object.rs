//! The ELF file: its GPU, kernels, segments and relocations.

use madcap_amd_isa::{Feature, GPUS, Setting, Target};
use madcap_ir::{Diagnostic, Source};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{LittleEndian, Object, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget, elf};

use super::descriptor::Descriptor;
use super::metadata::Metadata;
use crate::launch::Launch;
use crate::memory::{Space, filled};

/// Where the file's address 0 is loaded: above every buffer, and such that a lost carry shows.
pub const LOAD_ADDRESS: u64 = (0x7F00 << 32) - 0x1000;
const LARGEST_IMAGE: u64 = 1 << 32;
const ELFOSABI_AMDGPU_HSA: u8 = 64;
const NT_AMDGPU_METADATA: u32 = 32;

pub struct CodeObject<'a> {
    name: &'a str,
    pub file: ElfFile64<'a, LittleEndian>,
    /// In order of address.
    pub segments: Vec<Segment<'a>>,
    pub target: Target,
}

pub struct Segment<'a> {
    pub address: u64,
    pub bytes: &'a [u8],
    size: u64,
    is_writable: bool,
    pub is_code: bool,
}

pub struct Kernel<'a> {
    pub name: &'a str,
    /// With the kernel's wave size.
    pub target: Target,
    pub descriptor: Descriptor,
    pub entry: u64,
    /// Hand-written assembly may have none.
    pub metadata: Option<Metadata>,
}

fn refusal(name: &str, reason: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error(format!("cannot load '{name}': {reason}"))
}

impl<'a> CodeObject<'a> {
    pub fn parse(source: Source<'a>) -> Result<Self, Diagnostic> {
        let refuse = |reason: &str| refusal(source.name, reason);
        let file = ElfFile64::<LittleEndian>::parse(source.text).map_err(|error| refusal(source.name, error))?;
        let header = file.elf_header();
        if header.e_machine(LittleEndian) != elf::EM_AMDGPU || header.e_ident.os_abi != ELFOSABI_AMDGPU_HSA {
            return Err(refuse("it is not a code object for amdgcn-amd-amdhsa"));
        } else if header.e_type(LittleEndian) != elf::ET_DYN {
            return Err(refuse("it has not been linked"));
        }
        let flags = header.e_flags(LittleEndian);
        let gpu = GPUS.iter().find(|gpu| gpu.machine == flags as u8).ok_or_else(|| refuse("its GPU is unknown"))?;
        let setting =
            |shift: u32| [Setting::Unsupported, Setting::Any, Setting::Off, Setting::On][(flags >> shift & 3) as usize];
        let target = Target { xnack: setting(8), sramecc: setting(10), ..Target::of(gpu) };

        let mut segments: Vec<Segment<'_>> = Vec::new();
        for header in file.elf_program_headers().iter().filter(|header| header.p_type(LittleEndian) == elf::PT_LOAD) {
            let bytes = header.data(LittleEndian, source.text).map_err(|()| refuse("a segment is cut short"))?;
            let (start, size) = (header.p_vaddr(LittleEndian), header.p_memsz(LittleEndian));
            if start.saturating_add(size) > LARGEST_IMAGE {
                return Err(refuse("its segments take more than 4 GiB"));
            }
            let (address, flags) = (LOAD_ADDRESS + start, header.p_flags(LittleEndian));
            if size < bytes.len() as u64 || segments.last().is_some_and(|last| last.address + last.size > address) {
                return Err(refuse("its segments overlap"));
            }
            let (is_writable, is_code) = (flags & elf::PF_W != 0, flags & elf::PF_X != 0);
            segments.push(Segment { address, bytes, size, is_writable, is_code });
        }
        Ok(Self { name: source.name, file, segments, target })
    }

    /// The file's bytes from a loaded address to the end of its segment.
    pub fn bytes_at(&self, address: u64) -> Option<&'a [u8]> {
        let segment = self.segments.iter().rfind(|segment| segment.address <= address)?;
        segment.bytes.get((address - segment.address) as usize..)
    }

    pub fn kernel(&self, launch: &Launch) -> Result<Kernel<'a>, Diagnostic> {
        let kernels = self.file.dynamic_symbols().filter(|symbol| !symbol.is_undefined()).filter_map(|symbol| {
            let name = symbol.name().ok()?.strip_suffix(".kd")?;
            Some((name, (name, LOAD_ADDRESS.wrapping_add(symbol.address()))))
        });
        let (name, address) = launch.choose_kernel(kernels)?;
        let bytes = self.bytes_at(address).and_then(<[u8]>::first_chunk);
        let descriptor = Descriptor(*bytes.ok_or_else(|| refusal(self.name, "a kernel descriptor is cut short"))?);
        let mut target = self.target;
        if target.has(Feature::BothWaveSizes) {
            target.set(if descriptor.is_wave32() { "wavefrontsize32" } else { "wavefrontsize64" }, true)?;
        }
        let metadata = self.metadata_note().map(|note| Metadata::parse(note, name)).transpose();
        let metadata = metadata.map_err(|reason| refusal(self.name, reason))?;
        Ok(Kernel { name, target, descriptor, entry: address.wrapping_add(descriptor.entry_offset()), metadata })
    }

    fn metadata_note(&self) -> Option<&'a [u8]> {
        let headers = self.file.elf_program_headers().iter();
        let mut notes = headers.filter_map(|header| header.notes(LittleEndian, self.file.data()).ok()?).flatten();
        notes.find_map(|note| {
            let note = note.ok().filter(|note| note.name() == b"AMDGPU")?;
            (note.n_type(LittleEndian) == NT_AMDGPU_METADATA).then(|| note.desc())
        })
    }

    /// Copies the segments into global memory and relocates them.
    pub fn load(&self, global: &mut Space) -> Result<(), Diagnostic> {
        let image = |segment: &Segment<'_>| {
            let mut bytes = filled(self.name, segment.size, 0)?;
            bytes[..segment.bytes.len()].copy_from_slice(segment.bytes);
            Ok(bytes)
        };
        let mut images = self.segments.iter().map(image).collect::<Result<Vec<_>, Diagnostic>>()?;
        for (offset, relocation) in self.file.dynamic_relocations().into_iter().flatten() {
            let bytes = self.relocated(&relocation)?;
            let address = LOAD_ADDRESS.wrapping_add(offset);
            let place = self.segments.iter().zip(&mut images).find_map(|(segment, image)| {
                image.get_mut(address.checked_sub(segment.address)? as usize..)?.get_mut(..bytes.len())
            });
            place.ok_or_else(|| refusal(self.name, "a relocation is outside every segment"))?.copy_from_slice(&bytes);
        }
        for (segment, bytes) in self.segments.iter().zip(images) {
            let name = if segment.is_writable { "the module's variables" } else { "the module's constants" };
            global.insert_at(name.into(), bytes, segment.address);
            if !segment.is_writable {
                global.protect(segment.address);
            }
        }
        Ok(())
    }

    fn relocated(&self, relocation: &object::Relocation) -> Result<Vec<u8>, Diagnostic> {
        const ABS32_LO: u32 = 1;
        const ABS32_HI: u32 = 2;
        const ABS64: u32 = 3;
        const ABS32: u32 = 6;
        const RELATIVE64: u32 = 13;
        let mut value = LOAD_ADDRESS.wrapping_add_signed(relocation.addend());
        if let (RelocationTarget::Symbol(index), Some(table)) = (relocation.target(), self.file.dynamic_symbol_table())
        {
            let symbol = table.symbol_by_index(index).map_err(|error| refusal(self.name, error))?;
            value = match symbol.is_undefined() {
                true if symbol.is_weak() => 0,
                true => return Err(refusal(self.name, format!("'{}' is not defined", symbol.name().unwrap_or("?")))),
                false => value.wrapping_add(symbol.address()),
            };
        }
        let range = match relocation.flags() {
            RelocationFlags::Elf { r_type: ABS64 | RELATIVE64 } => 0..8,
            RelocationFlags::Elf { r_type: ABS32 | ABS32_LO } => 0..4,
            RelocationFlags::Elf { r_type: ABS32_HI } => 4..8,
            _ => return Err(refusal(self.name, "it has a relocation that the runtime does not apply")),
        };
        Ok(value.to_le_bytes()[range].to_vec())
    }

    /// `function+0x1c` for a loaded address.
    pub fn place(&self, address: u64) -> String {
        let address = address.wrapping_sub(LOAD_ADDRESS);
        let symbols = self.file.symbols().chain(self.file.dynamic_symbols());
        let functions =
            symbols.filter(|symbol| symbol.kind() == object::SymbolKind::Text && symbol.address() <= address);
        match functions.max_by_key(|symbol| symbol.address()) {
            Some(symbol) => format!("{}+{:#x}", symbol.name().unwrap_or("?"), address - symbol.address()),
            None => format!("{address:#x}"),
        }
    }
}
