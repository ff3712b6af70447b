//! One quick pass over a module, which notes where everything is and steps over the function bodies.
//!
//! An index depends on no target, and never changes, so one serves every compilation that links the library.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::OnceLock;

use hashbrown::HashTable;
use madcap_ir::{Fault, Linkage, Visibility};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::attributes::AttributeTable;
use super::stream::*;
use super::{block_id, metadata};
use crate::metadata::Attachment;
use crate::{Header, Result};

/// Records that are kept to be decoded when something refers to them, by their number.
#[derive(Default)]
pub struct Shelf {
    heads: Vec<Head>,
    operands: Vec<u64>,
}

#[derive(Clone, Copy)]
struct Head {
    code: u32,
    offset: u32,
    end: usize,
}

impl Shelf {
    pub fn len(&self) -> usize {
        self.heads.len()
    }

    pub fn push(&mut self, code: u64, offset: u32, operands: impl IntoIterator<Item = u64>) {
        self.operands.extend(operands);
        self.heads.push(Head { code: code.min(u32::MAX.into()) as u32, offset, end: self.operands.len() });
    }

    #[inline]
    pub fn get(&self, number: u64) -> Option<(u32, Operands<'_>)> {
        let Head { code, offset, end } = *self.heads.get(number as usize)?;
        let start = number.checked_sub(1).map_or(0, |before| self.heads[before as usize].end);
        Some((code, Operands { rest: &self.operands[start..end], offset }))
    }

    pub fn clear(&mut self) {
        self.heads.clear();
        self.operands.clear();
    }

    /// Keeps each constant with its type as its first operand.
    pub fn add_constants(&mut self, block: Block<'_>) -> Result<()> {
        const SET_TYPE: u64 = 1;
        let mut ty = super::types::IMPLIED_I32;
        block.for_each(|record| {
            match record.code {
                SET_TYPE => ty = record.view().take()?,
                code => self.push(code, record.offset, [ty].into_iter().chain(record.operands.iter().copied())),
            }
            Ok(())
        })
    }
}

/// A variable, function or alias. Numbers that are `Option`s in meaning are stored as in the file: plus one, or zero.
pub struct Global {
    /// A stretch of [`Index::strings`].
    pub name: Range<usize>,
    /// Of its body, if it has one, and else of its record.
    pub offset: u32,
    pub ty: u64,
    /// Nothing if `ty` is the type of its address, as it was until LLVM 3.7.
    pub space: Option<u64>,
    pub linkage: Linkage,
    pub visibility: Visibility,
    pub kind: GlobalKind,
}

pub enum GlobalKind {
    Variable { contents: u64, align: u64, section: u64, constant: bool, externally_initialized: bool },
    Function { convention: u64, attributes: u64, body: Option<Extent> },
    Alias(u64),
    Refused(&'static str),
}

#[derive(Default)]
pub struct Index {
    pub info: BlockInfo,
    /// Names, and the strings of old metadata.
    pub strings: Vec<u8>,
    pub types: Shelf,
    pub type_names: FxHashMap<u64, String>,
    pub attributes: AttributeTable,
    /// Values are numbered through these and then through the constants.
    pub globals: Vec<Global>,
    pub constants: Shelf,
    pub metadata: metadata::Table,
    pub sections: Vec<Box<[u8]>>,
    pub scopes: Vec<Box<[u8]>>,
    pub attachments: FxHashMap<u64, Attachment>,
    pub assembly: Vec<u8>,
    /// Where an `alloca` is unless it says.
    pub stack_space: u64,
    by_name: OnceLock<HashTable<u32>>,
}

mod code {
    pub const VERSION: u64 = 1;
    pub const TRIPLE: u64 = 2;
    pub const DATA_LAYOUT: u64 = 3;
    pub const ASSEMBLY: u64 = 4;
    pub const SECTION: u64 = 5;
    pub const VARIABLE: u64 = 7;
    pub const FUNCTION: u64 = 8;
    pub const ALIAS: u64 = 14;
    pub const IFUNC: u64 = 18;
}

/// Finds the module, and the table of names that follows it from LLVM 5 on.
fn top_level(bytes: &[u8]) -> Result<(Extent, Option<Extent>)> {
    let word = |at: usize| bytes.get(at..).and_then(<[u8]>::first_chunk).map(|&word| u32::from_le_bytes(word) as usize);
    let stream = match (word(0), word(8), word(12)) {
        (Some(0x0B17_C0DE), Some(start), Some(size)) => start..start.saturating_add(size),
        _ => 0..bytes.len(),
    };
    if stream.start % 4 != 0 || !bytes.get(stream.clone()).is_some_and(|stream| stream.starts_with(b"BC\xC0\xDE")) {
        return Err(damaged(0, "its wrapper does not lead to a module"));
    }
    let mut top = Block::plain(bytes, Extent::top(stream.start + 4..stream.end));
    let (mut module, mut names, mut record) = (None, None, Record::default());
    // Archives and wrappers pad the end.
    while top.bits_left() >= 64 && names.is_none() {
        let Entry::Block(extent) = top.next(&mut record)? else { break };
        match extent.id {
            block_id::MODULE if module.replace(extent).is_some() => {
                return Err(Fault::new(record.offset, "bitcode that holds several modules is not supported"));
            }
            block_id::STRING_TABLE => names = Some(extent),
            _ => {}
        }
    }
    Ok((module.ok_or_else(|| damaged(top.offset(), "it holds no module"))?, names))
}

pub fn header(bytes: &[u8]) -> Header {
    let (mut header, mut record) = (Header::default(), Record::default());
    let Ok((module, _)) = top_level(bytes) else { return header };
    let mut block = Block::plain(bytes, module);
    loop {
        match (block.next(&mut record), record.code) {
            (Ok(Entry::Record), code::TRIPLE) => header.triple = Some(string_of(&record.operands)),
            (Ok(Entry::Record), code::DATA_LAYOUT) => header.data_layout = Some(string_of(&record.operands)),
            (Ok(Entry::Record), code::VARIABLE | code::FUNCTION) | (Ok(Entry::End) | Err(_), _) => return header,
            _ => {}
        }
    }
}

impl Index {
    pub fn new(bytes: &[u8]) -> Result<Self> {
        let (module, names) = top_level(bytes)?;
        let mut index = Self { scopes: vec![b"singlethread"[..].into(), Box::default()], ..Self::default() };
        if let Some(names) = names {
            Block::plain(bytes, names).for_each(|record| {
                index.strings.extend(&bytes[record.blob.clone()]);
                Ok(())
            })?;
        }
        let (mut block, mut record) = (Block::plain(bytes, module), Record::default());
        let (mut has_name_table, mut info, mut with_bodies, mut bodies) = (false, BlockInfo::default(), vec![], vec![]);
        loop {
            match block.next(&mut record)? {
                Entry::Record if record.code == code::VERSION => match record.view().take()? {
                    version @ (1 | 2) => has_name_table = version == 2,
                    version => return Err(Fault::new(0, format!("version {version} of bitcode is not supported"))),
                },
                Entry::Record => index.add_record(&record, has_name_table, &mut with_bodies)?,
                Entry::Block(extent) if extent.id == block_id::INFO => info = BlockInfo::read(bytes, extent)?,
                Entry::Block(extent) if extent.id == block_id::FUNCTION => bodies.push(extent),
                Entry::Block(extent) => index.add_block(extent.id, info.open(bytes, extent), bytes)?,
                Entry::End => break,
            }
        }
        if bodies.len() != with_bodies.len() {
            return Err(damaged(block.offset(), "its functions and its bodies differ in number"));
        }
        for (global, extent) in with_bodies.into_iter().zip(bodies) {
            if let Global { kind: GlobalKind::Function { body, .. }, offset, .. } = &mut index.globals[global] {
                (*body, *offset) = (Some(extent), extent.bytes().start);
            }
        }
        index.info = info;
        index.complete_names()?;
        Ok(index)
    }

    fn add_record(&mut self, record: &Record, has_name_table: bool, with_bodies: &mut Vec<usize>) -> Result<()> {
        let mut operands = record.view();
        match record.code {
            code::DATA_LAYOUT => {
                let stated = string_of(operands.rest).split('-').find_map(|part| part.strip_prefix('A')?.parse().ok());
                self.stack_space = stated.unwrap_or(0);
            }
            code::ASSEMBLY => self.assembly.extend(bytes_of(operands.rest)),
            code::SECTION => self.sections.push(bytes_of(operands.rest).collect()),
            code::VARIABLE | code::FUNCTION | code::ALIAS | code::IFUNC => {
                let [start, length] = if has_name_table { operands.array()? } else { [0, 0] };
                let name = start as usize..start.saturating_add(length) as usize;
                if self.strings.get(name.clone()).is_none() || self.constants.len() > 0 {
                    return Err(operands.damaged("a symbol is malformed"));
                }
                if record.code == code::FUNCTION && operands.rest.get(2) == Some(&0) {
                    with_bodies.push(self.globals.len());
                }
                self.globals.push(Global::new(record.code, name, operands));
            }
            _ => {}
        }
        Ok(())
    }

    fn add_block(&mut self, id: u64, block: Block<'_>, bytes: &[u8]) -> Result<()> {
        match id {
            block_id::TYPES => super::types::add_all(&mut self.types, &mut self.type_names, block),
            block_id::ATTRIBUTE_GROUPS => block.for_each(|record| self.attributes.add_group(record.view())),
            block_id::ATTRIBUTE_LISTS => block.for_each(|record| self.attributes.add_list(record.view())),
            block_id::CONSTANTS => self.constants.add_constants(block),
            block_id::METADATA => self.metadata.add_all(block, bytes, Some(&mut self.strings)),
            block_id::METADATA_KINDS => block.for_each(|record| {
                let mut operands = record.view();
                let (kind, name) = (operands.take()?, bytes_of(operands.rest).collect::<Vec<_>>());
                self.attachments.extend(Attachment::named(&name).map(|attachment| (kind, attachment)));
                Ok(())
            }),
            block_id::SCOPES => {
                self.scopes.clear();
                block.for_each(|record| {
                    self.scopes.push(bytes_of(&record.operands).collect());
                    Ok(())
                })
            }
            block_id::NAMES => block.for_each(|record| self.add_name(record)),
            _ => Ok(()),
        }
    }

    /// Until LLVM 5, as in libdevice, a table of records held the names.
    fn add_name(&mut self, record: &Record) -> Result<()> {
        let ((1, [value, name @ ..]) | (3, [value, _, name @ ..])) = (record.code, &record.operands[..]) else {
            return Ok(());
        };
        if let Some(global) = self.globals.get_mut(*value as usize).filter(|_| !name.is_empty()) {
            global.name = self.strings.len()..self.strings.len() + name.len();
            self.strings.extend(bytes_of(name));
        }
        Ok(())
    }

    /// Numbers the symbols that have no name, as a listing would.
    fn complete_names(&mut self) -> Result<()> {
        if self.globals.iter().map(|global| global.name.len()).sum::<usize>() > 2 * self.strings.len() {
            return Err(damaged(0, "the names of its symbols overlap"));
        }
        let mut unnamed: Vec<_> = self.globals.iter_mut().filter(|global| global.name.is_empty()).collect();
        unnamed.sort_by_key(|global| global.rank());
        for (number, global) in unnamed.into_iter().enumerate() {
            let start = self.strings.len();
            self.strings.extend(number.to_string().bytes());
            global.name = start..self.strings.len();
        }
        Ok(())
    }

    pub fn name(&self, global: &Global) -> &[u8] {
        &self.strings[global.name.clone()]
    }

    /// The number of the global that is defined under this name.
    pub fn definition_of(&self, name: &[u8]) -> Option<u64> {
        let name_of = |&number: &u32| self.name(&self.globals[number as usize]);
        let table = self.by_name.get_or_init(|| {
            let mut table = HashTable::with_capacity(self.globals.len());
            let hash = |number: &u32| FxBuildHasher.hash_one(name_of(number));
            for (_, number) in self.globals.iter().zip(0..).filter(|(global, _)| global.is_defined()) {
                table.entry(hash(&number), |other| name_of(other) == name_of(&number), hash).or_insert(number);
            }
            table
        });
        table.find(FxBuildHasher.hash_one(name), |number| name_of(number) == name).map(|&number| number.into())
    }

    /// The symbol whose record or body holds this byte.
    pub fn name_at(&self, offset: u32) -> Option<&[u8]> {
        let holds = |global: &&Global| match &global.kind {
            GlobalKind::Function { body: Some(body), .. } => body.bytes().contains(&offset),
            _ => global.offset == offset,
        };
        self.globals.iter().find(holds).map(|global| self.name(global))
    }
}

impl Global {
    fn new(code: u64, name: Range<usize>, operands: Operands<'_>) -> Self {
        let [ty, second, third, linkage, rest @ ..] = operands.padded::<17>();
        let (space, visibility, kind) = match (code, rest) {
            (code::VARIABLE, [_, _, _, 1..=u64::MAX, ..]) => {
                (Some(0), 0, GlobalKind::Refused("thread-local variables"))
            }
            (code::VARIABLE, [align, section, visibility, _, _, external, ..]) => {
                let (constant, externally_initialized) = (second & 1 != 0, external != 0);
                let kind = GlobalKind::Variable { contents: third, align, section, constant, externally_initialized };
                ((second & 2 != 0).then_some(second >> 2), visibility, kind)
            }
            (code::FUNCTION, [attributes, _, _, visibility, .., space]) => {
                (Some(space), visibility, GlobalKind::Function { convention: second, attributes, body: None })
            }
            (code::ALIAS, [visibility, ..]) => (Some(second), visibility, GlobalKind::Alias(third)),
            _ => (Some(0), 0, GlobalKind::Refused("'ifunc'")),
        };
        let linkage = match linkage {
            2 => Linkage::Appending,
            3 | 9 | 13 | 14 => Linkage::Internal,
            7 => Linkage::ExternWeak,
            8 => Linkage::Common,
            12 => Linkage::AvailableExternally,
            1 | 10 | 16 | 17 => Linkage::Weak,
            4 | 11 | 18 | 19 => Linkage::LinkOnce,
            _ => Linkage::External,
        };
        let visibility = match visibility {
            1 => Visibility::Hidden,
            2 => Visibility::Protected,
            _ => Visibility::Default,
        };
        Self { name, offset: operands.offset, ty, space, linkage, visibility, kind }
    }

    fn is_defined(&self) -> bool {
        !matches!(self.kind, GlobalKind::Variable { contents: 0, .. } | GlobalKind::Function { body: None, .. })
    }

    /// A listing has variables first, then aliases, then functions.
    pub fn rank(&self) -> u8 {
        match self.kind {
            GlobalKind::Variable { .. } | GlobalKind::Refused(_) => 0,
            GlobalKind::Alias(_) => 1,
            GlobalKind::Function { .. } => 2,
        }
    }
}
