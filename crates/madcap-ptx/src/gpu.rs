//! NVIDIA's GPUs, and the versions of PTX.

use std::fmt;

use madcap_ir::Diagnostic;

/// Ten times the major number plus the minor, as in LLVM's feature `ptx87`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u16);

impl Version {
    /// The last minor number of each major one, from 1.
    const LAST_MINORS: [u16; 9] = [5, 3, 2, 3, 0, 5, 8, 8, 4];

    pub fn all() -> impl Iterator<Item = Self> {
        (1..).zip(Self::LAST_MINORS).flat_map(|(major, last)| (0..=last).map(move |minor| Self(10 * major + minor)))
    }

    /// Reads a feature such as `ptx87`.
    pub fn from_feature(feature: &str) -> Option<Self> {
        let version = Self(feature.strip_prefix("ptx")?.parse().ok()?);
        Self::all().find(|&known| known == version)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0 / 10, self.0 % 10)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Variant {
    /// Code also runs on later GPUs.
    Portable,
    /// `f`: with the features that its family shares.
    Family,
    /// `a`: with all of this GPU's features.
    Exact,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gpu {
    /// The compute capability, such as 80.
    pub sm: u16,
    variant: Variant,
    first_version: Version,
}

/// Each compute capability, with the PTX version that introduced its portable, `a` and `f` variants, or zero.
#[rustfmt::skip]
const GPUS: [(u16, [u16; 3]); 27] = [
    (20, [32, 0, 0]), (21, [32, 0, 0]), (30, [32, 0, 0]), (32, [40, 0, 0]), (35, [32, 0, 0]), (37, [41, 0, 0]),
    (50, [40, 0, 0]), (52, [41, 0, 0]), (53, [42, 0, 0]), (60, [50, 0, 0]), (61, [50, 0, 0]), (62, [50, 0, 0]),
    (70, [60, 0, 0]), (72, [61, 0, 0]), (75, [63, 0, 0]),
    (80, [70, 0, 0]), (86, [71, 0, 0]), (87, [74, 0, 0]), (88, [90, 0, 0]), (89, [78, 0, 0]), (90, [78, 80, 0]),
    (100, [86, 86, 88]), (101, [86, 86, 88]), (103, [88, 88, 88]), (110, [90, 90, 90]),
    (120, [87, 87, 88]), (121, [88, 88, 88]),
];

impl Gpu {
    pub fn all() -> impl Iterator<Item = Self> {
        let variants = |(sm, versions): (u16, [u16; 3])| {
            let variants = [Variant::Portable, Variant::Exact, Variant::Family].into_iter().zip(versions);
            variants.map(move |(variant, version)| Self { sm, variant, first_version: Version(version) })
        };
        GPUS.into_iter().flat_map(variants).filter(|gpu| gpu.first_version.0 != 0)
    }

    pub fn named(name: &str) -> Result<Self, Diagnostic> {
        let number = name.strip_prefix("sm_").unwrap_or_default();
        let digits = number.trim_end_matches(['a', 'f']);
        let (sm, suffix) = (digits.parse::<u16>().unwrap_or(0), &number[digits.len()..]);
        if (10..20).contains(&sm) {
            return Err(Diagnostic::error(format!("{name} is not supported, since no current driver loads its code"))
                .note("the oldest supported GPU is sm_20"));
        }
        Self::all().find(|gpu| gpu.sm == sm && gpu.suffix() == suffix).ok_or_else(|| {
            Diagnostic::error(format!("unknown NVIDIA GPU '{name}'"))
                .suggest(name, Self::all().map(|gpu| gpu.to_string()))
                .note("`madcap gpus` lists them")
        })
    }

    fn suffix(self) -> &'static str {
        match self.variant {
            Variant::Portable => "",
            Variant::Family => "f",
            Variant::Exact => "a",
        }
    }

    /// The oldest PTX that madcap writes for it.
    pub fn first_version(self) -> Version {
        self.first_version
    }

    /// In words, what madcap can use on it that it cannot on the one before.
    pub fn additions(self) -> &'static str {
        match (self.sm, self.variant) {
            (20, _) => "32- and 64-bit arithmetic, atomics, calls",
            (30, _) => "shuffles, jump tables",
            (32, _) => "funnel shifts, read-only loads, 64-bit atomic logic",
            (52, _) => "dynamic stack",
            (53, _) => "half arithmetic",
            (60, _) => "atomic scopes, f64 atomic add",
            (61, _) => "dot products",
            (70, _) => "atomic orderings, half atomics, match, wmma",
            (75, _) => "ldmatrix, mma",
            (80, _) => "bfloat, cp.async, mbarrier, redux",
            (89, _) => "fp8 conversions",
            (90, Variant::Portable) => "clusters, bulk copies, stmatrix, all bfloat conversions",
            (90, _) => "wgmma, setmaxnreg",
            (100, Variant::Exact | Variant::Family) => "float redux, tcgen05",
            _ => "",
        }
    }

    /// Whether it has the features that are specific to the family whose first member is `family`.
    pub fn has_features_of(self, family: u16) -> bool {
        self.variant != Variant::Portable && self.later_name() / 10 * 10 == family
    }

    /// Whether it is the `a` variant of this GPU.
    pub fn is_exactly(self, sm: u16) -> bool {
        self.variant == Variant::Exact && self.later_name() == sm
    }

    fn later_name(self) -> u16 {
        if self.sm == 101 { 110 } else { self.sm }
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}{}", self.sm, self.suffix())
    }
}
