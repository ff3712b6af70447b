//! What AMD's runtime tells a kernel about its launch.

use crate::launch::Launch;

pub fn put(bytes: &mut [u8], offset: usize, size: usize, value: u64) {
    bytes[offset..offset + size].copy_from_slice(&value.to_le_bytes()[..size]);
}

pub fn dimensions(launch: &Launch) -> u64 {
    (0..3).rev().find(|&axis| launch.grid[axis] > 1 || launch.block[axis] > 1).unwrap_or(0) as u64 + 1
}

/// The arguments that follow a kernel's own, in code objects of version 5 and later.
pub fn hidden_arguments(launch: &Launch) -> Vec<u8> {
    let mut bytes = vec![0; 256];
    for axis in 0..3 {
        put(&mut bytes, 4 * axis, 4, launch.grid[axis].into());
        put(&mut bytes, 12 + 2 * axis, 2, launch.block[axis].into());
    }
    put(&mut bytes, 64, 2, dimensions(launch));
    put(&mut bytes, 120, 4, launch.shared_bytes.into());
    bytes
}

/// The HSA kernel dispatch packet, as far as the shape of the launch.
pub fn packet(launch: &Launch) -> Vec<u8> {
    let mut bytes = vec![0; 64];
    put(&mut bytes, 2, 2, dimensions(launch));
    for axis in 0..3 {
        put(&mut bytes, 4 + 2 * axis, 2, launch.block[axis].into());
        put(&mut bytes, 12 + 4 * axis, 4, u64::from(launch.grid[axis]) * u64::from(launch.block[axis]));
    }
    bytes
}
