//! Variables and their initialisers.

use super::heading::linkage_directive;
use super::text::Print;
use super::*;
use crate::program::space_of;
use crate::{Program, space};

#[derive(Clone, Copy, PartialEq)]
pub enum Mention {
    Only,
    /// An `.extern` declaration, which only a definition that is not internal can follow.
    Forward,
    Second,
}

/// Prints a declaration or a definition. Gives the version that it needs.
pub fn print_variable(
    out: &mut Vec<u8>,
    program: &Program<'_>,
    symbol: Symbol,
    mention: Mention,
) -> Result<Version, Fault> {
    let (module, name) = (program.module, &*program.names[symbol]);
    let Some(variable) = module.variable(symbol) else { return Ok(Version(0)) };
    let (data, space) = (&module.symbols[symbol], space_of(module, symbol));
    let unsupported = |construct: &str| {
        Fault::new(
            data.offset,
            format!("{construct} is not supported on {}, for '{}'", program.target.gpu, data.display_name()),
        )
    };
    if !matches!(space, space::GLOBAL | space::SHARED | space::CONSTANT) {
        return Err(unsupported(&format!("a variable in address space {space}")));
    }
    let initializer = variable.initializer.as_ref().filter(|_| program.is_defined(symbol));
    let contents =
        initializer.filter(|contents| !contents.relocations.is_empty() || contents.bytes.iter().any(|&byte| byte != 0));
    if space == space::SHARED && contents.is_some() {
        return Err(unsupported("an initial value in shared memory"));
    }
    if let Some(kind) = reference_kind(variable) {
        if contents.is_some() {
            return Err(unsupported("an initial value for a texture, surface or sampler"));
        }
        put!(*out; linkage_directive(data.linkage, initializer.is_some()), ".global ", kind, " ", name, ";\n");
        return Ok(Version(0));
    }
    let is_managed = variable.attributes.get("managed").is_some();
    let is_common = data.linkage == Linkage::Common && space == space::GLOBAL && program.least_version.0 >= 50;
    let linkage = match (mention, data.linkage) {
        (Mention::Second, Linkage::Internal) => ".visible ",
        _ if is_common => ".common ",
        _ => linkage_directive(data.linkage, initializer.is_some() && mention != Mention::Forward),
    };
    put!(*out; linkage, space::suffix(space), is_managed.then_some(" .attribute(.managed)"));
    let mut version = Version(if is_managed { 40 } else { 0 });

    let size = module.types.size(variable.ty);
    let relocations = contents.map_or(&[][..], |contents| &contents.relocations);
    // Addresses are simplest as whole elements. Where they are not aligned, each byte is masked out of its address.
    let word = module.types.size(Type::pointer(space::FLAT));
    let fills_a_word =
        |relocation: &Relocation| relocation.offset.is_multiple_of(word) && u64::from(relocation.size) == word;
    let by_words = !relocations.is_empty() && relocations.iter().all(fills_a_word);
    let unit = if by_words { word } else { 1 };
    let count = if size == 0 && initializer.is_none() { None } else { Some(size.div_ceil(unit).max(1)) };
    let letter = if relocations.is_empty() { " .b" } else { " .u" };
    put!(*out; " .align ", variable.align.bytes().max(unit), letter, 8 * unit, " ", name, "[", count, "]");
    if let Some(contents) = contents.filter(|_| mention != Mention::Forward) {
        if !by_words && !relocations.is_empty() {
            version = version.max(Version(71));
        }
        put!(*out; " = {");
        elements(out, program, contents, unit).map_err(unsupported)?;
        put!(*out; "}");
    }
    put!(*out; ";\n");
    Ok(version)
}

/// The type of a variable that stands for a texture, a surface or a sampler.
fn reference_kind(variable: &Variable) -> Option<&'static str> {
    let kinds = [("texture", ".texref"), ("surface", ".surfref"), ("sampler", ".samplerref")];
    kinds.into_iter().find_map(|(key, kind)| variable.attributes.get(key).map(|_| kind))
}

fn elements(out: &mut Vec<u8>, program: &Program<'_>, contents: &Initializer, unit: u64) -> Result<(), &'static str> {
    let mut relocations = contents.relocations.iter().peekable();
    for (bytes, offset) in contents.bytes.chunks(unit as usize).zip((0..).step_by(unit as usize)) {
        put!(*out; (offset > 0).then_some(", "));
        relocations.next_if(|relocation| relocation.offset + u64::from(relocation.size) <= offset);
        match relocations.peek().filter(|relocation| relocation.offset <= offset) {
            None => put!(*out; bytes.iter().rev().fold(0u64, |word, &byte| word << 8 | u64::from(byte))),
            Some(relocation) if unit > 1 => put!(*out; address(program, relocation)?),
            Some(relocation) => {
                let zeros = "00".repeat((offset - relocation.offset) as usize);
                put!(*out; "0xFF", &*zeros, "(", address(program, relocation)?, ")");
            }
        }
    }
    Ok(())
}

fn address(program: &Program<'_>, relocation: &Relocation) -> Result<impl Print, &'static str> {
    let (symbol, offset) = program.module.resolve(relocation.symbol);
    let (home, offset) = (space_of(program.module, symbol), offset.wrapping_add(relocation.addend));
    if home == space::SHARED {
        return Err("an initialiser that holds the address of shared memory");
    }
    let is_generic = relocation.space == space::FLAT && home != space::FLAT;
    let name = (is_generic.then_some("generic("), (&*program.names[symbol], is_generic.then_some(")")));
    Ok((name, (offset != 0).then_some(("+", offset))))
}
