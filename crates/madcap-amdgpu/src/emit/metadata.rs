//! The metadata of a kernel, from which the runtime learns its arguments.

use super::*;
use crate::code::{Inputs, KernelSetup};
use crate::space;
use madcap_amd_isa::Feature;
use madcap_ir::Kind;

/// The offset, size and kind of the arguments that the runtime fills in.
#[rustfmt::skip]
const HIDDEN_ARGUMENTS: &[(u32, u32, &str)] = &[
    (0, 4, "block_count_x"), (4, 4, "block_count_y"), (8, 4, "block_count_z"),
    (12, 2, "group_size_x"), (14, 2, "group_size_y"), (16, 2, "group_size_z"),
    (18, 2, "remainder_x"), (20, 2, "remainder_y"), (22, 2, "remainder_z"),
    (40, 8, "global_offset_x"), (48, 8, "global_offset_y"), (56, 8, "global_offset_z"), (64, 2, "grid_dims"),
    (80, 8, "hostcall_buffer"), (88, 8, "multigrid_sync_arg"), (96, 8, "heap_v1"), (104, 8, "default_queue"),
    (112, 8, "completion_action"), (120, 4, "dynamic_lds_size"),
    (192, 4, "private_base"), (196, 4, "shared_base"), (200, 8, "queue_ptr"),
];

/// The same where a module that was made for code object version 4 looks for them, and what madcap's own code reads.
#[rustfmt::skip]
const OLD_HIDDEN_ARGUMENTS: &[(u32, u32, &str)] = &[
    (0, 8, "global_offset_x"), (8, 8, "global_offset_y"), (16, 8, "global_offset_z"), (24, 8, "hostcall_buffer"),
    (32, 8, "default_queue"), (40, 8, "completion_action"), (48, 8, "multigrid_sync_arg"),
    (192, 4, "private_base"), (196, 4, "shared_base"),
];

impl Listing<'_> {
    pub(super) fn metadata(&self, kernel: Symbol, setup: &KernelSetup, resources: &Resources) -> Metadata {
        let (target, prototype) = (self.program.target, self.program.module.prototype(kernel));
        let argument = |offset: u32, size: u32, kind: &str, space: Option<&str>| {
            let always = [(".offset", offset.into()), (".size", size.into()), (".value_kind", kind.into())];
            Metadata::map(always.into_iter().chain(space.map(|space| (".address_space", space.into()))))
        };
        let own = prototype.iter().flat_map(|prototype| &prototype.signature.params).zip(&setup.arguments).map(
            |(param, &(offset, size))| match (param.ty.kind() == Kind::Pointer
                && !param.ty.is_vector()
                && param.pointee.is_none())
            .then(|| param.ty.space())
            {
                Some(space::LDS) => {
                    let Metadata::Map(mut map) = argument(offset, size, "dynamic_shared_pointer", Some("local")) else {
                        unreachable!()
                    };
                    map.insert(".pointee_align".into(), param.align.map_or(1, |align| align.bytes() as u32).into());
                    Metadata::Map(map)
                }
                Some(space::GLOBAL) => argument(offset, size, "global_buffer", Some("global")),
                Some(space::CONSTANT) => argument(offset, size, "global_buffer", Some("constant")),
                Some(space::FLAT) => argument(offset, size, "global_buffer", Some("generic")),
                _ => argument(offset, size, "by_value", None),
            },
        );
        let attribute = |name| prototype.and_then(|prototype| prototype.attributes.get(name));
        let is_waived = |name| attribute(name).is_some();
        let is_old = self.program.module.flag("amdhsa_code_object_version").is_some_and(|flag| flag < 500);
        let hidden =
            if is_old { OLD_HIDDEN_ARGUMENTS } else { HIDDEN_ARGUMENTS }.iter().filter(|(.., kind)| match *kind {
                _ if !setup.inputs.contains(Inputs::HIDDEN_ARGUMENTS) => false,
                "hostcall_buffer" => !is_waived("amdgpu-no-hostcall-ptr"),
                "multigrid_sync_arg" => !is_waived("amdgpu-no-multigrid-sync-arg"),
                "heap_v1" => !is_waived("amdgpu-no-heap-ptr"),
                "default_queue" => !is_waived("amdgpu-no-default-queue"),
                "completion_action" => !is_waived("amdgpu-no-completion-action"),
                "queue_ptr" => !is_waived("amdgpu-no-queue-ptr"),
                "dynamic_lds_size" => setup.uses_dynamic_lds,
                "private_base" | "shared_base" => !target.has(Feature::ApertureRegisters),
                _ => true,
            });
        let hidden = hidden
            .map(|&(offset, size, kind)| argument(setup.hidden_offset + offset, size, &format!("hidden_{kind}"), None));
        let always = [
            (".name", resources.kernel.as_str().into()),
            (".symbol", Metadata::Text(format!("{}.kd", resources.kernel))),
            (".args", Metadata::List(own.chain(hidden).collect())),
            (".kernarg_segment_size", setup.kernarg_bytes.into()),
            (".kernarg_segment_align", setup.kernarg_align.into()),
            (".group_segment_fixed_size", setup.lds_bytes.into()),
            (".private_segment_fixed_size", resources.scratch_bytes.into()),
            (".uses_dynamic_stack", resources.has_dynamic_stack.into()),
            (".max_flat_workgroup_size", setup.max_group_size.into()),
            (".wavefront_size", target.wave_size().into()),
            (".sgpr_count", resources.sgprs.into()),
            (".vgpr_count", resources.vgprs.into()),
            (".sgpr_spill_count", resources.spilled_sgprs.into()),
            (".vgpr_spill_count", resources.spilled_vgprs.into()),
        ];
        let sizes = |list: &str| {
            Metadata::List(list.split(',').filter_map(|size| size.parse::<u32>().ok()).map(Into::into).collect())
        };
        let optional = [
            (".agpr_count", target.has(Feature::Matrix).then(|| resources.agprs.into())),
            (".reqd_workgroup_size", attribute("reqd_work_group_size").map(sizes)),
            (
                ".uniform_work_group_size",
                attribute("uniform-work-group-size").filter(|&is_set| is_set != "false").map(|_| 1.into()),
            ),
            (
                ".workgroup_processor_mode",
                (target.generation >= Generation::Gfx10).then(|| u32::from(!target.has(Feature::CuMode)).into()),
            ),
            (
                ".kind",
                attribute("device-init").map(|_| "init".into()).or(attribute("device-fini").map(|_| "fini".into())),
            ),
        ];
        Metadata::map(always.into_iter().chain(optional.into_iter().filter_map(|(key, value)| Some((key, value?)))))
    }
}
