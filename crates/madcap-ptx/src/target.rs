//! The GPU and the choices that a module is compiled for.

use madcap_ir::{DataLayout, Diagnostic};
use madcap_opt::Contraction;

use crate::{Gpu, Version};

#[derive(Clone, Debug)]
pub struct Target {
    pub gpu: Gpu,
    /// The least version to write. What the GPU and the code need may raise it.
    pub version: Option<Version>,
    /// 32 or 64.
    pub address_bits: u8,
    /// Pointers to shared, constant and local memory are 32 bits wide.
    pub short_pointers: bool,
    pub contraction: Contraction,
    /// Spell a fused multiply-add `mad.rn`, as the `ptx32` and `ptx64` architectures do.
    pub spells_mad: bool,
    /// Compile every `atomicrmw` as a relaxed one, as CUDA defines `atomicAdd` and its kin.
    pub relaxed_rmw: bool,
    /// The precision of an `f32` division without fast-math flags: 0 approximate, 1 within 2 ulp, 2 exact.
    pub division_precision: u8,
    pub exact_sqrt: bool,
    /// Whether `f32` denormals are flushed in functions that do not say.
    pub flushes_by_default: bool,
}

impl Target {
    pub fn new(gpu: Gpu) -> Self {
        Self {
            gpu,
            version: None,
            address_bits: 64,
            short_pointers: false,
            contraction: Contraction::On,
            spells_mad: false,
            relaxed_rmw: false,
            division_precision: 2,
            exact_sqrt: true,
            flushes_by_default: false,
        }
    }

    /// Applies one of LLVM's `+name` or `-name` features. Apply them after setting [`Self::contraction`].
    pub fn set_feature(&mut self, feature: &str) -> Result<(), Diagnostic> {
        let (name, on) = match feature.strip_prefix('-') {
            Some(name) => (name, false),
            None => (feature.strip_prefix('+').unwrap_or(feature), true),
        };
        match name {
            "no-fma" if on => self.contraction = Contraction::Off,
            "no-fma" => {}
            "relaxed-rmw" => self.relaxed_rmw = on,
            "short-ptr" => self.short_pointers = on,
            _ if let Some(version) = Version::from_feature(name) => {
                self.version = self.version.max(on.then_some(version))
            }
            _ if let Some(number) = name.strip_prefix("sm") => {
                let gpu = Gpu::named(&format!("sm_{}", number.trim_start_matches('_')))?;
                self.gpu = if on && gpu.sm > self.gpu.sm { gpu } else { self.gpu };
            }
            _ => {
                let versions = Version::all().map(|version| format!("ptx{}", version.0));
                let known = ["no-fma", "relaxed-rmw", "short-ptr"].map(String::from).into_iter().chain(versions);
                return Err(
                    Diagnostic::error(format!("unknown feature '{name}' for {}", self.gpu)).suggest(name, known)
                );
            }
        }
        Ok(())
    }

    pub fn layout(&self) -> DataLayout {
        DataLayout::nvptx(self.address_bits, self.short_pointers)
    }
}
