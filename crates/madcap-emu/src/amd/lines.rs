//! Source lines, from DWARF.

use gimli::{ColumnType, Dwarf, EndianSlice, LineRow, LittleEndian};
use object::{Object, ObjectSection};

use super::code_object::{CodeObject, LOAD_ADDRESS};

/// `file:line:column` of the instruction at a loaded address.
pub fn find(object: &CodeObject<'_>, address: u64) -> Option<String> {
    let address = address.wrapping_sub(LOAD_ADDRESS);
    let dwarf = Dwarf::load(|id| {
        let bytes = object.file.section_by_name(id.name()).and_then(|section| section.data().ok());
        Ok::<_, ()>(EndianSlice::new(bytes.unwrap_or_default(), LittleEndian))
    });
    let dwarf = dwarf.ok()?;
    let mut units = dwarf.units();
    while let Some(header) = units.next().ok()? {
        let unit = dwarf.unit(header).ok()?;
        let Some(program) = unit.line_program.clone() else { continue };
        let (mut rows, mut previous) = (program.rows(), None::<LineRow>);
        while let Some((header, row)) = rows.next_row().ok()? {
            if let Some(found) = previous.filter(|previous| (previous.address()..row.address()).contains(&address)) {
                let file = dwarf.attr_string(&unit, found.file(header)?.path_name()).ok()?;
                let column = if let ColumnType::Column(column) = found.column() { column.get() } else { 0 };
                return Some(format!("{}:{}:{column}", String::from_utf8_lossy(file.slice()), found.line()?));
            }
            previous = (!row.end_sequence()).then_some(*row);
        }
    }
    None
}
