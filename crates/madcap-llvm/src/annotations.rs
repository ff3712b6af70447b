//! `nvvm.annotations`, which older front ends use for what are now attributes and calling conventions.

use madcap_ir::{Align, Attributes, Convention, ParamTraits, SymbolData, SymbolKind};

/// Records one `key`, `value` pair. A list of values is given one at a time.
pub fn annotate(symbol: &mut SymbolData, key: &str, value: u64) {
    let prototype = match &mut symbol.kind {
        SymbolKind::Function(prototype) => prototype,
        SymbolKind::Variable(variable) if value != 0 => return variable.attributes.set(key, ""),
        _ => return,
    };
    let (signature, attributes) = (&mut prototype.signature, &mut prototype.attributes);
    // Parameters count from one, and zero is the result.
    let param_index = |number: u64| (number as usize).wrapping_sub(1);
    match key {
        "kernel" if value != 0 => signature.convention = Convention::Kernel,
        "minctasm" | "maxnreg" | "maxclusterrank" => attributes.set(&format!("nvvm.{key}"), &value.to_string()),
        "cluster_max_blocks" => attributes.set("nvvm.maxclusterrank", &value.to_string()),
        "grid_constant" => {
            if let Some(param) = signature.params.get_mut(param_index(value)) {
                param.traits |= ParamTraits::GRID_CONSTANT;
            }
        }
        "align" => {
            let param = match value >> 16 {
                0 => Some(&mut signature.result),
                number => signature.params.get_mut(param_index(number)),
            };
            if let Some(param) = param.filter(|_| value & 0xFFFF != 0) {
                param.slot_align = Some(Align::of(value & 0xFFFF));
            }
        }
        _ => {
            for (axis, letter) in ['x', 'y', 'z'].into_iter().enumerate() {
                if let Some(name @ ("maxntid" | "reqntid" | "cluster_dim_")) = key.strip_suffix(letter) {
                    set_extent(attributes, &format!("nvvm.{}", name.trim_end_matches('_')), axis, value);
                }
            }
        }
    }
}

/// Sets one of up to three comma-separated numbers. Those not yet given are 1.
fn set_extent(attributes: &mut Attributes, key: &str, axis: usize, value: u64) {
    let mut extents: Vec<_> = attributes.get(key).unwrap_or("1").split(',').map(str::to_owned).collect();
    extents.resize(extents.len().max(axis + 1), "1".into());
    extents[axis] = value.to_string();
    attributes.set(key, &extents.join(","));
}
