//! NVVM's intrinsics. Most are rows of `table.txt`, and the rest mean something that the shared IR can say.

mod builtin;
mod groups;
mod table;

use madcap_ir::*;

pub use self::builtin::Builtin;
pub use self::groups::Slot;
pub use self::table::sample_calls;
use crate::{Gpu, Version};

pub enum Intrinsic {
    Instruction(Instruction),
    Builtin(Builtin),
    Unknown,
    /// The name is known, with other types.
    Mistyped,
}

pub struct Instruction {
    /// Each `$n` is one register or constant, counted over the results and then the parameters.
    pub template: String,
    pub params: Vec<Slot>,
    pub needs: Needs,
    pub effects: Flags,
}

impl Intrinsic {
    /// Nothing for an ordinary function.
    pub fn of(types: &Types, name: &str, signature: &Signature) -> Option<Self> {
        if let Some(builtin) = Builtin::named(name) {
            return Some(Self::Builtin(builtin));
        }
        let name = name.strip_prefix("llvm.")?;
        Some(match name.strip_prefix("nvvm.") {
            Some(name) => table::look_up(types, name, signature),
            None => table::look_up(types, &format!("/{name}"), signature),
        })
    }
}

#[derive(Clone, Debug)]
pub struct Needs {
    sms: std::ops::RangeInclusive<u16>,
    /// If there are any, only the `a` and `f` targets of these families will do, or with `is_exact` these `a` targets.
    families: Vec<u16>,
    is_exact: bool,
    pub version: Version,
}

impl Needs {
    pub fn parse(text: &str) -> Option<Self> {
        if let Some((first, rest)) = text.split_once('+') {
            let (first, rest) = (Self::parse(first)?, Self::parse(rest)?);
            let sms = *first.sms.start().max(rest.sms.start())..=*first.sms.end();
            return Some(Self { sms, version: first.version.max(rest.version), ..first });
        }
        let (text, last) = text.split_once('-').map_or((text, "65535"), |(text, last)| (text.trim_ascii_end(), last));
        let (sms, version) = text.split_once('/')?;
        let numbers =
            sms.split(',').map(|sm| sm.trim_end_matches(['a', 'x']).parse().ok()).collect::<Option<Vec<u16>>>()?;
        Some(Self {
            sms: numbers[0]..=last.parse().ok()?,
            families: if sms.ends_with(['a', 'x']) { numbers } else { Vec::new() },
            is_exact: sms.ends_with('x'),
            version: Version(version.parse().ok()?),
        })
    }

    pub fn are_met_by(&self, gpu: Gpu) -> bool {
        let is_member = |&sm: &u16| if self.is_exact { gpu.is_exactly(sm) } else { gpu.has_features_of(sm) };
        self.sms.contains(&gpu.sm) && (self.families.is_empty() || self.families.iter().any(is_member))
    }

    /// Which GPUs will do, in words.
    pub fn describe(&self) -> String {
        let gpus: Vec<_> = Gpu::all().filter(|&gpu| self.are_met_by(gpu)).map(|gpu| gpu.to_string()).collect();
        match &gpus[..] {
            [first, ..] if self.families.is_empty() && *self.sms.end() == u16::MAX => format!("{first} and later"),
            [first, .., last] if self.families.is_empty() => format!("{first} to {last}"),
            _ => gpus.join(", "),
        }
    }
}
