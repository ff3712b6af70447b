//! The operations on memory.

use madcap_ir::{Inst, Op, Param, Value};

use super::lane::atomic_update;
use super::number::{Number, Wide};
use super::plan::Field;
use super::thread::Frame;
use super::{Machine, Vendor};
use crate::address_map::Region;
use crate::bits::low_bits;
use crate::fault::Fault;
use crate::memory::{Access, Action, JUNK, Place, Word};

/// A field's first byte, the bits of it that come before the field, and how many bytes the field touches: at most 9.
fn bytes_of(field: Field) -> (usize, u32, usize) {
    let skipped = (field.first_bit % 8) as u32;
    ((field.first_bit / 8) as usize, skipped, (skipped + field.width).div_ceil(8) as usize)
}

pub fn read_field(place: &Place<'_>, field: Field) -> Word {
    let (start, skipped, size) = bytes_of(field);
    let low = place.read(start, size.min(8)).rearranged(|bits| bits >> skipped);
    let word = if size > 8 { low | place.read(start + 8, 1).rearranged(|bits| bits << (64 - skipped)) } else { low };
    word.rearranged(|bits| bits & low_bits(field.width))
}

/// Clears the rest of the field's last byte, so fields are written in order.
fn write_field(place: &mut Place<'_>, field: Field, word: Word) {
    let (start, skipped, size) = bytes_of(field);
    let kept = place.read(start, 1).rearranged(|bits| bits & low_bits(skipped));
    place.write(start, size.min(8), kept | word.rearranged(|bits| bits << skipped));
    if size > 8 {
        place.write(start + 8, 1, word.rearranged(|bits| bits >> (64 - skipped)));
    }
}

/// An address with the number of its address space.
#[derive(Clone, Copy)]
struct Pointer(Word, u32);

impl Frame<'_> {
    fn pointer(&self, value: Value) -> Pointer {
        Pointer(self.first(value), self.plan.function[value].ty.space())
    }
}

impl Machine<'_> {
    pub fn require(&self, word: Word, what: &str) -> Result<u64, Fault> {
        if word.undefined != 0 && self.checks_undefined { Err(Fault::undefined(what)) } else { Ok(word.bits) }
    }

    pub fn region(&self, space: u32) -> Result<Region, Fault> {
        Ok(match (space, self.target.vendor) {
            (0, _) => Region::Generic,
            (1, _) | (4, Vendor::Amd) => Region::Global,
            (3, _) | (7, Vendor::Nvidia) => Region::Shared,
            (4, Vendor::Nvidia) => Region::Constant,
            (5, _) => Region::Local,
            _ => return Err(Fault::not_emulated(&format!("addrspace({space})"))),
        })
    }

    pub fn cast_address(&self, address: u64, [from, to]: [u32; 2]) -> Result<u64, Fault> {
        let null = |space| if self.target.vendor == Vendor::Amd && matches!(space, 3 | 5) { low_bits(32) } else { 0 };
        let [from_base, to_base] = [self.region(from)?, self.region(to)?].map(|region| self.memory.window.base(region));
        Ok(if address == null(from) { null(to) } else { address.wrapping_add(from_base).wrapping_sub(to_base) })
    }

    fn locate(
        &mut self,
        thread: usize,
        Pointer(address, space): Pointer,
        access: Access,
    ) -> Result<(Place<'_>, Region), Fault> {
        let (address, region) = (self.require(address, "an address")?, self.region(space)?);
        self.memory.locate(region, thread, address, access)
    }

    /// Gives a pointer in `space` to new stack memory.
    fn allocate(&mut self, thread: usize, space: u32, size: u64, alignment: u64) -> Result<Word, Fault> {
        let address =
            self.memory.space(Region::Local, thread).allocate(self.slot_name.clone(), size, alignment, JUNK)?;
        Ok(self.cast_address(address, [5, space])?.into())
    }

    /// Points a `byval` parameter at its own copy.
    pub fn copy_if_by_value(
        &mut self,
        frame: &mut Frame<'_>,
        thread: usize,
        param: &Param,
        value: Value,
    ) -> Result<(), Fault> {
        let Some(ty) = param.by_value() else { return Ok(()) };
        let (types, original) = (&self.module.types, frame.pointer(value));
        let (size, alignment) = (types.size(ty), param.align.map_or(1, |align| align.bytes()).max(types.align(ty)));
        let copy = Pointer(self.allocate(thread, original.1, size, alignment)?, original.1);
        self.copy(thread, [(copy, 1), (original, 1)], size)?;
        frame.set(value, [copy.0]);
        Ok(())
    }

    /// Lays values out on the stack, each at its alignment. A `va_list` is a pointer to the next of them.
    pub fn pack_extra_arguments(&mut self, frame: &Frame<'_>, thread: usize, values: &[Value]) -> Result<Word, Fault> {
        let (types, mut size) = (&self.module.types, 0u64);
        let mut place = |&value: &Value| {
            let ty = frame.plan.function[value].ty;
            size = size.next_multiple_of(types.align(ty)) + types.size(ty);
            size - types.size(ty)
        };
        let offsets: Vec<u64> = values.iter().map(&mut place).collect();
        let list = self.allocate(thread, 0, size, 256)?;
        let (mut place, _) =
            self.locate(thread, Pointer(list, 0), Access { action: Action::Store, size, alignment: 1 })?;
        for (&value, offset) in values.iter().zip(offsets) {
            for (field, &word) in frame.plan.slot(value).fields.iter().zip(frame.get(value)) {
                write_field(&mut place, Field { first_bit: field.first_bit + 8 * offset, ..*field }, word);
            }
        }
        Ok(list)
    }

    fn list_place(
        &mut self,
        frame: &Frame<'_>,
        thread: usize,
        operand: usize,
        action: Action,
    ) -> Result<Place<'_>, Fault> {
        let access = Access { action, size: self.memory.pointer_size as u64, alignment: 1 };
        Ok(self.locate(thread, frame.pointer(frame.arguments()[operand]), access)?.0)
    }

    /// The `va_list` that an operand of the current instruction points at.
    pub fn list(&mut self, frame: &Frame<'_>, thread: usize, operand: usize) -> Result<Word, Fault> {
        let size = self.memory.pointer_size;
        Ok(self.list_place(frame, thread, operand, Action::Load)?.read(0, size))
    }

    /// Sets the `va_list` that the first operand points at.
    pub fn set_list(&mut self, frame: &Frame<'_>, thread: usize, list: Word) -> Result<(), Fault> {
        let size = self.memory.pointer_size;
        self.list_place(frame, thread, 0, Action::Store).map(|mut place| place.write(0, size, list))
    }

    /// Takes the destination and the source, each with its alignment. Undefined bytes, such as padding, are no fault.
    fn copy(&mut self, thread: usize, [to, from]: [(Pointer, u64); 2], size: u64) -> Result<(), Fault> {
        let pieces = || (0..size as usize).step_by(8).map(|offset| (offset, (size as usize - offset).min(8)));
        let (place, _) = self.locate(thread, from.0, Access { action: Action::Load, size, alignment: from.1 })?;
        let words: Vec<Word> = pieces().map(|(offset, size)| place.read(offset, size)).collect();
        let (mut place, region) = self.locate(thread, to.0, Access { action: Action::Store, size, alignment: to.1 })?;
        for ((offset, size), word) in pieces().zip(words) {
            place.write(offset, size, if region == Region::Global { word.bits.into() } else { word });
        }
        Ok(())
    }

    pub fn access_memory(&mut self, frame: &mut Frame<'_>, thread: usize, value: Value) -> Result<(), Fault> {
        let function = frame.plan.function;
        let (Inst { op, ty, .. }, args) = (function[value], function.args(value));
        match op {
            Op::Load(access) | Op::Store(access) | Op::Atomic(_, access) | Op::CompareSwap(access) => {
                return self.access_value(frame, thread, value, access);
            }
            Op::Alloca(size, align) => {
                frame.set(value, [self.allocate(thread, ty.space(), size.into(), align.bytes())?])
            }
            Op::DynamicAlloca(align) => {
                let size = self.require(frame.first(args[0]), "the size of an allocation")?;
                frame.set(value, [self.allocate(thread, ty.space(), size, align.bytes())?]);
            }
            Op::MemCopy(transfer) | Op::MemMove(transfer) | Op::MemSet(transfer) => {
                let (to, size) = (frame.pointer(args[0]), self.require(frame.first(args[2]), "the size of a copy")?);
                if size == 0 {
                    return Ok(());
                }
                if !matches!(op, Op::MemSet(_)) {
                    return self.copy(
                        thread,
                        [(to, transfer.to.bytes()), (frame.pointer(args[1]), transfer.from.bytes())],
                        size,
                    );
                }
                let (mut place, _) =
                    self.locate(thread, to, Access { action: Action::Store, size, alignment: transfer.to.bytes() })?;
                (0..size as usize).for_each(|offset| place.write(offset, 1, frame.first(args[1])));
            }
            Op::VaArg => {
                let (list, size, alignment) =
                    (self.list(frame, thread, 0)?, self.module.types.size(ty), self.module.types.align(ty));
                let at = Word { bits: list.bits.checked_next_multiple_of(alignment).unwrap_or(0), ..list };
                let (place, _) =
                    self.locate(thread, Pointer(at, 0), Access { action: Action::Load, size, alignment })?;
                frame.set(value, frame.plan.slot(value).fields.iter().map(|&field| read_field(&place, field)));
                self.set_list(frame, thread, (at.bits + size).into())?;
            }
            Op::Fence(..) | Op::LifetimeStart | Op::LifetimeEnd => {}
            Op::Asm(asm) if self.module.asms[asm].text.trim_ascii().is_empty() && ty == madcap_ir::Type::VOID => {}
            Op::Asm(_) => {
                return Err(Fault::new("inline assembly is not interpreted: compile the module for a GPU to run it"));
            }
            _ => return Err(Fault::not_emulated(op.name())),
        }
        Ok(())
    }

    fn access_value(
        &mut self,
        frame: &mut Frame<'_>,
        thread: usize,
        value: Value,
        access: madcap_ir::Access,
    ) -> Result<(), Fault> {
        let (plan, types, checks_undefined) = (frame.plan, &self.module.types, self.checks_undefined);
        let (op, args) = (plan.function[value].op, plan.function.args(value));
        let (action, moved) = match op {
            Op::Load(_) => (Action::Load, value),
            Op::Store(_) => (Action::Store, args[1]),
            _ => (Action::Atomic, args[1]),
        };
        let (ty, fields, Pointer(base, space)) =
            (plan.function[moved].ty, &*plan.slot(moved).fields, frame.pointer(args[0]));
        let address = base.bits.wrapping_add_signed(access.offset.into()) & low_bits(types.layout.pointer_bits(space));
        let access = Access { action, size: types.store_size(ty), alignment: access.align.bytes() };
        if access.size == 0 {
            return Ok(());
        }
        let (mut place, region) = self.locate(thread, Pointer(Word { bits: address, ..base }, space), access)?;
        let is_spoiled = |&arg: &Value| frame.get(arg).iter().any(|word| word.undefined != 0);
        if region == Region::Global && checks_undefined && args[1..].iter().any(is_spoiled) {
            return Err(Fault::undefined("a stored value"));
        }
        if action != Action::Store {
            frame.set(value, fields.iter().map(|&field| read_field(&place, field)));
        }
        let mut updated = Vec::new();
        let new = match op {
            Op::Store(_) => frame.get(moved),
            Op::CompareSwap(_) if frame.get(value).iter().zip(frame.get(moved)).all(|(a, b)| a.bits == b.bits) => {
                frame.get(args[2])
            }
            Op::Atomic(operation, _) => {
                let lane = plan.lane_type(types, ty);
                let length = lane.width.div_ceil(64);
                updated.extend(frame.get(value));
                for (old, operand) in updated.chunks_mut(length).zip(frame.get(moved).chunks(length)) {
                    Wide::write(atomic_update(operation, lane, Wide::read(old), Wide::read(operand)), old);
                }
                &updated
            }
            _ => &[],
        };
        fields.iter().zip(new).for_each(|(&field, &word)| write_field(&mut place, field, word));
        Ok(())
    }
}
