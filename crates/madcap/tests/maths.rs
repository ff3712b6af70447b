//! The elementary functions, compiled and emulated, against the host's library. `tools/maths_errors.py` measures their
//! errors against exact values.

use std::f64::consts::{FRAC_PI_2, SQRT_2};

use madcap::run::{Argument, Buffer, Launch, Run, emulate};
use madcap::{Contraction, Options, Source};

const GPUS: [(&str, u8, Contraction); 4] = [
    ("sm_52", 0, Contraction::On),
    ("sm_90", 3, Contraction::Fast),
    ("gfx600", 3, Contraction::On),
    ("gfx1201", 3, Contraction::Fast),
];
const COUNT: usize = 1536;
const EDGES: [f64; 16] =
    [0.0, 1.0, 2.0, 3.0, 0.5, 2.5, 10.0, 1000.0, 1e-42, 5e-324, 1e-310, 3e38, 1.7e308, SQRT_2, f64::INFINITY, f64::NAN];

/// Every pair of edge values, then numbers of every size, and those nearest to multiples of π/2.
fn operands() -> Vec<[f64; 2]> {
    let mut random = fastrand::Rng::with_seed(1);
    let edges = || EDGES.into_iter().flat_map(|edge| [edge, -edge]);
    let mut pairs: Vec<_> = edges().flat_map(|x| edges().step_by(3).chain([-1.0]).map(move |y| [x, y])).collect();
    pairs.push([16367173.0 * 2f64.powi(72), 0.5]);
    let mut number = || {
        let size = match random.u8(..6) {
            0 => f64::from_bits(random.u64(..) >> 1),
            1 => f32::from_bits(random.u32(..) >> 1).into(),
            2 => f64::from(random.u32(..50_000)) * FRAC_PI_2,
            3 => random.f64() * 2f64.powi(random.i32(0..11)),
            _ => random.f64() * 2.0,
        };
        if random.u8(..3) == 0 { -size } else { size }
    };
    pairs.resize_with(COUNT, || [number(), number()]);
    pairs
}

/// The values of `%r`, which `body` computes from `%x` and `%y`. Without a GPU, the interpreter's in double precision.
fn results(ty: &str, body: &str, gpu: Option<(&str, u8, Contraction)>) -> Vec<f64> {
    let (narrow, widen) = if ty == "double" { ("bitcast", "bitcast") } else { ("fptrunc", "fpext") };
    let [work, enter, leave] = if gpu.is_some() { [ty, "bitcast", widen] } else { ["double", widen, "bitcast"] };
    let mut code = format!(
        "define ptx_kernel void @k(ptr addrspace(1) %data) {{
          %t = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()\n%l = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
          %p = getelementptr [64 x [2 x double]], ptr addrspace(1) %data, i32 %t, i32 %l
          %q = getelementptr double, ptr addrspace(1) %p, i32 1
          %a = load double, ptr addrspace(1) %p\n%b = load double, ptr addrspace(1) %q
          %c = {narrow} double %a to {ty}\n%d = {narrow} double %b to {ty}
          %x = {enter} {ty} %c to {work}\n%y = {enter} {ty} %d to {work}
          {}
          %s = {leave} {work} %r to double\nstore double %s, ptr addrspace(1) %p
          ret void\n}}",
        body.replace('T', work).replace(';', "\n")
    );
    if gpu.is_some_and(|(gpu, ..)| Options::is_amd_gpu(gpu)) {
        code = code.replace("ptx_kernel", "amdgpu_kernel").replace("nvvm.read.ptx.sreg.tid", "amdgcn.workitem.id");
        code = code.replace("nvvm.read.ptx.sreg.ctaid", "amdgcn.workgroup.id");
    }
    let code = gpu.map_or(code.clone().into(), |(gpu, level, contraction)| {
        let options = Options { level, contraction: Some(contraction), ..Options::loadable(gpu) };
        madcap::compile(Source::new("k.ll", code.as_bytes()), &options).unwrap_or_else(|error| panic!("{error}"))
    });
    let bytes = operands().into_iter().flatten().flat_map(f64::to_le_bytes).collect();
    let launch = Launch::new([COUNT as u32 / 64, 1, 1], [64, 1, 1]);
    let mut run = Run::new(launch, vec![Argument::Buffer(0)], vec![Buffer { name: "data".into(), bytes }]);
    emulate(Source::new("k", &code), &mut run).unwrap_or_else(|error| panic!("{error}\n{body}"));
    run.buffers[0].bytes.chunks(16).map(|pair| f64::from_le_bytes(pair[..8].try_into().unwrap())).collect()
}

/// In ulps of a type with so many fraction bits and this greatest exponent. Signs and NaNs must agree.
fn error(got: f64, wanted: f64, (fraction_bits, most): (i32, i32)) -> f64 {
    if got.is_nan() || wanted.is_nan() || got.is_sign_negative() != wanted.is_sign_negative() {
        return if got.is_nan() && wanted.is_nan() { 0.0 } else { f64::INFINITY };
    }
    let [got, wanted] = [got, wanted].map(|number| number.abs().min(f64::from(most + 1).exp2()).min(f64::MAX));
    let exponent = ((wanted.to_bits() >> 52) as i32 - 1023).clamp(1 - most, most);
    (got - wanted).abs() / f64::from(exponent - fraction_bits).exp2()
}

/// `bound` is the documented error. `hardware` is the one for floats, if a GPU's own instruction is used for them.
fn check(body: &str, bound: f64, hardware: Option<f64>) {
    for (ty, format) in [("half", (10, 15)), ("float", (23, 127)), ("double", (52, 1023))] {
        let bound = match ty {
            "half" => 1.0,
            "float" => hardware.unwrap_or(bound),
            // The host's own error counts too.
            _ => bound.ceil() + 1.0,
        };
        let (wanted, all) = (results(ty, body, None), GPUS.map(|gpu| results(ty, body, Some(gpu))));
        for ((gpu, ..), got) in GPUS.into_iter().zip(&all) {
            for (index, operands) in operands().into_iter().enumerate() {
                let (got, wanted, first) = (got[index], wanted[index], all[0][index]);
                let error = error(got, wanted, format);
                let is_alike = got == first || got.is_nan() || hardware.is_some() && ty != "double";
                assert!(
                    error <= bound && is_alike,
                    "{gpu}, {ty}: {body} of {operands:?} is {got:e}, {error} ulp from {wanted:e}; elsewhere {first:e}"
                );
            }
        }
    }
}

fn unary(name: &str) -> String {
    format!("%r = call T @llvm.{name}(T %x)")
}

#[test]
fn exponentials_and_logarithms() {
    for name in ["exp", "exp2", "exp10", "log", "log2", "log10"] {
        check(&unary(name), 1.0, Some(3.0));
    }
    for name in ["sinh", "cosh", "tanh"] {
        check(&unary(name), 1.0, None);
    }
}

#[test]
fn powers() {
    check("%r = call T @llvm.pow(T %x, T %y)", 1.0, None);
    check("%n = call i32 @llvm.fptosi.sat(T %y);%r = call T @llvm.powi(T %x, i32 %n)", 1.0, None);
    for n in [0, 1, 2, 7, -1, -3, 17] {
        check(&format!("%r = call T @llvm.powi(T %x, i32 {n})"), 2.0 * f64::from(n).abs().min(7.0), None);
    }
}

#[test]
fn circular_functions() {
    for (name, bound) in [("sin", 1.0), ("cos", 1.0), ("tan", 1.0), ("asin", 1.5), ("acos", 1.5), ("atan", 1.5)] {
        check(&unary(name), bound, None);
    }
    check("%r = call T @llvm.atan2(T %x, T %y)", 1.5, None);
}

#[test]
fn functions_with_two_results() {
    for (name, bound) in [("sincos", 1.0), ("sincospi", 1.0), ("modf", 0.0)] {
        for index in 0..2 {
            check(
                &format!("%p2 = call {{T, T}} @llvm.{name}(T %x);%r = extractvalue {{T, T}} %p2, {index}"),
                bound,
                None,
            );
        }
    }
    let frexp = "%p2 = call {T, i32} @llvm.frexp(T %x)";
    check(&format!("{frexp};%r = extractvalue {{T, i32}} %p2, 0"), 0.0, None);
    check(&format!("{frexp};%n = extractvalue {{T, i32}} %p2, 1;%r = sitofp i32 %n to T"), 0.0, None);
}

/// No double is nearer to a multiple of π/2, and some C libraries are 8 ulp out on it.
#[test]
fn the_hardest_reduction() {
    let body = format!("%r = call T @llvm.cos(T 0x{:X})", (6381956970095103.0 * 2f64.powi(797)).to_bits());
    for gpu in GPUS {
        assert_eq!(results("double", &body, Some(gpu))[0], -4.687165924254628e-19);
    }
}
