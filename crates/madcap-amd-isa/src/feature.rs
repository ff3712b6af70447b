//! What a GPU can do. Every feature is positive: it names something that is there.

macro_rules! features {
    ($($(#[$doc:meta])* $name:ident $($flag:literal)?,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Feature {
            $($(#[$doc])* $name,)*
        }

        impl Feature {
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            /// The name that switches this feature in `-mattr` and `--features`.
            pub fn flag(self) -> Option<&'static str> {
                const FLAGS: &str = concat!($($($flag,)? " ",)*);
                FLAGS.split(' ').nth(self as usize).filter(|flag| !flag.is_empty())
            }
        }
    };
}

features! {
    /// Every GPU has it.
    Base,

    // Modes.
    Wave32 "wavefrontsize32",
    Wave64 "wavefrontsize64",
    /// The GPU can run waves of either size.
    BothWaveSizes,
    /// Halves of registers are written `v0.l` and `v0.h`.
    RealTrue16 "real-true16",
    CuMode "cumode",
    TgSplit "tgsplit",
    XnackSupport "xnack-support",
    SramEccSupport "sramecc-support",

    // Encodings and operands.
    /// 1/(2π) is an inline constant.
    Inv2Pi "inv-2pi-inline-imm",
    HalfInlineConstants,
    Sdwa "sdwa",
    /// SDWA takes scalar sources, an output modifier and any result register for a comparison.
    SdwaScalar "sdwa-scalar",
    Dpp "dpp",
    /// `wave_shl` and its kin, and `row_bcast`.
    DppWaveShifts,
    /// `row_share`, `row_xmask`, `fi` and `dpp8`.
    Dpp8 "dpp8",
    DppNewBroadcast "dpp-64bit",
    Vop3Dpp,
    DppScalarSource1 "dpp-src1-sgpr",
    Vop3Literal "vop3-literal",
    OpSel,
    /// 32-bit encodings address halves of v0 to v127 in 16-bit operands.
    True16 "true16",
    /// An instruction may read two scalar values.
    WideConstantBus,
    LdsDirect,
    NullRegister,
    ApertureRegisters "aperture-regs",
    /// `src_vccz` and `src_execz`.
    ZeroFlagSources,
    FlatScratchRegister,
    /// `tba` and `tma`, in the place of the last four `ttmp`s.
    TrapBaseRegisters,
    AlignedVgprTuples "vgpr-align2",
    /// Memory instructions take AGPRs, matrix instructions take VGPRs, and both share one file.
    UnifiedAccumulators,
    Gds "gds",
    FlatOffsets "flat-inst-offsets",
    /// A scratch access may have no address register.
    ScratchWithoutAddress,
    /// A scratch access may have both address registers.
    ScratchWithBothAddresses,
    /// Each 16-bit component of a buffer or image access takes a register.
    UnpackedD16 "unpacked-d16-vmem",
    ImageD16,
    ImageR128 "mimg-r128",
    ImageA16 "a16",
    /// Atomics that `AtomicFadd` provides may return the old value.
    AtomicFaddReturn "atomic-fadd-rtn-insts",

    // Launch conventions.
    ArchitectedFlatScratch "architected-flat-scratch",
    ArchitectedSgprs "architected-sgprs",
    KernargPreload "kernarg-preload",
    PackedWorkItemIds "packed-tid",
    /// A kernel must ask for exactly 96 SGPRs.
    SgprInitBug "sgpr-init-bug",
    /// A branch over exactly 63 dwords goes wrong.
    Offset3fBug "offset-3f-bug",
    LargeVgprFile "allocate1_5xvgprs",
    LargeLds "addressablelocalmemorysize163840",
    Gfx103 "gfx10-3-insts",

    // Instructions that only some GPUs of a generation have.
    AshrPk "ashr-pk-insts",
    AtomicCsub,
    AtomicFadd "atomic-fadd-no-rtn-insts",
    Bitop3 "bitop3-insts",
    BufferAtomicBf16 "atomic-buffer-pk-add-bf16-inst",
    CvtBf16 "bf16-cvt-insts",
    CvtFp8 "fp8-conversion-insts",
    CvtScale,
    CvtStochastic "f32-to-f16bf16-cvt-sr-insts",
    Dot "dot7-insts",
    DotAccF16 "dot5-insts",
    DotAccI16I4 "dot4-insts",
    DotAccI8 "dot6-insts",
    DotBf16 "dot12-insts",
    DsSrc2 "ds-src2-insts",
    DsTranspose,
    FmaLegacyF32,
    FmaMix "fma-mix-insts",
    FmacXnor "dl-insts",
    GetWaveId "get-wave-id-inst",
    GlobalAddTid,
    MadMacF32 "mad-mac-f32-insts",
    MadMix "mad-mix-insts",
    Matrix "mai-insts",
    MatrixFp8 "fp8-insts",
    Minimum3 "minimum3-maximum3-f32",
    MsaaLoad,
    MulLoI32,
    PermlaneSwap "permlane16-swap",
    PkFmacF16 "pk-fmac-f16-inst",
    Prng "prng-inst",
    RayTracing,
    ScalarAtomics "scalar-atomics",
    ScalarFloat "salu-float",
    ScalarScratch "scalar-flat-scratch-insts",
    ScalarStores "scalar-stores",
    WideLdsLoad,
    WideMatrix,
    Xf32 "xf32-insts",

    // Choices of the code generator.
    FastFmaF32 "fast-fmaf",
    FlatForGlobal "flat-for-global",
    FlatScratch "enable-flat-scratch",
    UnalignedAccess "unaligned-access-mode",
    PreciseMemory "precise-memory",
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Features(u128);

impl Features {
    pub const fn of(list: &[Feature]) -> Self {
        Self(0).with(list)
    }

    pub const fn with(mut self, mut list: &[Feature]) -> Self {
        while let [first, rest @ ..] = list {
            self.0 |= 1 << *first as u8;
            list = rest;
        }
        self
    }

    pub const fn without(self, list: &[Feature]) -> Self {
        Self(self.0 & !Self::of(list).0)
    }

    #[inline]
    pub const fn has(self, feature: Feature) -> bool {
        self.0 >> feature as u8 & 1 == 1
    }

    pub fn iter(self) -> impl Iterator<Item = Feature> {
        Feature::ALL.iter().copied().filter(move |&feature| self.has(feature))
    }
}
