//! A GPU together with the features that the user chose.

use std::fmt;

use madcap_ir::diagnostic::Diagnostic;

use crate::{Feature, Features, GPUS, Generation, Gpu};

/// Whether code needs xnack or sramecc on or off. The values are those of an ELF header's flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    Unsupported,
    Any,
    Off,
    On,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub gpu: &'static Gpu,
    pub generation: Generation,
    pub features: Features,
    pub xnack: Setting,
    pub sramecc: Setting,
}

/// LLVM's features that only tune its own code generator, or that follow from the GPU.
const WITHOUT_EFFECT: &str = "16-bit-insts auto-waitcnt-before-barrier back-off-barrier ci-insts dot1-insts dot2-insts \
    dot3-insts dot8-insts dot9-insts dot10-insts dot11-insts dot13-insts dumpcode DumpCode enable-ds128 \
    enable-prt-strict-null flat-address-space fp64 gfx8-insts gfx9-insts gfx90a-insts gfx940-insts gfx950-insts \
    gfx10-insts gfx11-insts gfx12-insts gws image-insts load-store-opt max-private-element-size-4 \
    max-private-element-size-8 max-private-element-size-16 nsa-encoding promote-alloca s-memrealtime s-memtime-inst \
    si-scheduler trap-handler unaligned-buffer-access unaligned-ds-access unaligned-scratch-access \
    unsafe-ds-offset-folding wavefrontsize16";

impl Target {
    /// `gpu` is a name such as `tonga` or `gfx90a:xnack+`, and `features` a list such as `+wavefrontsize64,-xnack`.
    pub fn new(gpu: &str, features: &str) -> Result<Self, Diagnostic> {
        let mut parts = gpu.split(':');
        let name = parts.next().unwrap_or_default();
        let mut target = Self::of(Gpu::named(name).ok_or_else(|| {
            let names = GPUS.iter().flat_map(|gpu| gpu.aliases().chain([gpu.name]));
            Diagnostic::error(format!("unknown AMD GPU '{name}'")).suggest(name, names)
        })?);
        for part in parts {
            let Some(feature) = part.strip_suffix(['+', '-']) else {
                return Err(Diagnostic::error(format!("'{part}' in '{gpu}' must end with '+' or '-'")));
            };
            target.set(feature, part.ends_with('+'))?;
        }
        for item in features.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            target.set(item.strip_prefix(['+', '-']).unwrap_or(item), !item.starts_with('-'))?;
        }
        Ok(target)
    }

    /// The GPU with its default features.
    pub fn of(gpu: &'static Gpu) -> Self {
        let setting = |support| if gpu.features.has(support) { Setting::Any } else { Setting::Unsupported };
        let (xnack, sramecc) = (setting(Feature::XnackSupport), setting(Feature::SramEccSupport));
        Self { gpu, generation: gpu.generation, features: gpu.features, xnack, sramecc }
    }

    /// Turns a feature on or off by its name. As in LLVM, a mode that the GPU lacks is left as it is.
    pub fn set(&mut self, name: &str, on: bool) -> Result<(), Diagnostic> {
        let choose = |setting: &mut Setting| {
            if *setting != Setting::Unsupported {
                *setting = if on { Setting::On } else { Setting::Off };
            }
        };
        let lower = name.to_ascii_lowercase();
        match (lower.as_str(), Feature::ALL.iter().find(|feature| feature.flag() == Some(&lower))) {
            ("xnack", _) => choose(&mut self.xnack),
            ("sramecc", _) => choose(&mut self.sramecc),
            (_, Some(&size @ (Feature::Wave32 | Feature::Wave64))) => {
                if on && self.has(Feature::BothWaveSizes) {
                    self.features = self.features.without(&[Feature::Wave32, Feature::Wave64]).with(&[size]);
                }
            }
            (_, Some(Feature::RealTrue16)) if !self.has(Feature::True16) => {}
            (_, Some(&feature)) if on => self.features = self.features.with(&[feature]),
            (_, Some(&feature)) => self.features = self.features.without(&[feature]),
            _ if WITHOUT_EFFECT.split(' ').any(|known| known == name) => {}
            _ => {
                let known = Feature::ALL.iter().filter_map(|feature| feature.flag()).chain(["xnack", "sramecc"]);
                return Err(Diagnostic::error(format!("unknown AMD GPU feature '{name}'")).suggest(name, known));
            }
        }
        Ok(())
    }

    #[inline]
    pub fn has(&self, feature: Feature) -> bool {
        self.features.has(feature)
    }

    pub fn wave_size(&self) -> u32 {
        32 * u32::from(self.mask_dwords())
    }

    /// The size of a lane mask.
    #[inline]
    pub fn mask_dwords(&self) -> u8 {
        if self.has(Feature::Wave32) { 1 } else { 2 }
    }

    /// How many SGPRs an instruction can name.
    #[inline]
    pub fn sgpr_count(&self) -> u16 {
        match self.generation {
            Generation::Gfx6 | Generation::Gfx7 => 104,
            Generation::Gfx8 | Generation::Gfx9 | Generation::Gfx90a | Generation::Gfx94 => 102,
            _ => 106,
        }
    }

    /// The most LDS that a workgroup can address, in bytes.
    pub fn lds_bytes(&self) -> u32 {
        match self.generation {
            Generation::Gfx6 => 32 << 10,
            _ if self.has(Feature::LargeLds) => 160 << 10,
            _ => 64 << 10,
        }
    }
}

/// The GPU as a target ID names it: `gfx90a:sramecc+:xnack-`.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.gpu.name)?;
        [("sramecc", self.sramecc), ("xnack", self.xnack)].iter().try_for_each(|(name, setting)| match setting {
            Setting::On => write!(f, ":{name}+"),
            Setting::Off => write!(f, ":{name}-"),
            Setting::Any | Setting::Unsupported => Ok(()),
        })
    }
}
