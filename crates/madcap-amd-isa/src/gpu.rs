//! Every GPU, as a generation of encodings and a list of features.

use crate::feature::Feature::*;
use crate::feature::Features;

/// A family of encodings: one column of the tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Generation {
    Gfx6,
    Gfx7,
    Gfx8,
    /// Vega and CDNA 1.
    Gfx9,
    /// CDNA 2.
    Gfx90a,
    /// CDNA 3 and 4.
    Gfx94,
    Gfx10,
    Gfx11,
    Gfx12,
}

impl Generation {
    pub(crate) const COUNT: usize = Self::Gfx12 as usize + 1;

    #[inline]
    pub(crate) const fn bit(self) -> u16 {
        1 << self as u16
    }

    #[inline]
    pub fn within(self, first: Self, last: Self) -> bool {
        first <= self && self <= last
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Gpu {
    pub name: &'static str,
    /// Other names, separated by spaces.
    aliases: &'static str,
    pub generation: Generation,
    /// The machine number in an ELF header's flags.
    pub machine: u8,
    pub features: Features,
}

impl Gpu {
    pub fn named(name: &str) -> Option<&'static Self> {
        GPUS.iter().find(|gpu| gpu.name == name).or_else(|| GPUS.iter().find(|gpu| gpu.aliases().any(|a| a == name)))
    }

    pub fn aliases(&self) -> impl Iterator<Item = &'static str> {
        self.aliases.split_whitespace()
    }

    /// Whether this stands for a whole family, which needs code object v6.
    pub fn is_generic(&self) -> bool {
        self.name.ends_with("-generic")
    }

    /// The major and minor version and the stepping.
    pub fn version(&self) -> [u32; 3] {
        let digits = &self.name[3..];
        let number = |text: &str, radix| u32::from_str_radix(text, radix).unwrap_or(0);
        if let Some(family) = digits.strip_suffix("-generic") {
            let (major, minor) = family.split_once('-').unwrap_or((family, ""));
            return [number(major, 10), number(minor, 10), if family == "11" { 3 } else { 0 }];
        }
        let (major, rest) = digits.split_at(digits.len() - 2);
        [number(major, 10), number(&rest[..1], 16), number(&rest[1..], 16)]
    }
}

const GFX6: Features = Features::of(&[Base, Wave64, LdsDirect, ZeroFlagSources, TrapBaseRegisters, Gds, ImageR128])
    .with(&[MadMacF32, MulLoI32, DsSrc2]);
const GFX7: Features = GFX6.with(&[FlatScratchRegister]);
const GFX8: Features = GFX7.with(&[Inv2Pi, HalfInlineConstants, Sdwa, Dpp, DppWaveShifts, ImageD16, ScalarStores]);
const GFX80: Features = GFX8.with(&[UnpackedD16]);
const GFX9: Features = GFX8
    .without(&[TrapBaseRegisters, ImageR128])
    .with(&[SdwaScalar, OpSel, ApertureRegisters, FlatOffsets, ImageA16, XnackSupport, ScalarAtomics, ScalarScratch])
    .with(&[FastFmaF32]);
const GFX900: Features = GFX9.with(&[MadMix]);
const GFX906: Features = GFX9.with(&[FmaMix, FmacXnor, Dot, SramEccSupport]);
const GFX908: Features = GFX906.with(&[Matrix, AtomicFadd, PkFmacF16, DotAccF16, DotAccI8, DotAccI16I4]);
const GFX90A: Features = GFX908
    .without(&[LdsDirect, Gds, DsSrc2])
    .with(&[AlignedVgprTuples, UnifiedAccumulators, DppNewBroadcast, AtomicFaddReturn, KernargPreload])
    .with(&[PackedWorkItemIds]);
const GFX94: Features =
    GFX90A.without(&[MadMacF32]).with(&[ArchitectedFlatScratch, ScratchWithoutAddress, ScratchWithBothAddresses]);
const GFX950: Features = GFX94
    .with(&[CvtFp8, MatrixFp8, WideMatrix, AshrPk, Bitop3, BufferAtomicBf16, CvtBf16, CvtScale, CvtStochastic])
    .with(&[DotBf16, DsTranspose, Minimum3, PermlaneSwap, Prng, WideLdsLoad, LargeLds]);
const GFX101: Features = GFX9
    .without(&[Wave64, DppWaveShifts, FlatScratchRegister])
    .with(&[Wave32, BothWaveSizes, Dpp8, Vop3Literal, WideConstantBus, NullRegister, ImageR128])
    .with(&[FmaMix, FmacXnor, PkFmacF16, GetWaveId, Offset3fBug]);
const GFX1011: Features = GFX101.with(&[Dot, DotAccF16, DotAccI8]);
const GFX103: Features = GFX1011
    .without(&[XnackSupport, MadMacF32, MulLoI32, DsSrc2, GetWaveId, ScalarStores, ScalarAtomics, ScalarScratch])
    .without(&[Offset3fBug])
    .with(&[Gfx103, FmaLegacyF32, RayTracing, MsaaLoad, AtomicCsub, GlobalAddTid, ScratchWithoutAddress]);
const GFX11: Features = GFX103
    .without(&[Sdwa, SdwaScalar, LdsDirect, ZeroFlagSources, DotAccI8])
    .with(&[Vop3Dpp, True16, RealTrue16, ArchitectedFlatScratch, ScratchWithBothAddresses, PackedWorkItemIds])
    .with(&[AtomicFadd, AtomicFaddReturn, DotBf16]);
const GFX115: Features = GFX11.with(&[ScalarFloat, DppScalarSource1]);
const GFX12: Features =
    GFX115.without(&[RealTrue16, Gds, DotAccF16]).with(&[ArchitectedSgprs, CvtFp8, Minimum3, BufferAtomicBf16]);

const fn gpu(
    name: &'static str,
    aliases: &'static str,
    generation: Generation,
    machine: u8,
    features: Features,
) -> Gpu {
    Gpu { name, aliases, generation, machine, features }
}

pub static GPUS: &[Gpu] = {
    use Generation::*;
    &[
        gpu("gfx600", "tahiti", Gfx6, 0x20, GFX6.with(&[FastFmaF32])),
        gpu("gfx601", "pitcairn verde", Gfx6, 0x21, GFX6),
        gpu("gfx602", "hainan oland", Gfx6, 0x3a, GFX6),
        gpu("gfx700", "kaveri", Gfx7, 0x22, GFX7),
        gpu("gfx701", "hawaii", Gfx7, 0x23, GFX7.with(&[FastFmaF32])),
        gpu("gfx702", "", Gfx7, 0x24, GFX7.with(&[FastFmaF32])),
        gpu("gfx703", "kabini mullins", Gfx7, 0x25, GFX7),
        gpu("gfx704", "bonaire", Gfx7, 0x26, GFX7),
        gpu("gfx705", "", Gfx7, 0x3b, GFX7),
        gpu("gfx801", "carrizo", Gfx8, 0x28, GFX80.with(&[XnackSupport, FastFmaF32])),
        gpu("gfx802", "iceland tonga", Gfx8, 0x29, GFX80.with(&[SgprInitBug])),
        gpu("gfx803", "fiji polaris10 polaris11", Gfx8, 0x2a, GFX80),
        gpu("gfx805", "tongapro", Gfx8, 0x3c, GFX80.with(&[SgprInitBug])),
        gpu("gfx810", "stoney", Gfx8, 0x2b, GFX8.with(&[XnackSupport])),
        gpu("gfx900", "", Gfx9, 0x2c, GFX900),
        gpu("gfx902", "", Gfx9, 0x2d, GFX900),
        gpu("gfx904", "", Gfx9, 0x2e, GFX9.with(&[FmaMix])),
        gpu("gfx906", "", Gfx9, 0x2f, GFX906),
        gpu("gfx908", "", Gfx9, 0x30, GFX908),
        gpu("gfx909", "", Gfx9, 0x31, GFX900),
        gpu("gfx90a", "", Gfx90a, 0x3f, GFX90A),
        gpu("gfx90c", "", Gfx9, 0x32, GFX900),
        gpu("gfx942", "", Gfx94, 0x4c, GFX94.with(&[CvtFp8, MatrixFp8, Xf32])),
        gpu("gfx950", "", Gfx94, 0x4f, GFX950),
        gpu("gfx1010", "", Gfx10, 0x33, GFX101),
        gpu("gfx1011", "", Gfx10, 0x34, GFX1011),
        gpu("gfx1012", "", Gfx10, 0x35, GFX1011),
        gpu("gfx1013", "", Gfx10, 0x42, GFX101.with(&[RayTracing, MsaaLoad])),
        gpu("gfx1030", "", Gfx10, 0x36, GFX103),
        gpu("gfx1031", "", Gfx10, 0x37, GFX103),
        gpu("gfx1032", "", Gfx10, 0x38, GFX103),
        gpu("gfx1033", "", Gfx10, 0x39, GFX103),
        gpu("gfx1034", "", Gfx10, 0x3e, GFX103),
        gpu("gfx1035", "", Gfx10, 0x3d, GFX103),
        gpu("gfx1036", "", Gfx10, 0x45, GFX103),
        gpu("gfx1100", "", Gfx11, 0x41, GFX11.with(&[LargeVgprFile])),
        gpu("gfx1101", "", Gfx11, 0x46, GFX11.with(&[LargeVgprFile])),
        gpu("gfx1102", "", Gfx11, 0x47, GFX11),
        gpu("gfx1103", "", Gfx11, 0x44, GFX11),
        gpu("gfx1150", "", Gfx11, 0x43, GFX115),
        gpu("gfx1151", "", Gfx11, 0x4a, GFX115.with(&[LargeVgprFile])),
        gpu("gfx1152", "", Gfx11, 0x55, GFX115),
        gpu("gfx1153", "", Gfx11, 0x58, GFX115),
        gpu("gfx1200", "", Gfx12, 0x48, GFX12.with(&[LargeVgprFile])),
        gpu("gfx1201", "", Gfx12, 0x4e, GFX12.with(&[LargeVgprFile])),
        gpu("gfx9-generic", "", Gfx9, 0x51, GFX9),
        gpu("gfx9-4-generic", "", Gfx94, 0x5f, GFX94),
        gpu("gfx10-1-generic", "", Gfx10, 0x52, GFX101),
        gpu("gfx10-3-generic", "", Gfx10, 0x53, GFX103),
        gpu("gfx11-generic", "", Gfx11, 0x54, GFX11),
        gpu("gfx12-generic", "", Gfx12, 0x59, GFX12),
    ]
};
