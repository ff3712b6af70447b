//! What a loader is told of each kernel: its descriptor and its metadata.

use std::fmt;

use madcap_amd_asm::descriptor::{Descriptor, Key, extra_sgprs};
use madcap_amd_isa::{Feature, Setting};
use madcap_ir::Kind;
use rustc_hash::FxHashMap;

use super::*;
use crate::code::{Inputs, KernelSetup, Usage};
use crate::{abi, space};

/// What a kernel needs, with all that it calls.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    pub kernel: String,
    pub sgprs: u32,
    /// With the accumulators, where they share the file.
    pub vgprs: u32,
    pub agprs: u32,
    pub lds_bytes: u32,
    /// For each lane.
    pub scratch_bytes: u32,
    /// Whether recursion or an unknown callee may need more scratch than that.
    pub has_dynamic_stack: bool,
    pub spilled_sgprs: u32,
    pub spilled_vgprs: u32,
    /// The waves that fit on a SIMD, as far as vector registers decide.
    pub occupancy: u32,
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            kernel, sgprs, vgprs, agprs, lds_bytes, scratch_bytes, spilled_sgprs, spilled_vgprs, occupancy, ..
        } = self;
        write!(
            f,
            "{}: {sgprs} SGPRs, {vgprs} VGPRs ({agprs} AGPRs), {lds_bytes} bytes of LDS, ",
            madcap_ir::diagnostic::Printable(kernel)
        )?;
        write!(f, "{scratch_bytes}{} of scratch, ", if self.has_dynamic_stack { " or more" } else { "" })?;
        write!(f, "{spilled_sgprs} SGPRs and {spilled_vgprs} VGPRs spilled, occupancy {occupancy}")
    }
}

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
    /// A function's usage with that of its callees, and whether its stack has no known bound.
    fn total_usage(&self, root: Symbol, totals: &mut FxHashMap<Symbol, Option<(Usage, bool)>>) -> (Usage, bool) {
        // Any function keeps within these, whoever compiled it.
        let foreign = Usage {
            sgprs: abi::sgpr_limit(self.program.target),
            vgprs: abi::callee_vgpr_limit(self.program.target),
            ..Usage::default()
        };
        let all = || self.functions.values().flatten().filter(|code| code.kernel.is_none());
        let is_closed = || {
            self.program.module.symbols.iter().all(|(symbol, data)| {
                self.program.module.prototype(symbol).is_none_or(|prototype| prototype.has_body)
                    || data.name.starts_with(b"llvm.")
            })
        };
        let unknown = std::cell::LazyCell::new(|| {
            let most = |count: fn(&Usage) -> u32| all().map(|code| count(&code.usage)).max().unwrap_or(0);
            let foreign = Usage { agprs: most(|usage| usage.agprs), ..foreign };
            (
                if is_closed() {
                    Usage { sgprs: most(|usage| usage.sgprs), vgprs: most(|usage| usage.vgprs), ..foreign }
                } else {
                    foreign
                },
                true,
            )
        });
        let callees =
            |code: &Code| code.callees.iter().map(|&callee| self.program.module.resolve(callee).0).collect::<Vec<_>>();
        let mut path = vec![(root, false)];
        while let Some((symbol, is_done)) = path.pop() {
            let Some(code) = &self.functions[symbol] else { continue };
            if is_done {
                let of_callees = callees(code)
                    .into_iter()
                    .map(|callee| totals.get(&callee).copied().flatten().unwrap_or_else(|| *unknown));
                let total = of_callees.chain(code.calls_indirectly.then(|| *unknown)).fold(
                    (code.usage, code.has_dynamic_slots),
                    |(total, is_dynamic), (callee, may_grow)| {
                        let stack_bytes =
                            total.stack_bytes.max(code.usage.stack_bytes.saturating_add(callee.stack_bytes));
                        (
                            Usage {
                                sgprs: total.sgprs.max(callee.sgprs),
                                vgprs: total.vgprs.max(callee.vgprs),
                                agprs: total.agprs.max(callee.agprs),
                                stack_bytes,
                                ..total
                            },
                            is_dynamic || may_grow,
                        )
                    },
                );
                totals.insert(symbol, Some(total));
            } else if let std::collections::hash_map::Entry::Vacant(entry) = totals.entry(symbol) {
                entry.insert(None);
                path.push((symbol, true));
                path.extend(callees(code).into_iter().map(|callee| (callee, false)));
            }
        }
        totals.get(&root).copied().flatten().unwrap_or_else(|| *unknown)
    }

    pub(super) fn describe_kernels(&mut self) -> Vec<(Resources, Metadata)> {
        let (target, mut totals, mut described) = (self.program.target, FxHashMap::default(), Vec::new());
        for (symbol, code) in self.functions.iter().filter_map(|(symbol, code)| Some((symbol, code.as_ref()?))) {
            let Some(setup) = &code.kernel else { continue };
            let ((usage, has_dynamic_stack), name) = (self.total_usage(symbol, &mut totals), self.object_name(symbol));
            let accumulators_start = usage.vgprs.max(1).next_multiple_of(4);
            let vgprs = if usage.agprs > 0 && target.has(Feature::UnifiedAccumulators) {
                accumulators_start + usage.agprs
            } else {
                usage.vgprs.max(usage.agprs)
            };
            let has_flat_scratch = setup.inputs.contains(Inputs::FLAT_SCRATCH_INIT) || setup.names_flat_scratch;
            let resources = Resources {
                kernel: String::from_utf8_lossy(&name).into(),
                sgprs: usage.sgprs
                    + extra_sgprs(target, true, has_flat_scratch, matches!(target.xnack, Setting::Any | Setting::On)),
                vgprs,
                agprs: usage.agprs,
                lds_bytes: setup.lds_bytes,
                scratch_bytes: usage.stack_bytes,
                has_dynamic_stack,
                spilled_sgprs: usage.spilled_sgprs,
                spilled_vgprs: usage.spilled_vgprs,
                occupancy: abi::occupancy(target, vgprs),
            };
            if self.os == Os::Hsa {
                let mut descriptor = descriptor(setup, &resources);
                let has_scratch = usage.stack_bytes > 0 || has_dynamic_stack || !code.callees.is_empty();
                descriptor
                    .set(Key::NextFreeSgpr, usage.sgprs)
                    .set(Key::AccumOffset, accumulators_start)
                    .set(Key::ReserveFlatScratch, has_flat_scratch.into());
                descriptor
                    .set(Key::EnablePrivateSegment, has_scratch.into())
                    .set(Key::SystemSgprPrivateSegmentWavefrontOffset, has_scratch.into());
                put_line!(self.text, "\t.section .rodata\n\t.p2align 6");
                descriptor.print(target, &name, &mut self.text);
            }
            let metadata = self.metadata(symbol, setup, &resources);
            described.push((resources, metadata));
        }
        described
    }

    fn metadata(&self, kernel: Symbol, setup: &KernelSetup, resources: &Resources) -> Metadata {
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

fn descriptor(setup: &KernelSetup, resources: &Resources) -> Descriptor {
    const INPUTS: [(Inputs, Key); 9] = [
        (Inputs::SCRATCH_DESCRIPTOR, Key::UserSgprPrivateSegmentBuffer),
        (Inputs::DISPATCH_POINTER, Key::UserSgprDispatchPtr),
        (Inputs::QUEUE_POINTER, Key::UserSgprQueuePtr),
        (Inputs::KERNARG_POINTER, Key::UserSgprKernargSegmentPtr),
        (Inputs::DISPATCH_ID, Key::UserSgprDispatchId),
        (Inputs::FLAT_SCRATCH_INIT, Key::UserSgprFlatScratchInit),
        (Inputs::GROUP_X, Key::SystemSgprWorkgroupIdX),
        (Inputs::GROUP_Y, Key::SystemSgprWorkgroupIdY),
        (Inputs::GROUP_Z, Key::SystemSgprWorkgroupIdZ),
    ];
    let [single, other] = setup.flushes.map(|flushes| if flushes { 0 } else { 3 });
    let numbers = [
        (Key::GroupSegmentFixedSize, setup.lds_bytes),
        (Key::PrivateSegmentFixedSize, resources.scratch_bytes),
        (Key::KernargSize, setup.kernarg_bytes),
        (Key::UserSgprCount, setup.user_sgprs),
        (Key::UserSgprKernargPreloadLength, setup.preloaded_dwords),
        (Key::UsesDynamicStack, resources.has_dynamic_stack.into()),
        (
            Key::SystemVgprWorkitemId,
            abi::ITEMS.iter().rposition(|&item| setup.inputs.contains(item)).unwrap_or(0) as u32,
        ),
        (Key::NextFreeVgpr, resources.vgprs),
        (Key::FloatDenormMode32, single),
        (Key::FloatDenormMode1664, other),
    ];
    let mut descriptor = Descriptor::default();
    for (key, value) in numbers.into_iter().chain(INPUTS.map(|(input, key)| (key, setup.inputs.contains(input).into())))
    {
        descriptor.set(key, value);
    }
    descriptor
}
