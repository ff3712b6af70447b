//! Where a kernel finds its arguments and inputs, and how functions call each other, compatibly with LLVM.

use madcap_amd_isa::{Feature, Generation, Inst, Op as I, Operand, Setting, Target};
use madcap_ir::*;

use crate::code::{Inputs, KernelSetup};

const MOST_USER_SGPRS: u32 = 16;
pub const LARGEST_GROUP: u32 = 1024;
pub const HIDDEN_ARGUMENT_BYTES: u32 = 256;
/// Where the hidden arguments hold the apertures, on GPUs that have no registers for them.
pub const PRIVATE_APERTURE_OFFSET: i32 = 192;
pub const SHARED_APERTURE_OFFSET: i32 = 196;

/// The dwords of arguments that go in VGPRs. The next VGPR has the work-item's three numbers, ten bits each.
pub const ARGUMENT_VGPRS: u32 = 31;
pub const RESULT_VGPRS: u32 = 32;
pub const ARGUMENT_SGPRS: std::ops::Range<u32> = 16..RETURN_ADDRESS as u32;
/// They hold neither arguments nor results, and need not be saved.
pub const SPARE_VGPRS: std::ops::Range<u16> = 32..40;
pub const RETURN_ADDRESS: u16 = 30;
pub const STACK_POINTER: u16 = 32;
pub const FRAME_POINTER: u16 = 33;
pub const STACK_ALIGN: u32 = 16;
/// An instruction can name no more, nor more accumulators.
pub const NUMBERED_VGPRS: u32 = 256;

/// The SGPRs for `inreg` arguments, in order.
pub fn argument_sgprs(target: &Target) -> impl Iterator<Item = u32> + use<> {
    (if has_flat_scratch(target) { 0..4 } else { 0..0 }).chain(ARGUMENT_SGPRS)
}

/// The first SGPR, and the number, of each input that a caller passes on.
pub const CALLEE_INPUTS: [(Inputs, u16, u8); 7] = [
    (Inputs::DISPATCH_POINTER, 4, 2),
    (Inputs::QUEUE_POINTER, 6, 2),
    (Inputs::HIDDEN_ARGUMENTS, 8, 2),
    (Inputs::DISPATCH_ID, 10, 2),
    (Inputs::GROUP_X, 12, 1),
    (Inputs::GROUP_Y, 13, 1),
    (Inputs::GROUP_Z, 14, 1),
];

pub const GROUPS: [Inputs; 3] = [Inputs::GROUP_X, Inputs::GROUP_Y, Inputs::GROUP_Z];
pub const ITEMS: [Inputs; 3] = [Inputs::ITEM_X, Inputs::ITEM_Y, Inputs::ITEM_Z];

/// Whether a callee must leave a register as it found it.
pub fn is_callee_saved(target: &Target, bank: crate::mir::Bank, number: u16) -> bool {
    match bank {
        crate::mir::Bank::Scalar => (32..96).contains(&number) && number % 16 < 8 || (96..106).contains(&number),
        crate::mir::Bank::Vector => number >= 40 && number % 16 >= 8,
        crate::mir::Bank::Accumulator => number >= 32 && target.has(Feature::UnifiedAccumulators),
    }
}

/// Whether the stack is reached by `scratch_*` instructions, and not through a buffer descriptor in s[0:3].
pub fn has_flat_scratch(target: &Target) -> bool {
    target.has(Feature::ArchitectedFlatScratch)
}

/// Whether an SGPR is part of the way to the stack. Only a kernel that makes no calls needs no pointers for that.
pub fn leads_to_stack(target: &Target, number: u16, has_pointers: bool) -> bool {
    number < 4 && !has_flat_scratch(target) || has_pointers && (STACK_POINTER..=FRAME_POINTER).contains(&number)
}

/// The stack pointer counts the bytes of the whole wave where the stack is a buffer.
pub fn stack_scale(target: &Target) -> u32 {
    if has_flat_scratch(target) { 1 } else { target.wave_size() }
}

/// The offset and size of each argument of a kernel, and the greatest alignment among them.
pub fn kernel_arguments(types: &Types, signature: &Signature) -> (Vec<(u32, u32)>, u32) {
    let (mut end, mut greatest) = (0u64, 4);
    let place = |param: &Param| {
        let ty = param.pointee.unwrap_or(param.ty);
        let align = param.align.filter(|_| param.pointee.is_some()).map_or(types.align(ty), Align::bytes);
        let offset = end.next_multiple_of(align);
        (end, greatest) = (offset + types.size(ty), greatest.max(align));
        (offset as u32, types.size(ty) as u32)
    };
    (signature.params.iter().map(place).collect(), greatest as u32)
}

/// The SGPRs that the hardware fills when it starts a kernel.
pub struct KernelRegisters {
    pub inputs: Vec<(Inputs, u16, u8)>,
    /// The first that holds preloaded arguments.
    pub preloaded: u16,
    /// The one with the wave's offset in scratch memory, if the kernel turns out to have any.
    pub wave_offset: u16,
}

/// Also sets the number of user SGPRs, and preloads no more dwords than there is room for.
pub fn kernel_registers(target: &Target, setup: &mut KernelSetup) -> KernelRegisters {
    const USER: [(Inputs, u8); 6] = [
        (Inputs::SCRATCH_DESCRIPTOR, 4),
        (Inputs::DISPATCH_POINTER, 2),
        (Inputs::QUEUE_POINTER, 2),
        (Inputs::KERNARG_POINTER, 2),
        (Inputs::DISPATCH_ID, 2),
        (Inputs::FLAT_SCRATCH_INIT, 2),
    ];
    let (mut inputs, mut next) = (Vec::new(), 0u16);
    let mut take = |input: Inputs, count: u8, next: &mut u16| {
        if setup.inputs.contains(input) {
            inputs.push((input, *next, count));
            *next += u16::from(count);
        }
    };
    USER.into_iter().for_each(|(input, count)| take(input, count, &mut next));
    let preloaded = next;
    setup.preloaded_dwords = setup.preloaded_dwords.min(MOST_USER_SGPRS - u32::from(next));
    next += setup.preloaded_dwords as u16;
    let groups = if target.has(Feature::ArchitectedSgprs) { &[][..] } else { &GROUPS };
    // Some gfx11 chips lose the values of a wave32 kernel that asks for fewer than 16 in all.
    if target.generation == Generation::Gfx11 && target.wave_size() == 32 {
        next = next.max(16 - groups.iter().filter(|&&input| setup.inputs.contains(input)).count() as u16);
    }
    let user_sgprs = next.into();
    groups.iter().for_each(|&input| take(input, 1, &mut next));
    setup.user_sgprs = user_sgprs;
    KernelRegisters { inputs, preloaded, wave_offset: next }
}

/// How many VGPRs a SIMD has for each lane, the multiple in which they are handed out, and the most waves it holds.
pub fn vector_file(target: &Target) -> (u32, u32, u32) {
    let scale = 64 / target.wave_size();
    match target.generation {
        _ if target.has(Feature::UnifiedAccumulators) => (512, 8, 8),
        _ if target.has(Feature::LargeVgprFile) => (768 * scale, 12 * scale, 16),
        Generation::Gfx10 if !target.has(Feature::Gfx103) => (512 * scale, 4 * scale, 20),
        Generation::Gfx10 | Generation::Gfx11 | Generation::Gfx12 => (512 * scale, 8 * scale, 16),
        _ => (256, 4, 10),
    }
}

/// How many waves fit on a SIMD, as far as vector registers decide.
pub fn occupancy(target: &Target, vgprs: u32) -> u32 {
    let (total, granule, most) = vector_file(target);
    (total / vgprs.max(1).next_multiple_of(granule)).clamp(1, most)
}

/// The most vector registers, with accumulators where they share the file, that leave room for so many waves.
pub fn vgprs_for_occupancy(target: &Target, waves: u32) -> u32 {
    let (total, granule, most) = vector_file(target);
    (total / waves.clamp(1, most) / granule * granule).min(if target.has(Feature::UnifiedAccumulators) {
        512
    } else {
        256
    })
}

/// How many waves of one group a SIMD must hold.
pub fn least_occupancy(target: &Target, group_size: u32) -> u32 {
    let simds = if target.generation >= Generation::Gfx10 && target.has(Feature::CuMode) { 2 } else { 4 };
    group_size.div_ceil(target.wave_size()).div_ceil(simds)
}

/// A function may be called from the largest of groups.
pub fn callee_vgpr_limit(target: &Target) -> u32 {
    vgprs_for_occupancy(target, least_occupancy(target, LARGEST_GROUP))
}

/// How many SGPRs a function may number, leaving room for VCC and its kin.
pub fn sgpr_limit(target: &Target) -> u32 {
    match target.generation {
        _ if target.has(Feature::SgprInitBug) => 90,
        Generation::Gfx6 | Generation::Gfx7 => 100,
        _ => target.sgpr_count().into(),
    }
}

/// gfx90a takes a wrong amount for a 64-bit shift from the last VGPR that a wave has.
pub fn reads_past_shift_amount(inst: &Inst, target: &Target) -> bool {
    target.generation == Generation::Gfx90a
        && matches!(inst.op(), I::V_LSHLREV_B64 | I::V_LSHRREV_B64 | I::V_ASHRREV_I64)
}

/// The scalar offset of a buffer access that has none.
pub fn no_offset(target: &Target) -> Operand {
    if target.generation >= Generation::Gfx12 { Operand::NULL } else { const { Operand::integer(0).unwrap() } }
}

/// Whether XNACK may run memory instructions again.
pub fn replays_accesses(target: &Target) -> bool {
    matches!(target.xnack, Setting::Any | Setting::On)
}
