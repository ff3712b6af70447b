//! Stands in for NVIDIA's driver. Its device memory is the host's, and its kernel multiplies a buffer of four floats
//! by the second argument and adds the grid's width. `main.rs` builds it with `rustc`.

#![allow(non_snake_case)]

use std::ffi::{CStr, c_char};

macro_rules! driver {
    ($(fn $name:ident($($parameter:ident: $ty:ty),*) $body:block)*) => {
        $(#[no_mangle] pub unsafe extern "system" fn $name($($parameter: $ty),*) -> i32 { $body; 0 })*
    };
}

driver! {
    fn cuInit() {}
    fn cuDeviceGet() {}
    fn cuCtxCreate_v2() {}
    fn cuCtxDestroy_v2() {}
    fn cuCtxSynchronize() {}
    fn cuModuleUnload() {}
    fn cuFuncSetAttribute() {}
    fn cuEventCreate() {}
    fn cuEventRecord() {}
    fn cuEventElapsedTime(milliseconds: *mut f32) { *milliseconds = 0.25 }
    fn cuGetErrorString(_status: i32, text: *mut *const u8) { *text = b"mock failure\0".as_ptr() }
    fn cuDeviceGetName(name: *mut u8) { name.copy_from(b"Mock GPU\0".as_ptr(), 9) }
    fn cuMemAlloc_v2(address: *mut *mut u32, size: usize) { *address = vec![0; size].leak().as_mut_ptr() }
    fn cuMemcpyHtoD_v2(to: *mut u8, from: *const u8, size: usize) { to.copy_from(from, size) }
    fn cuMemcpyDtoH_v2(to: *mut u8, from: *const u8, size: usize) { to.copy_from(from, size) }
    fn cuModuleLoadDataEx(_module: usize, text: *const c_char, _count: u32, _options: usize, values: *mut *mut u8) {
        if CStr::from_ptr(text).to_string_lossy().contains("refuse me") {
            (*values).copy_from(b"ptxas fatal: no\0".as_ptr(), 16);
            return 218;
        }
    }
    fn cuModuleGetFunction(_kernel: usize, _module: usize, name: *const c_char) {
        if CStr::from_ptr(name).to_bytes() != b"scale" {
            return 500;
        }
    }
    fn cuLaunchKernel(
        _kernel: usize, grid_x: u32, _y: u32, _z: u32, _bx: u32, _by: u32, _bz: u32, _shared: u32, _stream: usize,
        arguments: *const *const u8
    ) {
        let (values, factor) = ((*arguments).cast::<*mut [f32; 4]>().read_unaligned(), (*arguments.add(1)).cast::<f32>().read_unaligned());
        *values = (*values).map(|value| value * factor + grid_x as f32)
    }
}
