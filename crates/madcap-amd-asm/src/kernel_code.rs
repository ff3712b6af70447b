//! `.amd_kernel_code_t`: the 256-byte header that kernels had before descriptors, which Mesa still uses.

use madcap_amd_isa::{Feature, Generation, Target};

use crate::descriptor::set_bits;

/// `name:width` for each field in order. `|` separates a field's names, and `-` is padding.
const FIELDS: &str = "amd_code_version_major|kernel_code_version_major:32 amd_code_version_minor|kernel_code_version_minor:32 \
    amd_machine_kind|machine_kind:16 amd_machine_version_major|machine_version_major:16 \
    amd_machine_version_minor|machine_version_minor:16 amd_machine_version_stepping|machine_version_stepping:16 \
    kernel_code_entry_byte_offset:64 -:64 kernel_code_prefetch_byte_size:64 -:64 \
    granulated_workitem_vgpr_count|compute_pgm_rsrc1_vgprs:6 granulated_wavefront_sgpr_count|compute_pgm_rsrc1_sgprs:4 \
    priority|compute_pgm_rsrc1_priority:2 float_mode|compute_pgm_rsrc1_float_mode:8 priv|compute_pgm_rsrc1_priv:1 \
    enable_dx10_clamp|compute_pgm_rsrc1_dx10_clamp:1 debug_mode|compute_pgm_rsrc1_debug_mode:1 \
    enable_ieee_mode|compute_pgm_rsrc1_ieee_mode:1 -:5 enable_wgp_mode|compute_pgm_rsrc1_wgp_mode:1 \
    enable_mem_ordered|compute_pgm_rsrc1_mem_ordered:1 enable_fwd_progress|compute_pgm_rsrc1_fwd_progress:1 \
    enable_sgpr_private_segment_wave_byte_offset|compute_pgm_rsrc2_scratch_en:1 user_sgpr_count|compute_pgm_rsrc2_user_sgpr:5 \
    enable_trap_handler|compute_pgm_rsrc2_trap_handler:1 enable_sgpr_workgroup_id_x|compute_pgm_rsrc2_tgid_x_en:1 \
    enable_sgpr_workgroup_id_y|compute_pgm_rsrc2_tgid_y_en:1 enable_sgpr_workgroup_id_z|compute_pgm_rsrc2_tgid_z_en:1 \
    enable_sgpr_workgroup_info|compute_pgm_rsrc2_tg_size_en:1 enable_vgpr_workitem_id|compute_pgm_rsrc2_tidig_comp_cnt:2 \
    enable_exception_msb|compute_pgm_rsrc2_excp_en_msb:2 granulated_lds_size|compute_pgm_rsrc2_lds_size:9 \
    enable_exception|compute_pgm_rsrc2_excp_en:7 -:1 \
    enable_sgpr_private_segment_buffer:1 enable_sgpr_dispatch_ptr:1 enable_sgpr_queue_ptr:1 \
    enable_sgpr_kernarg_segment_ptr:1 enable_sgpr_dispatch_id:1 enable_sgpr_flat_scratch_init:1 \
    enable_sgpr_private_segment_size:1 enable_sgpr_grid_workgroup_count_x:1 enable_sgpr_grid_workgroup_count_y:1 \
    enable_sgpr_grid_workgroup_count_z:1 enable_wavefront_size32:1 -:5 enable_ordered_append_gds:1 private_element_size:2 \
    is_ptr64:1 is_dynamic_callstack:1 is_debug_enabled:1 is_xnack_enabled:1 -:9 \
    workitem_private_segment_byte_size:32 workgroup_group_segment_byte_size:32 gds_segment_byte_size:32 \
    kernarg_segment_byte_size:64 workgroup_fbarrier_count:32 wavefront_sgpr_count:16 workitem_vgpr_count:16 \
    reserved_vgpr_first:16 reserved_vgpr_count:16 reserved_sgpr_first:16 reserved_sgpr_count:16 \
    debug_wavefront_private_segment_offset_sgpr:16 debug_private_segment_buffer_sgpr:16 kernarg_segment_alignment:8 \
    group_segment_alignment:8 private_segment_alignment:8 wavefront_size:8 call_convention:32 -:96 \
    runtime_loader_kernel_symbol:64";

/// The first bit and the width of a field. One that is accepted and unused has no width.
pub fn field(name: &[u8]) -> Option<(u16, u8)> {
    match name {
        b"max_scratch_backing_memory_byte_size" => return Some((0, 0)),
        b"compute_pgm_resource_registers" => return Some((48 * 8, 64)),
        _ => {}
    }
    let mut bit = 0;
    FIELDS.split(' ').find_map(|field| {
        let (names, width) = field.split_once(':')?;
        let width: u8 = width.parse().ok()?;
        bit += u16::from(width);
        names.split('|').any(|known| known.as_bytes() == name).then_some((bit - u16::from(width), width))
    })
}

pub fn defaults(target: &Target) -> [u8; 256] {
    let ([major, minor, stepping], rdna) = (target.gpu.version(), target.generation >= Generation::Gfx10);
    let values = [
        ("amd_code_version_major", 1),
        ("amd_code_version_minor", 2),
        ("amd_machine_kind", 1),
        ("amd_machine_version_major", major),
        ("amd_machine_version_minor", minor),
        ("amd_machine_version_stepping", stepping),
        ("kernel_code_entry_byte_offset", 256),
        ("enable_wgp_mode", (rdna && !target.has(Feature::CuMode)).into()),
        ("enable_mem_ordered", rdna.into()),
        ("enable_fwd_progress", rdna.into()),
        ("enable_wavefront_size32", target.has(Feature::Wave32).into()),
        ("kernarg_segment_alignment", 4),
        ("group_segment_alignment", 4),
        ("private_segment_alignment", 4),
        ("wavefront_size", target.wave_size().ilog2()),
        ("call_convention", u32::MAX),
    ];
    let mut bytes = [0; 256];
    for (name, value) in values {
        set_bits(&mut bytes, field(name.as_bytes()).unwrap_or_default(), value.into());
    }
    bytes
}
