//! Each operation at each kind of type, compiled and emulated, against the interpreter on edge values.

use madcap::run::{Argument, Buffer, Launch, Run, emulate};
use madcap::{Options, Source, Trace};

/// Of each vendor, a GPU that needs most expansions and one that needs few.
const GPUS: [(&str, u8); 5] = [("sm_52", 0), ("sm_90", 3), ("gfx600", 0), ("gfx950", 3), ("gfx1201", 3)];
const THREADS: usize = 96;
/// The bytes between one thread's operands, and between its results.
const STRIDE: usize = 64;

/// Bits that are likely to be edge cases for a type that has lanes of `bytes` bytes, with some random ones.
fn operand(random: &mut fastrand::Rng, bytes: usize) -> Vec<u8> {
    let mut lane: Vec<u8> = match random.u8(..4) {
        0 => vec![0; bytes],
        1 => vec![0xFF; bytes],
        _ => (0..bytes).map(|_| random.u8(..)).collect(),
    };
    if random.bool() {
        lane[0] = random.choice([0, 1, 2, 7, 0x7F, 0x80]).unwrap();
    }
    if random.u8(..4) > 0 {
        lane[bytes - 1] = random.choice([0, 0x80, 0x7F, 0xFF, 0x3F, 0xBF, 0x40, 0x43, 0x4B, 0xC1, 0x5F, 0x7C]).unwrap();
    }
    lane
}

/// Runs `body`, which has `%a`, `%b` and `%c` of type `T` and a pointer `%p` to `%a`, and leaves `%r` of type `result`.
fn check(ty: &str, result: &str, body: &str) {
    let body = body.replace('T', ty).replace(';', "\n");
    // NaNs differ in their payloads.
    let is_float = ["half", "bfloat", "float", "double"].iter().any(|name| result.contains(name));
    let mask = result.split_once(" x ").map_or("i1".into(), |(lanes, _)| format!("{lanes} x i1>"));
    let finish = match is_float {
        true => {
            format!("%nan = fcmp uno {result} %r, %r\n%s = select {mask} %nan, {result} zeroinitializer, {result} %r")
        }
        false => format!("%nan = freeze i1 0\n%s = freeze {result} %r"),
    };
    let flag = if is_float { &mask } else { "i1" };
    let ir = format!(
        "define ptx_kernel void @k(ptr addrspace(1) %in, ptr addrspace(1) %out) {{
          %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
          %p = getelementptr [3 x [{STRIDE} x i8]], ptr addrspace(1) %in, i32 %t
          %pb = getelementptr i8, ptr addrspace(1) %p, i32 {STRIDE}
          %pc = getelementptr i8, ptr addrspace(1) %pb, i32 {STRIDE}
          %a = load {ty}, ptr addrspace(1) %p\n%b = load {ty}, ptr addrspace(1) %pb\n%c = load {ty}, ptr addrspace(1) %pc
          {body}\n{finish}
          %to = getelementptr [2 x [{STRIDE} x i8]], ptr addrspace(1) %out, i32 %t
          %aside = getelementptr i8, ptr addrspace(1) %to, i32 {STRIDE}
          store {result} %s, ptr addrspace(1) %to\nstore {flag} %nan, ptr addrspace(1) %aside
          ret void\n}}"
    );
    let bytes = match ty.trim_end_matches('>').rsplit(' ').next().unwrap() {
        "half" | "bfloat" => 2,
        "float" => 4,
        "double" => 8,
        int => int[1..].parse::<usize>().unwrap().div_ceil(8),
    };
    let mut random = fastrand::Rng::with_seed(1);
    let mut slot =
        |_| std::iter::repeat_with(|| operand(&mut random, bytes)).flatten().take(STRIDE).collect::<Vec<_>>();
    let input: Vec<u8> = (0..3 * THREADS).flat_map(&mut slot).collect();
    let run = |code: &[u8]| {
        let buffers = [("in", input.clone()), ("out", vec![0; 2 * STRIDE * THREADS])];
        let buffers = buffers.map(|(name, bytes)| Buffer { name: name.into(), bytes }).into();
        let mut run = Run::new(
            Launch::new([1; 3], [THREADS as u32, 1, 1]),
            vec![Argument::Buffer(0), Argument::Buffer(1)],
            buffers,
        );
        emulate(Source::new("k", code), &mut run).unwrap_or_else(|error| panic!("{error}\n{body}"));
        run.buffers.pop().unwrap().bytes
    };
    let wanted = run(ir.as_bytes());
    for (gpu, level) in GPUS {
        let ir = if Options::is_amd_gpu(gpu) {
            ir.replace("ptx_kernel", "amdgpu_kernel").replace("nvvm.read.ptx.sreg.tid", "amdgcn.workitem.id")
        } else {
            ir.clone()
        };
        let options = Options { level, ..Options::loadable(gpu) };
        let code = madcap::compile_traced(
            Source::new("k.ll", ir.as_bytes()),
            &options,
            &mut Trace::new(Vec::new(), false, true),
        );
        let got = run(&code.unwrap_or_else(|error| panic!("{error}")));
        for (thread, (got, wanted)) in got.chunks(2 * STRIDE).zip(wanted.chunks(2 * STRIDE)).enumerate() {
            let operands: Vec<_> =
                input[3 * STRIDE * thread..].chunks(STRIDE).take(3).map(|slot| &slot[..bytes]).collect();
            assert!(
                got == wanted,
                "{gpu}: {body}\nof {operands:02x?}\ngives {:02x?}\nnot {:02x?}",
                &got[..16],
                &wanted[..16]
            );
        }
    }
}

const INTEGERS: [&str; 12] =
    ["i1", "i8", "i16", "i24", "i32", "i48", "i64", "i128", "i200", "<4 x i8>", "<3 x i16>", "<4 x i16>"];
const FLOATS: [&str; 6] = ["half", "bfloat", "float", "double", "<2 x half>", "<4 x bfloat>"];

fn with_lane(ty: &str, lane: &str) -> String {
    ty.split_once(" x ").map_or(lane.into(), |(lanes, _)| format!("{lanes} x {lane}>"))
}

fn constant(ty: &str, number: impl std::fmt::Display) -> String {
    ty.split_once(" x ")
        .map_or(number.to_string(), |(_, lane)| format!("splat ({} {number})", lane.trim_end_matches('>')))
}

fn width(ty: &str) -> u32 {
    ty.trim_end_matches('>').rsplit('i').next().unwrap().parse().unwrap()
}

#[test]
fn integer_arithmetic() {
    for ty in INTEGERS {
        for op in ["add", "sub", "mul", "xor"] {
            check(ty, ty, &format!("%r = {op} T %a, %b"));
        }
        for op in ["umin", "smax", "uadd.sat", "sadd.sat", "usub.sat", "ssub.sat"] {
            check(ty, ty, &format!("%r = call T @llvm.{op}(T %a, T %b)"));
        }
        for op in ["ctlz(T %a, i1 0)", "cttz(T %a, i1 0)", "abs(T %a, i1 0)", "ctpop(T %a)", "bitreverse(T %a)"] {
            check(ty, ty, &format!("%r = call T @llvm.{op}"));
        }
        if width(ty).is_multiple_of(16) {
            check(ty, ty, "%r = call T @llvm.bswap(T %a)");
        }
        check(ty, ty, &format!("%x = shl T %a, {};%r = or T %x, %b", constant(ty, width(ty) / 2)));
        for (first, second, bounds) in
            [("smax", "smin", [-128, 127]), ("smin", "smax", [9000, -7]), ("umax", "umin", [3, 1 << 14])]
                .into_iter()
                .filter(|_| width(ty) >= 16)
        {
            let [p, q] = bounds.map(|bound| constant(ty, bound));
            check(ty, ty, &format!("%x = call T @llvm.{first}(T %a, T {p});%r = call T @llvm.{second}(T %x, T {q})"));
        }
    }
}

#[test]
fn integer_comparisons() {
    for ty in INTEGERS {
        let mask = with_lane(ty, "i1");
        for cond in ["eq", "ult", "uge", "sgt", "sle"] {
            check(ty, ty, &format!("%m = icmp {cond} T %a, %b;%r = select {mask} %m, T %c, T %a"));
        }
        for op in ["uadd", "sadd", "usub", "ssub", "umul", "smul"] {
            let pair = format!("{{ T, {mask} }}");
            check(
                ty,
                &mask,
                &format!("%o = call {pair} @llvm.{op}.with.overflow(T %a, T %b);%r = extractvalue {pair} %o, 1"),
            );
        }
    }
}

#[test]
fn shifts_and_division() {
    for ty in &INTEGERS[1..] {
        let amount = format!("%n = urem T %b, {}", constant(ty, width(ty)));
        for op in ["shl T %a, %n", "lshr T %a, %n", "ashr T %a, %n", "call T @llvm.sshl.sat(T %a, T %n)"] {
            check(ty, ty, &format!("{amount};%r = {op}"));
        }
        for op in ["fshl", "fshr"] {
            check(ty, ty, &format!("%r = call T @llvm.{op}(T %a, T %b, T %c)"));
        }
        // The divisor is neither 0 nor -1.
        let divisor = format!("%x = or T %b, {};%d = and T %x, {}", constant(ty, 2), constant(ty, -2));
        for op in ["udiv", "sdiv", "urem", "srem"] {
            check(ty, ty, &format!("{divisor};%r = {op} T %a, %d"));
        }
    }
}

#[test]
fn division_by_constants() {
    for ty in ["i8", "i16", "i32", "i64"] {
        for divisor in [3i64, 7, 14, 64, 127, -7, -128, 8191, 1_000_000_007, i64::MAX] {
            if divisor.wrapping_add(1).trailing_zeros() < width(ty) {
                let both = |first, second| {
                    format!("%q = {first} T %a, {divisor};%m = {second} T %b, {divisor};%r = xor T %q, %m")
                };
                check(ty, ty, &both("udiv", "srem"));
                check(ty, ty, &both("sdiv", "urem"));
            }
        }
    }
}

#[test]
fn float_arithmetic() {
    for ty in FLOATS {
        for op in ["fadd", "fsub", "fmul", "fdiv", "frem"] {
            check(ty, ty, &format!("%r = {op} T %a, %b"));
        }
        for op in ["sqrt", "floor", "ceil", "trunc", "rint", "round", "fabs", "canonicalize"] {
            check(ty, ty, &format!("%r = call T @llvm.{op}(T %a)"));
        }
        for op in ["copysign(T %a, T %b)", "minimum(T %a, T %b)", "maximum(T %a, T %b)", "fma(T %a, T %b, T %c)"] {
            check(ty, ty, &format!("%r = call T @llvm.{op}"));
        }
        let [low, high] = ["-2.0", "6.0"].map(|bound| constant(ty, bound));
        check(
            ty,
            ty,
            &format!(
                "%x = fadd T %a, %b;%y = call T @llvm.maxnum(T %x, T {low});%r = call T @llvm.minnum(T %y, T {high})"
            ),
        );
        let (mask, int) = (with_lane(ty, "i1"), with_lane(ty, "i32"));
        for classes in [0x3, 0x204, 0x90, 0x1F8, 0x2A] {
            check(ty, &mask, &format!("%r = call {mask} @llvm.is.fpclass(T %a, i32 {classes})"));
        }
        for cond in ["oeq", "one", "ult", "oge"] {
            check(ty, &mask, &format!("%r = fcmp {cond} T %a, %b"));
        }
        let exponent = format!("%e = load {int}, ptr addrspace(1) %pc;%n = srem {int} %e, {}", constant(&int, 300));
        check(ty, ty, &format!("{exponent};%r = call T @llvm.ldexp(T %a, {int} %n)"));
    }
}

#[test]
fn conversions() {
    for float in &FLOATS[..4] {
        for int in ["i1", "i8", "i16", "i32", "i48", "i64", "i128", "i200"] {
            for sign in ["s", "u"] {
                check(int, float, &format!("%r = {sign}itofp T %a to {float}"));
                check(float, int, &format!("%r = call {int} @llvm.fpto{sign}i.sat(T %a)"));
            }
        }
    }
    for (narrow, wide) in
        [("half", "float"), ("half", "double"), ("bfloat", "float"), ("bfloat", "double"), ("float", "double")]
    {
        check(narrow, wide, &format!("%r = fpext T %a to {wide}"));
        check(wide, narrow, &format!("%r = fptrunc T %a to {narrow}"));
    }
}

#[test]
fn vectors_and_unaligned_memory() {
    for (ty, other) in
        [("<8 x i8>", "<2 x i32>"), ("<3 x i16>", "<2 x i24>"), ("<16 x i1>", "i16"), ("<4 x i32>", "i128")]
    {
        check(ty, other, &format!("%x = xor T %a, %b;%r = bitcast T %x to {other}"));
        let lane = ty.trim_end_matches('>').rsplit(' ').next().unwrap();
        let moved =
            format!("%i = urem i32 %t, 3;%x = extractelement T %a, i32 %i;%r = insertelement T %b, {lane} %x, i32 %i");
        check(ty, ty, &moved);
        check(
            ty,
            ty,
            "%q = getelementptr i8, ptr addrspace(1) %p, i32 3;store T %b, ptr addrspace(1) %q, align 1;%u = getelementptr i8, ptr addrspace(1) %p, i32 2;%r = load T, ptr addrspace(1) %u, align 2",
        );
    }
}

#[test]
fn atomics() {
    let integer_operations = "xchg add sub and nand or xor max min umax umin uinc_wrap udec_wrap usub_cond usub_sat";
    let float_operations = "xchg fsub fmaximum";
    for (types, operations) in
        [(["i8", "i32", "i64"], integer_operations), (["half", "bfloat", "double"], float_operations)]
    {
        for ty in types {
            let neighbour = "%q = getelementptr T, ptr addrspace(1) %p, i32 1";
            let reread = "%r = load <2 x T>, ptr addrspace(1) %p";
            for operation in operations.split(' ') {
                let update = format!("%old = atomicrmw {operation} ptr addrspace(1) %q, T %b monotonic");
                check(ty, &format!("<2 x {ty}>"), &format!("{neighbour};{update};{reread}"));
            }
        }
    }
    for ty in ["i8", "i16", "i64"] {
        check(
            ty,
            "i1",
            "%pair = cmpxchg ptr addrspace(1) %p, T %b, T %c acq_rel acquire;%r = extractvalue { T, i1 } %pair, 1",
        );
    }
}
