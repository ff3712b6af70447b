//! Checks and completes the definitions at the top level of a module.

use cranelift_entity::SecondaryMap;
use madcap_ir::*;

use crate::constant::Constant;
use crate::{MAX_NESTING, Result};

pub fn check_function(data: &SymbolData) -> Result<()> {
    let SymbolKind::Function(Prototype { signature, has_body, .. }) = &data.kind else { return Ok(()) };
    if signature.convention == Convention::Kernel && (signature.result.ty != Type::VOID || signature.variadic) {
        return Err(Fault::new(data.offset, "a kernel must return void and take a fixed number of parameters"));
    }
    if *has_body && data.name.starts_with(b"llvm.") {
        return Err(Fault::new(data.offset, "an intrinsic cannot be defined"));
    }
    check_objects(&signature.result, &signature.params, data.offset)
}

pub fn check_objects(result: &Param, params: &[Param], offset: u32) -> Result<()> {
    let is_misplaced = |param: &Param| param.pointee.is_some() && !param.ty.is_address();
    if result.pointee.is_some() || params.iter().any(is_misplaced) {
        return Err(Fault::new(offset, "only a pointer parameter can be 'byval' or 'byref'"));
    }
    Ok(())
}

/// Gives a variable its alignment and contents, and takes those from the bytes that the module may still hold.
pub fn complete_variable(
    module: &mut Module,
    symbol: Symbol,
    align: Option<Align>,
    contents: Option<&Constant>,
    budget: &mut u64,
) -> Result<()> {
    if let Some(constant) = contents.filter(|constant| !module.types.is_sized(constant.ty)) {
        return Err(Fault::new(
            constant.offset,
            format!("this variable's type has no size, or nests deeper than the limit of {}", Types::MAX_DEPTH),
        ));
    }
    let initializer = contents.map(|constant| constant.to_initializer(module, *budget)).transpose()?;
    *budget -= initializer.as_ref().map_or(0, |initializer| initializer.bytes.len() as u64);
    if let SymbolKind::Variable(variable) = &mut module.symbols[symbol].kind {
        variable.align = align.unwrap_or(Align::of(module.types.align(variable.ty)));
        variable.initializer = initializer;
    }
    Ok(())
}

/// Gives an alias its target, which may be another alias until [`flatten_alias`].
pub fn point_alias(module: &mut Module, alias: Symbol, constant: &Constant) -> Result<Symbol> {
    let address = constant.address(module)?;
    let target = address.symbol.ok_or_else(|| Fault::new(constant.offset, "an alias must name a symbol"))?;
    module.symbols[alias].kind = SymbolKind::Alias(target, address.addend);
    Ok(target)
}

/// Leaves any other symbol as it is.
pub fn flatten_alias(module: &mut Module, alias: Symbol) -> Result<()> {
    let (mut target, mut offset, mut steps) = (alias, 0i64, 0);
    while let SymbolKind::Alias(next, addend) = module.symbols[target].kind {
        (target, offset, steps) = (next, offset.wrapping_add(addend), steps + 1);
        if steps > MAX_NESTING {
            return Err(Fault::new(
                module.symbols[alias].offset,
                format!("this alias leads round in a circle, or through more than the limit of {MAX_NESTING} others"),
            ));
        }
    }
    if steps > 0 {
        module.symbols[alias].kind = SymbolKind::Alias(target, offset);
    }
    Ok(())
}

/// Numbers the symbols in an order that neither the encoding nor a rearranged listing changes, since code depends on
/// it. Gives the new number of each.
pub fn put_in_order(module: &mut Module) -> SecondaryMap<Symbol, Symbol> {
    let mut symbols: Vec<_> = std::mem::take(&mut module.symbols).into_iter().collect();
    symbols.sort_by_key(|(_, data)| match &data.kind {
        SymbolKind::Variable(_) => (0, data.offset),
        SymbolKind::Alias(..) => (1, data.offset),
        SymbolKind::Function(prototype) => (if prototype.has_body { 2 } else { 3 }, data.offset),
    });
    let mut renumbered = SecondaryMap::with_default(Symbol::from_u32(0));
    symbols.into_iter().for_each(|(old, data)| renumbered[old] = module.symbols.push(data));
    let renumber = |symbol: &mut Symbol| *symbol = renumbered[*symbol];
    for data in module.symbols.values_mut() {
        match &mut data.kind {
            SymbolKind::Alias(target, _) => renumber(target),
            SymbolKind::Variable(Variable { initializer: Some(contents), .. }) => {
                contents.relocations.iter_mut().for_each(|relocation| renumber(&mut relocation.symbol));
            }
            _ => {}
        }
    }
    renumbered
}
