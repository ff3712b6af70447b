//! What a loader is told of each kernel: what it needs, and its descriptor.

use std::fmt;

use madcap_amd_asm::descriptor::{Descriptor, Key, extra_sgprs};
use madcap_amd_isa::Feature;

use super::totals::{Total, Totals};
use super::*;
use crate::abi;
use crate::code::{Inputs, KernelSetup};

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

impl Listing<'_> {
    pub(super) fn describe_kernels(&mut self) -> Vec<(Resources, Metadata)> {
        let (target, mut totals, mut described) =
            (self.program.target, Totals::new(self.program, &self.functions), Vec::new());
        for (symbol, code) in self.functions.iter().filter_map(|(symbol, code)| Some((symbol, code.as_ref()?))) {
            let Some(setup) = &code.kernel else { continue };
            let (Total { usage, has_dynamic_stack }, name) = (totals.of(symbol), self.object_name(symbol));
            let accumulators_start = usage.vgprs.max(1).next_multiple_of(4);
            let vgprs = if usage.agprs > 0 && target.has(Feature::UnifiedAccumulators) {
                accumulators_start + usage.agprs
            } else {
                usage.vgprs.max(usage.agprs)
            };
            let has_flat_scratch = setup.inputs.contains(Inputs::FLAT_SCRATCH_INIT) || setup.names_flat_scratch;
            let resources = Resources {
                kernel: String::from_utf8_lossy(&name).into(),
                sgprs: usage.sgprs + extra_sgprs(target, true, has_flat_scratch, abi::replays_accesses(target)),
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
