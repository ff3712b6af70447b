//! The names and bit fields inside immediate operands, for the printer and the parser alike.

use std::ops::RangeInclusive;

use crate::Generation::*;
use crate::{Feature, Flags, Format, Generation, Inst, Slot, Target};

/// Names for numbers, each with the first and last generation that has it.
#[derive(Clone, Copy)]
pub struct Names(&'static [(u8, Generation, Generation, &'static str)]);

impl Names {
    fn on(self, target: &Target) -> impl Iterator<Item = (u32, &'static str)> {
        let (generation, newer) = (target.generation, target.has(Feature::Gfx103));
        let held = move |name: &str| match name {
            "XNACK_MASK" => !newer,
            "SHADER_CYCLES" => newer,
            _ => true,
        };
        let entries = self.0.iter().filter(move |entry| generation.within(entry.1, entry.2) && held(entry.3));
        entries.map(|entry| (entry.0.into(), entry.3))
    }

    pub fn name(self, target: &Target, number: u32) -> Option<&'static str> {
        self.on(target).find(|entry| entry.0 == number).map(|entry| entry.1)
    }

    pub fn number(self, target: &Target, name: &[u8]) -> Option<u32> {
        self.on(target).find(|entry| entry.1.as_bytes() == name).map(|entry| entry.0)
    }

    /// Whether any GPU has the name.
    pub fn knows(self, name: &[u8]) -> bool {
        self.0.iter().any(|entry| entry.3.as_bytes() == name)
    }
}

/// After `HW_REG_`. Where a number has two names, the first is printed.
pub const HARDWARE_REGISTERS: Names = Names(&[
    (1, Gfx12, Gfx12, "WAVE_MODE"),
    (1, Gfx6, Gfx12, "MODE"),
    (2, Gfx12, Gfx12, "WAVE_STATUS"),
    (2, Gfx6, Gfx12, "STATUS"),
    (3, Gfx6, Gfx11, "TRAPSTS"),
    (4, Gfx6, Gfx94, "HW_ID"),
    (4, Gfx12, Gfx12, "WAVE_STATE_PRIV"),
    (4, Gfx12, Gfx12, "STATE_PRIV"),
    (5, Gfx12, Gfx12, "WAVE_GPR_ALLOC"),
    (5, Gfx6, Gfx12, "GPR_ALLOC"),
    (6, Gfx12, Gfx12, "WAVE_LDS_ALLOC"),
    (6, Gfx6, Gfx12, "LDS_ALLOC"),
    (7, Gfx6, Gfx12, "IB_STS"),
    (10, Gfx12, Gfx12, "PERF_SNAPSHOT_DATA"),
    (11, Gfx12, Gfx12, "PERF_SNAPSHOT_PC_LO"),
    (12, Gfx12, Gfx12, "PERF_SNAPSHOT_PC_HI"),
    (15, Gfx9, Gfx11, "SH_MEM_BASES"),
    (15, Gfx12, Gfx12, "PERF_SNAPSHOT_DATA1"),
    (16, Gfx9, Gfx10, "TBA_LO"),
    (16, Gfx12, Gfx12, "PERF_SNAPSHOT_DATA2"),
    (17, Gfx9, Gfx10, "TBA_HI"),
    (17, Gfx12, Gfx12, "WAVE_EXCP_FLAG_PRIV"),
    (17, Gfx12, Gfx12, "EXCP_FLAG_PRIV"),
    (18, Gfx9, Gfx10, "TMA_LO"),
    (18, Gfx11, Gfx11, "PERF_SNAPSHOT_PC_LO"),
    (18, Gfx12, Gfx12, "WAVE_EXCP_FLAG_USER"),
    (18, Gfx12, Gfx12, "EXCP_FLAG_USER"),
    (19, Gfx9, Gfx10, "TMA_HI"),
    (19, Gfx11, Gfx11, "PERF_SNAPSHOT_PC_HI"),
    (19, Gfx12, Gfx12, "WAVE_TRAP_CTRL"),
    (19, Gfx12, Gfx12, "TRAP_CTRL"),
    (20, Gfx94, Gfx94, "XCC_ID"),
    (20, Gfx10, Gfx11, "FLAT_SCR_LO"),
    (20, Gfx12, Gfx12, "WAVE_SCRATCH_BASE_LO"),
    (20, Gfx12, Gfx12, "SCRATCH_BASE_LO"),
    (21, Gfx94, Gfx94, "SQ_PERF_SNAPSHOT_DATA"),
    (21, Gfx10, Gfx11, "FLAT_SCR_HI"),
    (21, Gfx12, Gfx12, "WAVE_SCRATCH_BASE_HI"),
    (21, Gfx12, Gfx12, "SCRATCH_BASE_HI"),
    (22, Gfx94, Gfx94, "SQ_PERF_SNAPSHOT_DATA1"),
    (22, Gfx10, Gfx10, "XNACK_MASK"),
    (23, Gfx94, Gfx94, "SQ_PERF_SNAPSHOT_PC_LO"),
    (23, Gfx12, Gfx12, "WAVE_HW_ID1"),
    (23, Gfx10, Gfx12, "HW_ID1"),
    (23, Gfx10, Gfx10, "HW_ID"),
    (24, Gfx94, Gfx94, "SQ_PERF_SNAPSHOT_PC_HI"),
    (24, Gfx12, Gfx12, "WAVE_HW_ID2"),
    (24, Gfx10, Gfx12, "HW_ID2"),
    (25, Gfx10, Gfx10, "POPS_PACKER"),
    (26, Gfx12, Gfx12, "WAVE_SCHED_MODE"),
    (27, Gfx11, Gfx11, "PERF_SNAPSHOT_DATA"),
    (29, Gfx10, Gfx11, "SHADER_CYCLES"),
    (29, Gfx12, Gfx12, "SHADER_CYCLES_LO"),
    (30, Gfx12, Gfx12, "SHADER_CYCLES_HI"),
    (31, Gfx12, Gfx12, "WAVE_DVGPR_ALLOC_LO"),
    (31, Gfx12, Gfx12, "DVGPR_ALLOC_LO"),
    (32, Gfx12, Gfx12, "WAVE_DVGPR_ALLOC_HI"),
    (32, Gfx12, Gfx12, "DVGPR_ALLOC_HI"),
]);

/// The operand of `s_getreg_b32` and `s_setreg_b32`.
pub const fn hardware_register(id: u32, offset: u32, width: u32) -> u32 {
    id | offset << 6 | (width - 1) << 11
}

/// After `MSG_`.
pub const MESSAGES: Names = Names(&[
    (1, Gfx6, Gfx12, "INTERRUPT"),
    (2, Gfx6, Gfx10, "GS"),
    (2, Gfx11, Gfx12, "HS_TESSFACTOR"),
    (3, Gfx6, Gfx10, "GS_DONE"),
    (3, Gfx11, Gfx12, "DEALLOC_VGPRS"),
    (4, Gfx8, Gfx10, "SAVEWAVE"),
    (5, Gfx9, Gfx11, "STALL_WAVE_GEN"),
    (6, Gfx9, Gfx11, "HALT_WAVES"),
    (7, Gfx9, Gfx10, "ORDERED_PS_DONE"),
    (8, Gfx9, Gfx10, "EARLY_PRIM_DEALLOC"),
    (9, Gfx9, Gfx12, "GS_ALLOC_REQ"),
    (10, Gfx9, Gfx10, "GET_DOORBELL"),
    (11, Gfx10, Gfx10, "GET_DDID"),
    (15, Gfx6, Gfx12, "SYSMSG"),
    (128, Gfx11, Gfx12, "RTN_GET_DOORBELL"),
    (129, Gfx11, Gfx12, "RTN_GET_DDID"),
    (130, Gfx11, Gfx12, "RTN_GET_TMA"),
    (131, Gfx11, Gfx12, "RTN_GET_REALTIME"),
    (132, Gfx11, Gfx12, "RTN_SAVE_WAVE"),
    (133, Gfx11, Gfx12, "RTN_GET_TBA"),
    (134, Gfx11, Gfx12, "RTN_GET_TBA_TO_PC"),
    (135, Gfx12, Gfx12, "RTN_GET_SE_AID_ID"),
]);

/// The operations of a message. One that has none takes no operation.
pub fn message_operations(target: &Target, message: u32) -> Option<Names> {
    const GS: &[(u8, Generation, Generation, &str)] = &[
        (0, Gfx6, Gfx10, "GS_OP_NOP"),
        (1, Gfx6, Gfx10, "GS_OP_CUT"),
        (2, Gfx6, Gfx10, "GS_OP_EMIT"),
        (3, Gfx6, Gfx10, "GS_OP_EMIT_CUT"),
    ];
    const SYSTEM: Names = Names(&[
        (1, Gfx6, Gfx12, "SYSMSG_OP_ECC_ERR_INTERRUPT"),
        (2, Gfx6, Gfx12, "SYSMSG_OP_REG_RD"),
        (3, Gfx6, Gfx8, "SYSMSG_OP_HOST_TRAP_ACK"),
        (4, Gfx6, Gfx12, "SYSMSG_OP_TTRACE_PC"),
    ]);
    match message {
        2 if target.generation < Gfx11 => Some(Names(&GS[1..])),
        3 if target.generation < Gfx11 => Some(Names(GS)),
        15 => Some(SYSTEM),
        _ => None,
    }
}

pub fn message_has_stream(target: &Target, message: u32, operation: u32) -> bool {
    target.generation < Gfx11 && matches!(message, 2 | 3) && operation != 0
}

/// A counter in the operand of a wait. One that outgrew its field has its high bits elsewhere.
#[derive(Clone, Copy)]
pub struct Counter {
    pub name: &'static str,
    /// Shift and width.
    low: (u8, u8),
    high: (u8, u8),
}

const fn counter(name: &'static str, shift: u8, width: u8) -> Counter {
    Counter { name, low: (shift, width), high: (0, 0) }
}

impl Counter {
    /// The value that waits for nothing.
    pub fn maximum(self) -> u32 {
        (1 << (self.low.1 + self.high.1)) - 1
    }

    pub fn get(self, operand: u32) -> u32 {
        let field = |(shift, width): (u8, u8)| operand >> shift & ((1 << width) - 1);
        field(self.low) | field(self.high) << self.low.1
    }

    pub fn set(self, operand: u32, value: u32) -> u32 {
        let spread = |value: u32| (value & ((1 << self.low.1) - 1)) << self.low.0 | value >> self.low.1 << self.high.0;
        operand & !spread(self.maximum()) | spread(value.min(self.maximum()))
    }

    /// The operand in which none of `counters` waits.
    pub fn idle(counters: &[Self]) -> u32 {
        counters.iter().fold(0, |operand, counter| counter.set(operand, u32::MAX))
    }
}

/// `vmcnt`, `expcnt` and `lgkmcnt` in `s_waitcnt`.
pub fn wait_counters(target: &Target) -> [Counter; 3] {
    let generation = target.generation;
    if generation >= Gfx11 {
        return [counter("vmcnt", 10, 6), counter("expcnt", 0, 3), counter("lgkmcnt", 4, 6)];
    }
    let vmcnt = Counter { high: (14, if generation >= Gfx9 { 2 } else { 0 }), ..counter("vmcnt", 0, 4) };
    [vmcnt, counter("expcnt", 4, 3), counter("lgkmcnt", 8, if generation == Gfx10 { 6 } else { 4 })]
}

/// The counters of `s_waitcnt_depctr`.
pub fn dependency_counters(target: &Target) -> &'static [Counter] {
    const COUNTERS: &[Counter] = &[
        counter("depctr_hold_cnt", 7, 1),
        counter("depctr_sa_sdst", 0, 1),
        counter("depctr_va_vdst", 12, 4),
        counter("depctr_va_sdst", 9, 3),
        counter("depctr_va_ssrc", 8, 1),
        counter("depctr_va_vcc", 1, 1),
        counter("depctr_vm_vsrc", 2, 3),
    ];
    &COUNTERS[usize::from(!target.has(Feature::Gfx103))..]
}

/// Names for 0, 1, 2 and so on, separated by spaces.
#[derive(Clone, Copy)]
pub struct List(&'static str);

impl List {
    pub fn name(self, number: u32) -> Option<&'static str> {
        self.0.split(' ').nth(number as usize).filter(|name| *name != "-")
    }

    pub fn number(self, name: &[u8]) -> Option<u32> {
        self.0.as_bytes().split(|&byte| byte == b' ').position(|known| known == name).map(|number| number as u32)
    }
}

const DELAY_INSTRUCTIONS: List = List(
    "NO_DEP VALU_DEP_1 VALU_DEP_2 VALU_DEP_3 VALU_DEP_4 TRANS32_DEP_1 TRANS32_DEP_2 TRANS32_DEP_3 FMA_ACCUM_CYCLE_1 \
     SALU_CYCLE_1 SALU_CYCLE_2 SALU_CYCLE_3",
);
/// The fields of `s_delay_alu`.
pub const DELAYS: [(Counter, List); 3] = [
    (counter("instid0", 0, 4), DELAY_INSTRUCTIONS),
    (counter("instskip", 4, 3), List("SAME NEXT SKIP_1 SKIP_2 SKIP_3 SKIP_4")),
    (counter("instid1", 7, 4), DELAY_INSTRUCTIONS),
];
pub const GPR_INDEX_MODES: List = List("SRC0 SRC1 SRC2 DST");
pub const PARAMETERS: List = List("p10 p20 p0");
pub const SDWA_SELECTS: List = List("BYTE_0 BYTE_1 BYTE_2 BYTE_3 WORD_0 WORD_1 DWORD");
pub const SDWA_UNUSED: List = List("UNUSED_PAD UNUSED_SEXT UNUSED_PRESERVE");
pub const SCOPES: List = List("SCOPE_CU SCOPE_SE SCOPE_DEV SCOPE_SYS");
/// After `SQ_RSRC_IMG_`.
pub const DIMENSIONS: List = List("1D 2D 3D CUBE 1D_ARRAY 2D_ARRAY 2D_MSAA 2D_MSAA_ARRAY");
/// After `UC_VERSION_`.
pub const VERSIONS: List = List("GFX7 - - - GFX10 - GFX11 - - GFX12");
/// After `UC_VERSION_`, for bits 13 to 15.
pub const VERSION_BITS: List = List("W64_BIT W32_BIT MDP_BIT");

/// The operand of `s_version` by its names, if it has no other bits.
pub fn version_text(value: u32) -> Option<String> {
    let mut text =
        VERSIONS.name(value & 0xff).map_or_else(|| (value & 0xff).to_string(), |name| format!("UC_VERSION_{name}"));
    for bit in (0..3).filter(|bit| value >> (13 + bit) & 1 == 1) {
        let left = if text.contains('|') { format!("({text})") } else { text };
        text = format!("{left}|UC_VERSION_{}", VERSION_BITS.name(bit)?);
    }
    (value & 0x1f00 == 0).then_some(text)
}

/// After `BUF_DATA_FORMAT_`.
pub const DATA_FORMATS: List = List(
    "INVALID 8 16 8_8 32 16_16 10_11_11 11_11_10 10_10_10_2 2_10_10_10 8_8_8_8 32_32 16_16_16_16 32_32_32 32_32_32_32 RESERVED_15",
);

/// After `BUF_NUM_FORMAT_`.
pub fn number_formats(target: &Target) -> List {
    List(match target.generation {
        Gfx6 | Gfx7 => "UNORM SNORM USCALED SSCALED UINT SINT SNORM_OGL FLOAT",
        Gfx10 | Gfx11 | Gfx12 => "UNORM SNORM USCALED SSCALED UINT SINT - FLOAT",
        _ => "UNORM SNORM USCALED SSCALED UINT SINT RESERVED_6 FLOAT",
    })
}

/// The data and number format of each of gfx10's and later GPUs' buffer formats, in their order.
pub fn unified_formats(target: &Target) -> impl Iterator<Item = (u32, u32)> {
    // For each data format, a bit for each number format that it comes in.
    const GFX10: [u8; 15] = [1, 0x3f, 0xbf, 0x3f, 0xb0, 0xbf, 0xbf, 0xbf, 0x3f, 0x3f, 0x3f, 0xb0, 0xbf, 0xb0, 0xb0];
    const GFX11: [u8; 15] = [1, 0x3f, 0xbf, 0x3f, 0xb0, 0xbf, 0x80, 0x80, 0x33, 0x3f, 0x3f, 0xb0, 0xbf, 0xb0, 0xb0];
    let sets = if target.generation == Gfx10 { GFX10 } else { GFX11 };
    (0..)
        .zip(sets)
        .flat_map(|(data, set)| (0..8).filter(move |number| set >> number & 1 == 1).map(move |number| (data, number)))
}

/// The prefix and the names of `th` in an instruction. With the widest scope, 3 is `BYPASS` instead.
pub fn temporal_hints(inst: &Inst) -> (&'static str, List) {
    let row = inst.row;
    if row.has(Flags::ATOMIC) {
        ("TH_ATOMIC_", List("RT RETURN NT NT_RETURN CASCADE_RT - CASCADE_NT"))
    } else if row.operand(Slot::DATA).is_some() && row.format != Format::Smem {
        ("TH_STORE_", List("RT NT HT WB NT_RT RT_NT NT_HT NT_WB"))
    } else {
        ("TH_LOAD_", List("RT NT HT LU NT_RT RT_NT NT_HT"))
    }
}

/// The name, first number and count of each kind of export target.
pub const EXPORT_TARGETS: [(&str, u32, u32); 7] = [
    ("null", 9, 0),
    ("mrtz", 8, 0),
    ("prim", 20, 0),
    ("mrt", 0, 8),
    ("pos", 12, 5),
    ("dual_src_blend", 21, 2),
    ("param", 32, 32),
];

/// The name of an export target that the GPU has, and its index if it takes one.
pub fn export_target(target: &Target, number: u32) -> Option<(&'static str, Option<u32>)> {
    let exists = match number {
        9 | 32.. => target.generation < Gfx11,
        16 | 20 => target.generation >= Gfx10,
        21 | 22 => target.generation >= Gfx11,
        _ => true,
    };
    let within = |&(_, first, count): &(&str, u32, u32)| (first..first + count.max(1)).contains(&number);
    let (name, first, count) = EXPORT_TARGETS.into_iter().find(within).filter(|_| exists)?;
    Some((name, (count > 0).then(|| number - first)))
}

/// A pattern of lanes for DPP.
pub struct DppControl {
    pub name: &'static str,
    /// The code for the first argument, and the arguments. `None` if it takes none.
    first: u32,
    pub arguments: Option<RangeInclusive<u32>>,
    pub feature: Feature,
}

const fn dpp(name: &'static str, first: u32, arguments: Option<RangeInclusive<u32>>, feature: Feature) -> DppControl {
    DppControl { name, first, arguments, feature }
}

pub static DPP_CONTROLS: [DppControl; 15] = [
    dpp("quad_perm", 0, Some(0..=255), Feature::Dpp),
    dpp("row_shl", 0x101, Some(1..=15), Feature::Dpp),
    dpp("row_shr", 0x111, Some(1..=15), Feature::Dpp),
    dpp("row_ror", 0x121, Some(1..=15), Feature::Dpp),
    dpp("wave_shl", 0x130, Some(1..=1), Feature::DppWaveShifts),
    dpp("wave_rol", 0x134, Some(1..=1), Feature::DppWaveShifts),
    dpp("wave_shr", 0x138, Some(1..=1), Feature::DppWaveShifts),
    dpp("wave_ror", 0x13c, Some(1..=1), Feature::DppWaveShifts),
    dpp("row_mirror", 0x140, None, Feature::Dpp),
    dpp("row_half_mirror", 0x141, None, Feature::Dpp),
    dpp("row_bcast", 0x142, Some(15..=15), Feature::DppWaveShifts),
    dpp("row_bcast", 0x143, Some(31..=31), Feature::DppWaveShifts),
    dpp("row_newbcast", 0x150, Some(0..=15), Feature::DppNewBroadcast),
    dpp("row_share", 0x150, Some(0..=15), Feature::Dpp8),
    dpp("row_xmask", 0x160, Some(0..=15), Feature::Dpp8),
];

impl DppControl {
    pub fn encode(&self, argument: u32) -> Option<u32> {
        let arguments = self.arguments.clone().unwrap_or(0..=0);
        arguments.contains(&argument).then(|| self.first + argument - arguments.start())
    }

    /// The pattern that a code stands for on this GPU, and its argument.
    pub fn decode(target: &Target, code: u32) -> Option<(&'static Self, u32)> {
        DPP_CONTROLS.iter().filter(|control| target.has(control.feature)).find_map(|control| {
            let argument =
                code.checked_sub(control.first)?.checked_add(control.arguments.as_ref().map_or(0, |a| *a.start()))?;
            control.encode(argument).map(|_| (control, argument))
        })
    }
}
