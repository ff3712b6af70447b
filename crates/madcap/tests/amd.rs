//! What only AMD GPUs have, compiled and emulated.

use madcap::run::{Argument, Buffer, Launch, Run, emulate};
use madcap::{Options, Source};

const THREADS: u32 = 64;

/// Runs a kernel's body, with any functions after `---`, on each GPU.
/// It has `%t`, and `%in` and `%out` with a dword for each thread; `in[t]` is `100 + t`.
fn check(gpus: &[&str], body: &str, wanted: impl Fn(u32) -> u32) {
    let (body, functions) = body.split_once("---").unwrap_or((body, ""));
    let ir = format!(
        "define amdgpu_kernel void @k(ptr addrspace(1) %in, ptr addrspace(1) %out) {{
          %t = call i32 @llvm.amdgcn.workitem.id.x()
          {body}
          %to = getelementptr i32, ptr addrspace(1) %out, i32 %t
          store i32 %r, ptr addrspace(1) %to
          ret void\n}}\n{functions}"
    );
    let dwords = |of: &dyn Fn(u32) -> u32| (0..THREADS).flat_map(|t| of(t).to_le_bytes()).collect::<Vec<_>>();
    for gpu in gpus {
        let options = Options::loadable(gpu);
        let code =
            madcap::compile(Source::new("k.ll", ir.as_bytes()), &options).unwrap_or_else(|error| panic!("{error}"));
        let buffers = [("in", dwords(&|t| 100 + t)), ("out", dwords(&|_| 0))]
            .map(|(name, bytes)| Buffer { name: name.into(), bytes });
        let mut run = Run::new(
            Launch::new([1; 3], [THREADS, 1, 1]),
            vec![Argument::Buffer(0), Argument::Buffer(1)],
            buffers.into(),
        );
        emulate(Source::new("k", &code), &mut run).unwrap_or_else(|error| panic!("{gpu}: {error}"));
        assert_eq!(run.buffers[1].bytes, dwords(&wanted), "{gpu}");
    }
}

#[test]
fn each_lane_may_have_its_own_buffer() {
    let body = "%row = and i32 %t, 48
        %base = getelementptr i32, ptr addrspace(1) %in, i32 %row
        %buffer = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %base, i16 0, i64 64, i32 822243328)
        %skip = and i32 %t, 4
        %r = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8) %buffer, i32 8, i32 %skip, i32 0)";
    check(&["gfx1030", "gfx1100", "gfx1201"], body, |t| 100 + (t & 48) + 2 + (t & 4) / 4);
}

#[test]
fn a_branch_reaches_over_a_long_body() {
    let steps = 40_000;
    let chain: String = (0..steps)
        .map(|step| format!("%x{} = call i32 @llvm.fshl.i32(i32 %x{step}, i32 %x{step}, i32 %t)\n", step + 1))
        .collect();
    let body = format!(
        "br label %top\ntop:\n%x0 = phi i32 [ 1, %0 ], [ %x{steps}, %top ]\n%i = phi i32 [ 0, %0 ], [ %next, %top ]
        {chain}%next = add i32 %i, 1\n%again = icmp ult i32 %next, 2\nbr i1 %again, label %top, label %done\ndone:\n%r = add i32 %x{steps}, %t"
    );
    check(&["gfx900", "gfx1201"], &body, |t| 1u32.rotate_left(2 * steps * t) + t);
}

#[test]
fn eight_bit_floats_go_there_and_back() {
    let body = "%byte = shl i32 %t, 8
        %wide = call float @llvm.amdgcn.cvt.f32.fp8(i32 %byte, i32 1)
        %r = call i32 @llvm.amdgcn.cvt.pk.fp8.f32(float 0.0, float %wide, i32 7, i1 true)";
    check(&["gfx942", "gfx950", "gfx1201"], body, |t| t << 24 | 7);
}

#[test]
fn inline_assembly_gets_the_registers_that_it_names() {
    let body = r#"%sum = call i32 asm "v_mov_b32 v2, 5\0Av_mul_u32_u24 v1, v0, v2", "={v1},{v0},~{v2}"(i32 %t)
        %r = add i32 %sum, %t"#;
    check(&["gfx600", "gfx942", "gfx1100"], body, |t| 6 * t);
}

#[test]
fn a_large_result_comes_back_through_the_stack() {
    let body = "%all = call [40 x i32] @spread(i32 %t)
        %r = extractvalue [40 x i32] %all, 39
        ---
        define [40 x i32] @spread(i32 %x) {
          %y = mul i32 %x, 3
          %all = insertvalue [40 x i32] zeroinitializer, i32 %y, 39
          ret [40 x i32] %all
        }";
    check(&["gfx600", "gfx942", "gfx1030"], body, |t| 3 * t);
}
