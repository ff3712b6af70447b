//! The heading of a function: linkage, name, parameters and launch bounds.

use super::arithmetic::type_suffix;
use super::text::Print;
use super::*;
use crate::abi::Slot;
use crate::{Program, space};

/// Larger parameter lists need PTX 8.1 and sm_70.
const CLASSIC_PARAMETER_BYTES: u64 = 4352;

/// `.param .b32 name`
pub struct Declaration<N> {
    slot: Slot,
    /// The type of a scalar.
    suffix: &'static str,
    /// The space and alignment of what a kernel's pointer points at.
    pointee: Option<(&'static str, Align)>,
    name: N,
}

impl<N> Declaration<N> {
    /// For a device function.
    pub fn new(types: &Types, param: &Param, name: N) -> Self {
        let slot = Slot::of(types, param, false);
        let suffix = if let Slot::Scalar(ty) = slot { type_suffix(types, ty, 'b') } else { "" };
        Self { slot, suffix, pointee: None, name }
    }

    fn for_kernel(types: &Types, param: &Param, name: N) -> Self {
        let slot = Slot::of(types, param, true);
        let Slot::Scalar(ty) = slot else { return Self { slot, suffix: "", pointee: None, name } };
        let space = space::suffix(ty.space()).filter(|_| ty.is_pointer() && ty.space() <= space::LOCAL);
        let pointee = space.map(|space| (space, param.align.unwrap_or_default()));
        Self { slot, suffix: type_suffix(types, ty, 'u'), pointee, name }
    }
}

impl<N: Print> Print for Declaration<N> {
    fn print(self, out: &mut Vec<u8>) {
        let pointee = self.pointee.map(|(space, align)| {
            (" .ptr", ((!space.is_empty()).then_some((" ", space)), (" .align ", align.bytes())))
        });
        match self.slot {
            Slot::Scalar(_) => put!(*out; ".param ", self.suffix, pointee, " ", self.name),
            Slot::Bytes { size, align } => put!(*out; ".param .align ", align, " .b8 ", self.name, "[", size, "]"),
        }
    }
}

/// Parameters in parentheses, each on a line of its own.
pub struct ParamList<I>(pub I);

impl<I: Iterator<Item: Print>> Print for ParamList<I> {
    fn print(self, out: &mut Vec<u8>) {
        let mut separator = "(\n\t";
        for param in self.0 {
            put!(*out; std::mem::replace(&mut separator, ",\n\t"), param);
        }
        put!(*out; if separator == "(\n\t" { "()" } else { "\n)" });
    }
}

pub fn linkage_directive(linkage: Linkage, is_defined: bool) -> &'static str {
    match linkage {
        _ if !is_defined => ".extern ",
        Linkage::External => ".visible ",
        Linkage::Internal => "",
        _ => ".weak ",
    }
}

/// Up to three comma-separated numbers.
pub fn extents(text: &str) -> Option<Vec<u64>> {
    let numbers = text.split(',').map(|number| number.trim().parse::<u32>().ok().map(u64::from));
    numbers.collect::<Option<Vec<_>>>().filter(|numbers| numbers.len() <= 3)
}

/// Prints all that comes before a function's body or the semicolon of its declaration. Gives the version it needs.
pub fn print_heading(
    out: &mut Vec<u8>,
    program: &Program<'_>,
    symbol: Symbol,
    has_body: bool,
) -> Result<Version, Fault> {
    let (data, types, name) = (&program.module.symbols[symbol], &program.module.types, &*program.names[symbol]);
    let Some(Prototype { signature, attributes, .. }) = program.module.prototype(symbol) else { return Ok(Version(0)) };
    let params = signature.params.iter().zip(0..).map(|(param, index)| (param, Operand::Param(name, index)));
    put!(*out; linkage_directive(data.linkage, program.is_defined(symbol)));
    if signature.convention != Convention::Kernel {
        let has_result = signature.result.ty != Type::VOID;
        let result = has_result.then(|| ("(", (Declaration::new(types, &signature.result, "func_retval0"), ") ")));
        put!(*out; ".func ", result, name, ParamList(params.map(|(param, name)| Declaration::new(types, param, name))));
        let can_say_so = program.least_version.0 >= 64 && program.target.gpu.sm >= 30 && !has_result;
        put!(*out; (attributes.traits.contains(FunctionTraits::NO_RETURN) && can_say_so).then_some("\n.noreturn"));
        return Ok(Version(0));
    }
    put!(*out; ".entry ", name, ParamList(params.map(|(param, name)| Declaration::for_kernel(types, param, name))));
    let mut version = Version(0);
    if has_body {
        version = launch_bounds(out, attributes, program.target.gpu.sm)
            .map_err(|message| Fault::new(data.offset, message))?;
    }
    let slots = signature.params.iter().map(|param| Slot::of(types, param, true));
    let size =
        slots.fold(0u64, |end, slot| end.next_multiple_of(slot.align(types).bytes()).saturating_add(slot.size(types)));
    Ok(if size > CLASSIC_PARAMETER_BYTES { version.max(Version(81)) } else { version })
}

fn launch_bounds(out: &mut Vec<u8>, attributes: &Attributes, sm: u16) -> Result<Version, String> {
    const DIRECTIVES: [(&str, &str, u16); 6] = [
        ("nvvm.reqntid", ".reqntid", 20),
        ("nvvm.maxntid", ".maxntid", 20),
        ("nvvm.minctasm", ".minnctapersm", 20),
        ("nvvm.maxnreg", ".maxnreg", 20),
        ("nvvm.cluster_dim", ".reqnctapercluster", 90),
        ("nvvm.maxclusterrank", ".maxclusterrank", 90),
    ];
    // PTX takes only one of each pair, and the exact one says more.
    let is_overruled = |key| match key {
        "nvvm.maxntid" => attributes.get("nvvm.reqntid").is_some(),
        "nvvm.maxclusterrank" => attributes.get("nvvm.cluster_dim").is_some_and(|dims| !dims.starts_with('0')),
        _ => false,
    };
    for (key, directive, _) in DIRECTIVES.into_iter().filter(|&(key, _, since)| sm >= since && !is_overruled(key)) {
        let Some(text) = attributes.get(key) else { continue };
        let numbers = extents(text).ok_or_else(|| format!("'{text}' is not a valid value for '{key}'"))?;
        put!(*out; (key == "nvvm.cluster_dim").then_some("\n.explicitcluster"));
        put!(*out; (numbers[0] != 0).then_some(("\n", (directive, (" ", List(numbers))))));
    }
    let blocks_are_clusters = sm >= 90 && attributes.get("nvvm.blocksareclusters").is_some();
    put!(*out; blocks_are_clusters.then_some("\n.blocksareclusters"));
    Ok(Version(if blocks_are_clusters { 90 } else { 0 }))
}
