use std::path::Path;

use super::*;

const KERNEL: &[u8] = b"define spir_kernel void @seven(ptr addrspace(1) %out) {
  %n = call i32 @number()
  store i32 %n, ptr addrspace(1) %out
  ret void
}
declare i32 @number()";

fn options(gpu: &'static CStr) -> MadcapOptions {
    MadcapOptions { size: size_of::<MadcapOptions>(), gpu: gpu.as_ptr(), ..unsafe { std::mem::zeroed() } }
}

/// What a call gave, or else its message.
fn outcome<T>(call: impl FnOnce(*mut *mut c_char) -> Option<T>) -> std::result::Result<T, String> {
    let mut error = ptr::dangling_mut();
    let result = call(&mut error);
    assert_eq!(result.is_some(), error.is_null());
    let message = unsafe { text(error) }.unwrap().unwrap_or_default().to_owned();
    unsafe { madcap_error_free(error) };
    result.ok_or(message)
}

fn refusal(options: *const MadcapOptions) -> Option<String> {
    outcome(|error| unsafe { madcap_compiler_new(options, error) }).err()
}

#[test]
fn header_is_up_to_date() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(folder.join("cbindgen.toml")).unwrap();
    let mut generated = Vec::new();
    cbindgen::Builder::new()
        .with_config(config)
        .with_src(folder.join("src/lib.rs"))
        .generate()
        .unwrap()
        .write(&mut generated);
    let path = folder.join("include/madcap.h");
    if std::env::var_os("BLESS").is_some() {
        std::fs::write(&path, &generated).unwrap();
    }
    assert_eq!(std::fs::read_to_string(path).unwrap().replace("\r\n", "\n"), String::from_utf8(generated).unwrap());
}

#[test]
fn links_compiles_and_disassembles() {
    let mut compiler = outcome(|error| unsafe { madcap_compiler_new(&options(c"gfx1100"), error) }).unwrap();
    let library = b"define i32 @number() { ret i32 70 }";
    assert!(unsafe {
        madcap_compiler_link(Some(&mut compiler), ptr::null(), library.as_ptr().cast(), library.len(), ptr::null_mut())
    });
    let compile = |ir: &[u8]| {
        outcome(|error| unsafe {
            madcap_compile(Some(&compiler), c"k.ll".as_ptr(), ir.as_ptr().cast(), ir.len(), error)
        })
    };
    let output = compile(KERNEL).unwrap();
    let kernel = madcap_output_kernel(Some(&output), 0).unwrap();
    assert_eq!(unsafe { CStr::from_ptr(kernel.name) }, c"seven");
    assert!(kernel.vgprs > 0 && madcap_output_kernel(Some(&output), 1).is_none());
    let (code, size) = (madcap_output_code(Some(&output)), madcap_output_size(Some(&output)));
    let listing = outcome(|error| unsafe { madcap_disassemble(code, size, error) }).unwrap();
    let listing = unsafe { text(madcap_output_code(Some(&listing)).cast()) }.unwrap().unwrap();
    assert!(listing.contains(", 0x46\n"), "{listing}");
    assert!(compile(b"define oops").err().unwrap().starts_with("k.ll:1:8: error: expected a type"));
}

#[test]
fn options_can_grow() {
    let older = MadcapOptions { size: 2 * size_of::<usize>(), flags: u32::MAX, ..options(c"sm_80") };
    assert_eq!(refusal(&older), None);
    #[repr(C)]
    struct Newer(MadcapOptions, usize);
    let newer = |added| Newer(MadcapOptions { size: size_of::<Newer>(), ..options(c"sm_80") }, added);
    assert_eq!(refusal(ptr::from_ref(&newer(0)).cast()), None);
    assert!(refusal(ptr::from_ref(&newer(1)).cast()).unwrap().contains("a field that this version"));
}

#[test]
fn bad_arguments_get_messages() {
    let good = || options(c"sm_80");
    for (options, wanted) in [
        (MadcapOptions { size: 0, ..good() }, "'size' must be"),
        (MadcapOptions { gpu: ptr::null(), ..good() }, "'gpu' is NULL"),
        (options(c"sm80"), "did you mean 'sm_80'?"),
        (options(c"\xFF"), "not UTF-8"),
        (MadcapOptions { emit: c"elf".as_ptr(), ..good() }, "'elf'"),
        (MadcapOptions { level: c"3".as_ptr(), ..good() }, "'level' must be"),
        (MadcapOptions { flags: 1 << 31, ..good() }, "a flag that this version"),
    ] {
        assert!(refusal(&options).unwrap().contains(wanted), "{wanted}");
    }
    assert_eq!(refusal(ptr::null()).unwrap(), "error: 'options' is NULL");
    let missing = outcome(|error| unsafe { madcap_compile(None, ptr::null(), ptr::null(), 0, error) });
    assert_eq!(missing.err().unwrap(), "error: 'compiler' is NULL");
}

#[test]
fn gives_the_warnings_of_portable_floats() {
    let options = MadcapOptions { fp_contract: c"portable".as_ptr(), ..options(c"sm_80") };
    let compiler = outcome(|error| unsafe { madcap_compiler_new(&options, error) }).unwrap();
    let ir = b"define ptx_kernel void @k(ptr %p) { atomicrmw fadd ptr %p, float 1.0 monotonic \n ret void }";
    let compile = |error| unsafe { madcap_compile(Some(&compiler), ptr::null(), ir.as_ptr().cast(), ir.len(), error) };
    let output = outcome(compile).unwrap();
    let warning = |index| unsafe { text(madcap_output_warning(Some(&output), index)) }.unwrap();
    assert!(warning(0).unwrap().contains("a float atomic") && warning(1).is_none());
}
