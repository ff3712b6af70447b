//! The `Compiler` value, and threads.

use std::thread;

use madcap::{Compiler, Options, Source};

/// Kernels of many sizes that call a shared function. Those in `broken` use an intrinsic that does not exist.
fn many_kernels(broken: &[usize]) -> String {
    let kernel = |number: usize| {
        let callee = if broken.contains(&number) { format!("llvm.missing{number}") } else { "step".into() };
        let step = |at| format!("  %v{} = call i32 @{callee}(i32 %v{at})\n", at + 1);
        let steps: String = (0..=number % 7).map(step).collect();
        let end = format!("store i32 %v{}, ptr addrspace(1) %out\nret void", number % 7 + 1);
        format!("define spir_kernel void @k{number}(ptr addrspace(1) %out, i32 %v0) {{\n{steps}{end}\n}}\n")
    };
    (0..24).map(kernel).collect::<String>()
        + "define internal i32 @step(i32 %x) noinline { %y = mul i32 %x, %x ret i32 %y }"
}

#[test]
fn jobs_change_neither_the_code_nor_the_error() {
    for gpu in ["sm_80", "gfx942"] {
        for module in [many_kernels(&[]), many_kernels(&[7, 13, 20])] {
            let with = |jobs| {
                let compiler = Compiler::with_options(Options { jobs, ..Options::loadable(gpu) }).unwrap();
                compiler.compile(Source::new("many.ll", module.as_bytes()))
            };
            assert_eq!(with(1).is_err(), module.contains("missing"));
            [2, 5, 100].into_iter().for_each(|jobs| assert_eq!(with(jobs), with(1)));
        }
    }
}

#[test]
fn threads_share_a_compiler_and_its_library() {
    let module = b"declare i32 @scaled(i32)
        define ptx_kernel void @\"my.kernel\"(ptr %p, i32 %x) { %y = call i32 @scaled(i32 %x) store i32 %y, ptr %p ret void }";
    let mut compiler = Compiler::new("sm_90").unwrap();
    compiler.link("lib.bc", include_bytes!("bitcode/library.19.bc").into()).unwrap();
    let compile = || compiler.compile(Source::new("k.ll", module)).unwrap();
    let outputs = thread::scope(|scope| [(); 8].map(|()| scope.spawn(compile)).map(|thread| thread.join().unwrap()));
    assert!(outputs.iter().all(|output| *output == compile()));
    let (ptx, [kernel]) = (String::from_utf8_lossy(&outputs[0].code), &outputs[0].kernels[..]) else { panic!() };
    assert!(ptx.contains(&format!(".entry {}(", kernel.name)) && kernel.resources.is_none(), "{ptx}");
}

#[test]
fn assembling_a_listing_gives_the_compiled_object() {
    let ir = Source::new("saxpy.ll", include_bytes!("../../../examples/saxpy-amd.ll"));
    let listing = Compiler::with_options(Options::for_gpu("gfx1100")).unwrap().compile(ir).unwrap();
    let compiler = Compiler::new("gfx1100").unwrap();
    let assembled = compiler.assemble(Source::new("saxpy.s", &listing.code)).unwrap();
    let source_of = |object: &[u8]| madcap::assembler::disassemble(object).unwrap();
    assert_eq!(source_of(&assembled), source_of(&compiler.compile(ir).unwrap().code));
    assert!(compiler.assemble(Source::new("bad.s", b"s_nonsense")).unwrap_err().to_string().starts_with("bad.s:1:1"));
}

#[test]
fn a_triple_may_name_the_gpu() {
    let compiler = Compiler::with_options(Options::default()).unwrap();
    let listing = compiler.compile(Source::new("new.ll", b"target triple = \"amdgpu9.42-amd-amdhsa\"")).unwrap().code;
    assert!(String::from_utf8_lossy(&listing).contains("amdgcn-amd-amdhsa--gfx942"));
}

#[test]
fn a_bad_target_is_refused_before_any_input() {
    assert_eq!(Compiler::new("gfx110").unwrap_err().message, "unknown AMD GPU 'gfx110'");
    let mut options = Options::for_gpu("sm_80");
    options.add_features("+ptx80, +warp-drive");
    assert!(Compiler::with_options(options).unwrap_err().message.contains("warp-drive"));
}
