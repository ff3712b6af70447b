#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| madcap_fuzz_readers::disassembler(bytes));
