//! Attributes of parameters, functions and calls, and calling conventions. Most say nothing that a back end needs.

use super::*;
use crate::attributes::{function_traits, numbered_convention, param_traits};

/// What follows a function's or a call's parameters.
#[derive(Default)]
pub struct AttributeList {
    pub attributes: Attributes,
    pub groups: smallvec::SmallVec<[u64; 2]>,
}

impl<'a> Parser<'a> {
    pub(super) fn alignment(&mut self) -> Result<Align> {
        let offset = self.offset();
        let bytes = if self.at(b'(') { self.parenthesized(Self::unsigned)? } else { self.unsigned()? };
        if !bytes.is_power_of_two() || bytes > Align::MAX.bytes() {
            return Err(Fault::new(offset, "an alignment must be a power of two, up to 2^32"));
        }
        Ok(Align::of(bytes))
    }

    /// Reads the attributes of a parameter, argument or result into `param`.
    #[inline]
    pub(super) fn param_attributes(&mut self, param: &mut Param) -> Result<()> {
        while matches!(self.kind(), Tok::Word | Tok::String) && self.param_attribute(param)? {}
        Ok(())
    }

    fn param_attribute(&mut self, param: &mut Param) -> Result<bool> {
        let word = self.word();
        param.traits |= match word {
            b"" => {
                param.traits |= param_traits(self.string_attribute()?.0.text).unwrap_or_default();
                return Ok(true);
            }
            _ if let Some(traits) = param_traits(word) => traits,
            b"align"
            | b"alignstack"
            | b"noundef"
            | b"nonnull"
            | b"nocapture"
            | b"captures"
            | b"writeonly"
            | b"range"
            | b"dereferenceable"
            | b"dereferenceable_or_null"
            | b"immarg"
            | b"returned"
            | b"nofree"
            | b"nofpclass"
            | b"sret"
            | b"elementtype"
            | b"initializes"
            | b"writable"
            | b"dead_on_unwind"
            | b"dead_on_return"
            | b"noext"
            | b"nest"
            | b"allocalign"
            | b"allocptr"
            | b"inalloca"
            | b"preallocated"
            | b"swiftself"
            | b"swiftasync"
            | b"swifterror"
            | b"nofreeobj" => ParamTraits::empty(),
            _ => return Ok(false),
        };
        self.lexer.advance();
        match word {
            b"align" => param.align = Some(self.alignment()?),
            b"alignstack" => param.slot_align = Some(self.alignment()?),
            b"byval" | b"byref" => {
                // Until LLVM 9, the pointer's own type said it.
                let stated = self.at(b'(').then(|| self.parenthesized(Self::value_type)).transpose()?;
                let pointee = stated.or(self.pointee.filter(|_| param.ty.is_pointer()));
                param.pointee = Some(pointee.ok_or_else(|| self.expected("the type of the object in parentheses"))?);
            }
            _ => self.skip_parentheses()?,
        }
        Ok(true)
    }

    fn string_attribute(&mut self) -> Result<(Token<'a>, String)> {
        let key = self.string()?;
        Ok((key, if self.eat(b'=') { self.string()?.lossy() } else { String::new() }))
    }

    pub(super) fn function_attributes(&mut self, list: &mut AttributeList) -> Result<()> {
        loop {
            match self.kind() {
                Tok::Hash if let Some(group) = decimal(self.lexer.token.text) => {
                    list.groups.push(group);
                    self.lexer.advance();
                }
                Tok::String => {
                    let (key, value) = self.string_attribute()?;
                    list.attributes.strings.push((key.lossy().into(), value.into()));
                }
                Tok::Word if self.function_attribute(&mut list.attributes)? => {}
                _ => return Ok(()),
            }
        }
    }

    fn function_attribute(&mut self, attributes: &mut Attributes) -> Result<bool> {
        let word = self.word();
        attributes.traits |= match word {
            _ if let Some(traits) = function_traits(word) => traits,
            _ if is_other_function_attribute(word) => FunctionTraits::empty(),
            _ => return Ok(false),
        };
        self.lexer.advance();
        match word {
            b"memory" => attributes.traits |= self.memory_effects()?,
            b"denormal_fpenv" => self.denormal_modes(attributes)?,
            _ if self.eat(b'=') => drop(self.unsigned()?),
            _ => self.skip_parentheses()?,
        }
        Ok(true)
    }

    fn memory_effects(&mut self) -> Result<FunctionTraits> {
        let mut traits = FunctionTraits::NO_READ | FunctionTraits::NO_WRITE;
        self.expect(b'(')?;
        self.list(b')', |p| {
            p.advance_if(p.kind() == Tok::Label);
            traits -= match p.word() {
                b"none" => FunctionTraits::empty(),
                b"read" => FunctionTraits::NO_READ,
                b"write" => FunctionTraits::NO_WRITE,
                b"readwrite" => FunctionTraits::all(),
                _ => return Err(p.expected("'none', 'read', 'write' or 'readwrite'")),
            };
            p.lexer.advance();
            Ok(())
        })?;
        Ok(traits)
    }

    /// `denormal_fpenv(ieee, float: preservesign|ieee)`, kept in the older form of string attributes.
    fn denormal_modes(&mut self, attributes: &mut Attributes) -> Result<()> {
        let mode = |p: &mut Self| {
            let word = p.take(Tok::Word, "a denormal mode")?.lossy();
            Ok(word.replace("preservesign", "preserve-sign").replace("positivezero", "positive-zero"))
        };
        self.expect(b'(')?;
        self.list(b')', |p| {
            let key = if p.advance_if(p.kind() == Tok::Label) { "denormal-fp-math-f32" } else { "denormal-fp-math" };
            let output = mode(p)?;
            let input = if p.eat(b'|') { mode(p)? } else { output.clone() };
            attributes.set(key, &format!("{output},{input}"));
            Ok(())
        })
    }

    /// `attributes #0 = { ... }`
    pub(super) fn attribute_group(&mut self) -> Result<()> {
        let id = decimal(self.lexer.token.text).filter(|_| self.kind() == Tok::Hash);
        let id = id.ok_or_else(|| self.expected("a group such as '#0'"))?;
        self.lexer.advance();
        self.expect(b'=')?;
        self.expect(b'{')?;
        let mut list = AttributeList { attributes: self.groups.remove(&id).unwrap_or_default(), ..Default::default() };
        self.function_attributes(&mut list)?;
        while self.eat_word("align") {
            self.eat(b'=');
            self.alignment()?;
            self.function_attributes(&mut list)?;
        }
        if self.kind() == Tok::Word {
            let name = self.lexer.token.lossy();
            let fault = self.fault(format!("unknown function attribute '{name}'"));
            return Err(fault.map(|error| error.suggest(&name, OTHER_FUNCTION_ATTRIBUTES.split(' '))));
        }
        self.groups.insert(id, list.attributes);
        self.expect(b'}')
    }

    /// As in LLVM, a group that is never defined is empty.
    pub(super) fn traits_of(&self, list: &AttributeList) -> FunctionTraits {
        let groups = list.groups.iter().filter_map(|id| self.groups.get(id));
        groups.fold(list.attributes.traits, |traits, group| traits | group.traits)
    }

    pub(super) fn convention(&mut self) -> Result<Convention> {
        let convention = match self.word() {
            b"ptx_kernel" | b"amdgpu_kernel" | b"spir_kernel" => Convention::Kernel,
            b"ptx_device" | b"spir_func" | b"amdgpu_gfx" | [.., b'c', b'c'] if self.word() != b"cc" => {
                Convention::Device
            }
            word if word.starts_with(b"amdgpu_") => Convention::Shader,
            b"cc" => {
                self.lexer.advance();
                return self.unsigned().map(numbered_convention);
            }
            [b'c', b'c', digits @ ..] if let Some(number) = decimal(digits) => numbered_convention(number),
            _ => return Ok(Convention::Device),
        };
        self.lexer.advance();
        Ok(convention)
    }
}

fn is_other_function_attribute(word: &[u8]) -> bool {
    // After a declaration or a call, these are the usual words that start what comes next.
    !matches!(word, b"" | b"declare" | b"define" | b"attributes" | b"tail" | b"call" | b"store" | b"br" | b"ret")
        && OTHER_FUNCTION_ATTRIBUTES.as_bytes().split(|&byte| byte == b' ').any(|name| name == word)
}

/// The function attributes that set no trait, the common ones first.
const OTHER_FUNCTION_ATTRIBUTES: &str = "nounwind memory mustprogress nocallback nofree nosync speculatable norecurse \
    nocreateundeforpoison denormal_fpenv argmemonly inaccessiblememonly inaccessiblemem_or_argmemonly alignstack \
    allockind allocsize builtin cold coro_elide_safe coro_only_destroy_when_complete \
    disable_sanitizer_instrumentation flatten fn_ret_thunk_extern hot hybrid_patchable inlinehint jumptable minsize \
    naked nobuiltin nocf_check nodivergencesource noduplicate noimplicitfloat noipa nomerge nonlazybind nooutline \
    noprofile noredzone nosanitize_bounds nosanitize_coverage null_pointer_is_valid optdebug optforfuzzing optsize \
    preallocated presplitcoroutine returns_twice safestack sanitize_address sanitize_alloc_token sanitize_hwaddress \
    sanitize_memory sanitize_memtag sanitize_numerical_stability sanitize_realtime sanitize_realtime_blocking \
    sanitize_thread sanitize_type shadowcallstack skipprofile speculative_load_hardening ssp sspreq sspstrong \
    strictfp uwtable vscale_range";
