//! Puts a module's variables and a kernel's arguments into memory.

use madcap_ir::{Diagnostic, Function, Source, Symbol, SymbolKind, Variable};
use rustc_hash::FxHashMap;

use super::access::read_field;
use super::plan::Plan;
use super::thread::{Frame, Status, Thread};
use super::{Dispatch, Machine, Vendor};
use crate::address_map::{Region, function_address};
use crate::amd_dispatch;
use crate::fault::Fault;
use crate::launch::{Parameter, Run};
use crate::memory::{Access, Action, JUNK};

/// A kernel's argument in global memory, where it may be read in place or copied from.
pub struct PlacedArgument {
    address: u64,
    size: u64,
}

impl<'a> Machine<'a> {
    fn read_only(&mut self, name: &str, bytes: Vec<u8>, alignment: u64) -> Result<u64, Fault> {
        let address = self.memory.global.insert(name.into(), bytes, alignment)?;
        self.memory.global.protect(address);
        Ok(address)
    }

    /// Gives the address of every symbol that has one, in its own address space.
    pub fn load_symbols(&mut self, source: Source<'_>) -> Result<FxHashMap<Symbol, u64>, Diagnostic> {
        let (module, mut addresses) = (self.module, FxHashMap::default());
        let at_symbol = |symbol: Symbol| {
            move |fault| Diagnostic::from(fault).at(source.locate(module.symbols[symbol].offset as usize))
        };
        let dynamic = self.memory.allocate_dynamic_shared(self.launch)?;
        for (symbol, data) in module.symbols.iter() {
            let address = match (&data.kind, self.region(data.space)) {
                (SymbolKind::Function(_), _) => {
                    self.callees.push((symbol, None));
                    function_address(self.callees.len() - 1)
                }
                (SymbolKind::Variable(variable), Ok(region)) if region != Region::Local => {
                    let (size, is_shared) = (module.types.size(variable.ty), region == Region::Shared);
                    let (name, fill) = (data.display_name().into(), if is_shared { JUNK } else { 0 });
                    match variable.initializer {
                        None if is_shared && size == 0 => dynamic,
                        None if !is_shared => continue,
                        _ => self
                            .memory
                            .space(region, 0)
                            .allocate(name, size, variable.align.bytes(), fill)
                            .map_err(at_symbol(symbol))?,
                    }
                }
                _ => continue,
            };
            addresses.insert(symbol, address);
        }
        for (symbol, data) in module.symbols.iter() {
            if let SymbolKind::Alias(target, offset) = data.kind {
                let address = addresses.get(&target).map(|address| address.wrapping_add_signed(offset));
                addresses.extend(address.map(|address| (symbol, address)));
            }
        }
        for (symbol, data) in module.symbols.iter() {
            if let (SymbolKind::Variable(variable), Some(&address)) = (&data.kind, addresses.get(&symbol)) {
                self.initialise(variable, data.space, address, &addresses).map_err(at_symbol(symbol))?;
            }
        }
        if self.target.vendor == Vendor::Amd {
            self.dispatch = Dispatch {
                hidden_arguments: self.read_only(
                    "the hidden arguments",
                    amd_dispatch::hidden_arguments(self.launch),
                    16,
                )?,
                packet: self.read_only("the dispatch packet", amd_dispatch::packet(self.launch), 64)?,
            };
        }
        Ok(addresses)
    }

    fn initialise(
        &mut self,
        variable: &Variable,
        space: u32,
        address: u64,
        addresses: &FxHashMap<Symbol, u64>,
    ) -> Result<(), Fault> {
        let region = self.region(space)?;
        let Some(initializer) = variable.initializer.as_ref().filter(|_| region != Region::Shared) else {
            return Ok(());
        };
        let mut pieces: Vec<_> =
            (0..).zip(&initializer.bytes).map(|(offset, &byte)| (offset, 1, byte.into())).collect();
        for relocation in &initializer.relocations {
            let target = addresses.get(&relocation.symbol).copied().unwrap_or(0);
            let target = self.cast_address(target, [self.module.symbols[relocation.symbol].space, relocation.space])?;
            pieces.push((relocation.offset, relocation.size.min(8), target.wrapping_add_signed(relocation.addend)));
        }
        for (offset, size, bits) in pieces {
            let access = Access { action: Action::Store, size: size.into(), alignment: 1 };
            self.memory.locate(region, 0, address + offset, access)?.0.write(0, size as usize, bits.into());
        }
        if variable.constant || region == Region::Constant {
            self.memory.space(region, 0).protect(address);
        }
        Ok(())
    }

    pub fn load_arguments(
        &mut self,
        kernel: &Function,
        run: &Run,
        buffers: &[u64],
    ) -> Result<Vec<PlacedArgument>, Diagnostic> {
        let (types, params) = (&self.module.types, self.params(kernel));
        let describe = |param: &madcap_ir::Param| match param.pointee {
            Some(object) => Parameter { size: types.size(object) as usize, is_float: None },
            None => {
                let is_scalar = !param.ty.is_vector() && !param.ty.is_compound();
                Parameter { size: types.size(param.ty) as usize, is_float: is_scalar.then_some(param.ty.is_float()) }
            }
        };
        let name = self.module.symbols[kernel.symbol].display_name();
        let arguments =
            run.bind(&name, &params.iter().map(describe).collect::<Vec<_>>(), buffers, self.memory.pointer_size)?;
        let place = |(index, bytes): (usize, Vec<u8>)| {
            let size = bytes.len() as u64;
            Ok(PlacedArgument { address: self.read_only(&format!("argument {}", index + 1), bytes, 256)?, size })
        };
        arguments.into_iter().enumerate().map(place).collect()
    }

    fn params(&self, function: &Function) -> &'a [madcap_ir::Param] {
        self.module.prototype(function.symbol).map_or(&[], |prototype| &prototype.signature.params)
    }

    pub fn start_thread(
        &mut self,
        kernel: &'a Plan<'a>,
        arguments: &[PlacedArgument],
        number: usize,
    ) -> Result<Thread<'a>, Fault> {
        let mut frame = Frame::new(self, kernel, number, 0)?;
        for ((param, &value), argument) in
            self.params(kernel.function).iter().zip(&kernel.function.params).zip(arguments)
        {
            if param.pointee.is_some() {
                frame.set(value, [argument.address.into()]);
                self.copy_if_by_value(&mut frame, number, param, value)?;
            } else {
                let access = Access { action: Action::Load, size: argument.size, alignment: 1 };
                let place = self.memory.global.locate(argument.address, access)?;
                frame.set(value, kernel.slot(value).fields.iter().map(|&field| read_field(&place, field)));
            }
        }
        Ok(Thread { number, frame, callers: Vec::new(), status: Status::Ready })
    }
}
