//! Loads, stores, atomics and addresses.

use super::{Decoder, Problem, Result, SINK, WHOLE, malformed};
use crate::address_map::Region;
use crate::bits::low_bits;
use crate::fault::Fault;
use crate::float::{Arithmetic, Format, maximum_number, minimum_number};
use crate::ptx::program::{
    Address, AsyncCopy, Atomic, AtomicElement, AtomicUpdate, Destination, Flow, Operation, Source, Transfer,
};
use crate::ptx::syntax::{Operand, Storage};
use crate::ptx::types::Type;

const REGIONS: &[(&str, Region)] = &[
    ("global", Region::Global),
    ("shared", Region::Shared),
    ("shared::cta", Region::Shared),
    ("shared::cluster", Region::Shared),
    ("local", Region::Local),
    ("const", Region::Constant),
    ("param", Region::Parameter),
    ("param::entry", Region::Parameter),
    ("param::func", Region::Parameter),
];

/// Orderings, scopes and cache operators, which change nothing where one thread runs at a time.
const NO_EFFECT: &[&str] = &[
    "weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "mmio", "cta", "cluster", "gpu", "sys", "nc", "ca",
    "cg", "cs", "lu", "cv", "wb", "wt", "noftz",
];

impl Decoder<'_, '_> {
    pub(super) fn memory(&mut self, name: &str) -> Result {
        if name == "createpolicy" {
            let policy = self.destination(Type::bits(64))?;
            self.compute(policy, [], WHOLE, |[]| 0);
            self.modifiers.clear();
            self.operands = &[];
            return Ok(());
        }
        self.ignore(NO_EFFECT);
        if self.flag("L2::cache_hint") {
            self.operands.split_off_last();
        }
        self.modifiers.retain(|name| !name.starts_with("L1::") && !name.starts_with("L2::"));
        let (region, window) = (self.region(), self.context.window);
        let operation = match name {
            "ld" | "ldu" => return self.load(region),
            "st" => return self.store(region),
            "atom" | "red" => self.atomic(region, name == "atom")?,
            "mbarrier" => return self.mbarrier(region),
            "cp" if self.modifiers.starts_with(&["async", "mbarrier"]) => {
                self.ignore(&["async", "mbarrier"]);
                return self.arrive_after_copies(region);
            }
            "cp" => self.async_copy(region)?,
            // Each block is a cluster of its own.
            "mapa" | "getctarank" => {
                let ty = self.scalar_type()?;
                return match name {
                    "mapa" => self.apply(ty, [ty, Type::B32], WHOLE, |[address, _]| address),
                    _ => self.apply(Type::B32, [ty], WHOLE, |[_]| 0),
                };
            }
            "cvta" => {
                let (base, ty) = (window.base(region), self.scalar_type()?);
                let offset = if self.flag("to") { base.wrapping_neg() } else { base };
                return self.apply(ty, [ty], Flow::Upward, move |[address]| address.wrapping_add(offset));
            }
            "isspacep" => {
                // The window of the parameters lies within that of global memory.
                let is_within = move |found| found == region || (found, region) == (Region::Parameter, Region::Global);
                let types = [self.pointer_type()];
                return self.apply(Type::PREDICATE, types, WHOLE, move |[address]| {
                    is_within(window.region_of(address)).into()
                });
            }
            _ => {
                let ty = self.scalar_type()?;
                match name {
                    "stacksave" => Operation::SaveStack(self.destination(ty)?),
                    "stackrestore" => Operation::RestoreStack(self.source(ty)?),
                    _ => {
                        let (address, size) = (self.destination(ty)?, self.source(ty)?);
                        let alignment = if self.operands.is_empty() { 8 } else { self.immediate()?.max(8) };
                        Operation::Alloca { address, size, alignment }
                    }
                }
            }
        };
        self.emit(operation);
        Ok(())
    }

    pub(super) fn region(&mut self) -> Region {
        self.choice(REGIONS).unwrap_or(Region::Generic)
    }

    pub(super) fn vector_length(&mut self) -> usize {
        self.choice(&[("v2", 2), ("v4", 4), ("v8", 8)]).unwrap_or(1)
    }

    fn transfer_type(&mut self) -> Result<(Type, usize)> {
        let ty = self.modifier(Type::named).filter(|ty| ty.total_width() >= 8).ok_or(Problem::NotEmulated)?;
        Ok((ty, self.vector_length()))
    }

    pub(super) fn address(&mut self, mut region: Region) -> Result<Address> {
        let (name, offset) = match *self.operand()? {
            Operand::Address(name, offset) => (name, offset),
            Operand::Indexed(name, index) => (Some(name), self.element_offset(name, index)),
            _ => return malformed("expected an address in brackets"),
        };
        let mut width = self.pointer_type().width;
        let variable = name.and_then(|name| self.variable(name)).map(|named| named.variable);
        match variable.map(|variable| (variable.storage, variable.ty.width)) {
            Some((Storage::Register, register_width)) => width = width.min(register_width),
            Some((storage, _)) if region == Region::Generic => region = self.region_of(storage),
            _ => {}
        }
        if !matches!(region, Region::Generic | Region::Global) {
            width = width.min(32);
        }
        // Taking the address of a function's parameter has moved it to the stack.
        if region == Region::Parameter && !self.function.is_kernel {
            region = Region::Generic;
            let base = self.address_base(name)?;
            let window = self.context.window.base(Region::Local);
            let base = self.derive([base], move |[base]| (base & low_bits(32)) + window);
            return Ok(Address { region, base, offset: offset as u64, mask: low_bits(self.pointer_type().width) });
        }
        Ok(Address { region, base: self.address_base(name)?, offset: offset as u64, mask: low_bits(width) })
    }

    fn address_base(&mut self, name: Option<&str>) -> Result<Source> {
        name.map_or(Ok(self.constant(0)), |name| self.value_of(name))
    }

    fn region_of(&self, storage: Storage) -> Region {
        match storage {
            Storage::Parameter if !self.function.is_kernel => Region::Local,
            _ => storage.region(),
        }
    }

    /// The register and bit offset of each element, if the next operand is in a `.param` variable of a function or call.
    fn parameter_fields(&mut self, size: usize, count: usize) -> Result<Option<Vec<(Destination, u32)>>> {
        let Some(&Operand::Address(Some(name), offset)) = self.operands.first() else { return Ok(None) };
        let Some(named) = self.variable(name) else { return Ok(None) };
        if named.variable.storage != Storage::Parameter || self.context.addresses[named.index].is_some() {
            return Ok(None);
        }
        self.operand()?;
        let (total, available) = ((size * count) as u64, named.variable.size);
        let problem = match u64::try_from(offset) {
            Ok(offset) if offset + total > available => "out-of-bounds",
            Ok(offset) if !offset.is_multiple_of(size as u64) => "misaligned",
            Ok(_) => {
                let pieces = self.storage(named)?;
                let starts = (0..count).map(|index| offset as usize + index * size);
                return Ok(Some(starts.map(|start| (pieces[start / 8], start as u32 % 8 * 8)).collect()));
            }
            Err(_) => "out-of-bounds",
        };
        let place = format!("offset {offset} of '{name}' ({available} bytes of parameter memory)");
        Err(Problem::Unsupported(Fault::new(format!("{problem} {total}-byte access at {place}"))))
    }

    fn load(&mut self, region: Region) -> Result {
        let ((ty, length), operand) = (self.transfer_type()?, self.operand()?);
        let (elements, size) = (self.vector_destinations(operand, ty, length)?, ty.size().min(8));
        let Some(fields) = self.parameter_fields(size, elements.len())? else {
            let transfer = Transfer { address: self.address(region)?, size, elements };
            self.emit(Operation::Load { transfer, extends_sign: ty.is_signed() && ty.count == 1 });
            return Ok(());
        };
        let field = Type { width: 8 * size as u32, ..ty };
        for (to, (piece, shift)) in elements.into_iter().zip(fields) {
            self.compute(to, [Source::Register(piece.register)], Flow::Exact, move |[piece]| {
                field.extend(piece >> shift)
            });
        }
        Ok(())
    }

    fn store(&mut self, region: Region) -> Result {
        let (ty, length) = self.transfer_type()?;
        let size = ty.size().min(8);
        let fields = self.parameter_fields(size, length * ty.size() / size)?;
        let address = if fields.is_none() { Some(self.address(region)?) } else { None };
        let operand = self.operand()?;
        let elements = self.vector_sources(operand, ty, length)?;
        for (&value, (piece, shift)) in elements.iter().zip(fields.unwrap_or_default()) {
            let field = low_bits(8 * size as u32) << shift;
            let operands = [Source::Register(piece.register), value];
            self.compute(piece, operands, Flow::Exact, move |[piece, value]| piece & !field | value << shift & field);
        }
        if let Some(address) = address {
            self.emit(Operation::Store(Transfer { address, size, elements }));
        }
        Ok(())
    }

    fn atomic(&mut self, region: Region, returns_old: bool) -> Result<Operation> {
        let (ty, length) = self.transfer_type()?;
        let compares = self.flag("cas");
        let update = if compares || self.flag("exch") { None } else { Some(self.atomic_update(ty)?) };
        let old = returns_old
            .then(|| self.operand().and_then(|old| self.vector_destinations(old, ty, length)))
            .transpose()?;
        let address = self.address(region)?;
        let mut values = || self.operand().and_then(|operand| self.vector_sources(operand, ty, length));
        let (expected, operands) = (compares.then(&mut values).transpose()?, values()?);
        let elements = operands.into_iter().enumerate().map(|(index, operand)| AtomicElement {
            old: old.as_ref().map_or(SINK, |old| old[index]),
            operand,
            expected: expected.as_ref().map(|expected| expected[index]),
        });
        Ok(Operation::Atomic(Atomic {
            transfer: Transfer { address, size: ty.size().min(8), elements: elements.collect() },
            update,
        }))
    }

    fn atomic_update(&mut self, ty: Type) -> Result<AtomicUpdate> {
        type Update<T> = fn(T, u64, u64) -> u64;
        const INTEGER: &[(&str, Update<Type>)] = &[
            ("add", |_, old, value| old.wrapping_add(value)),
            ("and", |_, old, value| old & value),
            ("or", |_, old, value| old | value),
            ("xor", |_, old, value| old ^ value),
            ("min", |ty, old, value| ty.integer(old).min(ty.integer(value)) as u64),
            ("max", |ty, old, value| ty.integer(old).max(ty.integer(value)) as u64),
            ("inc", |_, old, limit| if old >= limit { 0 } else { old + 1 }),
            ("dec", |_, old, limit| if old == 0 || old > limit { limit } else { old - 1 }),
        ];
        const FLOAT: &[(&str, Update<Arithmetic>)] = &[
            ("add", Arithmetic::add),
            ("min", |mode, old, value| mode.result(minimum_number(mode.input(old), mode.input(value)))),
            ("max", |mode, old, value| mode.result(maximum_number(mode.input(old), mode.input(value)))),
        ];
        if ty.width > 64 {
            return Err(Problem::NotEmulated);
        }
        let Some(format) = ty.format() else {
            let update = self.required(INTEGER)?;
            return Ok(Box::new(move |old, value, _| update(ty, old, value)));
        };
        let (update, finish) = (self.required(FLOAT)?, self.finish(format));
        Ok(Box::new(move |old, value, is_global| {
            let flushes = is_global && format == Format::F32;
            let mode = Arithmetic { flushes_inputs: flushes, flushes_results: flushes, ..Arithmetic::ieee(format) };
            ty.each([old, value], |[old, value]| finish.apply(update(mode, old, value)))
        }))
    }

    fn async_copy(&mut self, region: Region) -> Result<Operation> {
        self.required(&[("async", ())])?;
        if self.flag("commit_group") {
            return Ok(Operation::CommitCopies);
        }
        if self.flag("wait_group") {
            return Ok(Operation::AwaitCopies(self.immediate()?));
        }
        if self.flag("wait_all") {
            self.emit(Operation::CommitCopies);
            return Ok(Operation::AwaitCopies(0));
        }
        if (region, self.region()) != (Region::Shared, Region::Global) {
            return Err(Problem::NotEmulated);
        }
        let (to, from, size) = (self.address(Region::Shared)?, self.address(Region::Global)?, self.immediate()?);
        if !matches!(size, 4 | 8 | 16) {
            return malformed("cp.async copies 4, 8 or 16 bytes");
        }
        let bytes_read = match self.operands.first().map(|operand| self.register_named(operand)) {
            None => self.constant(size),
            Some(Some(named)) if named.variable.ty == Type::PREDICATE => {
                let ignores_source = self.source(Type::PREDICATE)?;
                self.derive([ignores_source], move |[ignores]| if ignores & 1 == 1 { 0 } else { size })
            }
            Some(_) => self.source(Type::B32)?,
        };
        Ok(Operation::AsyncCopy(AsyncCopy { to, from, size, bytes_read }))
    }
}
