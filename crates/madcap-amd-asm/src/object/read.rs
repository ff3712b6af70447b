//! Reads a relocatable or linked ELF file back into an object.

use madcap_amd_isa::{Feature, GPUS, Setting, Target};
use madcap_ir::diagnostic::Diagnostic;
use object::read::elf::{FileHeader, NoteIterator, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian as Le, SectionIndex, elf};

use super::elf_writer::SHN_LDS;
use super::link::RELATIVE64;
use super::{
    Binding, Object, Os, Place, Referent, Relocation, RelocationKind, Section, Symbol, SymbolKind, Visibility,
};
use crate::descriptor::{Descriptor, Key};

type Elf = elf::FileHeader64<Le>;

struct Malformed(String);

impl From<object::Error> for Malformed {
    fn from(error: object::Error) -> Self {
        Self(error.to_string())
    }
}

fn malformed(why: &str) -> Malformed {
    Malformed(why.to_owned())
}

impl Object {
    /// Reads an ELF file. Of a linked one this keeps what the source gave it, and the pointers that the loader fills in.
    pub fn read(bytes: &[u8]) -> Result<Self, Diagnostic> {
        read(bytes).map_err(|Malformed(why)| Diagnostic::error(format!("not an AMD GPU object: {why}")))
    }

    /// The contents of each note with this owner and type.
    pub(crate) fn notes(&self, owner: &str, kind: u32) -> Vec<&[u8]> {
        let sections = self.sections.iter().filter(|section| section.kind == elf::SHT_NOTE);
        let notes = sections
            .filter_map(|section| NoteIterator::<Elf>::new(Le, 4, &section.data).ok())
            .flat_map(|notes| notes.map_while(Result::ok));
        notes
            .filter(|note| note.name() == owner.as_bytes() && note.n_type(Le) == kind)
            .map(|note| note.desc())
            .collect()
    }

    /// The bytes of a kernel descriptor, if that is what the symbol names.
    pub fn descriptor_at(&self, symbol: &Symbol) -> Option<&[u8; 64]> {
        let Place::Section(section) = symbol.place else { return None };
        self.sections[section]
            .data
            .get(usize::try_from(symbol.value).ok()?..)?
            .first_chunk()
            .filter(|_| symbol.name.ends_with(b".kd"))
    }
}

fn read(bytes: &[u8]) -> Result<Object, Malformed> {
    let header = Elf::parse(bytes)?;
    let flags = header.e_flags(Le);
    let gpu = GPUS.iter().find(|gpu| gpu.machine == flags as u8 && header.e_machine(Le) == elf::EM_AMDGPU);
    let mut object = Object::new(Target::of(gpu.ok_or_else(|| malformed("it is for an unknown GPU"))?));
    object.os = Os::ALL.iter().find(|os| os.2 == header.e_ident.os_abi).map_or(Os::None, |os| os.0);
    if object.os == Os::Hsa && header.e_ident.abi_version >= 2 {
        let setting =
            |shift: u32| [Setting::Unsupported, Setting::Any, Setting::Off, Setting::On][(flags >> shift & 3) as usize];
        (object.target.xnack, object.target.sramecc) = (setting(8), setting(10));
        object.version = header.e_ident.abi_version.min(4) + 2;
    }
    let (table, linked) = (header.sections(Le, bytes)?, header.e_type(Le) != elf::ET_REL);
    let kept = read_sections(&mut object, &table, bytes, linked)?;
    let mut symbols = table.symbols(Le, bytes, elf::SHT_SYMTAB)?;
    if symbols.is_empty() {
        symbols = table.symbols(Le, bytes, elf::SHT_DYNSYM)?;
    }
    let referents = read_symbols(&mut object, &symbols, &kept)?;
    match linked {
        true => read_pointers(&mut object, &table, bytes)?,
        false => read_relocations(&mut object, &table, bytes, &kept, &referents)?,
    }
    let descriptor = object.symbols.iter().find_map(|symbol| object.descriptor_at(symbol));
    if descriptor.is_some_and(|bytes| Descriptor::decode(&object.target, bytes).get(Key::WavefrontSize32) == Some(0)) {
        object.target.features = object.target.features.without(&[Feature::Wave32]).with(&[Feature::Wave64]);
    }
    Ok(object)
}

/// Gives the index in the object of each section that is kept.
fn read_sections(
    object: &mut Object,
    table: &SectionTable<Elf>,
    bytes: &[u8],
    linked: bool,
) -> Result<Vec<Option<usize>>, Malformed> {
    let mut total = 0u64;
    let one = |header: &elf::SectionHeader64<Le>| {
        let (name, kind, alignment) =
            (table.section_name(Le, header)?, header.sh_type(Le), header.sh_addralign(Le).max(1));
        let content = matches!(
            kind,
            elf::SHT_PROGBITS | elf::SHT_NOBITS | elf::SHT_NOTE | elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY
        );
        if !content || linked && matches!(name, b".relro_padding" | b".comment") {
            return Ok(None);
        }
        let (data, zeros) = (header.data(Le, bytes)?, if kind == elf::SHT_NOBITS { header.sh_size(Le) } else { 0 });
        total += data.len() as u64;
        if total.max(alignment) > crate::SIZE_LIMIT || zeros > crate::ZEROS_LIMIT || !alignment.is_power_of_two() {
            return Err(malformed("a section is too large or badly aligned"));
        }
        let (flags, entry_size, address) =
            (header.sh_flags(Le) as u32 & !elf::SHF_GROUP, header.sh_entsize(Le), header.sh_addr(Le));
        object.sections.push(Section {
            name: name.to_vec(),
            kind,
            flags,
            alignment,
            entry_size,
            address,
            data: data.to_vec(),
            zeros,
            ..Section::default()
        });
        Ok(Some(object.sections.len() - 1))
    };
    table.iter().map(one).collect()
}

/// Gives what each entry of the symbol table has become.
fn read_symbols(
    object: &mut Object,
    table: &SymbolTable<Elf>,
    kept: &[Option<usize>],
) -> Result<Vec<Option<Referent>>, Malformed> {
    let one = |entry: &elf::Sym64<Le>| {
        let name = table.symbol_name(Le, entry)?.to_vec();
        let (place, base) = match (entry.st_shndx(Le), kept.get(usize::from(entry.st_shndx(Le)))) {
            (elf::SHN_UNDEF, _) if !name.is_empty() => (Place::Undefined, 0),
            (elf::SHN_ABS, _) => (Place::Absolute, 0),
            (elf::SHN_COMMON, _) => (Place::Common, 0),
            (SHN_LDS, _) => (Place::Lds, 0),
            (_, Some(&Some(section))) if entry.st_type() == elf::STT_SECTION => {
                return Ok(Some(Referent::Section(section)));
            }
            (_, Some(&Some(section))) => (Place::Section(section), object.sections[section].address),
            _ => return Ok(None),
        };
        let kinds = [SymbolKind::Object, SymbolKind::Function, SymbolKind::File, SymbolKind::HsaKernel];
        let kind = kinds.into_iter().find(|&kind| kind as u8 == entry.st_type()).unwrap_or_default();
        let binding = [Binding::Local, Binding::Global, Binding::Weak]
            .get(usize::from(entry.st_bind()))
            .copied()
            .unwrap_or(Binding::Global);
        let visibility = [Visibility::Default, Visibility::Internal, Visibility::Hidden, Visibility::Protected]
            [usize::from(entry.st_visibility())];
        let (value, size) = (entry.st_value(Le).wrapping_sub(base), entry.st_size(Le));
        Ok(Some(Referent::Symbol(object.add_symbol(Symbol { name, place, value, size, binding, visibility, kind }))))
    };
    table.iter().map(one).collect()
}

fn read_relocations(
    object: &mut Object,
    table: &SectionTable<Elf>,
    bytes: &[u8],
    kept: &[Option<usize>],
    referents: &[Option<Referent>],
) -> Result<(), Malformed> {
    for header in table.iter() {
        let Some(&Some(index)) = kept.get(header.sh_info(Le) as usize) else { continue };
        let with_addends = header.rela(Le, bytes)?.map_or(&[][..], |found| found.0).iter().map(|entry| (*entry, true));
        let without =
            header.rel(Le, bytes)?.map_or(&[][..], |found| found.0).iter().map(|entry| ((*entry).into(), false));
        let section = &mut object.sections[index];
        for (entry, has_addend) in with_addends.chain(without) {
            let kind = RelocationKind::ALL.into_iter().find(|&kind| kind as u32 == entry.r_type(Le, false));
            let referent = referents.get(entry.r_sym(Le, false) as usize).copied().flatten();
            let (kind, referent) =
                kind.zip(referent).ok_or_else(|| malformed("a relocation has an unknown type or no symbol"))?;
            let offset = entry.r_offset.get(Le);
            let field = section.data.get_mut(offset as usize..).and_then(|rest| rest.get_mut(..kind.bytes()));
            let field = field.ok_or_else(|| malformed("a relocation lies outside its section"))?;
            let stored = field
                .iter()
                .rev()
                .skip(1)
                .fold(i64::from(field[field.len() - 1] as i8), |value, &byte| value << 8 | i64::from(byte));
            let stored = if kind == RelocationKind::Rel16 { 4 * stored + 4 } else { stored };
            field.fill(0);
            section.relocations.push(Relocation {
                offset,
                kind,
                referent,
                addend: if has_addend { entry.r_addend.get(Le) } else { stored },
            });
        }
    }
    Ok(())
}

fn read_pointers(object: &mut Object, table: &SectionTable<Elf>, bytes: &[u8]) -> Result<(), Malformed> {
    let by_name: rustc_hash::FxHashMap<_, _> =
        object.symbols.iter().zip(0..).map(|(symbol, index)| (symbol.name.clone(), index)).collect();
    for header in table.iter() {
        let Some((entries, link)) =
            header.rela(Le, bytes)?.filter(|_| header.sh_flags(Le) & u64::from(elf::SHF_ALLOC) != 0)
        else {
            continue;
        };
        let symbols = table.symbol_table_by_index(Le, bytes, SectionIndex(link.0))?;
        for entry in entries {
            let (mut addend, address) = (entry.r_addend.get(Le), entry.r_offset.get(Le));
            let referent = if entry.r_type(Le, false) == RELATIVE64 {
                object.locate(addend as u64).map(|(section, offset)| {
                    addend = offset as i64;
                    Referent::Section(section)
                })
            } else {
                let symbol = symbols.symbol(object::SymbolIndex(entry.r_sym(Le, false) as usize))?;
                by_name.get(symbols.symbol_name(Le, symbol)?).copied().map(Referent::Symbol)
            };
            let ((section, offset), referent) =
                object.locate(address).zip(referent).ok_or_else(|| malformed("a pointer leads nowhere"))?;
            object.sections[section].relocations.push(Relocation {
                offset,
                kind: RelocationKind::Abs64,
                referent,
                addend,
            });
        }
    }
    Ok(())
}

impl Object {
    /// The section and the offset of an address in a linked object.
    pub(crate) fn locate(&self, address: u64) -> Option<(usize, u64)> {
        let within = |slack: u64| {
            let mut loaded =
                self.sections.iter().enumerate().filter(|(_, section)| section.is_loaded() && section.address != 0);
            loaded.find_map(|(index, section)| {
                address
                    .checked_sub(section.address)
                    .filter(|&offset| offset < section.size() + slack)
                    .map(|offset| (index, offset))
            })
        };
        within(0).or_else(|| within(1))
    }
}
