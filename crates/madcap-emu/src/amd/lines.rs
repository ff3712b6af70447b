//! Source lines, from DWARF.

use gimli::{AttributeValue, ColumnType, DebugLineOffset, Dwarf, EndianSlice, LineRow, LittleEndian};
use object::{Object, ObjectSection};

use super::code_object::{CodeObject, LOAD_ADDRESS};

/// `file:line:column` of the instruction at a loaded address. Line tables are enough: there need be no units.
pub fn find(object: &CodeObject<'_>, address: u64) -> Option<String> {
    let address = address.wrapping_sub(LOAD_ADDRESS);
    let dwarf = Dwarf::load(|id| {
        let bytes = object.file.section_by_name(id.name()).and_then(|section| section.data().ok());
        Ok::<_, ()>(EndianSlice::new(bytes.unwrap_or_default(), LittleEndian))
    });
    let (dwarf, mut offset) = (dwarf.ok()?, 0);
    loop {
        let program = dwarf.debug_line.program(DebugLineOffset(offset), 8, None, None).ok()?;
        offset += program.header().unit_length() + usize::from(program.header().format().initial_length_size());
        let (mut rows, mut previous) = (program.rows(), None::<LineRow>);
        while let Some((header, row)) = rows.next_row().ok()? {
            if let Some(found) = previous.filter(|previous| (previous.address()..row.address()).contains(&address)) {
                let file = match found.file(header)?.path_name() {
                    AttributeValue::DebugLineStrRef(offset) => dwarf.line_string(offset).ok()?,
                    name => name.string_value(&dwarf.debug_str)?,
                };
                let column = if let ColumnType::Column(column) = found.column() { column.get() } else { 0 };
                return Some(format!("{}:{}:{column}", String::from_utf8_lossy(file.slice()), found.line()?));
            }
            previous = (!row.end_sequence()).then_some(*row);
        }
    }
}
