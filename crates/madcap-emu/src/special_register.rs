//! NVIDIA's special registers, which PTX and NVVM's intrinsics both read.

use crate::collective::WARP_SIZE;
use crate::launch::Launch;

/// What a thread can ask about itself.
pub struct Position<'a> {
    pub launch: &'a Launch,
    pub block: [u32; 3],
    pub thread: usize,
    pub steps: u64,
}

#[derive(Clone, Copy)]
pub struct SpecialRegister {
    read: fn(&Position<'_>, usize) -> u64,
    axis: usize,
}

fn lane_bit(position: &Position<'_>) -> u32 {
    1 << (position.thread % WARP_SIZE)
}

impl SpecialRegister {
    /// Takes a name without its `%`, such as `tid.x`. Every block is a cluster of its own on a GPU with one SM.
    pub fn named(name: &str) -> Option<Self> {
        let (name, axis) = match name.split_once('.') {
            Some((_, "w")) => return Some(Self { read: |_, _| 0, axis: 0 }),
            Some((name, axis)) => (name, Some(["x", "y", "z"].iter().position(|known| *known == axis)?)),
            None => (name, None),
        };
        let read: fn(&Position<'_>, usize) -> u64 = match (name, axis.is_some()) {
            ("tid", true) => |at, axis| at.launch.thread_id(at.thread)[axis].into(),
            ("ntid", true) => |at, axis| at.launch.block[axis].into(),
            ("ctaid" | "clusterid", true) => |at, axis| at.block[axis].into(),
            ("nctaid" | "nclusterid", true) => |at, axis| at.launch.grid[axis].into(),
            ("cluster_ctaid", true) | ("cluster_ctarank" | "is_explicit_cluster" | "smid", false) => |_, _| 0,
            ("cluster_nctaid", true) | ("cluster_nctarank" | "nsmid" | "gridid", false) => |_, _| 1,
            (_, true) => return None,
            ("laneid", _) => |at, _| (at.thread % WARP_SIZE) as u64,
            ("warpid", _) => |at, _| (at.thread / WARP_SIZE) as u64,
            ("nwarpid", _) => |_, _| 64,
            ("warpsize", _) => |_, _| WARP_SIZE as u64,
            ("lanemask_eq", _) => |at, _| lane_bit(at).into(),
            ("lanemask_lt", _) => |at, _| (lane_bit(at) - 1).into(),
            ("lanemask_le", _) => |at, _| (lane_bit(at) | (lane_bit(at) - 1)).into(),
            ("lanemask_ge", _) => |at, _| (!(lane_bit(at) - 1)).into(),
            ("lanemask_gt", _) => |at, _| (!(lane_bit(at) | (lane_bit(at) - 1))).into(),
            ("clock" | "clock64" | "globaltimer" | "globaltimer_lo", _) => |at, _| at.steps,
            ("clock_hi" | "globaltimer_hi", _) => |at, _| at.steps >> 32,
            ("dynamic_smem_size", _) => |at, _| at.launch.shared_bytes.into(),
            _ => return None,
        };
        Some(Self { read, axis: axis.unwrap_or(0) })
    }

    pub fn read(self, position: &Position<'_>) -> u64 {
        (self.read)(position, self.axis)
    }
}
