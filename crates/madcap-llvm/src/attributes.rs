//! The attributes and calling conventions that mean something to a back end.

use madcap_ir::{Convention, FunctionTraits, ParamTraits};

#[inline]
pub fn param_traits(name: &[u8]) -> Option<ParamTraits> {
    Some(match name {
        b"signext" => ParamTraits::SIGN_EXTEND,
        b"zeroext" => ParamTraits::ZERO_EXTEND,
        b"noalias" => ParamTraits::NO_ALIAS,
        b"readonly" | b"readnone" => ParamTraits::READ_ONLY,
        b"byval" => ParamTraits::BY_VALUE,
        b"byref" => ParamTraits::BY_REFERENCE,
        b"inreg" => ParamTraits::IN_REGISTER,
        b"nvvm.grid_constant" => ParamTraits::GRID_CONSTANT,
        _ => return None,
    })
}

pub fn function_traits(name: &[u8]) -> Option<FunctionTraits> {
    Some(match name {
        b"convergent" => FunctionTraits::CONVERGENT,
        b"readnone" => FunctionTraits::NO_READ | FunctionTraits::NO_WRITE,
        b"readonly" => FunctionTraits::NO_WRITE,
        b"writeonly" => FunctionTraits::NO_READ,
        b"willreturn" => FunctionTraits::WILL_RETURN,
        b"noreturn" => FunctionTraits::NO_RETURN,
        b"noinline" => FunctionTraits::NO_INLINE,
        b"alwaysinline" => FunctionTraits::ALWAYS_INLINE,
        b"optnone" => FunctionTraits::OPT_NONE,
        _ => return None,
    })
}

pub fn numbered_convention(number: u64) -> Convention {
    match number {
        71 | 76 | 91 => Convention::Kernel,
        87..=90 | 93 | 95 | 96 | 104 | 105 => Convention::Shader,
        _ => Convention::Device,
    }
}
