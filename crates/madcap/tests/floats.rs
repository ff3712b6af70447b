//! Portable floats, and the report on multiply-adds.

use madcap::run::{Argument, Buffer, Launch, Run, emulate, emulate_portably};
use madcap::{Compiler, Contraction, Options, Output, Source};

/// A kernel of `%a`, `%b`, `%c` and `%d` of type `T`, which stores `%r`. `;` separates lines, the first of which is 5.
fn kernel(gpu: &str, ty: &str, body: &str, attributes: &str) -> String {
    let convention = if gpu.starts_with("gfx") { "amdgpu_kernel" } else { "ptx_kernel" };
    let load = |(index, name)| {
        format!(
            "%{name}p = getelementptr T, ptr addrspace(1) %io, i32 {index} %{name} = load atomic T, ptr addrspace(1) %{name}p monotonic, align 4 "
        )
    };
    let loads: String = ["a", "b", "c", "d"].into_iter().enumerate().map(load).collect();
    let text = format!("define {convention} void @k(ptr addrspace(1) %io) {attributes} {{\n{loads}\n\n\n{body}");
    (text + "\nstore T %r, ptr addrspace(1) %io\nret void\n}").replace('T', ty).replace("; ", "\n")
}

fn compile(ir: &str, options: Options) -> Output {
    Compiler::with_options(options).unwrap().compile(Source::new("k.ll", ir.as_bytes())).unwrap()
}

fn portable(gpu: &str, level: u8) -> Options {
    Options { level, contraction: Some(Contraction::Portable), ..Options::loadable(gpu) }
}

fn check_everywhere(body: &str, attributes: &str, operands: [f32; 4], wanted: f32) {
    let run = |code: &[u8], emulate: fn(Source<'_>, &mut Run) -> _| {
        let io = Buffer { name: "io".into(), bytes: operands.into_iter().flat_map(f32::to_le_bytes).collect() };
        let mut run = Run::new(Launch::new([1; 3], [1; 3]), vec![Argument::Buffer(0)], vec![io]);
        Result::<(), madcap::Diagnostic>::unwrap(emulate(Source::new("k", code), &mut run));
        u32::from_le_bytes(run.buffers[0].bytes[..4].try_into().unwrap())
    };
    for gpu in ["sm_52", "sm_80", "gfx700", "gfx900", "gfx942", "gfx1100"] {
        let ir = kernel(gpu, "float", body, attributes);
        assert_eq!(run(ir.as_bytes(), emulate_portably), wanted.to_bits(), "interpreting {body}");
        for level in [0, 1, 3] {
            let output = compile(&ir, portable(gpu, level));
            assert_eq!(output.warnings, []);
            assert_eq!(run(&output.code, emulate), wanted.to_bits(), "{gpu} -O{level}: {body}");
        }
    }
}

#[test]
fn the_portable_rule() {
    let operands @ [a, b, c, d] = [1.1f32, 3.3, -1.7, 2.135_294];
    let (left, right, neither) = (a.mul_add(b, c * d), c.mul_add(d, a * b), a * b + c * d);
    assert!(left != right && left != neither && right != neither);
    let sum = |first: &str, second: &str, rest: &str| {
        format!("%p = fmul {first} T %a, %b; %q = fmul {second} T %c, %d; {rest}")
    };
    let add = "%r = fadd contract T %p, %q";
    check_everywhere(&sum("contract", "contract", add), "", operands, left);
    check_everywhere(&sum("", "contract", add), "", operands, right);
    check_everywhere(&sum("contract", "contract", "%r = fadd T %p, %q"), "", operands, neither);
    // Neither other uses nor blocks have a say.
    let elsewhere = format!("store volatile T %p, ptr addrspace(1) %dp; br label %next; next:; {add}");
    check_everywhere(&sum("fast", "fast", &elsewhere), "", operands, left);
    // A product that comes through memory is not seen, though the optimiser uncovers it.
    let stored = "store T %p, ptr addrspace(1) %dp; %l = load T, ptr addrspace(1) %dp; %r = fadd contract T %l, %q";
    check_everywhere(&sum("contract", "", stored), "", operands, neither);
}

#[test]
fn licences_go_unused() {
    let flushing = r#""denormal-fp-math-f32"="preserve-sign,preserve-sign""#;
    check_everywhere("%r = fmul fast T %a, %b", flushing, [1e-20, 1e-20, 0.0, 0.0], 1e-20 * 1e-20);
    check_everywhere("%r = fdiv fast T %a, 41.0", "", [41.0, 0.0, 0.0, 0.0], 1.0);
    check_everywhere("%r = fadd fast T %a, 0.0", "", [-0.0; 4], 0.0);
    check_everywhere("%i = fptosi T %a to i8; %r = sitofp i8 %i to T", "", [1e9; 4], 127.0);
}

#[test]
fn what_cannot_be_portable_is_named_with_its_line() {
    let cases = [
        ("sm_80", "%r = atomicrmw fadd ptr addrspace(1) %io, T %a monotonic", "a float atomic"),
        ("sm_80", "%r = call T @llvm.nvvm.ex2.approx.f(T %a)", "the approximate intrinsic 'llvm.nvvm.ex2.approx.f'"),
        ("gfx942", "%r = call T @llvm.amdgcn.rcp.f32(T %a)", "the approximate intrinsic 'llvm.amdgcn.rcp.f32'"),
        ("gfx942", "%r = call T asm \"v_rcp_f32 $0, $1\", \"=v,v\"(T %a)", "inline assembly"),
        (
            "gfx942",
            "%m = call <4 x T> @llvm.amdgcn.mfma.f32.16x16x4f32(T %a, T %b, <4 x T> zeroinitializer, i32 0, i32 0, i32 0); %r = extractelement <4 x T> %m, i32 0",
            "the matrix instruction 'llvm.amdgcn.mfma.f32.16x16x4f32'",
        ),
        (
            "sm_80+no-fma",
            "%r = call T @llvm.fmuladd.f32(T %a, T %b, T %c)",
            "a multiply-add that '+no-fma' leaves unfused",
        ),
    ];
    for (target, body, construct) in cases {
        let (gpu, features) = target.split_at(target.find('+').unwrap_or(target.len()));
        let mut options = portable(gpu, 3);
        options.add_features(features);
        let warnings = compile(&kernel(gpu, "float", body, ""), options).warnings;
        let found: Vec<_> =
            warnings.iter().map(|found| (found.location.as_ref().unwrap().line, &*found.message)).collect();
        assert_eq!(found, [(5, &*format!("{construct} may give other bits on other GPUs"))]);
    }
}

#[test]
fn each_multiply_add_is_explained() {
    let pair = |flag: &str| format!("%p = fmul {flag} T %a, %b; %r = fadd {flag} T %p, %c");
    let (marked, unmarked, integer) = (&pair("contract"), &pair(""), "%p = mul T %a, %b; %r = add T %p, %c");
    let shared = |pair: &str| format!("{pair}; store volatile T %p, ptr addrspace(1) %dp");
    let flushing = r#""denormal-fp-math-f32"="preserve-sign,preserve-sign""#;
    let (on, off) = (Contraction::On, Contraction::Off);
    let cases = [
        ("sm_80", 3, on, "float", &marked[..], "", "fma.rn.f32"),
        ("sm_80", 3, on, "float", &shared(marked), "", "fma.rn.f32"),
        ("sm_80", 3, on, "float", unmarked, "", "no-contract-flag"),
        ("sm_80", 0, on, "float", marked, "", "O0"),
        ("sm_80", 0, Contraction::Portable, "float", marked, "", "fma.rn.f32"),
        ("sm_80", 3, off, "float", marked, "", "contraction-off"),
        ("sm_52", 3, on, "half", marked, "", "feature-missing"),
        ("sm_80", 3, on, "i32", integer, "", "mad.lo.s32"),
        ("sm_80", 0, on, "i32", integer, "", "O0"),
        ("sm_80", 3, on, "i32", &shared(integer), "", "product-used-again"),
        ("gfx1100", 3, on, "float", marked, "", "v_fmac_f32"),
        ("gfx900", 3, on, "float", unmarked, flushing, "v_mac_f32"),
        ("gfx900", 3, on, "float", unmarked, "", "no-contract-flag denormals-on"),
        ("gfx900", 3, on, "float", &shared(marked), flushing, "product-used-again"),
        ("gfx700", 3, on, "i32", integer, "", "feature-missing"),
    ];
    for (gpu, level, contraction, ty, body, attributes, wanted) in cases {
        let ir = kernel(gpu, ty, body, attributes);
        let options = Options { level, contraction: Some(contraction), ..Options::loadable(gpu) };
        let (plain, reported) = (compile(&ir, options.clone()), compile(&ir, Options { report: true, ..options }));
        assert_eq!((&plain.code, plain.multiply_adds.len()), (&reported.code, 0));
        let [found] = &reported.multiply_adds[..] else { panic!("{gpu}: {body} gives {:?}", reported.multiply_adds) };
        let outcome: Vec<_> =
            found.instruction.as_deref().into_iter().chain(found.reasons.iter().map(|why| why.name())).collect();
        assert_eq!(
            (&*found.function, found.location.line, &*found.ty, &*outcome.join(" ")),
            ("k", 6, ty, wanted),
            "{gpu}"
        );
    }
}
