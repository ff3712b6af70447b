//! Function bodies: blocks, the numbering of values, source lines and attachments.

use std::ops::{Deref, DerefMut, Range};

use madcap_ir::*;
use rustc_hash::FxHashMap;

use super::stream::{Entry, Extent, Operands, Record, damaged};
use super::{Reader, block_id};
use crate::Result;
use crate::body::Body;

const DECLARE_BLOCKS: u64 = 1;
const LOCATION_AGAIN: u64 = 33;
const LOCATION: u64 = 35;
const OPERAND_BUNDLE: u64 = 55;
const DEBUG_RECORDS: Range<u64> = 60..67;
use crate::metadata::Attachment;

/// The kind of attachment that is `!dbg` in every version.
const DEBUG_KIND: u64 = 0;

/// A value's number, and its type if the record gives that, as it does for one that is not defined yet.
#[derive(Clone, Copy)]
pub struct Reference {
    pub number: u64,
    pub ty: Option<Type>,
}

/// What became of one instruction.
struct Made {
    result: Value,
    block: Block,
    /// The indices of the values.
    values: Range<u32>,
    /// The line, the column and the scope, which counts from one.
    location: [u32; 3],
}

/// The reader while it is inside a function.
pub(super) struct BodyReader<'r, 'a> {
    pub(super) reader: &'r mut Reader<'a>,
    pub body: Body,
    /// The parameters, constants and results, which are numbered on from the module's values.
    /// A constant is [`Value::NONE`] unless it has been found to be a leaf.
    values: Vec<Value>,
    first_value: u64,
    placeholders: FxHashMap<u64, Value>,
    /// Each is made at its first mention.
    blocks: Vec<Option<Block>>,
    finished_blocks: u64,
    instructions: Vec<Made>,
    subprogram: Option<u64>,
    pub atomic_guess: Type,
}

impl<'a> Deref for BodyReader<'_, 'a> {
    type Target = Reader<'a>;

    #[inline]
    fn deref(&self) -> &Reader<'a> {
        self.reader
    }
}

impl DerefMut for BodyReader<'_, '_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.reader
    }
}

impl Reader<'_> {
    /// Until LLVM 13, only a typed pointer told the type of an `atomicrmw` whose operand is defined further on. Pointers
    /// have no types here, so each likely one is tried, and the operand's definition refutes those that are wrong.
    pub(super) fn function_body(&mut self, symbol: Symbol, extent: Extent) -> Result<Function> {
        let (offset, mut outcome) = (self.offset, self.decode_body(symbol, extent, Type::I32));
        for guess in [Type::I64, Type::F32, Type::F64, Type::I16, Type::I8, Type::F16] {
            if std::mem::take(&mut self.has_guessed) && outcome.is_err() {
                self.offset = offset;
                outcome = self.decode_body(symbol, extent, guess);
            }
        }
        outcome
    }

    fn decode_body(&mut self, symbol: Symbol, extent: Extent, atomic_guess: Type) -> Result<Function> {
        /// A little less than a typical instruction takes, to size the arena.
        const BYTES_PER_VALUE: usize = 5;
        self.local_constants.clear();
        self.forget_local_metadata();
        let origin = Origin { offset: self.offset, line: LineId::default() };
        let body = Body::new(&self.module, symbol, origin, extent.bytes().len() / BYTES_PER_VALUE);
        self.first_local_constant = self.module_values() + body.f.params.len() as u64;
        let mut reader = BodyReader {
            values: body.f.params.clone(),
            first_value: self.module_values(),
            body,
            placeholders: FxHashMap::default(),
            blocks: Vec::new(),
            finished_blocks: 0,
            instructions: Vec::new(),
            subprogram: None,
            atomic_guess,
            reader: self,
        };
        reader.records(extent)?;
        reader.give_lines()?;
        reader.body.finish(&reader.reader.module)
    }
}

impl BodyReader<'_, '_> {
    fn records(&mut self, extent: Extent) -> Result<()> {
        let (mut block, mut record) = (self.index.info.open(self.bytes, extent), Record::default());
        let mut latest_location = [0; 3];
        loop {
            let entry = block.next(&mut record)?;
            (self.offset, self.body.origin.offset) = (record.offset, record.offset);
            match (entry, record.code) {
                (Entry::End, _) => break,
                (Entry::Block(inner), _) => self.inner_block(inner)?,
                (_, DECLARE_BLOCKS) => {
                    let count = record.view().take()?;
                    if !self.blocks.is_empty() || count == 0 || count > block.bits_left() {
                        return Err(damaged(self.offset, "a function's count of blocks is wrong"));
                    }
                    self.blocks.resize(count as usize, None);
                    self.blocks[0] = Some(Block::ENTRY);
                }
                (_, LOCATION | LOCATION_AGAIN) => {
                    if record.code == LOCATION {
                        latest_location = record.view().array()?.map(|field| field as u32);
                    }
                    self.instructions.last_mut().into_iter().for_each(|made| made.location = latest_location);
                }
                (_, code) if code == OPERAND_BUNDLE || DEBUG_RECORDS.contains(&code) => {}
                _ => self.instruction(&record)?,
            }
        }
        if self.blocks.is_empty() || self.finished_blocks != self.blocks.len() as u64 || !self.placeholders.is_empty() {
            return Err(damaged(self.offset, "a function uses a block or a value that it does not define"));
        }
        Ok(())
    }

    fn inner_block(&mut self, extent: Extent) -> Result<()> {
        let (bytes, block) = (self.bytes, self.index.info.open(self.bytes, extent));
        match extent.id {
            block_id::CONSTANTS if self.instructions.is_empty() => {
                self.local_constants.add_constants(block)?;
                self.values.resize(self.body.f.params.len() + self.local_constants.len(), Value::NONE);
                Ok(())
            }
            block_id::CONSTANTS => Err(damaged(self.offset, "constants follow an instruction")),
            block_id::METADATA => self.local_metadata.add_all(block, bytes, None),
            block_id::ATTACHMENTS => block.for_each(|record| self.attachments(record.view())),
            _ => Ok(()),
        }
    }

    fn instruction(&mut self, record: &Record) -> Result<()> {
        // An intrinsic may go on in a block of its own making, so only a terminator leads to the file's next block.
        if self.blocks.is_empty() || !self.body.f[self.body.block].insts.is_empty() {
            self.body.block = self.block(self.finished_blocks)?;
        }
        let first = self.body.f.value_count() as u32;
        let result = self.operation(record.code, record.view())?;
        let (block, values) = (self.body.block, first..self.body.f.value_count() as u32);
        self.instructions.push(Made { result, block, values, location: [0; 3] });
        self.finished_blocks += u64::from(!self.body.f[block].insts.is_empty());
        if self.body.ty(result) == Type::VOID {
            return Ok(());
        }
        if !self.placeholders.is_empty()
            && let Some(placeholder) = self.placeholders.remove(&self.next_number())
        {
            if self.body.ty(placeholder) != self.body.ty(result) {
                return Err(damaged(self.offset, "a value is used with another type than it has"));
            }
            self.body.resolve(placeholder, result);
        }
        self.values.push(result);
        Ok(())
    }

    /// Pairs of a kind and a node, after the number of an instruction unless they are the function's.
    fn attachments(&mut self, mut operands: Operands<'_>) -> Result<()> {
        let instruction = if operands.rest.len() % 2 == 1 { operands.optional() } else { None };
        for pair in operands.rest.chunks_exact(2) {
            let Some(instruction) = instruction else {
                self.subprogram = if pair[0] == DEBUG_KIND { Some(pair[1]) } else { self.subprogram };
                if let Some(Attachment::GroupSize) = self.index.attachments.get(&pair[0])
                    && let Some(node) = self.metadata_node(pair[1])?
                {
                    self.reader.metadata.require_group_size(&mut self.reader.module, self.body.f.symbol, node);
                }
                continue;
            };
            if let Some(&kind) = self.index.attachments.get(&pair[0])
                && let Some(&Made { result, block, .. }) = self.instructions.get(instruction as usize)
                && let Some(node) = self.metadata_node(pair[1])?
            {
                self.reader.metadata.attach(&mut self.body.f, kind, node, block, result);
            }
        }
        Ok(())
    }

    /// Whether lines are wanted is known only at the end of the function.
    fn give_lines(&mut self) -> Result<()> {
        let (reader, f) = (&mut *self.reader, &mut self.body.f);
        let subprogram = self.subprogram.map(|number| reader.metadata_node(number)).transpose()?.flatten();
        let Some(subprogram) = subprogram.filter(|&node| reader.metadata.wants_lines(node)) else { return Ok(()) };
        f.origin.line = reader.metadata.line(&mut reader.module, subprogram);
        f.set_lines(0..f.params.len() + 1, f.origin.line);
        let mut latest = ([0; 3], LineId::default());
        for Made { values, location, .. } in &self.instructions {
            let &[line, column, scope @ 1..=u32::MAX] = location else { continue };
            if *location != latest.0 {
                let Some(scope) = reader.metadata_node(u64::from(scope) - 1)? else { continue };
                latest = (*location, reader.metadata.line_in(&mut reader.module, scope, line, column));
            }
            f.set_lines(values.start as usize..values.end as usize, latest.1);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn next_number(&self) -> u64 {
        self.first_value + self.values.len() as u64
    }

    /// Operands count back from the instruction, in 32 bits.
    #[inline]
    pub(super) fn absolute(&self, relative: u64) -> u64 {
        (self.next_number().wrapping_sub(relative) as u32).into()
    }

    /// An operand that is followed by its type if it is not defined yet.
    #[inline]
    pub(super) fn reference(&mut self, operands: &mut Operands<'_>) -> Result<Reference> {
        let number = self.absolute(operands.take()?);
        let ty = if number < self.next_number() { None } else { Some(self.value_type(operands.take()?)?) };
        Ok(Reference { number, ty })
    }

    #[inline]
    pub(super) fn typed_value(&mut self, operands: &mut Operands<'_>) -> Result<Value> {
        let reference = self.reference(operands)?;
        self.value(reference)
    }

    /// An operand whose type the instruction implies.
    #[inline]
    pub(super) fn value_of_type(&mut self, operands: &mut Operands<'_>, ty: Type) -> Result<Value> {
        self.value(Reference { number: self.absolute(operands.take()?), ty: Some(ty) })
    }

    #[inline]
    pub(super) fn value(&mut self, reference: Reference) -> Result<Value> {
        self.known_value(reference)?.map_or_else(|| self.constant_value(reference.number, false), Ok)
    }

    /// Anything but a constant that has yet to be built.
    #[inline]
    pub(super) fn known_value(&mut self, Reference { number, ty }: Reference) -> Result<Option<Value>> {
        let Some(local) = number.checked_sub(self.first_value) else { return Ok(None) };
        match (self.values.get(local as usize), ty) {
            (Some(value), _) => Ok(value.some()),
            (None, Some(ty)) => Ok(Some(*self.placeholders.entry(number).or_insert_with(|| self.body.placeholder(ty)))),
            (None, None) => Err(self.fault("a value whose type is not given is used before its definition")),
        }
    }

    pub(super) fn constant_value(&mut self, number: u64, is_for_phi: bool) -> Result<Value> {
        let constant = self.constant(number)?;
        let build = if is_for_phi { Body::phi_constant } else { Body::constant };
        let value = build(&mut self.body, &self.reader.module, &constant)?;
        if let Some(local) = number.checked_sub(self.first_value).filter(|_| self.body.f[value].op.is_leaf()) {
            self.values[local as usize] = value;
        }
        Ok(value)
    }

    #[inline]
    pub(super) fn block(&mut self, number: u64) -> Result<Block> {
        let slot = self
            .blocks
            .get_mut(number as usize)
            .ok_or_else(|| damaged(self.reader.offset, "a block is not defined"))?;
        Ok(*slot.get_or_insert_with(|| self.body.f.add_block()))
    }
}
