//! Writes a module as a listing.

mod data;
mod function;
mod kernel;
mod metadata;
mod totals;

use std::fmt::Write;

use cranelift_entity::SecondaryMap;
use madcap_amd_asm::metadata::Metadata;
use madcap_amd_asm::object::Os;
use madcap_amd_asm::{quoted, symbol_text};
use madcap_amd_isa::{Generation, Operand};
use madcap_ir::{Fault, Linkage, Symbol, Visibility};

pub use self::kernel::Resources;
use crate::Program;
use crate::code::Code;

macro_rules! put_line {
    ($out:expr, $($format:tt)*) => {{
        let _ = writeln!($out, $($format)*);
    }};
}
use put_line;

/// The hidden arguments are where version 5 and later have them.
pub fn code_object_version(module: &madcap_ir::Module) -> i64 {
    module.flag("amdhsa_code_object_version").map_or(6, |flag| flag / 100).clamp(5, 6)
}

pub struct Listing<'p> {
    program: &'p Program<'p>,
    os: Os,
    text: String,
    /// For an object, the data and the instructions that name no symbol are encoded at once, and how many bytes of them the text has placed.
    encoded: Option<Vec<u8>>,
    placed: usize,
    /// The functions that have been written, without their instructions.
    functions: SecondaryMap<Symbol, Option<Code>>,
}

pub struct Finished {
    pub text: String,
    /// What the assembler must be given with the text.
    pub encoded: Vec<u8>,
    pub metadata: Option<Metadata>,
    pub kernels: Vec<Resources>,
}

impl<'p> Listing<'p> {
    pub fn new(program: &'p Program<'p>, os: Os, is_for_object: bool) -> Self {
        let mut listing = Self {
            program,
            os,
            text: String::new(),
            encoded: is_for_object.then(Vec::new),
            placed: 0,
            functions: SecondaryMap::new(),
        };
        if os == Os::Hsa {
            let version = code_object_version(program.module);
            put_line!(
                listing.text,
                "\t.amdgcn_target \"amdgcn-amd-amdhsa--{}\"\n\t.amdhsa_code_object_version {version}",
                program.target
            );
        }
        for (file, number) in program.module.files.iter().zip(1..) {
            put_line!(listing.text, "\t.file {number} {} {}", quoted(&file.directory), quoted(&file.name));
        }
        put_line!(listing.text, "\t.text\n{}", String::from_utf8_lossy(&program.module.assembly));
        listing
    }

    /// A number would be taken for a local label.
    fn object_name(&self, symbol: Symbol) -> Vec<u8> {
        let name = &self.program.module.symbols[symbol].name;
        [if name.iter().all(u8::is_ascii_digit) { &b"__unnamed_"[..] } else { b"" }, name].concat()
    }

    /// As the listing spells it, where it must not be taken for a register.
    fn name(&self, symbol: Symbol) -> String {
        let name = self.object_name(symbol);
        let file = &name[..name.iter().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |last| last + 1)];
        let is_register =
            matches!(file, b"v" | b"s" | b"a" | b"acc" | b"ttmp" | b"off") || Operand::named(&name).is_some();
        if is_register { quoted(&name) } else { symbol_text(&name) }
    }

    /// Writes a symbol's binding and visibility, and gives its name.
    fn declare(&mut self, symbol: Symbol) -> String {
        let (data, name) = (&self.program.module.symbols[symbol], self.name(symbol));
        match data.linkage {
            Linkage::Internal => {}
            Linkage::External | Linkage::Appending | Linkage::AvailableExternally => {
                put_line!(self.text, "\t.globl {name}")
            }
            _ => put_line!(self.text, "\t.weak {name}"),
        }
        match data.visibility {
            Visibility::Default => {}
            Visibility::Hidden => put_line!(self.text, "\t.hidden {name}"),
            Visibility::Protected => put_line!(self.text, "\t.protected {name}"),
        }
        name
    }

    pub fn finish(mut self) -> Result<Finished, Fault> {
        // The instruction cache reads ahead, and must find something there.
        const NOP: u32 = 0xbf80_0000;
        const CODE_END: u32 = 0xbf9f_0000;
        match self.program.target.generation {
            Generation::Gfx90a | Generation::Gfx94 => put_line!(self.text, "\t.p2align 6\n\t.fill 256, 4, {NOP:#x}"),
            generation if generation >= Generation::Gfx10 => {
                put_line!(self.text, "\t.p2alignl 7, {CODE_END:#x}\n\t.fill 96, 4, {CODE_END:#x}")
            }
            _ => {}
        }
        let (resources, metadata): (_, Vec<_>) = self.describe_kernels().into_iter().unzip();
        self.write_data()?;
        let mut metadata = (self.os == Os::Hsa).then(|| {
            let target = Metadata::Text(format!("amdgcn-amd-amdhsa--{}", self.program.target));
            let version = Metadata::List(vec![1.into(), 2.into()]);
            Metadata::map([
                ("amdhsa.kernels", Metadata::List(metadata)),
                ("amdhsa.target", target),
                ("amdhsa.version", version),
            ])
        });
        metadata.take_if(|_| self.encoded.is_none()).inspect(|metadata| metadata.print(&mut self.text));
        Ok(Finished { text: self.text, encoded: self.encoded.unwrap_or_default(), metadata, kernels: resources })
    }
}
