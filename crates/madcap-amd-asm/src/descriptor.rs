//! Kernel descriptors: the 64 bytes that tell the hardware how to launch a kernel, and the `.amdhsa_*` directives.

use std::fmt::Write;

use madcap_amd_isa::Generation::*;
use madcap_amd_isa::{Feature, Setting, Target};

use crate::cursor::symbol_text;

pub const DESCRIPTOR_BYTES: usize = 64;
/// Where the descriptor holds the distance from itself to the kernel's code.
pub const ENTRY_OFFSET: usize = 16;
const RSRC3: u16 = 44 * 8;
const RSRC1: u16 = 48 * 8;
const RSRC2: u16 = 52 * 8;
const PROPERTIES: u16 = 56 * 8;

/// Which GPUs have a setting.
#[derive(Clone, Copy)]
enum On {
    All,
    From(madcap_amd_isa::Generation),
    Within(madcap_amd_isa::Generation, madcap_amd_isa::Generation),
    With(Feature),
    /// Where the kernel itself sets up its scratch memory.
    OwnScratch,
}

macro_rules! keys {
    ($($key:ident $name:literal $bit:expr, $width:literal, $on:expr;)*) => {
        /// A setting of a kernel, named after its `.amdhsa_*` directive.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Key { $($key,)* }

        /// The first bit, the width and the GPUs. A width of 0 marks a setting that other fields are worked out from.
        const FIELDS: &[(u16, u8, On)] = &[$(($bit, $width, $on),)*];

        impl Key {
            pub const ALL: &[Self] = &[$(Self::$key,)*];

            /// What follows `.amdhsa_`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$key => $name,)* }
            }
        }
    };
}

keys! {
    GroupSegmentFixedSize "group_segment_fixed_size" 0, 32, On::All;
    PrivateSegmentFixedSize "private_segment_fixed_size" 32, 32, On::All;
    KernargSize "kernarg_size" 64, 32, On::All;
    UserSgprCount "user_sgpr_count" RSRC2 + 1, 5, On::All;
    UserSgprPrivateSegmentBuffer "user_sgpr_private_segment_buffer" PROPERTIES, 1, On::OwnScratch;
    UserSgprDispatchPtr "user_sgpr_dispatch_ptr" PROPERTIES + 1, 1, On::All;
    UserSgprQueuePtr "user_sgpr_queue_ptr" PROPERTIES + 2, 1, On::All;
    UserSgprKernargSegmentPtr "user_sgpr_kernarg_segment_ptr" PROPERTIES + 3, 1, On::All;
    UserSgprDispatchId "user_sgpr_dispatch_id" PROPERTIES + 4, 1, On::All;
    UserSgprFlatScratchInit "user_sgpr_flat_scratch_init" PROPERTIES + 5, 1, On::OwnScratch;
    UserSgprKernargPreloadLength "user_sgpr_kernarg_preload_length" PROPERTIES + 16, 7, On::With(Feature::KernargPreload);
    UserSgprKernargPreloadOffset "user_sgpr_kernarg_preload_offset" PROPERTIES + 23, 9, On::With(Feature::KernargPreload);
    UserSgprPrivateSegmentSize "user_sgpr_private_segment_size" PROPERTIES + 6, 1, On::All;
    WavefrontSize32 "wavefront_size32" PROPERTIES + 10, 1, On::From(Gfx10);
    UsesDynamicStack "uses_dynamic_stack" PROPERTIES + 11, 1, On::All;
    SystemSgprPrivateSegmentWavefrontOffset "system_sgpr_private_segment_wavefront_offset" RSRC2, 1, On::OwnScratch;
    EnablePrivateSegment "enable_private_segment" RSRC2, 1, On::With(Feature::ArchitectedFlatScratch);
    SystemSgprWorkgroupIdX "system_sgpr_workgroup_id_x" RSRC2 + 7, 1, On::All;
    SystemSgprWorkgroupIdY "system_sgpr_workgroup_id_y" RSRC2 + 8, 1, On::All;
    SystemSgprWorkgroupIdZ "system_sgpr_workgroup_id_z" RSRC2 + 9, 1, On::All;
    SystemSgprWorkgroupInfo "system_sgpr_workgroup_info" RSRC2 + 10, 1, On::All;
    SystemVgprWorkitemId "system_vgpr_workitem_id" RSRC2 + 11, 2, On::All;
    NextFreeVgpr "next_free_vgpr" 0, 0, On::All;
    NextFreeSgpr "next_free_sgpr" 0, 0, On::All;
    AccumOffset "accum_offset" 0, 0, On::With(Feature::UnifiedAccumulators);
    ReserveVcc "reserve_vcc" 0, 0, On::All;
    ReserveFlatScratch "reserve_flat_scratch" 0, 0, On::OwnScratch;
    ReserveXnackMask "reserve_xnack_mask" 0, 0, On::From(Gfx8);
    FloatRoundMode32 "float_round_mode_32" RSRC1 + 12, 2, On::All;
    FloatRoundMode1664 "float_round_mode_16_64" RSRC1 + 14, 2, On::All;
    FloatDenormMode32 "float_denorm_mode_32" RSRC1 + 16, 2, On::All;
    FloatDenormMode1664 "float_denorm_mode_16_64" RSRC1 + 18, 2, On::All;
    Dx10Clamp "dx10_clamp" RSRC1 + 21, 1, On::Within(Gfx6, Gfx11);
    IeeeMode "ieee_mode" RSRC1 + 23, 1, On::Within(Gfx6, Gfx11);
    Fp16Overflow "fp16_overflow" RSRC1 + 26, 1, On::From(Gfx9);
    TgSplit "tg_split" RSRC3 + 16, 1, On::Within(Gfx90a, Gfx94);
    WorkgroupProcessorMode "workgroup_processor_mode" RSRC1 + 29, 1, On::From(Gfx10);
    MemoryOrdered "memory_ordered" RSRC1 + 30, 1, On::From(Gfx10);
    ForwardProgress "forward_progress" RSRC1 + 31, 1, On::From(Gfx10);
    SharedVgprCount "shared_vgpr_count" RSRC3, 4, On::Within(Gfx10, Gfx11);
    InstPrefSize "inst_pref_size" RSRC3 + 4, 8, On::From(Gfx11);
    RoundRobinScheduling "round_robin_scheduling" RSRC1 + 21, 1, On::From(Gfx12);
    ExceptionFpIeeeInvalidOp "exception_fp_ieee_invalid_op" RSRC2 + 24, 1, On::All;
    ExceptionFpDenormSrc "exception_fp_denorm_src" RSRC2 + 25, 1, On::All;
    ExceptionFpIeeeDivZero "exception_fp_ieee_div_zero" RSRC2 + 26, 1, On::All;
    ExceptionFpIeeeOverflow "exception_fp_ieee_overflow" RSRC2 + 27, 1, On::All;
    ExceptionFpIeeeUnderflow "exception_fp_ieee_underflow" RSRC2 + 28, 1, On::All;
    ExceptionFpIeeeInexact "exception_fp_ieee_inexact" RSRC2 + 29, 1, On::All;
    ExceptionIntDivZero "exception_int_div_zero" RSRC2 + 30, 1, On::All;
}

impl Key {
    pub fn exists_on(self, target: &Target) -> bool {
        match FIELDS[self as usize].2 {
            _ if self == Self::ReserveFlatScratch && target.generation == Gfx6 => false,
            On::All => true,
            On::From(first) => target.generation >= first,
            On::Within(first, last) => target.generation.within(first, last),
            On::With(feature) => target.has(feature),
            On::OwnScratch => !target.has(Feature::ArchitectedFlatScratch),
        }
    }

    /// The first bit and the width.
    pub(crate) fn field(self, target: &Target) -> (u16, u8) {
        let (bit, width, _) = FIELDS[self as usize];
        (bit, if self == Self::InstPrefSize && target.generation == Gfx11 { 6 } else { width })
    }

    fn default(self, target: &Target) -> u32 {
        match self {
            Self::FloatDenormMode1664 => 3,
            Self::SystemSgprWorkgroupIdX
            | Self::Dx10Clamp
            | Self::IeeeMode
            | Self::MemoryOrdered
            | Self::ForwardProgress => 1,
            Self::ReserveVcc | Self::ReserveFlatScratch => 1,
            Self::ReserveXnackMask => matches!(target.xnack, Setting::Any | Setting::On).into(),
            Self::WavefrontSize32 => target.has(Feature::Wave32).into(),
            Self::WorkgroupProcessorMode => (!target.has(Feature::CuMode)).into(),
            Self::TgSplit => target.has(Feature::TgSplit).into(),
            _ => 0,
        }
    }
}

/// The SGPRs that a wave needs beyond those that its code numbers.
pub fn extra_sgprs(target: &Target, vcc: bool, flat_scratch: bool, xnack: bool) -> u32 {
    match target.generation {
        Gfx6 | Gfx7 if flat_scratch => 4,
        Gfx8 | Gfx9 | Gfx90a | Gfx94 if flat_scratch || target.has(Feature::ArchitectedFlatScratch) => 6,
        Gfx8 | Gfx9 | Gfx90a | Gfx94 if xnack => 4,
        _ => 2 * u32::from(vcc),
    }
}

pub(crate) fn get_bits(bytes: &[u8], (bit, width): (u16, u8)) -> u64 {
    (0..u16::from(width)).map(|n| u64::from(bytes[usize::from((bit + n) / 8)] >> ((bit + n) % 8) & 1) << n).sum()
}

pub(crate) fn set_bits(bytes: &mut [u8], (bit, width): (u16, u8), value: u64) {
    for n in 0..u16::from(width) {
        let (byte, shift) = (&mut bytes[usize::from((bit + n) / 8)], (bit + n) % 8);
        *byte = *byte & !(1 << shift) | ((value >> n) as u8 & 1) << shift;
    }
}

const VGPR_BLOCKS: (u16, u8) = (RSRC1, 6);
const SGPR_BLOCKS: (u16, u8) = (RSRC1 + 6, 4);
const ACCUM_BLOCKS: (u16, u8) = (RSRC3, 6);

/// The settings of one kernel. Those not set have their defaults.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Descriptor([Option<u32>; FIELDS.len()]);

impl Default for Descriptor {
    fn default() -> Self {
        Self([None; FIELDS.len()])
    }
}

impl Descriptor {
    /// A setting that the GPU does not have is ignored when encoding and printing.
    pub fn set(&mut self, key: Key, value: u32) -> &mut Self {
        self.0[key as usize] = Some(value);
        self
    }

    pub fn get(&self, key: Key) -> Option<u32> {
        self.0[key as usize]
    }

    fn value(&self, target: &Target, key: Key) -> u32 {
        match self.get(key).filter(|_| key.exists_on(target)) {
            None if key == Key::UserSgprCount => self.implied_user_sgprs(target),
            given => given.unwrap_or_else(|| key.default(target)),
        }
    }

    fn implied_user_sgprs(&self, target: &Target) -> u32 {
        use Key::*;
        let sizes = [
            (UserSgprPrivateSegmentBuffer, 4),
            (UserSgprDispatchPtr, 2),
            (UserSgprQueuePtr, 2),
            (UserSgprKernargSegmentPtr, 2),
            (UserSgprDispatchId, 2),
            (UserSgprFlatScratchInit, 2),
            (UserSgprPrivateSegmentSize, 1),
            (UserSgprKernargPreloadLength, 1),
        ];
        sizes.into_iter().map(|(key, size)| size * self.value(target, key).min(127)).sum()
    }

    fn vgpr_granule(&self, target: &Target) -> u32 {
        if target.has(Feature::UnifiedAccumulators) || self.value(target, Key::WavefrontSize32) == 1 { 8 } else { 4 }
    }

    fn sgpr_blocks(&self, target: &Target) -> Result<u32, String> {
        let on = |key| self.value(target, key) != 0;
        // Preloaded arguments take their registers whether or not the code names them.
        let preloaded = if on(Key::UserSgprKernargPreloadLength) { self.value(target, Key::UserSgprCount) } else { 0 };
        let numbered = self.value(target, Key::NextFreeSgpr).max(preloaded);
        let all = numbered.saturating_add(extra_sgprs(
            target,
            on(Key::ReserveVcc),
            on(Key::ReserveFlatScratch),
            on(Key::ReserveXnackMask),
        ));
        let (counted, limit, allocated) = match target.generation {
            Gfx10 | Gfx11 | Gfx12 => return Ok(0),
            _ if target.has(Feature::SgprInitBug) => (all, 96, 96),
            Gfx6 | Gfx7 => (all, target.sgpr_count(), all),
            _ => (numbered, target.sgpr_count(), all),
        };
        match counted <= limit.into() {
            true => Ok(allocated.max(1).div_ceil(8) - 1),
            false => {
                Err(format!(".amdhsa_next_free_sgpr: {counted} SGPRs are more than the {limit} of {}", target.gpu.name))
            }
        }
    }

    /// The bytes, with the distance to the code left at 0, or what is wrong with the settings.
    pub fn encode(&self, target: &Target) -> Result<[u8; DESCRIPTOR_BYTES], String> {
        let require = |holds: bool, message: &str| if holds { Ok(()) } else { Err(message.to_owned()) };
        let value = |key| self.value(target, key);
        let mut bytes = [0; DESCRIPTOR_BYTES];
        for &key in Key::ALL.iter().filter(|key| key.exists_on(target)) {
            let width = key.field(target).1;
            if self.get(key).is_none() && matches!(key, Key::NextFreeVgpr | Key::NextFreeSgpr | Key::AccumOffset) {
                return Err(format!(".amdhsa_{} directive is required", key.name()));
            } else if width > 0 && u64::from(value(key)) >> width != 0 {
                return Err(format!(".amdhsa_{}: value out of range", key.name()));
            }
            set_bits(&mut bytes, key.field(target), value(key).into());
        }
        let (vgprs, shared) = (value(Key::NextFreeVgpr).max(1), value(Key::SharedVgprCount));
        let vgpr_blocks = vgprs.div_ceil(self.vgpr_granule(target)) - 1;
        require(vgpr_blocks < 64, ".amdhsa_next_free_vgpr: value out of range")?;
        set_bits(&mut bytes, VGPR_BLOCKS, vgpr_blocks.into());
        set_bits(&mut bytes, SGPR_BLOCKS, self.sgpr_blocks(target)?.into());
        if Key::AccumOffset.exists_on(target) {
            let offset = value(Key::AccumOffset);
            require(
                (4..=256).contains(&offset) && offset.is_multiple_of(4),
                "accum_offset should be in range [4..256] in increments of 4",
            )?;
            require(offset <= vgprs.next_multiple_of(4), "accum_offset exceeds total VGPR allocation")?;
            set_bits(&mut bytes, ACCUM_BLOCKS, u64::from(offset / 4 - 1));
        }
        require(
            value(Key::ReserveXnackMask) == Key::ReserveXnackMask.default(target),
            ".amdhsa_reserve_xnack_mask does not match target id",
        )?;
        require(
            value(Key::UserSgprCount) >= self.implied_user_sgprs(target),
            "amdhsa_user_sgpr_count smaller than implied by enabled user SGPRs",
        )?;
        let (preloaded, arguments) = (value(Key::UserSgprKernargPreloadLength), value(Key::KernargSize));
        require(preloaded <= 16, ".amdhsa_user_sgpr_kernarg_preload_length: value out of range")?;
        let inside =
            preloaded == 0 || arguments == 0 || 4 * (preloaded + value(Key::UserSgprKernargPreloadOffset)) <= arguments;
        require(inside, "kernarg preload length + offset is larger than the kernarg segment size")?;
        require(
            shared == 0 || value(Key::WavefrontSize32) == 0,
            "shared_vgpr_count directive not valid on wavefront size 32",
        )?;
        require(2 * shared + vgpr_blocks <= 63, "shared_vgpr_count*2 + the granulated VGPR count cannot exceed 63")?;
        Ok(bytes)
    }

    /// Settings that encode to these bytes, but for reserved bits. Register counts come out rounded up.
    pub fn decode(target: &Target, bytes: &[u8; DESCRIPTOR_BYTES]) -> Self {
        let mut descriptor = Self::default();
        for &key in Key::ALL.iter().filter(|key| key.exists_on(target) && key.field(target).1 > 0) {
            descriptor.set(key, get_bits(bytes, key.field(target)) as u32);
        }
        let blocks = |field| get_bits(bytes, field) as u32 + 1;
        let reserve = 8 * blocks(SGPR_BLOCKS) > target.sgpr_count().into() && target.generation >= Gfx8;
        let extra = extra_sgprs(target, reserve, reserve, Key::ReserveXnackMask.default(target) == 1);
        let sgprs = (8 * blocks(SGPR_BLOCKS) - extra).min(target.sgpr_count().into());
        let vgprs = blocks(VGPR_BLOCKS) * descriptor.vgpr_granule(target);
        descriptor
            .set(Key::NextFreeVgpr, vgprs)
            .set(Key::NextFreeSgpr, sgprs)
            .set(Key::AccumOffset, 4 * blocks(ACCUM_BLOCKS));
        descriptor.set(Key::ReserveVcc, reserve.into()).set(Key::ReserveFlatScratch, reserve.into());
        descriptor
    }

    /// Appends the `.amdhsa_kernel` block of a kernel, with every setting that the GPU has.
    pub fn print(&self, target: &Target, kernel: &[u8], out: &mut String) {
        let _ = writeln!(out, "\t.amdhsa_kernel {}", symbol_text(kernel));
        for &key in Key::ALL.iter().filter(|&&key| key.exists_on(target) && key != Key::ReserveXnackMask) {
            let _ = writeln!(out, "\t\t.amdhsa_{} {}", key.name(), self.value(target, key));
        }
        out.push_str("\t.end_amdhsa_kernel\n");
    }
}
