//! Puts a module's variables and a kernel's arguments into memory.

use madcap_ir::{Diagnostic, Source};

use super::syntax::{Found, Function, Initial, MODULE_SCOPE, Meaning, Module, Storage, Variable};
use super::types::Class;
use crate::address_map::{AddressMap, Region, function_address};
use crate::launch::{Launch, Parameter, Run};
use crate::memory::{Access, Action, JUNK};

/// The parameters of a kernel.
pub fn parameters(module: &Module<'_>, kernel: &Function<'_>) -> Vec<Parameter> {
    let describe = |variable: &Variable<'_>| Parameter {
        size: variable.size as usize,
        is_float: (!variable.is_array && variable.ty.class != Class::Bits).then_some(variable.ty.format().is_some()),
    };
    kernel.parameters.iter().map(|&index| describe(&module.variables[index])).collect()
}

pub fn check_shape(kernel: &Function<'_>, launch: &Launch) -> Result<(), Diagnostic> {
    let refuse = |reason: String| Err(Diagnostic::error(format!("kernel '{}' {reason}", kernel.name)));
    let most = kernel.largest_block.map(|shape| shape.into_iter().fold(1, u64::saturating_mul));
    match (kernel.required_block, most) {
        (Some(shape @ [x, y, z]), _) if shape != launch.block.map(u64::from) => {
            refuse(format!("needs a block of {x},{y},{z}"))
        }
        (_, Some(most)) if launch.threads_in_block() as u64 > most => {
            refuse(format!("takes at most {most} threads in a block"))
        }
        _ => Ok(()),
    }
}

/// Gives the address of every variable that lasts for the whole launch.
pub fn load(
    source: Source<'_>,
    module: &Module<'_>,
    kernel: &Function<'_>,
    run: &Run,
    buffers: &[u64],
    memory: &mut AddressMap,
) -> Result<Vec<Option<u64>>, Diagnostic> {
    let mut addresses = vec![None; module.variables.len()];
    let arguments = run.bind(kernel.name, &parameters(module, kernel), buffers, module.pointer_size)?;
    for (&index, bytes) in kernel.parameters.iter().zip(arguments) {
        let (space, variable) = (memory.space(Region::Parameter, 0), &module.variables[index]);
        addresses[index] = Some(space.insert(variable.name.into(), bytes, variable.alignment.max(16))?);
    }
    let dynamic = memory.allocate_dynamic_shared(&run.launch)?;
    for (variable, address) in module.variables.iter().zip(&mut addresses) {
        let fill = match (variable.storage, variable.is_extern) {
            (Storage::Shared, true) => {
                *address = Some(dynamic);
                continue;
            }
            (Storage::Shared, false) => JUNK,
            (Storage::Global | Storage::Constant, false) => 0,
            _ => continue,
        };
        let space = memory.space(variable.storage.region(), 0);
        let allocated = space.allocate(variable.name.into(), variable.size, variable.alignment, fill);
        *address = Some(allocated.map_err(|fault| Diagnostic::from(fault).at(source.locate(variable.offset)))?);
    }
    for (variable, address) in module.variables.iter().zip(&addresses) {
        let Some(address) = *address else { continue };
        initialise(module, variable, address, &addresses, memory)
            .map_err(|error| error.at(source.locate(variable.offset)))?;
        if matches!(variable.storage, Storage::Constant | Storage::Parameter) {
            memory.space(variable.storage.region(), 0).protect(address);
        }
    }
    Ok(addresses)
}

fn initialise(
    module: &Module<'_>,
    variable: &Variable<'_>,
    address: u64,
    addresses: &[Option<u64>],
    memory: &mut AddressMap,
) -> Result<(), Diagnostic> {
    let (window, size) = (memory.window, variable.ty.size());
    for (index, initial) in &variable.initial {
        let value = match *initial {
            Initial::Literal(literal) => literal.bits(variable.ty),
            Initial::Address { name, offset, is_generic, mask } => {
                let target = match module.look_up(MODULE_SCOPE, name) {
                    Some(Found::Named(&Meaning::Function(function))) => Some(function_address(function)),
                    Some(Found::Named(&Meaning::Variable(target))) => {
                        let base = if is_generic { window.base(module.variables[target].storage.region()) } else { 0 };
                        addresses[target].map(|address| base + address)
                    }
                    _ => None,
                };
                let target = target.ok_or_else(|| Diagnostic::error(format!("'{name}' is not defined")))?;
                (target.wrapping_add_signed(offset) & mask) >> mask.trailing_zeros()
            }
        };
        let access = Access { action: Action::Store, size: size as u64, alignment: 1 };
        let element = address.saturating_add(index.saturating_mul(size as u64));
        memory.locate(variable.storage.region(), 0, element, access)?.0.write(0, size.min(8), value.into());
    }
    Ok(())
}
