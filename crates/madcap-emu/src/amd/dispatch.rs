//! What the runtime and the hardware set up before a kernel's first instruction.

use madcap_amd_isa::{Feature, Generation, Target};
use madcap_ir::Diagnostic;

use super::Machine;
use super::code_object::Kernel;
use super::memory::{PRIVATE_APERTURE, SCRATCH_ADDRESS, SHARED_APERTURE};
use super::metadata::Metadata;
use super::registers::{EXEC, FIRST_VGPR, TTMP};
use super::wave::Wave;
use crate::amd_dispatch::{dimensions, hidden_arguments, packet, put};
use crate::argument::Argument;
use crate::bits::{lanes_of, low_bits};
use crate::launch::{Launch, Parameter, Run};
use crate::memory::{JUNK, Space, read_le};

/// What a kernel with a dynamic stack is given beyond its fixed frame, in bytes for each thread.
const DYNAMIC_STACK: u32 = 64 << 10;
const MOST_SCRATCH: u32 = 256 << 10;
const MOST_KERNARG_BYTES: usize = 1 << 20;

pub struct Dispatch {
    entry: u64,
    user_sgprs: Vec<u32>,
    /// For each thread.
    pub scratch_bytes: u32,
    /// As each block finds it.
    pub lds: Space,
}

impl Dispatch {
    pub fn new(kernel: &Kernel<'_>, run: &Run, buffers: &[u64], global: &mut Space) -> Result<Self, Diagnostic> {
        let Kernel { name, target, descriptor, .. } = kernel;
        let launch = &run.launch;
        let refuse = |reason: String| Diagnostic::error(format!("kernel '{name}' {reason}"));
        if let Some(reason) = kernel.metadata.as_ref().and_then(|metadata| unsuitable_block(metadata, launch)) {
            return Err(refuse(reason));
        }
        let lds_bytes = u64::from(descriptor.lds_bytes()) + u64::from(launch.shared_bytes);
        let mut lds = Space::new("shared", 0..1 << 32, 0, target.lds_bytes().into());
        lds.allocate("LDS".into(), lds_bytes, 1, JUNK)?;
        if descriptor.scratch_bytes() > MOST_SCRATCH {
            return Err(refuse(format!("asks for more than {MOST_SCRATCH} bytes of scratch memory for each thread")));
        }
        let stack = if descriptor.has_dynamic_stack() { DYNAMIC_STACK } else { 0 };
        let scratch_bytes = if descriptor.has_scratch() { descriptor.scratch_bytes() + stack } else { 0 };

        let mut constant = |name: &str, bytes| global.insert(name.into(), bytes, 64).inspect(|&at| global.protect(at));
        let mut queue = vec![0; 256];
        put(&mut queue, 0x40, 4, SHARED_APERTURE >> 32);
        put(&mut queue, 0x44, 4, PRIVATE_APERTURE >> 32);
        let queue = constant("the queue", queue)?;
        let arguments = kernel_arguments(kernel, run, buffers, queue)?;
        let arguments_address = constant("the kernel's arguments", arguments.clone())?;
        let mut packet = packet(launch);
        put(&mut packet, 24, 4, scratch_bytes.into());
        put(&mut packet, 28, 4, lds_bytes);
        put(&mut packet, 40, 8, arguments_address);
        let packet = constant("the dispatch packet", packet)?;

        let pair = |value: u64| vec![value as u32, (value >> 32) as u32];
        let flat_scratch =
            if target.generation < Generation::Gfx9 { vec![0, scratch_bytes] } else { pair(SCRATCH_ADDRESS) };
        let offered = [
            scratch_resource(target).to_vec(),
            pair(packet),
            pair(queue),
            pair(arguments_address),
            pair(0),
            flat_scratch,
            vec![scratch_bytes],
        ];
        let wanted = offered.into_iter().enumerate().filter(|(index, _)| descriptor.wants_user_value(*index));
        let mut user_sgprs: Vec<u32> = wanted.flat_map(|(_, dwords)| dwords).collect();
        let dword = |index: usize| (4 * index..4 * index + 4).map(|at| *arguments.get(at).unwrap_or(&JUNK)).collect();
        user_sgprs.extend(descriptor.preloaded_dwords().map(dword).map(|bytes: Vec<u8>| read_le(&bytes) as u32));
        if user_sgprs.len() > descriptor.user_sgprs() {
            let (wanted, counted) = (user_sgprs.len(), descriptor.user_sgprs());
            return Err(refuse(format!("asks for {wanted} user SGPRs, but its descriptor counts {counted}")));
        }
        Ok(Self { entry: kernel.entry, user_sgprs, scratch_bytes, lds })
    }
}

fn unsuitable_block(metadata: &Metadata, launch: &Launch) -> Option<String> {
    let threads = launch.threads_in_block() as u64;
    if let Some(most) = metadata.most_threads.filter(|&most| threads > most) {
        return Some(format!("takes at most {most} threads in a block, not {threads}"));
    }
    let required = metadata.required_block.as_ref().filter(|axes| **axes != launch.block.map(u64::from))?;
    Some(format!("needs blocks of {required:?} threads, not {:?}", launch.block))
}

/// The buffer resource that interleaves the dwords of each lane's scratch memory.
fn scratch_resource(target: &Target) -> [u32; 4] {
    const SWIZZLE: u32 = 1 << 31;
    const ADD_LANE: u32 = 1 << 23;
    let index_stride = (target.wave_size() / 8).ilog2() << 21;
    [SCRATCH_ADDRESS as u32, (SCRATCH_ADDRESS >> 32) as u32 | SWIZZLE, u32::MAX, ADD_LANE | index_stride]
}

fn kernel_arguments(kernel: &Kernel<'_>, run: &Run, buffers: &[u64], queue: u64) -> Result<Vec<u8>, Diagnostic> {
    let Some(metadata) = &kernel.metadata else { return arguments_without_metadata(kernel, run, buffers) };
    let (hidden, explicit): (Vec<_>, Vec<_>) =
        metadata.arguments.iter().partition(|argument| argument.kind.starts_with("hidden_"));
    let parameters: Vec<_> = explicit
        .iter()
        .map(|argument| Parameter { size: argument.size, is_float: (argument.kind != "by_value").then_some(false) })
        .collect();
    let values = run.bind(kernel.name, &parameters, buffers, 8)?;
    let size = metadata.kernarg_size as usize;
    if size > MOST_KERNARG_BYTES || metadata.arguments.iter().any(|argument| argument.offset + argument.size > size) {
        return Err(Diagnostic::error(format!("the arguments of kernel '{}' do not fit their segment", kernel.name)));
    }
    let mut bytes = vec![JUNK; size];
    for (argument, value) in explicit.iter().zip(values) {
        bytes[argument.offset..][..value.len()].copy_from_slice(&value);
    }
    for argument in hidden {
        put(&mut bytes, argument.offset, argument.size.min(8), hidden_value(&argument.kind, &run.launch, queue));
    }
    Ok(bytes)
}

/// Each argument at its natural alignment, and then the hidden ones if the descriptor leaves room for them.
fn arguments_without_metadata(kernel: &Kernel<'_>, run: &Run, buffers: &[u64]) -> Result<Vec<u8>, Diagnostic> {
    let size = |argument: &Argument| match argument {
        Argument::Buffer(_) => 8,
        Argument::Scalar(scalar, _) => scalar.size(),
        Argument::Bytes(bytes) => bytes.len(),
    };
    let parameters: Vec<_> =
        run.arguments.iter().map(|given| Parameter { size: size(given), is_float: None }).collect();
    let mut bytes = Vec::new();
    for value in run.bind(kernel.name, &parameters, buffers, 8)? {
        bytes.resize(bytes.len().next_multiple_of(1 << value.len().trailing_zeros().min(3)), JUNK);
        bytes.extend(value);
    }
    if kernel.descriptor.kernarg_bytes() as usize > bytes.len().next_multiple_of(8) {
        bytes.resize(bytes.len().next_multiple_of(8), JUNK);
        bytes.extend(hidden_arguments(&run.launch));
    }
    Ok(bytes)
}

/// Offsets and remainders are 0, and so is the address of each service that needs a host.
fn hidden_value(kind: &str, launch: &Launch, queue: u64) -> u64 {
    let axis = usize::from(kind.ends_with("_y")) + 2 * usize::from(kind.ends_with("_z"));
    match kind.trim_start_matches("hidden_") {
        kind if kind.starts_with("block_count_") => launch.grid[axis].into(),
        kind if kind.starts_with("group_size_") => launch.block[axis].into(),
        "grid_dims" => dimensions(launch),
        "dynamic_lds_size" => launch.shared_bytes.into(),
        "private_base" => PRIVATE_APERTURE >> 32,
        "shared_base" => SHARED_APERTURE >> 32,
        "queue_ptr" => queue,
        _ => 0,
    }
}

impl Wave {
    /// Gives the registers the values that the descriptor asks for, and leaves the others undefined.
    pub fn start(&mut self, machine: &Machine<'_>, block: [u32; 3]) {
        let Machine { target, descriptor, launch, dispatch, .. } = machine;
        self.reset(dispatch.entry, descriptor.mode());
        let registers = &mut self.registers;
        let index = (self.first_thread / registers.lanes) as u32;
        registers.set_scalar(EXEC, 2, self.present.into());
        let mut set = |register: usize, value: u32| registers.set_scalar(register, 1, u64::from(value).into());
        dispatch.user_sgprs.iter().enumerate().for_each(|(register, &value)| set(register, value));

        let wants = |index| descriptor.wants_system_value(index);
        let is_architected = target.has(Feature::ArchitectedSgprs);
        if is_architected {
            set(TTMP + 8, index << 25);
            set(TTMP + 9, block[0]);
            if wants(1) || wants(2) {
                set(TTMP + 7, block[1] & 0xFFFF | if wants(2) { block[2] << 16 } else { 0 });
            }
        }
        let waves = launch.threads_in_block().div_ceil(target.wave_size() as usize) as u32;
        let wave_index = if target.generation >= Generation::Gfx10 { index << 20 } else { index << 6 };
        let system = [block[0], block[1], block[2], u32::from(index == 0) << 31 | wave_index | waves];
        let system = (if is_architected { 3 } else { 0 }..4).filter(|&index| wants(index)).map(|index| system[index]);
        let needs_offset = descriptor.has_scratch() && !target.has(Feature::ArchitectedFlatScratch);
        let values = system.chain(needs_offset.then_some(self.scratch.offset));
        (descriptor.user_sgprs()..).zip(values).for_each(|(register, value)| set(register, value));

        for lane in lanes_of(self.present) {
            let id = launch.thread_id(self.first_thread + lane).map(u64::from);
            let id = &id[..descriptor.thread_axes()];
            if target.has(Feature::PackedWorkItemIds) {
                let packed = id.iter().rev().fold(0, |packed, axis| packed << 10 | axis & low_bits(10));
                registers[FIRST_VGPR].set(lane, packed.into());
            } else {
                (FIRST_VGPR..).zip(id).for_each(|(register, &axis)| registers[register].set(lane, axis.into()));
            }
        }
    }
}
