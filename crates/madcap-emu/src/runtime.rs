//! The functions that CUDA's driver gives to every kernel.

use rustc_hash::FxHashSet;

use crate::address_map::AddressMap;
use crate::fault::Fault;
use crate::memory::JUNK;
use crate::printf;

#[derive(Default)]
pub struct Runtime {
    pub printed: Vec<u8>,
    heap_blocks: FxHashSet<u64>,
}

impl Runtime {
    const MOST_PRINTED_BYTES: usize = 64 << 20;
    const LARGEST_HEAP_BLOCK: u64 = 8 << 20;

    /// Calls a function that the module declares and does not define.
    pub fn call(
        &mut self,
        name: &str,
        arguments: &[u64],
        memory: &mut AddressMap,
        thread: usize,
    ) -> Result<u64, Fault> {
        match (name, arguments) {
            ("vprintf", &[format, values]) => {
                let count = printf::format(&mut self.printed, memory, thread, format, values)?;
                if self.printed.len() > Self::MOST_PRINTED_BYTES {
                    return Err(Fault::new(format!("the kernel printed over {} bytes", Self::MOST_PRINTED_BYTES)));
                }
                Ok(count)
            }
            ("__assertfail", &[message, file, line, ..]) => {
                let mut text =
                    |address| memory.string(thread, address).map(|text| String::from_utf8_lossy(&text).into_owned());
                Err(Fault::new(format!("assertion '{}' failed at {}:{}", text(message)?, text(file)?, line as u32)))
            }
            // Every setting that a library can ask about is off.
            ("__nvvm_reflect", &[_]) => Ok(0),
            ("malloc", &[size]) if size > Self::LARGEST_HEAP_BLOCK => Ok(0),
            ("malloc", &[size]) => {
                let address = memory.global.allocate("a block from malloc".into(), size, 16, JUNK).ok();
                self.heap_blocks.extend(address);
                Ok(address.unwrap_or(0))
            }
            ("free", &[0]) => Ok(0),
            ("free", &[address]) if self.heap_blocks.remove(&address) => {
                memory.global.remove(address);
                Ok(0)
            }
            ("free", &[address]) => {
                Err(Fault::new(format!("free of {address:#x}, which is no live block from malloc")))
            }
            _ => Err(Fault::new(format!("call to '{name}', which the module does not define"))),
        }
    }
}
