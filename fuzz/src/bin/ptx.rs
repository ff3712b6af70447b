#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| madcap_fuzz_readers::ptx(bytes));
libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], size: usize, most: usize, seed: u32| {
    madcap_fuzz_readers::words::mutate(buffer, size, most, seed)
});
