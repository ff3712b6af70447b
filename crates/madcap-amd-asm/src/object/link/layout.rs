//! Groups sections into segments, and places them in memory and in the file.

use object::elf;

use super::{Linker, Output, Rank};
use crate::object::elf_writer::{HEADER_BYTES, Header, SEGMENT_BYTES, put};

const PAGE: u64 = 4096;

impl Linker {
    /// Gives the loaded sections their addresses and offsets, and returns the program headers.
    pub(super) fn lay_out(&mut self) -> Vec<u8> {
        let loaded = self.outputs.iter().take_while(|output| output.rank != Rank::Unloaded).count();
        let same_segment = |a: &Output, b: &Output| a.rank.segment() == b.rank.segment();
        let notes = self.outputs.iter().take_while(|output| output.rank == Rank::Note).count();
        let table_bytes =
            SEGMENT_BYTES * (4 + self.outputs[..loaded].chunk_by(same_segment).count() + notes.min(1)) as u64;
        let (mut offset, mut address) = (HEADER_BYTES + table_bytes, HEADER_BYTES + table_bytes);
        let (mut table, mut relro) = (Vec::new(), [0; 4]);
        let mut segment = |kind: u32, flags: u32, [offset, address, in_file, in_memory]: [u64; 4], alignment: u64| {
            put!(table, kind, flags, offset, address, address, in_file, in_memory, alignment);
        };
        segment(elf::PT_PHDR, elf::PF_R, [HEADER_BYTES, HEADER_BYTES, table_bytes, table_bytes], 8);
        for sections in self.outputs[..loaded].chunk_by_mut(same_segment) {
            let (rank, page) = (
                sections[0].rank.segment(),
                sections.iter().map(|output| output.header.alignment).fold(PAGE, u64::max),
            );
            let mut start = (0, 0);
            if rank != Rank::ReadOnly {
                offset = offset.next_multiple_of(sections[0].header.alignment);
                address = address.next_multiple_of(page) + offset % page;
                start = (offset, address);
            }
            for Output { header, data, .. } in sections {
                address = address.next_multiple_of(header.alignment);
                header.size = match header.kind {
                    _ if header.name == b".relro_padding" => address.next_multiple_of(PAGE) - address,
                    elf::SHT_NOBITS => header.size,
                    _ => data.len() as u64,
                };
                (header.address, header.offset) = (address, address - start.1 + start.0);
                address += header.size;
                if header.kind != elf::SHT_NOBITS {
                    offset = header.offset + header.size;
                }
            }
            let extent = [start.0, start.1, offset - start.0, address - start.1];
            let access = match rank {
                Rank::ReadOnly => 0,
                Rank::Code => elf::PF_X,
                _ => elf::PF_W,
            };
            if address > start.1 {
                segment(elf::PT_LOAD, elf::PF_R | access, extent, page);
            }
            if rank == Rank::Relro {
                relro = extent;
            }
        }
        let span = |first: &Header, last: &Header| {
            [
                first.offset,
                first.address,
                last.address + last.size - first.address,
                last.address + last.size - first.address,
            ]
        };
        if let Some(dynamic) = self.find(b".dynamic").map(|index| &self.outputs[index].header) {
            segment(elf::PT_DYNAMIC, elf::PF_R | elf::PF_W, span(dynamic, dynamic), 8);
        }
        segment(elf::PT_GNU_RELRO, elf::PF_R, relro, 1);
        segment(elf::PT_GNU_STACK, elf::PF_R | elf::PF_W, [0; 4], 0);
        if notes > 0 {
            segment(elf::PT_NOTE, elf::PF_R, span(&self.outputs[0].header, &self.outputs[notes - 1].header), 4);
        }
        let place = |(name, offset): &(Vec<u8>, u64)| {
            self.find(name).map_or((0, 0), |index| (index + 1, self.outputs[index].header.address + offset))
        };
        self.placed = self.homes.iter().map(place).collect();
        table
    }
}
