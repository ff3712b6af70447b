//! Runs a launch on a real GPU, through NVIDIA's driver, which is loaded only when asked for.

// Calling a C library cannot be checked. Each signature is the one in the driver's `cuda.h`.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;
use std::time::Duration;

use libloading::Library;
use madcap_ir::{Diagnostic, Source};

use crate::launch::Run;

const LIBRARY: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

const JIT_ERROR_LOG_BUFFER: c_int = 5;
const JIT_ERROR_LOG_BUFFER_SIZE_BYTES: c_int = 6;
const FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: c_int = 8;

/// A context, module, function, stream or event.
type Handle = *mut c_void;
type Result<T = ()> = std::result::Result<T, Diagnostic>;

/// Calls a function of the driver, and turns its status into a result. Pointers must be valid for that function.
macro_rules! call {
    ($driver:expr, $name:ident($($value:expr => $ty:ty),*)) => {
        $driver.function::<unsafe extern "system" fn($($ty),*) -> c_int>(stringify!($name))
            .and_then(|function| $driver.check(stringify!($name), unsafe { function($($value),*) }))
    };
}

struct Driver(Library);

impl Driver {
    fn function<F: Copy>(&self, name: &str) -> Result<F> {
        // SAFETY: callers give the function's C type, and use it only while the library is loaded.
        let symbol = unsafe { self.0.get::<F>(name) };
        symbol
            .map(|symbol| *symbol)
            .map_err(|_| Diagnostic::error(format!("the CUDA driver is too old: it has no '{name}'")))
    }

    fn check(&self, name: &str, status: c_int) -> Result {
        if status == 0 {
            return Ok(());
        }
        let describe =
            self.function::<unsafe extern "system" fn(c_int, *mut *const c_char) -> c_int>("cuGetErrorString")?;
        let mut text = std::ptr::null();
        // SAFETY: on success the driver points `text` at a static C string.
        let text = unsafe { (describe(status, &mut text) == 0 && !text.is_null()).then(|| CStr::from_ptr(text)) };
        let text = text.unwrap_or(c"unknown error").to_string_lossy();
        Err(Diagnostic::error(format!("the CUDA driver reports: {text} (error {status} in {name})")))
    }
}

/// The first GPU that the driver offers. `CUDA_VISIBLE_DEVICES` chooses another.
pub struct Gpu {
    driver: Driver,
    device: c_int,
}

/// A context of its own for one launch. Destroying it frees all that was made in it, even after a fault.
struct Context<'a>(&'a Driver, Handle);

impl Drop for Context<'_> {
    fn drop(&mut self) {
        let _ = call!(self.0, cuCtxDestroy_v2(self.1 => Handle));
    }
}

impl Gpu {
    pub fn open() -> Result<Self> {
        // SAFETY: loading runs the library's initialisers, which every CUDA program does.
        let driver = unsafe { Library::new(LIBRARY) }.map(Driver).map_err(|_| {
            Diagnostic::error(format!("no NVIDIA driver is installed: cannot load {LIBRARY}"))
                .note("the CPU runs kernels without one")
        })?;
        let mut device = 0;
        call!(driver, cuInit(0 => c_uint))?;
        call!(driver, cuDeviceGet(&mut device => *mut c_int, 0 => c_int))?;
        Ok(Self { driver, device })
    }

    pub fn name(&self) -> Result<String> {
        let mut name = [0u8; 256];
        call!(self.driver, cuDeviceGetName(name.as_mut_ptr() => *mut u8, 255 => c_int, self.device => c_int))?;
        Ok(text_of(&name))
    }

    /// Runs PTX `repeats` times, each on the original buffers, and gives the kernel's shortest time.
    pub fn run(&self, ptx: Source<'_>, run: &mut Run, repeats: u32) -> Result<Duration> {
        if !crate::ptx::is_ptx(ptx) {
            return Err(
                Diagnostic::error(format!("'{}' is not PTX", ptx.name)).note("name a GPU to have IR compiled for it")
            );
        }
        let (name, parameters) = crate::ptx::signature(ptx, &run.launch)?;
        let (driver, mut context) = (&self.driver, null_mut());
        call!(driver, cuCtxCreate_v2(&mut context => *mut Handle, 0 => c_uint, self.device => c_int))?;
        let _context = Context(driver, context);

        let mut addresses = vec![0; run.buffers.len()];
        for (address, buffer) in addresses.iter_mut().zip(&run.buffers) {
            call!(driver, cuMemAlloc_v2(address => *mut u64, buffer.bytes.len().max(1) => usize))?;
        }
        // The driver reads as many bytes of each argument as the kernel declares, which `bind` has checked.
        let mut arguments = run.bind(&name, &parameters, &addresses, size_of::<u64>())?;
        let mut arguments: Vec<*mut u8> = arguments.iter_mut().map(Vec::as_mut_ptr).collect();

        let mut shortest = Duration::MAX;
        for _ in 0..repeats.max(1) {
            // Loading the module again resets its variables.
            let (module, kernel) = self.load(ptx, &name)?;
            for (&address, buffer) in addresses.iter().zip(&run.buffers) {
                call!(driver, cuMemcpyHtoD_v2(address => u64, buffer.bytes.as_ptr() => *const u8, buffer.bytes.len() => usize))?;
            }
            shortest = shortest.min(self.launch(kernel, run, &mut arguments)?);
            call!(driver, cuModuleUnload(module => Handle))?;
        }
        for (&address, buffer) in addresses.iter().zip(&mut run.buffers) {
            call!(driver, cuMemcpyDtoH_v2(buffer.bytes.as_mut_ptr() => *mut u8, address => u64, buffer.bytes.len() => usize))?;
        }
        Ok(shortest)
    }

    /// Gives the module and the kernel.
    fn load(&self, ptx: Source<'_>, name: &str) -> Result<(Handle, Handle)> {
        let (text, name) = ([ptx.text, b"\0"].concat(), CString::new(name).unwrap_or_default());
        let (mut module, mut kernel, mut log) = (null_mut(), null_mut(), vec![0u8; 1 << 14]);
        let mut options = [JIT_ERROR_LOG_BUFFER, JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values = [log.as_mut_ptr(), std::ptr::without_provenance_mut(log.len() - 1)];
        call!(self.driver, cuModuleLoadDataEx(
            &mut module => *mut Handle, text.as_ptr() => *const u8,
            2 => c_uint, options.as_mut_ptr() => *mut c_int, values.as_mut_ptr() => *mut *mut u8
        ))
        .map_err(|error| {
            text_of(&log).lines().fold(error.note(format!("while loading '{}'", ptx.name)), Diagnostic::note)
        })?;
        call!(self.driver, cuModuleGetFunction(&mut kernel => *mut Handle, module => Handle, name.as_ptr() => *const c_char))?;
        Ok((module, kernel))
    }

    fn launch(&self, kernel: Handle, run: &Run, arguments: &mut [*mut u8]) -> Result<Duration> {
        let (driver, stream, launch) = (&self.driver, null_mut(), &run.launch);
        let ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]) = (launch.grid, launch.block);
        let (mut start, mut end, mut milliseconds) = (null_mut(), null_mut(), 0.0);
        call!(driver, cuFuncSetAttribute(
            kernel => Handle, FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => c_int, launch.shared_bytes as c_int => c_int
        ))?;
        for event in [&mut start, &mut end] {
            call!(driver, cuEventCreate(event => *mut Handle, 0 => c_uint))?;
        }
        call!(driver, cuEventRecord(start => Handle, stream => Handle))?;
        call!(driver, cuLaunchKernel(
            kernel => Handle, grid_x => c_uint, grid_y => c_uint, grid_z => c_uint,
            block_x => c_uint, block_y => c_uint, block_z => c_uint, launch.shared_bytes => c_uint,
            stream => Handle, arguments.as_mut_ptr() => *mut *mut u8, null_mut() => *mut *mut u8
        ))?;
        call!(driver, cuEventRecord(end => Handle, stream => Handle))?;
        call!(driver, cuCtxSynchronize())?;
        call!(driver, cuEventElapsedTime(&mut milliseconds => *mut f32, start => Handle, end => Handle))?;
        Ok(Duration::try_from_secs_f32(milliseconds / 1000.0).unwrap_or_default())
    }
}

fn text_of(c_string: &[u8]) -> String {
    CStr::from_bytes_until_nul(c_string).unwrap_or_default().to_string_lossy().into_owned()
}
