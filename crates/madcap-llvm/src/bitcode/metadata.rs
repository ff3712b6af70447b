//! Metadata. A node is decoded when something that matters refers to it, which leaves out nearly all debug information.

use std::ops::Range;

use super::Reader;
use super::index::Shelf;
use super::stream::{Block, Operands, Record, bytes_of, string_lengths};
use crate::Result;
use crate::metadata::{MEANINGFUL_LISTS, Node, NodeId, Operand, Place};

mod code {

    pub const STRING: u32 = 1;
    pub const VALUE: u32 = 2;
    pub const TUPLE: u32 = 3;
    pub const NAME: u32 = 4;
    pub const DISTINCT_TUPLE: u32 = 5;
    pub const KIND: u32 = 6;
    pub const LOCATION: u32 = 7;
    pub const LIST: u32 = 10;
    pub const FILE: u32 = 16;
    pub const COMPILE_UNIT: u32 = 20;
    pub const SUBPROGRAM: u32 = 21;
    pub const BLOCK: u32 = 22;
    pub const BLOCK_IN_FILE: u32 = 23;
    pub const STRINGS: u32 = 35;
    pub const OF_GLOBAL: u32 = 36;
    pub const INDEX_OFFSET: u32 = 38;
    pub const INDEX: u32 = 39;
}

/// The metadata of a module or of one function.
#[derive(Default)]
pub struct Table {
    nodes: Shelf,
    /// The meaningful named lists, with the numbers of their nodes.
    lists: Vec<(&'static [u8], Box<[u64]>)>,
}

impl Table {
    /// Strings that are records of their own, as they were until LLVM 3.9, are copied to `pool`.
    pub fn add_all(&mut self, block: Block<'_>, bytes: &[u8], mut pool: Option<&mut Vec<u8>>) -> Result<()> {
        let mut list_name = None;
        block.for_each(|record| {
            let operands = record.operands.iter().copied();
            match record.code as u32 {
                code::KIND | code::OF_GLOBAL | code::INDEX_OFFSET | code::INDEX => {}
                code::NAME => {
                    list_name =
                        MEANINGFUL_LISTS.into_iter().find(|name| name.iter().copied().eq(bytes_of(&record.operands)));
                }
                code::LIST => self.lists.extend(list_name.take().map(|name| (name, operands.collect()))),
                code::STRINGS => self.add_strings(record, bytes)?,
                code::STRING if let Some(pool) = &mut pool => {
                    self.nodes.push(record.code, record.offset, [pool.len() as u64, operands.len() as u64]);
                    pool.extend(bytes_of(&record.operands));
                }
                code::VALUE..=code::LOCATION | code::FILE | code::COMPILE_UNIT..=code::BLOCK_IN_FILE => {
                    self.nodes.push(record.code, record.offset, operands);
                }
                _ => self.nodes.push(0, record.offset, []),
            }
            Ok(())
        })
    }

    /// Keeps each string as its stretch of the file.
    fn add_strings(&mut self, record: &Record, bytes: &[u8]) -> Result<()> {
        let ([count, start], Range { start: blob, end }) = (record.view().array()?, record.blob.clone());
        let malformed = || record.view().damaged("the strings of its metadata are malformed");
        let mut lengths = string_lengths(bytes[blob..end].get(..start as usize).ok_or_else(malformed)?);
        let mut at = blob as u64 + start;
        for _ in 0..count {
            let length = lengths.next().filter(|&length| length <= end as u64 - at).ok_or_else(malformed)?;
            self.nodes.push(record.code, record.offset, [at, length]);
            at += length;
        }
        Ok(())
    }
}

impl<'a> Reader<'a> {
    fn metadata_record(&self, number: u64) -> Option<(u32, Operands<'_>)> {
        let of_module = &self.index.metadata.nodes;
        of_module.get(number).or_else(|| self.local_metadata.nodes.get(number - of_module.len() as u64))
    }

    /// Each function numbers its own metadata on from the module's.
    pub(super) fn forget_local_metadata(&mut self) {
        self.local_metadata.nodes.clear();
        self.local_nodes.clear();
    }

    /// Moves module flags and annotations to where the IR keeps them.
    pub(super) fn apply_named_metadata(&mut self) -> Result<()> {
        for (name, numbers) in &self.index.metadata.lists {
            let entries = numbers.iter().map(|&number| self.metadata_operand(number)).collect::<Result<Vec<_>>>()?;
            let tuple = self.metadata.new_tuple(&entries);
            let list = self.metadata.add(tuple);
            self.metadata.named.push((name, list));
        }
        self.metadata.apply(&mut self.module);
        Ok(())
    }

    pub(super) fn metadata_node(&mut self, number: u64) -> Result<Option<NodeId>> {
        Ok(if let Operand::Node(node) = self.metadata_operand(number)? { Some(node) } else { None })
    }

    /// Decodes some metadata, and all that it leads to.
    pub(super) fn metadata_operand(&mut self, number: u64) -> Result<Operand<'a>> {
        let mut pending = Vec::new();
        let operand = self.mention(number, &mut pending)?;
        while let Some((number, id)) = pending.pop() {
            self.metadata.nodes[id as usize] = self.decode_node(number, &mut pending)?;
        }
        Ok(operand)
    }

    /// A node that is new joins `pending`, so that cycles and long chains need no recursion.
    fn mention(&mut self, number: u64, pending: &mut Vec<(u64, NodeId)>) -> Result<Operand<'a>> {
        let stretch =
            |text: &'a [u8], start: u64, length: u64| Operand::String(&text[start as usize..][..length as usize]);
        Ok(match self.metadata_record(number).map(|(code, operands)| (code, operands.rest)) {
            Some((code::STRING, &[start, length])) => stretch(&self.index.strings, start, length),
            Some((code::STRINGS, &[start, length])) => stretch(self.bytes, start, length),
            Some((code::VALUE, &[_, value])) if value < self.module_values() => Operand::of(&self.constant(value)?),
            None | Some((0 | code::VALUE, _)) => Operand::Other,
            Some(_) => {
                let is_local = number >= self.index.metadata.nodes.len() as u64;
                let known = if is_local { &mut self.local_nodes } else { &mut self.nodes };
                Operand::Node(*known.entry(number).or_insert_with(|| {
                    let id = self.metadata.add(Node::Other);
                    pending.push((number, id));
                    id
                }))
            }
        })
    }

    fn decode_node(&mut self, number: u64, pending: &mut Vec<(u64, NodeId)>) -> Result<Node> {
        let Some((code, operands)) = self.metadata_record(number) else { return Ok(Node::Other) };
        let (fields, members) = (
            operands.padded::<16>(),
            matches!(code, code::TUPLE | code::DISTINCT_TUPLE).then(|| operands.rest.to_vec()),
        );
        // References count from one, and zero is null.
        let mut follow = |reader: &mut Self, reference: u64| reader.mention(reference.wrapping_sub(1), pending);
        if let Some(members) = members {
            let members = members.iter().map(|&member| follow(self, member)).collect::<Result<Vec<_>>>()?;
            return Ok(self.metadata.new_tuple(&members));
        }
        let ([line, column], scope, file) = match (code, fields) {
            (code::FILE, [_, name, directory, ..]) => {
                let (name, directory) = (follow(self, name)?, follow(self, directory)?);
                return Ok(self.metadata.new_file(name, directory));
            }
            (code::LOCATION, [_, line, column, scope, ..]) => ([line, column], scope.wrapping_add(1), 0),
            (code::BLOCK, [_, scope, file, line, column, ..]) => ([line, column], scope, file),
            (code::BLOCK_IN_FILE, [_, scope, file, ..]) => ([0, 0], scope, file),
            // LLVM 8 packed several fields into one, and set a flag to say so.
            (code::SUBPROGRAM, [flags, _, _, _, file, line, ..]) => {
                ([line, 0], fields[if flags & 4 != 0 { 12 } else { 15 }], file)
            }
            (_, [_, _, file, ..]) => ([0, 0], 0, file),
        };
        let mut node = |reference| {
            follow(self, reference).map(|operand| if let Operand::Node(id) = operand { Some(id) } else { None })
        };
        let silent = code == code::COMPILE_UNIT && fields[8] == 0;
        Ok(Node::Place(Place {
            line: line as u32,
            column: column as u32,
            scope: node(scope)?,
            file: node(file)?,
            silent,
        }))
    }
}
